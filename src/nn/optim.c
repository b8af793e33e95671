/* Optimisers: their options, their state, and a step that happens on every rank or on none. */
#include "nn/optim.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "autograd/op.h"
#include "dist/transport.h"
#include "kernels/elementwise/kernel.h"
#include "kernels/optim/update.h"

static void check_range(shg_ctx *ctx, const char *op, const char *field, double value, double end) {
    if (value >= 0 && value < end) return;
    shg_fail(ctx, SHG_ERR_ARGUMENT, "%s: .%s is %g; it must be at least 0 and %s", op, field, value,
             isinf(end) ? "finite" : "below 1");
}

bool shg_optim_check_opts(shg_ctx *ctx, const char *op, const shg_optim_opts *opts) {
    check_range(ctx, op, "rate", opts->rate, INFINITY);
    check_range(ctx, op, "weight_decay", opts->weight_decay, INFINITY);
    check_range(ctx, op, "clip_norm", opts->clip_norm, INFINITY);
    check_range(ctx, op, "momentum", opts->momentum, INFINITY);
    check_range(ctx, op, "beta1", opts->beta1, 1);
    check_range(ctx, op, "beta2", opts->beta2, 1);
    check_range(ctx, op, "epsilon", opts->epsilon, INFINITY);
    check_range(ctx, op, "final_rate", opts->final_rate, INFINITY);
    check_range(ctx, op, "factor", opts->factor, INFINITY);
    check_range(ctx, op, "warmup", (double)opts->warmup, INFINITY);
    if ((unsigned)opts->schedule > SHG_SCHEDULE_STEP)
        shg_fail(ctx, SHG_ERR_ARGUMENT, "%s: there is no schedule %d", op, (int)opts->schedule);
    else if (opts->schedule != SHG_SCHEDULE_CONSTANT && opts->period < 1)
        shg_fail(ctx, SHG_ERR_ARGUMENT,
                 "%s: .period is %" PRId64 "; this schedule needs a number of steps", op,
                 opts->period);
    return !shg_failed(ctx);
}

static void fill(shg_ctx *ctx, const shg_block *block, double value) {
    shg_world_launch(&ctx->world, &shg_kernel_fill, block, 1, &(shg_fill_params){.first = value});
}

/* Makes a dense tensor of zeros that outlives its scope, unless there is one. */
static void make_zeros(shg_ctx *ctx, shg_tensor *tensor, shg_dtype dtype,
                       const shg_sharding *sharding) {
    if (!shg_is_none(*tensor) || shg_failed(ctx)) return;
    shg_tensor made = shg_adopt(ctx, shg_value_new(ctx, dtype, sharding, SHG_ORDER_DENSE));
    if (shg_failed(ctx)) return;
    shg_block block = shg_value_block(ctx, shg_peek(made));
    fill(ctx, &block, 0);
    if (!shg_failed(ctx)) *tensor = shg_keep(made);
}

static shg_block block_or_absent(shg_tensor x) {
    return shg_is_none(x) ? (shg_block){0} : shg_value_block(x.ctx, shg_peek(x));
}

static void set_base_rate(const shg_optim *optim, double rate) {
    shg_block block = block_or_absent(optim->clock);
    shg_block_narrow(&block, 0, SHG_CLOCK_BASE_RATE, 1, 1);
    fill(optim->params->ctx, &block, rate);
}

/* Every step notes them too, so ranks that differ never update, even once the error is cleared. */
static void note_options(const shg_optim *optim, const char *name) {
    shg_world *world = &optim->params->ctx->world;
    shg_note_name(world, name);
    shg_note_bytes(world, &optim->opts.rate,
                   offsetof(shg_optim_opts, reserved) - offsetof(shg_optim_opts, rate));
}

static void destroy(shg_owned *owned) {
    shg_optim_free((shg_optim *)owned);
}

static shg_optim *optim_new(shg_params *params, const shg_optim_opts *given, shg_optim_kind kind,
                            const char *name) {
    shg_ctx *ctx = shg_params_ctx(params);
    shg_optim_opts opts;
    if (!shg_params_usable(params, name) || !shg_read_opts(ctx, name, given, &opts, sizeof opts))
        return NULL;
    opts.rate = shg_option_or(opts.rate, 1e-3);
    opts.beta1 = shg_option_or(opts.beta1, 0.9);
    opts.beta2 = shg_option_or(opts.beta2, 0.999);
    opts.epsilon = shg_option_or(opts.epsilon, 1e-8);
    opts.factor = shg_option_or(opts.factor, 0.5);
    if (kind != SHG_OPTIM_SGD && opts.momentum != 0)
        shg_fail(ctx, SHG_ERR_ARGUMENT, "%s: .momentum is for SGD; set .beta1 instead", name);
    if (!shg_optim_check_opts(ctx, name, &opts)) return NULL;

    shg_optim *optim = shg_host_alloc(&ctx->world, sizeof *optim);
    if (!optim) return NULL;
    *optim = (shg_optim){
        .owned.destroy = destroy, .params = params, .name = name, .kind = kind, .opts = opts};
    params->refs++;
    shg_own(ctx, &optim->owned);
    note_options(optim, name);
    shg_sharding clock = shg_sharding_replicated(1, (int64_t[]){SHG_CLOCK_SIZE});
    make_zeros(ctx, &optim->clock, SHG_F64, &clock);
    if (!shg_failed(ctx)) set_base_rate(optim, opts.rate);
    if (!shg_failed(ctx)) return optim;
    shg_optim_free(optim);
    return NULL;
}

