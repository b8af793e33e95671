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
/* As Python's %, so it has the sign of `b`. An integer divisor of zero is an error; to find one,
 * the host waits for the device. */
SHG_API shg_tensor shg_remainder(shg_tensor a, shg_tensor b);
/* The angle of the point (x, y), from -pi to pi. At the origin, its gradient is zero. */
SHG_API shg_tensor shg_atan2(shg_tensor y, shg_tensor x);
/* NaN wins. At a tie, the operands share the gradient. */
SHG_API shg_tensor shg_minimum(shg_tensor a, shg_tensor b);
SHG_API shg_tensor shg_maximum(shg_tensor a, shg_tensor b);

SHG_API shg_tensor shg_add_scalar(shg_tensor x, double value);
SHG_API shg_tensor shg_mul_scalar(shg_tensor x, double value);
SHG_API shg_tensor shg_clamp(shg_tensor x, double min, double max);
/* A tensor with no axes that holds `value`, to be the scalar operand of any op on `x`. */
SHG_API shg_tensor shg_scalar_like(shg_tensor x, double value);
/* The same for a complex number, in the precision of `x`. */
SHG_API shg_tensor shg_complex_scalar_like(shg_tensor x, double real, double imag);

/* These take real or complex tensors. */
SHG_API shg_tensor shg_neg(shg_tensor x);
SHG_API shg_tensor shg_abs(shg_tensor x);
SHG_API shg_tensor shg_square(shg_tensor x);
SHG_API shg_tensor shg_exp(shg_tensor x);
SHG_API shg_tensor shg_conj(shg_tensor x);
SHG_API shg_tensor shg_real(shg_tensor x);
SHG_API shg_tensor shg_imag(shg_tensor x);
/* x / |x|, and 0 at 0. A real NaN gives 0. */
SHG_API shg_tensor shg_sign(shg_tensor x);
/* Of a complex tensor, these give the principal value: the cut is the negative real axis, and the
 * sign of a zero imaginary part picks its side. Of a negative real number, they give NaN, unless
 * the exponent is whole. */
SHG_API shg_tensor shg_log(shg_tensor x);
SHG_API shg_tensor shg_sqrt(shg_tensor x);
SHG_API shg_tensor shg_pow(shg_tensor x, double exponent);
SHG_API shg_tensor shg_pow_tensor(shg_tensor base, shg_tensor exponent);

/* These take real tensors. GELU is the exact form, x (1 + erf(x / sqrt 2)) / 2. */
SHG_API shg_tensor shg_floor(shg_tensor x);
SHG_API shg_tensor shg_expm1(shg_tensor x);
SHG_API shg_tensor shg_log1p(shg_tensor x);
SHG_API shg_tensor shg_sin(shg_tensor x);
SHG_API shg_tensor shg_cos(shg_tensor x);
SHG_API shg_tensor shg_erf(shg_tensor x);
SHG_API shg_tensor shg_tanh(shg_tensor x);
SHG_API shg_tensor shg_sigmoid(shg_tensor x);
SHG_API shg_tensor shg_relu(shg_tensor x);
SHG_API shg_tensor shg_gelu(shg_tensor x);
SHG_API shg_tensor shg_silu(shg_tensor x);
SHG_API shg_tensor shg_complex(shg_tensor real, shg_tensor imag);
/* x where it is positive, else `slope` times x. PyTorch's default slope is 0.01. */
SHG_API shg_tensor shg_leaky_relu(shg_tensor x, double slope);
/* log(1 + exp(beta x)) / beta, but x itself where beta x exceeds `threshold`. PyTorch's defaults
 * are 1 and 20. No threshold, however high, makes it overflow. */
SHG_API shg_tensor shg_softplus(shg_tensor x, double beta, double threshold);

/* These give bools. */
SHG_API shg_tensor shg_equal(shg_tensor a, shg_tensor b);
SHG_API shg_tensor shg_not_equal(shg_tensor a, shg_tensor b);
SHG_API shg_tensor shg_less(shg_tensor a, shg_tensor b);
SHG_API shg_tensor shg_less_equal(shg_tensor a, shg_tensor b);
SHG_API shg_tensor shg_greater(shg_tensor a, shg_tensor b);
SHG_API shg_tensor shg_greater_equal(shg_tensor a, shg_tensor b);
SHG_API shg_tensor shg_isfinite(shg_tensor x);
/* These give bools too, and take any value but zero as true. */
SHG_API shg_tensor shg_logical_and(shg_tensor a, shg_tensor b);
SHG_API shg_tensor shg_logical_or(shg_tensor a, shg_tensor b);
SHG_API shg_tensor shg_logical_xor(shg_tensor a, shg_tensor b);
SHG_API shg_tensor shg_logical_not(shg_tensor x);

/* `a` where the bool `condition` holds, else `b`. A NaN that is not chosen does no harm. */
SHG_API shg_tensor shg_where(shg_tensor condition, shg_tensor a, shg_tensor b);

SHG_END_DECLS

#endif
