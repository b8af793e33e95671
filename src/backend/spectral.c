#include "backend/spectral.h"

#include "backend/cpu/spectral_reference.h"

shg_kernel_fn shg_cuda_analyse, shg_cuda_block, shg_cuda_block_grad, shg_cuda_head,
    shg_cuda_head_grad, shg_cuda_mix;

const shg_kernel shg_kernel_analyse = {"analyse", SHG_PLAIN(shg_reference_analyse),
                                       SHG_IF_CUDA(shg_cuda_analyse)};
const shg_kernel shg_kernel_block = {"block", SHG_PLAIN(shg_reference_block),
                                     SHG_IF_CUDA(shg_cuda_block)};
const shg_kernel shg_kernel_block_grad = {"block_grad", SHG_PLAIN(shg_reference_block_grad),
                                          SHG_IF_CUDA(shg_cuda_block_grad)};
const shg_kernel shg_kernel_head = {"head", SHG_PLAIN(shg_reference_head),
                                    SHG_IF_CUDA(shg_cuda_head)};
const shg_kernel shg_kernel_head_grad = {"head_grad", SHG_PLAIN(shg_reference_head_grad),
                                         SHG_IF_CUDA(shg_cuda_head_grad)};
const shg_kernel shg_kernel_mix = {"mix", SHG_PLAIN(shg_reference_mix), SHG_IF_CUDA(shg_cuda_mix)};
