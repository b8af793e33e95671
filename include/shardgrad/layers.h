/* Pooling, interpolation, softmax, normalisation, dropout and the H1 loss, of real tensors.
 *
 * Any axis may be sharded, and nothing is gathered. Each op has derivatives of every order. */
#ifndef SHARDGRAD_LAYERS_H
#define SHARDGRAD_LAYERS_H

#include "shardgrad/types.h"

SHG_BEGIN_DECLS

/* Each list has a value for each axis of the window, or one value for all. */
typedef struct {
    uint64_t size;
    shg_dims stride;  /* default: the window */
    shg_dims padding; /* cells added at both ends, at most half the window; default: none */
} shg_pool_opts;

/* The mean, and the maximum, of each window on the last window.count axes. Padding counts as zero
 * in a mean, and never wins a maximum. NaN does win. At a tie, the first cell takes the gradient.
 */
SHG_API shg_tensor shg_avg_pool(shg_tensor x, shg_dims window, const shg_pool_opts *opts);
SHG_API shg_tensor shg_max_pool(shg_tensor x, shg_dims window, const shg_pool_opts *opts);

typedef enum {
    SHG_NEAREST = 0,   /* result i is cell floor(i * old size / new size) */
    SHG_LINEAR,        /* values lie at the cells' centres, and the grids' outer edges meet */
    SHG_LINEAR_CORNERS /* the grids' first and last points meet: PyTorch's align_corners */
} shg_interpolation;

/* Resamples the last sizes.count axes to these sizes. */
SHG_API shg_tensor shg_interpolate(shg_tensor x, shg_dims sizes, shg_interpolation mode);

/* exp(x) over its sum along axis `dim`, without overflow. */
SHG_API shg_tensor shg_softmax(shg_tensor x, int dim);

typedef struct {
    uint64_t size;
    double eps; /* added to the variance; default: 1e-5 */
} shg_norm_opts;

/* Each norm gives (x - mean) / sqrt(variance + eps) * weight + bias. Either of those two may be
 * SHG_NONE. Here x is (batch, channels, ...), they are (channels), and the statistics are taken for
 * each sample and each of `groups` equal runs of channels. */
SHG_API shg_tensor shg_group_norm(shg_tensor x, int64_t groups, shg_tensor weight, shg_tensor bias,
                                  const shg_norm_opts *opts);
/* The statistics are taken over the last `axes` axes, whose shape `weight` and `bias` have. */
SHG_API shg_tensor shg_layer_norm(shg_tensor x, int axes, shg_tensor weight, shg_tensor bias,
                                  const shg_norm_opts *opts);
/* The same over the axes `dims`, such as SHG_DIMS(1) for the channels of (batch, channels, ...).
 * Axis i of `weight` and `bias` is axis dims[i] of x. */
SHG_API shg_tensor shg_layer_norm_over(shg_tensor x, shg_dims dims, shg_tensor weight,
                                       shg_tensor bias, const shg_norm_opts *opts);

typedef struct {
    uint64_t size;
    double eps;      /* default: 1e-5 */
    double momentum; /* the batch's share in the running statistics; default: 0.1; SHG_ZERO freezes
                        them */
    /* Both or neither, each (channels). Training updates them in place, with the unbiased variance,
     * and once even under shg_recompute(). Evaluation uses them in place of the batch's. Make them
     * with shg_buffer_from(), from zeros and ones, to have them saved with the parameters. */
    shg_tensor running_mean, running_var;
} shg_batch_norm_opts;

/* x is (batch, channels, ...), and the statistics are taken for each channel, over all ranks. */
SHG_API shg_tensor shg_batch_norm(shg_tensor x, shg_tensor weight, shg_tensor bias,
                                  const shg_batch_norm_opts *opts);

/* Zeroes each element with probability `rate`, and divides the rest by 1 - rate. The choice depends
 * only on the key, such as shg_next_key() gives, and the global index. */
SHG_API shg_tensor shg_dropout(shg_tensor x, double rate, uint64_t key);

/* Local. Between these two, dropout changes nothing and batch norm uses its running statistics.
 * They nest, and leave the tape alone: see shg_no_grad_begin(). */
SHG_API void shg_eval_begin(shg_ctx *ctx);
SHG_API void shg_eval_end(shg_ctx *ctx);

typedef struct {
    uint64_t size;
    double spacing[SHG_MAX_DIMS];   /* for each grid axis; default: 1 / its size */
    int32_t periodic[SHG_MAX_DIMS]; /* for each grid axis; default: one-sided at the ends */
} shg_h1_opts;

/* The mean over samples of |x - y| / |y|, where |u|^2 sums the squares of u and of its central
 * differences along each grid axis. Both are (batch, channels, grid...). */
SHG_API shg_tensor shg_relative_h1(shg_tensor x, shg_tensor y, const shg_h1_opts *opts);

SHG_END_DECLS

#endif
