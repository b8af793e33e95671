#include "kernels/fno/kernel.h"

SHG_DECLARE_TUNED(shg_cpu_truncated_dft);
SHG_DECLARE_TUNED(shg_cpu_block);
SHG_DECLARE_TUNED(shg_cpu_block_grad);
SHG_DECLARE_TUNED(shg_cpu_head);
SHG_DECLARE_TUNED(shg_cpu_head_grad);
SHG_DECLARE_TUNED(shg_cpu_mix);
shg_kernel_fn shg_cuda_truncated_dft, shg_cuda_block, shg_cuda_block_grad, shg_cuda_head,
    shg_cuda_head_grad, shg_cuda_mix;

const shg_kernel shg_kernel_truncated_dft = {"truncated_dft", SHG_TUNED(shg_cpu_truncated_dft),
                                             SHG_IF_CUDA(shg_cuda_truncated_dft)};
const shg_kernel shg_kernel_block = {"block", SHG_TUNED(shg_cpu_block),
                                     SHG_IF_CUDA(shg_cuda_block)};
const shg_kernel shg_kernel_block_grad = {"block_grad", SHG_TUNED(shg_cpu_block_grad),
                                          SHG_IF_CUDA(shg_cuda_block_grad)};
const shg_kernel shg_kernel_head = {"head", SHG_TUNED(shg_cpu_head), SHG_IF_CUDA(shg_cuda_head)};
const shg_kernel shg_kernel_head_grad = {"head_grad", SHG_TUNED(shg_cpu_head_grad),
                                         SHG_IF_CUDA(shg_cuda_head_grad)};
const shg_kernel shg_kernel_mix = {"mix", SHG_TUNED(shg_cpu_mix), SHG_IF_CUDA(shg_cuda_mix)};
