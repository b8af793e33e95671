/* Sums over points. A thread writes each batch that lies wholly in its range. Those that threads
 * share are added up afterwards, in the threads' order. */
#include "kernels/cpu/accumulator.h"
#include "kernels/cpu/gemm.h"
#include "kernels/cpu/rows.h"
#include "kernels/fused/step.h"

enum { FOLDED_COLUMNS = 128, OUTER_DEPTH = 256, CLASHING_PITCH = 1024 / SHG_REAL_BYTES };

/* The reals in one batch's result. */
static int64_t sums_of(const shg_step *step) {
    return step->op->count / step->op->batches * (shg_is_complex(step->op->dtype) ? 2 : 1);
}

/* Short rows are summed several at a time, side by side, so as to fill the vectors. */
static int64_t folded_columns(const shg_step *step) {
    int64_t columns = sums_of(step), vectors = columns / shg_gcd(columns, SHG_LANES) * SHG_LANES;
    return columns >= FOLDED_COLUMNS ? columns : shg_round_up(FOLDED_COLUMNS, vectors);
}

static void write_batch(const shg_step *step, const shg_batch_sums *sums) {
    int64_t count = step->op->count / step->op->batches;
    if (step->op->code == SHG_FUSED_SUM)
        for (int64_t i = 0; i < sums_of(step); i++) sums->totals[i] *= step->op->map.a;
    SHG_THIS_ISA(shg_copy_range)
    (sums->totals, shg_is_complex(step->op->dtype) ? SHG_C128 : SHG_F64, step->out,
     sums->batch * count, count, true);
}

static shg_batch_sums *current(shg_step *step) {
    return step->inherited.begun && !step->inherited.finished ? &step->inherited : &step->own;
}

/* Empties the latest terms into the totals. */
static void flush(shg_step *step) {
    double *totals = current(step)->totals;
    int64_t count = sums_of(step);
    if (step->op->code == SHG_FUSED_OUTER) {
        const shg_real_t *recent = step->cached;
        for (int64_t i = 0; step->rounds > 0 && i < count; i++) totals[i] += recent[i];
    } else {
        double *folded = step->cached;
        for (int64_t row = 0, end = folded_columns(step); row < end; row += count)
            for (int64_t i = 0; i < count; i++) totals[i] += folded[row + i];
        memset(folded, 0, (size_t)folded_columns(step) * sizeof *folded);
    }
    step->rounds = 0;
}

static void add_rows(shg_step *step, int64_t skipped, int64_t rows) {
    double *restrict sums = step->cached;
    int64_t columns = folded_columns(step), left = rows * sums_of(step);
    const shg_real_t *restrict x = (shg_real_t *)step->in[0]->data + skipped * sums_of(step);
    for (; left >= 4 * columns; left -= 4 * columns, x += 4 * columns)
        for (int64_t c = 0; c < columns; c++)
            sums[c] +=
                ((double)x[c] + x[columns + c]) + ((double)x[2 * columns + c] + x[3 * columns + c]);
    for (; left > 0; left -= columns, x += columns)
        for (int64_t c = 0, end = shg_min_i64(left, columns); c < end; c++) sums[c] += x[c];
}

/* Rows a large power of two apart share a few of the cache's sets, so they are packed a panel at a
 * time if they will be read often. */
static bool packs_panels(const shg_step *step) {
    return shg_columns_of(step, 1) % CLASHING_PITCH == 0 &&
           shg_columns_of(step, 0) > 2 * SHG_GEMM_ROWS;
}

static void add_outer_products(shg_step *step, int64_t skipped, int64_t rows, shg_points *points) {
    int64_t m = shg_columns_of(step, 0), n = shg_columns_of(step, 1);
    shg_real_t *sums = step->cached, *panel = step->panel;
    for (int64_t row = skipped; row < skipped + rows; row += OUTER_DEPTH) {
        const shg_real_t *y = (shg_real_t *)step->in[1]->data + row * n;
        int64_t depth = shg_min_i64(OUTER_DEPTH, skipped + rows - row);
        for (int64_t c = 0, width = panel ? SHG_GEMM_COLUMNS : n; c < n; c += width) {
            if (panel) shg_pack(panel, width, y + c, depth, width, n, 1);
            shg_gemm(&(shg_gemm_args){.rows = m,
                                      .columns = width,
                                      .depth = depth,
                                      .out = sums + c,
                                      .out_pitch = n,
                                      .a = (shg_real_t *)step->in[0]->data + row * m,
                                      .a_row_step = 1,
                                      .a_depth_step = m,
                                      .b = panel ? panel : y,
                                      .b_pitch = width,
                                      .add = step->rounds > 0,
                                      .prefetch = &points->prefetch});
        }
        if (++step->rounds == SHG_ACCUMULATOR_ROUNDS) flush(step);
    }
}

static void run_sum(shg_step *step, shg_points *points) {
    for (shg_rows_in_batch part = {0}; shg_next_batch(&part, step, points);) {
        if (part.starts || !step->started) {
            shg_batch_sums *sums = part.starts ? &step->own : &step->inherited;
            *sums = (shg_batch_sums){sums->totals, part.batch, true, false};
            memset(sums->totals, 0, (size_t)sums_of(step) * sizeof *sums->totals);
            step->started = true;
        }
        if (step->op->code == SHG_FUSED_OUTER)
            add_outer_products(step, part.skipped, part.rows, points);
        else
            add_rows(step, part.skipped, part.rows);
        if (!part.ends) continue;
        flush(step);
        shg_batch_sums *sums = current(step);
        sums->finished = true;
        if (sums == &step->own) write_batch(step, sums);
    }
}

void SHG_THIS_REAL(shg_open_sum)(shg_step *step, shg_arena *arena, int thread) {
    step->own.totals = SHG_ARENA_ARRAY(arena, double, sums_of(step));
    if (thread > 0) step->inherited.totals = SHG_ARENA_ARRAY(arena, double, sums_of(step));
    if (step->op->code == SHG_FUSED_OUTER)
        step->cached = SHG_ARENA_ARRAY(arena, shg_real_t, sums_of(step));
    else
        step->cached = SHG_ARENA_ZEROS(arena, double, folded_columns(step));
    if (step->op->code == SHG_FUSED_OUTER && packs_panels(step))
        step->panel = SHG_ARENA_ARRAY(arena, shg_real_t, OUTER_DEPTH * SHG_GEMM_COLUMNS);
    step->run = run_sum;
}

void SHG_THIS_REAL(shg_close_sum)(shg_step *steps, int threads, int64_t pitch) {
    const shg_batch_sums *open = &steps->own;
    for (int thread = 0; thread < threads; thread++) {
        shg_step *step = steps + thread * pitch;
        if (current(step)->begun && !current(step)->finished) flush(step);
        for (int64_t i = 0, count = step->inherited.begun ? sums_of(step) : 0; i < count; i++)
            open->totals[i] += step->inherited.totals[i];
        if (step->inherited.finished) write_batch(step, open);
        if (step->own.begun) open = &step->own;
    }
}
