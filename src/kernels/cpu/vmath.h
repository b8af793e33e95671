/* Vector maths, in either precision. Each function gives NaN for NaN. Errors are relative, and are
 * given for float32 and then for float64; tests/vector holds the functions to them. */
#ifndef SHG_KERNELS_CPU_VMATH_H
#define SHG_KERNELS_CPU_VMATH_H

#include <float.h>
#include <math.h>

#include "kernels/cpu/simd.h"

#define SHG_MANTISSA_BITS SHG_BY_PRECISION(23, 52)
#define SHG_EXPONENT_BIAS SHG_BY_PRECISION(127, 1023)

/* Adding this to a small number rounds it to an integer, which lands in the sum's low bits. */
#define SHG_ROUNDER SHG_BY_PRECISION(0x1.8p23F, 0x1.8p52)

/* How many vectors the functions that take `many` are best given. Their steps interleave, to hide
 * the latency. */
enum { SHG_GELU_BATCH = 4 };

SHG_INLINE shg_vec shg_vclamp(shg_vec x, shg_real_t low, shg_real_t high) {
    return shg_vmin(shg_splat(high), shg_vmax(shg_splat(low), x));
}

SHG_INLINE void shg_vpolynomials(shg_vec *sums, const shg_vec *x, int many, const shg_real_t *c,
                                 int count) {
    SHG_UNROLL (j, many) sums[j] = shg_splat(c[count - 1]);
    SHG_UNROLL (i, count - 1) {
        SHG_UNROLL (j, many) {
            sums[j] = sums[j] * x[j] + c[count - 2 - i];
            if (many > 1) SHG_KEEP_ORDER(sums[j]);
        }
    }
}

/* c[0] + c[1] x + c[2] x^2 + ... */
SHG_INLINE shg_vec shg_vpolynomial(shg_vec x, const shg_real_t *c, int count) {
    shg_vec sum;
    shg_vpolynomials(&sum, &x, 1, c, count);
    return sum;
}

/* x 2^n, where `rounded` is n + SHG_ROUNDER, and n is within twice the exponent's range. */
SHG_INLINE shg_vec shg_vldexp(shg_vec x, shg_vec rounded) {
#ifdef SHG_BUILD_AVX512
    return SHG_X86(_mm512_scalef)(x, rounded - SHG_ROUNDER);
#else
    /* Two factors, since 2^n alone may be out of range. */
    typedef SHG_BY_PRECISION(uint32_t, uint64_t) bits __attribute__((vector_size(sizeof x)));
    bits biased = ((bits)rounded + 2 * SHG_EXPONENT_BIAS) & (4 * SHG_EXPONENT_BIAS + 3);
    bits half = biased >> 1;
    return x * (shg_vec)(half << SHG_MANTISSA_BITS) *
           (shg_vec)((biased - half) << SHG_MANTISSA_BITS);
#endif
}

/* exp(r), for |r| up to log(2) / 2. */
static const shg_real_t shg_exp_series[] = {
#ifdef SHG_BUILD_F64
    // clang-format off
    1, 1, 0.5000000000000001, 0.16666666666666669, 0.041666666666623824, 0.008333333333330039,
    0.0013888888917367081, 0.00019841269863171557, 2.4801521057868204e-05, 2.7557268276905696e-06,
    2.7620201591031547e-07, 2.5100472505694996e-08
// clang-format on
#else
    1, 1, 0.49999994F, 0.166665152F, 0.041668456F, 0.0083694132F, 0.00138131715F
#endif
};

/* Gives r, where x = n log(2) + r, and sets `rounded` to n + SHG_ROUNDER. log(2) is split so that
 * its first part multiplies exactly. */
SHG_INLINE shg_vec shg_vreduce_exp(shg_vec x, shg_vec *rounded) {
    *rounded = x * SHG_R(M_LOG2E) + SHG_ROUNDER;
    shg_vec n = *rounded - SHG_ROUNDER;
    return x - n * SHG_BY_PRECISION(0.693359375F, 6.93147180369123816490e-01) -
           n * SHG_BY_PRECISION(-2.12194440e-4F, 1.90821492927058770002e-10);
}

