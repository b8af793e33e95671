/* Reductions, running sums, matrix products and losses. */
#ifndef SHARDGRAD_REDUCE_H
#define SHARDGRAD_REDUCE_H

#include "shardgrad/types.h"

SHG_BEGIN_DECLS

/* Over all elements. NaN is both the maximum and the minimum, and elements that tie for either
 * share its gradient. Of bools, those two are `any` and `all`. */
SHG_API shg_tensor shg_sum(shg_tensor x);
SHG_API shg_tensor shg_mean(shg_tensor x);
SHG_API shg_tensor shg_max(shg_tensor x);
SHG_API shg_tensor shg_min(shg_tensor x);
/* The row-major position of the first maximum or minimum, as int64. */
SHG_API shg_tensor shg_argmax(shg_tensor x);
SHG_API shg_tensor shg_argmin(shg_tensor x);
/* log(sum(exp(x))) of a real tensor, without overflow. */
SHG_API shg_tensor shg_logsumexp(shg_tensor x);
/* The sum of |x - mean|^2, over the count less `correction`. PyTorch's default correction is 1, and
 * NumPy's is 0. */
SHG_API shg_tensor shg_var(shg_tensor x, double correction);

/* Over the axes `dims`, which stay with size 1 if `keep_dims` is set. */
SHG_API shg_tensor shg_sum_over(shg_tensor x, shg_dims dims, bool keep_dims);
SHG_API shg_tensor shg_mean_over(shg_tensor x, shg_dims dims, bool keep_dims);
SHG_API shg_tensor shg_max_over(shg_tensor x, shg_dims dims, bool keep_dims);
SHG_API shg_tensor shg_min_over(shg_tensor x, shg_dims dims, bool keep_dims);
SHG_API shg_tensor shg_logsumexp_over(shg_tensor x, shg_dims dims, bool keep_dims);
SHG_API shg_tensor shg_var_over(shg_tensor x, shg_dims dims, bool keep_dims, double correction);
/* The position is row-major among those axes, in the order that `x` has them. */
SHG_API shg_tensor shg_argmax_over(shg_tensor x, shg_dims dims, bool keep_dims);
SHG_API shg_tensor shg_argmin_over(shg_tensor x, shg_dims dims, bool keep_dims);

/* Element i is the sum of elements 0 to i along axis `dim`, which may be split. The sums are kept
 * in double precision. Bools give int64. */
SHG_API shg_tensor shg_cumsum(shg_tensor x, int dim);

/* NumPy's matmul: (..., m, k) times (..., k, n). Leading axes broadcast; either may be a vector. */
SHG_API shg_tensor shg_matmul(shg_tensor a, shg_tensor b);
/* A linear layer on the last axis. `weight` is (out, in), and `bias` is (out) or SHG_NONE. */
SHG_API shg_tensor shg_linear(shg_tensor x, shg_tensor weight, shg_tensor bias);

/* The mean of |x - y|^2. The shapes must be equal. */
SHG_API shg_tensor shg_mse(shg_tensor x, shg_tensor y);
/* The mean over samples (axis 0) of |x - y| / |y|, in the 2-norm. The shapes must be equal.
 * The norms neither overflow nor underflow, whatever the data's scale. */
SHG_API shg_tensor shg_relative_l2(shg_tensor x, shg_tensor y);

SHG_END_DECLS

#endif
