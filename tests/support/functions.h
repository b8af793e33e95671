/* For tests that compare an op with another way to compute it. */
#ifndef SHG_TESTS_FUNCTIONS_H
#define SHG_TESTS_FUNCTIONS_H

#include "support/harness.h"

/* Normal values with a deviation of one half, and the same as a leaf. */
shg_tensor draw(shg_ctx *ctx, shg_dtype dtype, shg_dims shape, const shg_layout *layout);
shg_tensor draw_leaf(shg_ctx *ctx, shg_dtype dtype, shg_dims shape, const shg_layout *layout);

/* Both results, and their gradients by each of up to 8 inputs, agree. */
void assert_same_function(shg_tensor got, shg_tensor want, const shg_tensor *inputs, int count,
                          double tolerance);
/* shg_gradcheck(), quickly, to second order and in every placement. */
void assert_differentiable(shg_function function, const shg_tensor *inputs, int count, void *user);

/* The most memory that this rank has added to `before` since its counters were reset. */
int64_t peak_above(shg_ctx *ctx, int64_t before);

#endif
