/* What the convolution's two precisions know of each other. */
#ifndef SHG_CPU_CONV_ENTRY_H
#define SHG_CPU_CONV_ENTRY_H

#include "backend/conv.h"
#include "backend/cpu/tuned/simd.h"

shg_status SHG_THIS_ISA(shg_cpu_conv_f64)(shg_device *device, const shg_conv_problem *problem);

#endif
