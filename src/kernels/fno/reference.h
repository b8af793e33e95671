/* The kernels of kernels/fno/kernel.h in plain loops, with sums in double precision. They serve
 * float64, and are what the tuned kernels are tested against. */
#ifndef SHG_KERNELS_FNO_REFERENCE_H
#define SHG_KERNELS_FNO_REFERENCE_H

#include "kernels/fno/kernel.h"

SHG_BEGIN_DECLS

shg_kernel_fn shg_reference_analyse, shg_reference_block, shg_reference_block_grad,
    shg_reference_head, shg_reference_head_grad, shg_reference_mix;

/* The number of grid points in one sample of a field. */
static inline int64_t shg_field_points(const shg_block *field) {
    return shg_product(field->shape + 2, field->ndim - 2);
}

/* Where point `at` of `corner`, counting through all samples, lies among the points of `field`. */
static inline int64_t shg_corner_point(const shg_block *corner, const shg_block *field,
                                       int64_t at) {
    int64_t point = 0, span = 1;
    for (int d = field->ndim - 1; d >= 2; d--) {
        point += at % corner->shape[d] * span;
        at /= corner->shape[d];
        span *= field->shape[d];
    }
    return point + at * span;
}

/* A mix's sizes, and the strides of its operands in whole rows of modes. */
typedef struct {
    int64_t rows, columns, depth, modes;
    int64_t a_row, a_depth, b_depth, b_column;
} shg_mix_shape;

static inline shg_mix_shape shg_mix_shape_of(const shg_block *blocks, shg_mix_form form) {
    int64_t rows = blocks[0].shape[0], columns = blocks[0].shape[1];
    int64_t depth = blocks[1].shape[form == SHG_MIX_AHB ? 0 : 1];
    shg_mix_shape shape = {rows, columns, depth, shg_field_points(blocks), depth, 1, columns, 1};
    if (form == SHG_MIX_AHB) shape.a_row = 1, shape.a_depth = rows;
    if (form == SHG_MIX_ABH) shape.b_depth = 1, shape.b_column = depth;
    return shape;
}

SHG_END_DECLS

#endif
