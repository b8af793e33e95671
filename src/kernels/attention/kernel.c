#include "kernels/attention/kernel.h"

SHG_DECLARE_TUNED(shg_cpu_attention);
SHG_DECLARE_TUNED(shg_cpu_attention_grad);
shg_kernel_fn shg_cuda_attention, shg_cuda_attention_grad;

const shg_kernel shg_kernel_attention = {"attention", SHG_TUNED(shg_cpu_attention),
                                         SHG_IF_CUDA(shg_cuda_attention)};
const shg_kernel shg_kernel_attention_grad = {"attention_grad", SHG_TUNED(shg_cpu_attention_grad),
                                              SHG_IF_CUDA(shg_cuda_attention_grad)};
