/* A step: a scope and a range of the tape, which end with one agreement on errors. */
#include "autograd/node.h"
#include "tensor/layout.h"

void shg_step_begin(shg_ctx *ctx) {
    if (!ctx) return;
    shg_tape *tape = &ctx->tape;
    if (tape->in_step) {
        shg_fail(ctx, SHG_ERR_USAGE, "step_begin: steps do not nest; call shg_step_end() first");
        return;
    }
    shg_note_caller(&ctx->world, NULL);
    shg_compute_all(ctx);
    tape->step_depth = ctx->handles.depth;
    tape->step_no_grad = tape->no_grad;
    tape->step_evaluating = tape->evaluating;
    tape->step_start = tape->recorded;
    shg_scope_begin(ctx);
    tape->in_step = true;
}

static void drop_gradient(shg_ctx *ctx, shg_value *value) {
    shg_value_unref(ctx, value->grad);
    value->grad = NULL;
}

shg_status shg_step_end(shg_ctx *ctx) {
    if (!ctx) return SHG_ERR_USAGE;
    shg_tape *tape = &ctx->tape;
    if (tape->in_step) {
        tape->in_step = false;
        tape->no_grad = tape->step_no_grad;
        tape->evaluating = tape->step_evaluating;
        while (ctx->handles.depth > tape->step_depth) shg_scope_end(ctx, SHG_NONE);
        shg_expire_nodes(ctx, tape->step_start);
        shg_compute_all(ctx);
    } else {
        shg_fail(ctx, SHG_ERR_USAGE, "step_end: no step is open; call shg_step_begin() first");
    }
    shg_note_caller(&ctx->world, NULL);
    shg_note_name(&ctx->world, "step_end");
    shg_status status = shg_clear_error(ctx);
    if (status != SHG_OK) shg_each_value(ctx, drop_gradient);
    if (!tape->first) shg_collect_partitions(ctx);
    return status;
}
