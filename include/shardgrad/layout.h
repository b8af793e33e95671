/* Layouts say where a tensor's numbers are kept. They never change what an op computes.
 *
 * A layout belongs to its context and never changes. A null layout replicates on every rank.
 * A call that fails gives a layout that is an error to use, and never null. */
#ifndef SHARDGRAD_LAYOUT_H
#define SHARDGRAD_LAYOUT_H

#include "shardgrad/types.h"

SHG_BEGIN_DECLS

typedef struct shg_layout shg_layout;

enum {
    SHG_REPLICATE = 100, /* each rank along the mesh axis holds the same numbers */
    SHG_PARTIAL = 101    /* the tensor is the sum of what they hold */
};

/* Gives each mesh axis, in order, the tensor axis that it splits, SHG_REPLICATE or SHG_PARTIAL.
 * Mesh axes left out replicate. Several may split one tensor axis, the earliest most coarsely.
 * Shards are as even as they can be, the larger ones first. */
SHG_API const shg_layout *shg_split(shg_ctx *ctx, shg_dims placements);
/* `layout` with the given shard sizes on tensor axis `dim`, named as in shg_split(). There is one
 * size for each shard, and it may be zero. */
SHG_API const shg_layout *shg_with_sizes(const shg_layout *layout, int dim, const int64_t *sizes,
                                         int count);
/* Local. The layout of `x`, shard sizes included. */
SHG_API const shg_layout *shg_layout_of(shg_tensor x);
/* Local. What each mesh axis does to `x`, as shg_split() takes it. An axis of one rank replicates.
 */
SHG_API shg_dims shg_placements(shg_tensor x);

/* The same global tensor in another layout. Differentiable. */
SHG_API shg_tensor shg_redistribute(shg_tensor x, const shg_layout *layout);

SHG_END_DECLS

#endif
