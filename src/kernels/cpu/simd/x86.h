/* What AVX2 and AVX-512 share. */
#ifndef SHG_KERNELS_CPU_SIMD_X86_H
#define SHG_KERNELS_CPU_SIMD_X86_H

#include <immintrin.h>

/* An intrinsic of this precision: SHG_X86(_mm256_min) is _mm256_min_ps or _mm256_min_pd. */
#define SHG_X86(name) SHG_BY_PRECISION(name##_ps, name##_pd)

/* Keeps the compiler from reordering the steps that compute `v`. */
#define SHG_KEEP_ORDER(v) __asm__ volatile("" : "+v"(v))

#ifdef SHG_BUILD_F64
SHG_INLINE void shg_transpose_8x4(double *to, int64_t to_pitch, const double *from,
                                  int64_t from_pitch) {
    SHG_UNROLL (i, 4) {
        int64_t row = i / 2 * 4, column = i % 2 * 2;
        const double *at = from + row * from_pitch + column;
        __m256d even = _mm256_loadu2_m128d(at + 2 * from_pitch, at);
        __m256d odd = _mm256_loadu2_m128d(at + 3 * from_pitch, at + from_pitch);
        _mm256_storeu_pd(to + column * to_pitch + row, _mm256_unpacklo_pd(even, odd));
        _mm256_storeu_pd(to + (column + 1) * to_pitch + row, _mm256_unpackhi_pd(even, odd));
    }
}
#else
SHG_INLINE __m256 shg_vload_halves(const float *low, const float *high) {
    return _mm256_insertf128_ps(_mm256_castps128_ps256(_mm_loadu_ps(low)), _mm_loadu_ps(high), 1);
}

SHG_INLINE void shg_transpose_8x4(float *to, int64_t to_pitch, const float *from,
                                  int64_t from_pitch) {
    __m256 v[4];
    for (int i = 0; i < 4; i++)
        v[i] = shg_vload_halves(from + i * from_pitch, from + (i + 4) * from_pitch);
    __m256 a = _mm256_unpacklo_ps(v[0], v[1]), b = _mm256_unpackhi_ps(v[0], v[1]);
    __m256 c = _mm256_unpacklo_ps(v[2], v[3]), d = _mm256_unpackhi_ps(v[2], v[3]);
    _mm256_storeu_ps(to, _mm256_shuffle_ps(a, c, 0x44));
    _mm256_storeu_ps(to + to_pitch, _mm256_shuffle_ps(a, c, 0xEE));
    _mm256_storeu_ps(to + 2 * to_pitch, _mm256_shuffle_ps(b, d, 0x44));
    _mm256_storeu_ps(to + 3 * to_pitch, _mm256_shuffle_ps(b, d, 0xEE));
}
#endif

#endif
