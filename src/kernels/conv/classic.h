/* Recasts a convolution for a library like cuDNN, whose classic descriptors take only packed
 * arrays, equal padding on both sides, and 32-bit sizes. */
#ifndef SHG_KERNELS_CONV_CLASSIC_H
#define SHG_KERNELS_CONV_CLASSIC_H

#include "kernels/conv/kernel.h"

SHG_BEGIN_DECLS

/* x, y and w, by SHG_CONV_X, _Y and _W, are all channels-last or all row-major, with 2 or 3 grid
 * axes. On each, y's size is 1 + (x's size + 2 pad - dilation (taps - 1) - 1) / stride. It has no
 * padding bytes, so it can be a key. */
typedef struct {
    int32_t pass, dtype, ndim, groups, channels_first;
    int32_t size[3][2 + SHG_CONV_AXES], step[3][2 + SHG_CONV_AXES];
    int32_t stride[SHG_CONV_AXES], dilation[SHG_CONV_AXES], pad[SHG_CONV_AXES];
} shg_classic_conv;

/* Sets data[pass] from the other two. If it has no method for this shape, it sets `*declined`. */
typedef shg_status shg_classic_fn(shg_device *device, const shg_classic_conv *conv,
                                  void *const *data, bool *declined);

/* Runs shg_kernel_conv through `library`, less its bias and GELU, copying the operands that the
 * library cannot read in place. It offers them channels-last, and then row-major. It declines empty
 * blocks, and sizes beyond 32 bits. */
shg_status shg_run_classic(shg_device *device, const shg_block *blocks,
                           const shg_conv_params *params, shg_classic_fn *library, bool *declined);

SHG_END_DECLS

#endif
