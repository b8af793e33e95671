/* Each product is cut into tiles whose sums stay in registers. The shape of a tile is a constant in
 * every function here, so each shape compiles to a loop of its own. */
#include "kernels/fno/panel.h"

enum { MAX_ROWS = 6, MAX_PAIRS = 3, MAX_VECTORS = SHG_REGISTERS == 32 ? 4 : 3 };

/* A strip of columns. Its last vector has `last` lanes in use. */
typedef struct {
    int64_t column;
    int vectors, last;
    bool narrow; /* those lanes fit half a vector, which costs half as much on some processors */
} strip;

/* The rows that leave registers enough for the operands. */
SHG_INLINE int rows_for(int vectors) {
    return SHG_REGISTERS == 16 && vectors == 3 ? 4 : MAX_ROWS;
}

SHG_INLINE shg_vec load(const float *row, strip s, int v) {
#if defined(SHG_BUILD_AVX512)
    if (s.narrow && v == s.vectors - 1)
        return _mm512_castps256_ps512(_mm256_loadu_ps(row + v * SHG_LANES));
#endif
    (void)s;
    return shg_vload(row + v * SHG_LANES);
}

SHG_INLINE shg_vec multiply_add(shg_vec a, shg_vec b, shg_vec sum, strip s, int v) {
#if defined(SHG_BUILD_AVX512)
    if (s.narrow && v == s.vectors - 1)
        return _mm512_castps256_ps512(_mm256_fmadd_ps(
            _mm512_castps512_ps256(a), _mm512_castps512_ps256(b), _mm512_castps512_ps256(sum)));
#endif
    (void)s, (void)v;
    return a * b + sum;
}

SHG_INLINE void store(float *row, shg_vec value, strip s, int v, bool add) {
    float *to = row + v * SHG_LANES;
    if (v < s.vectors - 1 || s.last == SHG_LANES)
        shg_vstore(to, add ? value + shg_vload(to) : value);
    else
        shg_put_part(to, add ? value + shg_vload_part(to, s.last) : value, s.last);
}

/* What one tile fetches ahead. With nothing left, it stays on one line. */
typedef struct {
    uintptr_t at, step;
} fetcher;

SHG_INLINE fetcher fetcher_for(shg_lookahead *look, int64_t steps, const void *idle) {
    enum { STEP = SHG_LANES == 16 ? 64 : 32 };
    if (!look || look->done == look->count) return (fetcher){(uintptr_t)idle, 0};
    uintptr_t at = look->next[look->done];
    look->next[look->done] = at + (uintptr_t)steps * STEP;
    look->done += look->next[look->done] >= look->end[look->done];
    return (fetcher){at, STEP};
}

/* sums[r] += a[r][k * a_step] b[k], for each k. */
SHG_INLINE void accumulate(shg_vec (*sums)[MAX_VECTORS], int rows, strip s, const float *const *a,
                           int64_t a_step, const float *b, int64_t b_pitch, int64_t depth,
                           fetcher *ahead) {
#if !defined(__clang__) && defined(SHG_BUILD_AVX2)
#pragma GCC unroll 4
#elif !defined(__clang__)
#pragma GCC unroll 2
#endif
    for (int64_t k = 0, at = 0; k < depth; k++, at += a_step, b += b_pitch) {
        shg_vec right[MAX_VECTORS];
        if (ahead) {
            __builtin_prefetch((const void *)ahead->at, 0, 2); // NOLINT
            ahead->at += ahead->step;
        }
        SHG_UNROLL (v, s.vectors) right[v] = load(b, s, v);
        SHG_UNROLL (r, rows) {
            shg_vec left = shg_splat(a[r][at]);
            SHG_UNROLL (v, s.vectors) sums[r][v] = multiply_add(left, right[v], sums[r][v], s, v);
        }
    }
}

SHG_INLINE void panel_tile(const shg_panel *p, int64_t row, int rows, strip s) {
    shg_vec sums[MAX_ROWS][MAX_VECTORS];
    const float *a[MAX_ROWS];
    SHG_UNROLL (v, s.vectors) {
        shg_vec bias = p->bias ? load(p->bias + s.column, s, v) : shg_splat(0);
        SHG_UNROLL (r, rows) sums[r][v] = bias;
    }
    SHG_UNROLL (r, rows) a[r] = p->a + (row + r) * p->a_row;
    fetcher ahead = fetcher_for(p->look, p->depth, p);
    accumulate(sums, rows, s, a, p->a_step, p->b + s.column, p->b_pitch, p->depth, &ahead);

    int64_t pitch = p->out_pitch;
    float *out = p->out + row * pitch + s.column;
    bool add = p->add;
    SHG_UNROLL (r, rows)
        SHG_UNROLL (v, s.vectors) store(out + r * pitch, sums[r][v], s, v, add);
}

/* The size of the next tile. The last two share what is left, as a very small one is slow. */
SHG_INLINE int next_tile(int64_t left, int most) {
    return left >= 2 * most ? most : left > most ? (int)(left + 1) / 2 : (int)left;
}

SHG_INLINE void panel_strip(const shg_panel *p, strip s) {
    for (int64_t row = 0; row < p->rows;) {
        int rows = next_tile(p->rows - row, rows_for(s.vectors));
        if (rows == 6 && rows_for(s.vectors) == 6)
            panel_tile(p, row, 6, s);
        else if (rows == 5 && rows_for(s.vectors) == 6)
            panel_tile(p, row, 5, s);
        else if (rows == 4)
            panel_tile(p, row, 4, s);
        else if (rows == 3)
            panel_tile(p, row, 3, s);
        else
            panel_tile(p, row, rows = 1, s);
        row += rows;
    }
}

