#include "kernels/particles/kernel.h"

static shg_status cpu_cic(shg_device *device, const shg_block *blocks, const void *params) {
    static shg_kernel_fn *const narrow[SHG_ISA_COUNT] = SHG_TUNED(shg_cpu_cic_f32);
    static shg_kernel_fn *const wide[SHG_ISA_COUNT] = SHG_TUNED(shg_cpu_cic_f64);
    return (shg_is_double(blocks[1].dtype) ? wide : narrow)[device->isa](device, blocks, params);
}

const shg_kernel shg_kernel_cic = {"cic", SHG_PLAIN(cpu_cic), SHG_IF_CUDA(shg_cuda_cic)};