/* Within 2e-7, and 4e-16. It overflows to infinity, and underflows gradually to zero. */
SHG_INLINE shg_vec shg_vexp(shg_vec x) {
    x = shg_vclamp(x, SHG_BY_PRECISION(-104, -746), SHG_BY_PRECISION(89, 710));
    shg_vec rounded, r = shg_vreduce_exp(x, &rounded);
    return shg_vldexp(shg_vpolynomial(r, shg_exp_series, SHG_LENGTH(shg_exp_series)), rounded);
}

/* exp(x) - 1, within 3e-7, and 6e-16. It works on half the result, as 2^n alone may overflow. */
SHG_INLINE shg_vec shg_vexpm1(shg_vec x) {
    shg_vec rounded, r = shg_vreduce_exp(shg_vclamp(x, -40, SHG_BY_PRECISION(89, 710)), &rounded);
    shg_vec rest = r * r * shg_vpolynomial(r, shg_exp_series + 2, SHG_LENGTH(shg_exp_series) - 2);
    shg_vec half = shg_vldexp(shg_splat(SHG_R(0.5)), rounded);
    shg_vec value = 2 * (half * (r + rest) + (half - SHG_R(0.5)));
    return shg_vselect(shg_vabs(x) < SHG_R(1e-20), x, value);
}

/* Within 3e-7, and 6e-16. x is 2^e m, with m within a factor of sqrt(2) of 1, and log(m) is
 * 2 atanh((m - 1) / (m + 1)). */
SHG_INLINE shg_vec shg_vlog(shg_vec x) {
    static const shg_real_t series[] = {2,        2.0 / 3,  2.0 / 5,  2.0 / 7,  2.0 / 9, 2.0 / 11,
                                        2.0 / 13, 2.0 / 15, 2.0 / 17, 2.0 / 19, 2.0 / 21};
    const shg_ivec root_half = (shg_ivec)shg_splat(SHG_R(M_SQRT1_2));
    shg_ivec subnormal = x < SHG_BY_PRECISION(FLT_MIN, DBL_MIN);
    shg_ivec bits = (shg_ivec)shg_vabs(shg_vselect(subnormal, x * SHG_R(0x1p54), x)) - root_half;
    shg_ivec exponent = (bits >> SHG_MANTISSA_BITS) - (subnormal & 54);
    shg_vec e = (shg_vec)(exponent + (shg_ivec)shg_splat(SHG_ROUNDER)) - SHG_ROUNDER;
    shg_vec m = (shg_vec)((bits & (((shg_bits_t)1 << SHG_MANTISSA_BITS) - 1)) + root_half);
    shg_vec s = (m - 1) / (m + 1);
    shg_vec value = e * SHG_R(M_LN2) + s * shg_vpolynomial(s * s, series, SHG_BY_PRECISION(5, 11));
    shg_vec odd = shg_vselect(x == 0, shg_splat(-INFINITY), shg_vselect(x < 0, shg_splat(NAN), x));
    return shg_vselect((x > 0) & (x < INFINITY), value, odd);
}

/* log(1 + x), within 4e-7, and 8e-16. The second term undoes the rounding of 1 + x. */
SHG_INLINE shg_vec shg_vlog1p(shg_vec x) {
    shg_vec sum = 1 + x, value = shg_vlog(sum);
    value = shg_vselect((sum > 0) & (sum < INFINITY), value + (x - (sum - 1)) / sum, value);
    return shg_vselect(x == 0, x, value);
}

/* Within 4e-7, and 8e-16. */
SHG_INLINE shg_vec shg_vtanh(shg_vec x) {
    shg_vec e = shg_vexpm1(-2 * shg_vabs(x));
    return shg_vflip_sign(-e / (e + 2), x);
}

/* 1 / (1 + exp(-x)), within 4e-7, and 8e-16. */
SHG_INLINE shg_vec shg_vsigmoid(shg_vec x) {
    return 1 / (1 + shg_vexp(-x));
}

/* sin(x + quarters pi / 2), for 0 or 1 quarters. pi / 2 is split so that its first two parts
 * multiply exactly. Angles that need more digits of it go to the C library. */
