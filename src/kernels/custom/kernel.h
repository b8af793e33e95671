/* Runs a user's kernel as one of ours. */
#ifndef SHG_KERNELS_CUSTOM_KERNEL_H
#define SHG_KERNELS_CUSTOM_KERNEL_H

#include "device/device.h"
#include "shardgrad/custom.h"

/* Where each kind of block starts in the kernel's list. Their pointers skip the low ghosts. */
enum {
    SHG_CUSTOM_IN = 0,
    SHG_CUSTOM_OUT = SHG_CUSTOM_IN + SHG_CUSTOM_INPUTS,
    SHG_CUSTOM_GRAD_IN = SHG_CUSTOM_OUT + SHG_CUSTOM_OUTPUTS,
    SHG_CUSTOM_GRAD_OUT = SHG_CUSTOM_GRAD_IN + SHG_CUSTOM_INPUTS,
    SHG_CUSTOM_BLOCKS = SHG_CUSTOM_GRAD_OUT + SHG_CUSTOM_OUTPUTS
};

typedef struct {
    bool backward;
    shg_custom_kernel *cpu, *cuda;
    shg_dims in_shapes[SHG_CUSTOM_INPUTS], out_shapes[SHG_CUSTOM_OUTPUTS];
    shg_dims halo_low, halo_high; /* as in shg_custom_op */
    uint32_t halo_inputs;
    const void *attrs;
} shg_custom_params;

extern const shg_kernel shg_kernel_custom;

#endif
