/* Users' ops, as descriptors for shg_apply_many().
 *
 * An op with backward kernels takes its inputs with their ghosts, so the halo's own VJP
 * folds the gradient. One with a rule in ops takes them without, as that rule sees them, and its
 * ghosts are fetched off the tape. */
#include <inttypes.h>
#include <stdlib.h>

#include "kernels/custom/kernel.h"
#include "kernels/elementwise/kernel.h"
#include "ops/custom/signature.h"
#include "ops/shape/remap.h"

/* The descriptors for one name. The tape and the profiler point to them, so the context owns them.
 */
typedef struct {
    shg_table_item item;
    shg_ctx *ctx;
    shg_op op, backward_kernel;
    char name[];
} named_op;

/* Only the first field is hashed. The user's data may hold padding, or facts about one rank. */
typedef struct {
    uint64_t signature_hash;
    const named_op *named;
    shg_custom_op op; /* of its pointers, only the functions are kept */
    shg_signature signature;
    shg_dtype out_types[SHG_CUSTOM_OUTPUTS];
    shg_tensor ghosted[SHG_CUSTOM_INPUTS]; /* the inputs with their ghosts, for forward alone */
    max_align_t user[];
} custom_attrs;

/* The backward kernel's op takes what its results depend on, then the outputs' gradients. */
enum { GRADS = SHG_CUSTOM_INPUTS, BACKWARD_INPUTS = GRADS + SHG_CUSTOM_OUTPUTS };

static size_t size_of(const shg_custom_op *op) {
    return sizeof(custom_attrs) + op->attrs_size;
}

static bool has_halo(const shg_custom_op *op, int input) {
    return op->halo_inputs >> input & 1;
}

static shg_order input_order(const shg_custom_op *op, int input) {
    return op->any_strides || has_halo(op, input) ? SHG_ORDER_ANY : SHG_ORDER_DENSE;
}

/* The block of an input, or of its gradient, as a kernel sees it: without the ghosts. */
static shg_block interior(const shg_call *call, const custom_attrs *attrs, int input,
                          shg_block block) {
    shg_block own =
        shg_sharding_block(&attrs->signature.in[input], &call->world->mesh, block.dtype);
    const shg_dims *low = &attrs->op.halo_low;
    for (int i = 0; has_halo(&attrs->op, input) && i < low->count; i++) {
        int dim = own.ndim - (int)low->count + i;
        shg_block_narrow(&block, dim, low->at[i], own.shape[dim], 1);
    }
    own.data = block.data;
    memcpy(own.strides, block.strides, sizeof own.strides);
    return own;
}

static shg_block block_behind(shg_call *call, shg_tensor x) {
    const shg_value *value = shg_get(x, call->op->name);
    return value ? shg_value_block(call->ctx, value) : (shg_block){0};
}

static void zero(shg_call *call, const shg_block *block) {
    shg_world_launch(call->world, &shg_kernel_fill, block, 1, &(shg_fill_params){0, 0});
}

static void run_kernel(shg_call *call, const custom_attrs *attrs, const shg_block *blocks,
                       bool backward) {
    const shg_custom_op *op = &attrs->op;
    const shg_signature *s = &attrs->signature;
    shg_custom_params params = {.backward = backward,
                                .cpu = backward ? op->cpu_backward : op->cpu,
                                .cuda = backward ? op->cuda_backward : op->cuda,
                                .halo_low = op->halo_low,
                                .halo_high = op->halo_high,
                                .halo_inputs = op->halo_inputs,
                                .attrs = op->attrs_size ? attrs->user : NULL};
    bool has_work = false;
    for (int i = 0; i < s->input_count; i++) params.in_shapes[i] = shg_sharding_shape(&s->in[i]);
    for (int i = 0; i < s->output_count; i++) {
        params.out_shapes[i] = shg_sharding_shape(&s->out[i]);
        has_work |=
            shg_block_count(&blocks[(backward ? SHG_CUSTOM_GRAD_OUT : SHG_CUSTOM_OUT) + i]) > 0;
    }
    shg_kernel kernel = shg_kernel_custom;
    kernel.name = call->op->name;
    if (has_work) shg_world_launch(call->world, &kernel, blocks, SHG_CUSTOM_BLOCKS, &params);
}

static bool forward_rule(shg_call *call) {
    const custom_attrs *attrs = call->attrs;
    for (int i = 0; i < call->input_count; i++) {
        call->in[i].order = input_order(&attrs->op, i);
        if (!attrs->op.forget_inputs) call->saves |= SHG_SAVE_INPUT(i);
    }
    for (int i = 0; i < call->output_count; i++) {
        call->out[i].dtype = attrs->out_types[i];
        call->out[i].sharding = attrs->signature.out[i];
        if (attrs->op.save_outputs) call->saves |= SHG_SAVE_OUTPUT(i);
    }
    return true;
}

