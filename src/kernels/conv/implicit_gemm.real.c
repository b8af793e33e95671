/* The implicit GEMM, on the toolkit's strips. */
#include <math.h>

#include "kernels/conv/cpu.h"
#include "kernels/cpu/gemm_tile.h"

enum { MAX_STARTS = 8 }; /* each takes a register for its address */

typedef struct {
    shg_implicit_gemm_args m;
    shg_lookahead *ahead;
} job;

/* shg_tile_accumulate() would move every row's address for each segment, and some have only a few
 * terms. Each start is that of a row, or of a pair of rows. */
SHG_INLINE void accumulate(shg_vec (*sums)[SHG_TILE_VECTORS], const shg_implicit_gemm_args *m,
                           shg_strip s, const shg_real_t *const *starts, int count,
                           shg_pairing pairing) {
    const int step = pairing == SHG_PAIRED_TERMS ? 2 : 1;
    for (const shg_segment *g = m->segments; g < m->segments + m->segment_count; g++) {
        const shg_real_t *b = m->b + g->b + s.column;
        int64_t at = g->a, terms = g->length;
        do {
            shg_vec right[SHG_TILE_VECTORS];
            __asm__("" : "+r"(at)); /* keeps one index for all the rows */
            SHG_UNROLL (v, s.vectors) right[v] = shg_strip_load(b, s, v);
            if (pairing)
                shg_pair_up(right, right[0], shg_strip_load(b + (step - 1) * m->b_pitch, s, 0));
            SHG_UNROLL (r, count) {
                if (pairing)
                    shg_pair_accumulate(sums[r], starts[r] + at, right);
                else
                    shg_row_accumulate(sums[r], s, starts[r][at], right);
            }
            at += step * m->a_step;
            b += step * m->b_pitch;
        } while ((terms -= step) > 0);
    }
}

/* Rows beyond the last repeat the first, and are not stored. */
SHG_INLINE void run_tile(const shg_implicit_gemm_args *m, shg_strip s, int64_t first, int count,
                         shg_pairing pairing) {
    const int each = pairing == SHG_PAIRED_ROWS ? 2 : 1;
    int64_t left = m->rows - first;
    const shg_real_t *starts[MAX_STARTS];
    shg_vec sums[MAX_STARTS][SHG_TILE_VECTORS];
    SHG_UNROLL (r, count) {
        starts[r] = m->a + m->a_rows[first + (each * r < left ? each * r : 0)];
        __asm__("" : "+r"(starts[r])); /* or the compiler redoes this sum in the loop */
        SHG_UNROLL (v, SHG_TILE_VECTORS) sums[r][v] = (shg_vec){0};
    }
    accumulate(sums, m, s, starts, count, pairing);
    shg_real_t *c = m->c + s.column;
    const int64_t *c_rows = m->c_rows + first;
    bool add = m->add;
    shg_vec bias[SHG_TILE_VECTORS];
    SHG_UNROLL (v, s.vectors)
        bias[v] = m->bias ? shg_strip_load(m->bias + s.column, s, v) : (shg_vec){0};
    SHG_UNROLL (r, each * count) {
        if (r >= left) break;
        shg_real_t *row = c + c_rows[r];
        SHG_UNROLL (v, s.vectors) {
            shg_vec sum = pairing == SHG_PAIRED_ROWS ? shg_unpair(sums[r / 2], r % 2)
                          : pairing == SHG_PAIRED_TERMS
                              ? shg_unpair(sums[r], 0) + shg_unpair(sums[r], 1)
                              : sums[r][v];
            shg_strip_store(row, sum + (add ? shg_strip_load(row, s, v) : bias[v]), s, v);
        }
    }
}

SHG_INLINE void run_tiles(const job *j, shg_strip s, shg_pairing pairing) {
    const shg_implicit_gemm_args m = j->m;
    const int count = s.vectors <= SHG_REGISTERS / 16 ? MAX_STARTS : shg_strip_rows(s);
    const int height = pairing == SHG_PAIRED_ROWS ? 2 * count : count;
    int64_t first = 0;
    for (; m.rows - first > height / 2; first += height) {
        shg_lookahead_tick(j->ahead);
        run_tile(&m, s, first, count, pairing);
    }
    if (first < m.rows) run_tile(&m, s, first, count / 2, pairing);
}

SHG_INLINE void run_strip(const job *j, shg_strip s) {
    if (shg_strip_pairs(s) && j->m.terms_pair)
        run_tiles(j, s, SHG_PAIRED_TERMS);
    else if (shg_strip_pairs(s) && j->m.rows_pair)
        run_tiles(j, s, SHG_PAIRED_ROWS);
    else
        run_tiles(j, s, SHG_UNPAIRED);
}

/* The terms are taken in rounds, each summed from zero. A very long sum has as many terms in a
 * round as it has rounds, which loses the fewest digits. */
void shg_implicit_gemm(const shg_implicit_gemm_args *args, shg_lookahead *ahead) {
    job j = {*args, ahead};
    const shg_segment *end = args->segments + args->segment_count;
    int64_t most = SHG_SEGMENT_LENGTH * 5 / 4;
    if (args->segment_count > most)
        most = shg_max_i64(most, (int64_t)sqrt((double)(args->segment_count * end[-1].length)));
    do {
        int64_t terms = 0, count = 0;
        while (j.m.segments + count < end && (terms += j.m.segments[count].length) <= most) count++;
        j.m.segment_count = count;
        SHG_FOR_EACH_STRIP(run_strip, &j, args->width);
        j.m.segments += count;
        j.m.add = true;
    } while (j.m.segments < end);
}
