#include "kernels/optim/kernel.h"

#include "kernels/optim/update.h"

SHG_DECLARE_TUNED(shg_cpu_optim_squares);
SHG_DECLARE_TUNED(shg_cpu_optim_update);
shg_kernel_fn shg_cuda_optim_squares, shg_cuda_optim_tick, shg_cuda_optim_update;

static shg_status cpu_tick(shg_device *device, const shg_block *blocks, const void *params) {
    (void)device;
    shg_clock_tick(blocks[0].data, params);
    return SHG_OK;
}

const shg_kernel shg_kernel_optim_squares = {"optim_squares", SHG_TUNED(shg_cpu_optim_squares),
                                             SHG_IF_CUDA(shg_cuda_optim_squares)};
const shg_kernel shg_kernel_optim_tick = {"optim_tick", SHG_PLAIN(cpu_tick),
                                          SHG_IF_CUDA(shg_cuda_optim_tick)};
const shg_kernel shg_kernel_optim_update = {"optim_update", SHG_TUNED(shg_cpu_optim_update),
                                            SHG_IF_CUDA(shg_cuda_optim_update)};
