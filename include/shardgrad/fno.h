/* A Fourier neural operator (Li et al., arXiv 2010.08895), built from the ops of spectral.h.
 *
 * It lifts the input to `width` channels, applies `layers` blocks with GELU between them, and ends
 * with a head of one hidden layer. Its parameters, with N from 0, are:
 *
 *     lift.w    (width, in_channels)      lift.b    (width)
 *     skipN.w   (width, width)            skipN.b   (width)
 *     spectralN (width, width, 2 modes[0], ..., modes[last]), complex, split over all ranks
 *     hidden.w  (hidden, width)           hidden.b  (hidden)
 *     out.w     (out_channels, hidden)    out.b     (out_channels)
 *
 * Both parts of a spectral weight start uniform in [0, 1 / width^2), and the rest as in PyTorch.
 *
 * SHG_FNO_GATED is the default model of the neuraloperator package. Its lift has a hidden layer, so
 * lift.w is (width, lift_hidden). Each block then gives mlp(gelu(block(x))) + gate * x, where the
 * last has no such GELU. It adds these parameters:
 *
 *     lift_hidden.w (lift_hidden, in_channels)    lift_hidden.b (lift_hidden)
 *     mlp_hiddenN.w (mlp_hidden, width)           mlp_hiddenN.b (mlp_hidden)
 *     mlp_outN.w    (width, mlp_hidden)           mlp_outN.b    (width)
 *     gateN         (width), which starts as ones */
#ifndef SHARDGRAD_FNO_H
#define SHARDGRAD_FNO_H

#include "shardgrad/params.h"

SHG_BEGIN_DECLS

typedef struct shg_fno shg_fno;

typedef enum { SHG_FNO_PAPER = 0, SHG_FNO_GATED } shg_fno_block_kind;

typedef struct {
    uint64_t size;
    /* A count for each of the 1 to 3 grid axes. m keeps the frequencies -m to m - 1, and on the
     * last axis 0 to m - 1. There is no default. */
    shg_dims modes;
    int64_t in_channels, out_channels; /* default: 1 */
    int64_t width;                     /* default: 32 */
    int64_t layers;                    /* default: 4 */
    int64_t hidden;                    /* default: 128 */
    /* For a domain that is not periodic. After the lift, an axis of n points gets n * padding
     * zeros, rounded down, at its high end. They are dropped before the head. 0.125 is usual.
     * SHG_FNO_GATED adds that many, rounded to the nearest, at both ends. */
    double padding;
    const char *prefix; /* starts each parameter's name, so that models can share a set */
    shg_dtype dtype;    /* SHG_F32 or SHG_F64 */
    shg_fno_block_kind block;
    int64_t lift_hidden, mlp_hidden; /* for SHG_FNO_GATED; defaults: 2 width, and half the width */
    /* For SHG_FNO_GATED with weights from neuraloperator 2.0: 1 moves the modes as that release
     * does on odd grids. An export's metadata has the value; docs/neuraloperator.md has its bits.
     */
    int32_t neuraloperator;
    int32_t reserved;
} shg_fno_opts;

/* Makes a model, and adds its parameters to `params`. Null after a failure. */
SHG_API shg_fno *shg_fno_new(shg_params *params, const shg_fno_opts *opts);
/* Local. Frees the model. Its parameters stay in their set. */
SHG_API void shg_fno_free(shg_fno *fno);

/* (batch, in_channels, grid...) to (batch, out_channels, grid...), at any resolution. The result
 * is split as `x` is. */
SHG_API shg_tensor shg_fno_apply(const shg_fno *fno, shg_tensor x);

/* Local. `layout` with the shard sizes that give each rank an equal share of the padded grid, for
 * inputs and targets of `shape`, whose last axes are the grid. */
SHG_API const shg_layout *shg_fno_layout(const shg_fno *fno, const shg_layout *layout,
                                         shg_dims shape);

SHG_END_DECLS

#endif
