/* Recording a step and replaying it.
 *
 * A run is captured only after a warm-up run with the same inputs has needed no help from the host,
 * on any rank. A rank that waited for its device during a capture would wait for NCCL traffic that
 * its peers had captured but not launched. */
#include <stdlib.h>

#include "autograd/op.h"
#include "device/accelerator.h"
#include "dist/transport.h"
#include "kernels/elementwise/kernel.h"
#include "tensor/capture_guard.h"

typedef struct {
    void *graph;
    uint64_t signature;
    shg_tensor inputs[SHG_MAX_INPUTS], result; /* where the graph reads and writes */
    shg_buffer *workspace;                     /* and the rest of its memory, as a list */
    shg_capture_guard capture_guard;
    shg_traffic traffic; /* of one run */
} recording;

struct shg_replay {
    shg_owned owned;
    shg_ctx *ctx;
    shg_replay_fn function;
    void *user;
    bool forbidden;             /* by SHG_GRAPHS=0 */
    bool running, warmed_up;    /* the latest run could have been recorded */
    uint64_t warm_up_signature; /* and had this signature */
    recording made;
    int64_t replays;
};

static void forget(shg_replay *replay) {
    shg_device *device = &replay->ctx->device;
    recording *made = &replay->made;
    if (made->graph) device->backend->accelerator->forget(device, made->graph);
    for (int i = 0; i < SHG_MAX_INPUTS; i++) shg_release(made->inputs[i]);
    shg_release(made->result);
    for (shg_buffer *buffer = made->workspace, *next = NULL; buffer; buffer = next) {
        next = buffer->next;
        shg_device_free(device, buffer);
    }
    shg_capture_guard_free(&made->capture_guard);
    *made = (recording){0};
}

static void destroy(shg_owned *owned) {
    shg_replay_free((shg_replay *)owned);
}

shg_replay *shg_replay_new(shg_ctx *ctx, shg_replay_fn function, void *user) {
    if (!function) shg_fail(ctx, SHG_ERR_ARGUMENT, "replay_new: the function is null");
    shg_replay *replay = shg_failed(ctx) ? NULL : shg_host_alloc(&ctx->world, sizeof *replay);
    if (!replay) return NULL;
    *replay =
        (shg_replay){.owned.destroy = destroy, .ctx = ctx, .function = function, .user = user};
    replay->forbidden = shg_switched_off("SHG_GRAPHS");
    shg_own(ctx, &replay->owned);
    return replay;
}

void shg_replay_free(shg_replay *replay) {
    if (!replay) return;
    forget(replay);
    shg_disown(replay->ctx, &replay->owned);
    free(replay);
}

int64_t shg_replay_count(const shg_replay *replay) {
    return replay ? replay->replays : 0;
}

static shg_tensor copy_of(shg_tensor x) {
    const shg_value *value = shg_get(x, "replay_run");
    if (!value) return shg_is_none(x) ? x : shg_poison(x.ctx);
    shg_block block = shg_value_block(x.ctx, value);
    bool channels_last = shg_block_has_order(&block, SHG_ORDER_CHANNELS_LAST);
    shg_order order = channels_last ? SHG_ORDER_CHANNELS_LAST : SHG_ORDER_DENSE;
    return shg_adopt(x.ctx, shg_value_clone(x.ctx, value, order));
}

/* A result that a graph will write needs memory of its own. */
static shg_tensor call(shg_replay *replay, const shg_tensor *inputs, int count, bool own_result) {
    shg_ctx *ctx = replay->ctx;
    shg_tensor detached[SHG_MAX_INPUTS] = {0};
    shg_scope_begin(ctx);
    for (int i = 0; i < count; i++) detached[i] = shg_detach(inputs[i]);
    replay->running = true;
    shg_tensor result = shg_failed(ctx) ? SHG_NONE : replay->function(detached, replay->user);
    replay->running = false;
    return shg_scope_end(ctx,
                         own_result || shg_is_none(result) ? copy_of(result) : shg_detach(result));
}

static shg_tensor warm_up(shg_replay *replay, const shg_tensor *inputs, int count) {
    shg_capture_guard capture_guard;
    shg_capture_guard_begin(replay->ctx, &capture_guard);
    shg_tensor result = call(replay, inputs, count, true);
    replay->warmed_up = shg_capture_guard_end(replay->ctx, &capture_guard, result);
    shg_capture_guard_free(&capture_guard);
    return result;
}

