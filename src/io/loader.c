#include "shardgrad/loader.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#include "io/file.h"

/* Samples that lie apart in the file are read about as fast as they are copied. */
enum { CACHE_FOR_SEPARATE_SAMPLES = 64 << 20 };

struct shg_loader {
    shg_owned owned;
    shg_ctx *ctx;
    shg_loader_opts opts;
    int64_t samples, memory;
    shg_loader_place place;
    int64_t size;    /* of the current batch, which ends at place.taken */
    int64_t order[]; /* this epoch's */
};

/* The bytes that this rank may count on: its share of the host's or the job's, within its limits.
 */
static int64_t memory_share(const shg_ctx *ctx) {
    static const char *const job_limits[] = {"/sys/fs/cgroup/memory.max",
                                             "/sys/fs/cgroup/memory/memory.limit_in_bytes"};
    int64_t bytes = (int64_t)sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
    for (int i = 0; i < SHG_LENGTH(job_limits); i++) {
        char line[32] = "";
        FILE *file = fopen(job_limits[i], "re");
        int64_t limit = file && fgets(line, sizeof line, file) ? strtoll(line, NULL, 10) : 0;
        if (limit > 0) bytes = shg_min_i64(bytes, limit);
        if (file) fclose(file);
    }
    bytes /= shg_max_i64(ctx->device.host_ranks, 1);
    struct rlimit own;
    if (getrlimit(RLIMIT_AS, &own) == 0 && own.rlim_cur < (rlim_t)bytes)
        bytes = (int64_t)own.rlim_cur;
    if (getrlimit(RLIMIT_DATA, &own) == 0 && own.rlim_cur < (rlim_t)bytes)
        bytes = (int64_t)own.rlim_cur;
    return bytes;
}

/* SplitMix64. Checkpoints rely on the order that it gives, so it must never change. */
static uint64_t next_random(uint64_t *state) {
    uint64_t bits = *state += 0x9E3779B97F4A7C15ULL;
    bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9ULL;
    bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EBULL;
    return bits ^ (bits >> 31);
}

static void move_to(shg_loader *loader, shg_loader_place place) {
    loader->place = place;
    loader->size = 0;
    uint64_t state = loader->opts.seed;
    state = next_random(&state) + (uint64_t)place.epoch;
    state = next_random(&state);
    for (int64_t i = 0; i < loader->samples; i++) {
        int64_t other =
            loader->opts.in_order ? i : (int64_t)(next_random(&state) % (uint64_t)(i + 1));
        loader->order[i] = loader->order[other];
        loader->order[other] = i;
    }
}

static void destroy_loader(shg_owned *owned) {
    shg_loader *loader = (shg_loader *)owned;
    shg_disown(loader->ctx, owned);
    free(loader);
}

shg_loader *shg_loader_new(shg_ctx *ctx, int64_t samples, const shg_loader_opts *given) {
    shg_loader_opts opts = {0};
    if (!ctx) return NULL;
    shg_loader *loader = NULL;
    if (!shg_failed(ctx) && shg_read_opts(ctx, "loader", given, &opts, sizeof opts)) {
        if (samples < 0 || samples > SHG_MAX_ELEMENTS || opts.batch < 0 || opts.cache_bytes < 0)
            shg_fail(ctx, SHG_ERR_ARGUMENT,
                     "loader: the samples (%" PRId64 "), batch (%" PRId64
                     ") or cache_bytes (%" PRId64 ") are out of range",
                     samples, opts.batch, opts.cache_bytes);
        else
            loader =
                shg_host_alloc(&ctx->world, sizeof *loader + (size_t)samples * sizeof(int64_t));
    }
    /* A rank without a loader would leave the loop over batches while the others stay in it. */
    if (shg_consensus_wait(&ctx->world) != SHG_OK || !loader) {
        free(loader);
        return NULL;
    }
    if (opts.batch == 0) opts.batch = 1;
    loader->owned.destroy = destroy_loader;
    loader->ctx = ctx;
    loader->opts = opts;
    loader->samples = samples;
    loader->memory = memory_share(ctx);
    shg_own(ctx, &loader->owned);
    move_to(loader, (shg_loader_place){0, 0});
    return loader;
}

void shg_loader_free(shg_loader *loader) {
    if (loader) destroy_loader(&loader->owned);
}

int64_t shg_loader_next(shg_loader *loader) {
    if (!loader) return 0;
    int64_t size = shg_min_i64(loader->opts.batch, loader->samples - loader->place.taken);
    if (size == 0 || (loader->opts.drop_last && size < loader->opts.batch)) {
        move_to(loader, (shg_loader_place){loader->place.epoch + 1, 0});
        return 0;
    }
    loader->place.taken += size;
    return loader->size = size;
}

