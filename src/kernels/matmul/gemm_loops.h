/* The body of gemm.h's functions. The including file defines SHG_GEMM_REAL. */
#ifndef SHG_KERNELS_OLD_GEMM_LOOPS_H
#define SHG_KERNELS_OLD_GEMM_LOOPS_H

#include "kernels/matmul/gemm.h"

#ifndef SHG_GEMM_REAL
#define SHG_GEMM_REAL float
#endif

typedef SHG_GEMM_REAL real;
typedef real vector __attribute__((vector_size(sizeof(shg_vec)), aligned(sizeof(real))));

SHG_INLINE void multiply_block(const shg_gemm *g, int64_t first, int rows, int vectors) {
    vector sums[SHG_GEMM_ROWS][SHG_GEMM_VECTORS];
    int64_t row_step = g->a_row_step, col_step = g->a_col_step, b_step = g->b_step;
    const real *a = (const real *)g->a + first * row_step, *b = g->b;
#pragma GCC unroll 6
    for (int r = 0; r < rows; r++)
#pragma GCC unroll 4
        for (int v = 0; v < vectors; v++) sums[r][v] = (vector){0};
    /* Each block of rows fetches another vector of the next panel's rows. */
    uintptr_t next = (uintptr_t)g->next_b + first / SHG_GEMM_ROWS % vectors * sizeof(vector);
    uintptr_t next_step = g->next_step * sizeof(real);
    for (int64_t k = g->depth; k > 0; k--, a += col_step, b += b_step, next += next_step) {
        __builtin_prefetch((const void *)next, 0, 2);
#pragma GCC unroll 6
        for (int r = 0; r < rows; r++)
#pragma GCC unroll 4
            for (int v = 0; v < vectors; v++)
                sums[r][v] += a[r * row_step] * ((const vector *)b)[v];
    }
    int64_t out_step = g->out_step;
    real *out = (real *)g->out + first * out_step;
    bool add = g->add;
#pragma GCC unroll 6
    for (int r = 0; r < rows; r++, out += out_step)
#pragma GCC unroll 4
        for (int v = 0; v < vectors; v++) {
            __builtin_prefetch((vector *)out + vectors + v, 1, 2);
            ((vector *)out)[v] = add ? ((vector *)out)[v] + sums[r][v] : sums[r][v];
        }
}

SHG_INLINE void multiply_rows(const shg_gemm *g, int vectors) {
    int64_t row = 0;
    for (; g->rows - row >= SHG_GEMM_ROWS && g->rows - row != 8; row += SHG_GEMM_ROWS)
        multiply_block(g, row, SHG_GEMM_ROWS, vectors);
    for (; g->rows - row >= 4; row += 4) multiply_block(g, row, 4, vectors);
    for (; g->rows - row >= 2; row += 2) multiply_block(g, row, 2, vectors);
    if (row < g->rows) multiply_block(g, row, 1, vectors);
}

SHG_INLINE void multiply(const shg_gemm *g) {
    if (g->vectors == 1) multiply_rows(g, 1);
    if (g->vectors == 2) multiply_rows(g, 2);
#if SHG_REGISTERS == 32
    if (g->vectors == 3) multiply_rows(g, 3);
    if (g->vectors == 4) multiply_rows(g, 4);
#endif
}

/* The vectors' sums are emptied into a double now and then, which bounds the error. */
SHG_INLINE void dot(real *out, const real *a, const real *b, int64_t count, bool add) {
    enum { LANES = sizeof(vector) / sizeof(real), STRIDE = 2 * LANES, STRETCH = 128 * STRIDE };
    double total = add ? *out : 0;
    int64_t i = 0;
    while (i + STRIDE <= count) {
        vector sums[2] = {{0}, {0}};
        for (int64_t end = shg_min_i64(i + STRETCH, count); i + STRIDE <= end; i += STRIDE)
            for (int v = 0; v < 2; v++)
                sums[v] += ((const vector *)(a + i))[v] * ((const vector *)(b + i))[v];
        sums[0] += sums[1];
        for (int lane = 0; lane < LANES; lane++) total += sums[0][lane];
    }
    for (; i < count; i++) total += a[i] * b[i];
    *out = (real)total;
}

#endif
