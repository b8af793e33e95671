/* Truncated transforms along one axis: by sines and cosines, or by Legendre functions.
 *
 * Each is a product with a real basis, in which a rank uses only its own points. Blocks are real
 * and of one type, and a complex number's two parts are an axis. */
#ifndef SHG_KERNELS_HARMONICS_KERNEL_H
#define SHG_KERNELS_HARMONICS_KERNEL_H

#include "device/device.h"

SHG_BEGIN_DECLS

/* With the Fourier basis, the field is (batch, channels, grid...) in SHG_ORDER_CHANNELS_LAST, and
 * the coefficients are dense and (modes, batch, the grid's other axes..., 2, channels).
 *
 *     basis[2 f, p] = w cos(2 pi f p / points),    basis[2 f + 1, p] = -w sin(2 pi f p / points)
 *
 * w is 1, or with `inverse` the weight that an inverse real FFT gives to f; and 0 above points / 2.
 *
 * With the others, the field is (orders, ..., latitudes, 2, channels) and the coefficients are
 * (orders, ..., degrees, 2, channels). Both are dense, and hold all the orders. For order m,
 *
 *     basis[l, p] = scale w P(l, m, latitude p)
 *
 * where w is the latitude's quadrature weight, or with `inverse` 1. */
typedef enum { SHG_BASIS_FOURIER, SHG_BASIS_GAUSS, SHG_BASIS_EQUIANGULAR } shg_basis_kind;

typedef struct {
    int32_t kind, dim; /* a shg_basis_kind, and the field's axis */
    int32_t inverse, south_to_north;
    int64_t points; /* on the whole axis; the field's offset places it among them */
    double scale;
} shg_basis;

/* Blocks: coefficients, field. shg_basis. The basis times the field. */
extern const shg_kernel shg_kernel_analysis;
/* Blocks: field, coefficients. shg_basis. Its adjoint. It reads no degree below its order. */
extern const shg_kernel shg_kernel_synthesis;

/* Either kind of transform, as the back ends see it. For each order, the field is dense and (outer,
 * points, inner, width). A line is one (outer, inner) pair. Term t of line i of order m starts at
 *
 *     m order_step + i line_step + (t / parts) term_step + (t % parts) width */
typedef struct {
    int64_t orders, outer, points, inner, width, first_point;
    int64_t terms, parts, order_step, line_step, term_step;
} shg_transform_shape;

shg_transform_shape shg_transform_shape_of(const shg_block *field, const shg_block *coefficients,
                                           const shg_basis *basis);

SHG_END_DECLS

#endif
