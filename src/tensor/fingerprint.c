#include "tensor/fingerprint.h"

#include <stdlib.h>

static uint64_t checksum(shg_ctx *ctx, const shg_value *value) {
    shg_block block = shg_value_block(ctx, value);
    size_t bytes = (size_t)(shg_block_count(&block) * shg_dtype_size(block.dtype));
    uint64_t hash = shg_sharding_hash(value->dtype, &value->sharding);
    if (shg_failed(ctx) || bytes == 0) return hash;
    if (ctx->device.backend->host_memory && shg_block_has_order(&block, SHG_ORDER_DENSE))
        return shg_hash_bytes(hash, block.data, bytes);
    void *copy = shg_host_alloc(&ctx->world, bytes);
    shg_block host = shg_dense_block(copy, block.dtype, block.ndim, block.shape);
    if (copy && shg_download(ctx, &host, &block)) hash = shg_hash_bytes(hash, copy, bytes);
    free(copy);
    return hash;
}

uint64_t shg_fingerprint(shg_ctx *ctx, shg_value *value) {
    if (shg_is_wrapped(value->storage)) return checksum(ctx, value);
    if (value->fingerprinted != value->version + 1) {
        value->fingerprint = shg_hash_word(0, ++ctx->tape.serials);
        value->fingerprinted = value->version + 1;
    } else if (value->fingerprint == SHG_BY_CHECKSUM) {
        uint64_t hash = checksum(ctx, value);
        if (!shg_failed(ctx)) value->fingerprint = hash;
    }
    return value->fingerprint;
}
