/* The register tile inside shg_gemm(), for a kernel that needs an epilogue of its own. A tile's
 * shape is a constant in every function here, so each shape compiles to a loop of its own. */
#ifndef SHG_KERNELS_CPU_GEMM_TILE_H
#define SHG_KERNELS_CPU_GEMM_TILE_H

#include "kernels/cpu/gemm.h"
#include "kernels/cpu/lanes.h"

enum {
    SHG_TILE_VECTORS = SHG_REGISTERS == 32 ? 4 : 3,
    SHG_TILE_ROWS = SHG_GEMM_ROWS * SHG_REGISTERS / 16 /* of a narrow strip */
};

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
    return s.vectors <= 2 ? SHG_TILE_ROWS : SHG_REGISTERS == 16 ? 4 : SHG_GEMM_ROWS;
}

/* The cache lines to prefetch in each step of the depth: more, where a step takes longer. */
SHG_INLINE int shg_strip_lines(shg_strip s) {
    return s.vectors * shg_strip_rows(s) >= 24 ? 2 : 1;
}

/* The size of the next tile. The last two share what is left, as a very small one is slow. */
SHG_INLINE int shg_next_tile(int64_t left, int most) {
    return left >= 2 * most ? most : left > most ? (int)(left + 1) / 2 : (int)left;
}