/* Adds the waves to the low rows' sums, which come first, and to the high rows', which are zero. */
SHG_INLINE void add_waves(shg_vec (*sums)[MAX_VECTORS], const shg_mirrored *m, int64_t pair,
                          int pairs, strip s, fetcher *ahead) {
    int64_t count = m->frequencies - 1, pitch = m->columns, row = 2 * count + 1;
    const float *basis = m->basis + pair * row + 1, *z = m->z + s.column + pitch;
    const float *cosines[MAX_PAIRS], *sines[MAX_PAIRS];
    SHG_UNROLL (r, pairs) {
        cosines[r] = basis + r * row;
        sines[r] = cosines[r] + count;
    }
    for (int64_t f = 0; f < count; f++, z += pitch) {
        const float *left[2][MAX_PAIRS];
        SHG_UNROLL (r, pairs) {
            left[0][r] = cosines[r] + f;
            left[1][r] = sines[r] + f;
        }
        accumulate(sums, pairs, s, left[0], 0, z, 0, 1, ahead);
        accumulate(sums + pairs, pairs, s, left[1], 0, z + count * pitch, 0, 1, NULL);
    }
    SHG_UNROLL (r, pairs)
        SHG_UNROLL (v, s.vectors) {
            shg_vec even = sums[r][v], odd = sums[pairs + r][v];
            sums[r][v] = even + odd;
            sums[pairs + r][v] = even - odd;
        }
}

SHG_INLINE void mirrored_tile(const shg_mirrored *m, int64_t pair, int pairs, strip s) {
    shg_vec sums[MAX_ROWS][MAX_VECTORS];
    SHG_UNROLL (v, s.vectors) {
        shg_vec level = m->bias ? load(m->bias + s.column, s, v) : shg_splat(0);
        if (m->frequencies > 0) level += load(m->z + s.column, s, v);
        SHG_UNROLL (r, pairs) {
            sums[r][v] = level;
            sums[pairs + r][v] = m->frequencies > 0 ? shg_splat(0) : level;
        }
    }
    fetcher ahead = fetcher_for(m->look, m->depth + m->frequencies - (m->frequencies > 0), m);
    if (m->frequencies > 0) add_waves(sums, m, pair, pairs, s, &ahead);
    if (m->depth > 0) {
        const float *a[MAX_ROWS];
        SHG_UNROLL (r, pairs) {
            a[r] = m->a_low + (pair + r) * m->depth;
            a[pairs + r] = m->a_high - (pair + r) * m->depth;
        }
        accumulate(sums, 2 * pairs, s, a, 1, m->weight + s.column, m->weight_pitch, m->depth,
                   &ahead);
    }

    int64_t pitch = m->columns;
    if (m->slope_low) {
        const float *low = m->slope_low + s.column + pair * pitch,
                    *high = m->slope_high + s.column - pair * pitch;
        SHG_UNROLL (r, pairs)
            SHG_UNROLL (v, s.vectors) {
                sums[r][v] *= load(low + r * pitch, s, v);
                sums[pairs + r][v] *= load(high - r * pitch, s, v);
            }
    }
    float *low = m->low + s.column + pair * pitch, *high = m->high + s.column - pair * pitch;
    SHG_UNROLL (r, pairs)
        SHG_UNROLL (v, s.vectors) {
            store(low + r * pitch, sums[r][v], s, v, false);
            store(high - r * pitch, sums[pairs + r][v], s, v, false);
        }
}

SHG_INLINE void mirrored_strip(const shg_mirrored *m, strip s) {
    for (int64_t pair = 0; pair < m->pairs;) {
        int pairs = next_tile(m->pairs - pair, rows_for(s.vectors) / 2);
        if (pairs == 3 && rows_for(s.vectors) == 6)
            mirrored_tile(m, pair, 3, s);
        else if (pairs == 2)
            mirrored_tile(m, pair, 2, s);
        else
            mirrored_tile(m, pair, 1, s);
        pair += pairs;
    }
}

static strip strip_at(int64_t column, int64_t columns) {
    int64_t left = shg_ceil_div(columns - column, SHG_LANES);
    int vectors = SHG_REGISTERS == 32 ? next_tile(left, 4) : left <= 3 ? (int)left : 2;
    int last = (int)shg_min_i64(columns - column - (vectors - 1) * SHG_LANES, SHG_LANES);
    return (strip){column, vectors, last, SHG_LANES == 16 && last <= 8};
}

/* Calls `run` on each strip of the columns, with constants for the strip's shape. */
#define FOR_EACH_STRIP(run, product)                                                               \
    for (int64_t column = 0; column < (product)->columns;) {                                       \
        strip s = strip_at(column, (product)->columns);                                            \
        if (SHG_LANES == 16 && s.narrow) {                                                         \
            RUN_STRIP(run, product, true);                                                         \
        } else {                                                                                   \
            RUN_STRIP(run, product, false);                                                        \
        }                                                                                          \
        column += s.vectors * SHG_LANES;                                                           \
    }
#define RUN_STRIP(run, product, narrow)                                                            \
    if (s.vectors == 1)                                                                            \
        run(product, (strip){column, 1, s.last, narrow});                                          \
    else if (s.vectors == 2)                                                                       \
        run(product, (strip){column, 2, s.last, narrow});                                          \
    else if (s.vectors == 3)                                                                       \
        run(product, (strip){column, 3, s.last, narrow});                                          \
    else                                                                                           \
        run(product, (strip){column, MAX_VECTORS, s.last, narrow})

void SHG_THIS_ISA(shg_panel_product)(const shg_panel *panel) {
    FOR_EACH_STRIP(panel_strip, panel)
}

void SHG_THIS_ISA(shg_mirrored_product)(const shg_mirrored *mirrored) {
    FOR_EACH_STRIP(mirrored_strip, mirrored)
}
