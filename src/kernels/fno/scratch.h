/* What the FNO's kernels share: scratch memory for each share of the work, and sums over points. */
#ifndef SHG_KERNELS_OLD_ARENA_H
#define SHG_KERNELS_OLD_ARENA_H

#include "kernels/cpu/vmath.h"
#include "kernels/fno/reference.h"

/* Whether a kernel's blocks are all single precision, and none is empty. */
static inline bool shg_suits_tuned(const shg_block *blocks, int count) {
    for (int i = 0; i < count; i++)
        if (blocks[i].ndim > 0 &&
            (shg_is_double(blocks[i].dtype) || shg_block_count(&blocks[i]) == 0))
            return false;
    return true;
}

/* Into how many shares, a thread each, to cut `items` that take `work` multiply-adds in all. */
static inline int shg_shares_for(const shg_device *device, int64_t items, int64_t work) {
    enum { WORTH_A_THREAD = 1 << 17 };
    return (int)shg_min_i64(shg_min_i64(device->threads, items), 1 + work / WORTH_A_THREAD);
}

/* Deals out one buffer. With no memory it only measures, so a layout is run once for its size. */
typedef struct {
    char *memory;
    int64_t used;
} shg_carver;

/* Aligned, and followed by a vector that may be read. */
static inline void *shg_carve(shg_carver *carver, int64_t floats) {
    char *piece = carver->memory ? carver->memory + carver->used : NULL;
    int64_t bytes = floats * (int64_t)sizeof(float);
    carver->used += shg_round_up(bytes, 64) + 64;
    if (piece) memset(piece + bytes, 0, 64);
    return piece;
}

static inline int64_t shg_pitch_of(int64_t columns) {
    return shg_round_up(columns, SHG_LANES);
}

/* A copy of a matrix with the given strides, in rows of shg_pitch_of(columns). Null gives zeros. */
static inline float *shg_carve_matrix(shg_carver *carver, const float *from, int64_t rows,
                                      int64_t columns, int64_t row_step, int64_t column_step) {
    int64_t pitch = shg_pitch_of(columns);
    float *to = shg_carve(carver, rows * pitch);
    if (!to) return NULL;
    memset(to, 0, (size_t)(rows * pitch) * sizeof *to);
    for (int64_t r = 0; from && r < rows; r++)
        for (int64_t c = 0; c < columns; c++)
            to[r * pitch + c] = from[r * row_step + c * column_step];
    return to;
}

/* Sums over many points. They grow in floats, and move to doubles before rounding builds up. */
typedef struct {
    float *recent;
    double *total;
    int64_t count, additions;
} shg_tally;

static inline shg_tally shg_carve_tally(shg_carver *carver, int64_t count) {
    shg_tally tally = {.count = count};
    tally.recent = shg_carve(carver, count);
    tally.total = shg_carve(carver, 2 * count);
    return tally;
}

static inline void shg_tally_clear(shg_tally *tally) {
    memset(tally->recent, 0, (size_t)tally->count * sizeof(float));
    memset(tally->total, 0, (size_t)tally->count * sizeof(double));
}

/* Call this after each round of additions to `recent`. */
static inline void shg_tally_note(shg_tally *tally) {
    if (++tally->additions % 64 != 0) return;
    for (int64_t i = 0; i < tally->count; i++) tally->total[i] += tally->recent[i];
    memset(tally->recent, 0, (size_t)tally->count * sizeof(float));
}

static inline void shg_tally_merge(shg_tally *to, const shg_tally *from) {
    for (int64_t i = 0; i < to->count; i++) to->total[i] += from->total[i] + from->recent[i];
}

/* Fills a block of one or two axes, if it is present, from the sums at the given strides. */
static inline void shg_tally_write(const shg_tally *tally, const shg_block *block, int64_t first,
                                   int64_t row_step, int64_t column_step) {
    int64_t columns = block->ndim == 2 ? block->shape[1] : 1;
    for (int64_t r = 0; r < block->shape[0]; r++)
        for (int64_t c = 0; c < columns; c++) {
            int64_t at = first + r * row_step + c * column_step;
            ((float *)block->data)[r * columns + c] = (float)(tally->total[at] + tally->recent[at]);
        }
}

/* Adds the dense rows into `sums`, which has room for whole vectors. */
static inline void shg_add_rows(float *sums, const float *rows, int64_t count, int64_t columns) {
    for (int64_t c = 0; c < columns; c += SHG_LANES) {
        int lanes = (int)shg_min_i64(columns - c, SHG_LANES);
        shg_vec sum[4] = {{0}};
        const float *at = rows + c;
        int64_t r = 0;
        for (; r + 4 <= count; r += 4, at += 4 * columns)
            for (int i = 0; i < 4; i++) sum[i] += shg_vload_part(at + i * columns, lanes);
        for (; r < count; r++, at += columns) sum[0] += shg_vload_part(at, lanes);
        shg_vstore(sums + c, shg_vload(sums + c) + (sum[0] + sum[1] + (sum[2] + sum[3])));
    }
}

SHG_INLINE void shg_gelu_loop(float *value, float *slope, bool sloped, const float *x,
                              int64_t count) {
    shg_vec values[SHG_GELU_BATCH], slopes[SHG_GELU_BATCH];
    int64_t i = 0;
    for (; i + SHG_GELU_BATCH * SHG_LANES <= count; i += SHG_GELU_BATCH * SHG_LANES) {
        SHG_UNROLL (j, SHG_GELU_BATCH) values[j] = shg_vload(x + i + j * SHG_LANES);
        shg_vgelu_many(values, sloped ? slopes : NULL, SHG_GELU_BATCH);
        SHG_UNROLL (j, SHG_GELU_BATCH) {
            shg_vstore(value + i + j * SHG_LANES, values[j]);
            if (sloped) shg_vstore(slope + i + j * SHG_LANES, slopes[j]);
        }
    }
    for (; i < count; i += SHG_LANES) {
        shg_vec some = shg_vload_part(x + i, (int)shg_min_i64(count - i, SHG_LANES));
        shg_vstore(value + i, shg_vgelu_both(some, sloped ? slopes : NULL));
        if (sloped) shg_vstore(slope + i, slopes[0]);
    }
}

/* GELU, and its derivative unless `slope` is null. It may write a vector past `count`. */
static inline void shg_gelu_run(float *value, float *slope, const float *x, int64_t count) {
    if (slope)
        shg_gelu_loop(value, slope, true, x, count);
    else
        shg_gelu_loop(value, NULL, false, x, count);
}

#endif
