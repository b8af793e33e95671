#include "kernels/axes.h"

static void add_axis(shg_loops *loops, int64_t size, int64_t in_stride, int64_t out_stride) {
    int d = loops->ndim;
    bool nests = d > 0 && loops->strides[0][d - 1] == size * in_stride &&
                 loops->strides[1][d - 1] == size * out_stride;
    if (nests)
        size *= loops->shape[--d];
    else
        loops->ndim++;
    loops->shape[d] = size;
    loops->strides[0][d] = in_stride;
    loops->strides[1][d] = out_stride;
}

void shg_plan_reduction(shg_reduction *plan, const shg_block *blocks) {
    shg_block pair[2] = {blocks[1], shg_block_broadcast(&blocks[0], &blocks[1])};
    bool empty = shg_block_count(&blocks[1]) == 0;
    if (empty) pair[0] = pair[1] = blocks[0];
    shg_blocks_simplify(pair, 2);
    int64_t parts = shg_is_complex(blocks->dtype) ? 2 : 1;
    plan->dtype = parts == 2 ? shg_real_dtype(blocks->dtype) : blocks->dtype;
    plan->kept.ndim = plan->reduced.ndim = 0;
    for (int d = 0; d < pair->ndim; d++)
        add_axis(pair[1].strides[d] ? &plan->kept : &plan->reduced, pair->shape[d],
                 pair[0].strides[d] * parts, pair[1].strides[d] * parts);
    if (parts == 2) add_axis(&plan->kept, 2, 1, 1);
    if (plan->kept.ndim == 0) add_axis(&plan->kept, 1, 0, 0);
    if (plan->reduced.ndim == 0) add_axis(&plan->reduced, empty ? 0 : 1, 0, 0);
}