static void forward(shg_call *call) {
    const custom_attrs *attrs = call->attrs;
    shg_block blocks[SHG_CUSTOM_BLOCKS] = {0};
    for (int i = 0; i < call->input_count; i++) {
        shg_block block = call->blocks[call->output_count + i];
        if (has_halo(&attrs->op, i)) block = block_behind(call, attrs->ghosted[i]);
        blocks[SHG_CUSTOM_IN + i] = interior(call, attrs, i, block);
    }
    for (int i = 0; i < call->output_count; i++) {
        blocks[SHG_CUSTOM_OUT + i] = call->blocks[i];
        if (attrs->signature.sums >> i & 1) zero(call, &call->blocks[i]);
    }
    run_kernel(call, attrs, blocks, false);
    shg_region_check_outputs(call);
}

/* The attributes of the backward kernel's op. Only the counts are hashed. */
typedef struct {
    int input_count, output_count;
    shg_spec in[SHG_CUSTOM_INPUTS], out[SHG_CUSTOM_OUTPUTS]; /* as forward had them */
    shg_tensor outputs[SHG_CUSTOM_OUTPUTS];                  /* if saved */
    max_align_t forward[];                                   /* its custom_attrs */
} backward_attrs;

static bool backward_rule(shg_call *call) {
    const backward_attrs *own = call->attrs;
    const custom_attrs *attrs = (const custom_attrs *)own->forward;
    for (int i = 0; i < own->input_count; i++) {
        call->in[i].order = input_order(&attrs->op, i);
        if (!shg_is_float(own->in[i].dtype)) continue;
        shg_spec *grad = &call->out[i];
        *grad = (shg_spec){true, own->in[i].dtype, SHG_ORDER_DENSE, own->in[i].sharding};
        grad->sharding.partial = attrs->signature.split & ~shg_sharding_sharded(&grad->sharding);
    }
    for (int i = 0; i < own->output_count; i++) {
        call->in[GRADS + i] = own->out[i];
        call->in[GRADS + i].sharding.partial = 0;
    }
    return true;
}

static void backward_forward(shg_call *call) {
    const backward_attrs *own = call->attrs;
    const custom_attrs *attrs = (const custom_attrs *)own->forward;
    const shg_block *inputs = call->blocks + call->output_count;
    shg_block blocks[SHG_CUSTOM_BLOCKS] = {0};
    for (int i = 0; i < own->input_count; i++) {
        shg_block absent = {.dtype = own->in[i].dtype};
        bool wanted = shg_is_float(absent.dtype);
        zero(call, &call->blocks[i]);
        blocks[SHG_CUSTOM_GRAD_IN + i] =
            interior(call, attrs, i, wanted ? call->blocks[i] : absent);
        blocks[SHG_CUSTOM_IN + i] =
            interior(call, attrs, i, attrs->op.forget_inputs ? absent : inputs[i]);
    }
    for (int i = 0; i < own->output_count; i++) {
        blocks[SHG_CUSTOM_GRAD_OUT + i] = inputs[GRADS + i];
        if (attrs->op.save_outputs)
            blocks[SHG_CUSTOM_OUT + i] = block_behind(call, own->outputs[i]);
    }
    run_kernel(call, attrs, blocks, true);
}

static void refuse_second_order(shg_vjp *back) {
    shg_fail(back->ctx, SHG_ERR_USAGE,
             "%s: a backward kernel has no derivative; for a second derivative, write .backward in "
             "ops",
             back->op->name);
}

static void backward_by_kernel(shg_vjp *back, const custom_attrs *attrs) {
    size_t size = sizeof(backward_attrs) + size_of(&attrs->op);
    backward_attrs *own = shg_host_alloc(&back->ctx->world, size);
    if (!own) return;
    own->input_count = back->input_count;
    own->output_count = back->output_count;
    memcpy(own->in, back->in, (size_t)back->input_count * sizeof *back->in);
    memcpy(own->out, back->out, (size_t)back->output_count * sizeof *back->out);
    memcpy(own->forward, attrs, size_of(&attrs->op));
    shg_tensor inputs[BACKWARD_INPUTS] = {0}, grads[SHG_CUSTOM_INPUTS];
    for (int i = 0; i < back->input_count; i++) inputs[i] = back->x[i];
    for (int i = 0; i < back->output_count; i++) {
        inputs[GRADS + i] = back->gy[i];
        if (!attrs->op.save_outputs) continue;
        own->outputs[i] = shg_reduce_partial(back->y[i]);
        if (attrs->op.forget_inputs) inputs[i] = own->outputs[i];
    }
    shg_apply_many(&attrs->named->backward_kernel, inputs, BACKWARD_INPUTS, grads,
                   back->input_count, own, size);
    free(own);
    for (int i = 0; i < back->input_count; i++)
        if (back->needs[i]) back->gx[i] = grads[i];
}

