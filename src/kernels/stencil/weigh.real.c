/* Weighted sums of taps, in double precision. The inner loops run along the width, the axes after
 * the taps'. */
#include "kernels/cpu/arena.h"
#include "kernels/cpu/parallel.h"
#include "kernels/cpu/simd.h"
#include "kernels/stencil/kernel.h"

enum { TASK_ELEMENTS = 1 << 13, LANES = 128 };

/* For each row of `to`, the rows of `from` that it sums, and room for `most` weights. */
typedef struct {
    shg_tap_range *ranges;
    double *weights;
    int64_t most;
} tap_table;

static int64_t most_terms(const shg_taps *taps, const shg_slab *from) {
    if (!taps->adjoint) return shg_min_i64(taps->count, from->rows);
    if (taps->step == 0) return from->rows;
    return shg_min_i64(shg_ceil_div(taps->count * taps->divisor, taps->step), from->rows);
}

static void fill_table(const tap_table *table, const shg_taps *taps, const shg_slab *to,
                       const shg_slab *from) {
    for (int64_t row = 0; row < to->rows; row++) {
        int64_t own = to->first + row;
        shg_tap_range range =
            taps->adjoint ? shg_readers_of(taps, from, own) : shg_taps_of(taps, from, own);
        table->ranges[row] = range;
        for (int64_t t = 0; t < shg_min_i64(range.end - range.begin, table->most); t++) {
            int64_t other = from->first + range.begin + t;
            table->weights[row * table->most + t] =
                taps->adjoint ? shg_tap_weight(taps, other, own) : shg_tap_weight(taps, own, other);
        }
    }
}

/* The sum of `count` terms, `width` apart. Their weights are `step` apart. */
SHG_INLINE double weigh(const shg_real_t *from, int64_t at, int64_t width, const double *weights,
                        int64_t step, int64_t count) {
    double sum = weights[0] * from[at];
    for (int64_t t = 1; t < count; t++) sum += weights[t * step] * from[at + t * width];
    return sum;
}

SHG_INLINE void weigh_row(shg_real_t *restrict to, const shg_real_t *restrict from, int64_t row,
                          int64_t width, shg_tap_range range, const double *weights, int64_t step) {
    int64_t count = range.end - range.begin, in = range.begin * width, out = row * width;
    if (count == 0) {
        for (int64_t j = 0; j < width; j++) to[out + j] = 0;
    } else if (count == 1) {
        for (int64_t j = 0; j < width; j++)
            to[out + j] = (shg_real_t)weigh(from, in + j, width, weights, step, 1);
    } else if (count == 2) {
        for (int64_t j = 0; j < width; j++)
            to[out + j] = (shg_real_t)weigh(from, in + j, width, weights, step, 2);
    } else if (width == 1) {
        to[out] = (shg_real_t)weigh(from, in, 1, weights, step, count);
    } else {
        for (int64_t start = 0; start < width; start += LANES) {
            int64_t lanes = shg_min_i64(LANES, width - start);
            double sums[LANES];
            for (int64_t j = 0; j < lanes; j++) sums[j] = weights[0] * from[in + start + j];
            for (int64_t t = 1; t < count; t++)
                for (int64_t j = 0; j < lanes; j++)
                    sums[j] += weights[t * step] * from[in + t * width + start + j];
            for (int64_t j = 0; j < lanes; j++) to[out + start + j] = (shg_real_t)sums[j];
        }
    }
}

typedef struct {
    shg_real_t *to;
    const shg_real_t *from;
    shg_slab to_slab, from_slab;
    tap_table table;
    int64_t bands; /* of rows, in each plane */
} job;

static void weigh_bands(int64_t first, int64_t end, int thread, const void *arg) {
    (void)thread;
    const job j = *(const job *)arg;
    int64_t width = j.to_slab.width, most = j.table.most;
    for (int64_t task = first; task < end; task++) {
        shg_real_t *to = j.to + task / j.bands * j.to_slab.rows * width;
        const shg_real_t *from = j.from + task / j.bands * j.from_slab.rows * width;
        int64_t r = shg_even_offset(j.to_slab.rows, j.bands, task % j.bands);
        int64_t stop = shg_even_offset(j.to_slab.rows, j.bands, task % j.bands + 1);
        for (; width == 1 && r < stop; r++)
            weigh_row(to, from, r, 1, j.table.ranges[r], j.table.weights + r * most, most > 0);
        for (; r < stop; r++)
            weigh_row(to, from, r, width, j.table.ranges[r], j.table.weights + r * most, most > 0);
    }
}

SHG_REAL_KERNEL(shg_cpu_weigh_taps, blocks->dtype)
(shg_device *device, const shg_block *blocks, const void *params) {
    const shg_taps *taps = params;
    if (shg_block_count(&blocks[0]) == 0) return SHG_OK;
    shg_slab to = shg_slab_of(&blocks[0], taps->dim), from = shg_slab_of(&blocks[1], taps->dim);
    job j = {blocks[0].data, blocks[1].data, to, from,
             .bands = shg_ceil_div(to.rows, shg_ceil_div(TASK_ELEMENTS, to.width))};
    /* Flat taps share one weight. */
    j.table.most = taps->kind == SHG_TAPS_FLAT ? 0 : most_terms(taps, &from);
    shg_arena arena = {.device = device};
    j.table.ranges = SHG_ARENA_ARRAY(&arena, shg_tap_range, to.rows);
    j.table.weights = SHG_ARENA_ARRAY(&arena, double, to.rows *j.table.most + 1);
    if (arena.failed) return shg_arena_close(&arena);
    j.table.weights[0] = taps->scale;
    fill_table(&j.table, taps, &to, &from);
    double work = (double)(shg_block_count(&blocks[0]) + shg_block_count(&blocks[1]));
    shg_parallel_for(shg_threads_for(device, work), to.planes * j.bands, weigh_bands, &j);
    return shg_arena_close(&arena);
}
