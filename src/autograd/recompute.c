/* Recomputation. A region is recorded as usual, and then its nodes drop what they saved. When the
 * backward pass needs any of it, the region runs again and each call refills its old node. */
#include <stdlib.h>

#include "autograd/node.h"

struct shg_region {
    int refs; /* its nodes, and whoever is running it */
    shg_stretch function;
    void *user, *user_copy;
    uint64_t keys_drawn;
    uint64_t writes; /* the sum of the versions of all that its latest run has read */
    int evaluating, input_count, output_count;
    shg_saved *inputs;
    shg_node **nodes; /* in the order recorded; null once one is of no more use */
    int node_count, node_capacity, matched;
};

static void region_unref(shg_ctx *ctx, shg_region *region) {
    if (--region->refs > 0) return;
    for (int i = 0; region->inputs && i < region->input_count; i++)
        shg_value_unref(ctx, region->inputs[i].value);
    free(region->inputs);
    free(region->nodes);
    free(region->user_copy);
    free(region);
}

void shg_region_read(shg_region *region, const shg_value *value) {
    region->writes += value->version;
}

void shg_region_join(shg_ctx *ctx, shg_node *node) {
    shg_region *region = ctx->tape.region;
    if (region->node_count == region->node_capacity) {
        int capacity = 2 * region->node_capacity + 32;
        shg_node **nodes = shg_host_alloc(&ctx->world, (size_t)capacity * sizeof(shg_node *));
        if (!nodes) return;
        for (int i = 0; i < region->node_count; i++) nodes[i] = region->nodes[i];
        free(region->nodes);
        region->nodes = nodes;
        region->node_capacity = capacity;
    }
    node->region = region;
    node->place = region->node_count;
    region->nodes[region->node_count++] = node;
    region->refs++;
}

void shg_region_leave(shg_ctx *ctx, shg_node *node) {
    shg_region *region = node->region;
    region->nodes[node->place] = NULL;
    node->region = NULL;
    region_unref(ctx, region);
}

static void fail_unlike(shg_ctx *ctx) {
    shg_fail(ctx, SHG_ERR_USAGE,
             "recompute: the stretch made different calls the second time; it must depend only on "
             "its inputs and on data that does not change");
}

static bool same_specs(const shg_spec *a, const shg_spec *b, int count) {
    for (int i = 0; i < count; i++)
        if (a[i].present != b[i].present || a[i].dtype != b[i].dtype ||
            !shg_sharding_equal(&a[i].sharding, &b[i].sharding))
            return false;
    return true;
}

shg_node *shg_region_match(shg_ctx *ctx, const shg_call *call) {
    shg_region *region = ctx->tape.region;
    int place = region->matched++;
    shg_node *node = place < region->node_count ? region->nodes[place] : NULL;
    if (!node) return NULL;
    if (node->op == call->op && node->input_count == call->input_count &&
        node->output_count == call->output_count &&
        same_specs(node->specs, call->in, call->input_count) &&
        same_specs(node->specs + call->input_count, call->out, call->output_count))
        return node;
    fail_unlike(ctx);
    return NULL;
}

void shg_region_recompute(shg_ctx *ctx, shg_region *region) {
    size_t count = (size_t)region->input_count + (size_t)region->output_count;
    shg_tensor *handles =
        shg_failed(ctx) ? NULL : shg_host_alloc(&ctx->world, count * sizeof *handles);
    if (!handles) return;
    shg_scope_begin(ctx);
    for (int i = 0; i < region->input_count; i++) {
        const shg_saved *input = &region->inputs[i];
        if (input->value && input->value->version != input->version)
            shg_fail(ctx, SHG_ERR_USAGE,
                     "recompute: input %d has since been overwritten; write to it after the "
                     "backward pass",
                     i + 1);
        if (input->value) handles[i] = shg_share(ctx, input->value);
    }
    shg_tape *tape = &ctx->tape, outer = *tape;
    uint64_t keys_drawn = ctx->keys_drawn, writes = region->writes;
    ctx->keys_drawn = region->keys_drawn;
    tape->region = region;
    tape->recomputing = true;
    tape->no_grad = 0;
    tape->evaluating = region->evaluating;
    tape->backward_of = NULL;
    region->matched = 0;
    region->writes = 0;
    if (!shg_failed(ctx)) region->function(handles, handles + region->input_count, region->user);
    if (region->matched != region->node_count) fail_unlike(ctx);
    if (region->writes != writes)
        shg_fail(ctx, SHG_ERR_USAGE,
                 "recompute: a tensor that the stretch reads has since been overwritten; write to "
                 "it after the backward pass");
    region->writes = writes;
    tape->region = outer.region;
    tape->recomputing = outer.recomputing;
    tape->no_grad = outer.no_grad;
    tape->evaluating = outer.evaluating;
    tape->backward_of = outer.backward_of;
    ctx->keys_drawn = keys_drawn;
    shg_scope_end(ctx, SHG_NONE);
    free(handles);
}

