/* Softmax. Along a sharded axis, only each line's maximum and sum cross ranks. */
#include "kernels/elementwise/kernel.h"
#include "ops/norm/lines.h"
#include "ops/real.h"

/* The op for a split axis. x is only the input that the gradient goes to. The others are constants
 * computed from it. */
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
    back->gx[X] = shg_softmax_gradient(back->y[0], back->gy[0], *(const int *)back->attrs);
}

static const shg_op split_op = {.name = "softmax",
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
    shg_lines_params params = {.dim = dim, .softmax = true};
    if (shg_partition_parts(sharding.partitions[dim]) == 1)
        return shg_scope_end(ctx, shg_apply(&shg_softmax_op, &x, 1, SHG_ATTRS(params)));
    shg_no_grad_begin(ctx);
    shg_tensor shifted = shg_sub(x, shg_max_over(x, SHG_DIMS(dim), true));
    shg_tensor exponentials = shg_exp(shifted);
    shg_release(shifted);
    shg_tensor inputs[] = {x, exponentials, shg_sum_over(exponentials, SHG_DIMS(dim), true)};
    shg_no_grad_end(ctx);
    return shg_scope_end(ctx, shg_apply(&split_op, inputs, 3, SHG_ATTRS(dim)));
}
