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

/* Applies X to each function but SHG_MAP_WHERE, which only moves bytes. */
/* clang-format off */
#define SHG_EACH_MAP(X)                                                                            \
    X(SHG_MAP_NEG) X(SHG_MAP_ABS) X(SHG_MAP_SIGN) X(SHG_MAP_SQUARE) X(SHG_MAP_EXP) X(SHG_MAP_CONJ) \
    X(SHG_MAP_LOG) X(SHG_MAP_SQRT) X(SHG_MAP_SIN) X(SHG_MAP_COS) X(SHG_MAP_ERF) X(SHG_MAP_TANH)    \
    X(SHG_MAP_SIGMOID) X(SHG_MAP_RELU) X(SHG_MAP_GELU) X(SHG_MAP_SILU) X(SHG_MAP_SCALE)            \
    X(SHG_MAP_SHIFT) X(SHG_MAP_POW) X(SHG_MAP_CLAMP) X(SHG_MAP_ISFINITE) X(SHG_MAP_ADD)            \
    X(SHG_MAP_SUB) X(SHG_MAP_MUL) X(SHG_MAP_DIV) X(SHG_MAP_MINIMUM) X(SHG_MAP_MAXIMUM)             \
    X(SHG_MAP_COMPLEX) X(SHG_MAP_EQUAL) X(SHG_MAP_NOT_EQUAL) X(SHG_MAP_LESS) X(SHG_MAP_LESS_EQUAL) \
    X(SHG_MAP_TANH_GRAD) X(SHG_MAP_SIGMOID_GRAD) X(SHG_MAP_RELU_GRAD) X(SHG_MAP_GELU_GRAD)         \
    X(SHG_MAP_SILU_GRAD)
/* clang-format on */

SHG_GENERIC shg_number shg_logistic(shg_number x) {
    return 1 / (1 + exp(-x));
}

SHG_GENERIC shg_number shg_normal_cdf(shg_number x) {
    return erfc(x * (shg_number)-0.70710678118654752440) / 2;
}

SHG_GENERIC shg_number shg_normal_pdf(shg_number x) {
    return exp(-x * x / 2) * (shg_number)0.39894228040143267794;
}

SHG_GENERIC shg_number shg_larger(shg_number x, shg_number y) {
    return x > y || isnan(x) ? x : y;
}

SHG_GENERIC shg_number shg_smaller(shg_number x, shg_number y) {
    return x < y || isnan(x) ? x : y;
}

/* In all three, a bool result is 0 or 1. SHG_MAP_COMPLEX counts as a complex function. */
SHG_GENERIC shg_number shg_map_real(shg_map_fn fn, shg_number x, shg_number y, shg_number a,
                                    shg_number b) {
    switch (fn) {
    case SHG_MAP_NEG: return -x;
    case SHG_MAP_ABS: return fabs(x);
    case SHG_MAP_SIGN: return (shg_number)((x > 0) - (x < 0));
    case SHG_MAP_SQUARE: return x * x;
    case SHG_MAP_EXP: return exp(x);
    case SHG_MAP_LOG: return log(x);
    case SHG_MAP_SQRT: return sqrt(x);
    case SHG_MAP_SIN: return sin(x);
    case SHG_MAP_COS: return cos(x);
    case SHG_MAP_ERF: return erf(x);
    case SHG_MAP_TANH: return tanh(x);
    case SHG_MAP_SIGMOID: return shg_logistic(x);
    case SHG_MAP_RELU: return x < 0 ? 0 : x;
    case SHG_MAP_GELU: return x < -40 ? 0 : x * shg_normal_cdf(x);
    case SHG_MAP_SILU: return x * shg_logistic(x);
    case SHG_MAP_SCALE: return a * x;
    case SHG_MAP_SHIFT: return x + a;
    case SHG_MAP_POW: return pow(x, a);
    case SHG_MAP_CLAMP: return shg_smaller(shg_larger(x, a), b);
    case SHG_MAP_ISFINITE: return isfinite(x) ? 1 : 0;
    case SHG_MAP_ADD: return x + y;
    case SHG_MAP_SUB: return x - y;
    case SHG_MAP_MUL: return x * y;
    case SHG_MAP_DIV: return x / y;
    case SHG_MAP_MINIMUM: return shg_smaller(x, y);
    case SHG_MAP_MAXIMUM: return shg_larger(x, y);
    case SHG_MAP_EQUAL: return x == y;
    case SHG_MAP_NOT_EQUAL: return x != y;
    case SHG_MAP_LESS: return x < y;
    case SHG_MAP_LESS_EQUAL: return x <= y;
    case SHG_MAP_TANH_GRAD: return x * (1 - y * y);
    case SHG_MAP_SIGMOID_GRAD: return x * y * (1 - y);
    case SHG_MAP_RELU_GRAD: return y > 0 ? x : 0;
    case SHG_MAP_GELU_GRAD: return x * (shg_normal_cdf(y) + (isinf(y) ? 0 : y * shg_normal_pdf(y)));
    case SHG_MAP_SILU_GRAD: return x * shg_logistic(y) * (1 + y * (1 - shg_logistic(y)));
    default: return x;
    }
}

