#include "kernels/particles/kernel.h"

SHG_DECLARE_TUNED(shg_cpu_cic);

const shg_kernel shg_kernel_cic = {"cic", SHG_TUNED(shg_cpu_cic), SHG_IF_CUDA(shg_cuda_cic)};
