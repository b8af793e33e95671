/* Vector exp, erf and GELU. Each gives NaN for NaN. Tests hold them to the errors stated. */
#ifndef SHG_CPU_VMATH_H
#define SHG_CPU_VMATH_H

#include "backend/cpu/tuned/simd.h"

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

/* c[0] + c[1] x + c[2] x^2 + ... */
SHG_INLINE shg_vec shg_vpolynomial(shg_vec x, const float *c, int count) {
    shg_vec sum = shg_splat(c[count - 1]);
#pragma GCC unroll 12
    for (int i = count - 2; i >= 0; i--) sum = sum * x + c[i];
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

/* gelu(x) is max(x, 0) - q(|x|), where q(t) = t Phi(-t) dies away by t = 6. This gives q and q'. */
#if defined(SHG_BUILD_AVX512)
SHG_INLINE shg_vec shg_gelu_tail(shg_vec x, shg_vec *slope) {
    /* Column i is a quintic in t - i / 5.25, whose derivative meets q' at Chebyshev's nodes. */
    static const float pieces[6][32] __attribute__((aligned(64))) = {
        {0,
         8.085105e-2F,
         1.339502e-1F,
         1.6220263e-1F,
         1.6994928e-1F,
         1.6233514e-1F,
         1.4462738e-1F,
         1.21614955e-1F,
         9.7185746e-2F,
         7.412251e-2F,
         5.4105736e-2F,
         3.787125e-2F,
         2.5452545e-2F,
         1.6441e-2F,
         1.0214346e-2F,
         6.1067617e-3F,
         3.514851e-3F,
         1.9482098e-3F,
         1.0401715e-3F,
         5.350566e-4F,
         2.652089e-4F,
         1.2668493e-4F,
         5.8325044e-5F,
         2.588303e-5F,
         1.1072234e-5F,
         4.5660504e-6F,
         1.8153169e-6F,
         6.958061e-7F,
         2.5713604e-7F,
         9.161981e-8F,
         3.1475917e-8F,
         0},
        {5.e-1F,         3.4984505e-1F,  2.1027856e-1F,  9.022719e-2F,
         -4.3240767e-3F, -7.096174e-2F,  -1.1074197e-1F, -1.2746888e-1F,
         -1.2660383e-1F, -1.1410445e-1F, -9.544989e-2F,  -7.500631e-2F,
         -5.576795e-2F,  -3.9412692e-2F, -2.6558913e-2F, -1.7102916e-2F,
         -1.0541981e-2F, -6.2273005e-3F, -3.5287023e-3F, -1.9195199e-3F,
         -1.0029819e-3F, -5.036495e-4F,  -2.4314955e-4F, -1.12894835e-4F,
         -5.042584e-5F,  -2.1672813e-5F, -8.964999e-6F,  -3.5697315e-6F,
         -1.3684806e-6F, -5.051481e-7F,  -1.7956751e-7F, 0},
        {-3.9894152e-1F, -3.8466287e-1F, -3.4409693e-1F, -2.835257e-1F,
         -2.1181782e-1F, -1.3852587e-1F, -7.203526e-2F,  -1.8223822e-2F,
         2.011441e-2F,   4.3081712e-2F,  5.2933414e-2F,  5.3088624e-2F,
         4.719096e-2F,   3.8419265e-2F,  2.91232e-2F,    2.0752108e-2F,
         1.39839295e-2F, 8.9474805e-3F,  5.4515987e-3F,  3.1696905e-3F,
         1.7614765e-3F,  9.367999e-4F,   4.7726402e-4F,  2.331107e-4F,
         1.0923076e-4F,  4.912998e-5F,   2.1221162e-5F,  8.8061215e-6F,
         3.5118912e-6F,  1.3463759e-6F,  4.9633206e-7F,  0},
        {1.8622883e-15F, 4.9297296e-2F,  9.080831e-2F,   1.18547186e-1F,
         1.2958895e-1F,  1.2444745e-1F,  1.06538765e-1F, 8.099268e-2F,
         5.3243726e-2F,  2.7829396e-2F,  7.6766796e-3F,  -6.050584e-3F,
         -1.3653747e-2F, -1.6360246e-2F, -1.5757432e-2F, -1.3350424e-2F,
         -1.0307436e-2F, -7.3812725e-3F, -4.9530445e-3F, -3.134647e-3F,
         -1.8792786e-3F, -1.0706404e-3F, -5.80976e-4F,   -3.0082223e-4F,
         -1.488358e-4F,  -7.044314e-5F,  -3.1922897e-5F, -1.386208e-5F,
         -5.771574e-6F,  -2.3053412e-6F, -8.8379824e-7F, 0},
        {6.632101e-2F,   6.1021414e-2F,  4.636193e-2F,   2.5684616e-2F,
         3.4458628e-3F,  -1.602803e-2F,  -2.9618131e-2F, -3.600196e-2F,
         -3.5644826e-2F, -3.0304542e-2F, -2.2301076e-2F, -1.3823515e-2F,
         -6.466252e-3F,  -1.0603255e-3F, 2.2463098e-3F,  3.7671118e-3F,
         4.026315e-3F,   3.5582187e-3F,  2.7892727e-3F,  1.9981202e-3F,
         1.3286675e-3F,  8.2780677e-4F,  4.8618138e-4F,  2.7030398e-4F,
         1.4269838e-4F,  7.1696566e-5F,  3.4345227e-5F,  1.5708678e-5F,
         6.867804e-6F,   2.8728507e-6F,  1.1507195e-6F,  0},
        {5.770632e-13F,  -1.0918892e-2F, -1.9299516e-2F, -2.3368876e-2F,
         -2.260308e-2F,  -1.7769847e-2F, -1.0552868e-2F, -2.9388387e-3F,
         3.3869634e-3F,  7.4344296e-3F,  9.00546e-3F,    8.533042e-3F,
         6.7825667e-3F,  4.54977e-3F,    2.4501632e-3F,  8.3310466e-4F,
         -1.9908515e-4F, -7.133271e-4F,  -8.5604895e-4F, -7.8247505e-4F,
         -6.1642146e-4F, -4.3748762e-4F, -2.857652e-4F,  -1.7388687e-4F,
         -9.932241e-5F,  -5.352921e-5F,  -2.7321074e-5F, -1.3242173e-5F,
         -6.107891e-6F,  -2.6854484e-6F, -1.1269873e-6F, 0}};
    shg_vec t = shg_vmin(shg_splat(31 / 5.25F), shg_vabs(x));
    shg_vec piece = t * 5.25F + SHG_ROUNDER, c[6];
    t -= (piece - SHG_ROUNDER) * (1 / 5.25F);
#pragma GCC unroll 6
    for (int i = 0; i < 6; i++)
        c[i] =
            _mm512_permutex2var_ps(shg_vload(pieces[i]), (__m512i)piece, shg_vload(pieces[i] + 16));
    shg_vec value = c[5] * t + c[4];
    *slope = c[5];
#pragma GCC unroll 4
    for (int i = 3; i >= 0; i--) {
        *slope = *slope * t + value;
        value = value * t + c[i];
    }
    return value;
}
#else
SHG_INLINE shg_vec shg_gelu_tail(shg_vec x, shg_vec *slope) {
    /* Minimax fits to the fourth root of Phi(-t), and to q'(t) / Phi(-t). */
    static const float root_of[] = {0.840896487F,     -0.16773653F,    -0.0501812994F,
                                    0.00461010262F,   0.00384103274F,  -6.27281697e-05F,
                                    -0.000298400701F, 5.69078402e-05F, -3.3000299e-06F};
    static const float ratio_of[] = {1.00000107F,   -0.797951877F,   -0.635988116F,  -0.111129314F,
                                     0.0225140192F, -0.00272939261F, 0.000149060957F};
    shg_vec t = shg_vmin(shg_splat(5.62F), shg_vabs(x));
    shg_vec root = shg_vpolynomial(t, root_of, SHG_LENGTH(root_of));
    shg_vec square = root * root, phi = square * square;
    *slope = phi * shg_vpolynomial(t, ratio_of, SHG_LENGTH(ratio_of));
    return t * phi;
}
#endif

/* GELU within 4e-7 max(1, |x|), and in `slope` its derivative within 1e-6. */
SHG_INLINE shg_vec shg_vgelu_both(shg_vec x, shg_vec *slope) {
    shg_vec fall, tail = shg_gelu_tail(x, &fall);
#if defined(SHG_BUILD_AVX512)
    __mmask16 positive = _mm512_cmp_ps_mask(x, shg_splat(0), _CMP_GT_OQ);
    *slope = _mm512_mask_sub_ps(fall, positive, shg_splat(1), fall);
#elif defined(SHG_BUILD_AVX2)
    *slope = _mm256_blendv_ps(1 - fall, fall, x);
#else
    *slope = shg_vselect(x > 0, 1 - fall, fall);
#endif
    return shg_vmax(shg_splat(0), x) - tail;
}

SHG_INLINE shg_vec shg_vgelu(shg_vec x) {
    shg_vec unused;
    return shg_vgelu_both(x, &unused);
}

#endif
