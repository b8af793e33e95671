/* The truncated DFT: a field's kept modes. dft_basis.h explains the method. */
#include "kernels/cpu/arena.h"
#include "kernels/cpu/gemm.h"
#include "kernels/cpu/parallel.h"
#include "kernels/cpu/rows.h"
#include "kernels/cpu/vmath.h"
#include "kernels/fno/dft_basis.h"

enum { ROW_REALS = 8192 / SHG_REAL_BYTES, CHUNK_GROUPS = 64 };

/* One thread's state. */
typedef struct {
    const shg_dft_plan *plan;
    bool gelu;
    /* On each axis, the sums and the differences of a group's mirrored points. */
    shg_real_t *even[SHG_MAX_GRID], *odd[SHG_MAX_GRID];
    shg_real_t *low, *high; /* a group's activated points */
    shg_real_t *spill;      /* the coefficients of a sample that an earlier thread began */
    shg_real_t *chunk;      /* those of one chunk of a long first axis */
} worker;

typedef struct {
    shg_dft_plan plan;
    const shg_real_t *x;
    shg_real_t *coefficients;
    int threads;
    worker *workers;
} transform;

static worker new_worker(shg_arena *arena, const shg_dft_plan *plan, bool gelu, int thread) {
    worker w = {.plan = plan, .gelu = gelu};
    for (int a = plan->first; a < SHG_MAX_GRID; a++) {
        int64_t reals = plan->axes[a].group * shg_padded(plan->axes[a].inner_coefficients);
        w.even[a] = SHG_ARENA_ARRAY(arena, shg_real_t, reals);
        w.odd[a] = SHG_ARENA_ARRAY(arena, shg_real_t, reals);
    }
    w.low = SHG_ARENA_ARRAY(arena, shg_real_t, plan->axes[SHG_LAST_AXIS].group * plan->channels);
    w.high = SHG_ARENA_ARRAY(arena, shg_real_t, plan->axes[SHG_LAST_AXIS].group * plan->channels);
    if (thread > 0) w.spill = SHG_ARENA_ARRAY(arena, shg_real_t, plan->sample_coefficients);
    const shg_dft_axis *first = &plan->axes[plan->first];
    if (first->pairs > CHUNK_GROUPS * first->group)
        w.chunk = SHG_ARENA_ARRAY(arena, shg_real_t, plan->sample_coefficients);
    return w;
}

/* The sums and differences of `pairs` points from `low` upward and from `high` downward. */
static void fold_points(shg_real_t *even, shg_real_t *odd, const shg_real_t *low,
                        const shg_real_t *high, int64_t pairs, int64_t channels) {
    int64_t pitch = shg_padded(channels);
    for (int64_t c = 0; c < channels; c += SHG_LANES) {
        int lanes = shg_lanes_of(channels - c);
        for (int64_t p = 0; p < pairs; p++) {
            shg_vec a = shg_vload_part(low + p * channels + c, lanes),
                    b = shg_vload_part(high - p * channels + c, lanes);
            shg_vstore(even + p * pitch + c, a + b);
            shg_vstore(odd + p * pitch + c, a - b);
        }
    }
}

/* The same for points that are whole pairs of vectors, with GELU on the way. */
SHG_INLINE void fold_vectors(shg_real_t *even, shg_real_t *odd, const shg_real_t *low,
                             const shg_real_t *high, int64_t pairs, int64_t channels, bool gelu) {
    for (int64_t p = 0; p < pairs; p++, low += channels, high -= channels)
        for (int64_t c = 0; c < channels;
             c += 2 * SHG_LANES, even += 2 * SHG_LANES, odd += 2 * SHG_LANES) {
            shg_vec x[] = {shg_vload(low + c), shg_vload(high + c), shg_vload(low + c + SHG_LANES),
                           shg_vload(high + c + SHG_LANES)};
            if (gelu) shg_vgelu_many(x, NULL, 4);
            shg_vstore(even, x[0] + x[1]);
            shg_vstore(even + SHG_LANES, x[2] + x[3]);
            shg_vstore(odd, x[0] - x[1]);
            shg_vstore(odd + SHG_LANES, x[2] - x[3]);
        }
}