/* Overflow wraps around. */
SHG_SHARED int64_t shg_map_integer(shg_map_fn fn, int64_t x, int64_t y, int64_t a, int64_t b) {
    uint64_t u = (uint64_t)x, v = (uint64_t)y;
    switch (fn) {
    case SHG_MAP_NEG: return (int64_t)(0 - u);
    case SHG_MAP_ABS: return x < 0 ? (int64_t)(0 - u) : x;
    case SHG_MAP_SQUARE: return (int64_t)(u * u);
    case SHG_MAP_SCALE: return (int64_t)(u * (uint64_t)a);
    case SHG_MAP_SHIFT: return (int64_t)(u + (uint64_t)a);
    case SHG_MAP_CLAMP: return x > b || a > b ? b : x < a ? a : x;
    case SHG_MAP_ISFINITE: return 1;
    case SHG_MAP_ADD: return (int64_t)(u + v);
    case SHG_MAP_SUB: return (int64_t)(u - v);
    case SHG_MAP_MUL: return (int64_t)(u * v);
    case SHG_MAP_MINIMUM: return x < y ? x : y;
    case SHG_MAP_MAXIMUM: return x > y ? x : y;
    case SHG_MAP_EQUAL: return x == y;
    case SHG_MAP_NOT_EQUAL: return x != y;
    case SHG_MAP_LESS: return x < y;
    case SHG_MAP_LESS_EQUAL: return x <= y;
    default: return x;
    }
}

SHG_GENERIC void shg_set_pair(shg_number *out, shg_number re, shg_number im) {
    out[0] = re;
    out[1] = im;
}

/* Smith's method, which overflows only if the quotient does. */
SHG_GENERIC void shg_divide_pairs(shg_number *out, const shg_number *x, const shg_number *y) {
    if (y[1] == 0) {
        shg_set_pair(out, x[0] / y[0], x[1] / y[0]);
    } else if (fabs(y[0]) >= fabs(y[1])) {
        shg_number ratio = y[1] / y[0], size = y[0] + y[1] * ratio;
        shg_set_pair(out, (x[0] + x[1] * ratio) / size, (x[1] - x[0] * ratio) / size);
    } else {
        shg_number ratio = y[0] / y[1], size = y[0] * ratio + y[1];
        shg_set_pair(out, (x[0] * ratio + x[1]) / size, (x[1] * ratio - x[0]) / size);
    }
}

/* Each operand is a pair. `real_y` says that the second is a real number, with y[1] zero. */
SHG_GENERIC void shg_map_complex(shg_map_fn fn, shg_number *out, const shg_number *x,
                                 const shg_number *y, bool real_y, shg_number a) {
    const shg_number zero = 0;
    switch (fn) {
    case SHG_MAP_NEG: shg_set_pair(out, -x[0], -x[1]); break;
    case SHG_MAP_ABS: shg_set_pair(out, hypot(x[0], x[1]), zero); break;
    case SHG_MAP_SQUARE: shg_set_pair(out, x[0] * x[0] - x[1] * x[1], 2 * x[0] * x[1]); break;
    case SHG_MAP_EXP:
        shg_set_pair(out, exp(x[0]) * cos(x[1]), x[1] == 0 ? x[1] : exp(x[0]) * sin(x[1]));
        break;
    case SHG_MAP_CONJ: shg_set_pair(out, x[0], -x[1]); break;
    case SHG_MAP_SCALE: shg_set_pair(out, a * x[0], a * x[1]); break;
    case SHG_MAP_SHIFT: shg_set_pair(out, x[0] + a, x[1]); break;
    case SHG_MAP_ADD: shg_set_pair(out, x[0] + y[0], x[1] + y[1]); break;
    case SHG_MAP_SUB: shg_set_pair(out, x[0] - y[0], x[1] - y[1]); break;
    case SHG_MAP_MUL:
        if (real_y)
            shg_set_pair(out, x[0] * y[0], x[1] * y[0]);
        else
            shg_set_pair(out, x[0] * y[0] - x[1] * y[1], x[0] * y[1] + x[1] * y[0]);
        break;
    case SHG_MAP_DIV: shg_divide_pairs(out, x, y); break;
    case SHG_MAP_COMPLEX: shg_set_pair(out, x[0], y[0]); break;
    case SHG_MAP_ISFINITE:
        shg_set_pair(out, (shg_number)(isfinite(x[0]) && isfinite(x[1])), zero);
        break;
    case SHG_MAP_EQUAL: shg_set_pair(out, (shg_number)(x[0] == y[0] && x[1] == y[1]), zero); break;
    case SHG_MAP_NOT_EQUAL:
        shg_set_pair(out, (shg_number)(x[0] != y[0] || x[1] != y[1]), zero);
        break;
    default: shg_set_pair(out, x[0], x[1]); break;
    }
}

#endif