/* The same for rows, in tiles of up to 6, or of 8 or 12. */
SHG_INLINE int shg_next_rows(int64_t left, shg_strip s) {
    if (shg_strip_rows(s) < 12 || left < 8)
        return shg_next_tile(left, (int)shg_min_i64(shg_strip_rows(s), 6));
    return left == 12 || left >= 18 ? 12 : left == 8 || left > 12 ? 8 : shg_next_tile(left, 6);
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

/* One term of one row of a tile. */
SHG_INLINE void shg_row_accumulate(shg_vec *sums, shg_strip s, shg_real_t left,
                                   const shg_vec *right) {
    shg_vec factor = shg_strip_splat(left, s);
    SHG_UNROLL (v, s.vectors) sums[v] = shg_strip_fma(factor, right[v], sums[v], s, v);
}

/* In a strip of one vector, each multiply-add needs a load of its own, and some processors load
 * whole vectors half as fast as they multiply them. So a load takes two neighbouring numbers of the
 * left operand, which lie in the even and the odd lanes of twice as many sums. They belong to two
 * terms of one row, or to one term of two rows. */
typedef enum { SHG_UNPAIRED, SHG_PAIRED_TERMS, SHG_PAIRED_ROWS } shg_pairing;

#ifdef SHG_PAIRED_LOADS
SHG_INLINE bool shg_strip_pairs(shg_strip s) {
    return s.vectors == 1 && s.edge != SHG_STRIP_HALF;
}
#else
#define shg_strip_pairs(s) false
#define shg_splat_pair(from) shg_splat(*(from)) /* never reached */
#endif

/* Between two vectors, and their lanes taken in turn. */
SHG_INLINE void shg_pair_up(shg_vec *paired, shg_vec even, shg_vec odd) {
    SHG_UNROLL (v, 2) paired[v] = shg_vzip(even, odd, v);
}

SHG_INLINE shg_vec shg_unpair(const shg_vec *paired, int odd) {
    return shg_vunzip(paired[0], paired[1], odd);
}

SHG_INLINE void shg_pair_accumulate(shg_vec *paired, const shg_real_t *left, const shg_vec *right) {
    shg_vec factors = shg_splat_pair(left);
    SHG_UNROLL (v, 2) paired[v] += factors * right[v];
}

/* A tile's rows of the left operand, in two halves. The first has the middle row of an odd number.
 * Their addresses then take half as many registers. */
typedef struct {
    const shg_real_t *halves[2];
    int64_t row_step, depth_step;
} shg_tile_left;

SHG_INLINE const shg_real_t *shg_left_at(const shg_tile_left *a, int rows, int row) {
    int half = (rows + 1) / 2;
    return a->halves[row / half] + row % half * a->row_step;
}

SHG_INLINE void shg_left_advance(shg_tile_left *a, int64_t terms) {
    SHG_UNROLL (i, 2) {
        a->halves[i] += terms * a->depth_step;
        __asm__("" : "+r"(a->halves[i])); /* or the compiler gives each row an address */
    }
}

SHG_INLINE void shg_tile_prefetch(shg_prefetch_cursor *cursor, int lines) {
    for (int line = 0; cursor && line < lines; line++) {
        __builtin_prefetch((const void *)cursor->at, 0, 2); // NOLINT
        cursor->at += cursor->step;
    }
}

/* These two take an even number of terms, or of rows in each half. */
SHG_INLINE void shg_accumulate_paired_terms(shg_vec (*sums)[SHG_TILE_VECTORS], int rows,
                                            shg_strip s, shg_tile_left a, const shg_real_t *b,
                                            int64_t b_pitch, int64_t depth,
                                            shg_prefetch_cursor *cursor) {
    shg_vec paired[SHG_TILE_ROWS][2], right[2];
    SHG_UNROLL (r, rows) shg_pair_up(paired[r], sums[r][0], shg_splat(0));
    for (; depth > 0; depth -= 2, b += 2 * b_pitch, shg_left_advance(&a, 2)) {
        shg_tile_prefetch(cursor, 2);
        shg_pair_up(right, shg_strip_load(b, s, 0), shg_strip_load(b + b_pitch, s, 0));
        SHG_UNROLL (r, rows) shg_pair_accumulate(paired[r], shg_left_at(&a, rows, r), right);
    }
    SHG_UNROLL (r, rows) sums[r][0] = shg_unpair(paired[r], 0) + shg_unpair(paired[r], 1);
}

SHG_INLINE void shg_accumulate_paired_rows(shg_vec (*sums)[SHG_TILE_VECTORS], int rows, shg_strip s,
                                           shg_tile_left a, const shg_real_t *b, int64_t b_pitch,
                                           int64_t depth, shg_prefetch_cursor *cursor) {
    shg_vec paired[SHG_TILE_ROWS / 2][2], right[2];
    SHG_UNROLL (r, rows / 2) shg_pair_up(paired[r], sums[2 * r][0], sums[2 * r + 1][0]);
    for (; depth > 0; depth--, b += b_pitch, shg_left_advance(&a, 1)) {
        shg_tile_prefetch(cursor, 1);
        shg_vec row = shg_strip_load(b, s, 0);
        shg_pair_up(right, row, row);
        SHG_UNROLL (r, rows / 2)
            shg_pair_accumulate(paired[r], shg_left_at(&a, rows, 2 * r), right);
    }
    SHG_UNROLL (r, rows) sums[r][0] = shg_unpair(paired[r / 2], r % 2);
}

/* sums[r] += a[r, k] b[k], for each k up to `depth`. `cursor` may be null. A row's bits do not
 * depend on the tile's height. */
SHG_INLINE void shg_tile_accumulate(shg_vec (*sums)[SHG_TILE_VECTORS], int rows, shg_strip s,
                                    shg_tile_left a, const shg_real_t *b, int64_t b_pitch,
                                    int64_t depth, shg_prefetch_cursor *cursor) {
    enum { WORTH_PAIRING = 8 };
    if (shg_strip_pairs(s) && depth >= WORTH_PAIRING && a.depth_step == 1) {
        int64_t even = depth / 2 * 2;
        shg_accumulate_paired_terms(sums, rows, s, a, b, b_pitch, even, cursor);
        shg_left_advance(&a, even);
        b += even * b_pitch;
        depth -= even;
    } else if (shg_strip_pairs(s) && depth >= WORTH_PAIRING && a.row_step == 1 && rows % 4 == 0) {
        shg_accumulate_paired_rows(sums, rows, s, a, b, b_pitch, depth, cursor);
        return;
    }
#if !defined(__clang__) && defined(SHG_BUILD_AVX2)
#pragma GCC unroll 4
#elif !defined(__clang__) && defined(SHG_BUILD_AVX512)
#pragma GCC unroll 2
#endif
    for (; depth > 0; depth--, b += b_pitch, shg_left_advance(&a, 1)) {
        shg_vec right[SHG_TILE_VECTORS];
        shg_tile_prefetch(cursor, shg_strip_lines(s));
        SHG_UNROLL (v, s.vectors) right[v] = shg_strip_load(b, s, v);
        SHG_UNROLL (r, rows) shg_row_accumulate(sums[r], s, *shg_left_at(&a, rows, r), right);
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
