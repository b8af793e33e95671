/* Checkpoints: a model file, with the optimiser, the random stream and the loader beside it. */
#include "shardgrad/checkpoint.h"

#include <stdlib.h>

#include "autograd/op.h"
#include "nn/optim.h"

#define OPTIM SHG_RESERVED "optim."
#define MEAN SHG_RESERVED "mean."
#define SQUARE SHG_RESERVED "square."
#define COUNT SHG_RESERVED "count."

/* The numbers of a checkpoint that the host holds. */
typedef struct {
    shg_optim_opts opts;
    int64_t schedule, steps;
    uint64_t seed, keys_drawn;
    shg_loader_place place;
} progress;

/* Each is stored as an array with no axes. The loader's come last, and may be left out. */
static const struct {
    const char *name;
    shg_dtype dtype;
    size_t offset;
} numbers[] = {
    {OPTIM "steps", SHG_I64, offsetof(progress, steps)},
    {OPTIM "rate", SHG_F64, offsetof(progress, opts.rate)},
    {OPTIM "weight_decay", SHG_F64, offsetof(progress, opts.weight_decay)},
    {OPTIM "clip_norm", SHG_F64, offsetof(progress, opts.clip_norm)},
    {OPTIM "momentum", SHG_F64, offsetof(progress, opts.momentum)},
    {OPTIM "beta1", SHG_F64, offsetof(progress, opts.beta1)},
    {OPTIM "beta2", SHG_F64, offsetof(progress, opts.beta2)},
    {OPTIM "epsilon", SHG_F64, offsetof(progress, opts.epsilon)},
    {OPTIM "schedule", SHG_I64, offsetof(progress, schedule)},
    {OPTIM "final_rate", SHG_F64, offsetof(progress, opts.final_rate)},
    {OPTIM "factor", SHG_F64, offsetof(progress, opts.factor)},
    {OPTIM "period", SHG_I64, offsetof(progress, opts.period)},
    {OPTIM "warmup", SHG_I64, offsetof(progress, opts.warmup)},
    {SHG_RESERVED "random.seed", SHG_I64, offsetof(progress, seed)},
    {SHG_RESERVED "random.keys_drawn", SHG_I64, offsetof(progress, keys_drawn)},
    {SHG_RESERVED "loader.epoch", SHG_I64, offsetof(progress, place.epoch)},
    {SHG_RESERVED "loader.taken", SHG_I64, offsetof(progress, place.taken)},
};
enum { LOADER_NUMBERS = 2 };

static int number_count(const shg_loader *loader) {
    return SHG_LENGTH(numbers) - (loader ? 0 : LOADER_NUMBERS);
}

static void put_progress(shg_archive *archive, const shg_optim *optim, const shg_loader *loader) {
    progress now = {.opts = optim->opts,
                    .schedule = optim->opts.schedule,
                    .steps = shg_optim_steps(optim),
                    .seed = archive->ctx->seed,
                    .keys_drawn = archive->ctx->keys_drawn};
    if (loader) now.place = shg_loader_tell(loader);
    for (int i = 0; i < number_count(loader); i++)
        shg_archive_put(archive, "", numbers[i].name,
                        shg_from_global(archive->ctx, numbers[i].dtype, SHG_NO_DIMS, NULL,
                                        (const char *)&now + numbers[i].offset));
}

static void put_states(shg_archive *archive, const shg_optim *optim) {
    for (int i = 0; i < optim->state_count; i++) {
        const shg_optim_state *state = &optim->states[i];
        const char *name = optim->params->entries[i].name;
        if (!state->started) continue;
        shg_archive_put(archive, COUNT, name, state->count);
        if (!shg_is_none(state->mean)) shg_archive_put(archive, MEAN, name, state->mean);
        if (!shg_is_none(state->square)) shg_archive_put(archive, SQUARE, name, state->square);
    }
}

shg_status shg_checkpoint_save(const shg_optim *optim, const shg_loader *loader, const char *path) {
    if (!optim) return SHG_ERR_USAGE;
    shg_archive archive = {.ctx = optim->params->ctx, .op = "checkpoint_save"};
    if (!shg_params_usable(optim->params, archive.op)) return shg_status_of(archive.ctx);
    shg_scope_begin(archive.ctx);
    shg_archive_put_params(&archive, optim->params, "checkpoint");
    shg_archive_put_text(&archive, SHG_RESERVED "optim", optim->name);
    put_progress(&archive, optim, loader);
    put_states(&archive, optim);
    shg_status status = shg_archive_save(&archive, path);
    shg_archive_free(&archive);
    shg_scope_end(archive.ctx, SHG_NONE);
    return status;
}

static bool check_kind(shg_archive *archive, const shg_optim *optim) {
    const char *kind = shg_file_metadata(archive->file, SHG_RESERVED "optim");
    if (!kind)
        shg_fail(archive->ctx, SHG_ERR_FILE,
                 "%s: %s is not a checkpoint; shg_params_load() reads a model file", archive->op,
                 archive->path);
    else if (strcmp(kind, optim->name) != 0)
        shg_fail(archive->ctx, SHG_ERR_FILE, "%s: %s holds the state of %s, not of %s", archive->op,
                 archive->path, kind, optim->name);
    return !shg_failed(archive->ctx);
}

