/* The innermost loops of the matrix product, for float and for double. */
#ifndef SHG_KERNELS_OLD_GEMM_H
#define SHG_KERNELS_OLD_GEMM_H

#include "kernels/cpu/basic.h"

/* The block of the result that stays in registers. */
enum { SHG_GEMM_ROWS = 6, SHG_GEMM_VECTORS = SHG_REGISTERS / 8 };

/* out (rows x vectors) = or += a (rows x depth) times b (depth x vectors). Steps count reals. */
typedef struct {
    void *out;
    const void *a, *b;
    int64_t out_step, a_row_step, a_col_step, b_step;
    const void *next_b; /* the panel that comes next, to be fetched meanwhile */
    int64_t next_step;
    int64_t rows, depth;
    int vectors;
    bool add;
} shg_gemm;

void SHG_THIS_ISA(shg_gemm_float)(const shg_gemm *g);
void SHG_THIS_ISA(shg_gemm_double)(const shg_gemm *g);

/* Sets, or adds to, `*out` the sum of the products of two dense runs. */
void SHG_THIS_ISA(shg_dot_float)(void *out, const void *a, const void *b, int64_t count, bool add);
void SHG_THIS_ISA(shg_dot_double)(void *out, const void *a, const void *b, int64_t count, bool add);

#endif
