/* Reductions, matrix products and losses. */
#ifndef SHARDGRAD_REDUCE_H
#define SHARDGRAD_REDUCE_H

#include "shardgrad/types.h"

SHG_BEGIN_DECLS

/* Over all elements. Those that tie for the maximum share its gradient. */
SHG_API shg_tensor shg_sum(shg_tensor x);
SHG_API shg_tensor shg_mean(shg_tensor x);
SHG_API shg_tensor shg_max(shg_tensor x);

/* Over the axes `dims`, which stay with size 1 if `keep_dims` is set. */
SHG_API shg_tensor shg_sum_over(shg_tensor x, shg_dims dims, bool keep_dims);
SHG_API shg_tensor shg_mean_over(shg_tensor x, shg_dims dims, bool keep_dims);
SHG_API shg_tensor shg_max_over(shg_tensor x, shg_dims dims, bool keep_dims);

/* NumPy's matmul: (..., m, k) times (..., k, n). Leading axes broadcast; either may be a vector. */
SHG_API shg_tensor shg_matmul(shg_tensor a, shg_tensor b);

/* The mean of |x - y|^2. The shapes must be equal. */
SHG_API shg_tensor shg_mse(shg_tensor x, shg_tensor y);
/* The mean over samples (axis 0) of |x - y| / |y|, in the 2-norm. The shapes must be equal. */
SHG_API shg_tensor shg_relative_l2(shg_tensor x, shg_tensor y);

SHG_END_DECLS

#endif
