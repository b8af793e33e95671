/* Choosing rows of an axis, and adding into them. Each op is the VJP of its twin.
 *
 * The axis may be sharded or not, and so may the index. Only the rows asked for cross ranks. */
#ifndef SHARDGRAD_INDEX_H
#define SHARDGRAD_INDEX_H

#include "shardgrad/types.h"

SHG_BEGIN_DECLS

/* Row i of the result is row index[i] of `x`, on axis `dim`. `index` is int64, with one axis and
 * values from 0 up to the axis's size. The result is split as `index` is, and otherwise as the
 * other axes of `x` are. */
SHG_API shg_tensor shg_index_select(shg_tensor x, int dim, shg_tensor index);
/* `x` with row i of `source` added to row index[i]. Repeats add up, in the same order each run. */
SHG_API shg_tensor shg_index_add(shg_tensor x, int dim, shg_tensor index, shg_tensor source);

/* One row of `x`, without the axis `dim`. A negative index counts from the end. */
SHG_API shg_tensor shg_select(shg_tensor x, int dim, int64_t index);
/* Zeros with the shape and split of `like`, but for `row` at that index. */
SHG_API shg_tensor shg_select_backward(shg_tensor row, shg_tensor like, int dim, int64_t index);

SHG_END_DECLS

#endif
