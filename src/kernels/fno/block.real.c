/* The FNO block and its gradients. Each is one sweep that turns modes into a field, axis by axis as
 * in dft_basis.h. On the last axis, the same product also mixes the channels of another field. */
#include "kernels/cpu/accumulator.h"
#include "kernels/cpu/gemm.h"
#include "kernels/cpu/parallel.h"
#include "kernels/cpu/rows.h"
#include "kernels/fno/dft_basis.h"
#include "kernels/fno/mirrored.h"

enum { ROW_REALS = 6144 / SHG_REAL_BYTES };

/* Forward, out = modes + weight a + bias. Backward, out = (modes + weight^T gy) da/dx. */
typedef struct {
    shg_dft_plan plan; /* of the modes and of `out` */
    shg_real_t *out;   /* may be null backward */
    const shg_real_t *x, *gy;
    int64_t x_channels, depth; /* `depth` counts the channels that the weight mixes */
    bool backward, gelu, wants_weight, wants_bias;
    const shg_real_t *bias;
    shg_real_t *weight, *coefficients;
    int threads;
    struct worker *workers;
} sweep;

/* One thread's state. A group of pairs lies in a buffer as its low slices and then its high ones.
 */
typedef struct worker {
    const sweep *job;
    shg_real_t *slices[SHG_LAST_AXIS];
    shg_real_t *a, *derivative;
    shg_prefetch prefetch;
    shg_accumulator sums; /* the weight's gradient, in padded rows, and then the bias's */
} worker;

/* Some pairs of a row. `low` and `high` number the first point of each side in the whole field. */
typedef struct {
    int64_t low, high, pairs;
    bool meet; /* the last low point is also the first high one */
} group;

static void prefetch_next(worker *w, group g) {
    const sweep *job = w->job;
    const shg_real_t *fields[] = {job->x, job->gy, job->out};
    const int64_t channels[] = {job->x_channels, job->depth, job->plan.channels};
    shg_prefetch_clear(&w->prefetch);
    for (int i = 0; i < SHG_LENGTH(fields); i++)
        for (int side = 1; fields[i] && side >= -1; side -= 2)
            shg_prefetch_range(&w->prefetch, fields[i] + (side > 0 ? g.low : g.high) * channels[i],
                               shg_points_ahead(&job->plan, g.pairs, side) * channels[i],
                               g.pairs * channels[i]);
    shg_prefetch_spread(&w->prefetch);
}

/* Puts a group's points of `a` in the worker's buffer, and GELU's derivative if asked. */
static void activate(worker *w, group g, bool with_derivative) {
    const sweep *job = w->job;
    int64_t count = g.pairs * job->x_channels;
    for (int side = 0; side < 2; side++) {
        const shg_real_t *x = job->x + (side ? g.high : g.low) * job->x_channels;
        if (job->gelu)
            shg_gelu_row(w->a + side * count, with_derivative ? w->derivative + side * count : NULL,
                         x, count);
        else if (count > 0)
            memcpy(w->a + side * count, x, (size_t)count * sizeof *x);
    }
}

static void add_gradients(worker *w, int64_t point, int64_t count, const shg_real_t *a,
                          shg_prefetch *prefetch) {
    const sweep *job = w->job;
    const shg_real_t *gy = job->gy + point * job->depth;
    int64_t pitch = shg_padded(job->x_channels);
    if (job->wants_weight)
        shg_gemm(&(shg_gemm_args){.rows = job->depth,
                                  .columns = job->x_channels,
                                  .depth = count,
                                  .out = w->sums.recent,
                                  .out_pitch = pitch,
                                  .add = true,
                                  .a = gy,
                                  .a_row_step = 1,
                                  .a_depth_step = job->depth,
                                  .b = a,
                                  .b_pitch = job->x_channels,
                                  .prefetch = prefetch});
    if (job->wants_bias)
        shg_add_rows(w->sums.recent + job->depth * pitch, gy, job->depth, count, job->depth);
}