SHG_INLINE shg_vec shg_vsin_shifted(shg_vec x, int quarters) {
    static const shg_real_t sine[] = {1,
                                      -1 / 6.0,
                                      1 / 120.0,
                                      -1 / 5040.0,
                                      1 / 362880.,
                                      -1 / 39916800.0,
                                      1 / 6227020800.0,
                                      -1 / 1307674368e3,
                                      1 / 355687428096e3};
    static const shg_real_t cosine[] = {1,
                                        -1 / 2.0,
                                        1 / 24.0,
                                        -1 / 720.0,
                                        1 / 40320.0,
                                        -1 / 3628800.0,
                                        1 / 479001600.0,
                                        -1 / 87178291200.0,
                                        1 / 20922789888e3};
    const shg_real_t largest = SHG_BY_PRECISION(4096, 1 << 20);
    shg_vec bounded = shg_vclamp(x, -largest, largest);
    shg_vec rounded = bounded * SHG_R(M_2_PI) + SHG_ROUNDER, n = rounded - SHG_ROUNDER;
    shg_vec r = bounded - n * SHG_BY_PRECISION(1.5703125F, 1.57079632673412561417) -
                n * SHG_BY_PRECISION(4.837512969970703125e-4F, 6.07710050630396597660e-11) -
                n * SHG_BY_PRECISION(7.549789954892e-8F, 2.02226624879595063154e-21);
    shg_ivec quadrant = ((shg_ivec)rounded & 3) + quarters;
    shg_vec value =
        shg_vselect((quadrant & 1) != 0, shg_vpolynomial(r * r, cosine, SHG_BY_PRECISION(6, 9)),
                    r * shg_vpolynomial(r * r, sine, SHG_BY_PRECISION(5, 9)));
    value = shg_vselect((quadrant & 2) != 0, -value, value);
    shg_ivec beyond = shg_vabs(x) > largest;
    if (shg_vany(beyond))
        for (int i = 0; i < SHG_LANES; i++)
            if (beyond[i]) value[i] = (shg_real_t)(quarters ? cos : sin)(x[i]);
    return value;
}

/* Both are within 2e-7, and 4e-16, of the true value: an absolute error. */
SHG_INLINE shg_vec shg_vsin(shg_vec x) {
    return shg_vsin_shifted(x, 0);
}

SHG_INLINE shg_vec shg_vcos(shg_vec x) {
    return shg_vsin_shifted(x, 1);
}

/* For the normal distribution Phi, it sets t to |x|, capped where the tail has died away, and
 * `tails` to Phi(-t). `derivatives`, unless it is null, gets that of t Phi(-t). */
#ifdef SHG_BUILD_F64
/* Phi(-t) is exp(-t^2 / 2) above(t) / below(t). With t^2 = r - 2 n log(2), the exponential is
 * 2^n (even - r odd) / (even + r odd), so one division serves both. The polynomials are fitted. */
SHG_INLINE void shg_vnormal_tails(shg_vec *t, shg_vec *tails, shg_vec *derivatives,
                                  const shg_vec *x, int many) {
    // clang-format off
    static const double above[] = {
        0.5, 0.5049351825833367, 0.2568547491688151, 0.07806292362881258, 0.014742862981018632,
        0.0016291124512186487, 8.258104317743912e-05};
    static const double below[] = {
        1, 1.8077549259695527, 1.4560892434834414, 0.6800010310767662, 0.19979667655184918,
        0.0371590403955265, 0.004083716230257806, 0.00020699673924568816};
    // clang-format on
    static const double even_of[] = {968489.1105510691, 26901.671913518963, 60.03008646559801};
    static const double odd_of[] = {242122.27763776729, 1681.2038609265264, 1.0};
    shg_vec denominators[SHG_GELU_BATCH];
    SHG_UNROLL (j, many) t[j] = shg_vmin(shg_splat(39), shg_vabs(x[j]));
    shg_vpolynomials(tails, t, many, above, SHG_LENGTH(above));
    shg_vpolynomials(denominators, t, many, below, SHG_LENGTH(below));
    SHG_UNROLL (j, many) {
        shg_vec square = t[j] * t[j], rounded = square * (-M_LOG2E / 2) + SHG_ROUNDER;
        shg_vec r = square + (rounded - SHG_ROUNDER) * (2 * M_LN2);
        shg_vec even = shg_vpolynomial(r * r, even_of, 3),
                odd = r * shg_vpolynomial(r * r, odd_of, 3);
        shg_vec scale = shg_vldexp((even - odd) / ((even + odd) * denominators[j]), rounded);
        if (derivatives)
            derivatives[j] = scale * (tails[j] - t[j] * 0.3989422804014327 * denominators[j]);
        tails[j] *= scale;
    }
}
#else
/* The polynomials are minimax fits to the fourth root of Phi(-t), and to the derivative over
 * Phi(-t). */
