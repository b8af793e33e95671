#include "kernels/elementwise/kernel.h"

SHG_DECLARE_TUNED(shg_cpu_copy);
SHG_DECLARE_TUNED(shg_cpu_fill);
SHG_DECLARE_TUNED(shg_cpu_random);
SHG_DECLARE_TUNED(shg_cpu_map);
shg_kernel_fn shg_cuda_copy, shg_cuda_fill, shg_cuda_random, shg_cuda_map;

const shg_kernel shg_kernel_copy = {"copy", SHG_TUNED(shg_cpu_copy), SHG_IF_CUDA(shg_cuda_copy)};
const shg_kernel shg_kernel_fill = {"fill", SHG_TUNED(shg_cpu_fill), SHG_IF_CUDA(shg_cuda_fill)};
const shg_kernel shg_kernel_random = {"random", SHG_TUNED(shg_cpu_random),
                                      SHG_IF_CUDA(shg_cuda_random)};
const shg_kernel shg_kernel_map = {"map", SHG_TUNED(shg_cpu_map), SHG_IF_CUDA(shg_cuda_map)};
