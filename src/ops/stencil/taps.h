/* The op behind pooling, interpolation and differences: taps along axes, sharded or not. */
#ifndef SHG_OPS_STENCIL_TAPS_H
#define SHG_OPS_STENCIL_TAPS_H

#include "kernels/stencil/kernel.h"
#include "ops/stencil/receptive_field.h"

typedef struct {
    shg_taps taps;
    int64_t outputs;                /* the result's size on the axis */
    const shg_partition *partition; /* and its split, on the mesh axes of the input's */
    shg_edge edge;                  /* constant leaves out the taps beyond the ends */
    bool greatest;                  /* take the greatest tap, and not their weighted sum */
} shg_tap_plan;

/* `x` is real, and has no pending sum. Only plans that take the greatest tap may come several at
 * once: up to SHG_PICK_AXES, on adjacent axes, in order. Differentiable. */
shg_tensor shg_apply_taps(shg_tensor x, const shg_tap_plan *plans, int count);

#endif
