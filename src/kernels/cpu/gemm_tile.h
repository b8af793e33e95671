/* The register tile inside shg_gemm(), for a kernel that needs an epilogue of its own. A tile's
 * shape is a constant in every function here, so each shape compiles to a loop of its own. */
#ifndef SHG_KERNELS_CPU_GEMM_TILE_H
#define SHG_KERNELS_CPU_GEMM_TILE_H

#include "kernels/cpu/gemm.h"

enum { SHG_TILE_VECTORS = SHG_REGISTERS == 32 ? 4 : 3 };

typedef enum {
    SHG_STRIP_WHOLE,
    SHG_STRIP_RAGGED, /* the last vector is partly used */
    SHG_STRIP_HALF    /* and at most half of it, where the instruction set has half vectors */
} shg_strip_edge;

/* Some columns of the result, which are as wide as a tile. */
typedef struct {
    int64_t column;
    int vectors, last_lanes;
    shg_strip_edge edge;
} shg_strip;

/* The most rows that leave registers enough for the operands. */
SHG_INLINE int shg_strip_rows(shg_strip s) {
    return SHG_REGISTERS == 16 && s.vectors == 3 ? 4 : SHG_GEMM_ROWS;
}

/* The cache lines to prefetch in each step of the depth: more, where a step takes longer. */
SHG_INLINE int shg_strip_lines(shg_strip s) {
    return s.vectors == 4 ? 2 : 1;
}

/* The size of the next tile. The last two share what is left, as a very small one is slow. */
SHG_INLINE int shg_next_tile(int64_t left, int most) {
    return left >= 2 * most ? most : left > most ? (int)(left + 1) / 2 : (int)left;
}

/* Vector `v` of the strip's part of a row. */
SHG_INLINE shg_vec shg_strip_load(const shg_real_t *row, shg_strip s, int v) {
    const shg_real_t *from = row + v * SHG_LANES;
    if (s.edge == SHG_STRIP_WHOLE || v < s.vectors - 1) return shg_vload(from);
#ifdef SHG_HALF_VECTORS
    if (s.edge == SHG_STRIP_HALF) return shg_vload_half(from, s.last_lanes);
#endif
    return shg_vload_part(from, s.last_lanes);
}

SHG_INLINE void shg_strip_store(shg_real_t *row, shg_vec value, shg_strip s, int v) {
    if (s.edge == SHG_STRIP_WHOLE || v < s.vectors - 1) shg_vstore(row + v * SHG_LANES, value);
#ifdef SHG_HALF_VECTORS
    else if (s.edge == SHG_STRIP_HALF)
        shg_vstore_half(row + v * SHG_LANES, value, s.last_lanes);
#endif
    else
        shg_vstore_part(row + v * SHG_LANES, value, s.last_lanes);
}

SHG_INLINE shg_vec shg_strip_splat(shg_real_t value, shg_strip s) {
#ifdef SHG_HALF_VECTORS
    if (s.edge == SHG_STRIP_HALF && s.vectors == 1) return shg_splat_half(value);
#endif
    (void)s;
    return shg_splat(value);
}

SHG_INLINE shg_vec shg_strip_fma(shg_vec a, shg_vec b, shg_vec sum, shg_strip s, int v) {
#ifdef SHG_HALF_VECTORS
    if (s.edge == SHG_STRIP_HALF && v == s.vectors - 1) return shg_vfma_half(a, b, sum);
#endif
    (void)s, (void)v;
    return a * b + sum;
}

/* sums[r] += a[r][k * a_step] b[k], for each k up to `depth`. `cursor` may be null. */
SHG_INLINE void shg_tile_accumulate(shg_vec (*sums)[SHG_TILE_VECTORS], int rows, shg_strip s,
                                    const shg_real_t *const *a, int64_t a_step, const shg_real_t *b,
                                    int64_t b_pitch, int64_t depth, shg_prefetch_cursor *cursor) {
#if !defined(__clang__) && defined(SHG_BUILD_AVX2)
#pragma GCC unroll 4
#elif !defined(__clang__) && defined(SHG_BUILD_AVX512)
#pragma GCC unroll 2
#endif
    for (int64_t k = 0, at = 0; k < depth; k++, at += a_step, b += b_pitch) {
        shg_vec right[SHG_TILE_VECTORS];
        for (int line = 0; cursor && line < shg_strip_lines(s); line++) {
            __builtin_prefetch((const void *)cursor->at, 0, 2); // NOLINT
            cursor->at += cursor->step;
        }
        SHG_UNROLL (v, s.vectors) right[v] = shg_strip_load(b, s, v);
        SHG_UNROLL (r, rows) {
            shg_vec left = shg_strip_splat(a[r][at], s);
            SHG_UNROLL (v, s.vectors) sums[r][v] = shg_strip_fma(left, right[v], sums[r][v], s, v);
        }
    }
}

static inline shg_strip shg_strip_at(int64_t column, int64_t columns) {
    int64_t left = shg_ceil_div(columns - column, SHG_LANES);
    int vectors = SHG_REGISTERS == 32 ? shg_next_tile(left, 4) : left <= 3 ? (int)left : 2;
    int lanes = shg_lanes_of(columns - column - (vectors - 1) * SHG_LANES);
    shg_strip s = {column, vectors, lanes, lanes < SHG_LANES ? SHG_STRIP_RAGGED : SHG_STRIP_WHOLE};
#ifdef SHG_HALF_VECTORS
    if (lanes <= SHG_LANES / 2) s.edge = SHG_STRIP_HALF;
#endif
    return s;
}

/* Calls run(arg, strip) on each strip of the columns, with constants for the strip's shape. */
#define SHG_FOR_EACH_STRIP(run, arg, columns)                                                      \
    for (int64_t column = 0; column < (columns);) {                                                \
        shg_strip s = shg_strip_at(column, columns);                                               \
        if (s.edge == SHG_STRIP_WHOLE) {                                                           \
            SHG_RUN_STRIP(run, arg, SHG_STRIP_WHOLE);                                              \
        } else if (s.edge == SHG_STRIP_RAGGED) {                                                   \
            SHG_RUN_STRIP(run, arg, SHG_STRIP_RAGGED);                                             \
        } else if (SHG_VECTOR_BYTES == 64) {                                                       \
            SHG_RUN_STRIP(run, arg, SHG_STRIP_HALF);                                               \
        }                                                                                          \
        column += s.vectors * SHG_LANES;                                                           \
    }
#define SHG_RUN_STRIP(run, arg, edge)                                                              \
    if (s.vectors == 1)                                                                            \
        run(arg, (shg_strip){column, 1, s.last_lanes, edge});                                      \
    else if (s.vectors == 2)                                                                       \
        run(arg, (shg_strip){column, 2, s.last_lanes, edge});                                      \
    else if (s.vectors == 3 || SHG_TILE_VECTORS == 3)                                              \
        run(arg, (shg_strip){column, 3, s.last_lanes, edge});                                      \
    else                                                                                           \
        run(arg, (shg_strip){column, SHG_TILE_VECTORS, s.last_lanes, edge})

#endif
