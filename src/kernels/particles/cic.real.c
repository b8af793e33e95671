/* The CPU's loops over particles.
 *
 * To paint, each thread owns a slab of the field and visits, in order, the runs of particles that
 * touch it. So there are no atomics, and each sum has one order. */
#include <stdlib.h>

#include "kernels/cpu/arena.h"
#include "kernels/cpu/parallel.h"
#include "kernels/particles/cic_runs.h"

enum { COST = 32 }; /* of a particle */

/* Planes [low, high) of the field. */
typedef struct {
    int64_t low, high;
} span;

SHG_INLINE void paint_one(const task *t, int64_t p, span planes, int axes) {
    struct shg_cloud cloud;
    if (!shg_cloud_at(&cloud, &t->params, t->strides, t->positions + p * axes, axes)) return;
    for (int k = 0; k < 1 << axes; k++) {
        int64_t plane = cloud.offsets[0][k & 1];
        if (plane < planes.low * t->strides[0] || plane >= planes.high * t->strides[0]) continue;
        int64_t offset = shg_corner_offset(&cloud, k, axes);
        real weight = shg_corner_weight(&cloud, k, axes);
        const real *values = t->values ? t->values + p * t->channels : NULL;
        if (is_crowded(t->visits, offset)) {
            spill(t, offset, values, t->channels, weight);
            continue;
        }
        for (int64_t c = 0; c < t->channels; c++)
            t->field[offset + c] += (values ? values[c] : 1) * weight;
    }
}

SHG_INLINE void visit_one(const task *t, int64_t p, span planes, int axes) {
    const real *position = t->positions + p * axes;
    real *values = t->values ? t->values + p * t->channels : NULL;
    if (t->params.job == SHG_CIC_PAINT)
        paint_one(t, p, planes, axes);
    else if (t->params.job == SHG_CIC_READ)
        shg_cloud_read(&t->params, values, position, t->field, t->strides, t->channels, axes);
    else
        shg_cloud_position_grad(&t->params, t->result + p * axes, position, t->field, values,
                                t->strides, t->channels, axes);
}

static void visit_alone(const task *t, int64_t p, span planes) {
    if (t->axes == 1)
        visit_one(t, p, planes, 1);
    else if (t->axes == 2)
        visit_one(t, p, planes, 2);
    else
        visit_one(t, p, planes, 3);
}

static int run_length(const task *t, int64_t run) {
    return (int)shg_min_i64(RUN, t->particles - run * RUN);
}

/* Returns a bit for each particle that is left. A field of scalars or of vectors is painted here.
 */
SHG_INLINE uint64_t visit_plain(const task *t, int64_t first, span planes, int axes) {
    run_clouds clouds;
    uint64_t left = locate_run(&clouds, t, first, axes);
    if (t->params.job == SHG_CIC_READ)
        read_run(&clouds, t, first, axes);
    else if (t->params.job == SHG_CIC_POSITION_GRAD)
        position_grad_run(&clouds, t, first, axes);
    else if (t->channels == 1)
        paint_run(&clouds, t, first, planes.low, planes.high, 1, axes);
    else if (t->channels == axes)
        paint_run(&clouds, t, first, planes.low, planes.high, axes, axes);
    else
        return UINT64_MAX;
    return left;
}

static void visit_run(const task *t, int64_t run, span planes) {
    int64_t first = run * RUN;
    int count = run_length(t, run);
    uint64_t left = UINT64_MAX >> (RUN - count);
    if (t->by_runs && count == RUN)
        left = t->axes == 2 ? visit_plain(t, first, planes, 2) : visit_plain(t, first, planes, 3);
    for (; left; left &= left - 1) visit_alone(t, first + __builtin_ctzll(left), planes);
}

/* Bounds on the cells that a run of particles touches, along axis `a` of the block. */
static span span_of(const task *t, int64_t run, int a) {
    const real *positions = t->positions + run * RUN * t->axes;
    if (run_length(t, run) < RUN || t->params.axes[a].period >= SMALL) return (span){0, INT64_MAX};
    run_clouds clouds;
    if (t->axes == 3)
        load_positions(&clouds, positions, 3);
    else
        for (int p = 0; p < RUN; p++) clouds.weights[a][1][p] = positions[p * t->axes + a];
    locate_axis(&clouds, &t->params, a);
    int32_t low = INT32_MAX, high = 0;
    const int32_t *cells = (const int32_t *)clouds.cells[a];
    for (int i = 0; i < 2 * RUN; i++) {
        low = cells[i] < low ? cells[i] : low;
        high = cells[i] > high ? cells[i] : high;
    }
    return high >= SMALL ? (span){0, INT64_MAX} : (span){low, high + 1};
}

static bool may_have_far(const task *t, int64_t run) {
    for (int a = 0; a < t->axes; a++)
        if (!t->params.axes[a].whole && span_of(t, run, a).high > t->params.axes[a].cells + 1)
            return true;
    return false;
}

typedef struct {
    task t;
    int64_t runs;
    span *spans;             /* of each run, if threads share the painting */
    int64_t *cells;          /* the result of SHG_CIC_CELLS */
    shg_cic_survey *surveys; /* one for each thread */
} job;

static void find_spans(int64_t first, int64_t end, int thread, const void *arg) {
    (void)thread;
    const job *j = arg;
    for (int64_t run = first; run < end; run++) j->spans[run] = span_of(&j->t, run, 0);
}

