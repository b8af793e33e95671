/* For the reductions and losses that are written in other ops. Call these in a scope. */
#ifndef SHG_OPS_REDUCE_REDUCE_H
#define SHG_OPS_REDUCE_REDUCE_H

#include "autograd/op.h"

/* Every axis of `x`. */
shg_dims shg_all_dims(shg_tensor x);

/* Checks the arguments of the reduction `name`, and makes `dims` count from the first axis. Gives
 * the number of elements that go into each result, or -1 after a failure. */
int64_t shg_reduced_count(const char *name, shg_tensor x, shg_dims *dims);

/* Where `x` equals its `maximum`. If that is NaN, the NaNs do. */
shg_tensor shg_reaches_maximum(shg_tensor x, shg_tensor maximum);

/* |x|^2, of a real or complex tensor. */
shg_tensor shg_squared_size(shg_tensor x);

#endif