static bool get_progress(shg_archive *archive, const shg_loader *loader, progress *saved) {
    for (int i = 0; i < number_count(loader) && !shg_failed(archive->ctx); i++) {
        const shg_array_info *info = shg_file_find(archive->file, numbers[i].name);
        if (!info || info->shape.count != 0)
            shg_fail(archive->ctx, SHG_ERR_FILE, "%s: %s lacks the number %s", archive->op,
                     archive->path, numbers[i].name);
        shg_to_global(shg_file_read(archive->file, numbers[i].name, numbers[i].dtype, NULL),
                      (char *)saved + numbers[i].offset, sizeof(int64_t));
    }
    if (saved->steps < 0 || saved->schedule < 0 || saved->schedule > SHG_SCHEDULE_STEP)
        shg_fail(archive->ctx, SHG_ERR_FILE, "%s: %s has an impossible step count or schedule",
                 archive->op, archive->path);
    saved->opts.schedule = (shg_schedule)saved->schedule;
    return shg_optim_check_opts(archive->ctx, archive->op, &saved->opts);
}

/* A part that the file may lack starts again from zero. */
static void get_part(shg_archive *archive, const char *prefix, const char *name, shg_tensor part,
                     bool required) {
    if (shg_is_none(part)) return;
    if (required || shg_archive_has(archive, prefix, name))
        shg_archive_get(archive, prefix, name, part);
    else
        shg_archive_stage(archive, part, shg_full_like(part, 0));
}

static bool has_state(shg_archive *archive, const shg_optim *optim, int index) {
    const shg_param_entry *entry = &optim->params->entries[index];
    return !entry->buffer && shg_archive_has(archive, COUNT, entry->name);
}

/* Stages every state, and notes in `saved` which ones the file has. */
static void get_states(shg_archive *archive, shg_optim *optim, const shg_optim_opts *opts,
                       bool *saved) {
    for (int i = 0; i < optim->params->count; i++) {
        const char *name = optim->params->entries[i].name;
        saved[i] = has_state(archive, optim, i);
        if (!saved[i] && (i >= optim->state_count || !optim->states[i].started)) continue;
        const shg_optim_state *state = shg_optim_state_of(optim, opts, i);
        if (!state) return;
        bool required = saved[i] && optim->kind != SHG_OPTIM_SGD;
        get_part(archive, COUNT, name, state->count, required);
        get_part(archive, MEAN, name, state->mean, required);
        get_part(archive, SQUARE, name, state->square, required);
    }
}

/* Fails the context if the loader cannot go there, and leaves it where it is. */
static void check_place(shg_loader *loader, shg_loader_place place) {
    shg_loader_place now = shg_loader_tell(loader);
    if (shg_loader_seek(loader, place) == SHG_OK) shg_loader_seek(loader, now);
}

static void restore(shg_archive *archive, shg_optim *optim, shg_loader *loader,
                    const progress *saved) {
    shg_ctx *ctx = archive->ctx;
    bool *started = shg_host_alloc(&ctx->world, (size_t)optim->params->count + 1);
    if (!started) return;
    shg_archive_get_params(archive, optim->params, false);
    get_states(archive, optim, &saved->opts, started);
    double clock[SHG_CLOCK_SIZE] = {
        [SHG_CLOCK_STEPS] = (double)saved->steps, [SHG_CLOCK_BASE_RATE] = saved->opts.rate};
    shg_archive_stage(archive, optim->clock,
                      shg_from_global(ctx, SHG_F64, SHG_DIMS(SHG_CLOCK_SIZE), NULL, clock));

    if (loader && !shg_failed(ctx)) check_place(loader, saved->place);
    if (shg_archive_commit(archive)) {
        if (loader) shg_loader_seek(loader, saved->place);
        for (int i = 0; i < optim->state_count; i++) optim->states[i].started = started[i];
        for (int i = 0; i < optim->params->count; i++)
            if (!optim->params->entries[i].buffer) shg_zero_grad(optim->params->entries[i].tensor);
        shg_optim_replace_opts(optim, &saved->opts);
        ctx->seed = saved->seed;
        ctx->keys_drawn = saved->keys_drawn;
    }
    free(started);
}

shg_status shg_checkpoint_load(shg_optim *optim, shg_loader *loader, const char *path,
                               const shg_checkpoint_opts *given) {
    if (!optim) return SHG_ERR_USAGE;
    shg_archive archive = {.ctx = optim->params->ctx, .op = "checkpoint_load"};
    shg_checkpoint_opts opts;
    if (!shg_params_usable(optim->params, archive.op) ||
        !shg_read_opts(archive.ctx, archive.op, given, &opts, sizeof opts))
        return shg_status_of(archive.ctx);
    shg_scope_begin(archive.ctx);
    progress saved = {.opts = optim->opts};
    if (shg_archive_open(&archive, path) && check_kind(&archive, optim) &&
        get_progress(&archive, loader, &saved)) {
        if (opts.keep_options) saved.opts = optim->opts;
        restore(&archive, optim, loader, &saved);
    }
    shg_archive_free(&archive);
    shg_scope_end(archive.ctx, SHG_NONE);
    return shg_status_of(archive.ctx);
}