static void backward_by_rule(shg_vjp *back, const custom_attrs *attrs) {
    const char *name = back->op->name;
    attrs->op.backward(&(shg_custom_grads){.in = back->x,
                                           .out = back->y,
                                           .grad_out = back->gy,
                                           .grad_in = back->gx,
                                           .needed = back->needs,
                                           .attrs = attrs->op.attrs_size ? attrs->user : NULL});
    for (int i = 0; i < back->input_count; i++) {
        if (!back->needs[i] || shg_is_none(back->gx[i])) continue;
        const shg_value *grad = shg_operand(back->ctx, name, "gradient", back->gx[i]);
        const shg_sharding *input = &back->in[i].sharding;
        if (grad && !shg_same_shape(&grad->sharding, input))
            shg_fail(back->ctx, SHG_ERR_USAGE,
                     "%s: .backward gave input %d a gradient of shape %s; it must have shape %s",
                     name, i, shg_shape_text(grad->sharding.ndim, grad->sharding.shape).chars,
                     shg_shape_text(input->ndim, input->shape).chars);
    }
}

static void backward(shg_vjp *back) {
    const custom_attrs *attrs = back->attrs;
    const shg_custom_op *op = &attrs->op;
    for (int i = 0; i < back->output_count; i++) {
        shg_sharding sharding = back->out[i].sharding;
        sharding.partial = 0;
        if (shg_is_none(back->gy[i]))
            back->gy[i] = shg_constant(back->ctx, back->out[i].dtype, &sharding, 0);
    }
    if (op->backward)
        backward_by_rule(back, attrs);
    else if (op->cpu_backward || op->cuda_backward)
        backward_by_kernel(back, attrs);
    else
        shg_fail(back->ctx, SHG_ERR_USAGE,
                 "%s: a gradient reached it, but it has neither .backward nor a backward kernel",
                 back->op->name);
}

static const named_op *op_named(shg_ctx *ctx, const char *name) {
    size_t length = strlen(name) + 1;
    uint64_t hash = shg_hash_bytes(0, name, length);
    for (const named_op *known = NULL; (known = shg_table_find(&ctx->custom_ops, hash, known));)
        if (strcmp(known->name, name) == 0) return known;
    named_op *named = shg_host_alloc(&ctx->world, sizeof *named + length);
    if (!named) return NULL;
    memcpy(named->name, name, length);
    named->ctx = ctx;

    named->op = (shg_op){named->name, forward_rule, forward, .vjp = backward,
                         .local = SHG_LOCAL_FROM(custom_attrs, named)};
    named->backward_kernel = (shg_op){named->name,
                                      backward_rule,
                                      backward_forward,
                                      refuse_second_order,
                                      .optional = (1U << BACKWARD_INPUTS) - 1,
                                      .local = SHG_LOCAL_FROM(backward_attrs, in)};
    if (shg_world_index(&ctx->world, &ctx->custom_ops, &named->item, hash)) return named;
    free(named);
    return NULL;
}

/* Fills in the defaults of the halo. */
static bool read_halo(shg_ctx *ctx, shg_custom_op *op, int input_count, shg_pad_opts *edges) {
    if (op->halo_low.count == 0) op->halo_low = (shg_dims){op->halo_high.count, {0}};
    if (op->halo_high.count == 0) op->halo_high = (shg_dims){op->halo_low.count, {0}};
    if (op->halo_inputs >> input_count)
        shg_fail(ctx, SHG_ERR_ARGUMENT, "%s: .halo_inputs is %#" PRIx32 ", but there are %d inputs",
                 op->name, op->halo_inputs, input_count);
    if (op->halo_inputs == 0) op->halo_inputs = 1;
    if (op->halo_low.count == 0) op->halo_inputs = 0;
    if (!shg_read_opts(ctx, op->name, op->edges, edges, sizeof *edges)) return false;
    /* Every block keeps the same widths. A kernel that wants no edge does not read those ghosts. */
    edges->size = sizeof *edges;
    for (int i = 0; i < SHG_MAX_DIMS; i++)
        if (edges->edges[i] == SHG_EDGE_NONE) edges->edges[i] = SHG_EDGE_CONSTANT;
    return !shg_failed(ctx);
}

