/* The kernels of the spectral convolution and the FNO.
 *
 * A "field" is a real block (batch, channels, grid...) in SHG_ORDER_CHANNELS_LAST. "Modes" are a
 * dense complex block (batch, channels, modes...) of the same precision, with all the modes of 1 to
 * 3 axes. Weights and biases are dense. Outputs are overwritten, with zeros where a sum is empty.
 * tests/support/fno_reference.c says what each kernel computes, in plain loops. */
#ifndef SHG_KERNELS_FNO_KERNEL_H
#define SHG_KERNELS_FNO_KERNEL_H

#include "device/device.h"
#include "kernels/shared.h"

SHG_BEGIN_DECLS

enum { SHG_MAX_GRID = 3 };

typedef struct {
    int64_t grid[SHG_MAX_GRID]; /* the global sizes; a field's offsets place it among them */
    bool inverse;               /* weigh the modes as an inverse real transform does */
    bool gelu;                  /* read gelu(x) in place of the field x */
} shg_spectral_params;

/* The frequency in `slot` of a mode axis of `slots`. `last` marks the last axis. */
SHG_SHARED int64_t shg_mode_frequency(int64_t slot, int64_t slots, bool last) {
    return last || slot < (slots + 1) / 2 ? slot : slot - slots;
}

/* The weight of frequency `f` on an axis of `n` points: 0 if the axis lacks it. */
SHG_SHARED double shg_mode_weight(int64_t f, int64_t n, bool last, bool inverse) {
    if (f < -(n / 2) || f > (last ? n : n - 1) / 2) return 0;
    if (!inverse) return 1;
    return (last && f != 0 && 2 * f != n ? 2.0 : 1.0) / (double)n;
}

/* Below, basis[k, p] is the product over the axes of weight * exp(-2 pi i f p / n), for mode k and
 * the point with global index p. `a` is x or gelu(x). */

/* Blocks: modes, x. shg_spectral_params.
 *     modes[b, c, k] = sum over this block's p of basis[k, p] a[b, c, p] */
extern const shg_kernel shg_kernel_truncated_dft;

/* Blocks: y, modes, x, weight (out, in), bias (out). shg_spectral_params.
 *     y[b, o, p] = sum over k of Re(conj(basis[k, p]) modes[b, o, k]) + (weight a)[b, o, p] +
 * bias[o] The modes, x with the weight, and the bias may each be absent, with an ndim of 0. Without
 * modes, the fields have any number of grid axes. */
extern const shg_kernel shg_kernel_block;

/* Blocks: gx, gweight, gbias, gy, modes, x, weight. shg_spectral_params.
 *     gx = (the modes' sum, as above, + weight^T gy) da/dx
 *     gweight[o, i] = sum over b and p of gy[b, o, p] a[b, i, p], and gbias[o] that of gy[b, o, p]
 * Any output may be absent, as may the modes. The modes and the weight are absent if gx is. */
extern const shg_kernel shg_kernel_block_grad;

/* Blocks: y, x, w1 (hidden, in), b1 (hidden), w2 (out, hidden), b2 (out). No parameters.
 *     y = w2 gelu(w1 x + b1) + b2
 * The fields have up to 3 grid axes. y's may be shorter than x's, and then y covers the low corner
 * of x. Either bias may be absent. */
extern const shg_kernel shg_kernel_head;

/* Blocks: gx, gw1, gb1, gw2, gb2, gy, x, w1, b1, w2. No parameters. The head's gradients; gx is
 * zero outside gy's corner. Only b1 may be absent. */
extern const shg_kernel shg_kernel_head_grad;

/* Blocks: out (rows, columns, modes...), a, b; all dense, complex and with the same modes, which
 * may be any part of the whole. It takes one matrix product for each mode. */
extern const shg_kernel shg_kernel_mix;
typedef enum {
    SHG_MIX_AB,  /* a (rows, k) times b (k, columns) */
    SHG_MIX_ABH, /* a (rows, k) times the conjugate transpose of b (columns, k) */
    SHG_MIX_AHB  /* the conjugate transpose of a (k, rows), times b (k, columns) */
} shg_mix_form;
typedef struct {
    shg_mix_form form;
} shg_mix_params;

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
