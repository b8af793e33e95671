#include "kernels/fno/mirrored.h"

#include "kernels/cpu/gemm_tile.h"

enum { MAX_PAIRS = SHG_GEMM_ROWS / 2 };

/* Adds the basis times the coefficients. The low rows' sums come first. The high rows' are zero
 * at the start, and collect the sines. */
SHG_INLINE void add_basis(shg_vec (*sums)[SHG_TILE_VECTORS], const shg_mirrored *m, int64_t pair,
                          int pairs, shg_strip s, shg_prefetch_cursor *ahead) {
    int64_t count = m->frequencies - 1, pitch = m->columns, row = 2 * count + 1;
    const shg_real_t *basis = m->basis + pair * row + 1, *z = m->coefficients + s.column + pitch;
    const shg_real_t *cosines[MAX_PAIRS], *sines[MAX_PAIRS];
    SHG_UNROLL (r, pairs) {
        cosines[r] = basis + r * row;
        sines[r] = cosines[r] + count;
    }
    for (int64_t f = 0; f < count; f++, z += pitch) {
        const shg_real_t *left[2][MAX_PAIRS];
        SHG_UNROLL (r, pairs) {
            left[0][r] = cosines[r] + f;
            left[1][r] = sines[r] + f;
        }
        shg_tile_accumulate(sums, pairs, s, left[0], 0, z, 0, 1, ahead);
        shg_tile_accumulate(sums + pairs, pairs, s, left[1], 0, z + count * pitch, 0, 1, NULL);
    }
    SHG_UNROLL (r, pairs)
        SHG_UNROLL (v, s.vectors) {
            shg_vec even = sums[r][v], odd = sums[pairs + r][v];
            sums[r][v] = even + odd;
            sums[pairs + r][v] = even - odd;
        }
}

SHG_INLINE void mirrored_tile(const shg_mirrored *m, int64_t pair, int pairs, shg_strip s) {
    shg_vec sums[SHG_GEMM_ROWS][SHG_TILE_VECTORS];
    SHG_UNROLL (v, s.vectors) {
        shg_vec level = m->bias ? shg_strip_load(m->bias + s.column, s, v) : shg_splat(0);
        if (m->frequencies > 0) level += shg_strip_load(m->coefficients + s.column, s, v);
        SHG_UNROLL (r, pairs) {
            sums[r][v] = level;
            sums[pairs + r][v] = m->frequencies > 0 ? shg_splat(0) : level;
        }
    }
    int64_t steps = m->depth + m->frequencies - (m->frequencies > 0);
    shg_prefetch_cursor ahead = shg_prefetch_take(m->prefetch, steps * shg_strip_lines(s), m);
    if (m->frequencies > 0) add_basis(sums, m, pair, pairs, s, &ahead);
    if (m->depth > 0) {
        const shg_real_t *a[SHG_GEMM_ROWS];
        SHG_UNROLL (r, pairs) {
            a[r] = m->a_low + (pair + r) * m->depth;
            a[pairs + r] = m->a_high - (pair + r) * m->depth;
        }
        shg_tile_accumulate(sums, 2 * pairs, s, a, 1, m->weight + s.column, m->weight_pitch,
                            m->depth, &ahead);
    }

    int64_t pitch = m->columns;
    if (m->factor_low) {
        const shg_real_t *low = m->factor_low + s.column + pair * pitch,
                         *high = m->factor_high + s.column - pair * pitch;
        SHG_UNROLL (r, pairs)
            SHG_UNROLL (v, s.vectors) {
                sums[r][v] *= shg_strip_load(low + r * pitch, s, v);
                sums[pairs + r][v] *= shg_strip_load(high - r * pitch, s, v);
            }
    }
    shg_real_t *low = m->low + s.column + pair * pitch, *high = m->high + s.column - pair * pitch;
    SHG_UNROLL (r, pairs)
        SHG_UNROLL (v, s.vectors) {
            shg_strip_store(low + r * pitch, sums[r][v], s, v);
            shg_strip_store(high - r * pitch, sums[pairs + r][v], s, v);
        }
}

SHG_INLINE void mirrored_strip(const shg_mirrored *m, shg_strip s) {
    for (int64_t pair = 0; pair < m->pairs;) {
        int pairs = shg_next_tile(m->pairs - pair, shg_strip_rows(s) / 2);
        if (pairs == 3 && shg_strip_rows(s) == 6)
            mirrored_tile(m, pair, 3, s);
        else if (pairs == 2)
            mirrored_tile(m, pair, 2, s);
        else
            mirrored_tile(m, pair, 1, s);
        pair += pairs;
    }
}

void shg_mirrored_product(const shg_mirrored *mirrored) {
    SHG_FOR_EACH_STRIP(mirrored_strip, mirrored, mirrored->columns)
}
