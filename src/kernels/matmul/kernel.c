#include "kernels/matmul/kernel.h"

SHG_DECLARE_TUNED(shg_cpu_matmul);
shg_kernel_fn shg_cuda_matmul;

const shg_kernel shg_kernel_matmul = {"matmul", SHG_TUNED(shg_cpu_matmul),
                                      SHG_IF_CUDA(shg_cuda_matmul)};
