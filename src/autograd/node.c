#include "autograd/node.h"

#include <stdlib.h>

#include "tensor/fingerprint.h"

shg_upstream shg_upstream_of(shg_value *value) {
    if (!value || !shg_value_tracked(value)) return (shg_upstream){0};
    if (value->requires_grad) return (shg_upstream){.leaf = value};
    return (shg_upstream){.node = (shg_node *)value->origin, .output = value->output};
}

bool shg_node_saves(const shg_node *node, int operand) {
    int output = operand - node->input_count;
    unsigned bit = output < 0 ? SHG_SAVE_INPUT(operand) : SHG_SAVE_OUTPUT(output);
    return node->saves & bit && node->specs[operand].present;
}

static shg_saved save(shg_value *value, uint64_t version) {
    shg_value_expect(value, 1);
    return (shg_saved){value, version};
}

void shg_drop_saved(shg_ctx *ctx, shg_saved *saved) {
    shg_value *value = saved->value;
    saved->value = NULL;
    shg_value_expect(value, -1);
    shg_value_unref(ctx, value);
}

void shg_node_spend(shg_ctx *ctx, shg_node *node) {
    node->spent = true;
    for (int i = 0; i < node->input_count + node->output_count; i++)
        shg_drop_saved(ctx, &node->saved[i]);
    if (node->region) shg_region_leave(ctx, node);
}

static void unlink_node(shg_tape *tape, shg_node *node) {
    *(node->older ? &node->older->newer : &tape->first) = node->newer;
    *(node->newer ? &node->newer->older : &tape->last) = node->older;
    node->origin.expired = true;
}

static void let_go(shg_ctx *ctx, shg_node *node) {
    shg_node_spend(ctx, node);
    for (shg_upstream *source = node->sources; source < node->sources + node->input_count;
         source++) {
        shg_origin_unref(ctx, (shg_origin *)source->node);
        shg_value_unref(ctx, source->leaf);
        *source = (shg_upstream){0};
    }
}

static void destroy(shg_ctx *ctx, shg_origin *origin) {
    shg_tape *tape = &ctx->tape;
    shg_node *node = (shg_node *)origin;
    if (!origin->expired) unlink_node(tape, node);
    node->older = tape->doomed;
    tape->doomed = node;
    if (tape->destroying) return;
    tape->destroying = true;
    while (tape->doomed) {
        node = tape->doomed;
        tape->doomed = node->older;
        let_go(ctx, node);
        free(node);
    }
    tape->destroying = false;
}

void shg_expire_nodes(shg_ctx *ctx, uint64_t number) {
    for (shg_node *node = ctx->tape.last; node && node->number >= number; node = ctx->tape.last) {
        unlink_node(&ctx->tape, node);
        node->origin.refs++;
        let_go(ctx, node);
        shg_origin_unref(ctx, &node->origin);
    }
}

/* The node and its arrays are one allocation. */
static shg_node *node_new(const shg_call *call, shg_value *const *inputs) {
    size_t attrs_size = call->attrs_size;
    size_t in = (size_t)call->input_count, operands = in + (size_t)call->output_count;
    size_t arrays = in * sizeof(shg_upstream) + operands * (sizeof(shg_spec) + sizeof(shg_saved));
    size_t head = (size_t)shg_round_up((int64_t)(sizeof(shg_node) + arrays), sizeof(max_align_t));
    shg_node *node = shg_host_alloc(call->world, head + attrs_size);
    if (!node) return NULL;
    shg_tape *tape = &call->ctx->tape;
    *node = (shg_node){.origin.destroy = destroy,
                       .older = tape->last,
                       .number = tape->recorded++,
                       .op = call->op,
                       .input_count = call->input_count,
                       .output_count = call->output_count,
                       .saves = call->saves,
                       .sources = (shg_upstream *)(node + 1),
                       .attrs = (char *)node + head};
    node->specs = (shg_spec *)(node->sources + in);
    node->saved = (shg_saved *)(node->specs + operands);
    *(tape->last ? &tape->last->newer : &tape->first) = node;
    tape->last = node;

    memcpy(node->specs, call->in, in * sizeof(shg_spec));
    memcpy(node->specs + in, call->out, (operands - in) * sizeof(shg_spec));
    if (attrs_size > 0) memcpy(node->attrs, call->attrs, attrs_size);
    for (size_t i = 0; i < in; i++) {
        shg_upstream source = node->sources[i] = shg_upstream_of(inputs[i]);
        if (source.node) source.node->origin.refs++;
        shg_value_ref(source.leaf);
        if (source.leaf && !source.leaf->first_use) source.leaf->first_use = node->number + 1;
    }
    return node;
}

void shg_record(const shg_call *call, shg_value *const *inputs, shg_value *const *outputs) {
    shg_ctx *ctx = call->ctx;
    shg_node *node = ctx->tape.recomputing ? shg_region_match(call, inputs) : NULL;
    if (!node) node = node_new(call, inputs);
    if (!node) return;
    node->origin.refs++;
    if (ctx->tape.region && !ctx->tape.recomputing) shg_region_join(ctx, node);

    for (int i = 0; i < node->input_count; i++)
        if (shg_node_saves(node, i) && !node->saved[i].value)
            node->saved[i] = save(shg_value_ref(inputs[i]), inputs[i]->version);
    for (int o = 0, at = node->input_count; o < node->output_count; o++, at++) {
        if (shg_node_saves(node, at) && !node->saved[at].value)
            node->saved[at] = save(shg_value_twin(ctx, outputs[o]), 0);
        if (!outputs[o] || !shg_is_float(outputs[o]->dtype)) continue;
        outputs[o]->origin = &node->origin;
        outputs[o]->output = o;
        node->origin.refs++;
    }
    shg_origin_unref(ctx, &node->origin);
}
