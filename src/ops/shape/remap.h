/* The exchange as a pair of differentiable ops, each the other's VJP. */
#ifndef SHG_OPS_SHAPE_REMAP_H
#define SHG_OPS_SHAPE_REMAP_H

#include "autograd/op.h"
#include "dist/exchange/exchange.h"

/* A tensor placed as `result` whose elements come from `x` by `map`, or are `fill`. Any placement
 * of `x` will do. `order` is the result's; SHG_ORDER_ANY follows `x`. */
shg_tensor shg_remap(shg_tensor x, const shg_sharding *result, const shg_index_map *map,
                     double fill, shg_order order);
/* Adds each element of `y`, shaped as the map's result, into its source, placed as `source`. */
shg_tensor shg_remap_adjoint(shg_tensor y, const shg_sharding *source, const shg_index_map *map,
                             shg_order order);
/* shg_remap() in the order of `x`. It frees the map. */
shg_tensor shg_remap_once(shg_tensor x, const shg_sharding *result, shg_index_map *map,
                          double fill);

/* shg_halo(), with the result's order in memory. */
shg_tensor shg_halo_in_order(shg_tensor x, shg_dims low, shg_dims high, const shg_pad_opts *opts,
                             shg_order order);

#endif
