/* simd.h's functions for AVX-512. */
#ifndef SHG_KERNELS_CPU_SIMD_AVX512_H
#define SHG_KERNELS_CPU_SIMD_AVX512_H

#include "kernels/cpu/simd/x86.h"

#define SHG_REGISTERS 32

SHG_INLINE shg_vec shg_vload_part(const shg_real_t *from, int count) {
    return SHG_X86(_mm512_maskz_loadu)((1U << count) - 1, from);
}

SHG_INLINE void shg_vstore_part(shg_real_t *to, shg_vec v, int count) {
    SHG_X86(_mm512_mask_storeu)(to, (1U << count) - 1, v);
}

SHG_INLINE shg_vec shg_vmin(shg_vec a, shg_vec b) {
    return SHG_X86(_mm512_min)(a, b);
}

SHG_INLINE shg_vec shg_vmax(shg_vec a, shg_vec b) {
    return SHG_X86(_mm512_max)(a, b);
}

SHG_INLINE shg_vec shg_vsqrt(shg_vec v) {
    return SHG_X86(_mm512_sqrt)(v);
}

SHG_INLINE shg_real_t shg_vsum(shg_vec v) {
    return SHG_X86(_mm512_reduce_add)(v);
}

SHG_INLINE bool shg_vany(shg_ivec mask) {
    return _mm512_test_epi32_mask((__m512i)mask, (__m512i)mask) != 0;
}

SHG_INLINE shg_vec shg_vreals(shg_vec v) {
    return SHG_BY_PRECISION(_mm512_moveldup_ps(v), _mm512_movedup_pd(v));
}

SHG_INLINE shg_vec shg_vimags(shg_vec v) {
    return SHG_BY_PRECISION(_mm512_movehdup_ps(v), _mm512_permute_pd(v, 0xFF));
}

SHG_INLINE shg_vec shg_vswap_parts(shg_vec v) {
    return SHG_BY_PRECISION(_mm512_permute_ps(v, 0xB1), _mm512_permute_pd(v, 0x55));
}

/* Two neighbouring numbers, repeated across the vector in one load. */
#define SHG_PAIRED_LOADS
SHG_INLINE shg_vec shg_splat_pair(const shg_real_t *from) {
    SHG_BY_PRECISION(double, __m128d) pair;
    memcpy(&pair, from, sizeof pair);
    return (shg_vec)SHG_BY_PRECISION(_mm512_set1_pd, _mm512_broadcast_f64x2)(pair);
}

/* Work on the low half of a vector, which costs half as much on some processors. The high half of
 * a result is undefined. */
#define SHG_HALF_VECTORS
#define SHG_LOW_HALF SHG_BY_PRECISION(_mm512_castps512_ps256, _mm512_castpd512_pd256)
#define SHG_FROM_HALF SHG_BY_PRECISION(_mm512_castps256_ps512, _mm512_castpd256_pd512)

SHG_INLINE shg_vec shg_vload_half(const shg_real_t *from, int count) {
    return SHG_FROM_HALF(SHG_X86(_mm256_maskz_loadu)((1U << count) - 1, from));
}

/* Left alone, GCC 12 makes this one masked vextract to memory. Unlike a masked move, that faults if
 * the unused lanes lie on a page that is not mapped. */
SHG_INLINE void shg_vstore_half(shg_real_t *to, shg_vec v, int count) {
    SHG_BY_PRECISION(__m256, __m256d) half = SHG_LOW_HALF(v);
    __asm__("" : "+v"(half));
    SHG_X86(_mm256_mask_storeu)(to, (1U << count) - 1, half);
}

SHG_INLINE shg_vec shg_splat_half(shg_real_t value) {
    return SHG_FROM_HALF(SHG_X86(_mm256_set1)(value));
}

SHG_INLINE shg_vec shg_vfma_half(shg_vec a, shg_vec b, shg_vec c) {
    return SHG_FROM_HALF(SHG_X86(_mm256_fmadd)(SHG_LOW_HALF(a), SHG_LOW_HALF(b), SHG_LOW_HALF(c)));
}

#endif
