/* Sums and maxima along axes of a block with any strides. */
#ifndef SHG_KERNELS_REDUCE_KERNEL_H
#define SHG_KERNELS_REDUCE_KERNEL_H

#include "device/device.h"

SHG_BEGIN_DECLS

/* Blocks: out, in, of one type and number of axes. It reduces the axes where out has size 1.
 * A sum (RCI) keeps float32's error from growing with the count, and is then multiplied by `scale`
 * unless it is int64. A maximum (RIB) lets NaN win, and is the type's lowest value if empty. */
extern const shg_kernel shg_kernel_reduce;
typedef struct {
    int64_t max; /* a flag, wide so that ops' attributes have no padding */
    double scale;
} shg_reduce_params;

SHG_END_DECLS

#endif
