#include "kernels/stencil/kernel.h"

SHG_DECLARE_TUNED(shg_cpu_weigh_taps);
SHG_DECLARE_TUNED(shg_cpu_pick_tap);
shg_kernel_fn shg_cuda_weigh_taps, shg_cuda_pick_tap;

const shg_kernel shg_kernel_weigh_taps = {"weigh_taps", SHG_TUNED(shg_cpu_weigh_taps),
                                          SHG_IF_CUDA(shg_cuda_weigh_taps)};
const shg_kernel shg_kernel_pick_tap = {"pick_tap", SHG_TUNED(shg_cpu_pick_tap),
                                        SHG_IF_CUDA(shg_cuda_pick_tap)};

shg_pick shg_pick_of(const shg_block *blocks, const shg_pick_params *params) {
    shg_pick pick = {.adjoint = params->axes->adjoint};
    for (int a = SHG_PICK_AXES - 1, given = (int)params->count - 1; a >= 0; a--, given--) {
        if (given < 0) {
            pick.taps[a] = (shg_taps){.step = 1, .divisor = 1, .count = 1};
            pick.inputs[a] = pick.outputs[a] = (shg_slab){.rows = 1};
            continue;
        }
        pick.taps[a] = params->axes[given];
        pick.inputs[a] = shg_slab_of(&blocks[2], pick.taps[a].dim);
        pick.outputs[a] = shg_slab_of(&blocks[pick.adjoint], pick.taps[a].dim);
        pick.planes = pick.inputs[a].planes;
    }
    pick.width = pick.inputs[SHG_PICK_AXES - 1].width;
    return pick;
}
