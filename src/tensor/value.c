/* Values, and the storage that they share until one is written. */
#include "tensor/value.h"

#include <stdlib.h>

#include "kernels/elementwise/kernel.h"

shg_storage *shg_storage_new(shg_ctx *ctx, size_t bytes) {
    shg_storage *storage = shg_host_alloc(&ctx->world, sizeof *storage);
    shg_buffer *buffer = storage ? shg_world_allocate(&ctx->world, bytes) : NULL;
    if (!buffer) {
        free(storage);
        return NULL;
    }
    *storage = (shg_storage){.refs = 1, .buffer = buffer, .base = buffer->data};
    return storage;
}

void shg_storage_unref(shg_ctx *ctx, shg_storage *storage) {
    if (!storage || --storage->refs > 0) return;
    if (storage->deferred) storage->deferred->destroy(ctx, storage->deferred);
    shg_device_free(&ctx->device, storage->buffer);
    free(storage);
}

void shg_storage_fill(shg_ctx *ctx, shg_storage *storage, shg_buffer *buffer) {
    shg_deferred *deferred = storage->deferred;
    storage->buffer = buffer;
    storage->base = buffer->data;
    storage->deferred = NULL;
    deferred->destroy(ctx, deferred);
}

/* Takes over a reference to `storage`, which may be null after a failure. */
static shg_value *value_over(shg_ctx *ctx, shg_storage *storage, shg_dtype dtype,
                             const shg_sharding *sharding, const int64_t *strides) {
    shg_value *value = storage ? shg_host_alloc(&ctx->world, sizeof *value) : NULL;
    if (!value) {
        shg_storage_unref(ctx, storage);
        return NULL;
    }
    value->refs = 1;
    value->dtype = dtype;
    value->sharding = *sharding;
    value->storage = storage;
    memcpy(value->strides, strides, sizeof value->strides);
    return value;
}

static shg_value *allocate(shg_ctx *ctx, const shg_sharding *sharding, const shg_block *block,
                           int64_t span) {
    if (shg_failed(ctx)) return NULL;
    shg_storage *storage = shg_storage_new(ctx, (size_t)(span * shg_dtype_size(block->dtype)));
    return value_over(ctx, storage, block->dtype, sharding, block->strides);
}

shg_value *shg_value_new(shg_ctx *ctx, shg_dtype dtype, const shg_sharding *sharding,
                         shg_order order) {
    shg_block block = shg_sharding_block(sharding, &ctx->world.mesh, dtype);
    return allocate(ctx, sharding, &block, shg_block_set_order(&block, order));
}

shg_value *shg_value_new_like(shg_ctx *ctx, shg_dtype dtype, const shg_sharding *sharding,
                              const shg_block *model) {
    shg_block block = shg_sharding_block(sharding, &ctx->world.mesh, dtype);
    return allocate(ctx, sharding, &block, shg_block_set_order_like(&block, model));
}

shg_value *shg_value_defer(shg_ctx *ctx, const shg_sharding *sharding, const shg_block *layout,
                           shg_deferred *deferred) {
    shg_storage *storage = shg_failed(ctx) ? NULL : shg_host_alloc(&ctx->world, sizeof *storage);
    /* Views need some address to take their offsets from. */
    if (storage) *storage = (shg_storage){.refs = 1, .base = (char *)storage, .deferred = deferred};
    if (!storage) deferred->destroy(ctx, deferred);
    return value_over(ctx, storage, layout->dtype, sharding, layout->strides);
}

shg_value *shg_value_wrap(shg_ctx *ctx, const shg_sharding *sharding, const shg_block *block) {
    shg_storage *storage = shg_host_alloc(&ctx->world, sizeof *storage);
    if (storage) *storage = (shg_storage){.refs = 1, .base = block->data};
    return value_over(ctx, storage, block->dtype, sharding, block->strides);
}

shg_value *shg_value_clone(shg_ctx *ctx, const shg_value *value, shg_order order) {
    shg_value *clone = shg_value_new(ctx, value->dtype, &value->sharding, order);
    if (!clone) return NULL;
    shg_block blocks[] = {shg_value_block(ctx, clone), shg_value_block(ctx, value)};
    if (shg_world_launch(&ctx->world, &shg_kernel_copy, blocks, 2, NULL)) return clone;
    shg_value_unref(ctx, clone);
    return NULL;
}

