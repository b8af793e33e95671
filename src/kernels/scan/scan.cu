/* Running sums: a thread for each line. */
#include "kernels/cuda/launch.cuh"
#include "kernels/scan/lines.h"

extern "C" shg_status shg_cuda_scan(shg_device *device, const shg_block *blocks,
                                    const void *params) {
    shg_scan_plan plan;
    shg_plan_scan(&plan, blocks, (const shg_scan_params *)params);
    shg_cuda_for_each(device, shg_loops_count(&plan.lines), [=] __device__(int64_t line) {
        int64_t at[SHG_SCAN_BLOCKS] = {}, apart[SHG_SCAN_BLOCKS] = {};
        shg_loops_locate(&plan.lines, line, SHG_SCAN_BLOCKS, at);
        double real = 0;
        uint64_t integer = 0;
        if (plan.dtype == SHG_F32)
            shg_scan_floats(&plan, at, apart, 1, &real);
        else if (plan.dtype == SHG_F64)
            shg_scan_doubles(&plan, at, apart, 1, &real);
        else
            shg_scan_integers(&plan, at, apart, 1, &integer);
    });
    return SHG_OK;
}
