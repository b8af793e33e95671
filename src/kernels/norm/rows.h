/* Layer norm and softmax along the dense rows of a tile that is in cache, forward and backward.
 * None touches memory outside its arrays. */
#ifndef SHG_KERNELS_NORM_ROWS_H
#define SHG_KERNELS_NORM_ROWS_H

#include "kernels/cpu/real.h"

/* Pitches count numbers. `out` may be `x` or `grad`. */
typedef struct {
    int64_t rows, columns;
    shg_real_t *out;
    const shg_real_t *x, *grad; /* `grad` is for the backward routines */
    int64_t out_pitch, x_pitch, grad_pitch;

    /* For layer norm, whose rows have at most SHG_LAYER_NORM_LENGTH columns. Each pointer is to one
     * row, or is null. */
    double eps;
    const shg_real_t *weight, *bias;
    shg_real_t *weight_grad, *bias_grad; /* backward adds to them, once for each 16 rows or fewer */
} shg_norm_rows;

typedef void shg_norm_rows_fn(const shg_norm_rows *tile);

/* out = (x - mean) / sqrt(variance + eps) * weight + bias. */
#define shg_layer_norm_rows SHG_THIS_REAL(shg_layer_norm_rows)
/* out is the gradient of x, whose statistics are computed again. */
#define shg_layer_norm_backward_rows SHG_THIS_REAL(shg_layer_norm_backward_rows)
#define shg_softmax_rows SHG_THIS_REAL(shg_softmax_rows)
/* x is the softmax's result, and out is the gradient of its input. */
#define shg_softmax_backward_rows SHG_THIS_REAL(shg_softmax_backward_rows)
shg_norm_rows_fn shg_layer_norm_rows, shg_layer_norm_backward_rows, shg_softmax_rows,
    shg_softmax_backward_rows;

#endif
