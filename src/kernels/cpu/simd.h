/* The float vector of the instruction set that this file is being built for. Use C's operators on
 * it: a * b + c becomes one fused instruction, and a scalar operand is broadcast. */
#ifndef SHG_KERNELS_CPU_SIMD_H
#define SHG_KERNELS_CPU_SIMD_H

#include "device/device.h"

#if defined(SHG_BUILD_AVX512)
#include <immintrin.h>
#define SHG_THIS_ISA(name) name##_avx512
#define SHG_LANES 16
#define SHG_REGISTERS 32
#elif defined(SHG_BUILD_AVX2)
#include <immintrin.h>
#define SHG_THIS_ISA(name) name##_avx2
#define SHG_LANES 8
#define SHG_REGISTERS 16
#else
#define SHG_THIS_ISA(name) name##_baseline
#define SHG_LANES 4
#define SHG_REGISTERS 16
#endif

#define SHG_INLINE static inline __attribute__((always_inline))

typedef float shg_vec __attribute__((vector_size(4 * SHG_LANES)));
typedef int32_t shg_ivec __attribute__((vector_size(4 * SHG_LANES)));

SHG_INLINE shg_vec shg_splat(float value) {
    return value - (shg_vec){0};
}

SHG_INLINE shg_vec shg_vload(const float *from) {
    shg_vec v;
    memcpy(&v, from, sizeof v);
    return v;
}

SHG_INLINE void shg_vstore(float *to, shg_vec v) {
    memcpy(to, &v, sizeof v);
}

#if defined(SHG_BUILD_AVX2)
SHG_INLINE __m256i shg_first_lanes(int count) {
    return (__m256i)((shg_ivec){0, 1, 2, 3, 4, 5, 6, 7} < count);
}
#endif

/* The first `count` lanes, from 0 to SHG_LANES. The others load as zero, and touch no memory. */
SHG_INLINE shg_vec shg_vload_part(const float *from, int count) {
#if defined(SHG_BUILD_AVX512)
    return _mm512_maskz_loadu_ps((__mmask16)((1U << count) - 1), from);
#elif defined(SHG_BUILD_AVX2)
    return _mm256_maskload_ps(from, shg_first_lanes(count));
#else
    shg_vec v = {0};
    for (int i = 0; i < count; i++) v[i] = from[i];
    return v;
#endif
}

SHG_INLINE void shg_vstore_part(float *to, shg_vec v, int count) {
#if defined(SHG_BUILD_AVX512)
    _mm512_mask_storeu_ps(to, (__mmask16)((1U << count) - 1), v);
#else
    for (int i = 0; i < count; i++) to[i] = v[i];
#endif
}

/* `a` in the lanes where a comparison's `mask` holds, else `b`. */
SHG_INLINE shg_vec shg_vselect(shg_ivec mask, shg_vec a, shg_vec b) {
    return (shg_vec)((mask & (shg_ivec)a) | (~mask & (shg_ivec)b));
}

SHG_INLINE float shg_vsum(shg_vec v) {
#if defined(SHG_BUILD_AVX512)
    return _mm512_reduce_add_ps(v);
#elif defined(SHG_BUILD_AVX2)
    __m128 half = _mm256_castps256_ps128(v) + _mm256_extractf128_ps(v, 1);
    half += _mm_movehl_ps(half, half);
    return half[0] + half[1];
#else
    float sum = 0;
    for (int i = 0; i < SHG_LANES; i++) sum += v[i];
    return sum;
#endif
}

#if SHG_LANES >= 8
SHG_INLINE __m256 shg_vload_halves(const float *low, const float *high) {
    return _mm256_insertf128_ps(_mm256_castps128_ps256(_mm_loadu_ps(low)), _mm_loadu_ps(high), 1);
}

/* Eight rows of four floats become four rows of eight. */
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
