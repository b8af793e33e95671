/* The arithmetic of sums of squares, which the CPU and CUDA share. */
#ifndef SHG_KERNELS_LOSS_SQUARES_H
#define SHG_KERNELS_LOSS_SQUARES_H

#include "kernels/axes.h"
#include "kernels/loss/kernel.h"

/* The square of a number within this factor of 1, or of any other once it is scaled by the second,
 * is far from both ends of a double's range. */
#define SHG_ORDINARY_SIZE 0x1p450
#define SHG_SQUARES_SCALE 0x1p600

SHG_SHARED void shg_add_square(double *sums, double x) {
    if (fabs(x) > SHG_ORDINARY_SIZE)
        sums[SHG_SQUARES_LARGE] += (x / SHG_SQUARES_SCALE) * (x / SHG_SQUARES_SCALE);
    else if (fabs(x) < 1 / SHG_ORDINARY_SIZE)
        sums[SHG_SQUARES_SMALL] += (x * SHG_SQUARES_SCALE) * (x * SHG_SQUARES_SCALE);
    else
        sums[SHG_SQUARES_ORDINARY] += x * x;
}

SHG_SHARED double shg_root_of_squares(const double *sums) {
    double ordinary = sqrt(sums[SHG_SQUARES_ORDINARY]);
    if (isnan(ordinary)) return ordinary; /* hypot() would let an infinity hide it */
    return hypot(hypot(sqrt(sums[SHG_SQUARES_LARGE]) * SHG_SQUARES_SCALE, ordinary),
                 sqrt(sums[SHG_SQUARES_SMALL]) / SHG_SQUARES_SCALE);
}

/* Loops over the real numbers of one sample of `x`, with strides that count real numbers. */
static inline shg_loops shg_sample_loops(const shg_block *x) {
    shg_block sample = *x;
    sample.shape[0] = 1;
    shg_loops loops = shg_loops_over(&sample, 1);
    if (!shg_is_complex(x->dtype)) return loops;
    for (int d = 0; d < loops.ndim; d++) loops.strides[0][d] *= 2;
    bool dense = loops.strides[0][loops.ndim - 1] == 2;
    if (!dense) loops.shape[loops.ndim++] = 1;
    loops.shape[loops.ndim - 1] *= 2;
    loops.strides[0][loops.ndim - 1] = 1;
    return loops;
}

static inline int64_t shg_sample_stride(const shg_block *x) {
    return x->strides[0] * (shg_is_complex(x->dtype) ? 2 : 1);
}

#endif
