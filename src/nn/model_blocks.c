/* Predicting and training on each rank's own arrays. */
#include <math.h>

#include "nn/model.h"
#include "ops/data/host_blocks.h"

shg_status shg_model_predict_block(const shg_model *model, const shg_layout *layout,
                                   const shg_block *x, const shg_block *y) {
    const char *op = "model_predict_block";
    if (!model) return SHG_ERR_USAGE;
    shg_ctx *ctx = model->ctx;
    shg_scope_begin(ctx);
    shg_no_grad_begin(ctx);
    shg_tensor input = shg_from_host(ctx, op, layout, x),
               result = shg_zeros_like_host(ctx, op, layout, y);
    if (shg_model_check(model, op, input, &result)) {
        int64_t steps = shg_size(result, 1) / model->opts.out_channels;
        shg_copy(result, shg_model_predict(model, input, steps));
    }
    shg_store_in_host(ctx, y, result);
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
    shg_tensor input = shg_from_host(model->ctx, op, layout, x);
    shg_tensor target = shg_from_host(model->ctx, op, layout, y);
    double value = shg_item(shg_model_backward(model, input, target, optim));
    if (shg_optim_step(optim ? optim : model->adam) == SHG_OK && loss) *loss = value;
    shg_scope_end(model->ctx, SHG_NONE);
    return shg_check(model->ctx);
}