static shg_tensor record(shg_replay *replay, const shg_tensor *inputs, int count) {
    shg_ctx *ctx = replay->ctx;
    shg_device *device = &ctx->device;
    recording *made = &replay->made;
    forget(replay);
    made->signature = replay->warm_up_signature;
    for (int i = 0; i < count; i++) made->inputs[i] = shg_keep(copy_of(inputs[i]));
    shg_traffic before = ctx->world.traffic, *after = &ctx->world.traffic;
    uint64_t since = device->pool.clock;

    shg_capture_guard_begin(ctx, &made->capture_guard);
    device->pool.pinned = true;
    device->backend->accelerator->record(device);
    made->result = shg_keep(call(replay, made->inputs, count, true));
    made->graph = device->backend->accelerator->finish(device);
    device->pool.pinned = false;
    bool repeatable = shg_capture_guard_end(ctx, &made->capture_guard, made->result) && made->graph;

    made->workspace = shg_device_reserve(device, since);
    made->traffic = (shg_traffic){.bytes = after->bytes - before.bytes,
                                  .messages = after->messages - before.messages,
                                  .collectives = after->collectives - before.collectives};
    shg_tensor result = copy_of(made->result);
    if (!repeatable) forget(replay);
    return result;
}

static shg_tensor run_again(shg_replay *replay, const shg_tensor *inputs, int count) {
    shg_ctx *ctx = replay->ctx;
    const recording *made = &replay->made;
    for (int i = 0; i < count; i++) {
        shg_block blocks[] = {shg_value_block(ctx, shg_peek(made->inputs[i])),
                              shg_value_block(ctx, shg_peek(inputs[i]))};
        shg_world_launch(&ctx->world, &shg_kernel_copy, blocks, 2, NULL);
    }
    ctx->device.backend->accelerator->replay(&ctx->device, made->graph);
    ctx->world.traffic.bytes += made->traffic.bytes;
    ctx->world.traffic.messages += made->traffic.messages;
    ctx->world.traffic.collectives += made->traffic.collectives;
    replay->replays++;
    return copy_of(made->result);
}

/* A hash of the inputs' types, shapes and placements, and of how the tape is set. */
static uint64_t signature_of(shg_ctx *ctx, const shg_tensor *inputs, int count) {
    uint64_t hash =
        shg_hash_word((uint64_t)ctx->tape.no_grad, (uint64_t)ctx->tape.evaluating << 32);
    for (int i = 0; i < count; i++) {
        if (shg_is_none(inputs[i]))
            shg_fail(ctx, SHG_ERR_ARGUMENT, "replay_run: input %d is not a tensor, but SHG_NONE",
                     i);
        const shg_value *value = shg_operand(ctx, "replay_run", "input", inputs[i]);
        if (!value) return 0;
        hash = shg_sharding_hash(shg_hash_word(hash, value->dtype), &value->sharding);
    }
    return hash;
}

/* The ranks agree on how to do each run, since a failure can leave one of them without the graph or
 * the warm-up that the others have. */
static shg_tensor run_on_accelerator(shg_replay *replay, const shg_tensor *inputs, int count,
                                     uint64_t signature) {
    enum { NO_GRAPH, NOT_WARM, FACTS };
    shg_ctx *ctx = replay->ctx;
    shg_compute_all(ctx); /* a graph must not hold the operands of a value that is still deferred */
    bool matches = replay->made.graph && replay->made.signature == signature;
    int64_t worst[FACTS] = {[NO_GRAPH] = !matches ||
                                         !shg_capture_guard_renew(ctx, &replay->made.capture_guard),
                            [NOT_WARM] = replay->forbidden || !replay->warmed_up ||
                                         replay->warm_up_signature != signature};
    replay->warmed_up = false;
    replay->warm_up_signature = signature;
    if (!shg_host_max(&ctx->world, worst, FACTS)) return shg_poison(ctx);
    if (!worst[NO_GRAPH]) return run_again(replay, inputs, count);
    if (matches) forget(replay);
    return worst[NOT_WARM] ? warm_up(replay, inputs, count) : record(replay, inputs, count);
}

shg_tensor shg_replay_run(shg_replay *replay, const shg_tensor *inputs, int count) {
    if (!replay) return SHG_NONE;
    shg_ctx *ctx = replay->ctx;
    if (count < 0 || count > SHG_MAX_INPUTS || (count > 0 && !inputs))
        return shg_fail(ctx, SHG_ERR_ARGUMENT, "replay_run: %d inputs; give an array of 0 to %d",
                        count, SHG_MAX_INPUTS);
    if (replay->running)
        return shg_fail(ctx, SHG_ERR_USAGE, "replay_run: a replay's function cannot run it again");
    uint64_t signature = signature_of(ctx, inputs, count);
    if (shg_failed(ctx)) return shg_poison(ctx);
    shg_note_name(&ctx->world, "replay_run");
    shg_note_call(&ctx->world, signature);
    /* One that runs inside another's function is part of that one's work. */
    bool plain = !ctx->device.backend->accelerator || ctx->in_replay;
    bool nested = ctx->in_replay;
    ctx->in_replay = true;
    shg_tensor result = plain ? call(replay, inputs, count, false)
                              : run_on_accelerator(replay, inputs, count, signature);
    ctx->in_replay = nested;
    return shg_failed(ctx) ? shg_poison(ctx) : result;
}
