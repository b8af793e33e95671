/* Cloud-in-cell in float32. */
#define SHG_REAL float
#include "kernels/particles/cic_loops.h"

shg_status SHG_THIS_ISA(shg_cpu_cic_f32)(shg_device *device, const shg_block *blocks,
                                         const void *params) {
    return run_job(device, blocks, params);
}
