/* Making tensors. A partial one holds its values at mesh coordinate 0, and zeros elsewhere. */
#include "autograd/op.h"
#include "kernels/elementwise/kernel.h"
#include "tensor/fingerprint.h"
#include "tensor/layout.h"

static bool check_type(shg_ctx *ctx, const char *name, shg_dtype dtype,
                       const shg_sharding *sharding) {
    if (!shg_is_dtype(dtype))
        shg_fail(ctx, SHG_ERR_ARGUMENT, "%s: %d is not an element type", name, (int)dtype);
    else if (dtype == SHG_BOOL && sharding->partial)
        shg_fail(ctx, SHG_ERR_ARGUMENT, "%s: bools cannot be a partial sum", name);
    return !shg_failed(ctx);
}

static uint64_t note_creation(shg_ctx *ctx, const char *name, const shg_value *value,
                              uint64_t arguments) {
    uint64_t hash = shg_sharding_hash(shg_hash_word(arguments, value->dtype), &value->sharding);
    shg_note_name(&ctx->world, name);
    shg_note_call(&ctx->world, hash);
    return shg_hash_bytes(hash, name, strlen(name));
}

shg_tensor shg_created(shg_ctx *ctx, const char *name, shg_value *value, uint64_t arguments) {
    if (value) shg_set_fingerprint(ctx, value, note_creation(ctx, name, value, arguments));
    return shg_adopt(ctx, value);
}

/* The same for one that holds a user's data, which is no argument: each rank has its own part. */
static shg_tensor imported(shg_ctx *ctx, const char *name, shg_value *value) {
    if (value) note_creation(ctx, name, value, 0);
    shg_tensor x = shg_adopt(ctx, value);
    return shg_failed(ctx) ? shg_poison(ctx) : x;
}

/* Returns whether the caller is to fill `block`. */
static bool start(shg_ctx *ctx, shg_dtype dtype, const shg_sharding *sharding, shg_value **value,
                  shg_block *block) {
    *value = shg_failed(ctx) ? NULL : shg_value_new(ctx, dtype, sharding, SHG_ORDER_DENSE);
    if (!*value) return false;
    *block = shg_value_block(ctx, *value);
    if (shg_mesh_is_first(&ctx->world.mesh, sharding->partial)) return true;
    shg_world_launch(&ctx->world, &shg_kernel_fill, block, 1, &(shg_fill_params){0, 0});
    return false;
}

static shg_value *generate(shg_ctx *ctx, shg_dtype dtype, const shg_sharding *sharding,
                           const shg_kernel *kernel, const void *params) {
    shg_value *value = NULL;
    shg_block block;
    if (start(ctx, dtype, sharding, &value, &block))
        shg_world_launch(&ctx->world, kernel, &block, 1, params);
    return value;
}

static shg_tensor filled(shg_ctx *ctx, const char *name, shg_dtype dtype,
                         const shg_sharding *sharding, shg_fill_params params) {
    return shg_created(ctx, name, generate(ctx, dtype, sharding, &shg_kernel_fill, &params),
                       shg_hash_bytes(0, &params, sizeof params));
}

static shg_sharding placed(shg_ctx *ctx, const char *name, shg_dtype dtype, shg_dims shape,
                           const shg_layout *layout) {
    shg_sharding sharding;
    if (shg_place(ctx, name, shape, layout, &sharding)) check_type(ctx, name, dtype, &sharding);
    return sharding;
}

shg_tensor shg_constant(shg_ctx *ctx, shg_dtype dtype, const shg_sharding *sharding, double value) {
    return filled(ctx, "a constant", dtype, sharding, (shg_fill_params){.first = value});
}

shg_tensor shg_zeros(shg_ctx *ctx, shg_dtype dtype, shg_dims shape, const shg_layout *layout) {
    shg_sharding sharding = placed(ctx, "zeros", dtype, shape, layout);
    return filled(ctx, "zeros", dtype, &sharding, (shg_fill_params){0, 0});
}

shg_tensor shg_full(shg_ctx *ctx, shg_dtype dtype, shg_dims shape, const shg_layout *layout,
                    double value) {
    shg_sharding sharding = placed(ctx, "full", dtype, shape, layout);
    return filled(ctx, "full", dtype, &sharding, (shg_fill_params){.first = value});
}

