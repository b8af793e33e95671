/* Fourier transforms in float64. */
#define SHG_REAL double
#define SHG_REAL_BITS int64_t
#include "kernels/fft/tiles.h"

shg_status SHG_THIS_ISA(shg_cpu_fft_f64)(shg_device *device, const shg_block *blocks,
                                         const void *params) {
    return shg_fft_run(device, blocks, params, run_pass);
}
