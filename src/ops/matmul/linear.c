/* The linear layer. Fusion adds its bias inside the product. */
#include "autograd/op.h"

shg_tensor shg_linear(shg_tensor x, shg_tensor weight, shg_tensor bias) {
    shg_ctx *ctx = x.ctx ? x.ctx : weight.ctx;
    const shg_value *input = shg_operand(ctx, "linear", "input", x);
    const shg_value *matrix = shg_operand(ctx, "linear", "weight", weight);
    const shg_value *row = shg_is_none(bias) ? NULL : shg_operand(ctx, "linear", "bias", bias);
    if (shg_failed(ctx)) return shg_poison(ctx);
    const shg_sharding *in = &input->sharding, *w = &matrix->sharding;
    if (in->ndim == 0 || w->ndim != 2 || w->shape[1] != in->shape[in->ndim - 1])
        return shg_fail(ctx, SHG_ERR_ARGUMENT,
                        "linear: the weight is %s, but must be (out, in), where `in` is the last "
                        "size of %s",
                        shg_sharding_text(w).chars, shg_sharding_text(in).chars);
    if (row && (row->sharding.ndim != 1 || row->sharding.shape[0] != w->shape[0]))
        return shg_fail(
            ctx, SHG_ERR_ARGUMENT, "linear: the bias is %s, but a weight of %s needs (%ld)",
            shg_sharding_text(&row->sharding).chars, shg_sharding_text(w).chars, (long)w->shape[0]);
    shg_scope_begin(ctx);
    shg_tensor y = shg_matmul(x, shg_transpose(weight, 0, 1));
    return shg_scope_end(ctx, row ? shg_add(y, bias) : y);
}
