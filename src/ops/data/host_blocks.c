#include "ops/data/host_blocks.h"

shg_tensor shg_from_host(shg_ctx *ctx, const char *op, const shg_layout *layout,
                         const shg_block *block) {
    if (!block || block->ndim < 0 || block->ndim > SHG_MAX_DIMS)
        return shg_fail(ctx, SHG_ERR_ARGUMENT, "%s: a block is null, or has too many axes", op);
    shg_dims shape = {.count = block->ndim};
    memcpy(shape.at, block->shape, (size_t)block->ndim * sizeof *shape.at);
    return shg_from_block(ctx, block->dtype, shape, layout, block->data, block->strides);
}

shg_tensor shg_zeros_like_host(shg_ctx *ctx, const char *op, const shg_layout *layout,
                               const shg_block *block) {
    static const double zero[2];
    if (!block) return shg_from_host(ctx, op, layout, block);
    shg_block zeros = *block;
    if (zeros.data) zeros.data = (void *)zero;
    memset(zeros.strides, 0, sizeof zeros.strides);
    return shg_from_host(ctx, op, layout, &zeros);
}

void shg_store_in_host(shg_ctx *ctx, const shg_block *block, shg_tensor x) {
    shg_block own;
    if (shg_check(ctx) == SHG_OK && shg_block_of(x, &own) == SHG_OK) shg_download(ctx, block, &own);
}

shg_status shg_to_block(shg_tensor x, const shg_layout *layout, const shg_block *block) {
    const char *op = "to_block";
    shg_ctx *ctx = x.ctx;
    if (!ctx) return shg_status_of(ctx);
    shg_scope_begin(ctx);
    shg_tensor placed = shg_zeros_like_host(ctx, op, layout, block);
    const shg_value *from = shg_get(x, op), *to = shg_get(placed, op);
    if (from && to && !shg_same_shape(&from->sharding, &to->sharding))
        shg_fail(ctx, SHG_ERR_ARGUMENT, "%s: the tensor is %s, but the blocks make up %s", op,
                 shg_sharding_text(&from->sharding).chars, shg_sharding_text(&to->sharding).chars);
    shg_copy(placed, x);
    shg_store_in_host(ctx, block, placed);
    shg_scope_end(ctx, SHG_NONE);
    return shg_check(ctx);
}
