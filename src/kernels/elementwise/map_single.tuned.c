/* Maps of float32 and complex64, in vectors. */
#include <float.h>

#include "kernels/cpu/vmath.h"
#include "kernels/elementwise/map.h"
#include "kernels/elementwise/scalar.h"

/* Beyond this, sin and cos need more digits of pi than vector_sin() has. */
#define LARGEST_ANGLE 4096.0F

SHG_INLINE shg_vec with_sign_of(shg_vec size, shg_vec x) {
    return (shg_vec)((shg_ivec)size ^ ((shg_ivec)x & INT32_MIN));
}

SHG_INLINE shg_vec vector_sqrt(shg_vec x) {
    for (int i = 0; i < SHG_LANES; i++) x[i] = sqrtf(x[i]);
    return x;
}

SHG_INLINE shg_vec larger(shg_vec x, shg_vec y) {
    return shg_vselect((x > y) | (x != x), x, y); /* NOLINT(misc-redundant-expression) */
}

SHG_INLINE shg_vec smaller(shg_vec x, shg_vec y) {
    return shg_vselect((x < y) | (x != x), x, y); /* NOLINT(misc-redundant-expression) */
}

SHG_INLINE shg_vec logistic(shg_vec x) {
    return 1 / (1 + shg_vexp(-x));
}

/* The Taylor series near zero, where the quotient would cancel. */
SHG_INLINE shg_vec vector_tanh(shg_vec x) {
    static const float series[] = {
        1, -1.0F / 3, 2.0F / 15, -17.0F / 315, 62.0F / 2835, -1382.0F / 155925, 21844.0F / 6081075};
    shg_vec t = shg_vabs(x), near = t * shg_vpolynomial(t * t, series, SHG_LENGTH(series));
    shg_vec far = 1 - 2 / (shg_vexp(2 * t) + 1);
    return with_sign_of(shg_vselect(t < 0.45F, near, far), x);
}

/* x is 2^e m, with m within a factor of sqrt 2 of 1, and log m is 2 atanh((m - 1) / (m + 1)). */
SHG_INLINE shg_vec vector_log(shg_vec x) {
    static const float series[] = {2, 2.0F / 3, 2.0F / 5, 2.0F / 7, 2.0F / 9};
    const int32_t root_half = 0x3F3504F3;
    shg_ivec tiny = x < FLT_MIN;
    shg_ivec bits = ((shg_ivec)shg_vselect(tiny, x * 0x1p24F, x) & INT32_MAX) - root_half;
    shg_vec e = __builtin_convertvector((bits >> 23) - (tiny & 24), shg_vec);
    shg_vec m = (shg_vec)((bits & 0x7FFFFF) + root_half), s = (m - 1) / (m + 1);
    shg_vec value = e * 0.693147181F + s * shg_vpolynomial(s * s, series, SHG_LENGTH(series));
    shg_vec odd = shg_vselect(x == 0, shg_splat(-INFINITY), shg_vselect(x < 0, shg_splat(NAN), x));
    return shg_vselect((x > 0) & (x < INFINITY), value, odd);
}

/* sin(x + quarters pi / 2). pi / 2 is split so that its first two parts multiply exactly. */
SHG_INLINE shg_vec vector_sin(shg_vec x, int quarters) {
    static const float sine[] = {1, -1.0F / 6, 1.0F / 120, -1.0F / 5040, 1.0F / 362880};
    static const float cosine[] = {1, -0.5F, 1.0F / 24, -1.0F / 720, 1.0F / 40320, -1.0F / 3628800};
    shg_vec bounded = shg_vmin(shg_splat(LARGEST_ANGLE), shg_vmax(shg_splat(-LARGEST_ANGLE), x));
    shg_vec rounded = bounded * 0.636619772F + SHG_ROUNDER, n = rounded - SHG_ROUNDER;
    shg_vec r = bounded - n * 1.5703125F - n * 4.837512969970703125e-4F - n * 7.549789954892e-8F;
    shg_ivec turn = ((shg_ivec)rounded & 3) + quarters;
    shg_vec value = shg_vselect((turn & 1) != 0, shg_vpolynomial(r * r, cosine, SHG_LENGTH(cosine)),
                                r * shg_vpolynomial(r * r, sine, SHG_LENGTH(sine)));
    value = shg_vselect((turn & 2) != 0, -value, value);
    shg_ivec beyond = shg_vabs(x) > LARGEST_ANGLE;
    if (memcmp((const char *)&beyond, (const char[sizeof beyond]){0}, sizeof beyond) != 0)
        for (int i = 0; i < SHG_LANES; i++)
            if (beyond[i]) value[i] = quarters ? cosf(x[i]) : sinf(x[i]);
    return value;
}