static void paint_slab(int64_t low, int64_t high, int thread, const void *arg) {
    (void)thread;
    const job *j = arg;
    const task *t = &j->t;
    int64_t size = t->strides[0];
    if (t->visits) memset(t->visits + low * size, 0, (size_t)((high - low) * size));
    for (int64_t run = 0; run < j->runs; run++)
        if (!j->spans || (j->spans[run].low < high && j->spans[run].high > low))
            visit_run(t, run, (span){low, high});
    for (int64_t plane = low; t->visits && plane < high; plane++)
        for (int64_t i = plane * size; t->spilled[plane] && i < (plane + 1) * size; i++)
            t->field[i] = (real)(t->field[i] + t->spill[i]);
}

static void paint(job *j, shg_arena *arena, int threads, const shg_block *field) {
    if (j->runs == 0 || shg_block_count(field) == 0) return;
    if (!shg_is_double(field->dtype)) {
        j->t.visits = SHG_ARENA_ARRAY(arena, uint8_t, shg_block_count(field));
        j->t.spill = SHG_ARENA_ARRAY(arena, double, shg_block_count(field));
        j->t.spilled = SHG_ARENA_ZEROS(arena, bool, field->shape[0]);
    }
    if (threads > 1) j->spans = SHG_ARENA_ARRAY(arena, span, j->runs);
    if (arena->failed) return;
    if (j->spans) shg_parallel_for(threads, j->runs, find_spans, j);
    shg_parallel_for(threads, field->shape[0], paint_slab, j);
}

static void survey_runs(int64_t first, int64_t end, int thread, const void *arg) {
    const job *j = arg;
    const task *t = &j->t;
    shg_cic_survey own = j->surveys[thread];
    for (int64_t run = first; run < end; run++) {
        const real *positions = t->positions + run * RUN * t->axes;
        int count = run_length(t, run), bad = 0;
        for (int i = 0; i < count * t->axes; i++) bad += !isfinite(positions[i]);
        for (int i = 0; bad && i < count * t->axes; i++)
            if (!isfinite(positions[i]))
                own.first_bad = shg_min_i64(own.first_bad, run * RUN * t->axes + i);
        if (!may_have_far(t, run)) continue;
        for (int64_t p = 0; p < count; p++) {
            int64_t distance = shg_cloud_distance(&t->params, positions + p * t->axes, t->axes);
            for (int w = 0; w <= SHG_CIC_REACH && w < distance; w++) own.beyond[w]++;
        }
    }
    j->surveys[thread] = own;
}

static void survey(job *j, shg_arena *arena, int threads, shg_cic_survey *all) {
    *all = (shg_cic_survey){.first_bad = j->t.particles * j->t.axes};
    j->surveys = SHG_ARENA_ARRAY(arena, shg_cic_survey, threads);
    if (!j->surveys) return;
    for (int i = 0; i < threads; i++) j->surveys[i] = *all;
    shg_parallel_for(threads, j->runs, survey_runs, j);
    for (int i = 0; i < threads; i++) {
        all->first_bad = shg_min_i64(all->first_bad, j->surveys[i].first_bad);
        for (int w = 0; w <= SHG_CIC_REACH; w++) all->beyond[w] += j->surveys[i].beyond[w];
    }
}

static void find_far_cells(int64_t first, int64_t end, int thread, const void *arg) {
    (void)thread;
    const job *j = arg;
    for (int64_t p = first; p < end; p++)
        j->cells[p] = shg_cloud_far_cell(&j->t.params, j->t.positions + p * j->t.axes, j->t.axes);
}

static void read_runs(int64_t first, int64_t end, int thread, const void *arg) {
    (void)thread;
    for (int64_t run = first; run < end; run++) visit_run(arg, run, (span){0, 0});
}

static void set_field(task *t, const shg_block *field, const shg_block *values) {
    t->field = field->data;
    t->values = values->data;
    t->channels = field->shape[t->axes];
    memcpy(t->strides, field->strides, sizeof t->strides);
    t->by_runs = t->axes > 1 && field->shape[t->axes - 1] > 1 && shg_block_count(field) > 0;
    for (int a = 0; a < t->axes; a++)
        t->by_runs &= t->params.axes[a].period < SMALL / 2 &&
                      field->shape[a] * llabs(field->strides[a]) < SMALL;
}

SHG_REAL_KERNEL(shg_cpu_cic, blocks[1].dtype)
(shg_device *device, const shg_block *blocks, const void *raw) {
    const shg_cic_params *params = raw;
    job j = {.t = {.params = *params,
                   .particles = blocks[1].shape[0],
                   .axes = (int)blocks[1].shape[1],
                   .positions = blocks[1].data,
                   .result = blocks[0].data},
             .runs = shg_ceil_div(blocks[1].shape[0], RUN),
             .cells = blocks[0].data};
    int threads = shg_threads_for(device, (double)j.t.particles * COST);
    shg_arena arena = {.device = device};
    if (params->job == SHG_CIC_SURVEY) {
        survey(&j, &arena, threads, blocks[0].data);
    } else if (params->job == SHG_CIC_CELLS) {
        shg_parallel_for(threads, j.t.particles, find_far_cells, &j);
    } else if (params->job == SHG_CIC_PAINT) {
        set_field(&j.t, &blocks[0], &blocks[2]);
        paint(&j, &arena, threads, &blocks[0]);
    } else {
        set_field(&j.t, &blocks[2], &blocks[params->job == SHG_CIC_READ ? 0 : 3]);
        shg_parallel_for(threads, j.runs, read_runs, &j.t);
    }
    return shg_arena_close(&arena);
}
