/* What the copy and map kernels do to one element. */
#ifndef SHG_KERNELS_ELEMENTWISE_SCALAR_H
#define SHG_KERNELS_ELEMENTWISE_SCALAR_H

#include "kernels/elementwise/kernel.h"
#include "kernels/shared.h"

SHG_SHARED int64_t shg_saturate(double x) {
    if (isnan(x)) return 0;
    return x >= 0x1p63 ? INT64_MAX : x <= -0x1p63 ? INT64_MIN : (int64_t)x;
}

/* Sets element `at` of an array of any type. */
SHG_SHARED void shg_store(void *data, shg_dtype dtype, int64_t at, double re, double im) {
    switch (dtype) {
    case SHG_F32: ((float *)data)[at] = (float)re; break;
    case SHG_F64: ((double *)data)[at] = re; break;
    case SHG_C64:
        ((float *)data)[2 * at] = (float)re;
        ((float *)data)[2 * at + 1] = (float)im;
        break;
    case SHG_C128:
        ((double *)data)[2 * at] = re;
        ((double *)data)[2 * at + 1] = im;
        break;
    case SHG_I64: ((int64_t *)data)[at] = shg_saturate(re); break;
    case SHG_BOOL: ((uint8_t *)data)[at] = re != 0 || im != 0; break;
    }
}

/* to[i] = from[j], for two different types. */
SHG_SHARED void shg_convert(void *to, shg_dtype to_type, int64_t i, const void *from,
                            shg_dtype from_type, int64_t j) {
    const float *singles = (const float *)from;
    const double *doubles = (const double *)from;
    switch (from_type) {
    case SHG_F32: shg_store(to, to_type, i, singles[j], 0); break;
    case SHG_F64: shg_store(to, to_type, i, doubles[j], 0); break;
    case SHG_C64: shg_store(to, to_type, i, singles[2 * j], singles[2 * j + 1]); break;
    case SHG_C128: shg_store(to, to_type, i, doubles[2 * j], doubles[2 * j + 1]); break;
    case SHG_I64: shg_store(to, to_type, i, (double)((const int64_t *)from)[j], 0); break;
    case SHG_BOOL: shg_store(to, to_type, i, ((const uint8_t *)from)[j] != 0, 0); break;
    }
}

/* The vocabulary of formulas.h, for single numbers. libm supplies the rest. */
#ifdef __CUDACC__
template <typename T> struct shg_complex_number { T re, im; };
#define shg_pair shg_complex_number<shg_number>
#else
typedef struct {
    shg_number re, im;
} shg_pair;
#endif
#define SHG_FORMULA SHG_GENERIC
#define SHG_NUM(value) ((shg_number)(value))
#define shg_parameter shg_number
#define shg_condition bool
#define shg_choose(condition, a, b) ((condition) ? (a) : (b))

SHG_GENERIC shg_number shg_normal_cdf(shg_number x) {
    return erfc(x * SHG_NUM(-M_SQRT1_2)) / 2;
}

SHG_GENERIC shg_number shg_normal_pdf(shg_number x) {
    return exp(-x * x / 2) * SHG_NUM(M_2_SQRTPI * M_SQRT1_2 / 2);
}

SHG_GENERIC shg_number shg_gelu_value(shg_number x) {
    return x < -40 ? 0 : x * shg_normal_cdf(x);
}

SHG_GENERIC shg_number shg_gelu_derivative(shg_number x) {
    return shg_normal_cdf(x) + (isinf(x) ? 0 : x * shg_normal_pdf(x));
}

#include "kernels/elementwise/formulas.h"

/* With the divisor's sign. A divisor of 0 gives 0, and the op refuses it beforehand. */
SHG_SHARED int64_t shg_integer_remainder(int64_t x, int64_t y) {
    int64_t rest = y == 0 || y == -1 ? 0 : x % y;
    return rest != 0 && (rest < 0) != (y < 0) ? rest + y : rest;
}

/* The next three compute any function but SHG_MAP_WHERE. A bool result is 0 or 1, and
 * SHG_MAP_COMPLEX counts as a complex function. With a constant `fn`, only its formula is left. */
#define SHG_FORMULA_CASE(fn, inputs, ...)                                                          \
    case fn: __VA_ARGS__ break;

SHG_GENERIC shg_number shg_map_real(shg_map_fn fn, shg_number x, shg_number y, shg_number a,
                                    shg_number b) {
    shg_number result = x;
    switch (fn) {
#define MAP SHG_FORMULA_CASE
#define TEST SHG_FORMULA_CASE
#define ON_REAL(formula) result = (formula);
#include "kernels/elementwise/each_function.h"
    default: break;
    }
    return result;
}

SHG_SHARED int64_t shg_map_integer(shg_map_fn fn, int64_t x, int64_t y, int64_t a, int64_t b) {
    uint64_t u = (uint64_t)x, v = (uint64_t)y;
    int64_t result = x;
    switch (fn) {
#define MAP SHG_FORMULA_CASE
#define TEST SHG_FORMULA_CASE
#define ON_INTEGER(formula) result = (int64_t)(formula);
#define ON_BOOL ON_INTEGER
#define ON_INTEGER_OR_BOOL ON_INTEGER
#include "kernels/elementwise/each_function.h"
    default: break;
    }
    return result;
}

/* Each operand is two numbers. `real_y` says that the second is real, with ys[1] zero. */
SHG_GENERIC void shg_map_complex(shg_map_fn fn, shg_number *out, const shg_number *xs,
                                 const shg_number *ys, bool real_y, shg_number a) {
    const shg_number zero = 0;
    shg_pair x = shg_pair_of(xs[0], xs[1]), y = shg_pair_of(ys[0], ys[1]);
    shg_pair result = shg_pair_of(x.re, y.re);
    switch (fn) {
#define MAP SHG_FORMULA_CASE
#define ON_COMPLEX(formula) result = (formula);
#define ON_COMPLEX_BY_REAL(formula) result = real_y ? (formula) : result;
#define ON_COMPLEX_TO_REAL(formula) result = shg_pair_of(formula, zero);
#define ON_PARTS                                                                                   \
    result =                                                                                       \
        shg_pair_of(shg_map_real(fn, x.re, y.re, a, zero), shg_map_real(fn, x.im, y.im, a, zero));
#include "kernels/elementwise/each_function.h"
#define TEST SHG_FORMULA_CASE
#define ON_COMPLEX(formula) result = shg_pair_of(SHG_NUM(formula), zero);
#include "kernels/elementwise/each_function.h"
    default: break;
    }
    out[0] = result.re;
    out[1] = result.im;
}

#endif
