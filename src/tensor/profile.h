/* The profiler that SHG_PROFILE turns on. */
#ifndef SHG_TENSOR_PROFILE_H
#define SHG_TENSOR_PROFILE_H

#include "device/accelerator.h"
#include "tensor/context.h"

void shg_profile_open(shg_ctx *ctx);
/* Collective. Prints the table, or writes the trace. */
void shg_profile_close(shg_ctx *ctx);

/* Spans nest, and each is charged what its inner ones are not. Call these only if ctx->profile is
 * set. */
void shg_profile_enter(shg_ctx *ctx, const char *name, bool backward);
void shg_profile_leave(shg_ctx *ctx);

static inline void shg_span_begin(shg_ctx *ctx, const char *name, bool backward) {
    if (ctx->device.backend->accelerator) ctx->device.backend->accelerator->mark(name);
    if (ctx->profile) shg_profile_enter(ctx, name, backward);
}

static inline void shg_span_end(shg_ctx *ctx) {
    if (ctx->profile) shg_profile_leave(ctx);
    if (ctx->device.backend->accelerator) ctx->device.backend->accelerator->mark(NULL);
}

#endif
