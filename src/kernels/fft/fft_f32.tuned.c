/* Fourier transforms in float32. */
#define SHG_REAL float
#define SHG_REAL_BITS int32_t
#include "kernels/fft/tiles.h"

shg_status SHG_THIS_ISA(shg_cpu_fft_f32)(shg_device *device, const shg_block *blocks,
                                         const void *params) {
    return shg_fft_run(device, blocks, params, run_pass);
}
