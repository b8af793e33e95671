#include "kernels/stencil/kernel.h"

SHG_DECLARE_TUNED(shg_cpu_weigh_taps);
SHG_DECLARE_TUNED(shg_cpu_pick_tap);
shg_kernel_fn shg_cuda_weigh_taps, shg_cuda_pick_tap;

const shg_kernel shg_kernel_weigh_taps = {"weigh_taps", SHG_TUNED(shg_cpu_weigh_taps),
                                          SHG_IF_CUDA(shg_cuda_weigh_taps)};
const shg_kernel shg_kernel_pick_tap = {"pick_tap", SHG_TUNED(shg_cpu_pick_tap),
                                        SHG_IF_CUDA(shg_cuda_pick_tap)};
