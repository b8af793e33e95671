/* Applying an op: validate, place, defer or else allocate and run, record. */
#include <stdarg.h>
#include <stdio.h>

#include "autograd/node.h"
#include "kernels/elementwise/kernel.h"
#include "kernels/reduce/kernel.h"
#include "tensor/profile.h"

/* What one application holds a reference to. */
typedef struct {
    shg_value *inputs[SHG_MAX_INPUTS]; /* placed and cast, as the tape sees them */
    shg_value *copies[SHG_MAX_INPUTS]; /* where forward needs another order in memory */
    shg_value *outputs[SHG_MAX_OUTPUTS];
} operands;

bool shg_refuse(shg_call *call, const char *format, ...) {
    char cause[SHG_MESSAGE_SIZE / 2];
    va_list args;
    va_start(args, format);
    vsnprintf(cause, sizeof cause, format, args);
    va_end(args);
    shg_text given = {""};
    for (const shg_spec *in = call->in; in < call->in + call->input_count; in++)
        if (in->present)
            shg_text_add(&given, "%s %s %s", given.chars[0] ? "," : "; got",
                         shg_dtype_name(in->dtype), shg_sharding_text(&in->sharding).chars);
    shg_fail(call->ctx, SHG_ERR_ARGUMENT, "%s: %s%s", call->op->name, cause, given.chars);
    return false;
}

void shg_launch(shg_call *call, const shg_kernel *kernel, const void *params) {
    shg_world_launch(call->world, kernel, call->blocks, call->output_count + call->input_count,
                     params);
}

static bool read_inputs(shg_call *call, const shg_tensor *inputs, operands *held) {
    shg_ctx *ctx = call->ctx;
    const shg_op *op = call->op;
    for (int i = 0; i < call->input_count; i++) {
        if (shg_is_none(inputs[i])) {
            call->in[i] = (shg_spec){0};
            if (op->optional >> i & 1) continue;
            shg_fail(ctx, SHG_ERR_ARGUMENT, "%s: tensor %d is SHG_NONE, but it is required",
                     op->name, i + 1);
        }
        shg_value *value = shg_operand(ctx, op->name, "tensor", inputs[i]);
        if (!value) return false;
        held->inputs[i] = shg_value_ref(value);
        call->in[i] = (shg_spec){true, value->dtype, SHG_ORDER_DENSE, value->sharding};
        if (!ctx->tape.no_grad && !op->constant && shg_value_tracked(value))
            call->tracked |= 1U << i;
    }
    return true;
}

static bool run_rule(shg_call *call) {
    for (int o = 0; o < call->output_count; o++) call->out[o] = (shg_spec){.present = true};
    if (call->attrs_size == SHG_PADDED) return shg_refuse(call, "its attributes have padding");
    if (!call->op->rule(call)) return shg_refuse(call, "these arguments do not fit");
    if (call->world->mesh.ranks > 1) {
        shg_note_name(call->world, call->op->name);
        shg_note_call(call->world, shg_hash_word(shg_call_hash(call), call->tracked));
    }
    for (const shg_spec *out = call->out; out < call->out + call->output_count; out++)
        shg_check_shape(call->ctx, call->op->name, out->sharding.ndim, out->sharding.shape);
    return !shg_failed(call->ctx);
}

/* Redistributing and casting are ops, and are recorded. */
static bool place_input(shg_call *call, int i, shg_tensor given, operands *held) {
    shg_ctx *ctx = call->ctx;
    const shg_spec *wanted = &call->in[i];
    shg_value *value = held->inputs[i];
    if (!value ||
        (value->dtype == wanted->dtype && shg_sharding_equal(&value->sharding, &wanted->sharding)))
        return true;
    shg_scope_begin(ctx);
    shg_tensor placed = shg_to_dtype(shg_to_sharding(given, &wanted->sharding), wanted->dtype);
    shg_value_unref(ctx, value);
    held->inputs[i] = shg_value_ref(shg_get(placed, call->op->name));
    shg_scope_end(ctx, SHG_NONE);
    return held->inputs[i] != NULL;
}

