/* Slices, flips and rolls: index maps for the exchange. */
#include "ops/shape/remap.h"

static int64_t clip_index(int64_t index, int64_t size) {
    return index < 0 ? shg_max_i64(index + size, 0) : shg_min_i64(index, size);
}

/* Each element stays on the rank that holds it. */
shg_tensor shg_slice(shg_tensor x, int dim, int64_t start, int64_t stop, int64_t step) {
    const shg_value *value = shg_get(x, "slice");
    if (!value || !shg_check_dim(x.ctx, "slice", dim, value->sharding.ndim, &dim))
        return shg_poison(x.ctx);
    if (step < 1)
        return shg_fail(x.ctx, SHG_ERR_ARGUMENT,
                        "slice: the step is %ld, but must be positive; shg_flip() reverses",
                        (long)step);
    shg_world *world = &x.ctx->world;
    shg_sharding result = value->sharding;
    start = clip_index(start, result.shape[dim]);
    int64_t count = shg_max_i64(0, shg_ceil_div(clip_index(stop, result.shape[dim]) - start, step));
    step = shg_min_i64(step, result.shape[dim] + 1);
    result.shape[dim] = count;
    result.partitions[dim] =
        shg_partition_following(world, result.partitions[dim], start, step, count);
    shg_index_map map = {0};
    shg_map_run(world, &map, (shg_run){dim, 0, count, start, step});
    return shg_remap_once(x, &result, &map, 0);
}

shg_tensor shg_flip(shg_tensor x, shg_dims dims) {
    const shg_value *value = shg_get(x, "flip");
    unsigned set = 0;
    if (!value || !shg_check_dims(x.ctx, "flip", &dims, value->sharding.ndim, &set))
        return shg_poison(x.ctx);
    shg_index_map map = {0};
    for (int i = 0; i < dims.count; i++) {
        int64_t size = value->sharding.shape[dims.at[i]];
        shg_map_run(&x.ctx->world, &map, (shg_run){dims.at[i], 0, size, size - 1, -1});
    }
    return shg_remap_once(x, &value->sharding, &map, 0);
}

shg_tensor shg_roll(shg_tensor x, shg_dims shifts, shg_dims dims) {
    const shg_value *value = shg_get(x, "roll");
    unsigned set = 0;
    if (!value || !shg_check_dims(x.ctx, "roll", &dims, value->sharding.ndim, &set))
        return shg_poison(x.ctx);
    if (shifts.count != dims.count)
        return shg_fail(x.ctx, SHG_ERR_ARGUMENT, "roll: %ld shifts for %ld axes; give one for each",
                        (long)shifts.count, (long)dims.count);
    shg_index_map map = {0};
    for (int i = 0; i < dims.count; i++) {
        int64_t size = value->sharding.shape[dims.at[i]], shift = size ? shifts.at[i] % size : 0;
        shg_map_range(&x.ctx->world, &map, (int)dims.at[i], 0, size, -shift, size,
                      SHG_EDGE_PERIODIC);
    }
    return shg_remap_once(x, &value->sharding, &map, 0);
}
