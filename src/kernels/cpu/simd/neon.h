/* simd.h's functions for 64-bit Arm, where NEON is the baseline. Its own minimum and maximum treat
 * NaN otherwise than simd.h promises, so they are not used. */
#ifndef SHG_KERNELS_CPU_SIMD_NEON_H
#define SHG_KERNELS_CPU_SIMD_NEON_H

#include <arm_neon.h>

#include "kernels/cpu/simd/by_lane.h"

#define SHG_REGISTERS 32

/* An intrinsic of this precision: SHG_NEON(vsqrtq) is vsqrtq_f32 or vsqrtq_f64. */
#define SHG_NEON(name) SHG_BY_PRECISION(name##_f32, name##_f64)

SHG_INLINE shg_vec shg_vsqrt(shg_vec v) {
    return SHG_NEON(vsqrtq)(v);
}

SHG_INLINE shg_real_t shg_vsum(shg_vec v) {
    return SHG_NEON(vaddvq)(v);
}

SHG_INLINE bool shg_vany(shg_ivec mask) {
    return vmaxvq_u32((uint32x4_t)mask) != 0;
}

SHG_INLINE shg_vec shg_vreals(shg_vec v) {
    return SHG_NEON(vtrn1q)(v, v);
}

SHG_INLINE shg_vec shg_vimags(shg_vec v) {
    return SHG_NEON(vtrn2q)(v, v);
}

SHG_INLINE shg_vec shg_vswap_parts(shg_vec v) {
    return SHG_BY_PRECISION(vrev64q_f32(v), vextq_f64(v, v, 1));
}

#endif