static bool is_simple_power(double a) {
    return a == 0.5 || a == -0.5 || (fabs(a) <= 4 && a == floor(a));
}

SHG_INLINE shg_vec simple_power(shg_vec x, float a) {
    shg_vec power = shg_splat(1), base = a <= -1 ? 1 / x : x;
    for (int i = (int)fabsf(a); i > 0; i--) power *= base;
    if (fabsf(a) != 0.5F) return power;
    power = shg_vselect(x == -INFINITY, -x, vector_sqrt(x) + 0.0F);
    return a < 0 ? 1 / power : power;
}

SHG_INLINE shg_vec map_vector(shg_map_fn fn, shg_vec x, shg_vec y, float a, float b) {
    const shg_vec zero = {0};
    shg_vec slope;
    switch (fn) {
    case SHG_MAP_NEG: return -x;
    case SHG_MAP_ABS: return shg_vabs(x);
    case SHG_MAP_SIGN: return __builtin_convertvector((x < 0) - (x > 0), shg_vec);
    case SHG_MAP_SQUARE: return x * x;
    case SHG_MAP_EXP: return shg_vexp(x);
    case SHG_MAP_LOG: return vector_log(x);
    case SHG_MAP_SQRT: return vector_sqrt(x);
    case SHG_MAP_SIN: return vector_sin(x, 0);
    case SHG_MAP_COS: return vector_sin(x, 1);
    case SHG_MAP_ERF: return shg_verf(x);
    case SHG_MAP_TANH: return vector_tanh(x);
    case SHG_MAP_SIGMOID: return logistic(x);
    case SHG_MAP_RELU: return shg_vmax(zero, x);
    case SHG_MAP_GELU: return shg_vgelu(x);
    case SHG_MAP_SILU: return x / (1 + shg_vexp(-x));
    case SHG_MAP_SCALE: return a * x;
    case SHG_MAP_SHIFT: return x + a;
    case SHG_MAP_POW: return simple_power(x, a);
    case SHG_MAP_CLAMP: return smaller(larger(x, shg_splat(a)), shg_splat(b));
    case SHG_MAP_ADD: return x + y;
    case SHG_MAP_SUB: return x - y;
    case SHG_MAP_MUL: return x * y;
    case SHG_MAP_DIV: return x / y;
    case SHG_MAP_MINIMUM: return smaller(x, y);
    case SHG_MAP_MAXIMUM: return larger(x, y);
    case SHG_MAP_TANH_GRAD: return x * (1 - y * y);
    case SHG_MAP_SIGMOID_GRAD: return x * y * (1 - y);
    case SHG_MAP_RELU_GRAD: return shg_vselect(y > 0, x, zero);
    case SHG_MAP_GELU_GRAD: shg_vgelu_both(y, &slope); return x * slope;
    case SHG_MAP_SILU_GRAD: slope = logistic(y); return x * slope * (1 + y * (1 - slope));
    default: return x;
    }
}

SHG_INLINE void map_floats(shg_map_fn fn, void *const *data, int64_t count, float a, float b) {
    float *out = data[0];
    const float *x = data[1], *y = data[2];
    int64_t i = 0;
    for (; i + SHG_LANES <= count; i += SHG_LANES)
        shg_vstore(out + i, map_vector(fn, shg_vload(x + i), shg_vload(y + i), a, b));
    int rest = (int)(count - i);
    if (rest == 0) return;
    shg_vec last = map_vector(fn, shg_vload_part(x + i, rest), shg_vload_part(y + i, rest), a, b);
    shg_vstore_part(out + i, last, rest);
}

