/* The first step of a composite op that takes real tensors. */
#ifndef SHG_OPS_REAL_H
#define SHG_OPS_REAL_H

#include "autograd/op.h"

/* `x` with its pending sums taken, and integers made float32; perhaps `x` itself, so call it in a
 * scope. It sets `sharding`, or fails the context if `x` is complex or has fewer than `ndim` axes.
 */
shg_tensor shg_real_input(shg_tensor x, const char *name, int64_t ndim, shg_sharding *sharding);

#endif
