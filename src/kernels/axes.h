/* The axes that reductions and batched products loop over. */
#ifndef SHG_KERNELS_AXES_H
#define SHG_KERNELS_AXES_H

#include "kernels/reduce/kernel.h"
#include "kernels/shared.h"

enum { SHG_LOOP_BLOCKS = 4 };

/* Nested loops, the innermost last, that step through several blocks at once. Zeroed, it runs once.
 * The extra axis is for the two parts of complex numbers. */
typedef struct {
    int ndim;
    int64_t shape[SHG_MAX_DIMS + 1];
    int64_t strides[SHG_LOOP_BLOCKS][SHG_MAX_DIMS + 1];
} shg_loops;

SHG_SHARED int64_t shg_loops_count(const shg_loops *loops) {
    int64_t count = 1;
    for (int d = 0; d < loops->ndim; d++) count *= loops->shape[d];
    return count;
}

/* Adds to at[i], for the first `count` blocks, the offset of pass number `index`. */
SHG_SHARED void shg_loops_locate(const shg_loops *loops, int64_t index, int count, int64_t *at) {
    for (int d = loops->ndim - 1; d >= 0; d--) {
        int64_t size = loops->shape[d], rest = 0;
        if (d > 0 && index >= size)
            rest = index >> 32 ? index / size : (uint32_t)index / (uint32_t)size;
        for (int i = 0; i < count; i++) at[i] += (index - rest * size) * loops->strides[i][d];
        index = rest;
    }
}

/* Adds axis `dim` of the blocks, with the size that the first has, as the innermost loop. */
static inline void shg_loops_add(shg_loops *loops, const shg_block *blocks, int count, int dim) {
    loops->shape[loops->ndim] = blocks[0].shape[dim];
    for (int i = 0; i < count; i++) loops->strides[i][loops->ndim] = blocks[i].strides[dim];
    loops->ndim++;
}

/* Loops over the elements of blocks of one shape, innermost along the first's smallest stride. */
static inline shg_loops shg_loops_over(const shg_block *blocks, int count) {
    shg_block simple[SHG_LOOP_BLOCKS];
    shg_loops loops;
    memset(&loops, 0, sizeof loops);
    memcpy(simple, blocks, (size_t)count * sizeof *blocks);
    shg_blocks_simplify(simple, count);
    for (int d = 0; d < simple->ndim; d++) shg_loops_add(&loops, simple, count, d);
    return loops;
}

/* A reduction of real numbers or integers. Block 0 of each loop is the input, and 1 the output. */
typedef struct {
    shg_dtype dtype;
    shg_loops kept, reduced; /* each has an axis at least */
} shg_reduction;

SHG_BEGIN_DECLS

/* For the blocks of shg_kernel_reduce. */
void shg_plan_reduction(shg_reduction *plan, const shg_block *blocks);

SHG_END_DECLS

#endif