static void forward_group(worker *w, group g, shg_mirrored *m) {
    const sweep *job = w->job;
    if (job->x && job->gelu) {
        activate(w, g, false);
        m->a_low = w->a;
        m->a_high = w->a + (2 * g.pairs - 1) * m->depth;
    } else if (job->x) {
        m->a_low = job->x + g.low * m->depth;
        m->a_high = job->x + (g.high + g.pairs - 1) * m->depth;
    }
    shg_mirrored_product(m);
}

static void backward_group(worker *w, group g, shg_mirrored *m) {
    const sweep *job = w->job;
    activate(w, g, true);
    if (job->out) {
        m->a_low = job->gy + g.low * m->depth;
        m->a_high = job->gy + (g.high + g.pairs - 1) * m->depth;
        m->factor_low = job->gelu ? w->derivative : NULL;
        m->factor_high = w->derivative + (2 * g.pairs - 1) * m->columns;
        shg_mirrored_product(m);
    }
    if (g.high == g.low + g.pairs) {
        add_gradients(w, g.low, 2 * g.pairs, w->a, m->prefetch);
    } else {
        add_gradients(w, g.low, g.pairs, w->a, m->prefetch);
        add_gradients(w, g.high + g.meet, g.pairs - g.meet, w->a + (g.pairs + g.meet) * m->columns,
                      m->prefetch);
    }
    shg_accumulator_step(&w->sums);
}

/* Sweeps pairs `pair` to `end` of axis `a`, in the slice of the field that starts at `point`. */
static void sweep_axis(worker *w, int a, int64_t point, int64_t pair, int64_t end,
                       const shg_real_t *coefficients) {
    const sweep *job = w->job;
    const shg_dft_axis *axis = &job->plan.axes[a];
    int64_t length = axis->inner_coefficients;
    for (; pair < end; pair += axis->group) {
        int64_t pairs = shg_min_i64(axis->group, end - pair), mirror = axis->points - pair - pairs;
        bool meet = mirror < pair + pairs;
        shg_mirrored m = {.pairs = pairs,
                          .columns = length,
                          .frequencies = axis->frequencies,
                          .coefficients = coefficients};
        if (axis->basis) m.basis = axis->basis + pair * axis->basis_size;
        if (a < SHG_LAST_AXIS) {
            m.low = w->slices[a];
            m.high = m.low + (2 * pairs - 1) * length;
            shg_mirrored_product(&m);
            for (int64_t i = 0; i < 2 * pairs; i++) {
                int64_t index = i < pairs ? pair + i : mirror + i - pairs;
                if (i != pairs || !meet)
                    sweep_axis(w, a + 1, point + index * axis->inner_points, 0, axis[1].pairs,
                               m.low + i * length);
            }
            continue;
        }
        group g = {point + pair, point + mirror, pairs, meet};
        m.prefetch = &w->prefetch;
        m.depth = job->depth;
        m.weight = job->weight;
        m.weight_pitch = shg_padded(length);
        m.bias = job->bias;
        if (job->out) {
            m.low = job->out + g.low * length;
            m.high = job->out + (g.high + pairs - 1) * length;
        }
        prefetch_next(w, g);
        (job->backward ? backward_group : forward_group)(w, g, &m);
    }
}

static void sweep_pairs(int64_t item, int64_t end, int thread, const void *arg) {
    const sweep *job = arg;
    const shg_dft_plan *plan = &job->plan;
    int64_t pairs = plan->axes[plan->first].pairs;
    while (item < end) {
        int64_t sample = item / pairs, pair = item % pairs,
                count = shg_min_i64(pairs - pair, end - item);
        sweep_axis(&job->workers[thread], plan->first, sample * plan->sample_points, pair,
                   pair + count, job->coefficients + sample * plan->sample_coefficients);
        item += count;
    }
}

static worker new_worker(shg_arena *arena, const sweep *job) {
    const shg_dft_plan *plan = &job->plan;
    int64_t row = 2 * plan->axes[SHG_LAST_AXIS].group * job->x_channels;
    worker w = {.job = job};
    for (int a = plan->first; a < SHG_LAST_AXIS; a++)
        w.slices[a] = SHG_ARENA_ARRAY(arena, shg_real_t,
                                      2 * plan->axes[a].group * plan->axes[a].inner_coefficients);
    w.a = SHG_ARENA_ARRAY(arena, shg_real_t, row);
    if (!job->backward) return w;
    w.derivative = SHG_ARENA_ARRAY(arena, shg_real_t, row);
    w.sums = shg_accumulator_new(arena, job->depth * (shg_padded(plan->channels) + 1));
    return w;
}