const int64_t *shg_loader_samples(const shg_loader *loader) {
    return loader ? loader->order + loader->place.taken - loader->size : NULL;
}

shg_loader_place shg_loader_tell(const shg_loader *loader) {
    return loader ? loader->place : (shg_loader_place){0, 0};
}

shg_status shg_loader_seek(shg_loader *loader, shg_loader_place place) {
    if (!loader) return SHG_ERR_ARGUMENT;
    if (place.epoch < 0 || place.epoch == INT64_MAX || place.taken < 0 ||
        place.taken > loader->samples)
        shg_fail(loader->ctx, SHG_ERR_ARGUMENT,
                 "loader: sample %" PRId64 " of epoch %" PRId64 " is no place in %" PRId64
                 " samples",
                 place.taken, place.epoch, loader->samples);
    else
        move_to(loader, place);
    return shg_status_of(loader->ctx);
}

static int64_t cache_budget(const shg_loader *loader, const shg_source *source) {
    if (loader->opts.cache_bytes) return loader->opts.cache_bytes;
    return shg_view_has_separate_samples(&source->view)
               ? shg_min_i64(CACHE_FOR_SEPARATE_SAMPLES, loader->memory / 8)
               : loader->memory / 8;
}

/* Keeps the part of every sample that `batch` has of some, if there is room. */
static bool fill_cache(const shg_loader *loader, shg_source *source, const shg_block *batch) {
    shg_block all = *batch;
    all.offset[0] = 0;
    all.shape[0] = loader->samples;
    int64_t bytes = shg_block_set_order(&all, SHG_ORDER_DENSE) * shg_dtype_size(all.dtype);
    all.data = bytes <= cache_budget(loader, source) ? malloc((size_t)bytes) : NULL;
    if (!all.data) return true;
    if (!shg_view_read(&source->view, &all)) {
        free(all.data);
        return false;
    }
    source->cache = all;
    shg_reader_unload(&source->file.reader);
    return true;
}

static bool cache_serves(const shg_block *cache, const shg_block *batch) {
    bool same = cache->data && cache->dtype == batch->dtype;
    for (int d = 1; same && d < batch->ndim; d++)
        same = cache->offset[d] == batch->offset[d] && cache->shape[d] == batch->shape[d];
    return same;
}

typedef struct {
    const shg_loader *loader;
    shg_source *source;
} batch_request;

static bool fill_batch(const shg_block *host, void *arg) {
    const batch_request *request = arg;
    shg_source *source = request->source;
    const int64_t *samples = shg_loader_samples(request->loader) + host->offset[0];
    if (!source->cache.data && !fill_cache(request->loader, source, host))
        return shg_file_fail(&source->file);
    bool cached = cache_serves(&source->cache, host);
    int64_t bytes = shg_block_count(host) / host->shape[0] * shg_dtype_size(host->dtype);
    for (int64_t i = 0, run = 1; i < host->shape[0]; i += run) {
        for (run = 1; i + run < host->shape[0] && samples[i + run] == samples[i] + run;) run++;
        shg_block part = *host;
        shg_block_narrow(&part, 0, i, run, 1);
        part.offset[0] = samples[i];
        if (cached)
            memcpy(part.data, (char *)source->cache.data + samples[i] * bytes,
                   (size_t)(run * bytes));
        else if (!shg_view_read(&source->view, &part))
            return shg_file_fail(&source->file);
    }
    return true;
}

shg_tensor shg_loader_read(shg_loader *loader, shg_source *source, shg_dtype dtype,
                           const shg_layout *layout) {
    if (!loader) return shg_poison(source ? source->file.ctx : NULL);
    shg_ctx *ctx = loader->ctx;
    if (!source || source->file.ctx != ctx)
        return shg_fail(ctx, SHG_ERR_ARGUMENT, "loader: the source is null, or of another context");
    shg_dims shape = source->view.shape;
    if (shape.count == 0 || shape.at[0] != loader->samples)
        return shg_fail(
            ctx, SHG_ERR_ARGUMENT, "loader: %s has the shape %s, but there are %" PRId64 " samples",
            source->file.label, shg_shape_text((int)shape.count, shape.at).chars, loader->samples);
    if (loader->size == 0)
        return shg_fail(ctx, SHG_ERR_USAGE,
                        "loader: there is no batch; call shg_loader_next() first");
    shape.at[0] = loader->size;
    return shg_tensor_filled(ctx, source->file.label, dtype, shape, layout, fill_batch,
                             &(batch_request){loader, source});
}
