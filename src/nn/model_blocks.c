/* Predicting and training on each rank's own arrays. */
#include <math.h>

#include "nn/model.h"

static shg_tensor from_host(shg_ctx *ctx, const char *op, const shg_layout *layout,
                            const shg_block *block) {
    if (!block || block->ndim < 0 || block->ndim > SHG_MAX_DIMS)
        return shg_fail(ctx, SHG_ERR_ARGUMENT, "%s: a block is null, or has too many axes", op);
    shg_dims shape = {.count = block->ndim};
    memcpy(shape.at, block->shape, (size_t)block->ndim * sizeof *shape.at);
    return shg_from_block(ctx, block->dtype, shape, layout, block->data, block->strides);
}

/* Zeros with the type and split of the caller's blocks, whose values may be unset. */
static shg_tensor zeros_like_host(shg_ctx *ctx, const char *op, const shg_layout *layout,
                                  const shg_block *block) {
    static const double zero[2];
    if (!block) return from_host(ctx, op, layout, block);
    shg_block zeros = *block;
    if (zeros.data) zeros.data = (void *)zero;
    memset(zeros.strides, 0, sizeof zeros.strides);
    return from_host(ctx, op, layout, &zeros);
}

shg_status shg_model_predict_block(const shg_model *model, const shg_layout *layout,
                                   const shg_block *x, const shg_block *y) {
    const char *op = "model_predict_block";
    if (!model) return SHG_ERR_USAGE;
    shg_ctx *ctx = model->ctx;
    shg_scope_begin(ctx);
    shg_no_grad_begin(ctx);
    shg_tensor input = from_host(ctx, op, layout, x), result = zeros_like_host(ctx, op, layout, y);
    if (shg_model_check(model, op, input, &result)) {
        int64_t steps = shg_size(result, 1) / model->opts.out_channels;
        shg_copy(result, shg_model_predict(model, input, steps));
    }
    shg_block block;
    if (shg_check(ctx) == SHG_OK && shg_block_of(result, &block) == SHG_OK)
        shg_download(ctx, y, &block);
    shg_no_grad_end(ctx);
    shg_scope_end(ctx, SHG_NONE);
    return shg_check(ctx);
}

shg_status shg_model_train_block(shg_model *model, const shg_layout *layout, const shg_block *x,
                                 const shg_block *y, shg_optim *optim, double *loss) {
    const char *op = "model_train_block";
    if (loss) *loss = NAN;
    if (!model) return SHG_ERR_USAGE;
    shg_scope_begin(model->ctx);
    shg_tensor input = from_host(model->ctx, op, layout, x);
    shg_tensor target = from_host(model->ctx, op, layout, y);
    double value = shg_item(shg_model_backward(model, input, target, optim));
    if (shg_optim_step(optim ? optim : model->adam) == SHG_OK && loss) *loss = value;
    shg_scope_end(model->ctx, SHG_NONE);
    return shg_check(model->ctx);
}
