/* The convolution's three passes, as one op. The gradient of any pass
 * by an operand is that operand's own pass, so derivatives of every order follow. */
#include "ops/conv/conv.h"
#include "ops/elementwise/activation.h"

enum { BIAS = 2 };                                 /* the input after the two operands */
enum { BEFORE_GELU = 1, RECEPTIVE, OUTPUT_COUNT }; /* the outputs after the result */

typedef struct {
    shg_conv_plan plan;
    shg_conv_pass pass;
    int32_t gelu;
} conv_attrs;

/* Which of x, y and w the pass's input `i` is. */
static int operand(shg_conv_pass pass, int i) {
    return i < (int)pass ? i : i + 1;
}

/* The op takes or gives x itself, and its receptive fields become an output. */
static void add_exchange(shg_call *call) {
    const conv_attrs *attrs = call->attrs;
    shg_spec *x = attrs->pass == SHG_CONV_BACKWARD_DATA ? &call->out[0] : &call->in[0];
    call->out[RECEPTIVE] = *x;
    call->out[RECEPTIVE].order = SHG_ORDER_CHANNELS_LAST;
    x->sharding = attrs->plan.source;
    x->sharding.partial = call->out[RECEPTIVE].sharding.partial;
    if (attrs->pass == SHG_CONV_FORWARD && call->saves & SHG_SAVE_INPUT(0))
        call->saves ^= SHG_SAVE_INPUT(0) | SHG_SAVE_OUTPUT(RECEPTIVE);
}

static bool conv_rule(shg_call *call) {
    const conv_attrs *attrs = call->attrs;
    const shg_conv_plan *plan = &attrs->plan;
    shg_spec result = {true, plan->dtype,
                       attrs->pass == SHG_CONV_BACKWARD_WEIGHTS ? SHG_ORDER_DENSE
                                                                : SHG_ORDER_CHANNELS_LAST,
                       plan->shardings[attrs->pass]};
    result.sharding.partial = shg_conv_partial(plan, attrs->pass);
    call->out[0] = call->out[BEFORE_GELU] = result;
    call->out[BEFORE_GELU].present = attrs->gelu && call->tracked;
    for (int i = 0; i < BIAS; i++) {
        call->in[i] =
            (shg_spec){true, plan->dtype, SHG_ORDER_ANY, plan->shardings[operand(attrs->pass, i)]};
        if (call->tracked >> i & 1) call->saves |= SHG_SAVE_INPUT(1 - i);
    }
    if (call->in[BIAS].present) {
        shg_sharding channels = shg_sharding_replicated(1, &result.sharding.shape[1]);
        channels.partitions[0] = result.sharding.partitions[1];
        call->in[BIAS] = (shg_spec){true, plan->dtype, SHG_ORDER_ANY, channels};
    }
    if (call->out[BEFORE_GELU].present) call->saves |= SHG_SAVE_OUTPUT(BEFORE_GELU);
    call->out[RECEPTIVE].present = false;
    if (plan->overlaps) add_exchange(call);
    return true;
}

/* This rank's padding is what its first output reads before its receptive field starts. */
static shg_conv_params local_params(const conv_attrs *attrs, const shg_mesh_view *mesh) {
    const shg_conv_plan *plan = &attrs->plan;
    const shg_sharding *y = &plan->shardings[SHG_CONV_Y];
    shg_block block = shg_sharding_block(y, mesh, plan->dtype);
    shg_stencil stencil = shg_conv_stencil(plan);
    shg_conv_params params = {.pass = attrs->pass, .gelu = attrs->gelu};
    for (int d = 2; d < y->ndim; d++) {
        shg_span outputs = {block.offset[d], block.offset[d] + block.shape[d]};
        shg_span receptive =
            shg_receptive_field(&stencil, d, outputs, y->shape[d], plan->source.shape[d]);
        params.stride[d - 2] = plan->slides[d].stride;
        params.dilation[d - 2] = plan->dilation[d - 2];
        params.pad[d - 2] = receptive.first - shg_slide_reads(d, outputs, plan->slides).first;
    }
    return params;
}

