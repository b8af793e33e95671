/* The ops of particles.jsonl. */
#include "conformance/adapter.h"

/* The grid is not an input, so its layout varies with theirs: each mesh axis that splits one of
 * them splits an axis of the grid too. */
static shg_tensor cic_paint(op_call *call) {
    shg_dims grid = dims_arg(call, "grid"), placements = shg_placements(call->x[0]);
    shg_dims of_mass = call->count > 1 ? shg_placements(call->x[1]) : placements;
    for (int m = 0; m < placements.count; m++) {
        if (placements.at[m] < SHG_REPLICATE && grid.count > 0)
            placements.at[m] = (placements.at[m] + m) % grid.count;
        else
            placements.at[m] = of_mass.at[m] < SHG_REPLICATE ? grid.count - 1 : SHG_REPLICATE;
    }
    return shg_cic_paint(call->x[0], call->x[1], grid, shg_split(call->ctx, placements));
}

const op_adapter particle_ops[] = {
    {"cic_paint", .run = cic_paint},
    {"cic_read", .binary = shg_cic_read},
    {0},
};
