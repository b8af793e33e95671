#define SHG_GEMM_REAL double
#include "kernels/matmul/gemm_loops.h"

void SHG_THIS_ISA(shg_gemm_double)(const shg_gemm *g) {
    multiply(g);
}

void SHG_THIS_ISA(shg_dot_double)(void *out, const void *a, const void *b, int64_t count,
                                  bool add) {
    dot(out, a, b, count, add);
}