static void conv_forward(shg_call *call) {
    const conv_attrs *attrs = call->attrs;
    const shg_block *out = call->blocks, *in = out + call->output_count;
    shg_block blocks[SHG_CONV_BLOCKS] = {out[0], out[BEFORE_GELU], in[0], in[1], in[BIAS]};
    if (!shg_mesh_is_first(&call->world->mesh, call->out[0].sharding.partial))
        blocks[SHG_CONV_BLOCKS - 1] = (shg_block){0};
    shg_conv_params params = local_params(attrs, &call->world->mesh);
    if (!attrs->plan.overlaps) {
        shg_world_launch(call->world, &shg_kernel_conv, blocks, SHG_CONV_BLOCKS, &params);
        return;
    }
    shg_block *place_of_x = &blocks[attrs->pass == SHG_CONV_BACKWARD_DATA ? 0 : 2], x = *place_of_x;
    *place_of_x = out[RECEPTIVE];
    shg_conv_overlap(call->world, &attrs->plan, &params, blocks, &x);
}

/* The sum of two gradients, either of which may be absent. */
static shg_tensor both(shg_tensor a, shg_tensor b) {
    return shg_is_none(a) ? b : shg_is_none(b) ? a : shg_add(a, b);
}

/* The gradient of the sum, before any GELU. A recorded pass gives that output one of its own. */
static shg_tensor gradient_of_sum(const shg_vjp *back) {
    shg_tensor g = back->gy[0];
    if (back->out[BEFORE_GELU].present && !shg_is_none(g))
        g = shg_gelu_backward(shg_reduce_partial(g), back->y[BEFORE_GELU]);
    g = both(g, back->gy[BEFORE_GELU]);
    return shg_is_none(g) ? g : shg_reduce_partial(g);
}

static void backward_through_sum(shg_vjp *back, shg_tensor g) {
    const conv_attrs *attrs = back->attrs;
    shg_conv_plan plan = attrs->plan;
    shg_stencil stencil = shg_conv_stencil(&plan);
    shg_tensor tensors[3];
    tensors[attrs->pass] = g;
    for (int i = 0; i < BIAS; i++) tensors[operand(attrs->pass, i)] = back->x[i];
    if (plan.overlaps)
        tensors[SHG_CONV_X] =
            attrs->pass == SHG_CONV_FORWARD
                ? back->y[RECEPTIVE]
                : shg_fetch_receptive_fields(g, &stencil, &plan.source, &plan.shardings[SHG_CONV_Y],
                                             SHG_ORDER_ANY);
    if (back->needs[BIAS]) {
        back->gx[BIAS] = shg_sum_over(g, (shg_dims){plan.source.ndim - 1, {0, 2, 3, 4}}, false);
        /* Now, while g is in cache. The passes below are not fused, so it has nothing to wait for.
         */
        shg_compute_values(back->ctx, (shg_value *[]){shg_peek(g), shg_peek(back->gx[BIAS])}, 2);
    }
    for (int i = BIAS - 1; i >= 0; i--) {
        shg_conv_pass pass = (shg_conv_pass)operand(attrs->pass, i);
        plan.overlaps = attrs->plan.overlaps && pass == SHG_CONV_BACKWARD_DATA;
        if (back->needs[i]) back->gx[i] = shg_conv_apply(&plan, pass, tensors, SHG_NONE, false);
    }
}

static void conv_vjp(shg_vjp *back) {
    const shg_conv_plan *plan = &((const conv_attrs *)back->attrs)->plan;
    shg_tensor g = gradient_of_sum(back);
    if (!shg_is_none(g)) backward_through_sum(back, g);
    if (!back->needs[0] || shg_is_none(back->gy[RECEPTIVE])) return;
    shg_stencil stencil = shg_conv_stencil(plan);
    back->gx[0] =
        both(back->gx[0], shg_fold_receptive_fields(back->gy[RECEPTIVE], &stencil, &plan->source,
                                                    &plan->shardings[SHG_CONV_Y], SHG_ORDER_ANY));
}

#define PASS(text)                                                                                 \
    {                                                                                              \
        .name = (text), .rule = conv_rule, .forward = conv_forward, .vjp = conv_vjp,               \
        .optional = 1U << BIAS, .shardings = 4                                                     \
    }
static const shg_op passes[] = {PASS("conv_transpose"), PASS("conv"), PASS("conv_weight")};

shg_tensor shg_conv_apply(const shg_conv_plan *plan, shg_conv_pass pass, const shg_tensor *tensors,
                          shg_tensor bias, bool gelu) {
    shg_tensor inputs[] = {tensors[operand(pass, 0)], tensors[operand(pass, 1)], bias},
               outputs[OUTPUT_COUNT];
    conv_attrs attrs = {*plan, pass, gelu};
    shg_apply_many(&passes[pass], inputs, SHG_LENGTH(inputs), outputs, SHG_LENGTH(outputs),
                   SHG_ATTRS(attrs));
    if (plan->overlaps) shg_release(outputs[RECEPTIVE]);
    return outputs[0];
}
