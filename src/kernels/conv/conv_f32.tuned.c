/* The convolution in float32, and the kernel's entry point. */
#include "kernels/conv/entry.h"
#include "kernels/cpu/vmath.h"

typedef float real;
typedef shg_vec vec;
enum { LANES = SHG_LANES };

SHG_INLINE vec load_part(const real *from, int count) {
    return shg_vload_part(from, count);
}

SHG_INLINE void store_part(real *to, vec v, int count) {
    shg_vstore_part(to, v, count);
}

SHG_INLINE vec gelu(vec v) {
    return shg_vgelu(v);
}

#include "kernels/conv/engine.h"

shg_status SHG_THIS_ISA(shg_cpu_conv)(shg_device *device, const shg_block *blocks,
                                      const void *params) {
    shg_conv_problem problem = shg_conv_problem_of(blocks, params);
    if (shg_block_count(&blocks[0]) == 0) return SHG_OK;
    if (problem.dtype == SHG_F64) return SHG_THIS_ISA(shg_cpu_conv_f64)(device, &problem);
    return convolve(device, &problem);
}
