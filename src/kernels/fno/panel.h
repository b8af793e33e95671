/* The small matrix products of the FNO's kernels, on operands that are already in cache.
 *
 * Vectors run along the columns. The left operand is read a number at a time, with any strides. The
 * right one is read in whole vectors, so there must be a vector of memory after each of its rows.
 */
#ifndef SHG_KERNELS_OLD_PANEL_H
#define SHG_KERNELS_OLD_PANEL_H

#include "kernels/cpu/vmath.h"

enum { SHG_MAX_STREAMS = 6 };

/* Memory that will be wanted next. Products fetch a line of it in each step of their inner loops,
 * so that the arithmetic hides the wait. */
typedef struct {
    int count, done;
    uintptr_t next[SHG_MAX_STREAMS], end[SHG_MAX_STREAMS];
} shg_lookahead;

/* Adds `count` floats, from `ahead` floats after `at`. They need not exist. */
static inline void shg_look_ahead(shg_lookahead *look, const float *at, int64_t ahead,
                                  int64_t count) {
    uintptr_t start = (uintptr_t)at + (uintptr_t)ahead * sizeof *at;
    int last = look->count - 1;
    if (last < 0 || start < look->next[last] || start > look->end[last])
        look->next[last = look->count++] = start;
    look->end[last] = start + (uintptr_t)count * sizeof *at;
}

/* As shg_vstore_part(), but in one instruction, for the edges of tiles. */
SHG_INLINE void shg_put_part(float *to, shg_vec value, int count) {
#if defined(SHG_BUILD_AVX2)
    if (count == 4)
        _mm_storeu_ps(to, _mm256_castps256_ps128(value));
    else
        _mm256_maskstore_ps(to, shg_first_lanes(count), value);
#else
    shg_vstore_part(to, value, count);
#endif
}

/* out (rows, columns) is a (rows, depth) times b (depth, columns), plus the bias. */
typedef struct {
    int64_t rows, columns, depth;
    float *out;
    const float *a, *b, *bias; /* the bias may be null, and is read as a row of b is */
    int64_t out_pitch, a_row, a_step, b_pitch;
    bool add; /* to what `out` holds */
    shg_lookahead *look;
} shg_panel;

/* Computes rows in pairs that mirror each other about the middle of an axis, and so share their
 * cosines and have opposite sines. Pair p is row p after `low`, and row p before `high`. Each row
 * is (basis z + a weight + bias) slope where a row of the basis, and a column of z, has the cosines
 * of frequencies 0, 1, 2... and then the sines of 1, 2... */
typedef struct {
    int64_t pairs, columns, frequencies, depth;
    float *low, *high;
    const float *basis;                         /* for the low rows */
    const float *z;                             /* unused without frequencies */
    const float *a_low, *a_high, *weight;       /* unused without depth */
    const float *bias, *slope_low, *slope_high; /* each may be null, and is read in whole vectors */
    int64_t weight_pitch;                       /* the other rows are dense */
    shg_lookahead *look;
} shg_mirrored;

void SHG_THIS_ISA(shg_panel_product)(const shg_panel *panel);
void SHG_THIS_ISA(shg_mirrored_product)(const shg_mirrored *mirrored);
#define shg_multiply(...) SHG_THIS_ISA(shg_panel_product)(&(shg_panel){__VA_ARGS__})

#endif
