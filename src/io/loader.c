#include "shardgrad/loader.h"

#include <inttypes.h>
#include <stdlib.h>

#include "io/source/source.h"

struct shg_loader {
    shg_owned owned;
    shg_ctx *ctx;
    shg_loader_opts opts;
    int64_t samples;
    shg_loader_place place;
    int64_t size;    /* of the current batch, which ends at place.taken */
    int64_t order[]; /* this epoch's */
};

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
    if (opts.batch == 0) opts.batch = 1;
    /* Only the size of the cache may differ between ranks. */
    const uint64_t shared[] = {(uint64_t)samples, (uint64_t)opts.batch, opts.seed,
                               opts.in_order != 0, opts.drop_last != 0};
    shg_note_name(&ctx->world, "loader_new");
    shg_note_bytes(&ctx->world, shared, sizeof shared);
    /* A rank without a loader would leave the loop over batches while the others stay in it. */
    if (shg_consensus_wait(&ctx->world) != SHG_OK || !loader) {
        free(loader);
        return NULL;
    }
    loader->owned.destroy = destroy_loader;
    loader->ctx = ctx;
    loader->opts = opts;
    loader->samples = samples;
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

shg_tensor shg_loader_read(shg_loader *loader, shg_source *source, shg_dtype dtype,
                           const shg_layout *layout) {
    if (!loader) return shg_poison(source ? source->file.ctx : NULL);
    shg_ctx *ctx = loader->ctx;
    if (!source) return shg_fail(ctx, SHG_ERR_ARGUMENT, "loader: the source is null");
    if (!shg_check_context(ctx, "loader", "source", source->file.ctx)) return shg_poison(ctx);
    shg_dims shape = shg_source_shape(source);
    if (shape.count == 0 || shape.at[0] != loader->samples)
        return shg_fail(
            ctx, SHG_ERR_ARGUMENT, "loader: %s has the shape %s, but there are %" PRId64 " samples",
            source->file.label, shg_shape_text((int)shape.count, shape.at).chars, loader->samples);
    if (loader->size == 0)
        return shg_fail(ctx, SHG_ERR_USAGE,
                        "loader: there is no batch; call shg_loader_next() first");
    shg_note_name(&ctx->world, "loader_read");
    return shg_source_gather_within(source, loader->size, shg_loader_samples(loader), NULL, 0,
                                    dtype, layout, loader->opts.cache_bytes);
}
