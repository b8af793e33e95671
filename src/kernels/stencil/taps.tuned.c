/* The inner loops run along the width, the axes after the taps'. Each function is built for both
 * precisions, which `wide` tells apart. */
#include "kernels/stencil/kernel.h"

#include "kernels/cpu/simd.h"

enum { PARALLEL_ELEMENTS = 1 << 15, TASK_ELEMENTS = 1 << 13, LANES = 128 };

SHG_INLINE double get(const void *data, int64_t at, bool wide) {
    return wide ? ((const double *)data)[at] : ((const float *)data)[at];
}

SHG_INLINE void put(void *data, int64_t at, double value, bool wide) {
    if (wide)
        ((double *)data)[at] = value;
    else
        ((float *)data)[at] = (float)value;
}

static char *plane_at(const shg_block *block, const shg_slab *slab, int64_t plane) {
    return (char *)block->data + plane * slab->rows * slab->width * shg_dtype_size(block->dtype);
}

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
SHG_INLINE double weigh(const void *from, int64_t at, int64_t width, const double *weights,
                        int64_t step, int64_t count, bool wide) {
    double sum = weights[0] * get(from, at, wide);
    for (int64_t t = 1; t < count; t++) sum += weights[t * step] * get(from, at + t * width, wide);
    return sum;
}

SHG_INLINE void weigh_row(void *restrict to, const void *restrict from, int64_t row, int64_t width,
                          shg_tap_range range, const double *weights, int64_t step, bool wide) {
    int64_t count = range.end - range.begin, in = range.begin * width, out = row * width;
    if (count == 0) {
        for (int64_t j = 0; j < width; j++) put(to, out + j, 0, wide);
    } else if (count == 1) {
        for (int64_t j = 0; j < width; j++)
            put(to, out + j, weigh(from, in + j, width, weights, step, 1, wide), wide);
    } else if (count == 2) {
        for (int64_t j = 0; j < width; j++)
            put(to, out + j, weigh(from, in + j, width, weights, step, 2, wide), wide);
    } else if (width == 1) {
        put(to, out, weigh(from, in, 1, weights, step, count, wide), wide);
    } else {
        for (int64_t start = 0; start < width; start += LANES) {
            int64_t lanes = shg_min_i64(LANES, width - start);
            double sums[LANES];
            for (int64_t j = 0; j < lanes; j++)
                sums[j] = weights[0] * get(from, in + start + j, wide);
            for (int64_t t = 1; t < count; t++)
                for (int64_t j = 0; j < lanes; j++)
                    sums[j] += weights[t * step] * get(from, in + t * width + start + j, wide);
            for (int64_t j = 0; j < lanes; j++) put(to, out + start + j, sums[j], wide);
        }
    }
}

SHG_INLINE void weigh_rows(void *to, const void *from, shg_tap_range rows, int64_t width,
                           const tap_table *table, bool wide) {
    const tap_table own = *table;
    if (width == 1)
        for (int64_t r = rows.begin; r < rows.end; r++)
            weigh_row(to, from, r, 1, own.ranges[r], own.weights + r * own.most, own.most > 0,
                      wide);
    else
        for (int64_t r = rows.begin; r < rows.end; r++)
            weigh_row(to, from, r, width, own.ranges[r], own.weights + r * own.most, own.most > 0,
                      wide);
}

shg_status SHG_THIS_ISA(shg_cpu_weigh_taps)(shg_device *device, const shg_block *blocks,
                                            const void *params) {
    const shg_taps *taps = params;
    if (shg_block_count(&blocks[0]) == 0) return SHG_OK;
    shg_slab to = shg_slab_of(&blocks[0], taps->dim), from = shg_slab_of(&blocks[1], taps->dim);
    /* Flat taps share one weight. */
    tap_table table = {.most = taps->kind == SHG_TAPS_FLAT ? 0 : most_terms(taps, &from)};
    int64_t weights = to.rows * table.most + 1;
    shg_buffer *buffer = shg_device_allocate(device, (size_t)to.rows * sizeof *table.ranges +
                                                         (size_t)weights * sizeof *table.weights);
    if (!buffer) return SHG_ERR_MEMORY;
    table.ranges = buffer->data;
    table.weights = (double *)(table.ranges + to.rows);
    table.weights[0] = taps->scale;
    fill_table(&table, taps, &to, &from);

    int64_t band = shg_ceil_div(TASK_ELEMENTS, to.width), bands = shg_ceil_div(to.rows, band);
    bool parallel = shg_block_count(&blocks[0]) + shg_block_count(&blocks[1]) > PARALLEL_ELEMENTS;
#pragma omp parallel for num_threads(device->threads) if (parallel)
    for (int64_t task = 0; task < to.planes * bands; task++) {
        void *out = plane_at(&blocks[0], &to, task / bands);
        const void *in = plane_at(&blocks[1], &from, task / bands);
        shg_tap_range rows = {task % bands * band, shg_min_i64((task % bands + 1) * band, to.rows)};
        if (blocks->dtype == SHG_F64)
            weigh_rows(out, in, rows, to.width, &table, true);
        else
            weigh_rows(out, in, rows, to.width, &table, false);
    }
    shg_device_free(device, buffer);
    return SHG_OK;
}

