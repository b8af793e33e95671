/* Softmax. Along a sharded axis, only each line's maximum and sum cross ranks. */
#include "kernels/elementwise/kernel.h"
#include "ops/real.h"

/* x is only the input that the gradient goes to. The others are constants computed from it. */
enum { X, EXPONENTIALS, TOTALS };

static bool softmax_rule(shg_call *call) {
    int dim = *(const int *)call->attrs;
    shg_sharding *totals = &call->in[TOTALS].sharding;
    for (int i = 0; i < call->input_count; i++) {
        call->in[i].order = SHG_ORDER_ANY;
        call->in[i].sharding = call->in[X].sharding;
    }
    totals->shape[dim] = 1;
    totals->partitions[dim] = NULL;
    call->out[0] = call->in[X];
    return true;
}

static void softmax_forward(shg_call *call) {
    shg_block blocks[] = {call->blocks[0], call->blocks[1 + EXPONENTIALS],
                          shg_block_broadcast(&call->blocks[1 + TOTALS], &call->blocks[0])};
    shg_world_launch(call->world, &shg_kernel_map, blocks, 3, &(shg_map_params){.fn = SHG_MAP_DIV});
}

static void softmax_vjp(shg_vjp *back) {
    shg_dims dim = SHG_DIMS(*(const int *)back->attrs);
    shg_tensor y = back->y[0], gy = shg_reduce_partial(back->gy[0]);
    shg_scope_begin(back->ctx);
    shg_tensor mean =
        shg_scope_end(back->ctx, shg_reduce_partial(shg_sum_over(shg_mul(gy, y), dim, true)));
    back->gx[X] = shg_mul(y, shg_sub(gy, mean));
}

static const shg_op softmax_op = {.name = "softmax",
                                  .rule = softmax_rule,
                                  .forward = softmax_forward,
                                  .vjp = softmax_vjp,
                                  .saves = SHG_SAVE_OUTPUT(0)};

shg_tensor shg_softmax(shg_tensor x, int dim) {
    shg_ctx *ctx = x.ctx;
    if (shg_failed(ctx)) return shg_poison(ctx);
    shg_scope_begin(ctx);
    shg_sharding sharding;
    x = shg_real_input(x, "softmax", 1, &sharding);
    if (shg_failed(ctx) || !shg_check_dim(ctx, "softmax", dim, sharding.ndim, &dim))
        return shg_scope_end(ctx, shg_poison(ctx));
    if (sharding.shape[dim] == 0) return shg_scope_end(ctx, shg_exp(x));
    shg_no_grad_begin(ctx);
    shg_tensor shifted = shg_sub(x, shg_max_over(x, SHG_DIMS(dim), true));
    shg_tensor exponentials = shg_exp(shifted);
    shg_release(shifted);
    shg_tensor inputs[] = {x, exponentials, shg_sum_over(exponentials, SHG_DIMS(dim), true)};
    shg_no_grad_end(ctx);
    return shg_scope_end(ctx, shg_apply(&softmax_op, inputs, 3, SHG_ATTRS(dim)));
}