/* Takes the region's own references to the inputs and the user's data. */
static void hold_arguments(shg_ctx *ctx, shg_region *region, const shg_tensor *inputs,
                           size_t user_size) {
    region->inputs = shg_host_alloc(&ctx->world, (size_t)region->input_count * sizeof(shg_saved));
    for (int i = 0; region->inputs && i < region->input_count; i++) {
        if (shg_is_none(inputs[i])) continue;
        shg_value *value = shg_operand(ctx, "recompute", "input", inputs[i]);
        if (value) region->inputs[i] = (shg_saved){shg_value_ref(value), value->version};
    }
    if (user_size == 0) return;
    region->user_copy = shg_host_alloc(&ctx->world, user_size);
    if (region->user_copy) region->user = memcpy(region->user_copy, region->user, user_size);
}

/* A leaf stays, since it costs nothing and its version must still be checked. */
static void drop_saved(shg_ctx *ctx, const shg_region *region) {
    for (int n = 0; n < region->node_count; n++) {
        shg_node *node = region->nodes[n];
        for (int i = 0; node && i < node->input_count + node->output_count; i++) {
            shg_value *value = node->saved[i].value;
            if (!value || value->requires_grad) continue;
            node->saved[i].value = NULL;
            shg_value_unref(ctx, value);
        }
    }
}

static void run_first(shg_ctx *ctx, shg_region *region, const shg_tensor *inputs,
                      shg_tensor *outputs) {
    shg_tape *tape = &ctx->tape;
    /* A region inside another is part of the outer one. */
    bool outermost = !tape->region && !tape->no_grad;
    shg_tensor *results =
        shg_host_alloc(&ctx->world, (size_t)region->output_count * sizeof *results);
    if (!results) return;
    shg_scope_begin(ctx);
    if (outermost) tape->region = region;
    region->function(inputs, results, region->user);
    if (outermost) tape->region = NULL;
    for (int o = 0; o < region->output_count; o++)
        outputs[o] = shg_is_none(results[o]) ? SHG_NONE : shg_pass_out(shg_identity(results[o]));
    shg_scope_end(ctx, SHG_NONE);
    drop_saved(ctx, region);
    free(results);
}

shg_status shg_recompute(shg_stretch function, const shg_tensor *inputs, int input_count,
                         shg_tensor *outputs, int output_count, void *user, size_t user_size) {
    shg_ctx *ctx = NULL;
    for (int i = 0; inputs && i < input_count && !ctx; i++) ctx = inputs[i].ctx;
    if (!function || !outputs || output_count < 1 || (user_size > 0 && !user))
        shg_fail(ctx, SHG_ERR_ARGUMENT, "recompute: give a function, its data and its outputs");
    shg_region *region = shg_failed(ctx) ? NULL : shg_host_alloc(&ctx->world, sizeof *region);
    if (region) {
        *region = (shg_region){.refs = 1,
                               .function = function,
                               .user = user,
                               .keys_drawn = ctx->keys_drawn,
                               .evaluating = ctx->tape.evaluating,
                               .input_count = input_count,
                               .output_count = output_count};
        hold_arguments(ctx, region, inputs, user_size);
        if (!shg_failed(ctx)) run_first(ctx, region, inputs, outputs);
        region_unref(ctx, region);
    }
    for (int o = 0; outputs && shg_failed(ctx) && o < output_count; o++)
        outputs[o] = shg_poison(ctx);
    return shg_status_of(ctx);
}