/* Runs a sweep whose result is shaped as `field`. If it fails, so has the arena. */
static void run_sweep(shg_arena *arena, sweep *job, const shg_block *field, const shg_block *modes,
                      const shg_block *weight, const shg_spectral_params *params) {
    const shg_dft_plan *plan = &job->plan;
    int64_t columns = field->shape[1], widest = shg_max_i64(shg_max_i64(columns, job->depth), 1);
    arena->failed = !shg_plan_dft(arena->device, &job->plan, field, modes, params,
                                  ROW_REALS / shg_min_i64(widest, 64));
    if (arena->failed) return;
    job->gelu = params->gelu;
    int64_t terms = job->depth + plan->axes[SHG_LAST_AXIS].basis_size;
    job->threads = shg_threads_for(arena->device, (double)shg_block_count(field) * (double)terms /
                                                      SHG_GEMM_SPEEDUP);

    job->weight = SHG_ARENA_ARRAY(arena, shg_real_t, job->depth * shg_padded(columns));
    job->coefficients =
        SHG_ARENA_ARRAY(arena, shg_real_t, plan->samples * plan->sample_coefficients);
    shg_real_t *scratch = SHG_ARENA_ARRAY(arena, shg_real_t, job->threads * shg_dft_scratch(plan));
    job->workers = SHG_ARENA_ARRAY(arena, worker, job->threads);
    for (int t = 0; t < job->threads && !arena->failed; t++)
        job->workers[t] = new_worker(arena, job);
    if (arena->failed) return;

    if (weight->data)
        shg_pack(job->weight, shg_padded(columns), weight->data, job->depth, columns,
                 job->backward ? columns : 1, job->backward ? 1 : job->depth);
    if (plan->sample_coefficients > 0)
        shg_modes_to_coefficients(plan, job->coefficients, modes->data, scratch, job->threads);
    shg_parallel_for(job->threads, shg_dft_pairs(plan), sweep_pairs, job);
}

SHG_REAL_KERNEL(shg_cpu_block, blocks[0].dtype)
(shg_device *device, const shg_block *blocks, const void *params) {
    const shg_block *y = &blocks[0], *x = &blocks[2];
    if (shg_block_count(y) == 0) return SHG_OK;
    sweep job = {.out = y->data,
                 .x = x->data,
                 .x_channels = x->shape[1],
                 .depth = x->shape[1],
                 .bias = blocks[4].data};
    shg_arena arena = {.device = device};
    run_sweep(&arena, &job, y, &blocks[1], &blocks[3], params);
    return shg_arena_close(&arena);
}

SHG_REAL_KERNEL(shg_cpu_block_grad, blocks[3].dtype)
(shg_device *device, const shg_block *blocks, const void *params) {
    const shg_block *gweight = &blocks[1], *gbias = &blocks[2], *gy = &blocks[3], *x = &blocks[5];
    sweep job = {.out = blocks[0].data,
                 .x = x->data,
                 .gy = gy->data,
                 .x_channels = x->shape[1],
                 .depth = gy->shape[1],
                 .backward = true,
                 .wants_weight = gweight->ndim > 0,
                 .wants_bias = gbias->ndim > 0};
    shg_arena arena = {.device = device};
    run_sweep(&arena, &job, x, &blocks[4], &blocks[6], params);
    if (arena.failed) return shg_arena_close(&arena);
    shg_accumulator *sums = &job.workers[0].sums;
    for (int t = 1; t < job.threads; t++) shg_accumulator_merge(sums, &job.workers[t].sums);
    shg_accumulator_write(sums, gweight, 0, shg_padded(job.x_channels), 1);
    shg_accumulator_write(sums, gbias, job.depth * shg_padded(job.x_channels), 1, 0);
    return shg_arena_close(&arena);
}
