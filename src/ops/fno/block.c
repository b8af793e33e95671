/* The fused FNO block, and the pointwise layer, which is a block without modes.
 *
 * A block transforms and mixes its modes off the tape, and hands them to one recorded op. That op's
 * VJP covers the whole block, so the gradient of x is written in a single pass. */
#include <inttypes.h>

#include "ops/fno/modes.h"

/* The gradients of a block's local part. `wanted` has a bit for each output. */
enum { GRAD_X, GRAD_WEIGHT, GRAD_BIAS, GRAD_OUTPUTS };
enum { FROM_GY, FROM_MODES, FROM_X, FROM_WEIGHT, GRAD_INPUTS };
typedef struct {
    unsigned wanted;
    int32_t gelu;
} grad_attrs;

static bool grad_rule(shg_call *call) {
    unsigned wanted = ((const grad_attrs *)call->attrs)->wanted;
    shg_spec *in = call->in;
    shg_dtype real = shg_field_dtype(call);
    shg_sharding field = shg_field_sharding(call->world, &in[FROM_X].sharding);
    int64_t ins = field.shape[1], outs = in[FROM_GY].sharding.shape[1];
    in[FROM_GY] = shg_field_spec(real, &field, outs);
    in[FROM_X] = shg_field_spec(real, &field, ins);
    if (in[FROM_MODES].present)
        in[FROM_MODES] = shg_modes_spec(real, &field, &in[FROM_MODES].sharding);
    if (in[FROM_WEIGHT].present) shg_need_replicated(&in[FROM_WEIGHT], real);
    call->out[GRAD_X] = in[FROM_X];
    call->out[GRAD_WEIGHT] = shg_weight_grad_spec(real, &field, SHG_DIMS(outs, ins));
    call->out[GRAD_BIAS] = shg_weight_grad_spec(real, &field, SHG_DIMS(outs));
    for (int i = 0; i < GRAD_OUTPUTS; i++) call->out[i].present = wanted >> i & 1;
    return true;
}

static void grad_defer(const shg_call *call, shg_value *const *in, shg_value **out) {
    if (in[FROM_MODES] || ((const grad_attrs *)call->attrs)->gelu) return;
    shg_result results[GRAD_OUTPUTS];
    for (int o = 0; o < GRAD_OUTPUTS; o++) results[o] = shg_result_of(call, o);
    if (call->out[GRAD_WEIGHT].present)
        out[GRAD_WEIGHT] = shg_defer_channel_outer(&results[GRAD_WEIGHT], in[FROM_GY], in[FROM_X]);
    if (call->out[GRAD_BIAS].present)
        out[GRAD_BIAS] = shg_defer_channel_sum(&results[GRAD_BIAS], in[FROM_GY]);
    if (call->out[GRAD_X].present)
        out[GRAD_X] =
            shg_defer_channel_product(&results[GRAD_X], in[FROM_GY], in[FROM_WEIGHT], true, NULL);
}

static void grad_forward(shg_call *call) {
    bool gelu = ((const grad_attrs *)call->attrs)->gelu;
    shg_spectral_params params = shg_spectral_params_of(&call->in[FROM_X].sharding, false, gelu);
    shg_launch(call, &shg_kernel_block_grad, &params);
}

static void weight_grad_vjp(shg_vjp *back) {
    shg_tensor g = back->gy[GRAD_WEIGHT];
    if (back->needs[FROM_GY]) back->gx[FROM_GY] = shg_pointwise(back->x[FROM_X], g, SHG_NONE);
    if (back->needs[FROM_X])
        back->gx[FROM_X] = shg_pointwise(back->x[FROM_GY], shg_transpose(g, 0, 1), SHG_NONE);
}

shg_tensor shg_pointwise_weight_grad(shg_tensor gy, shg_tensor x) {
    static const shg_op op = {.name = "pointwise_weight_grad",
                              .rule = grad_rule,
                              .forward = grad_forward,
                              .defer = grad_defer,
                              .vjp = weight_grad_vjp,
                              .saves = SHG_SAVE_INPUTS,
                              .optional = 1U << FROM_MODES | 1U << FROM_WEIGHT};
    shg_tensor inputs[GRAD_INPUTS] = {[FROM_GY] = gy, [FROM_X] = x}, grads[GRAD_OUTPUTS];
    grad_attrs attrs = {.wanted = 1U << GRAD_WEIGHT};
    shg_apply_many(&op, inputs, GRAD_INPUTS, grads, GRAD_OUTPUTS, SHG_ATTRS(attrs));
    return grads[GRAD_WEIGHT];
}