shg_optim *shg_sgd(shg_params *params, const shg_optim_opts *opts) {
    return optim_new(params, opts, SHG_OPTIM_SGD, "sgd");
}

shg_optim *shg_adam(shg_params *params, const shg_optim_opts *opts) {
    return optim_new(params, opts, SHG_OPTIM_ADAM, "adam");
}

shg_optim *shg_adamw(shg_params *params, const shg_optim_opts *opts) {
    return optim_new(params, opts, SHG_OPTIM_ADAMW, "adamw");
}

static void release(shg_tensor x) {
    if (shg_is_live(x)) shg_release(x);
}

void shg_optim_free(shg_optim *optim) {
    if (!optim) return;
    for (int i = 0; i < optim->state_count; i++) {
        release(optim->states[i].mean);
        release(optim->states[i].square);
        release(optim->states[i].count);
    }
    release(optim->clock);
    shg_disown(optim->params->ctx, &optim->owned);
    shg_params_unref(optim->params);
    free(optim->states);
    free(optim);
}

/* A graph is dropped once a handle that it used has gone, so the clock gets a new one. That takes
 * the slot of the old. */
void shg_optim_replace_opts(shg_optim *optim, const shg_optim_opts *opts) {
    optim->opts = *opts;
    shg_value *clock = shg_value_ref(shg_peek(optim->clock));
    shg_release(optim->clock);
    optim->clock = shg_keep(shg_adopt(optim->params->ctx, clock));
}

shg_optim_state *shg_optim_state_of(shg_optim *optim, const shg_optim_opts *opts, int index) {
    shg_ctx *ctx = optim->params->ctx;
    const shg_value *param = shg_get(optim->params->entries[index].tensor, optim->name);
    if (!param) return NULL;
    if (index >= optim->state_count) {
        size_t had = (size_t)optim->state_count * sizeof *optim->states;
        size_t wanted = (size_t)optim->params->count * sizeof *optim->states;
        shg_optim_state *states = shg_grown(ctx, optim->states, had, wanted - had);
        if (!states) return NULL;
        optim->states = states;
        optim->state_count = optim->params->count;
    }
    shg_optim_state *state = &optim->states[index];
    shg_sharding scalar = shg_sharding_replicated(0, param->sharding.shape);
    bool adam = optim->kind != SHG_OPTIM_SGD;
    make_zeros(ctx, &state->count, SHG_I64, &scalar);
    if (adam || opts->momentum > 0) make_zeros(ctx, &state->mean, param->dtype, &param->sharding);
    if (adam) make_zeros(ctx, &state->square, param->dtype, &param->sharding);
    return shg_failed(ctx) ? NULL : state;
}

/* Entry `index`, if this step updates it. */
static shg_value *due(const shg_optim *optim, int index) {
    const shg_param_entry *entry = &optim->params->entries[index];
    shg_value *param = entry->buffer ? NULL : shg_get(entry->tensor, optim->name);
    return param && param->requires_grad && param->grad ? param : NULL;
}

/* All of a step that can fail. */
static void prepare(shg_optim *optim) {
    shg_ctx *ctx = optim->params->ctx;
    for (int i = 0; i < optim->params->count; i++) {
        shg_value *param = due(optim, i);
        if (!param) continue;
        shg_note_call(&ctx->world, (uint64_t)i);
        if (shg_optim_state_of(optim, &optim->opts, i)) shg_value_will_change(ctx, param);
    }
}