SHG_INLINE void shg_vnormal_tails(shg_vec *t, shg_vec *tails, shg_vec *derivatives,
                                  const shg_vec *x, int many) {
    static const float root_of[] = {0.840896487F,     -0.16773653F,    -0.0501812994F,
                                    0.00461010262F,   0.00384103274F,  -6.27281697e-05F,
                                    -0.000298400701F, 5.69078402e-05F, -3.3000299e-06F};
    static const float ratio_of[] = {1.00000107F,   -0.797951877F,   -0.635988116F,  -0.111129314F,
                                     0.0225140192F, -0.00272939261F, 0.000149060957F};
    SHG_UNROLL (j, many) t[j] = shg_vmin(shg_splat(5.62F), shg_vabs(x[j]));
    shg_vpolynomials(tails, t, many, root_of, SHG_LENGTH(root_of));
    if (derivatives) shg_vpolynomials(derivatives, t, many, ratio_of, SHG_LENGTH(ratio_of));
    SHG_UNROLL (j, many) {
        shg_vec square = tails[j] * tails[j];
        tails[j] = square * square;
        if (derivatives) derivatives[j] *= tails[j];
    }
}
#endif

/* Within 2e-7, and 4e-16. */
SHG_INLINE shg_vec shg_verf(shg_vec x) {
    shg_vec t = shg_vabs(x), complement;
#ifdef SHG_BUILD_F64
    static const double near[] = {
        1.1283791670955126,      -0.37612638903183543,   0.11283791670945006,
        -0.02686617064323777,    0.0052239776071164225,  -0.0008548325975389692,
        0.00012055294904839707,  -1.492473690741966e-05, 1.6447424703317362e-06,
        -1.6208483801871705e-07, 1.3720064546777686e-08, -7.795898827002142e-10};
    shg_vec scaled = t * M_SQRT2, capped;
    shg_vnormal_tails(&capped, &complement, NULL, &scaled, 1);
    complement *= 2;
#else
    static const float near[] = {1.12837911F,    -0.37612626F,     0.112836003F,   -0.0268544443F,
                                 0.00518953335F, -0.000802081951F, 7.88903999e-05F};
    /* The fourth root of erfc(1 + t). */
    static const float far[] = {0.629769564F,    -0.415487975F,   0.00436114054F, 0.0506088436F,
                                -0.00320937694F, -0.00619130116F, 0.00182828901F, -0.000157093134F};
    shg_vec root = shg_vpolynomial(t - 1, far, SHG_LENGTH(far)), square = root * root;
    complement = shg_vselect(t >= 4, shg_splat(0), square * square);
#endif
    shg_vec small = t * shg_vpolynomial(t * t, near, SHG_LENGTH(near));
    return shg_vflip_sign(shg_vselect(t < 1, small, 1 - complement), x);
}

/* Turns up to SHG_GELU_BATCH vectors into their GELU, which is max(x, 0) - |x| Phi(-|x|), within
 * 4e-7, and 4e-16, of max(1, |x|). `derivatives`, unless it is null, gets the derivative within
 * 1e-6, and 8e-16. */
SHG_INLINE void shg_vgelu_many(shg_vec *x, shg_vec *derivatives, int many) {
    shg_vec t[SHG_GELU_BATCH], tails[SHG_GELU_BATCH];
    shg_vnormal_tails(t, tails, derivatives, x, many);
    SHG_UNROLL (j, many) {
#ifdef SHG_BUILD_AVX2
        if (derivatives)
            derivatives[j] = SHG_X86(_mm256_blendv)(1 - derivatives[j], derivatives[j], x[j]);
#else
        if (derivatives) derivatives[j] = shg_vselect(x[j] > 0, 1 - derivatives[j], derivatives[j]);
#endif
        x[j] = shg_vmax(shg_splat(0), x[j]) - t[j] * tails[j];
    }
}

SHG_INLINE shg_vec shg_vgelu_both(shg_vec x, shg_vec *derivative) {
    shg_vgelu_many(&x, derivative, 1);
    return x;
}

SHG_INLINE shg_vec shg_vgelu(shg_vec x) {
    return shg_vgelu_both(x, NULL);
}

#endif
