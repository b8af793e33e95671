/* The implicit GEMM that does all of a convolution's multiplying. Part of engine.h. */
#ifndef SHG_KERNELS_CONV_PRODUCT_H
#define SHG_KERNELS_CONV_PRODUCT_H

#include "kernels/conv/copy.h"

/* c[i][n] = sum over j of a[row[i] + column[j]] b[j][n], for n up to `width` rounded up to whole
 * vectors. With the rows as cells and the columns as taps, this is the forward pass; swap them, and
 * it is the backward-weights pass. If `lanewise`, a's index also gains n, as a depthwise
 * convolution needs. */
typedef struct {
    real *c;
    const real *a, *b;
    const int64_t *row, *column;
    int64_t rows, columns, width, c_pitch, b_pitch;
    bool lanewise, accumulate;
} product;

enum {
    MAX_ROWS = 8, /* each takes a register for its address */
    MAX_VECTORS = SHG_REGISTERS / 8,
    COLUMNS_AT_ONCE = 128 /* keeps b in the first cache, and each float32 sum short */
};

/* The sums of `height` rows by `vectors` vectors stay in registers. */
SHG_INLINE void multiply_rows(const product *m, int64_t first, int height, int vectors,
                              bool lanewise) {
    const real *a[MAX_ROWS], *b = m->b;
    vec sum[MAX_ROWS][MAX_VECTORS];
    int64_t left = m->rows - first, b_pitch = m->b_pitch, c_pitch = m->c_pitch;
#pragma GCC unroll 8
    for (int i = 0; i < height; i++) {
        a[i] = m->a + m->row[first + (i < left ? i : 0)];
        __asm__("" : "+r"(a[i])); /* or the compiler redoes this sum in the loop */
#pragma GCC unroll 4
        for (int v = 0; v < vectors; v++) sum[i][v] = (vec){0};
    }
    for (const int64_t *column = m->column, *end = column + m->columns; column < end; column++) {
        vec factor[MAX_VECTORS];
        int64_t j = *column;
#pragma GCC unroll 4
        for (int v = 0; v < vectors; v++) factor[v] = load(b + v * LANES);
        b += b_pitch;
#pragma GCC unroll 8
        for (int i = 0; i < height; i++)
#pragma GCC unroll 4
            for (int v = 0; v < vectors; v++)
                sum[i][v] +=
                    lanewise ? load(a[i] + j + v * LANES) * factor[v] : a[i][j] * factor[v];
    }
    real *c = m->c + first * c_pitch;
    bool accumulate = m->accumulate;
#pragma GCC unroll 8
    for (int i = 0; i < height; i++, c += c_pitch) {
        if (i >= left) break;
#pragma GCC unroll 4
        for (int v = 0; v < vectors; v++)
            store(c + v * LANES, accumulate ? sum[i][v] + load(c + v * LANES) : sum[i][v]);
    }
}

SHG_INLINE void multiply_strip(const product *m, int vectors, bool lanewise) {
    const int height = vectors == MAX_VECTORS ? 6 : MAX_ROWS;
    int64_t first = 0;
    for (; m->rows - first > height / 2; first += height)
        multiply_rows(m, first, height, vectors, lanewise);
    if (first < m->rows) multiply_rows(m, first, height / 2, vectors, lanewise);
}

static void multiply_vectors(const product *m, int vectors) {
    if (m->lanewise) multiply_strip(m, 1, true);
#if SHG_REGISTERS > 16
    else if (vectors == 4)
        multiply_strip(m, 4, false);
    else if (vectors == 3)
        multiply_strip(m, 3, false);
#endif
    else if (vectors == 2)
        multiply_strip(m, 2, false);
    else
        multiply_strip(m, 1, false);
}

static void multiply(const product *m) {
    int64_t columns = m->columns;
    if (columns > COLUMNS_AT_ONCE)
        columns = shg_ceil_div(columns, shg_ceil_div(columns, COLUMNS_AT_ONCE));
    for (int64_t n = 0, vectors = 0; n < m->width; n += vectors * LANES) {
        vectors = m->lanewise ? 1 : shg_min_i64(shg_ceil_div(m->width - n, LANES), MAX_VECTORS);
        product part = *m;
        part.c += n;
        part.a += m->lanewise ? n : 0;
        int64_t j = 0;
        do {
            part.b = m->b + j * m->b_pitch + n;
            part.column = m->column + j;
            part.columns = shg_min_i64(columns, m->columns - j);
            multiply_vectors(&part, (int)vectors);
            part.accumulate = true;
            j += columns;
        } while (j < m->columns);
    }
}

#endif