void shg_map_defer(const shg_call *call, shg_value *const *in, shg_value **out) {
    shg_result result = shg_result_of(call, 0);
    out[0] = shg_defer_map(&result, in, call->attrs);
}

static bool any_is_large(const shg_ctx *ctx, const shg_spec *specs, int count) {
    for (const shg_spec *spec = specs; spec < specs + count; spec++)
        if (shg_worth_fusing(ctx, shg_product(spec->sharding.shape, spec->sharding.ndim)) &&
            spec->present)
            return true;
    return false;
}

/* A quick test, which spares small ops the planning. */
static bool may_fuse(const shg_call *call, const operands *held) {
    for (int i = 0; i < call->input_count; i++)
        if (held->inputs[i] && held->inputs[i]->storage->deferred) return true;
    return any_is_large(call->ctx, call->in, call->input_count) ||
           any_is_large(call->ctx, call->out, 1);
}

static bool defer(shg_call *call, operands *held) {
    if (!call->op->defer || !may_fuse(call, held)) return false;
    call->op->defer(call, held->inputs, held->outputs);
    bool deferred = true;
    for (int o = 0; o < call->output_count; o++)
        deferred &= held->outputs[o] || !call->out[o].present;
    for (int o = 0; o < call->output_count && !deferred; o++) {
        shg_value_unref(call->ctx, held->outputs[o]);
        held->outputs[o] = NULL;
    }
    return deferred;
}

/* Gives forward an input's block, in the order that it needs. A change of order is not recorded. A
 * view reads no element, so its input and even that copy may stay deferred. */
static bool order_input(shg_call *call, int i, operands *held) {
    shg_ctx *ctx = call->ctx;
    const shg_op *op = call->op;
    shg_block *block = &call->blocks[call->output_count + i];
    shg_value *value = held->inputs[i];
    *block = value ? shg_value_layout(ctx, value) : (shg_block){0};
    if (!value) return true;
    shg_order order = call->in[i].order;
    bool would_alias_user = op->view && i == 0 && shg_is_wrapped(value->storage);
    if (!would_alias_user &&
        (shg_block_has_order(block, order) || (op->can_view && op->can_view(call))))
        return true;
    if (op->view && !would_alias_user)
        held->copies[i] = shg_defer_copy(
            &(shg_result){ctx, op->name, value->dtype, &value->sharding}, value, order);
    if (!held->copies[i]) held->copies[i] = shg_value_clone(ctx, value, order);
    if (held->copies[i]) *block = shg_value_layout(ctx, held->copies[i]);
    return !shg_failed(ctx);
}

/* The largest input that has `ndim` axes and is not itself broadcast. */
static const shg_block *model_block(const shg_call *call, int ndim) {
    const shg_block *model = NULL;
    for (int i = 0; i < call->input_count; i++) {
        const shg_block *block = &call->blocks[call->output_count + i];
        bool fits = call->in[i].present && block->ndim == ndim;
        for (int d = 0; fits && d < ndim; d++) fits = block->strides[d] != 0;
        if (fits && (!model || shg_block_count(block) > shg_block_count(model))) model = block;
    }
    return model;
}