/* The block. Its attribute says whether x passes through GELU. */
enum { X, WEIGHT, BIAS, SPECTRAL, X_MODES, Y_MODES, BLOCK_INPUTS };

static bool block_rule(shg_call *call) {
    shg_spec *in = call->in;
    shg_dtype real = shg_field_dtype(call);
    shg_sharding field = shg_field_sharding(call->world, &in[X].sharding);
    in[X] = shg_field_spec(real, &field, field.shape[1]);
    call->out[0] = shg_field_spec(real, &field, in[WEIGHT].sharding.shape[0]);
    shg_need_replicated(&in[WEIGHT], real);
    if (in[BIAS].present) shg_need_replicated(&in[BIAS], real);
    call->saves = SHG_SAVE_INPUT(X) | SHG_SAVE_INPUT(WEIGHT);
    if (!in[SPECTRAL].present) return true;
    in[SPECTRAL].order = in[X_MODES].order = SHG_ORDER_ANY;
    in[Y_MODES] = shg_modes_spec(real, &call->out[0].sharding, &in[Y_MODES].sharding);
    call->saves |= SHG_SAVE_INPUT(SPECTRAL) | SHG_SAVE_INPUT(X_MODES);
    return true;
}

static void block_forward(shg_call *call) {
    const shg_block *in = call->blocks + 1;
    const shg_block blocks[] = {call->blocks[0], in[Y_MODES], in[X], in[WEIGHT], in[BIAS]};
    shg_spectral_params params =
        shg_spectral_params_of(&call->in[X].sharding, true, *(const bool *)call->attrs);
    shg_world_launch(call->world, &shg_kernel_block, blocks, SHG_LENGTH(blocks), &params);
}

/* Sets the spectral weight's gradient, and gives that of the modes of `a`, the activated x. */
static shg_tensor modes_backward(shg_vjp *back, shg_tensor gy, shg_tensor a) {
    if (!back->in[SPECTRAL].present || !(back->needs[X] || back->needs[SPECTRAL])) return SHG_NONE;
    const shg_sharding *kept = &back->in[SPECTRAL].sharding;
    shg_tensor g = shg_modes_beside(shg_truncated_dft(gy, kept, true, false), kept);
    if (back->needs[SPECTRAL]) {
        shg_tensor modes =
            back->recording ? shg_truncated_dft(a, kept, false, false) : back->x[X_MODES];
        back->gx[SPECTRAL] = shg_mix(modes, g, SHG_MIX_AHB);
    }
    return back->needs[X] ? shg_mix(g, back->x[SPECTRAL], SHG_MIX_ABH) : SHG_NONE;
}

static void recorded_vjp(shg_vjp *back, shg_tensor gy, bool gelu) {
    shg_tensor x = back->x[X], a = gelu ? shg_gelu(x) : x;
    shg_tensor gmodes = modes_backward(back, gy, a);
    if (back->needs[WEIGHT]) back->gx[WEIGHT] = shg_pointwise_weight_grad(gy, a);
    if (back->needs[BIAS]) back->gx[BIAS] = shg_pointwise_bias_grad(gy);
    if (!back->needs[X]) return;
    shg_tensor ga = shg_pointwise(gy, shg_transpose(back->x[WEIGHT], 0, 1), SHG_NONE);
    if (!shg_is_none(gmodes))
        ga = shg_add(ga, shg_inverse_truncated_dft(gmodes, &back->in[X].sharding, false));
    back->gx[X] = gelu ? shg_mul(ga, shg_gelu_derivative(x)) : ga;
}

