/* Arithmetic on strided blocks. Nothing here reads their data. */
#ifndef SHG_BASE_BLOCK_H
#define SHG_BASE_BLOCK_H

#include "base/dtype.h"
#include "base/util.h"

SHG_BEGIN_DECLS

/* The order in memory that an op needs of an input, or gives an output. */
typedef enum {
    SHG_ORDER_DENSE = 0, /* row-major, no gaps */
    SHG_ORDER_ANY,       /* input: any strides; output: the axis order of the largest input */
    SHG_ORDER_PLANES,    /* (batch, channel, grid...) with a dense grid and any first two strides;
                            an output's channel stride is padded to spread over the cache's sets */
    SHG_ORDER_CHANNELS_LAST /* dense, with axis 1 innermost */
} shg_order;

static inline int64_t shg_product(const int64_t *sizes, int count) {
    int64_t product = 1;
    for (int d = 0; d < count; d++) product *= sizes[d];
    return product;
}

static inline int64_t shg_block_count(const shg_block *block) {
    return shg_product(block->shape, block->ndim);
}

/* A row-major block over `data`, at global offset zero. */
shg_block shg_dense_block(void *data, shg_dtype dtype, int ndim, const int64_t *shape);
/* Sets the strides for `order`, and returns the number of elements that they span. */
int64_t shg_block_set_order(shg_block *block, shg_order order);
/* The same, with the axes nested as in `model`, which has as many. */
int64_t shg_block_set_order_like(shg_block *block, const shg_block *model);
bool shg_block_has_order(const shg_block *block, shg_order order);
/* Lists the axes from the largest stride to the smallest. Ties keep their order. */
void shg_block_sort_axes(const shg_block *block, int *axes);
/* Sets the strides with which `view` lists the elements of `block` in the same row-major order.
 * False if there are none, so that a reshape must copy. */
bool shg_block_reshape(shg_block *view, const shg_block *block);

/* Elements start, start + step, ... of one axis. The step may be zero or negative. */
void shg_block_narrow(shg_block *block, int dim, int64_t start, int64_t count, int64_t step);
/* `block` with the shape of `model`, by NumPy's rule. */
shg_block shg_block_broadcast(const shg_block *block, const shg_block *model);
/* Rewrites blocks of one shape with as few axes as visit the same elements together: at least one,
 * sorted by the first block's strides, smallest last. Offsets lose their meaning. */
void shg_blocks_simplify(shg_block *blocks, int count);

SHG_END_DECLS

#endif