shg_value *shg_value_alias(shg_ctx *ctx, const shg_value *value) {
    if (shg_is_wrapped(value->storage)) return shg_value_clone(ctx, value, SHG_ORDER_DENSE);
    value->storage->refs++;
    shg_value *alias =
        value_over(ctx, value->storage, value->dtype, &value->sharding, value->strides);
    if (!alias) return NULL;
    alias->start = value->start;
    alias->reordered = value->reordered;
    return alias;
}

void shg_origin_unref(shg_ctx *ctx, shg_origin *origin) {
    if (origin && --origin->refs == 0) origin->destroy(ctx, origin);
}

// NOLINTNEXTLINE(misc-no-recursion): one level, since a gradient has no gradient
void shg_value_unref(shg_ctx *ctx, shg_value *value) {
    if (!value || --value->refs > 0) return;
    shg_storage_unref(ctx, value->storage);
    shg_value_unref(ctx, value->grad);
    shg_origin_unref(ctx, value->origin);
    free(value);
}

shg_block shg_value_layout(const shg_ctx *ctx, const shg_value *value) {
    shg_block block = shg_sharding_block(&value->sharding, &ctx->world.mesh, value->dtype);
    block.data = value->storage->base ? value->storage->base + value->start : NULL;
    memcpy(block.strides, value->strides, sizeof block.strides);
    return block;
}

shg_block shg_value_block(shg_ctx *ctx, const shg_value *value) {
    shg_storage *storage = value->storage;
    if (storage->deferred) storage->deferred->compute(ctx, &storage, 1);
    shg_block block = shg_value_layout(ctx, value);
    if (storage->deferred) block.data = NULL;
    return block;
}

static bool repeats_elements(const shg_block *block) {
    for (int d = 0; d < block->ndim; d++)
        if (block->strides[d] == 0 && block->shape[d] > 1) return shg_block_count(block) > 0;
    return false;
}

bool shg_value_move_to_copy(shg_ctx *ctx, shg_value *value) {
    shg_value *copy = shg_value_clone(ctx, value, SHG_ORDER_DENSE);
    if (!copy) return false;
    shg_storage *old = value->storage;
    value->storage = copy->storage;
    value->start = 0;
    value->reordered = false;
    memcpy(value->strides, copy->strides, sizeof value->strides);
    copy->storage = old;
    shg_value_unref(ctx, copy);
    return true;
}

/* The writer keeps its address, which a user or a recorded graph may hold. */
static bool move_others_to_copy(shg_ctx *ctx, shg_value *value) {
    shg_storage *shared = value->storage, *own = shg_storage_new(ctx, shared->buffer->bytes);
    if (!own) return false;
    int64_t count = (int64_t)shared->buffer->bytes / shg_dtype_size(value->dtype);
    shg_block blocks[] = {shg_dense_block(own->base, value->dtype, 1, &count),
                          shg_dense_block(shared->base, value->dtype, 1, &count)};
    if (!shg_world_launch(&ctx->world, &shg_kernel_copy, blocks, 2, NULL)) {
        shg_storage_unref(ctx, own);
        return false;
    }
    shg_storage copy = *own;
    *own = (shg_storage){.refs = 1, .buffer = shared->buffer, .base = shared->base};
    shared->refs--;
    shared->buffer = copy.buffer;
    shared->base = copy.base;
    value->storage = own;
    return true;
}

bool shg_value_will_change(shg_ctx *ctx, shg_value *value) {
    if (shg_failed(ctx)) return false;
    value->version++;
    if (shg_is_wrapped(value->storage)) return true;
    shg_block block = shg_value_block(ctx, value);
    if (shg_failed(ctx)) return false;
    value->storage->pinned &= value->storage->refs > 1;
    if (repeats_elements(&block) || value->storage->pinned)
        return shg_value_move_to_copy(ctx, value);
    return value->storage->refs == 1 || move_others_to_copy(ctx, value);
}
