/* What the ops of spectral.h share about fields: real tensors (batch, channels, grid...). */
#ifndef SHG_OPS_FNO_FIELD_H
#define SHG_OPS_FNO_FIELD_H

#include "autograd/op.h"

/* Checks a field of up to `max_axes` grid axes, and gives its placement. */
bool shg_check_field(const char *name, shg_tensor x, int max_axes, shg_sharding *sharding);
/* Checks a real weight (out, `in`) and its optional bias, and gives `out`. Messages put `role`
 * before "weight" and "bias". */
bool shg_check_layer(shg_ctx *ctx, const char *name, const char *role, shg_tensor weight,
                     shg_tensor bias, int64_t in, int64_t *out);

/* The placement that kernels need: summed, and with all of a point's channels on one rank. */
shg_sharding shg_field_sharding(shg_world *world, const shg_sharding *sharding);
/* `x` in that placement and the kernels' order, so that several ops share the copy if it takes one.
 */
shg_tensor shg_as_field(shg_tensor x, shg_dtype dtype);

/* For rules. The real type that a call's inputs promote to. */
shg_dtype shg_field_dtype(const shg_call *call);
/* A field placed as `sharding`, and a weight that every rank holds whole. */
shg_spec shg_field_spec(shg_dtype dtype, const shg_sharding *sharding, int64_t channels);
void shg_need_replicated(shg_spec *weight, shg_dtype dtype);
/* A weight's gradient, which each rank sums over its own points of `field`. */
shg_spec shg_weight_grad_spec(shg_dtype dtype, const shg_sharding *field, shg_dims shape);

/* Checks one count for each grid axis, or none. Each is at most that axis's size if `dropped`. */
bool shg_check_padding(shg_ctx *ctx, const char *name, const shg_dims *padding,
                       const shg_sharding *sharding, bool dropped);
/* The placement with `padding` added to, or dropped from, the high ends. No point changes rank. */
shg_sharding shg_padded_sharding(shg_world *world, const shg_sharding *sharding,
                                 const shg_dims *padding);
shg_sharding shg_cropped_sharding(shg_world *world, const shg_sharding *sharding,
                                  const shg_dims *padding);
/* The low corner of `x`, or `x` in the low corner of `fill`, placed as `result`. Differentiable. */
shg_tensor shg_resize_field(shg_tensor x, const shg_sharding *result, double fill);

/* The gradients of shg_pointwise()'s weight and bias, and GELU's derivative. Differentiable. */
shg_tensor shg_pointwise_weight_grad(shg_tensor gy, shg_tensor x);
shg_tensor shg_pointwise_bias_grad(shg_tensor gy);
shg_tensor shg_gelu_derivative(shg_tensor x);

#endif
