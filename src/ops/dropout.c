/* Dropout, and the evaluation mode that turns it off. */
#include "kernels/elementwise/kernel.h"
#include "ops/real.h"

void shg_eval_begin(shg_ctx *ctx) {
    if (ctx) ctx->tape.evaluating++;
}

void shg_eval_end(shg_ctx *ctx) {
    if (!ctx) return;
    if (ctx->tape.evaluating > 0)
        ctx->tape.evaluating--;
    else
        shg_fail(ctx, SHG_ERR_USAGE, "eval_end: there is no shg_eval_begin() to end");
}

static bool draws_rule(shg_call *call) {
    call->in[0].order = SHG_ORDER_ANY;
    call->out[0] = call->in[0];
    call->out[0].dtype = SHG_F32;
    return true;
}

static void draws_forward(shg_call *call) {
    shg_random_params params = {.key = *(const uint64_t *)call->attrs};
    memcpy(params.global_shape, call->out[0].sharding.shape, sizeof params.global_shape);
    shg_world_launch(call->world, &shg_kernel_random, call->blocks, 1, &params);
}

/* A uniform draw for each element of its input. */
static const shg_op draws_op = {
    .name = "dropout", .rule = draws_rule, .forward = draws_forward, .constant = true};

shg_tensor shg_dropout(shg_tensor x, double rate, uint64_t key) {
    shg_ctx *ctx = x.ctx;
    if (shg_failed(ctx)) return shg_poison(ctx);
    if (!(rate >= 0 && rate <= 1))
        return shg_fail(ctx, SHG_ERR_ARGUMENT, "dropout: the rate is %g, but must be from 0 to 1",
                        rate);
    shg_scope_begin(ctx);
    shg_sharding sharding;
    x = shg_real_input(x, "dropout", 0, &sharding);
    if (rate == 0 || ctx->tape.evaluating > 0) return shg_scope_end(ctx, shg_identity(x));
    shg_tensor draws = shg_apply(&draws_op, &x, 1, SHG_ATTRS(key));
    shg_tensor kept = shg_greater_equal(draws, shg_scalar_like(draws, rate));
    shg_release(draws);
    shg_tensor y = shg_where(kept, x, shg_scalar_like(x, 0));
    return shg_scope_end(ctx, rate < 1 ? shg_mul_scalar(y, 1 / (1 - rate)) : y);
}
