/* What group, layer and batch norm share. They differ only in the axes of their statistics. */
#ifndef SHG_OPS_NORM_NORMALIZE_H
#define SHG_OPS_NORM_NORMALIZE_H

#include "autograd/op.h"

typedef struct {
    int64_t run; /* if above 1, the statistics are also taken over runs of this many channels */
    double eps;
    unsigned dims; /* a bit for each axis that they are taken over */
    int32_t fixed; /* a flag: they do not come from x, so no gradient flows through them */
} shg_norm_plan;

/* Float64 constants that broadcast to the shape of x. */
typedef struct {
    shg_tensor mean, variance, scale; /* the last is 1 / sqrt(variance + eps) */
} shg_moments;

/* The number of elements behind each statistic. */
int64_t shg_norm_population(shg_tensor x, const shg_norm_plan *plan);
/* `x` is real, with no pending sum. Call these in a scope. */
shg_moments shg_moments_of(shg_tensor x, const shg_norm_plan *plan);
shg_moments shg_moments_from(shg_tensor mean, shg_tensor variance, const shg_norm_plan *plan);
/* `weight` and `bias` are real and broadcast to the shape of x, or are SHG_NONE. The gradient takes
 * in the moments' dependence on x. */
shg_tensor shg_normalize(shg_tensor x, shg_moments moments, shg_tensor weight, shg_tensor bias,
                         const shg_norm_plan *plan);

/* The gradients of shg_normalize(), in differentiable ops. The parameters' have the shape of x. */
typedef struct {
    shg_tensor x, weight, bias;
} shg_norm_gradients;
shg_norm_gradients shg_recorded_norm_gradients(shg_tensor x, shg_moments moments, shg_tensor weight,
                                               shg_tensor gy, const shg_norm_plan *plan);

/* For rules. Splits each input as the first is, and takes any order in memory. */
shg_space shg_norm_follow_x(shg_call *call);

#endif
