/* What the relative losses share. Call these in a scope. */
#ifndef SHG_OPS_LOSS_NORMS_H
#define SHG_OPS_LOSS_NORMS_H

#include "autograd/op.h"

/* Each sample's 2-norm, of all the terms together, as float64. The terms are real or complex, have
 * samples on axis 0, and have no pending sum. Where a norm is zero, so is its gradient. */
shg_tensor shg_sample_norms(const shg_tensor *terms, int count);

/* The mean of the ratios of two such norms, in the precision of `dtype`. */
static inline shg_tensor shg_mean_ratio(shg_tensor errors, shg_tensor sizes, shg_dtype dtype) {
    return shg_mean(shg_to_dtype(shg_div(errors, sizes), shg_real_dtype(dtype)));
}

#endif
