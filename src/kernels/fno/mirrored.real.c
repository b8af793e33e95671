#include "kernels/fno/mirrored.h"

#include "kernels/cpu/gemm_tile.h"

/* A tile holds its low rows and then its high ones, each in the order that they lie in memory. */
SHG_INLINE int high_row(int pairs, int pair) {
    return 2 * pairs - 1 - pair;
}

/* Adds the basis times the coefficients. The high rows' sums are zero at the start, and collect the
 * sines. */
SHG_INLINE void add_basis(shg_vec (*sums)[SHG_TILE_VECTORS], const shg_mirrored *m, int64_t pair,
                          int pairs, shg_strip s, shg_prefetch_cursor *ahead) {
    int64_t count = m->frequencies - 1, pitch = m->columns, row = 2 * count + 1;
    const shg_real_t *cosines = m->basis + pair * row + 1, *z = m->coefficients + s.column + pitch;
    shg_tile_left basis = {{cosines, cosines + count}, row, 1};
    for (int64_t f = 0; f < count; f++, z += pitch, shg_left_advance(&basis, 1)) {
        shg_tile_prefetch(ahead, shg_strip_lines(s));
        SHG_UNROLL (sine, 2) {
            shg_vec right[SHG_TILE_VECTORS];
            SHG_UNROLL (v, s.vectors) right[v] = shg_strip_load(z + sine * count * pitch, s, v);
            SHG_UNROLL (r, pairs)
                shg_row_accumulate(sums[sine ? high_row(pairs, r) : r], s,
                                   *shg_left_at(&basis, 2 * pairs, sine * pairs + r), right);
        }
    }
    SHG_UNROLL (r, pairs)
        SHG_UNROLL (v, s.vectors) {
            shg_vec even = sums[r][v], odd = sums[high_row(pairs, r)][v];
            sums[r][v] = even + odd;
            sums[high_row(pairs, r)][v] = even - odd;
        }
}

SHG_INLINE void mirrored_tile(const shg_mirrored *m, int64_t pair, int pairs, shg_strip s) {
    shg_vec sums[SHG_TILE_ROWS][SHG_TILE_VECTORS];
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
        shg_tile_left a = {
            {m->a_low + pair * m->depth, m->a_high - (pair + pairs - 1) * m->depth}, m->depth, 1};
        shg_tile_accumulate(sums, 2 * pairs, s, a, m->weight + s.column, m->weight_pitch, m->depth,
                            &ahead);
    }

    int64_t pitch = m->columns;
    if (m->factor_low) {
        const shg_real_t *low = m->factor_low + s.column + pair * pitch,
                         *high = m->factor_high + s.column - pair * pitch;
        SHG_UNROLL (r, pairs)
            SHG_UNROLL (v, s.vectors) {
                sums[r][v] *= shg_strip_load(low + r * pitch, s, v);
                sums[high_row(pairs, r)][v] *= shg_strip_load(high - r * pitch, s, v);
            }
    }
    shg_real_t *low = m->low + s.column + pair * pitch, *high = m->high + s.column - pair * pitch;
    SHG_UNROLL (r, pairs)
        SHG_UNROLL (v, s.vectors) {
            shg_strip_store(low + r * pitch, sums[r][v], s, v);
            shg_strip_store(high - r * pitch, sums[high_row(pairs, r)][v], s, v);
        }
}

SHG_INLINE void mirrored_strip(const shg_mirrored *m, shg_strip s) {
    for (int64_t pair = 0; pair < m->pairs;) {
        int pairs = shg_next_tile(m->pairs - pair, shg_strip_rows(s) / 2);
        if (pairs == 6 && shg_strip_rows(s) >= 12)
            mirrored_tile(m, pair, 6, s);
        else if (pairs == 5 && shg_strip_rows(s) >= 12)
            mirrored_tile(m, pair, 5, s);
        else if (pairs == 4 && shg_strip_rows(s) >= 12)
            mirrored_tile(m, pair, 4, s);
        else if (pairs == 3 && shg_strip_rows(s) >= 6)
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