static bool check_call(shg_ctx *ctx, const shg_custom_op *op, int input_count, int output_count) {
    const char *problem = NULL;
    if (input_count > SHG_CUSTOM_INPUTS || output_count < 1 || output_count > SHG_CUSTOM_OUTPUTS)
        problem = "an op has 1 to 8 inputs and 1 to 4 outputs";
    else if (!op->cpu && !op->cuda)
        problem = "it has no kernel; set .cpu or .cuda";
    else if (!op->attrs != !op->attrs_size || op->attrs_size > SIZE_MAX / 2)
        problem = "set both .attrs and .attrs_size, or neither";
    for (int i = 0; !problem && op->types && i < input_count + output_count; i++)
        if (!shg_is_dtype(op->types[i])) problem = ".types holds an unknown type";
    if (problem) shg_fail(ctx, SHG_ERR_ARGUMENT, "%s: %s", op->name, problem);
    return !problem;
}

static bool describe_inputs(shg_ctx *ctx, const shg_custom_op *op, const shg_tensor *inputs,
                            shg_signature *signature) {
    for (int i = 0; i < signature->input_count; i++) {
        if (shg_is_none(inputs[i]))
            shg_fail(ctx, SHG_ERR_ARGUMENT, "%s: input %d is SHG_NONE", op->name, i);
        const shg_value *value = shg_operand(ctx, op->name, "input", inputs[i]);
        if (!value) return false;
        signature->in[i] = value->sharding;
    }
    return true;
}

static void place_and_apply(custom_attrs *attrs, const shg_pad_opts *edges,
                            const shg_tensor *inputs, shg_tensor *outputs) {
    const shg_custom_op *op = &attrs->op;
    const shg_signature *s = &attrs->signature;
    shg_ctx *ctx = attrs->named->ctx;
    shg_tensor placed[SHG_CUSTOM_INPUTS], *ghosted = attrs->ghosted;
    shg_scope_begin(ctx);
    for (int i = 0; i < s->input_count; i++) {
        placed[i] = shg_to_sharding(inputs[i], &s->in[i]);
        if (op->types) placed[i] = shg_to_dtype(placed[i], op->types[i]);
        ghosted[i] = placed[i];
        if (!has_halo(op, i)) continue;
        if (op->backward) shg_no_grad_begin(ctx);
        ghosted[i] = shg_halo_in_order(placed[i], op->halo_low, op->halo_high, edges,
                                       op->any_strides ? SHG_ORDER_ANY : SHG_ORDER_DENSE);
        if (op->backward) shg_no_grad_end(ctx);
    }
    for (int i = 0; i < s->output_count; i++)
        attrs->out_types[i] = op->types ? op->types[s->input_count + i] : shg_dtype_of(inputs[0]);
    attrs->signature_hash = s->hash;
    shg_apply_many(&attrs->named->op, op->backward ? placed : ghosted, s->input_count, outputs,
                   s->output_count, attrs, size_of(op));
    for (int i = 0; i < s->output_count; i++) shg_pass_out(outputs[i]);
    shg_scope_end(ctx, SHG_NONE);
}

shg_status shg_custom_many(const shg_tensor *inputs, int input_count, shg_tensor *outputs,
                           int output_count, const shg_custom_op *given) {
    shg_ctx *ctx = NULL;
    for (int i = 0; inputs && !ctx && i < input_count; i++) ctx = inputs[i].ctx;
    shg_custom_op op;
    shg_pad_opts edges;
    shg_tensor results[SHG_CUSTOM_OUTPUTS] = {0};
    custom_attrs *attrs = NULL;
    if (!shg_failed(ctx) && shg_read_opts(ctx, "custom", given, &op, sizeof op)) {
        if (!op.name) op.name = "custom";
        if (check_call(ctx, &op, input_count, outputs ? output_count : 0) &&
            read_halo(ctx, &op, input_count, &edges))
            attrs = shg_host_alloc(&ctx->world, size_of(&op));
    }
    if (attrs) {
        *attrs = (custom_attrs){.named = op_named(ctx, op.name),
                                .op = op,
                                .signature = {input_count, .output_count = output_count}};
        if (op.attrs) memcpy(attrs->user, op.attrs, op.attrs_size);
        if (attrs->named && describe_inputs(ctx, &op, inputs, &attrs->signature) &&
            shg_resolve_signature(ctx, &op, &attrs->signature))
            place_and_apply(attrs, &edges, inputs, results);
    }
    free(attrs);
    for (int i = 0; outputs && i < output_count; i++)
        outputs[i] = shg_failed(ctx) ? shg_poison(ctx) : results[i];
    return shg_status_of(ctx);
}

shg_tensor shg_custom(const shg_tensor *inputs, int input_count, const shg_custom_op *op) {
    shg_tensor output;
    shg_custom_many(inputs, input_count, &output, 1, op);
    return output;
}
