/* Between tensors and each rank's own block of host memory. `op` names the call in messages. */
#ifndef SHG_OPS_DATA_HOST_BLOCKS_H
#define SHG_OPS_DATA_HOST_BLOCKS_H

#include "autograd/op.h"

shg_tensor shg_from_host(shg_ctx *ctx, const char *op, const shg_layout *layout,
                         const shg_block *block);
/* Zeros with the type and split of the blocks, whose own values may be unset. */
shg_tensor shg_zeros_like_host(shg_ctx *ctx, const char *op, const shg_layout *layout,
                               const shg_block *block);
/* Writes a tensor of that type and split into the blocks, on every rank or on none. */
void shg_store_in_host(shg_ctx *ctx, const shg_block *block, shg_tensor x);

#endif
