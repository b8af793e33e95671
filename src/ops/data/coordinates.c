/* Constant tensors of coordinates: a spectrum's wavenumbers, and a grid's lattice. */
#include <inttypes.h>
#include <math.h>

#include "autograd/op.h"
#include "kernels/elementwise/kernel.h"

/* Sets each element to `step` times its global index on axis `dim`. */
static void fill_along(shg_ctx *ctx, const shg_block *block, int dim, double step) {
    shg_block transposed = *block;
    int last = block->ndim - 1;
    const int order[2][2] = {{dim, last}, {last, dim}};
    for (int i = 0; i < 2; i++) {
        transposed.shape[order[i][0]] = block->shape[order[i][1]];
        transposed.strides[order[i][0]] = block->strides[order[i][1]];
        transposed.offset[order[i][0]] = block->offset[order[i][1]];
    }
    shg_world_launch(&ctx->world, &shg_kernel_fill, &transposed, 1, &(shg_fill_params){0, step});
}

/* The first `positive` bins count up from 0, and the rest up to -1. */
static shg_tensor wavenumbers(shg_ctx *ctx, const shg_value *spectrum, int dim, int64_t length,
                              int64_t positive) {
    shg_sharding sharding = {.ndim = spectrum->sharding.ndim};
    for (int d = 0; d < sharding.ndim; d++)
        sharding.shape[d] = d == dim ? spectrum->sharding.shape[d] : 1;
    sharding.partitions[dim] = spectrum->sharding.partitions[dim];
    shg_value *value =
        shg_value_new(ctx, shg_real_dtype(spectrum->dtype), &sharding, SHG_ORDER_DENSE);
    if (!value) return shg_poison(ctx);
    shg_block low = shg_value_block(ctx, value), high = low;
    int64_t count = shg_min_i64(shg_max_i64(positive - low.offset[dim], 0), low.shape[dim]);
    shg_block_narrow(&low, dim, 0, count, 1);
    shg_block_narrow(&high, dim, count, high.shape[dim] - count, 1);
    high.offset[dim] -= length;
    double step = 2 * M_PI / (double)shg_max_i64(length, 1);
    fill_along(ctx, &low, dim, step);
    fill_along(ctx, &high, dim, step);
    return shg_created(ctx, "wavenumbers", value,
                       shg_hash_word(shg_hash_word(0, (uint64_t)length), (uint64_t)positive));
}

shg_tensor shg_wavenumbers(shg_tensor spectrum, int dim) {
    const shg_value *value = shg_get(spectrum, "wavenumbers");
    if (!value || !shg_check_dim(spectrum.ctx, "wavenumbers", dim, value->sharding.ndim, &dim))
        return shg_poison(spectrum.ctx);
    int64_t size = value->sharding.shape[dim];
    return wavenumbers(spectrum.ctx, value, dim, size, (size + 1) / 2);
}

shg_tensor shg_half_wavenumbers(shg_tensor spectrum, int dim, int64_t length) {
    const shg_value *value = shg_get(spectrum, "half_wavenumbers");
    if (!value || !shg_check_dim(spectrum.ctx, "half_wavenumbers", dim, value->sharding.ndim, &dim))
        return shg_poison(spectrum.ctx);
    int64_t size = value->sharding.shape[dim];
    if (length < 1 || length / 2 + 1 != size)
        return shg_fail(spectrum.ctx, SHG_ERR_ARGUMENT,
                        "half_wavenumbers: axis %d has %" PRId64 " bins, so it is not the half "
                        "spectrum of a signal of length %" PRId64,
                        dim, size, length);
    return wavenumbers(spectrum.ctx, value, dim, length, size);
}

shg_tensor shg_lattice(shg_ctx *ctx, shg_dtype dtype, shg_dims grid, const shg_layout *layout) {
    shg_sharding sharding;
    if (shg_failed(ctx) || !shg_place(ctx, "lattice", grid, layout, &sharding))
        return shg_poison(ctx);
    int axes = sharding.ndim;
    if (axes < 1 || axes == SHG_MAX_DIMS)
        return shg_fail(ctx, SHG_ERR_ARGUMENT, "lattice: the grid has %d axes; give it 1 to %d",
                        axes, SHG_MAX_DIMS - 1);
    if (!shg_is_real(dtype) && dtype != SHG_I64)
        return shg_fail(ctx, SHG_ERR_ARGUMENT, "lattice: the type is %s; use a real type or int64",
                        shg_dtype_name(dtype));
    sharding.partial = 0;
    shg_sharding_insert_dim(&sharding, axes, axes);
    shg_value *value = shg_value_new(ctx, dtype, &sharding, SHG_ORDER_DENSE);
    for (int d = 0; value && d < axes; d++) {
        shg_block block = shg_value_block(ctx, value);
        shg_block_narrow(&block, axes, d, 1, 1);
        fill_along(ctx, &block, d, 1);
    }
    return shg_created(ctx, "lattice", value, 0);
}
