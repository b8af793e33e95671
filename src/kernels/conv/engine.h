/* The CPU's convolution as an implicit GEMM, for one precision. The file that includes it defines
 * the types `real` and `vec`, LANES, load_part(), store_part() and gelu(), and gets convolve().
 *
 * Each worker takes a run of tiles. It copies a tile's x to a buffer, and multiplies it by the
 * weights to give y, or by y to give the weights. Each Winograd level turns that into six such
 * jobs, on planes with a quarter of the cells and a third of the taps. */
#ifndef SHG_KERNELS_CONV_ENGINE_H
#define SHG_KERNELS_CONV_ENGINE_H

#include "kernels/conv/job.h"
#include "kernels/conv/product.h"

static void multiply_group(const job *j, const worker *w, const real *x, real *y, int64_t y_pitch,
                           real *weights) {
    bool lanewise = j->lanes != ACROSS_OUTPUTS;
    if (j->p->pass == SHG_CONV_BACKWARD_WEIGHTS)
        multiply(&(product){weights, x, y, w->tap_at, w->cell_at, w->taps, w->cells, j->width,
                            j->w_pitch, y_pitch, lanewise, true});
    else
        multiply(&(product){y, x, weights, w->cell_at, w->tap_at, w->cells, w->taps, j->width,
                            y_pitch, j->w_pitch, lanewise, false});
}

static void multiply_groups(const job *j, const worker *w, const real *x, real *y, real *weights) {
    for (int64_t g = 0; g < j->groups; g++, weights += w->taps * j->w_pitch) {
        if (j->lanes != ACROSS_INPUTS) {
            multiply_group(j, w, x + g * j->inputs, y + g * j->width, j->y_pitch, weights);
            continue;
        }
        if (j->p->pass == SHG_CONV_BACKWARD_WEIGHTS)
            repeat_across(w->y_lanes, j->w_pitch, y + g, j->y_pitch, w->cells);
        multiply_group(j, w, x, w->y_lanes, j->w_pitch, weights);
        if (j->p->pass != SHG_CONV_BACKWARD_WEIGHTS)
            sum_across(y + g, j->y_pitch, w->y_lanes, j->w_pitch, w->cells, j->width);
    }
}

/* `plane` numbers the job among those at its level. */
static void run_level(const job *j, const worker *w, int level, int64_t plane, real *x, real *y,
                      real *weights) {
    if (level == j->tiling.levels || level == SHG_MAX_LEVELS) {
        multiply_groups(j, w, x, y,
                        weights + (level > 0 ? plane * j->w_level[level - 1].plane : 0));
        return;
    }
    transform x_level = w->x_level[level], y_level = w->y_level[level];
    real *x_planes = w->x[level + 1], *y_planes = w->y[level + 1];
    run_transform(SPREAD_X, x_level, x, x_planes);
    if (j->p->pass == SHG_CONV_BACKWARD_WEIGHTS) run_transform(SPREAD_Y, y_level, y, y_planes);
    for (int i = 0; i < SHG_PLANES; i++)
        run_level(j, w, level + 1, plane * SHG_PLANES + i, x_planes + i * x_level.plane,
                  y_planes + i * y_level.plane, weights);
    if (j->p->pass != SHG_CONV_BACKWARD_WEIGHTS) run_transform(GATHER_Y, y_level, y, y_planes);
}

/* Returns whether the y that it gave was all finite. */
static bool run_worker(const job *j, int index) {
    const shg_conv_problem *p = j->p;
    const shg_tiling *tiling = &j->tiling;
    arena memory = {j->workers + index * j->worker_bytes, 0};
    memset(memory.base, 0, (size_t)j->worker_bytes); /* spare lanes are computed on too */
    worker w = carve_worker(j, &memory);
    real *weights = j->w[tiling->levels];
    if (p->pass == SHG_CONV_BACKWARD_WEIGHTS) {
        weights += index * j->w_size[tiling->levels];
        clear_run(weights, j->w_size[tiling->levels]);
    }
    bool finite = true;
    int64_t end = shg_even_offset(tiling->tiles, tiling->workers, index + 1);
    for (int64_t t = shg_even_offset(tiling->tiles, tiling->workers, index); t < end; t++) {
        shg_tile tile;
        if (!shg_find_tile(tiling, t, &tile)) continue;
        lay_out(j, &w, &tile);
        load_tile(w.x[0], p->x.size[1], &p->x, &tile.x);
        if (p->pass == SHG_CONV_BACKWARD_WEIGHTS) load_tile(w.y[0], j->y_pitch, &p->y, &tile.y);
        run_level(j, &w, 0, 0, w.x[0], w.y[0], weights);
        if (p->pass != SHG_CONV_BACKWARD_WEIGHTS)
            finite &= store_tile(p, &tile.y, w.y[0], j->y_pitch, j->bias);
    }
    return finite;
}

/* The functions from here to run_job() are run by all of a team's threads, and share out loops. */

