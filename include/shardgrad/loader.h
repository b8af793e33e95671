/* Batches of samples from files. The order depends only on the seed and the epoch, not the split.
 *
 *     shg_loader *loader = shg_loader_new(ctx, samples, SHG_OPTS(shg_loader_opts, .batch = 20));
 *     for (int epoch = 0; epoch < epochs; epoch++)
 *         while (shg_loader_next(loader)) {
 *             shg_step_begin(ctx);
 *             shg_tensor x = shg_loader_read(loader, inputs, SHG_F32, split);
 *             shg_tensor y = shg_loader_read(loader, targets, SHG_F32, split);
 *             ...
 */
#ifndef SHARDGRAD_LOADER_H
#define SHARDGRAD_LOADER_H

#include "shardgrad/io.h"

SHG_BEGIN_DECLS

typedef struct shg_loader shg_loader;

typedef struct {
    uint64_t size;
    int64_t batch; /* samples in a batch; default: 1 */
    uint64_t seed;
    /* A rank keeps its part of a source in host memory if it takes at most this many bytes, and
     * otherwise reads each batch from the file. Default: an eighth of its share of the memory,
     * and at most 64 MiB where the file keeps each sample apart. */
    int64_t cache_bytes;
    int32_t in_order;  /* do not shuffle */
    int32_t drop_last; /* leave out an epoch's last batch if it is short */
} shg_loader_opts;

/* Deals out the sample numbers below `samples`. Null after a failure. */
SHG_API shg_loader *shg_loader_new(shg_ctx *ctx, int64_t samples, const shg_loader_opts *opts);
/* Local. */
SHG_API void shg_loader_free(shg_loader *loader);

/* Local. Moves to the next batch and returns its size. At the end of an epoch it returns 0, and the
 * next call starts the next epoch. */
SHG_API int64_t shg_loader_next(shg_loader *loader);
/* Local. The current batch's sample numbers, which last until the loader moves. */
SHG_API const int64_t *shg_loader_samples(const shg_loader *loader);
/* The current batch of a source whose axis 0 has the loader's number of samples. */
SHG_API shg_tensor shg_loader_read(shg_loader *loader, shg_source *source, shg_dtype dtype,
                                   const shg_layout *layout);

typedef struct {
    int64_t epoch; /* epochs ended */
    int64_t taken; /* samples of this epoch handed out, the current batch included */
} shg_loader_place;

/* Local. Where the loader is, for a checkpoint. After seeking there, a loader with the same seed
 * goes on with the next batch. */
SHG_API shg_loader_place shg_loader_tell(const shg_loader *loader);
SHG_API shg_status shg_loader_seek(shg_loader *loader, shg_loader_place place);

SHG_END_DECLS

#endif