static void float_row(const shg_map_params *params, void *const *data, int64_t count) {
    switch (params->fn) {
#define CASE(fn)                                                                                   \
    case fn: map_floats(fn, data, count, (float)params->a, (float)params->b); break;
        SHG_EACH_MAP(CASE)
#undef CASE
    default: break;
    }
}

static void comparison_row(const shg_map_params *params, void *const *data, int64_t count) {
    uint8_t *restrict out = data[0];
    const float *x = data[1], *y = data[2];
    shg_map_fn fn = params->fn;
    if (fn == SHG_MAP_ISFINITE)
        for (int64_t i = 0; i < count; i++) out[i] = fabsf(x[i]) <= FLT_MAX;
    if (fn == SHG_MAP_EQUAL || fn == SHG_MAP_NOT_EQUAL)
        for (int64_t i = 0; i < count; i++) out[i] = (x[i] == y[i]) == (fn == SHG_MAP_EQUAL);
    if (fn == SHG_MAP_LESS)
        for (int64_t i = 0; i < count; i++) out[i] = x[i] < y[i];
    if (fn == SHG_MAP_LESS_EQUAL)
        for (int64_t i = 0; i < count; i++) out[i] = x[i] <= y[i];
}

/* For functions that treat both parts of a complex number alike. */
static void parts_row(const shg_map_params *params, void *const *data, int64_t count) {
    float_row(params, data, 2 * count);
}

#define EACH_PAIR(re, im)                                                                          \
    _Pragma("omp simd") for (int64_t i = 0; i < count; i++) {                                      \
        float first = (re), second = (im);                                                         \
        out[2 * i] = first;                                                                        \
        out[2 * i + 1] = second;                                                                   \
    }

static void complex_row(const shg_map_params *params, void *const *data, int64_t count) {
    float *out = data[0];
    const float *x = data[1], *y = data[2];
    if (params->fn == SHG_MAP_CONJ) {
        EACH_PAIR(x[2 * i], -x[2 * i + 1])
    } else if (params->fn == SHG_MAP_ABS) {
        for (int64_t i = 0; i < count; i++)
            out[i] = (float)sqrt((double)x[2 * i] * x[2 * i] + (double)x[2 * i + 1] * x[2 * i + 1]);
    } else {
        EACH_PAIR(x[2 * i] * y[2 * i] - x[2 * i + 1] * y[2 * i + 1],
                  x[2 * i] * y[2 * i + 1] + x[2 * i + 1] * y[2 * i])
    }
}

/* The last input is real. */
static void mixed_row(const shg_map_params *params, void *const *data, int64_t count) {
    float *out = data[0];
    const float *x = data[1], *y = data[2];
    if (params->fn == SHG_MAP_COMPLEX) {
        EACH_PAIR(x[i], y[i])
    } else if (params->fn == SHG_MAP_MUL) {
        EACH_PAIR(x[2 * i] * y[i], x[2 * i + 1] * y[i])
    } else {
        EACH_PAIR(x[2 * i] / y[i], x[2 * i + 1] / y[i])
    }
}

/* A scalar beyond float32's range may still give a result within it. */
static bool fits_float(double a) {
    return a == 0 || (fabs(a) >= FLT_MIN && fabs(a) <= FLT_MAX);
}

shg_map_row *SHG_THIS_ISA(shg_single_row)(const shg_map_params *params, const shg_block *blocks) {
    shg_map_fn fn = params->fn;
    shg_dtype out = blocks[0].dtype, last = blocks[shg_map_arity(fn)].dtype;
    if (fn == SHG_MAP_WHERE || (fn == SHG_MAP_POW && !is_simple_power(params->a)) ||
        (fn == SHG_MAP_SCALE && !fits_float(params->a)))
        return NULL;
    if (last == SHG_F32)
        return out == SHG_F32 ? float_row : out == SHG_BOOL ? comparison_row : mixed_row;
    if (last != SHG_C64) return NULL;
    if (fn == SHG_MAP_NEG || fn == SHG_MAP_SCALE || fn == SHG_MAP_ADD || fn == SHG_MAP_SUB)
        return parts_row;
    if (fn == SHG_MAP_CONJ || fn == SHG_MAP_ABS || fn == SHG_MAP_MUL || fn == SHG_MAP_SQUARE)
        return complex_row;
    return NULL;
}
