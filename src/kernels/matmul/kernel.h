/* Batched matrix products of blocks with any strides. */
#ifndef SHG_KERNELS_MATMUL_KERNEL_H
#define SHG_KERNELS_MATMUL_KERNEL_H

#include "device/device.h"

SHG_BEGIN_DECLS

/* Blocks: out (..., m, n), a (..., m, k), b (..., k, n), of one real or complex type. Leading axes
 * have equal sizes in a and b. Where out has size 1 on one, the products along it are summed.
 * No parameters. */
extern const shg_kernel shg_kernel_matmul;

SHG_END_DECLS

#endif
