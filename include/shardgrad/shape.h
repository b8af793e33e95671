/* Ops that rearrange elements. Each works on sharded axes, and is differentiable. */
#ifndef SHARDGRAD_SHAPE_H
#define SHARDGRAD_SHAPE_H

#include "shardgrad/types.h"

SHG_BEGIN_DECLS

/* One size may be -1, to take what is left. */
SHG_API shg_tensor shg_reshape(shg_tensor x, shg_dims shape);
/* Inserts, or removes, an axis of size 1. */
SHG_API shg_tensor shg_unsqueeze(shg_tensor x, int dim);
SHG_API shg_tensor shg_squeeze(shg_tensor x, int dim);
/* Axis i of the result is axis dims[i] of `x`. */
SHG_API shg_tensor shg_permute(shg_tensor x, shg_dims dims);
SHG_API shg_tensor shg_transpose(shg_tensor x, int dim_a, int dim_b);
/* Broadcasts to `shape`, in which -1 keeps an axis's size. */
SHG_API shg_tensor shg_expand(shg_tensor x, shg_dims shape);

/* Python's x[start:stop:step] on one axis, with a positive step. */
SHG_API shg_tensor shg_slice(shg_tensor x, int dim, int64_t start, int64_t stop, int64_t step);
SHG_API shg_tensor shg_flip(shg_tensor x, shg_dims dims);
/* Moves elements toward higher indices by shifts[i] on axis dims[i], wrapping around. */
SHG_API shg_tensor shg_roll(shg_tensor x, shg_dims shifts, shg_dims dims);

/* Joins tensors along an axis that they have, or along a new one. */
SHG_API shg_tensor shg_cat(const shg_tensor *xs, int count, int dim);
SHG_API shg_tensor shg_stack(const shg_tensor *xs, int count, int dim);

/* An option that lists edges has one for each axis, and those left out are constant. This gives up
 * to three axes the same one: `.edges = SHG_EDGES(SHG_EDGE_PERIODIC)`. */
#define SHG_EDGES(edge)                                                                            \
    { (edge), (edge), (edge) }

typedef struct {
    uint64_t size;
    shg_edge edges[SHG_MAX_DIMS]; /* one for each width given; default: constant */
    double value;                 /* the constant */
} shg_pad_opts;

/* Adds low[i] and high[i] cells at the ends of each of the last low.count axes. The new cells join
 * the first and last shards, so no existing cell moves. */
SHG_API shg_tensor shg_pad(shg_tensor x, shg_dims low, shg_dims high, const shg_pad_opts *opts);

SHG_END_DECLS

#endif
