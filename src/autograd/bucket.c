/* Small gradients that are partial along the same mesh axes share one all-reduce. */
#include "autograd/pass.h"
#include "dist/transport.h"
#include "kernels/elementwise/kernel.h"
#include "tensor/fingerprint.h"

enum { SMALL_BYTES = 1 << 20 };

static void replace(shg_target *target, shg_tensor gradient) {
    shg_release(target->gradient);
    target->gradient = shg_keep(gradient);
}

static bool is_small(const shg_value *value) {
    return shg_product(value->sharding.shape, value->sharding.ndim) *
               shg_dtype_size(value->dtype) <=
           SMALL_BYTES;
}

static const shg_value *member(const shg_target *target, shg_axes axes, shg_dtype dtype) {
    const shg_value *value = shg_peek(target->gradient);
    bool belongs =
        value && value->sharding.partial == axes && value->dtype == dtype && is_small(value);
    return belongs ? value : NULL;
}

/* Copies between a value and the bucket at `*at`, and moves that on. */
static void transfer(shg_ctx *ctx, const shg_value *value, char **at, bool into_bucket) {
    shg_block own = shg_value_block(ctx, value);
    shg_block slot = shg_dense_block(*at, own.dtype, own.ndim, own.shape);
    shg_block blocks[] = {into_bucket ? slot : own, into_bucket ? own : slot};
    shg_world_launch(&ctx->world, &shg_kernel_copy, blocks, 2, NULL);
    *at += shg_block_count(&own) * shg_dtype_size(own.dtype);
}

static void reduce_bucket(shg_ctx *ctx, shg_target *first, const shg_target *end, shg_axes axes,
                          shg_dtype dtype) {
    int64_t count = 0;
    for (const shg_target *t = first; t < end; t++) {
        const shg_value *value = member(t, axes, dtype);
        shg_block block = value ? shg_value_block(ctx, value) : (shg_block){0};
        count += value ? shg_block_count(&block) : 0;
    }
    shg_buffer *bucket = shg_world_allocate(&ctx->world, (size_t)(count * shg_dtype_size(dtype)));
    if (!bucket) return;
    char *at = bucket->data;
    for (const shg_target *t = first; t < end; t++)
        if (member(t, axes, dtype)) transfer(ctx, shg_peek(t->gradient), &at, true);
    shg_all_reduce(&ctx->world, axes, bucket->data, dtype, count);
    at = bucket->data;
    for (shg_target *t = first; t < end; t++) {
        if (!member(t, axes, dtype)) continue;
        shg_sharding sharding = shg_peek(t->gradient)->sharding;
        sharding.partial = 0;
        shg_value *sum = shg_value_new(ctx, dtype, &sharding, SHG_ORDER_DENSE);
        if (sum) transfer(ctx, sum, &at, false);
        replace(t, shg_adopt(ctx, shg_inherit_fingerprint(ctx, sum, shg_peek(t->gradient))));
    }
    shg_device_free(&ctx->device, bucket);
}

void shg_reduce_gradients(shg_ctx *ctx, const shg_pass *pass) {
    for (int t = 0; t < pass->target_count && !shg_failed(ctx); t++) {
        shg_target *target = &pass->targets[t];
        const shg_value *value = shg_peek(target->gradient);
        if (!value || !value->sharding.partial) continue;
        if (pass->record || !is_small(value))
            replace(target, shg_reduce_partial(target->gradient));
        else
            reduce_bucket(ctx, target, pass->targets + pass->target_count, value->sharding.partial,
                          value->dtype);
    }
}
