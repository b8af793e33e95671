/* A fused op as one thread runs it, tile after tile. */
#ifndef SHG_KERNELS_FUSED_STEP_H
#define SHG_KERNELS_FUSED_STEP_H

#include "kernels/cpu/arena.h"
#include "kernels/cpu/prefetch.h"
#include "kernels/elementwise/map.h"
#include "kernels/fused/kernel.h"

/* The points that are in cache, and the memory of those that come next. */
typedef struct {
    int64_t first, count;
    shg_prefetch prefetch;
} shg_points;

/* One thread's share of the sums of one batch. */
typedef struct {
    double *totals;
    int64_t batch;
    bool begun, finished; /* it has terms; it has the batch's last */
} shg_batch_sums;

typedef struct shg_step {
    void (*run)(struct shg_step *step, shg_points *points);
    const shg_fused_op *op;
    const struct shg_step *in[SHG_FUSED_INPUTS];
    const shg_block *block, *bias, *out; /* each may be null */
    int64_t width, rows;                 /* a point's elements of the result, and its rows */
    void *data;                          /* the result, for the current tile */
    shg_map_row *map;

    /* A product's matrix and bias, packed; a load's buffer; or a sum's latest terms. */
    void *cached, *cached_bias;
    void *panel; /* some columns of an outer product's second factor */
    int64_t cached_batch, rounds;
    /* A batch that an earlier thread began, and the latest that this one did. */
    shg_batch_sums inherited, own;
    bool started;
} shg_step;

/* Each sets `run`, and takes the memory that it needs besides the result's tile. */
typedef void shg_step_opener(shg_step *step, shg_arena *arena, int thread);
shg_step_opener SHG_THIS_ISA(shg_open_product_f32), SHG_THIS_ISA(shg_open_product_f64),
    SHG_THIS_ISA(shg_open_rows_f32), SHG_THIS_ISA(shg_open_rows_f64),
    SHG_THIS_ISA(shg_open_sum_f32), SHG_THIS_ISA(shg_open_sum_f64);

/* Completes the batches that threads shared. Each thread's step lies `pitch` after the last one's.
 */
typedef void shg_sum_closer(shg_step *steps, int threads, int64_t pitch);
shg_sum_closer SHG_THIS_ISA(shg_close_sum_f32), SHG_THIS_ISA(shg_close_sum_f64);

/* Copies between a dense array and `count` elements of a block, from its element `first` on in
 * row-major order. It converts types. */
void SHG_THIS_ISA(shg_copy_range)(void *dense, shg_dtype dtype, const shg_block *block,
                                  int64_t first, int64_t count, bool into_block);

/* The elements from a block's start to the one with this row-major index over its first axes. */
static inline int64_t shg_offset_in(const shg_block *block, int axes, int64_t index) {
    int64_t offset = 0;
    for (int d = axes - 1; d > 0; d--) {
        offset += index % block->shape[d] * block->strides[d];
        index /= block->shape[d];
    }
    return axes > 0 ? offset + index * block->strides[0] : 0;
}

/* The columns of an input of an op that works on rows. */
static inline int64_t shg_columns_of(const shg_step *step, int input) {
    return step->in[input]->width / step->rows;
}

/* Those of a tile's rows that lie in one batch. */
typedef struct {
    int64_t batch, skipped, rows; /* `skipped` counts the tile's rows before them */
    bool starts, ends;            /* the batch */
} shg_rows_in_batch;

/* Moves a zeroed `part` to the tile's first batch, or to its next. False after the last. */
static inline bool shg_next_batch(shg_rows_in_batch *part, const shg_step *step,
                                  const shg_points *points) {
    part->skipped += part->rows;
    int64_t left = points->count * step->rows - part->skipped;
    if (left == 0) return false;
    int64_t length = step->op->rows / step->op->batches;
    int64_t row = points->first * step->rows + part->skipped;
    part->batch = row / length;
    part->rows = shg_min_i64(left, length - row % length);
    part->starts = row % length == 0;
    part->ends = row % length + part->rows == length;
    return true;
}

#endif
