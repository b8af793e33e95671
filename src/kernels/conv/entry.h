/* What the convolution's two precisions know of each other. */
#ifndef SHG_KERNELS_CONV_ENTRY_H
#define SHG_KERNELS_CONV_ENTRY_H

#include "kernels/conv/kernel.h"
#include "kernels/cpu/simd.h"

shg_status SHG_THIS_ISA(shg_cpu_conv_f64)(shg_device *device, const shg_conv_problem *problem);

#endif
