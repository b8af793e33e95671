/* Vector exp, erf and GELU. Each gives NaN for NaN. Tests hold them to the errors stated. */
#ifndef SHG_KERNELS_CPU_VMATH_H
#define SHG_KERNELS_CPU_VMATH_H

#include "kernels/cpu/simd.h"

/* A short loop whose count is a constant once inlined. Clang unrolls these by itself, and given the
 * pragma would do so before inlining, which keeps the sums out of registers. */
// NOLINTBEGIN(bugprone-macro-parentheses)
#ifdef __clang__
#define SHG_UNROLL(i, count) for (int i = 0; i < (count); i++)
#else
#define SHG_UNROLL(i, count) _Pragma("GCC unroll 12") for (int i = 0; i < (count); i++)
#endif
// NOLINTEND(bugprone-macro-parentheses)

/* Adding this to a small float rounds it to an integer, which lands in the sum's low bits. */
#define SHG_ROUNDER 0x1.8p23F

/* These two give `b` where either operand is NaN. */
SHG_INLINE shg_vec shg_vmin(shg_vec a, shg_vec b) {
#if defined(SHG_BUILD_AVX512)
    return _mm512_min_ps(a, b);
#elif defined(SHG_BUILD_AVX2)
    return _mm256_min_ps(a, b);
#else
    return shg_vselect(a < b, a, b);
#endif
}

SHG_INLINE shg_vec shg_vmax(shg_vec a, shg_vec b) {
#if defined(SHG_BUILD_AVX512)
    return _mm512_max_ps(a, b);
#elif defined(SHG_BUILD_AVX2)
    return _mm256_max_ps(a, b);
#else
    return shg_vselect(a > b, a, b);
#endif
}

SHG_INLINE shg_vec shg_vabs(shg_vec x) {
    return (shg_vec)((shg_ivec)x & INT32_MAX);
}

/* How many vectors shg_vgelu_many() is best given. Their steps interleave, to hide the latency. */
enum { SHG_GELU_BATCH = 4 };

SHG_INLINE void shg_vpolynomials(shg_vec *sums, const shg_vec *x, int many, const float *c,
                                 int count) {
    SHG_UNROLL (j, many) sums[j] = shg_splat(c[count - 1]);
    SHG_UNROLL (i, count - 1) {
        SHG_UNROLL (j, many) {
            sums[j] = sums[j] * x[j] + c[count - 2 - i];
#if defined(SHG_BUILD_AVX2) || defined(SHG_BUILD_AVX512)
            if (many > 1) __asm__ volatile("" : "+v"(sums[j])); /* or the compiler undoes that */
#endif
        }
    }
}

/* c[0] + c[1] x + c[2] x^2 + ... */
SHG_INLINE shg_vec shg_vpolynomial(shg_vec x, const float *c, int count) {
    shg_vec sum;
    shg_vpolynomials(&sum, &x, 1, c, count);
    return sum;
}

/* Within 2e-7 relative. It overflows to infinity, and underflows gradually to zero. */
SHG_INLINE shg_vec shg_vexp(shg_vec x) {
    static const float c[] = {
        1, 1, 0.49999994F, 0.166665152F, 0.041668456F, 0.0083694132F, 0.00138131715F};
    x = shg_vmin(shg_splat(89), shg_vmax(shg_splat(-104), x));
    shg_vec rounded = x * 1.44269504F + SHG_ROUNDER, n = rounded - SHG_ROUNDER;
    shg_vec rest = shg_vpolynomial(x - n * 0.693359375F + n * 2.12194440e-4F, c, SHG_LENGTH(c));
#if defined(SHG_BUILD_AVX512)
    return _mm512_scalef_ps(rest, n);
#else
    /* 2^n as two factors, since it may lie beyond the exponent's range. */
    shg_ivec biased = ((shg_ivec)rounded + 254) & 511, half = biased >> 1;
    return rest * (shg_vec)(half << 23) * (shg_vec)((biased - half) << 23);
#endif
}

/* Within 2e-7 relative. */
SHG_INLINE shg_vec shg_verf(shg_vec x) {
    static const float near[] = {1.12837911F,    -0.37612626F,     0.112836003F,   -0.0268544443F,
                                 0.00518953335F, -0.000802081951F, 7.88903999e-05F};
    /* The fourth root of erfc(1 + t). */
    static const float far[] = {0.629769564F,    -0.415487975F,   0.00436114054F, 0.0506088436F,
                                -0.00320937694F, -0.00619130116F, 0.00182828901F, -0.000157093134F};
    shg_vec t = shg_vmin(shg_splat(4), shg_vabs(x));
    shg_vec root = shg_vpolynomial(t - 1, far, SHG_LENGTH(far)), square = root * root;
    shg_vec size = shg_vselect(t < 1, t * shg_vpolynomial(t * t, near, SHG_LENGTH(near)),
                               shg_vselect(t >= 4, shg_splat(1), 1 - square * square));
    return (shg_vec)((shg_ivec)size | ((shg_ivec)x & INT32_MIN));
}

/* Turns up to SHG_GELU_BATCH vectors into their GELU, within 4e-7 max(1, |x|). `slopes`, unless it
 * is null, gets the derivative within 1e-6.
 *
 * gelu(x) is max(x, 0) - q(|x|), where q(t) = t Phi(-t) dies away by t = 6. The polynomials are
 * minimax fits to the fourth root of Phi(-t), and to q'(t) / Phi(-t). */
SHG_INLINE void shg_vgelu_many(shg_vec *x, shg_vec *slopes, int many) {
    static const float root_of[] = {0.840896487F,     -0.16773653F,    -0.0501812994F,
                                    0.00461010262F,   0.00384103274F,  -6.27281697e-05F,
                                    -0.000298400701F, 5.69078402e-05F, -3.3000299e-06F};
    static const float ratio_of[] = {1.00000107F,   -0.797951877F,   -0.635988116F,  -0.111129314F,
                                     0.0225140192F, -0.00272939261F, 0.000149060957F};
    shg_vec t[SHG_GELU_BATCH], roots[SHG_GELU_BATCH];
    SHG_UNROLL (j, many) t[j] = shg_vmin(shg_splat(5.62F), shg_vabs(x[j]));
    shg_vpolynomials(roots, t, many, root_of, SHG_LENGTH(root_of));
    if (slopes) shg_vpolynomials(slopes, t, many, ratio_of, SHG_LENGTH(ratio_of));
    SHG_UNROLL (j, many) {
        shg_vec square = roots[j] * roots[j], phi = square * square;
        if (slopes) {
            shg_vec fall = phi * slopes[j];
#if defined(SHG_BUILD_AVX2)
            slopes[j] = _mm256_blendv_ps(1 - fall, fall, x[j]);
#else
            slopes[j] = shg_vselect(x[j] > 0, 1 - fall, fall);
#endif
        }
        x[j] = shg_vmax(shg_splat(0), x[j]) - t[j] * phi;
    }
}

SHG_INLINE shg_vec shg_vgelu_both(shg_vec x, shg_vec *slope) {
    shg_vgelu_many(&x, slope, 1);
    return x;
}

SHG_INLINE shg_vec shg_vgelu(shg_vec x) {
    return shg_vgelu_both(x, NULL);
}

#endif
