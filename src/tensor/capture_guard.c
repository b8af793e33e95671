#include "tensor/capture_guard.h"

#include <stdlib.h>

typedef struct shg_guarded {
    shg_tensor handle;
    const char *address;
    uint64_t version;
    bool requires_grad, had_grad, written;
} guarded;

static int64_t count_handles(shg_ctx *ctx) {
    int64_t count = 0;
    for (shg_tensor x = shg_next_handle(ctx, SHG_NONE); x.ctx; x = shg_next_handle(ctx, x)) count++;
    return count;
}

void shg_capture_guard_begin(shg_ctx *ctx, shg_capture_guard *capture_guard) {
    *capture_guard = (shg_capture_guard){.live_bytes = ctx->device.pool.live,
                                         .host_turns = ctx->device.host_turns,
                                         .plans_dropped = ctx->device.plans.dropped,
                                         .keys_drawn = ctx->keys_drawn,
                                         .no_grad = ctx->tape.no_grad,
                                         .evaluating = ctx->tape.evaluating};
    capture_guard->tensors =
        shg_host_alloc(&ctx->world, (size_t)count_handles(ctx) * sizeof(guarded));
    if (!capture_guard->tensors) return;
    for (shg_tensor x = shg_next_handle(ctx, SHG_NONE); x.ctx; x = shg_next_handle(ctx, x)) {
        const shg_value *value = shg_peek(x);
        capture_guard->tensors[capture_guard->count++] = (guarded){
            x,    value->storage->base, value->version, value->requires_grad, value->grad != NULL,
            false};
        shg_take_use_mark(x);
    }
}

/* A gradient has a new address each step, which a graph could not follow. So no tensor may have one
 * before or after a captured region. */
static bool unchanged(const guarded *was) {
    const shg_value *value = shg_peek(was->handle);
    return value && value->storage->base == was->address && !was->had_grad && !value->grad &&
           value->requires_grad == was->requires_grad;
}

static bool same_setting(const shg_ctx *ctx, const shg_capture_guard *capture_guard) {
    return ctx->device.plans.dropped == capture_guard->plans_dropped &&
           ctx->tape.no_grad == capture_guard->no_grad &&
           ctx->tape.evaluating == capture_guard->evaluating;
}

bool shg_capture_guard_end(shg_ctx *ctx, shg_capture_guard *capture_guard, shg_tensor result) {
    const shg_value *own = shg_peek(result);
    int64_t own_bytes = own ? (int64_t)own->storage->buffer->bytes : 0, used = 0;
    bool repeatable = !shg_failed(ctx) && same_setting(ctx, capture_guard) &&
                      ctx->device.host_turns == capture_guard->host_turns &&
                      ctx->keys_drawn == capture_guard->keys_drawn &&
                      ctx->device.pool.live == capture_guard->live_bytes + own_bytes &&
                      count_handles(ctx) == capture_guard->count + (own != NULL);
    for (int64_t i = 0; i < capture_guard->count && repeatable; i++) {
        guarded *was = &capture_guard->tensors[i];
        if (shg_is_live(was->handle) && !shg_take_use_mark(was->handle)) continue;
        repeatable = unchanged(was);
        was->written = repeatable && shg_peek(was->handle)->version != was->version;
        capture_guard->tensors[used++] = *was;
    }
    capture_guard->count = used;
    return repeatable;
}

bool shg_capture_guard_renew(shg_ctx *ctx, const shg_capture_guard *capture_guard) {
    for (int64_t i = 0; i < capture_guard->count; i++) {
        shg_value *value = shg_peek(capture_guard->tensors[i].handle);
        if (value && capture_guard->tensors[i].written) shg_value_will_change(ctx, value);
    }
    for (int64_t i = 0; i < capture_guard->count; i++)
        if (!unchanged(&capture_guard->tensors[i])) return false;
    return same_setting(ctx, capture_guard);
}

void shg_capture_guard_free(shg_capture_guard *capture_guard) {
    free(capture_guard->tensors);
    *capture_guard = (shg_capture_guard){0};
}
