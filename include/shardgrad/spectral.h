/* The layers of a Fourier neural operator. Fields are real, and shaped (batch, channels, grid...).
 *
 * Results keep the field's split over the batch and the grid, and lie in memory with their channels
 * innermost. All are differentiable, to any order. */
#ifndef SHARDGRAD_SPECTRAL_H
#define SHARDGRAD_SPECTRAL_H

#include "shardgrad/layout.h"

SHG_BEGIN_DECLS

/* Mixes the channels at each point of a grid of any number of axes: a linear layer, or a 1 x 1
 * convolution. `weight` is (out, in), and `bias` is (out) or SHG_NONE. */
SHG_API shg_tensor shg_pointwise(shg_tensor x, shg_tensor weight, shg_tensor bias);

/* Mixes the channels of each low Fourier mode of a grid of 1 to 3 axes, and drops the other modes.
 * `weight` is complex, and (in, out, modes...). Its last axis holds the frequencies 0, 1, 2...; the
 * others are in FFT order, as 0, 1, 2, -2, -1. Modes that the grid lacks are left out.
 *
 * Only the kept modes cross ranks. Split `weight` on its mode axes to share out their mixing. */
SHG_API shg_tensor shg_spectral_conv(shg_tensor x, shg_tensor weight);
/* The same along the one axis `dim` of a grid of 1 to 5 axes, as in the factorised FNO. `weight` is
 * complex and (in, out, modes), for the frequencies 0, 1, 2... */
SHG_API shg_tensor shg_spectral_conv_along(shg_tensor x, shg_tensor weight, int dim);

/* What a block does to `x` first, in this order. Each costs less here than as an op of its own. */
typedef struct {
    uint64_t size;
    shg_tensor lift_weight, lift_bias; /* shg_pointwise(), if there is a weight */
    shg_dims padding;                  /* zeros to add at the high end of each grid axis */
    int32_t gelu;                      /* shg_gelu(): the activation of the block before */
    int32_t reserved;
} shg_fno_block_opts;

/* shg_spectral_conv(x, spectral) + shg_pointwise(x, weight, bias), fused. The backward pass keeps
 * no field but `x`, so leave the activation to the next block's options. */
SHG_API shg_tensor shg_fno_block(shg_tensor x, shg_tensor spectral, shg_tensor weight,
                                 shg_tensor bias, const shg_fno_block_opts *opts);

typedef struct {
    uint64_t size;
    shg_dims padding; /* points to drop first from the high end of each grid axis */
} shg_fno_head_opts;

/* shg_pointwise(), shg_gelu() and shg_pointwise(), fused. The hidden field is never stored. */
SHG_API shg_tensor shg_fno_head(shg_tensor x, shg_tensor hidden_weight, shg_tensor hidden_bias,
                                shg_tensor out_weight, shg_tensor out_bias,
                                const shg_fno_head_opts *opts);

/* Local. The placements of `layout`, with shard sizes for the grid of `shape` that become even when
 * a block adds `padding`. With other sizes no point moves either, but the last shards take all of
 * the zeros. */
SHG_API const shg_layout *shg_split_for_padding(shg_ctx *ctx, const shg_layout *layout,
                                                shg_dims shape, shg_dims padding);

SHG_END_DECLS

#endif
