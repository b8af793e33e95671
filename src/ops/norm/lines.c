#include "ops/norm/lines.h"

#include "ops/norm/normalize.h"

enum { X, WEIGHT, BIAS, GRAD, INPUTS };

static bool lines_rule(shg_call *call) {
    shg_space space = shg_norm_follow_x(call);
    shg_dtype dtype = call->in[X].dtype;
    for (int i = 0; i < call->input_count; i++)
        if (call->in[i].present) dtype = shg_promote(dtype, call->in[i].dtype);
    for (int i = 0; i < call->input_count; i++) {
        call->in[i].dtype = dtype;
        if (i == WEIGHT || i == BIAS) call->in[i].order = SHG_ORDER_DENSE;
    }
    call->out[0] = call->in[X];
    /* Backward, a parameter's gradient has the parameter's number, and is left partial. */
    for (int o = 1; o < call->output_count; o++) {
        call->out[o] = call->in[o];
        call->out[o].sharding.partial = space.split & ~shg_sharding_sharded(&call->in[o].sharding);
    }
    return true;
}

static void lines_forward(shg_call *call) {
    shg_block blocks[SHG_LINES_BLOCKS] = {0};
    memcpy(blocks, call->blocks, (size_t)call->output_count * sizeof *blocks);
    memcpy(blocks + SHG_LINES_X, call->blocks + call->output_count,
           (size_t)call->input_count * sizeof *blocks);
    shg_world_launch(call->world, &shg_kernel_norm_lines, blocks, SHG_LINES_BLOCKS, call->attrs);
}

static void lines_defer(const shg_call *call, shg_value *const *in, shg_value **out) {
    const shg_lines_params *p = call->attrs;
    shg_result results[GRAD];
    for (int o = 0; o < call->output_count; o++) results[o] = shg_result_of(call, o);
    if (p->softmax) {
        out[0] = shg_defer_rows(results, p->backward ? SHG_FUSED_SOFTMAX_GRAD : SHG_FUSED_SOFTMAX,
                                p->dim, in[X], in[GRAD], 0);
    } else if (!p->backward) {
        out[0] = shg_defer_layer_norm(results, p->dim, p->eps, in[X], in[WEIGHT], in[BIAS]);
    } else {
        out[X] =
            shg_defer_layer_norm_grad(&results[X], p->dim, p->eps, in[X], in[WEIGHT], in[GRAD]);
        if (in[WEIGHT])
            out[WEIGHT] = shg_defer_gain_grad(&results[WEIGHT], p->dim, p->eps, in[X], in[GRAD]);
        if (in[BIAS]) out[BIAS] = shg_defer_sum(&results[BIAS], in[GRAD], 1);
    }
}

#define BACKWARD(text)                                                                             \
    { text, lines_rule, lines_forward, .defer = lines_defer, .optional = 1U << WEIGHT | 1U << BIAS }

static void lines_vjp(shg_vjp *back) {
    static const shg_op fused[] = {BACKWARD("layer_norm"), BACKWARD("softmax")};
    shg_lines_params params = *(const shg_lines_params *)back->attrs;
    if (back->recording && params.softmax) {
        back->gx[X] = shg_softmax_gradient(back->y[0], back->gy[0], params.dim);
    } else if (back->recording) {
        shg_norm_plan plan = {.eps = params.eps, .dims = 1U << params.dim};
        shg_norm_gradients g = shg_recorded_norm_gradients(
            back->x[X], shg_moments_of(back->x[X], &plan), back->x[WEIGHT], back->gy[0], &plan);
        memcpy(back->gx, (shg_tensor[]){g.x, g.weight, g.bias}, 3 * sizeof *back->gx);
    } else {
        params.backward = true;
        shg_tensor inputs[INPUTS] = {params.softmax ? back->y[0] : back->x[X], back->x[WEIGHT],
                                     back->x[BIAS], back->gy[0]};
        shg_apply_many(&fused[params.softmax], inputs, INPUTS, back->gx, back->input_count,
                       SHG_ATTRS(params));
    }
}

const shg_op shg_layer_norm_op = {.name = "layer_norm",
                                  .rule = lines_rule,
                                  .forward = lines_forward,
                                  .vjp = lines_vjp,
                                  .defer = lines_defer,
                                  .saves = SHG_SAVE_INPUTS,
                                  .optional = 1U << WEIGHT | 1U << BIAS};
const shg_op shg_softmax_op = {.name = "softmax",
                               .rule = lines_rule,
                               .forward = lines_forward,
                               .vjp = lines_vjp,
                               .defer = lines_defer,
                               .saves = SHG_SAVE_OUTPUT(0)};

shg_tensor shg_softmax_gradient(shg_tensor y, shg_tensor gy, int dim) {
    gy = shg_reduce_partial(gy);
    shg_scope_begin(y.ctx);
    shg_tensor sum = shg_reduce_partial(shg_sum_over(shg_mul(gy, y), SHG_DIMS(dim), true));
    return shg_mul(y, shg_sub(gy, shg_scope_end(y.ctx, sum)));
}
