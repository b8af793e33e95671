/* What the files of the convolution share. Both directions are described as the forward one, from
 * x to y; a transposed convolution is given y and computes x. */
#ifndef SHG_OPS_CONV_CONV_H
#define SHG_OPS_CONV_CONV_H

#include "kernels/conv/kernel.h"
#include "ops/stencil/receptive_field.h"

/* The global facts of one convolution. */
typedef struct {
    shg_sharding source; /* x, before its receptive fields are fetched */
    shg_sharding
        shardings[3]; /* x's receptive fields, y and w, by SHG_CONV_X, _Y and _W; none is partial */
    int64_t groups;
    shg_slide slides[2 + SHG_CONV_AXES]; /* by tensor axis */
    int64_t dilation[SHG_CONV_AXES];
    shg_edge edges[SHG_CONV_AXES];
    shg_dtype dtype;
    /* A flag: the forward and backward-data passes take and give x itself, and exchange halos as
     * they work. */
    int64_t overlaps;
} shg_conv_plan;

/* It points into `plan`. */
shg_stencil shg_conv_stencil(const shg_conv_plan *plan);

/* Completes a plan whose `source`, y and w have their shapes, given how the caller's input and
 * weight are placed. */
void shg_conv_place(shg_world *world, shg_conv_plan *plan, const shg_sharding *input,
                    const shg_sharding *weight, bool transposed);

/* The mesh axes along which a pass's result is still to be summed. */
shg_axes shg_conv_partial(const shg_conv_plan *plan, shg_conv_pass pass);
/* Computes one of x's receptive fields, y and w from the other two in `tensors`. It is
 * differentiable. GELU needs a result that is not partial. */
shg_tensor shg_conv_apply(const shg_conv_plan *plan, shg_conv_pass pass, const shg_tensor *tensors,
                          shg_tensor bias, bool gelu);

/* Whether halos may be slow enough to be worth hiding. */
bool shg_conv_should_overlap(const shg_world *world, const shg_conv_plan *plan);
/* Runs the kernel's forward or backward-data pass on `blocks`, while it fetches their receptive
 * field from this rank's block `x`, or folds it into that. */
void shg_conv_overlap(shg_world *world, const shg_conv_plan *plan, const shg_conv_params *params,
                      const shg_block *blocks, const shg_block *x);

#endif
