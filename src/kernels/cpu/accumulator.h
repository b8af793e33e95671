/* An array of long sums, such as a weight's gradient over all the points of a field. A float32 sum
 * stops growing at 2^24 terms, and loses digits long before. So terms are added into `recent`,
 * which is emptied into doubles after every few rounds. */
#ifndef SHG_KERNELS_CPU_ACCUMULATOR_H
#define SHG_KERNELS_CPU_ACCUMULATOR_H

#include "kernels/cpu/arena.h"
#include "kernels/cpu/real.h"

enum { SHG_ACCUMULATOR_ROUNDS = 64 };

typedef struct {
    shg_real_t *recent;
    double *total;
    int64_t count, rounds;
} __attribute__((aligned(64))) shg_accumulator; /* so that threads' counters share no cache line */

/* `count` sums of zero. */
static inline shg_accumulator shg_accumulator_new(shg_arena *arena, int64_t count) {
    shg_accumulator sums = {.recent = SHG_ARENA_ZEROS(arena, shg_real_t, count), .count = count};
    sums.total = SHG_ARENA_ZEROS(arena, double, count);
    return sums;
}

static inline void shg_accumulator_clear(shg_accumulator *sums) {
    memset(sums->recent, 0, (size_t)sums->count * sizeof *sums->recent);
    memset(sums->total, 0, (size_t)sums->count * sizeof *sums->total);
    sums->rounds = 0;
}

/* Call this after each round of additions to `recent`. A round should add to each sum once or
 * twice, and what it adds should itself have at most a few hundred terms. */
static inline void shg_accumulator_step(shg_accumulator *sums) {
    if (++sums->rounds % SHG_ACCUMULATOR_ROUNDS != 0) return;
    for (int64_t i = 0, count = sums->count; i < count; i++) sums->total[i] += sums->recent[i];
    memset(sums->recent, 0, (size_t)sums->count * sizeof *sums->recent);
}

static inline void shg_accumulator_merge(shg_accumulator *to, const shg_accumulator *from) {
    for (int64_t i = 0; i < to->count; i++) to->total[i] += from->total[i] + from->recent[i];
}

static inline shg_real_t shg_accumulator_value(const shg_accumulator *sums, int64_t index) {
    return (shg_real_t)(sums->total[index] + sums->recent[index]);
}

/* Fills a real block of one or two axes, unless it is absent. Its element (r, c) is the sum at
 * first + r row_step + c column_step. */
static inline void shg_accumulator_write(const shg_accumulator *sums, const shg_block *block,
                                         int64_t first, int64_t row_step, int64_t column_step) {
    int64_t rows = block->ndim > 0 ? block->shape[0] : 0;
    int64_t columns = block->ndim == 2 ? block->shape[1] : 1;
    shg_real_t *to = block->data;
    for (int64_t r = 0; r < rows; r++)
        for (int64_t c = 0; c < columns; c++)
            to[r * block->strides[0] + c * block->strides[1]] =
                shg_accumulator_value(sums, first + r * row_step + c * column_step);
}

#endif
