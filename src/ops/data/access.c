/* Reading and writing tensors. */
#include <math.h>

#include "autograd/op.h"
#include "dist/transport.h"
#include "kernels/elementwise/kernel.h"
#include "tensor/fingerprint.h"

static void read_whole(shg_tensor x, const char *name, shg_dtype dtype, void *data) {
    shg_ctx *ctx = x.ctx;
    const shg_sharding *sharding = &shg_peek(x)->sharding;
    shg_sharding whole = shg_sharding_replicated(sharding->ndim, sharding->shape);
    shg_scope_begin(ctx);
    shg_no_grad_begin(ctx);
    const shg_value *value = shg_get(shg_to_dtype(shg_to_sharding(x, &whole), dtype), name);
    if (value) {
        shg_block block = shg_value_block(ctx, value);
        shg_block host = shg_dense_block(data, dtype, whole.ndim, whole.shape);
        shg_download(ctx, &host, &block);
    }
    shg_no_grad_end(ctx);
    shg_scope_end(ctx, SHG_NONE);
    shg_note_name(&ctx->world, name);
}

double shg_item(shg_tensor x) {
    const shg_value *value = shg_get(x, "item");
    double item = NAN;
    if (!value) return item;
    if (shg_is_complex(value->dtype) ||
        shg_product(value->sharding.shape, value->sharding.ndim) != 1) {
        shg_fail(x.ctx, SHG_ERR_ARGUMENT,
                 "item: %s %s is not one real number; read it with shg_to_global()",
                 shg_dtype_name(value->dtype), shg_sharding_text(&value->sharding).chars);
        return item;
    }
    read_whole(x, "item", SHG_F64, &item);
    /* Programs branch on it, and replicas differ in their last bits if the hosts differ. */
    return shg_host_broadcast(&x.ctx->world, &item, sizeof item, 0) ? item : NAN;
}

shg_status shg_to_global(shg_tensor x, void *data, size_t bytes) {
    const shg_value *value = shg_get(x, "to_global");
    if (!value) return shg_status_of(x.ctx);
    size_t needed = (size_t)(shg_product(value->sharding.shape, value->sharding.ndim) *
                             shg_dtype_size(value->dtype));
    if (needed <= (data ? bytes : 0))
        read_whole(x, "to_global", value->dtype, data);
    else
        shg_fail(x.ctx, SHG_ERR_ARGUMENT,
                 "to_global: %s %s takes %zu bytes, but the array holds %zu",
                 shg_dtype_name(value->dtype), shg_sharding_text(&value->sharding).chars, needed,
                 data ? bytes : 0);
    shg_agree(&x.ctx->world);
    return shg_status_of(x.ctx);
}

static void undo_reordering(shg_ctx *ctx, shg_value *value) {
    shg_block block = shg_value_layout(ctx, value);
    if (value->reordered && !shg_block_has_order(&block, SHG_ORDER_DENSE))
        shg_value_move_to_copy(ctx, value);
}

shg_status shg_block_of(shg_tensor x, shg_block *block) {
    shg_value *value = shg_get(x, "block_of");
    if (value && block) undo_reordering(x.ctx, value);
    /* The caller's own work on the block would be in no graph, and on the default stream it would
     * spoil a capture. So this counts as the host taking part. */
    if (value && block && x.ctx->device.backend->accelerator) {
        shg_device *device = &x.ctx->device;
        device->host_turns++;
        if (device->pool.pinned) device->backend->synchronize(device);
    }
    /* After a failure, an empty block: loops over it do nothing. */
    shg_block own = value ? shg_value_block(x.ctx, value) : (shg_block){0};
    if (block) *block = value && !shg_failed(x.ctx) ? own : (shg_block){.ndim = 1};
    return shg_status_of(x.ctx);
}

shg_tensor shg_pin(shg_tensor x) {
    const shg_value *value = shg_get(x, "pin");
    shg_value *alias = value ? shg_value_alias(x.ctx, value) : NULL;
    if (alias) {
        alias->storage->pinned = true;
        alias->reordered = false; /* it is there to lend the memory as it lies */
    }
    return shg_adopt(x.ctx, alias);
}

static shg_value *writable(shg_tensor x, const char *name) {
    shg_value *value = shg_get(x, name);
    if (!value || !value->origin || value->origin->expired) return value;
    shg_fail(x.ctx, SHG_ERR_USAGE,
             "%s: this tensor is an op's result, which the tape may have saved; write to "
             "shg_detach() of it",
             name);
    return NULL;
}

shg_status shg_edit(shg_tensor x, shg_block *block) {
    shg_value *value = writable(x, "edit");
    if (value) undo_reordering(x.ctx, value);
    if (value && shg_value_will_change(x.ctx, value))
        shg_set_fingerprint(x.ctx, value, SHG_BY_CHECKSUM);
    return shg_block_of(x, block);
}

shg_status shg_copy(shg_tensor to, shg_tensor from) {
    shg_ctx *ctx = to.ctx ? to.ctx : from.ctx;
    shg_value *target = writable(to, "copy");
    if (shg_is_none(to) || shg_is_none(from))
        shg_fail(ctx, SHG_ERR_ARGUMENT, "copy: a tensor is SHG_NONE, but both are required");
    shg_value *source = shg_operand(ctx, "copy", "source", from);
    if (!target || !source) return shg_status_of(ctx);
    if (source == target) {
        shg_note_name(&ctx->world, "copy");
        shg_agree(&ctx->world);
        return shg_status_of(ctx);
    }
    if (!shg_broadcasts_to(&source->sharding, &target->sharding)) {
        shg_fail(ctx, SHG_ERR_ARGUMENT, "copy: %s does not broadcast to %s",
                 shg_sharding_text(&source->sharding).chars,
                 shg_sharding_text(&target->sharding).chars);
        return shg_status_of(ctx);
    }
    shg_scope_begin(ctx);
    shg_no_grad_begin(ctx);
    from = shg_to_dtype(from, target->dtype);
    if (!shg_same_shape(&source->sharding, &target->sharding))
        from = shg_broadcast_to(from, &target->sharding);
    source = shg_get(shg_to_sharding(from, &target->sharding), "copy");
    shg_note_name(&ctx->world, "copy");
    shg_note_call(&ctx->world, shg_sharding_hash(target->dtype, &target->sharding));
    if (source)
        shg_value_block(ctx, source); /* computing it may fail, so do that before agreeing */
    if (source && shg_value_will_change(ctx, target) && shg_agree(&ctx->world)) {
        shg_block blocks[] = {shg_value_block(ctx, target), shg_value_block(ctx, source)};
        shg_world_launch(&ctx->world, &shg_kernel_copy, blocks, 2, NULL);
        shg_inherit_fingerprint(ctx, target, source);
    }
    shg_no_grad_end(ctx);
    shg_scope_end(ctx, SHG_NONE);
    return shg_status_of(ctx);
}