static void fused_vjp(shg_vjp *back, shg_tensor gy, bool gelu) {
    static const shg_op op = {.name = "block_grad",
                              .rule = grad_rule,
                              .forward = grad_forward,
                              .defer = grad_defer,
                              .optional = 1U << FROM_MODES | 1U << FROM_WEIGHT};
    shg_tensor inputs[GRAD_INPUTS] = {gy, modes_backward(back, gy, SHG_NONE), back->x[X],
                                      back->needs[X] ? back->x[WEIGHT] : SHG_NONE};
    grad_attrs attrs = {.gelu = gelu};
    for (int i = X; i <= BIAS; i++) attrs.wanted |= (unsigned)back->needs[i] << i;
    if (attrs.wanted)
        shg_apply_many(&op, inputs, GRAD_INPUTS, back->gx, GRAD_OUTPUTS, SHG_ATTRS(attrs));
}

static void block_vjp(shg_vjp *back) {
    shg_tensor gy = shg_as_field(back->gy[0], back->out[0].dtype);
    (back->recording ? recorded_vjp : fused_vjp)(back, gy, *(const bool *)back->attrs);
}

static void pointwise_defer(const shg_call *call, shg_value *const *in, shg_value **out) {
    shg_result result = shg_result_of(call, 0);
    out[0] = shg_defer_channel_product(&result, in[X], in[WEIGHT], false, in[BIAS]);
}

shg_tensor shg_pointwise(shg_tensor x, shg_tensor weight, shg_tensor bias) {
    static const shg_op op = {.name = "pointwise",
                              .rule = block_rule,
                              .forward = block_forward,
                              .defer = pointwise_defer,
                              .vjp = block_vjp,
                              .optional = ~(1U << X | 1U << WEIGHT)};
    shg_ctx *ctx = x.ctx ? x.ctx : weight.ctx;
    shg_sharding field;
    int64_t outs = 0;
    if (!shg_operand(ctx, op.name, "field", x) ||
        !shg_check_field(op.name, x, SHG_MAX_DIMS - 2, &field) ||
        !shg_check_layer(ctx, op.name, "", weight, bias, field.shape[1], &outs))
        return shg_poison(ctx);
    bool gelu = false;
    return shg_apply(&op, (shg_tensor[BLOCK_INPUTS]){x, weight, bias}, BLOCK_INPUTS,
                     SHG_ATTRS(gelu));
}

/* `in` holds the first four inputs, which have been checked. */
static shg_tensor apply_block(shg_tensor *in, bool gelu) {
    static const shg_op op = {.name = "fno_block",
                              .rule = block_rule,
                              .forward = block_forward,
                              .vjp = block_vjp,
                              .optional = 1U << BIAS};
    shg_ctx *ctx = in[X].ctx;
    in[SPECTRAL] = shg_reduce_partial(in[SPECTRAL]);
    const shg_value *x = shg_get(in[X], op.name), *spectral = shg_get(in[SPECTRAL], op.name);
    if (!x || !spectral) return shg_poison(ctx);
    if (shg_prefer_fft(&x->sharding, &spectral->sharding)) {
        shg_tensor a = gelu ? shg_gelu(in[X]) : in[X];
        return shg_add(shg_pointwise(a, in[WEIGHT], in[BIAS]), shg_spectral_conv(a, in[SPECTRAL]));
    }
    in[X] = shg_as_field(in[X], x->dtype);
    shg_no_grad_begin(ctx);
    in[X_MODES] = shg_modes_beside(shg_truncated_dft(in[X], &spectral->sharding, false, gelu),
                                   &spectral->sharding);
    in[Y_MODES] = shg_mix(in[X_MODES], in[SPECTRAL], SHG_MIX_AB);
    shg_no_grad_end(ctx);
    return shg_apply(&op, in, BLOCK_INPUTS, SHG_ATTRS(gelu));
}

/* A lift is linear, so a block can take it into its own weights, and then reads the few channels of
 * x where it would read the many of the lifted field. The lift's bias gets a channel of ones. */