/* Some neighbouring lanes of one plane. The pointers are to the first of them. */
typedef struct {
    char *to;
    const char *from, *keys;
    const shg_taps *taps;
    shg_slab outputs, inputs;
} picking;

SHG_INLINE void pick_lanes(picking p, int64_t width, int64_t lanes, bool wide) {
    const shg_taps taps = *p.taps;
    double best[LANES];
    int64_t where[LANES];
    for (int64_t row = 0; taps.adjoint && row < p.inputs.rows; row++)
        for (int64_t j = 0; j < lanes; j++) put(p.to, row * width + j, 0, wide);
    for (int64_t row = 0; row < p.outputs.rows; row++) {
        shg_tap_range range = shg_taps_of(&taps, &p.inputs, p.outputs.first + row);
        for (int64_t j = 0; j < lanes; j++) {
            where[j] = range.begin * width + j;
            best[j] = get(p.keys, where[j], wide);
        }
        for (int64_t t = range.begin + 1; t < range.end; t++)
            for (int64_t j = 0; j < lanes; j++) {
                double key = get(p.keys, t * width + j, wide);
                int64_t wins = shg_key_wins(key, best[j]);
                where[j] += (t * width + j - where[j]) & -wins;
                best[j] = lanes == 1 ? get(p.keys, where[j], wide) : wins ? key : best[j];
            }
        if (taps.adjoint)
            for (int64_t j = 0; j < lanes; j++)
                put(p.to, where[j], get(p.to, where[j], wide) + get(p.from, row * width + j, wide),
                    wide);
        else if (p.from == p.keys)
            for (int64_t j = 0; j < lanes; j++) put(p.to, row * width + j, best[j], wide);
        else
            for (int64_t j = 0; j < lanes; j++)
                put(p.to, row * width + j, get(p.from, where[j], wide), wide);
    }
}

SHG_INLINE void pick(picking p, int64_t lanes, bool wide) {
    if (p.inputs.width == 1)
        pick_lanes(p, 1, 1, wide);
    else
        pick_lanes(p, p.inputs.width, lanes, wide);
}

shg_status SHG_THIS_ISA(shg_cpu_pick_tap)(shg_device *device, const shg_block *blocks,
                                          const void *params) {
    const shg_taps *taps = params;
    if (shg_block_count(&blocks[0]) == 0) return SHG_OK;
    shg_slab to = shg_slab_of(&blocks[0], taps->dim), from = shg_slab_of(&blocks[1], taps->dim);
    shg_slab keys = shg_slab_of(&blocks[2], taps->dim);
    int64_t groups = shg_ceil_div(to.width, LANES);
    bool parallel = shg_block_count(&blocks[2]) > PARALLEL_ELEMENTS;
#pragma omp parallel for num_threads(device->threads) if (parallel)
    for (int64_t task = 0; task < to.planes * groups; task++) {
        int64_t plane = task / groups, lane = task % groups * LANES;
        int64_t skip = lane * shg_dtype_size(blocks->dtype);
        picking p = {.to = plane_at(&blocks[0], &to, plane) + skip,
                     .from = plane_at(&blocks[1], &from, plane) + skip,
                     .keys = plane_at(&blocks[2], &keys, plane) + skip,
                     .taps = taps,
                     .outputs = taps->adjoint ? from : to,
                     .inputs = keys};
        if (blocks->dtype == SHG_F64)
            pick(p, shg_min_i64(LANES, to.width - lane), true);
        else
            pick(p, shg_min_i64(LANES, to.width - lane), false);
    }
    return SHG_OK;
}