static bool allocate_output(shg_call *call, int o, operands *held) {
    shg_ctx *ctx = call->ctx;
    const shg_spec *spec = &call->out[o];
    shg_value *value = NULL;
    if (!spec->present) {
        call->blocks[o] = (shg_block){0};
        return true;
    }
    if (call->op->view) {
        value = shg_value_alias(ctx, held->copies[0] ? held->copies[0] : held->inputs[0]);
        if (!value) return false;
        value->dtype = spec->dtype;
        value->sharding = spec->sharding;
        call->blocks[o] = shg_sharding_block(&spec->sharding, &call->world->mesh, spec->dtype);
        call->blocks[o].data = call->blocks[call->output_count].data;
    } else {
        const shg_block *model =
            spec->order == SHG_ORDER_ANY ? model_block(call, spec->sharding.ndim) : NULL;
        value = model ? shg_value_new_like(ctx, spec->dtype, &spec->sharding, model)
                      : shg_value_new(ctx, spec->dtype, &spec->sharding, spec->order);
        if (!value) return false;
        call->blocks[o] = shg_value_block(ctx, value);
    }
    held->outputs[o] = value;
    return true;
}

static bool holds_nan(shg_ctx *ctx, const shg_block *block) {
    static const int64_t ones[SHG_MAX_DIMS] = {1, 1, 1, 1, 1, 1, 1, 1};
    shg_world *world = &ctx->world;
    int64_t count = shg_block_count(block);
    shg_buffer *buffer = shg_world_allocate(world, (size_t)count + 1);
    if (!buffer) return false;
    uint8_t found = 0;
    shg_block flags = shg_dense_block(buffer->data, SHG_BOOL, block->ndim, block->shape);
    shg_block any = shg_dense_block((char *)buffer->data + count, SHG_BOOL, block->ndim, ones);
    shg_block host = shg_dense_block(&found, SHG_BOOL, block->ndim, ones);
    shg_world_launch(world, &shg_kernel_map, (shg_block[]){flags, *block, *block}, 3,
                     &(shg_map_params){.fn = SHG_MAP_NOT_EQUAL});
    shg_world_launch(world, &shg_kernel_reduce, (shg_block[]){any, flags}, 2,
                     &(shg_reduce_params){.max = true});
    shg_download(ctx, &host, &any);
    shg_device_free(&ctx->device, buffer);
    return found;
}

/* It agrees after each op, so that the message names the first op on any rank. */
static void check_nan(shg_call *call) {
    shg_ctx *ctx = call->ctx;
    const char *rule = ctx->tape.backward_of;
    for (int o = 0; o < call->output_count && !shg_failed(ctx); o++)
        if (call->out[o].present && shg_is_float(call->out[o].dtype) &&
            holds_nan(ctx, &call->blocks[o]))
            shg_fail(ctx, SHG_ERR_NAN, "%s: the result, %s, holds a NaN%s%s", call->op->name,
                     shg_sharding_text(&call->out[o].sharding).chars,
                     rule ? ", in the backward pass of " : "", rule ? rule : "");
    shg_agree(call->world);
}

static void run_forward(shg_call *call, operands *held) {
    shg_ctx *ctx = call->ctx;
    if (!call->op->view) shg_compute_values(ctx, held->inputs, call->input_count);
    /* An op that cannot fuse ends the run, so no sum gains by waiting any longer. */
    if (ctx->fusion.sums.count > 0 && !call->op->view && !call->op->defer &&
        any_is_large(ctx, call->in, call->input_count))
        shg_compute_sums(ctx);
    for (int i = 0; i < call->input_count; i++)
        if (shg_failed(ctx) || !order_input(call, i, held)) return;
    for (int o = 0; o < call->output_count; o++)
        if (!allocate_output(call, o, held)) return;
    call->op->forward(call);
    shg_value *first = held->outputs[0];
    if (call->op->view && first) {
        first->start = (char *)call->blocks[0].data - first->storage->base;
        memcpy(first->strides, call->blocks[0].strides, sizeof first->strides);
    }
    if (ctx->check_nan) check_nan(call);
}

static bool is_in_order(const shg_ctx *ctx, const shg_value *value, shg_order order) {
    shg_block block = shg_value_layout(ctx, value);
    return shg_block_has_order(&block, order);
}

/* Whether an output that is deferred, or a reshape's view, may lie otherwise than forward would
 * have laid it. A dense one does no harm. */
