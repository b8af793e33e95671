/* Running sums along one axis of a block with any strides. */
#ifndef SHG_KERNELS_SCAN_KERNEL_H
#define SHG_KERNELS_SCAN_KERNEL_H

#include "device/device.h"

SHG_BEGIN_DECLS

/* Blocks: out, totals, in, carry. `in` is real, complex or int64, and `out` is like it. Each line
 * along `dim` starts from its carry, and `totals` gets its last sum. Those two have size 1 on that
 * axis, and the widest type of the kind, which the sums are kept in. All but `in` may be absent. */
extern const shg_kernel shg_kernel_scan;
typedef struct {
    int32_t dim;
    int32_t reverse; /* from the last element to the first */
} shg_scan_params;

enum { SHG_SCAN_OUT, SHG_SCAN_TOTALS, SHG_SCAN_IN, SHG_SCAN_CARRY, SHG_SCAN_BLOCKS };

SHG_END_DECLS

#endif
