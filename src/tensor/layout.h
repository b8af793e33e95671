/* What the rest of this layer needs of layouts. */
#ifndef SHG_TENSOR_LAYOUT_H
#define SHG_TENSOR_LAYOUT_H

#include "tensor/context.h"

/* Collective. The placement in which each rank's block has its own `local_shape`. */
bool shg_place_blocks(shg_ctx *ctx, const char *name, shg_dims local_shape,
                      const shg_layout *layout, shg_sharding *sharding);
/* Frees the partitions that nothing uses, once there are many. The tape must be empty. */
void shg_collect_partitions(shg_ctx *ctx);

#endif
