/* The fused FNO head. Its backward pass recomputes the hidden field, a few points at a time. */
#include "kernels/fno/kernel.h"
#include "ops/fno/field.h"

enum { X, W1, B1, W2, B2, HEAD_INPUTS };

/* Places the field and the `count` weights that follow it, and gives the result's spec. */
static shg_spec place_inputs(shg_call *call, shg_spec *in, int count) {
    shg_dtype real = shg_field_dtype(call);
    shg_sharding field = shg_field_sharding(call->world, &in[X].sharding);
    in[X] = shg_field_spec(real, &field, field.shape[1]);
    for (int i = 1; i <= count; i++)
        if (in[i].present) shg_need_replicated(&in[i], real);
    shg_sharding cropped = shg_cropped_sharding(call->world, &field, call->attrs);
    return shg_field_spec(real, &cropped, in[W2].sharding.shape[0]);
}

/* Inputs: gy, then the head's but for the last bias. Outputs: a gradient for each of the head's. */
static bool grad_rule(shg_call *call) {
    shg_spec *in = call->in + 1;
    call->in[0] = place_inputs(call, in, W2);
    int64_t width = in[W1].sharding.shape[1], hidden = in[W1].sharding.shape[0],
            outs = in[W2].sharding.shape[0];
    const shg_dims shapes[] = {[W1] = SHG_DIMS(hidden, width),
                               [B1] = SHG_DIMS(hidden),
                               [W2] = SHG_DIMS(outs, hidden),
                               [B2] = SHG_DIMS(outs)};
    call->out[X] = in[X];
    for (int i = W1; i <= B2; i++)
        call->out[i] = shg_weight_grad_spec(in[X].dtype, &in[X].sharding, shapes[i]);
    return true;
}

static void grad_forward(shg_call *call) {
    shg_launch(call, &shg_kernel_head_grad, NULL);
}

static void fused_vjp(shg_vjp *back) {
    static const shg_op op = {.name = "head_grad",
                              .rule = grad_rule,
                              .forward = grad_forward,
                              .optional = 1U << (1 + B1)};
    const shg_tensor inputs[] = {back->gy[0], back->x[X], back->x[W1], back->x[B1], back->x[W2]};
    shg_tensor grads[HEAD_INPUTS];
    shg_dims padding = *(const shg_dims *)back->attrs;
    shg_apply_many(&op, inputs, SHG_LENGTH(inputs), grads, HEAD_INPUTS, SHG_ATTRS(padding));
    for (int i = 0; i < HEAD_INPUTS; i++)
        if (back->needs[i]) back->gx[i] = grads[i];
}

static void recorded_vjp(shg_vjp *back) {
    const shg_sharding *field = &back->in[X].sharding;
    shg_sharding cropped = shg_cropped_sharding(&back->ctx->world, field, back->attrs);
    bool crops = !shg_same_shape(&cropped, field);
    shg_tensor gy = shg_reduce_partial(back->gy[0]),
               x = crops ? shg_resize_field(back->x[X], &cropped, 0) : back->x[X];
    shg_tensor before = shg_pointwise(x, back->x[W1], back->x[B1]);
    if (back->needs[W2]) back->gx[W2] = shg_pointwise_weight_grad(gy, shg_gelu(before));
    if (back->needs[B2]) back->gx[B2] = shg_pointwise_bias_grad(gy);

    shg_tensor g = shg_mul(shg_pointwise(gy, shg_transpose(back->x[W2], 0, 1), SHG_NONE),
                           shg_gelu_derivative(before));
    if (back->needs[W1]) back->gx[W1] = shg_pointwise_weight_grad(g, x);
    if (back->needs[B1]) back->gx[B1] = shg_pointwise_bias_grad(g);
    if (!back->needs[X]) return;
    shg_tensor gx = shg_pointwise(g, shg_transpose(back->x[W1], 0, 1), SHG_NONE);
    back->gx[X] = crops ? shg_resize_field(gx, field, 0) : gx;
}

static bool head_rule(shg_call *call) {
    call->out[0] = place_inputs(call, call->in, B2);
    return true;
}

static void head_forward(shg_call *call) {
    shg_launch(call, &shg_kernel_head, NULL);
}

static void head_vjp(shg_vjp *back) {
    (back->recording ? recorded_vjp : fused_vjp)(back);
}

shg_tensor shg_fno_head(shg_tensor x, shg_tensor hidden_weight, shg_tensor hidden_bias,
                        shg_tensor out_weight, shg_tensor out_bias, const shg_fno_head_opts *opts) {
    static const shg_op op = {.name = "fno_head",
                              .rule = head_rule,
                              .forward = head_forward,
                              .vjp = head_vjp,
                              .saves = SHG_SAVE_INPUTS & ~SHG_SAVE_INPUT(B2),
                              .optional = 1U << B1 | 1U << B2};
    shg_ctx *ctx = x.ctx ? x.ctx : hidden_weight.ctx;
    shg_fno_head_opts read;
    shg_sharding field;
    int64_t hidden = 0, outs = 0;
    if (!shg_operand(ctx, op.name, "field", x) ||
        !shg_read_opts(ctx, op.name, opts, &read, sizeof read) ||
        !shg_check_field(op.name, x, SHG_MAX_GRID, &field) ||
        !shg_check_padding(ctx, op.name, &read.padding, &field, true) ||
        !shg_check_layer(ctx, op.name, "hidden ", hidden_weight, hidden_bias, field.shape[1],
                         &hidden) ||
        !shg_check_layer(ctx, op.name, "output ", out_weight, out_bias, hidden, &outs))
        return shg_poison(ctx);
    for (int64_t i = read.padding.count; i < SHG_MAX_DIMS; i++) read.padding.at[i] = 0;
    const shg_tensor inputs[] = {x, hidden_weight, hidden_bias, out_weight, out_bias};
    return shg_apply(&op, inputs, HEAD_INPUTS, SHG_ATTRS(read.padding));
}
