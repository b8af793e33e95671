#include "kernels/fused/kernel.h"

SHG_DECLARE_TUNED(shg_cpu_fused);
shg_kernel_fn shg_cuda_fused;

const shg_kernel shg_kernel_fused = {"fused", SHG_TUNED(shg_cpu_fused),
                                     SHG_IF_CUDA(shg_cuda_fused)};