static bool is_reordered(const shg_call *call, const operands *held, int o) {
    const shg_value *value = held->outputs[o];
    shg_order order = call->out[o].order;
    if (is_in_order(call->ctx, value, SHG_ORDER_DENSE)) return false;
    if (order != SHG_ORDER_ANY) return !is_in_order(call->ctx, value, order);
    for (int i = 0; i < call->input_count; i++)
        if (held->inputs[i] && shg_same_shape(&call->in[i].sharding, &value->sharding) &&
            is_in_order(call->ctx, held->inputs[i], SHG_ORDER_DENSE))
            return true;
    return false;
}

/* Fusion chooses strides by size, which a program that reads a block as a dense array would notice
 * only when its tensors grow. An op that follows its inputs' order passes the mark on. */
static void mark_reordered(const shg_call *call, const operands *held, bool deferred) {
    bool inherited = false;
    for (int i = 0; i < call->input_count; i++)
        inherited |= held->inputs[i] && held->inputs[i]->reordered;
    for (int o = 0; o < call->output_count; o++)
        if (held->outputs[o])
            held->outputs[o]->reordered =
                (inherited && (call->op->view || call->out[o].order == SHG_ORDER_ANY)) ||
                ((deferred || call->op->can_view) && is_reordered(call, held, o));
}

static void run(shg_call *call, const shg_tensor *inputs, operands *held) {
    if (!read_inputs(call, inputs, held)) return;
    if (call->ctx->tape.region) shg_region_compute_inputs(call, held->inputs);
    if (shg_failed(call->ctx) || !run_rule(call)) return;
    for (int i = 0; i < call->input_count; i++)
        if (!place_input(call, i, inputs[i], held)) return;
    bool deferred = defer(call, held);
    if (!deferred) run_forward(call, held);
    mark_reordered(call, held, deferred);
    bool differentiable = false;
    for (int o = 0; o < call->output_count; o++)
        differentiable |= call->out[o].present && shg_is_float(call->out[o].dtype);
    if (call->ctx->tape.region && !shg_failed(call->ctx))
        shg_region_trace(call, held->inputs, held->outputs);
    if (call->tracked && differentiable && !shg_failed(call->ctx))
        shg_record(call, held->inputs, held->outputs);
}

void shg_apply_many(const shg_op *op, const shg_tensor *inputs, int input_count,
                    shg_tensor *outputs, int output_count, void *attrs, size_t attrs_size) {
    shg_ctx *ctx = NULL;
    for (int i = 0; i < input_count && !ctx; i++) ctx = inputs[i].ctx;
    operands held = {{0}, {0}, {0}};
    if (!shg_failed(ctx)) {
        shg_call call; /* large, so only the part in use is set */
        call.ctx = ctx;
        call.world = &ctx->world;
        call.op = op;
        call.attrs = attrs;
        call.attrs_size = attrs_size;
        call.input_count = input_count;
        call.output_count = output_count;
        call.tracked = 0;
        call.saves = op->saves;
        shg_span_begin(ctx, op->name, ctx->tape.backward_of != NULL);
        run(&call, inputs, &held);
        shg_span_end(ctx);
    }
    for (int i = 0; i < input_count; i++) {
        shg_value_unref(ctx, held.inputs[i]);
        shg_value_unref(ctx, held.copies[i]);
    }
    for (int o = 0; o < output_count; o++) {
        if (shg_failed(ctx)) shg_value_unref(ctx, held.outputs[o]);
        outputs[o] = shg_failed(ctx)   ? shg_poison(ctx)
                     : held.outputs[o] ? shg_adopt(ctx, held.outputs[o])
                                       : SHG_NONE;
    }
}

shg_tensor shg_apply(const shg_op *op, const shg_tensor *inputs, int input_count, void *attrs,
                     size_t attrs_size) {
    shg_tensor output;
    shg_apply_many(op, inputs, input_count, &output, 1, attrs, attrs_size);
    return output;
}
