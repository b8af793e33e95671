/* Shuffles, and vectors that are partly used, for any instruction set. */
#ifndef SHG_KERNELS_CPU_LANES_H
#define SHG_KERNELS_CPU_LANES_H

#include "kernels/cpu/simd.h"

/* SHG_UNROLL, for a loop so large that Clang would otherwise leave it rolled. */
// NOLINTBEGIN(bugprone-macro-parentheses)
#ifdef __clang__
#define SHG_UNROLL_FULLY(i, count)                                                                 \
    _Pragma("clang loop unroll(full)") for (int i = 0; i < (count); i++)
#else
#define SHG_UNROLL_FULLY SHG_UNROLL
#endif
// NOLINTEND(bugprone-macro-parentheses)

/* 0, 1, 2, ... */
SHG_INLINE shg_ivec shg_lane_numbers(void) {
#if SHG_LANES == 16
    return (shg_ivec){0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
#elif SHG_LANES == 8
    return (shg_ivec){0, 1, 2, 3, 4, 5, 6, 7};
#elif SHG_LANES == 4
    return (shg_ivec){0, 1, 2, 3};
#else
    return (shg_ivec){0, 1};
#endif
}

/* log2(SHG_LANES) */
enum { SHG_LANE_BITS = SHG_LANES == 16 ? 4 : SHG_LANES == 8 ? 3 : SHG_LANES / 2 };

/* Lane i is number index[i] of a's lanes followed by b's. `index` is a constant once inlined. */
SHG_INLINE shg_vec shg_vshuffle(shg_vec a, shg_vec b, shg_ivec index) {
#ifdef __clang__
    shg_vec v = a;
    SHG_UNROLL_FULLY (i, SHG_LANES) v[i] = (index[i] < SHG_LANES ? a : b)[index[i] % SHG_LANES];
    return v;
#else
    return __builtin_shuffle(a, b, index);
#endif
}

/* The greatest lane, in every lane. A NaN may be passed over. */
SHG_INLINE shg_vec shg_vgreatest(shg_vec v) {
    SHG_UNROLL_FULLY (bit, SHG_LANE_BITS)
        v = shg_vmax(v, shg_vshuffle(v, v, shg_lane_numbers() ^ 1 << bit));
    return v;
}

/* The even, or the odd, numbers of a's lanes followed by b's. */
SHG_INLINE shg_vec shg_vunzip(shg_vec a, shg_vec b, int odd) {
    return shg_vshuffle(a, b, 2 * shg_lane_numbers() + odd);
}

/* The first, or the second, half of a[0], b[0], a[1], b[1], ... */
SHG_INLINE shg_vec shg_vzip(shg_vec a, shg_vec b, int second) {
    shg_ivec lane = shg_lane_numbers();
    return shg_vshuffle(a, b, (lane >> 1) + (lane & 1) * SHG_LANES + second * (SHG_LANES / 2));
}

/* Transposes SHG_LANES vectors in registers. Each round swaps one bit of the lane's number with
 * that bit of the vector's. */
SHG_INLINE void shg_vtranspose(shg_vec *v) {
    shg_ivec lane = shg_lane_numbers();
    SHG_UNROLL_FULLY (bit, SHG_LANE_BITS) {
        int gap = 1 << bit;
        shg_ivec low = lane + ((lane & gap) >> bit) * (SHG_LANES - gap);
        SHG_UNROLL_FULLY (i, SHG_LANES) {
            if (i & gap) continue;
            shg_vec a = v[i], b = v[i + gap];
            v[i] = shg_vshuffle(a, b, low);
            v[i + gap] = shg_vshuffle(a, b, low + gap);
        }
    }
}

/* Runs the statement on each vector of a run of `count` numbers: the one that starts at `at`, and
 * has `lanes` numbers. In all but the last, `lanes` is a constant, which these two make use of. */
#define SHG_FOR_VECTORS(at, lanes, count, ...)                                                     \
    do {                                                                                           \
        int64_t at = 0;                                                                            \
        for (; (at) + SHG_LANES <= (count); (at) += SHG_LANES) {                                   \
            const int lanes = SHG_LANES;                                                           \
            __VA_ARGS__;                                                                           \
        }                                                                                          \
        if ((at) < (count)) {                                                                      \
            const int lanes = (int)((count) - (at)) % SHG_LANES;                                   \
            __VA_ARGS__;                                                                           \
        }                                                                                          \
    } while (0)

SHG_INLINE shg_vec shg_vload_lanes(const shg_real_t *from, int lanes) {
    return lanes == SHG_LANES ? shg_vload(from) : shg_vload_part(from, lanes);
}

SHG_INLINE void shg_vstore_lanes(shg_real_t *to, shg_vec v, int lanes) {
    if (lanes == SHG_LANES)
        shg_vstore(to, v);
    else
        shg_vstore_part(to, v, lanes);
}

/* The first `lanes` of `v`, and then `rest`. */
SHG_INLINE shg_vec shg_vfirst(shg_vec v, int lanes, shg_real_t rest) {
    return lanes == SHG_LANES ? v : shg_vselect(shg_lane_numbers() < lanes, v, shg_splat(rest));
}

#endif