static void fold_row(worker *w, const shg_real_t *row, int64_t pair, int64_t pairs,
                     shg_prefetch *prefetch) {
    const shg_dft_axis *axis = &w->plan->axes[SHG_LAST_AXIS];
    int64_t channels = w->plan->channels, count = pairs * channels, last = count - channels;
    const shg_real_t *low = row + pair * channels,
                     *high = row + (axis->points - pair - pairs) * channels;
    shg_real_t *even = w->even[SHG_LAST_AXIS], *odd = w->odd[SHG_LAST_AXIS];
    shg_prefetch_range(prefetch, low, shg_points_ahead(w->plan, pairs, 1) * channels, count);
    shg_prefetch_range(prefetch, high, shg_points_ahead(w->plan, pairs, -1) * channels, count);
    bool whole = channels % (2 * SHG_LANES) == 0;
    if (whole && w->gelu) {
        fold_vectors(even, odd, low, high + last, pairs, channels, true);
    } else if (whole) {
        fold_vectors(even, odd, low, high + last, pairs, channels, false);
    } else if (w->gelu) {
        shg_gelu_row(w->low, NULL, low, count);
        shg_gelu_row(w->high, NULL, high, count);
        fold_points(even, odd, w->low, w->high + last, pairs, channels);
    } else {
        fold_points(even, odd, low, high + last, pairs, channels);
    }
    if (2 * (pair + pairs) <= axis->points) return;
    shg_real_t *middle = even + (pairs - 1) * shg_padded(channels); /* it was counted twice */
    for (int64_t c = 0; c < channels; c++) middle[c] /= 2;
}

static void project(worker *w, int a, const shg_real_t *x, int64_t pair, int64_t end,
                    shg_real_t *coefficients);

/* Projects the slices of `pairs` pairs across the later axes, and takes their sums and differences.
 */
static void fold_slices(worker *w, int a, const shg_real_t *x, int64_t pair, int64_t pairs) {
    const shg_dft_axis *axis = &w->plan->axes[a];
    int64_t slice = axis->inner_points * w->plan->channels, length = axis->inner_coefficients,
            pitch = shg_padded(length);
    int64_t inner_pairs = w->plan->axes[a + 1].pairs;
    for (int64_t p = 0; p < pairs; p++)
        project(w, a + 1, x + (pair + p) * slice, 0, inner_pairs, w->even[a] + p * pitch);
    for (int64_t p = pairs - 1; p >= 0; p--) {
        shg_real_t *restrict even = w->even[a] + p * pitch, *restrict odd = w->odd[a] + p * pitch;
        int64_t mirror = axis->points - 1 - pair - p;
        if (mirror == pair + p)
            memset(odd, 0, (size_t)length * sizeof *odd);
        else
            project(w, a + 1, x + mirror * slice, 0, inner_pairs, odd);
        for (int64_t i = 0; i < length; i++) {
            shg_real_t low = even[i], high = odd[i];
            even[i] = low + high;
            odd[i] = low - high;
        }
    }
}

/* Sets the coefficients, on axis `a` and those after it, of the pairs from `pair` to `end`. */
static void project(worker *w, int a, const shg_real_t *x, int64_t pair, int64_t end,
                    shg_real_t *coefficients) {
    const shg_dft_axis *axis = &w->plan->axes[a];
    for (int64_t first = pair; pair < end; pair += axis->group) {
        shg_prefetch prefetch = {0};
        int64_t pairs = shg_min_i64(axis->group, end - pair), length = axis->inner_coefficients;
        if (a == SHG_LAST_AXIS)
            fold_row(w, x, pair, pairs, &prefetch);
        else
            fold_slices(w, a, x, pair, pairs);
        shg_gemm_args product = {.rows = axis->frequencies,
                                 .columns = length,
                                 .depth = pairs,
                                 .out = coefficients,
                                 .out_pitch = length,
                                 .add = pair > first,
                                 .a = axis->basis + pair * axis->basis_size,
                                 .a_row_step = 1,
                                 .a_depth_step = axis->basis_size,
                                 .b = w->even[a],
                                 .b_pitch = shg_padded(length),
                                 .prefetch = &prefetch};
        shg_gemm(&product);
        product.out += product.rows * length;
        product.a += product.rows--;
        product.b = w->odd[a];
        shg_gemm(&product);
    }
}

