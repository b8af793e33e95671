/* Ghost cells, for your own stencils and scatters.
 *
 * A tensor with ghosts is the ranks' padded blocks laid end to end, so its shape depends on the
 * split. Every block gets its ghosts, an empty one too. Widths are for the last low.count axes, and
 * may exceed a shard. All four ops are differentiable. */
#ifndef SHARDGRAD_HALO_H
#define SHARDGRAD_HALO_H

#include "shardgrad/shape.h"

SHG_BEGIN_DECLS

/* Surrounds each block with copies of its neighbours' cells, corners included. With SHG_EDGE_NONE,
 * ghosts that would lie beyond the ends of the axis are left out. */
SHG_API shg_tensor shg_halo(shg_tensor x, shg_dims low, shg_dims high, const shg_pad_opts *opts);
/* The adjoint of shg_halo(): adds each ghost into the cell that it stands for, and drops it. The
 * result has the shape and split of `like`, the tensor whose ghosts these are. */
SHG_API shg_tensor shg_fold(shg_tensor ghosted, shg_tensor like, shg_dims low, shg_dims high,
                            const shg_pad_opts *opts);

/* Surrounds each block with zeros, and takes them away again. Neither communicates. */
SHG_API shg_tensor shg_add_ghosts(shg_tensor x, shg_dims low, shg_dims high);
SHG_API shg_tensor shg_crop_ghosts(shg_tensor ghosted, shg_dims low, shg_dims high);

SHG_END_DECLS

#endif