/* Copies the weights to their buffer, or back from it for the backward-weights pass. */
static void move_weights(const job *j) {
    const shg_conv_problem *p = j->p;
    const int64_t *size = p->w.size, *step = p->w.step;
    int64_t taps = size[2] * size[3] * size[4], across = j->w_lane_step;
#pragma omp for schedule(static)
    for (int64_t i = 0; i < j->groups * j->inputs; i++) {
        int64_t group = i / j->inputs, input = i % j->inputs;
        for (int64_t t = 0; t < taps; t++) {
            real *row = j->w[0] + ((group * taps + t) * j->inputs + input) * j->w_pitch;
            real *w = (real *)p->w.data + group * j->w_group_step + input * step[1] +
                      t / (size[3] * size[4]) * step[2] + t / size[4] % size[3] * step[3] +
                      t % size[4] * step[4];
            if (p->pass == SHG_CONV_BACKWARD_WEIGHTS) {
                for (int64_t n = 0; n < j->width; n++) w[n * across] = row[n];
                continue;
            }
            for (int64_t n = 0; n < j->width; n++) row[n] = w[n * across];
            clear_run(row + j->width, j->w_pitch - j->width);
        }
    }
}

SHG_INLINE void transform_weights(const job *j, transform_kind kind, int level) {
    transform t = j->w_level[level];
    int64_t size = level > 0 ? j->w_level[level - 1].plane : j->w_size[0];
#pragma omp for schedule(static)
    for (int64_t i = 0; i < j->w_size[level] / size; i++)
        run_transform(kind, t, j->w[level] + i * size, j->w[level + 1] + i * SHG_PLANES * t.plane);
}

static void prepare_weights(const job *j) {
    move_weights(j);
    for (int level = 0; level < j->tiling.levels; level++) transform_weights(j, SPREAD_W, level);
}

/* Adds up the workers' sums, in order, and writes them to w. */
static void collect_weights(const job *j) {
    real *sums = j->w[j->tiling.levels];
    int64_t size = j->w_size[j->tiling.levels];
#pragma omp for schedule(static)
    for (int64_t i = 0; i < size; i += LANES)
        for (int other = 1; other < j->tiling.workers; other++)
            store(sums + i, load(sums + i) + load(sums + other * size + i));
    for (int level = j->tiling.levels - 1; level >= 0; level--)
        transform_weights(j, GATHER_W, level);
    move_weights(j);
}

/* Returns whether the result is all finite. */
static bool run_job(const job *j) {
    const shg_conv_problem *p = j->p;
    for (int64_t c = 0; c < shg_round_up(j->y_pitch, LANES); c++)
        j->bias[c] = p->bias && c < p->y.size[1] ? ((const real *)p->bias)[c * p->bias_step] : 0;
    bool finite = true;
#pragma omp parallel num_threads(j->tiling.workers) reduction(&& : finite)
    {
        if (p->pass != SHG_CONV_BACKWARD_WEIGHTS) prepare_weights(j);
#pragma omp for schedule(static)
        for (int index = 0; index < j->tiling.workers; index++) finite &= run_worker(j, index);
        if (p->pass == SHG_CONV_BACKWARD_WEIGHTS) collect_weights(j);
    }
    if (p->pass != SHG_CONV_BACKWARD_WEIGHTS) return finite;
    shg_ivec bad = {0};
    for (int64_t i = 0; i < j->w_size[0]; i += LANES) bad |= unless_finite(load(j->w[0] + i));
    return all_zero(bad);
}

/* Winograd's transforms would spread an infinity or a NaN to outputs that never read it, so a
 * result that has one is computed again without them. */
static shg_status solve(shg_device *device, const shg_conv_problem *p, bool allow_winograd) {
    job j = plan_job(p, device->threads, allow_winograd);
    arena memory = {0};
    carve_job(&j, &memory);
    shg_buffer *scratch = shg_device_allocate(device, (size_t)memory.used);
    if (!scratch) return SHG_ERR_MEMORY;
    carve_job(&j, &(arena){scratch->data, 0});
    bool finite = run_job(&j);
    shg_device_free(device, scratch);
    return finite || j.tiling.levels == 0 ? SHG_OK : solve(device, p, false);
}

/* The result is not empty. */
static shg_status convolve(shg_device *device, const shg_conv_problem *p) {
    if (p->pass == SHG_CONV_BACKWARD_WEIGHTS &&
        shg_product(p->y.size, SHG_LENGTH(p->y.size)) == 0) {
        clear_run(p->w.data, p->groups * shg_product(p->w.size, SHG_LENGTH(p->w.size)));
        return SHG_OK;
    }
    if (p->pass != SHG_CONV_BACKWARD_DATA) return solve(device, p, true);
    shg_status status = SHG_OK;
    for (int64_t r = 0; r < shg_count_residues(p) && status == SHG_OK; r++) {
        shg_conv_problem residue = shg_residue_problem(p, r);
        status = solve(device, &residue, true);
    }
    return status;
}

#endif
