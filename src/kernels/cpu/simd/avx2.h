/* simd.h's functions for AVX2 with FMA. */
#ifndef SHG_KERNELS_CPU_SIMD_AVX2_H
#define SHG_KERNELS_CPU_SIMD_AVX2_H

#include "kernels/cpu/simd/x86.h"

#define SHG_REGISTERS 16

SHG_INLINE __m256i shg_first_lanes(int count) {
    typedef int32_t words __attribute__((vector_size(32)));
    return (__m256i)((words){0, 1, 2, 3, 4, 5, 6, 7} < count * (SHG_REAL_BYTES / 4));
}

SHG_INLINE shg_vec shg_vload_part(const shg_real_t *from, int count) {
    return SHG_X86(_mm256_maskload)(from, shg_first_lanes(count));
}

/* A masked store is slow on AMD's processors, so the commonest counts avoid it. */
SHG_INLINE void shg_vstore_part(shg_real_t *to, shg_vec v, int count) {
    if (count == SHG_LANES)
        shg_vstore(to, v);
    else if (count == SHG_LANES / 2)
        _mm_storeu_ps((float *)to, _mm256_castps256_ps128((__m256)v));
    else if (count == 1)
        to[0] = v[0];
    else
        SHG_X86(_mm256_maskstore)(to, shg_first_lanes(count), v);
}

SHG_INLINE shg_vec shg_vmin(shg_vec a, shg_vec b) {
    return SHG_X86(_mm256_min)(a, b);
}

SHG_INLINE shg_vec shg_vmax(shg_vec a, shg_vec b) {
    return SHG_X86(_mm256_max)(a, b);
}

SHG_INLINE shg_vec shg_vsqrt(shg_vec v) {
    return SHG_X86(_mm256_sqrt)(v);
}

SHG_INLINE shg_real_t shg_vsum(shg_vec v) {
#ifdef SHG_BUILD_F64
    __m128d half = _mm256_castpd256_pd128(v) + _mm256_extractf128_pd(v, 1);
#else
    __m128 half = _mm256_castps256_ps128(v) + _mm256_extractf128_ps(v, 1);
    half += _mm_movehl_ps(half, half);
#endif
    return half[0] + half[1];
}

SHG_INLINE bool shg_vany(shg_ivec mask) {
    return !_mm256_testz_si256((__m256i)mask, (__m256i)mask);
}

SHG_INLINE shg_vec shg_vreals(shg_vec v) {
    return SHG_BY_PRECISION(_mm256_moveldup_ps(v), _mm256_movedup_pd(v));
}

SHG_INLINE shg_vec shg_vimags(shg_vec v) {
    return SHG_BY_PRECISION(_mm256_movehdup_ps(v), _mm256_permute_pd(v, 0xF));
}

SHG_INLINE shg_vec shg_vswap_parts(shg_vec v) {
    return SHG_BY_PRECISION(_mm256_permute_ps(v, 0xB1), _mm256_permute_pd(v, 0x5));
}

#endif
