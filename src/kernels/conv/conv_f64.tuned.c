/* The convolution in float64. */
#include <math.h>

#include "kernels/conv/entry.h"

typedef double real;
typedef double vec __attribute__((vector_size(sizeof(shg_vec))));
enum { LANES = SHG_LANES / 2 };

SHG_INLINE vec load_part(const real *from, int count) {
    vec v = {0};
    memcpy(&v, from, (size_t)count * sizeof(real));
    return v;
}

SHG_INLINE void store_part(real *to, vec v, int count) {
    memcpy(to, &v, (size_t)count * sizeof(real));
}

SHG_INLINE vec gelu(vec v) {
    for (int i = 0; i < LANES; i++) v[i] = 0.5 * v[i] * erfc(-M_SQRT1_2 * v[i]);
    return v;
}

#include "kernels/conv/engine.h"

shg_status SHG_THIS_ISA(shg_cpu_conv_f64)(shg_device *device, const shg_conv_problem *problem) {
    return convolve(device, problem);
}
