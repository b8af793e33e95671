/* The vocabulary of formulas.h, for the CPU's vectors. It renames libm's functions, so include it
 * last, and only where rows of functions.def are expanded. */
#ifndef SHG_KERNELS_ELEMENTWISE_VECTOR_H
#define SHG_KERNELS_ELEMENTWISE_VECTOR_H

#include "kernels/cpu/vmath.h"

/* The C library's function of this precision. */
#define LIBM(name) SHG_BY_PRECISION(name##f, name)

SHG_INLINE shg_vec vector_copysign(shg_vec size, shg_vec sign) {
    return shg_vflip_sign(shg_vabs(size), sign);
}

/* Adding 2^23, or 2^52, rounds a smaller size to a whole number. A larger one is whole already. */
SHG_INLINE shg_vec vector_floor(shg_vec x) {
    const shg_real_t whole = SHG_BY_PRECISION(0x1p23F, 0x1p52);
    shg_vec nearest = shg_vflip_sign(shg_vabs(x) + whole - whole, x);
    return shg_vselect(shg_vabs(x) < whole, shg_vselect(nearest > x, nearest - 1, nearest), x);
}

/* Exact. A small quotient is at most one too large, and a fused multiply-add gives what it leaves
 * with no rounding. The C library takes the other cases. */
SHG_INLINE shg_vec vector_fmod(shg_vec x, shg_vec y) {
    shg_vec rest = shg_vabs(x), divisor = shg_vabs(y), quotient = vector_floor(rest / divisor);
    for (int i = 0; i < SHG_LANES; i++) rest[i] = LIBM(fma)(-quotient[i], divisor[i], rest[i]);
    rest = vector_copysign(shg_vselect(rest < 0, rest + divisor, rest), x);
    shg_ivec hard = ~((quotient < SHG_BY_PRECISION(0x1p22F, 0x1p51)) & (divisor < INFINITY));
    if (shg_vany(hard))
        for (int i = 0; i < SHG_LANES; i++)
            if (hard[i]) rest[i] = LIBM(fmod)(x[i], y[i]);
    return rest;
}

/* Very large and very small operands are scaled by a power of two before they are squared. */
SHG_INLINE shg_vec vector_hypot(shg_vec x, shg_vec y) {
    const shg_real_t limit = SHG_BY_PRECISION(0x1p40F, 0x1p400);
    const shg_real_t factor = SHG_BY_PRECISION(0x1p90F, 0x1p600);
    shg_vec size = shg_vabs(x) + shg_vabs(y), one = shg_splat(1);
    shg_ivec large = size > limit, small = size < 1 / limit;
    shg_vec scale = shg_vselect(large, one / factor, shg_vselect(small, one * factor, one));
    shg_vec undo = shg_vselect(large, one * factor, shg_vselect(small, one / factor, one));
    shg_vec root = shg_vsqrt((x * scale) * (x * scale) + (y * scale) * (y * scale)) * undo;
    shg_ivec infinite = (shg_vabs(x) == INFINITY) | (shg_vabs(y) == INFINITY);
    return shg_vselect(infinite, shg_splat(INFINITY), root);
}

/* With x = 2^e m, this is 2^(y e) exp(y log m). y is split so that its upper part times e is exact,
 * which keeps the error from growing with e. The C library takes the cases where it would grow. */
SHG_INLINE shg_vec vector_pow(shg_vec x, shg_vec y) {
    const shg_bits_t mantissa = ((shg_bits_t)1 << SHG_MANTISSA_BITS) - 1;
    const shg_ivec root_half = (shg_ivec)shg_splat(SHG_R(M_SQRT1_2));
    shg_ivec bits = (shg_ivec)shg_vabs(x) - root_half;
    shg_vec m = (shg_vec)((bits & mantissa) + root_half);
    shg_vec e =
        (shg_vec)((bits >> SHG_MANTISSA_BITS) + (shg_ivec)shg_splat(SHG_ROUNDER)) - SHG_ROUNDER;
    shg_vec upper = (shg_vec)((shg_ivec)y & ~0xFFF), twos = upper * e;
    shg_vec rounded = twos + SHG_ROUNDER;
    shg_vec fraction = twos - (rounded - SHG_ROUNDER) + (y - upper) * e;
    shg_vec power = shg_vldexp(shg_vexp(fraction * SHG_R(M_LN2) + y * shg_vlog(m)), rounded);
    shg_ivec hard = ~((x >= SHG_BY_PRECISION(FLT_MIN, DBL_MIN)) & (x < INFINITY) &
                      (shg_vabs(y) < 4) & (shg_vabs(twos) < SHG_EXPONENT_BIAS));
    /* Whole powers of whole numbers must come out exact. */
    hard |= (vector_floor(y) == y) & (vector_floor(x) == x);
    if (shg_vany(hard))
        for (int i = 0; i < SHG_LANES; i++)
            if (hard[i]) power[i] = LIBM(pow)(x[i], y[i]);
    return power;
}

/* Symmetries bring the tangent t below tan(pi / 8), where t - t^3 / 3 + t^5 / 5 ... serves. */
SHG_INLINE shg_vec vector_atan2(shg_vec y, shg_vec x) {
    enum { TERMS = SHG_BY_PRECISION(9, 20) };
    shg_ivec steep = shg_vabs(y) > shg_vabs(x);
    shg_vec minor = shg_vabs(shg_vselect(steep, x, y)), major = shg_vabs(shg_vselect(steep, y, x));
    shg_vec t = shg_vselect(minor == major, shg_splat(1), minor / major);
    t = shg_vselect((x == 0) & (y == 0), shg_splat(0), t);
    shg_ivec upper = t > SHG_R(M_SQRT2 - 1);
    t = shg_vselect(upper, (t - 1) / (t + 1), t);
    shg_vec sum = {0};
#pragma GCC unroll 20
    for (int k = TERMS - 1; k >= 0; k--) sum = SHG_R(1.0 / (2 * k + 1)) - sum * (t * t);
    shg_vec angle = shg_vselect(upper, SHG_R(M_PI_4) + t * sum, t * sum);
    angle = shg_vselect(steep, SHG_R(M_PI_2) - angle, angle);
    return vector_copysign(shg_vselect((shg_ivec)x < 0, SHG_R(M_PI) - angle, angle), y);
}

SHG_INLINE shg_vec shg_gelu_derivative(shg_vec x) {
    shg_vec derivative;
    shg_vgelu_both(x, &derivative);
    return derivative;
}

typedef struct {
    shg_vec re, im;
} shg_pair;

#define SHG_FORMULA SHG_INLINE
#define SHG_NUM(value) shg_splat(SHG_R(value))
#define shg_number shg_vec
#define shg_parameter shg_real_t
#define shg_condition shg_ivec
#define shg_choose shg_vselect
#define shg_gelu_value shg_vgelu
#define atan2 vector_atan2
#define copysign vector_copysign
#define cos shg_vcos
#define erf shg_verf
#define exp shg_vexp
#define expm1 shg_vexpm1
#define fabs shg_vabs
#define floor vector_floor
#define fmod vector_fmod
#define hypot vector_hypot
#define log shg_vlog
#define log1p shg_vlog1p
#define pow vector_pow
#define sin shg_vsin
#define sqrt shg_vsqrt
#define tanh shg_vtanh

#include "kernels/elementwise/formulas.h"

#endif
