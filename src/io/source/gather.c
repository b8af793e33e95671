/* Batches of samples, or of windows of frames, from a cache in memory or from the files. */
#include <inttypes.h>
#include <stdlib.h>

#include "io/source/memory_limit.h"
#include "io/source/source.h"

/* Samples that lie apart in the file are read about as fast as they are copied. */
enum { CACHE_FOR_SEPARATE_SAMPLES = 64 << 20 };

typedef struct {
    shg_source *source;
    const int64_t *samples, *starts;
    int64_t cache_bytes;
    int picked; /* the source's leading axes, on which the entries differ */
} gathering;

static int64_t cache_budget(const gathering *job) {
    shg_source *source = job->source;
    if (job->cache_bytes) return job->cache_bytes;
    if (!source->memory) source->memory = shg_memory_share(source->file.ctx->device.host_ranks);
    int varying = job->picked == 2 && source->view->map.shape.at[0] == 1;
    bool quick = source->owner->file_count <= SHG_LENGTH(source->pool.open) &&
                 shg_view_is_stored_apart(source->view, varying);
    return shg_min_i64(source->memory / 8, quick ? CACHE_FOR_SEPARATE_SAMPLES : INT64_MAX);
}

/* Keeps the part of every entry that `piece` has of one, if there is room. */
static bool fill_cache(const gathering *job, const shg_block *piece) {
    shg_source *source = job->source;
    shg_block all = *piece;
    for (int d = 0; d < job->picked; d++) {
        all.offset[d] = 0;
        all.shape[d] = source->view->map.shape.at[d];
    }
    int64_t bytes = shg_block_set_order(&all, SHG_ORDER_DENSE) * shg_dtype_size(all.dtype);
    all.data = bytes <= cache_budget(job) ? malloc((size_t)bytes) : NULL;
    if (!all.data) return true;
    if (!shg_source_fill(source, &all)) {
        free(all.data);
        return false;
    }
    source->cache = all;
    for (shg_source_file *file = source->owner->files; file; file = file->next)
        shg_reader_unload(&file->reader);
    return true;
}

static bool copy_from_cache(shg_block cache, const shg_block *piece) {
    if (!cache.data || cache.dtype != piece->dtype) return false;
    for (int d = 0; d < piece->ndim; d++) {
        int64_t first = piece->offset[d] - cache.offset[d];
        if (first < 0 || first + piece->shape[d] > cache.shape[d]) return false;
        shg_block_narrow(&cache, d, first, piece->shape[d], 1);
    }
    shg_copy_elements(piece, &cache);
    return true;
}

/* `run` entries of the batch from its local entry `i`, as a block on the source's axes. */
static shg_block piece_of(const gathering *job, const shg_block *host, int64_t i, int64_t run) {
    int64_t entry = host->offset[0] + i;
    shg_block piece = *host;
    shg_block_narrow(&piece, 0, i, run, 1);
    if (job->starts) piece.offset[1] += job->starts[entry];
    if (job->samples) {
        piece.offset[0] = job->samples[entry];
        return piece;
    }
    piece.ndim--;
    for (int d = 0; d < piece.ndim; d++) {
        piece.shape[d] = piece.shape[d + 1];
        piece.strides[d] = piece.strides[d + 1];
        piece.offset[d] = piece.offset[d + 1];
    }
    return piece;
}

static bool fill_batch(const shg_block *host, void *arg) {
    const gathering *job = arg;
    const int64_t *samples = job->starts ? NULL : job->samples + host->offset[0];
    for (int64_t i = 0, run = 1; i < host->shape[0]; i += run) {
        for (run = 1; samples && i + run < host->shape[0] && samples[i + run] == samples[i] + run;)
            run++;
        shg_block piece = piece_of(job, host, i, run);
        if (i == 0 && !job->source->cache.data && !fill_cache(job, &piece)) return false;
        if (!copy_from_cache(job->source->cache, &piece) && !shg_source_fill(job->source, &piece))
            return false;
    }
    return true;
}

/* Also makes the entries part of the call, so that ranks which pick others are caught. */
static bool check_entries(const gathering *job, int64_t count, int64_t frames) {
    const shg_file *file = &job->source->file;
    shg_dims shape = shg_source_shape(job->source);
    for (int64_t i = 0; i < count; i++) {
        int64_t sample = job->samples ? job->samples[i] : 0,
                start = job->starts ? job->starts[i] : 0;
        shg_note_bytes(&file->ctx->world, (int64_t[]){sample, start}, 2 * sizeof sample);
        if (job->samples && (sample < 0 || sample >= shape.at[0]))
            shg_fail(file->ctx, SHG_ERR_ARGUMENT,
                     "source_gather: %s has no sample %" PRId64 "; its shape is %s", file->label,
                     sample, shg_shape_text((int)shape.count, shape.at).chars);
        if (job->starts && (start < 0 || start > shape.at[job->picked - 1] - frames))
            shg_fail(file->ctx, SHG_ERR_ARGUMENT,
                     "source_gather: %s lacks %" PRId64 " frames from frame %" PRId64
                     "; its shape is %s",
                     file->label, frames, start, shg_shape_text((int)shape.count, shape.at).chars);
    }
    return !shg_failed(file->ctx);
}

shg_tensor shg_source_gather_within(shg_source *source, int64_t count, const int64_t *samples,
                                    const int64_t *starts, int64_t frames, shg_dtype dtype,
                                    const shg_layout *layout, int64_t cache_bytes) {
    if (!source) return shg_poison(NULL);
    shg_ctx *ctx = source->file.ctx;
    gathering job = {source, samples, starts, cache_bytes, (samples != NULL) + (starts != NULL)};
    shg_dims own = shg_source_shape(source), shape = SHG_DIMS(count);
    if (job.picked == 0 || count < 0 || (starts && frames < 0))
        return shg_fail(ctx, SHG_ERR_ARGUMENT,
                        "source_gather: it needs samples or starts, and counts of 0 or more");
    if (own.count < job.picked || (!samples && own.count == SHG_MAX_DIMS))
        return shg_fail(ctx, SHG_ERR_ARGUMENT,
                        "source_gather: %s has the shape %s, with too few or too many axes",
                        source->file.label, shg_shape_text((int)own.count, own.at).chars);
    if (starts) shape.at[shape.count++] = frames;
    for (int d = job.picked; d < own.count; d++) shape.at[shape.count++] = own.at[d];
    if (!check_entries(&job, count, frames)) return shg_poison(ctx);
    return shg_tensor_filled(ctx, source->file.label, dtype, shape, layout, fill_batch, &job);
}

shg_tensor shg_source_gather(shg_source *source, int64_t count, const int64_t *samples,
                             const int64_t *starts, int64_t frames, shg_dtype dtype,
                             const shg_layout *layout) {
    if (source) shg_note_name(&source->file.ctx->world, "source_gather");
    return shg_source_gather_within(source, count, samples, starts, frames, dtype, layout, 0);
}
