#include "backend/basic.h"

SHG_DECLARE_TUNED(shg_cpu_copy);
SHG_DECLARE_TUNED(shg_cpu_fill);
SHG_DECLARE_TUNED(shg_cpu_random);
SHG_DECLARE_TUNED(shg_cpu_map);
SHG_DECLARE_TUNED(shg_cpu_reduce);
SHG_DECLARE_TUNED(shg_cpu_matmul);
shg_kernel_fn shg_cuda_copy, shg_cuda_fill, shg_cuda_random, shg_cuda_map, shg_cuda_reduce,
    shg_cuda_matmul;

const shg_kernel shg_kernel_copy = {"copy", SHG_TUNED(shg_cpu_copy), SHG_IF_CUDA(shg_cuda_copy)};
const shg_kernel shg_kernel_fill = {"fill", SHG_TUNED(shg_cpu_fill), SHG_IF_CUDA(shg_cuda_fill)};
const shg_kernel shg_kernel_random = {"random", SHG_TUNED(shg_cpu_random),
                                      SHG_IF_CUDA(shg_cuda_random)};
const shg_kernel shg_kernel_map = {"map", SHG_TUNED(shg_cpu_map), SHG_IF_CUDA(shg_cuda_map)};
const shg_kernel shg_kernel_reduce = {"reduce", SHG_TUNED(shg_cpu_reduce),
                                      SHG_IF_CUDA(shg_cuda_reduce)};
const shg_kernel shg_kernel_matmul = {"matmul", SHG_TUNED(shg_cpu_matmul),
                                      SHG_IF_CUDA(shg_cuda_matmul)};
