/* A small training problem with a real and a complex parameter. */
#ifndef SHG_TESTS_TOY_H
#define SHG_TESTS_TOY_H

#include "support/harness.h"

/* "w" is (5), split on the first mesh axis. "z" is complex (2), split on the last. */
shg_params *toy_params(shg_ctx *ctx, shg_dtype real);
/* sum((w^2 - 2)^2) + sum(|z^2 - 1|^2) */
shg_tensor toy_loss(const shg_params *params);
void toy_train(const shg_params *params, shg_optim *optim, int steps);
/* w, and then each z as a pair, in float64. */
shg_tensor toy_values(const shg_params *params);

#endif
