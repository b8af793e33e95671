/* simd.h's functions in plain C, for any processor. */
#ifndef SHG_KERNELS_CPU_SIMD_GENERIC_H
#define SHG_KERNELS_CPU_SIMD_GENERIC_H

#include <math.h>

#include "kernels/cpu/simd/by_lane.h"

#define SHG_REGISTERS 16

SHG_INLINE shg_vec shg_vsqrt(shg_vec v) {
    SHG_UNROLL (i, SHG_LANES) v[i] = SHG_BY_PRECISION(sqrtf, sqrt)(v[i]);
    return v;
}

SHG_INLINE shg_real_t shg_vsum(shg_vec v) {
    return SHG_BY_PRECISION(v[0] + v[1] + v[2] + v[3], v[0] + v[1]);
}

SHG_INLINE bool shg_vany(shg_ivec mask) {
    return (SHG_BY_PRECISION(mask[0] | mask[1] | mask[2] | mask[3], mask[0] | mask[1])) != 0;
}

SHG_INLINE shg_vec shg_vreals(shg_vec v) {
    return SHG_BY_PRECISION(((shg_vec){v[0], v[0], v[2], v[2]}), ((shg_vec){v[0], v[0]}));
}

SHG_INLINE shg_vec shg_vimags(shg_vec v) {
    return SHG_BY_PRECISION(((shg_vec){v[1], v[1], v[3], v[3]}), ((shg_vec){v[1], v[1]}));
}

SHG_INLINE shg_vec shg_vswap_parts(shg_vec v) {
    return SHG_BY_PRECISION(((shg_vec){v[1], v[0], v[3], v[2]}), ((shg_vec){v[1], v[0]}));
}

#endif
