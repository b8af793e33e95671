#include "kernels/reduce/kernel.h"

SHG_DECLARE_TUNED(shg_cpu_reduce);
shg_kernel_fn shg_cuda_reduce;

const shg_kernel shg_kernel_reduce = {"reduce", SHG_TUNED(shg_cpu_reduce),
                                      SHG_IF_CUDA(shg_cuda_reduce)};
