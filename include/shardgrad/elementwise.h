/* Elementwise ops. Operands broadcast as in NumPy.
 *
 * Promotion: the result has the operands' highest kind (bool, int64, real, complex) and their
 * widest floating-point precision, or float32 if none has one. Arithmetic on bools gives int64.
 * A C scalar never widens a tensor; it turns an integer one to float32 only if it has a fraction.
 * Division, powers, means, matrix products and the other real functions take integers as float32.
 */
#ifndef SHARDGRAD_ELEMENTWISE_H
#define SHARDGRAD_ELEMENTWISE_H

#include "shardgrad/types.h"

SHG_BEGIN_DECLS

/* Converts the type. Complex to real keeps the real part; real to int64 rounds toward zero. */
SHG_API shg_tensor shg_cast(shg_tensor x, shg_dtype dtype);

SHG_API shg_tensor shg_add(shg_tensor a, shg_tensor b);
SHG_API shg_tensor shg_sub(shg_tensor a, shg_tensor b);
SHG_API shg_tensor shg_mul(shg_tensor a, shg_tensor b);
SHG_API shg_tensor shg_div(shg_tensor a, shg_tensor b);
/* NaN wins. At a tie, the operands share the gradient. */
SHG_API shg_tensor shg_minimum(shg_tensor a, shg_tensor b);
SHG_API shg_tensor shg_maximum(shg_tensor a, shg_tensor b);

SHG_API shg_tensor shg_add_scalar(shg_tensor x, double value);
SHG_API shg_tensor shg_mul_scalar(shg_tensor x, double value);
SHG_API shg_tensor shg_pow(shg_tensor x, double exponent);
SHG_API shg_tensor shg_clamp(shg_tensor x, double min, double max);
/* A tensor with no axes that holds `value`, to be the scalar operand of any op on `x`. */
SHG_API shg_tensor shg_scalar_like(shg_tensor x, double value);

/* These take real or complex tensors. */
SHG_API shg_tensor shg_neg(shg_tensor x);
SHG_API shg_tensor shg_abs(shg_tensor x);
SHG_API shg_tensor shg_square(shg_tensor x);
SHG_API shg_tensor shg_exp(shg_tensor x);
SHG_API shg_tensor shg_conj(shg_tensor x);
SHG_API shg_tensor shg_real(shg_tensor x);
SHG_API shg_tensor shg_imag(shg_tensor x);

/* These take real tensors. GELU is the exact form, x (1 + erf(x / sqrt 2)) / 2. */
SHG_API shg_tensor shg_log(shg_tensor x);
SHG_API shg_tensor shg_sqrt(shg_tensor x);
SHG_API shg_tensor shg_sin(shg_tensor x);
SHG_API shg_tensor shg_cos(shg_tensor x);
SHG_API shg_tensor shg_erf(shg_tensor x);
SHG_API shg_tensor shg_tanh(shg_tensor x);
SHG_API shg_tensor shg_sigmoid(shg_tensor x);
SHG_API shg_tensor shg_relu(shg_tensor x);
SHG_API shg_tensor shg_gelu(shg_tensor x);
SHG_API shg_tensor shg_silu(shg_tensor x);
SHG_API shg_tensor shg_complex(shg_tensor real, shg_tensor imag);

/* These give bools. */
SHG_API shg_tensor shg_equal(shg_tensor a, shg_tensor b);
SHG_API shg_tensor shg_not_equal(shg_tensor a, shg_tensor b);
SHG_API shg_tensor shg_less(shg_tensor a, shg_tensor b);
SHG_API shg_tensor shg_less_equal(shg_tensor a, shg_tensor b);
SHG_API shg_tensor shg_greater(shg_tensor a, shg_tensor b);
SHG_API shg_tensor shg_greater_equal(shg_tensor a, shg_tensor b);
SHG_API shg_tensor shg_isfinite(shg_tensor x);

/* `a` where the bool `condition` holds, else `b`. A NaN that is not chosen does no harm. */
SHG_API shg_tensor shg_where(shg_tensor condition, shg_tensor a, shg_tensor b);

SHG_END_DECLS

#endif