static void absorb_lift(shg_tensor *in, shg_sharding field, const shg_sharding *kept,
                        const shg_fno_block_opts *opts, shg_dtype real) {
    shg_tensor lift = shg_to_dtype(opts->lift_weight, real);
    if (!shg_is_none(opts->lift_bias)) {
        shg_tensor column = shg_unsqueeze(shg_to_dtype(opts->lift_bias, real), 1);
        lift = shg_cat((shg_tensor[]){lift, column}, 2, 1);
        field.shape[1]++;
        in[X] = shg_resize_field(in[X], &field, 1);
    }
    in[WEIGHT] = shg_matmul(in[WEIGHT], lift);

    shg_dims matrix = {kept->ndim, {field.shape[1], kept->shape[0], 1, 1, 1}};
    shg_sharding modes = *kept;
    modes.shape[0] = modes.shape[1] = 1;
    modes.partitions[0] = modes.partitions[1] = NULL;
    modes.partial = 0;
    shg_tensor each_mode = shg_add(shg_constant(lift.ctx, real, &modes, 0),
                                   shg_reshape(shg_transpose(lift, 0, 1), matrix));
    in[SPECTRAL] = shg_mix(each_mode, in[SPECTRAL], SHG_MIX_AB);
}

static bool check_block(shg_ctx *ctx, const shg_tensor *in, const shg_fno_block_opts *opts,
                        shg_sharding *field, shg_sharding *kept) {
    const char *name = "fno_block";
    if (!shg_operand(ctx, name, "field", in[X]) ||
        !shg_check_field(name, in[X], SHG_MAX_GRID, field) ||
        !shg_check_padding(ctx, name, &opts->padding, field, false))
        return false;
    shg_sharding lifted = *field;
    bool lifts = !shg_is_none(opts->lift_weight) || !shg_is_none(opts->lift_bias);
    if (lifts && !shg_check_layer(ctx, name, "lift's ", opts->lift_weight, opts->lift_bias,
                                  field->shape[1], &lifted.shape[1]))
        return false;
    int64_t outs = 0;
    if (!shg_check_spectral(ctx, name, &lifted, in[SPECTRAL], kept) ||
        !shg_check_layer(ctx, name, "", in[WEIGHT], in[BIAS], lifted.shape[1], &outs))
        return false;
    if (outs != kept->shape[1])
        shg_fail(ctx, SHG_ERR_ARGUMENT,
                 "%s: the weight gives %" PRId64
                 " channels, but the spectral weight %s gives %" PRId64,
                 name, outs, shg_sharding_text(kept).chars, kept->shape[1]);
    return !shg_failed(ctx);
}

static shg_dtype block_dtype(const shg_tensor *in, const shg_fno_block_opts *opts) {
    const shg_tensor all[] = {in[X],        in[WEIGHT],        in[BIAS],
                              in[SPECTRAL], opts->lift_weight, opts->lift_bias};
    for (int i = 0; i < SHG_LENGTH(all); i++)
        if (!shg_is_none(all[i]) && shg_is_double(shg_dtype_of(all[i]))) return SHG_F64;
    return SHG_F32;
}

shg_tensor shg_fno_block(shg_tensor x, shg_tensor spectral, shg_tensor weight, shg_tensor bias,
                         const shg_fno_block_opts *opts) {
    shg_ctx *ctx = x.ctx ? x.ctx : spectral.ctx;
    shg_tensor in[BLOCK_INPUTS] = {x, weight, bias, spectral};
    shg_fno_block_opts first;
    shg_sharding field, kept;
    if (shg_failed(ctx) || !shg_read_opts(ctx, "fno_block", opts, &first, sizeof first) ||
        !check_block(ctx, in, &first, &field, &kept))
        return shg_poison(ctx);
    shg_dtype real = block_dtype(in, &first);
    field = shg_field_sharding(&ctx->world, &field);

    shg_scope_begin(ctx);
    in[X] = shg_to_dtype(shg_to_sharding(x, &field), real);
    if (!shg_is_none(first.lift_weight)) {
        if (!first.gelu && field.shape[1] + 1 < kept.shape[0])
            absorb_lift(in, field, &kept, &first, real);
        else
            in[X] = shg_pointwise(in[X], first.lift_weight, first.lift_bias);
    }
    shg_sharding padded = shg_padded_sharding(&ctx->world, &field, &first.padding);
    if (!shg_same_shape(&padded, &field)) {
        padded.shape[1] = shg_size(in[X], 1);
        in[X] = shg_resize_field(in[X], &padded, 0);
    }
    return shg_scope_end(ctx, apply_block(in, first.gelu));
}
