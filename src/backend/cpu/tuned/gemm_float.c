#define SHG_GEMM_REAL float
#include "backend/cpu/tuned/gemm_loops.h"

void SHG_THIS_ISA(shg_gemm_float)(const shg_gemm *g) {
    multiply(g);
}
