#define SHG_GEMM_REAL double
#include "backend/cpu/tuned/gemm_loops.h"

void SHG_THIS_ISA(shg_gemm_double)(const shg_gemm *g) {
    multiply(g);
}