shg_tensor shg_full_like(shg_tensor x, double value) {
    const shg_value *model = shg_get(x, "full_like");
    if (!model) return shg_poison(x.ctx);
    shg_sharding sharding = model->sharding;
    sharding.partial = 0;
    return filled(x.ctx, "full_like", model->dtype, &sharding, (shg_fill_params){.first = value});
}

shg_tensor shg_arange(shg_ctx *ctx, shg_dtype dtype, int64_t count, const shg_layout *layout) {
    shg_sharding sharding = placed(ctx, "arange", dtype, SHG_DIMS(count), layout);
    return filled(ctx, "arange", dtype, &sharding, (shg_fill_params){.step = 1});
}

static shg_tensor draw(shg_ctx *ctx, shg_dtype dtype, shg_dims shape, const shg_layout *layout,
                       shg_random_params params) {
    const char *name = params.normal ? "normal" : "uniform";
    shg_sharding sharding = placed(ctx, name, dtype, shape, layout);
    if (shg_failed(ctx) || !shg_is_float(dtype))
        return shg_fail(ctx, SHG_ERR_ARGUMENT, "%s: the type must be real or complex, not %s", name,
                        shg_dtype_name(dtype));
    memcpy(params.global_shape, sharding.shape, sizeof sharding.shape);
    return shg_created(ctx, name, generate(ctx, dtype, &sharding, &shg_kernel_random, &params),
                       params.key);
}

shg_tensor shg_uniform(shg_ctx *ctx, shg_dtype dtype, shg_dims shape, const shg_layout *layout,
                       uint64_t key) {
    return draw(ctx, dtype, shape, layout, (shg_random_params){.key = key});
}

shg_tensor shg_normal(shg_ctx *ctx, shg_dtype dtype, shg_dims shape, const shg_layout *layout,
                      uint64_t key) {
    return draw(ctx, dtype, shape, layout, (shg_random_params){.key = key, .normal = true});
}

static shg_block user_block(shg_ctx *ctx, const char *name, shg_dtype dtype, shg_dims shape,
                            const void *data, const int64_t *strides) {
    shg_block block = shg_dense_block((void *)data, dtype, (int)shape.count, shape.at);
    if (strides) memcpy(block.strides, strides, (size_t)block.ndim * sizeof *strides);
    if (!data && shg_block_count(&block) > 0)
        shg_fail(ctx, SHG_ERR_ARGUMENT, "%s: the data pointer is null", name);
    return block;
}

shg_tensor shg_from_global(shg_ctx *ctx, shg_dtype dtype, shg_dims shape, const shg_layout *layout,
                           const void *data) {
    shg_sharding sharding = placed(ctx, "from_global", dtype, shape, layout);
    shg_value *value = NULL;
    shg_block block;
    if (start(ctx, dtype, &sharding, &value, &block)) {
        shg_block host = user_block(ctx, "from_global", dtype, shape, data, NULL);
        for (int d = 0; d < sharding.ndim; d++)
            shg_block_narrow(&host, d, block.offset[d], block.shape[d], 1);
        shg_upload(ctx, &block, &host);
    }
    return imported(ctx, "from_global", value);
}

shg_tensor shg_from_block(shg_ctx *ctx, shg_dtype dtype, shg_dims local_shape,
                          const shg_layout *layout, const void *data, const int64_t *strides) {
    const char *name = "from_block";
    shg_sharding sharding;
    if (!shg_place_blocks(ctx, name, local_shape, layout, &sharding) ||
        !check_type(ctx, name, dtype, &sharding))
        return shg_poison(ctx);
    shg_block host = user_block(ctx, name, dtype, local_shape, data, strides);
    shg_value *value = shg_value_new(ctx, dtype, &sharding, SHG_ORDER_DENSE);
    if (!value) return shg_poison(ctx);
    shg_block block = shg_value_block(ctx, value);
    shg_upload(ctx, &block, &host);
    return imported(ctx, name, value);
}

shg_tensor shg_wrap(shg_ctx *ctx, shg_dtype dtype, shg_dims local_shape, const shg_layout *layout,
                    void *data, const int64_t *strides) {
    const char *name = "wrap";
    shg_sharding sharding;
    if (!shg_place_blocks(ctx, name, local_shape, layout, &sharding) ||
        !check_type(ctx, name, dtype, &sharding))
        return shg_poison(ctx);
    shg_block block = user_block(ctx, name, dtype, local_shape, data, strides);
    return imported(ctx, name, shg_failed(ctx) ? NULL : shg_value_wrap(ctx, &sharding, &block));
}
