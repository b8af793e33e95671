/* Layer norm and softmax along one axis. Lines go to the routines of rows.h a tile at a time: where
 * they lie if they are dense, and otherwise by way of a transposed copy. */
#include "kernels/cpu/accumulator.h"
#include "kernels/cpu/parallel.h"
#include "kernels/cpu/rows.h"
#include "kernels/norm/kernel.h"
#include "kernels/norm/rows.h"

enum { OUT, X, GRAD, TENSORS };
enum { TILE_NUMBERS = 4096, FEWEST_STRIDED = 16, MAX_ROWS = 128, COST = 4 };

typedef struct {
    shg_norm_lines lines;
    shg_norm_rows_fn *run;
    shg_norm_rows tile; /* what all tiles share */
    shg_real_t *data[TENSORS], *copies[TENSORS];
    int64_t rows, tiles; /* the most in a tile, and the tiles along the innermost loop */
    shg_accumulator *sums;
} job;

static void run_tiles(int64_t first, int64_t end, int thread, const void *arg) {
    const job *j = arg;
    const shg_loops *starts = &j->lines.starts;
    int last = starts->ndim - 1;
    shg_norm_rows t = j->tile;
    if (j->sums) {
        t.weight_grad = j->sums[thread].recent;
        t.bias_grad = t.weight_grad + t.columns;
    }
    for (int64_t index = first; index < end; index++) {
        int64_t row = index % j->tiles * j->rows, at[TENSORS] = {0}, pitch[TENSORS] = {0};
        shg_loops_locate(starts, index / j->tiles * starts->shape[last] + row, TENSORS, at);
        t.rows = shg_min_i64(j->rows, starts->shape[last] - row);
        shg_real_t *dense[TENSORS] = {NULL};
        for (int i = 0; i < TENSORS && j->data[i]; i++) {
            pitch[i] = j->copies[i] ? t.columns : starts->strides[i][last];
            dense[i] =
                j->copies[i] ? j->copies[i] + thread * j->rows * t.columns : j->data[i] + at[i];
            if (j->copies[i] && i != OUT)
                shg_pack(dense[i], t.columns, j->data[i] + at[i], t.rows, t.columns,
                         starts->strides[i][last], j->lines.steps[i]);
        }
        t.out = dense[OUT], t.x = dense[X], t.grad = dense[GRAD];
        t.out_pitch = pitch[OUT], t.x_pitch = pitch[X], t.grad_pitch = pitch[GRAD];
        j->run(&t);
        if (j->copies[OUT])
            shg_pack(j->data[OUT] + at[OUT], j->lines.steps[OUT], t.out, t.columns, t.rows, 1,
                     t.columns);
        if (j->sums) shg_accumulator_step(&j->sums[thread]);
    }
}

SHG_REAL_KERNEL(shg_cpu_norm_lines, blocks->dtype)
(shg_device *device, const shg_block *blocks, const void *raw) {
    static shg_norm_rows_fn *const routines[2][2] = {
        {shg_layer_norm_rows, shg_layer_norm_backward_rows},
        {shg_softmax_rows, shg_softmax_backward_rows}};
    const shg_lines_params *params = raw;
    int64_t length = blocks->shape[params->dim], count = shg_block_count(blocks);
    if (length == 0) return SHG_OK;
    job j = {.lines = shg_norm_lines_of(blocks, params->dim),
             .run = routines[params->softmax][params->backward],
             .tile = {.columns = length,
                      .eps = params->eps,
                      .weight = blocks[SHG_LINES_WEIGHT].data,
                      .bias = blocks[SHG_LINES_BIAS].data},
             .data = {blocks->data, blocks[SHG_LINES_X].data, blocks[SHG_LINES_GRAD].data}};
    int64_t run = j.lines.starts.shape[j.lines.starts.ndim - 1];
    j.rows = shg_min_i64(shg_ceil_div(TILE_NUMBERS, length), MAX_ROWS);
    if (j.lines.steps[X] != 1) j.rows = shg_round_up(j.rows, FEWEST_STRIDED);
    j.rows = shg_min_i64(j.rows, run);
    j.tiles = count > 0 ? shg_ceil_div(run, j.rows) : 0;

    int threads = shg_threads_for(device, (double)count * COST);
    shg_arena arena = {.device = device};
    for (int i = 0; i < TENSORS; i++)
        if (j.data[i] && j.lines.steps[i] != 1)
            j.copies[i] = SHG_ARENA_ARRAY(&arena, shg_real_t, threads * j.rows * length);
    if (blocks[SHG_LINES_WEIGHT_GRAD].ndim || blocks[SHG_LINES_BIAS_GRAD].ndim)
        j.sums = SHG_ARENA_ARRAY(&arena, shg_accumulator, threads);
    for (int t = 0; j.sums && t < threads; t++) j.sums[t] = shg_accumulator_new(&arena, 2 * length);
    if (arena.failed) return shg_arena_close(&arena);

    if (count > 0) shg_parallel_for(threads, count / length / run * j.tiles, run_tiles, &j);
    for (int t = 1; j.sums && t < threads; t++) shg_accumulator_merge(j.sums, &j.sums[t]);
    for (int i = 0; j.sums && i < 2; i++) {
        shg_real_t *grad = blocks[SHG_LINES_WEIGHT_GRAD + i].data;
        for (int64_t c = 0; grad && c < length; c++)
            grad[c] = shg_accumulator_value(j.sums, i * length + c);
    }
    return shg_arena_close(&arena);
}
