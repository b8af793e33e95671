/* The vector of shg_real_t for the instruction set that this file is being built for. Use C's
 * operators on it: a * b + c becomes one fused instruction, a scalar operand is broadcast, and a
 * comparison gives a mask, which is a shg_ivec of 0 and -1.
 *
 * The header of each instruction set, in simd/, defines these:
 *
 *     shg_vload_part(from, count)     The first `count` lanes, from 0 to SHG_LANES. The others load
 *     shg_vstore_part(to, v, count)   as zero, and touch no memory
 *     shg_vmin(a, b), shg_vmax(a, b)  They give `b` where either operand is NaN
 *     shg_vsqrt(v)
 *     shg_vsum(v)                     The sum of the lanes
 *     shg_vany(mask)                  Whether the mask holds in any lane
 *     shg_vreals(v), shg_vimags(v)    For complex pairs: each real, or imaginary, part twice
 *     shg_vswap_parts(v)              and each pair's parts swapped
 *     shg_transpose_8x4(to, to_pitch, from, from_pitch)   Eight rows of four become four of eight
 */
#ifndef SHG_KERNELS_CPU_SIMD_H
#define SHG_KERNELS_CPU_SIMD_H

#include "kernels/cpu/real.h"

#if defined(SHG_BUILD_AVX512)
#define SHG_VECTOR_BYTES 64
#define SHG_LANES SHG_BY_PRECISION(16, 8)
#elif defined(SHG_BUILD_AVX2)
#define SHG_VECTOR_BYTES 32
#define SHG_LANES SHG_BY_PRECISION(8, 4)
#else
#define SHG_VECTOR_BYTES 16
#define SHG_LANES SHG_BY_PRECISION(4, 2)
#endif

#define SHG_INLINE static inline __attribute__((always_inline))

/* A short loop whose count is a constant once inlined. Clang unrolls these by itself, and given the
 * pragma would do so before inlining, which keeps the sums out of registers. */
// NOLINTBEGIN(bugprone-macro-parentheses)
#ifdef __clang__
#define SHG_UNROLL(i, count) for (int i = 0; i < (count); i++)
#else
#define SHG_UNROLL(i, count) _Pragma("GCC unroll 16") for (int i = 0; i < (count); i++)
#endif
// NOLINTEND(bugprone-macro-parentheses)

typedef shg_real_t shg_vec __attribute__((vector_size(SHG_VECTOR_BYTES)));
typedef shg_bits_t shg_ivec __attribute__((vector_size(SHG_VECTOR_BYTES)));

SHG_INLINE shg_vec shg_splat(shg_real_t value) {
    return value - (shg_vec){0};
}

SHG_INLINE shg_vec shg_vload(const shg_real_t *from) {
    shg_vec v;
    memcpy(&v, from, sizeof v);
    return v;
}

SHG_INLINE void shg_vstore(shg_real_t *to, shg_vec v) {
    memcpy(to, &v, sizeof v);
}

/* `a` in the lanes where `mask` holds, else `b`. */
SHG_INLINE shg_vec shg_vselect(shg_ivec mask, shg_vec a, shg_vec b) {
    return (shg_vec)((mask & (shg_ivec)a) | (~mask & (shg_ivec)b));
}

SHG_INLINE shg_vec shg_vabs(shg_vec x) {
    return (shg_vec)((shg_ivec)x & ~SHG_SIGN_BIT);
}

/* `x`, negated in the lanes where `sign` has its sign bit set. */
SHG_INLINE shg_vec shg_vflip_sign(shg_vec x, shg_vec sign) {
    return (shg_vec)((shg_ivec)x ^ ((shg_ivec)sign & SHG_SIGN_BIT));
}

#if defined(SHG_BUILD_AVX512)
#include "kernels/cpu/simd/avx512.h"
#elif defined(SHG_BUILD_AVX2)
#include "kernels/cpu/simd/avx2.h"
#elif defined(__aarch64__) && defined(__ARM_NEON)
#include "kernels/cpu/simd/neon.h"
#else
#include "kernels/cpu/simd/generic.h"
#endif

/* The lanes that the next vector of a run fills, when `left` numbers remain. */
SHG_INLINE int shg_lanes_of(int64_t left) {
    return (int)shg_min_i64(left, SHG_LANES);
}

/* The length of a row of `columns`, padded to whole vectors. */
SHG_INLINE int64_t shg_padded(int64_t columns) {
    return shg_round_up(columns, SHG_LANES);
}

#endif
