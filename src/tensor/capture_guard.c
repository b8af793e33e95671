#include "tensor/capture_guard.h"

#include <stdlib.h>

typedef struct shg_watched {
    shg_tensor handle;
    const char *address;
    uint64_t version;
    bool requires_grad, had_grad, written;
} watched;

static int64_t count_handles(shg_ctx *ctx) {
    int64_t count = 0;
    for (shg_tensor x = shg_next_handle(ctx, SHG_NONE); x.ctx; x = shg_next_handle(ctx, x)) count++;
    return count;
}

void shg_watch_begin(shg_ctx *ctx, shg_watch *watch) {
    *watch = (shg_watch){.live_bytes = ctx->device.pool.live,
                         .host_turns = ctx->device.host_turns,
                         .plans_dropped = ctx->device.plans.dropped,
                         .keys_drawn = ctx->keys_drawn,
                         .no_grad = ctx->tape.no_grad,
                         .evaluating = ctx->tape.evaluating};
    watch->tensors = shg_host_alloc(&ctx->world, (size_t)count_handles(ctx) * sizeof(watched));
    if (!watch->tensors) return;
    for (shg_tensor x = shg_next_handle(ctx, SHG_NONE); x.ctx; x = shg_next_handle(ctx, x)) {
        const shg_value *value = shg_peek(x);
        watch->tensors[watch->count++] = (watched){
            x,    value->storage->base, value->version, value->requires_grad, value->grad != NULL,
            false};
        shg_take_use_mark(x);
    }
}

/* A gradient lies in memory that comes and goes, so a stretch must use up the ones it makes. */
static bool unchanged(const watched *was) {
    const shg_value *value = shg_peek(was->handle);
    return value && value->storage->base == was->address && !was->had_grad && !value->grad &&
           value->requires_grad == was->requires_grad;
}

static bool same_setting(const shg_ctx *ctx, const shg_watch *watch) {
    return ctx->device.plans.dropped == watch->plans_dropped &&
           ctx->tape.no_grad == watch->no_grad && ctx->tape.evaluating == watch->evaluating;
}

bool shg_watch_end(shg_ctx *ctx, shg_watch *watch, shg_tensor result) {
    const shg_value *own = shg_peek(result);
    int64_t own_bytes = own ? (int64_t)own->storage->buffer->bytes : 0, used = 0;
    bool repeatable = !shg_failed(ctx) && same_setting(ctx, watch) &&
                      ctx->device.host_turns == watch->host_turns &&
                      ctx->keys_drawn == watch->keys_drawn &&
                      ctx->device.pool.live == watch->live_bytes + own_bytes &&
                      count_handles(ctx) == watch->count + (own != NULL);
    for (int64_t i = 0; i < watch->count && repeatable; i++) {
        watched *was = &watch->tensors[i];
        if (shg_is_live(was->handle) && !shg_take_use_mark(was->handle)) continue;
        repeatable = unchanged(was);
        was->written = repeatable && shg_peek(was->handle)->version != was->version;
        watch->tensors[used++] = *was;
    }
    watch->count = used;
    return repeatable;
}

bool shg_watch_renew(shg_ctx *ctx, const shg_watch *watch) {
    for (int64_t i = 0; i < watch->count; i++) {
        shg_value *value = shg_peek(watch->tensors[i].handle);
        if (value && watch->tensors[i].written) shg_value_will_change(ctx, value);
    }
    for (int64_t i = 0; i < watch->count; i++)
        if (!unchanged(&watch->tensors[i])) return false;
    return same_setting(ctx, watch);
}

void shg_watch_free(shg_watch *watch) {
    free(watch->tensors);
    *watch = (shg_watch){0};
}