/* Leaves the gradients' sum of squares in the clock. Replicas are counted on their first rank. */
static void sum_squares(const shg_optim *optim, const shg_buffer *scratch) {
    shg_ctx *ctx = optim->params->ctx;
    const shg_mesh_view *mesh = &ctx->world.mesh;
    shg_block blocks[2 + SHG_OPTIM_BATCH] = {
        block_or_absent(optim->clock),
        shg_dense_block(scratch->data, SHG_F64, 1, (int64_t[]){SHG_SQUARES_SCRATCH})};
    shg_block sum = blocks[0];
    shg_block_narrow(&sum, 0, SHG_CLOCK_SQUARES, 1, 1);
    fill(ctx, &sum, 0);
    shg_axes sharded = 0;
    for (int i = 0; i < optim->params->count; i++) {
        const shg_value *param = due(optim, i);
        if (param) sharded |= shg_sharding_sharded(&param->sharding);
    }
    for (int i = 0, count = 0; i < optim->params->count; i++) {
        const shg_value *param = due(optim, i);
        if (param && shg_mesh_is_first(mesh, sharded & ~shg_sharding_sharded(&param->sharding)))
            blocks[2 + count++] = shg_value_block(ctx, param->grad);
        if (count == SHG_OPTIM_BATCH || (count > 0 && i + 1 == optim->params->count)) {
            shg_world_launch(&ctx->world, &shg_kernel_optim_squares, blocks, 2 + count, &count);
            count = 0;
        }
    }
    if (sharded) shg_all_reduce(&ctx->world, sharded, sum.data, SHG_F64, 1);
}

static void update(shg_optim *optim) {
    shg_ctx *ctx = optim->params->ctx;
    shg_block blocks[1 + SHG_OPTIM_BATCH * SHG_UPDATE_BLOCKS];
    blocks[0] = block_or_absent(optim->clock);
    shg_world_launch(&ctx->world, &shg_kernel_optim_tick, blocks, 1, &optim->opts);
    shg_update_params batch = {.opts = optim->opts, .kind = optim->kind};
    for (int i = 0, used = 1; i < optim->params->count; i++) {
        const shg_value *param = due(optim, i);
        if (param) {
            shg_optim_state *state = &optim->states[i];
            blocks[used + SHG_UPDATE_PARAM] = shg_value_block(ctx, param);
            blocks[used + SHG_UPDATE_MEAN] = block_or_absent(state->mean);
            blocks[used + SHG_UPDATE_SQUARE] = block_or_absent(state->square);
            blocks[used + SHG_UPDATE_COUNT] = block_or_absent(state->count);
            blocks[used + SHG_UPDATE_GRAD] = shg_value_block(ctx, param->grad);
            state->started = true;
            used += SHG_UPDATE_BLOCKS;
            batch.count++;
        }
        if (batch.count == SHG_OPTIM_BATCH || (batch.count > 0 && i + 1 == optim->params->count)) {
            shg_world_launch(&ctx->world, &shg_kernel_optim_update, blocks, used, &batch);
            used = 1;
            batch.count = 0;
        }
    }
    for (int i = 0; i < optim->params->count; i++)
        if (due(optim, i)) shg_zero_grad(optim->params->entries[i].tensor);
}

shg_status shg_optim_step(shg_optim *optim) {
    if (!optim) return SHG_ERR_USAGE;
    shg_ctx *ctx = optim->params->ctx;
    if (!shg_params_usable(optim->params, optim->name)) return shg_status_of(ctx);
    shg_note_caller(&ctx->world, "optim_step");
    note_options(optim, optim->name);
    prepare(optim);
    if (optim->opts.clip_norm > 0 && !shg_failed(ctx)) {
        shg_buffer *scratch = shg_world_allocate(&ctx->world, SHG_SQUARES_SCRATCH * sizeof(double));
        if (scratch) sum_squares(optim, scratch);
        shg_device_free(&ctx->device, scratch);
    }
    if (shg_agree(&ctx->world)) update(optim);
    return shg_status_of(ctx);
}

bool shg_optim_read_clock(const shg_optim *optim, double *clock) {
    if (!optim) return false;
    shg_device *device = &optim->params->ctx->device;
    device->backend->download(device, clock, block_or_absent(optim->clock).data,
                              SHG_CLOCK_SIZE * sizeof *clock);
    return true;
}

int64_t shg_optim_steps(const shg_optim *optim) {
    double clock[SHG_CLOCK_SIZE];
    return shg_optim_read_clock(optim, clock) ? (int64_t)clock[SHG_CLOCK_STEPS] : 0;
}

double shg_optim_rate(const shg_optim *optim) {
    double clock[SHG_CLOCK_SIZE];
    if (!shg_optim_read_clock(optim, clock)) return NAN;
    return shg_scheduled_rate(&optim->opts, clock[SHG_CLOCK_BASE_RATE], clock[SHG_CLOCK_STEPS]);
}

shg_status shg_optim_set_rate(shg_optim *optim, double rate) {
    if (!optim) return SHG_ERR_USAGE;
    shg_ctx *ctx = optim->params->ctx;
    check_range(ctx, "optim_set_rate", "rate", rate, INFINITY);
    if (shg_failed(ctx)) return shg_status_of(ctx);
    optim->opts.rate = rate;
    note_options(optim, "optim_set_rate");
    set_base_rate(optim, rate);
    return shg_status_of(ctx);
}
