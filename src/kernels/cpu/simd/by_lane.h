/* simd.h's functions that have no instruction of their own in NEON or in the generic build. */
#ifndef SHG_KERNELS_CPU_SIMD_BY_LANE_H
#define SHG_KERNELS_CPU_SIMD_BY_LANE_H

#define SHG_KEEP_ORDER(v) ((void)0)

SHG_INLINE shg_vec shg_vload_part(const shg_real_t *from, int count) {
    if (count == SHG_LANES) return shg_vload(from);
    shg_vec v = {0};
    SHG_UNROLL (i, SHG_LANES - 1)
        if (i < count) v[i] = from[i];
    return v;
}

SHG_INLINE void shg_vstore_part(shg_real_t *to, shg_vec v, int count) {
    if (count == SHG_LANES) {
        shg_vstore(to, v);
        return;
    }
    SHG_UNROLL (i, SHG_LANES - 1)
        if (i < count) to[i] = v[i];
}

SHG_INLINE shg_vec shg_vmin(shg_vec a, shg_vec b) {
    return shg_vselect(a < b, a, b);
}

SHG_INLINE shg_vec shg_vmax(shg_vec a, shg_vec b) {
    return shg_vselect(a > b, a, b);
}

SHG_INLINE void shg_transpose_8x4(shg_real_t *restrict to, int64_t to_pitch,
                                  const shg_real_t *restrict from, int64_t from_pitch) {
    for (int c = 0; c < 4; c++)
        for (int r = 0; r < 8; r++) to[c * to_pitch + r] = from[r * from_pitch + c];
}

#endif