/* The same on the first axis. A long one is summed in chunks, or rounding would build up. */
static void project_sample(worker *w, const shg_real_t *x, int64_t pair, int64_t end,
                           shg_real_t *coefficients) {
    const shg_dft_plan *plan = w->plan;
    int64_t chunk = CHUNK_GROUPS * plan->axes[plan->first].group;
    project(w, plan->first, x, pair, shg_min_i64(end, pair + chunk), coefficients);
    for (pair += chunk; pair < end; pair += chunk) {
        project(w, plan->first, x, pair, shg_min_i64(end, pair + chunk), w->chunk);
        for (int64_t i = 0; i < plan->sample_coefficients; i++) coefficients[i] += w->chunk[i];
    }
}

static void project_pairs(int64_t item, int64_t end, int thread, const void *arg) {
    const transform *job = arg;
    const shg_dft_plan *plan = &job->plan;
    worker *w = &job->workers[thread];
    int64_t pairs = plan->axes[plan->first].pairs;
    while (item < end) {
        int64_t sample = item / pairs, pair = item % pairs,
                count = shg_min_i64(pairs - pair, end - item);
        project_sample(
            w, job->x + sample * plan->sample_points * plan->channels, pair, pair + count,
            pair > 0 ? w->spill : job->coefficients + sample * plan->sample_coefficients);
        item += count;
    }
}

/* Adds a range of each thread's spill into its sample, in the threads' order. */
static void add_spills(int64_t first, int64_t end, int thread, const void *arg) {
    (void)thread;
    const transform *job = arg;
    int64_t pairs = job->plan.axes[job->plan.first].pairs;
    for (int from = 1; from < job->threads; from++) {
        int64_t item = shg_even_offset(shg_dft_pairs(&job->plan), job->threads, from);
        if (item % pairs == 0) continue;
        shg_real_t *to = job->coefficients + item / pairs * job->plan.sample_coefficients;
        for (int64_t i = first; i < end; i++) to[i] += job->workers[from].spill[i];
    }
}

SHG_REAL_KERNEL(shg_cpu_truncated_dft, blocks[0].dtype)
(shg_device *device, const shg_block *blocks, const void *params) {
    const shg_block *modes = &blocks[0], *x = &blocks[1];
    if (shg_block_count(modes) == 0 || shg_block_count(x) == 0) {
        shg_zero_dense(modes);
        return SHG_OK;
    }
    transform job = {.x = x->data};
    const shg_dft_plan *plan = &job.plan;
    if (!shg_plan_dft(device, &job.plan, x, modes, params, ROW_REALS / shg_padded(x->shape[1])))
        return SHG_ERR_MEMORY;
    job.threads = shg_threads_for(device, (double)shg_block_count(x) *
                                              (double)plan->axes[SHG_LAST_AXIS].basis_size /
                                              SHG_GEMM_SPEEDUP);

    shg_arena arena = {.device = device};
    job.coefficients =
        SHG_ARENA_ARRAY(&arena, shg_real_t, plan->samples * plan->sample_coefficients);
    shg_real_t *scratch = SHG_ARENA_ARRAY(&arena, shg_real_t, job.threads * shg_dft_scratch(plan));
    job.workers = SHG_ARENA_ARRAY(&arena, worker, job.threads);
    for (int t = 0; t < job.threads && !arena.failed; t++)
        job.workers[t] = new_worker(&arena, plan, ((const shg_spectral_params *)params)->gelu, t);
    if (arena.failed) return shg_arena_close(&arena);

    shg_parallel_for(job.threads, shg_dft_pairs(plan), project_pairs, &job);
    if (plan->samples % job.threads != 0)
        shg_parallel_for(job.threads, plan->sample_coefficients, add_spills, &job);
    shg_coefficients_to_modes(plan, modes->data, job.coefficients, scratch, job.threads);
    return shg_arena_close(&arena);
}
