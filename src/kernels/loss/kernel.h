/* Each sample's 2-norm, with no overflow or underflow on the way to it.
 *
 * As in Blue's algorithm (1978), a sum of squares is three doubles: one for numbers of ordinary
 * size, and one each for very large and very small ones, which are scaled before they are squared.
 * Such sums can be added, across ranks too, before the root is taken. */
#ifndef SHG_KERNELS_LOSS_KERNEL_H
#define SHG_KERNELS_LOSS_KERNEL_H

#include "device/device.h"

SHG_BEGIN_DECLS

enum { SHG_SQUARES_ORDINARY, SHG_SQUARES_LARGE, SHG_SQUARES_SMALL, SHG_SQUARES_COUNT };

/* Blocks: sums (samples, SHG_SQUARES_COUNT), dense float64; x (samples, ...), real or complex, with
 * any strides. No parameters. */
extern const shg_kernel shg_kernel_squares;

/* Blocks: norms (samples), and sums as above; both dense float64. No parameters. */
extern const shg_kernel shg_kernel_root_of_squares;

SHG_END_DECLS

#endif
