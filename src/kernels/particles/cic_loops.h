/* The loops over particles, for a file that has defined SHG_REAL.
 *
 * To paint, each thread owns a slab of the field and visits, in order, the runs of particles that
 * touch it. So there are no atomics and no copies of the field, and each sum has one order. */
#ifndef SHG_KERNELS_PARTICLES_CIC_LOOPS_H
#define SHG_KERNELS_PARTICLES_CIC_LOOPS_H

#include <stdlib.h>

#include "kernels/particles/cic_runs.h"

enum { PARTICLES_A_THREAD = 2048 };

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
        real *cell = t->field + shg_corner_offset(&cloud, k, axes);
        real weight = shg_corner_weight(&cloud, k, axes);
        for (int64_t c = 0; c < t->channels; c++)
            cell[c] += (t->values ? t->values[p * t->channels + c] : 1) * weight;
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

static shg_status paint(shg_device *device, const task *t, int64_t planes) {
    int64_t runs = shg_ceil_div(t->particles, RUN);
    int slabs = (int)shg_min_i64(t->threads, planes);
    for (int64_t run = 0; run < runs && slabs == 1; run++) visit_run(t, run, (span){0, planes});
    if (slabs <= 1) return SHG_OK;
    shg_buffer *scratch = shg_device_allocate(device, (size_t)runs * sizeof(span));
    if (!scratch) return SHG_ERR_MEMORY;
    span *spans = scratch->data;
#pragma omp parallel num_threads(t->threads)
    {
#pragma omp for schedule(static)
        for (int64_t run = 0; run < runs; run++) spans[run] = span_of(t, run, 0);
#pragma omp for schedule(static)
        for (int slab = 0; slab < slabs; slab++) {
            span own = {shg_even_offset(planes, slabs, slab),
                        shg_even_offset(planes, slabs, slab + 1)};
            for (int64_t run = 0; run < runs; run++)
                if (spans[run].low < own.high && spans[run].high > own.low) visit_run(t, run, own);
        }
    }
    shg_device_free(device, scratch);
    return SHG_OK;
}

static void survey(const task *t, shg_cic_survey *counts) {
    int64_t at[SHG_CIC_REACH + 2] = {0}, elements = t->particles * t->axes, bad = 0;
#pragma omp parallel for num_threads(t->threads) reduction(+ : at, bad) schedule(static)
    for (int64_t run = 0; run < shg_ceil_div(t->particles, RUN); run++) {
        const real *positions = t->positions + run * RUN * t->axes;
        int count = run_length(t, run), found = 0;
        for (int i = 0; i < count * t->axes; i++) found += !isfinite(positions[i]);
        bad += found;
        if (!may_have_far(t, run)) continue;
        for (int64_t p = 0; p < count; p++) {
            int64_t distance = shg_cloud_distance(&t->params, positions + p * t->axes, t->axes);
            if (distance > 0) at[shg_min_i64(distance, SHG_CIC_REACH + 1)]++;
        }
    }
    for (int64_t w = SHG_CIC_REACH, beyond = 0; w >= 0; w--)
        counts->beyond[w] = beyond += at[w + 1];
    counts->first_bad = bad ? 0 : elements;
    while (counts->first_bad < elements && isfinite(t->positions[counts->first_bad]))
        counts->first_bad++;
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

static shg_status run_job(shg_device *device, const shg_block *blocks,
                          const shg_cic_params *params) {
    task t = {.params = *params,
              .particles = blocks[1].shape[0],
              .axes = (int)blocks[1].shape[1],
              .positions = blocks[1].data};
    t.threads = (int)shg_min_i64(device->threads, 1 + t.particles / PARTICLES_A_THREAD);
    if (params->job == SHG_CIC_SURVEY) {
        survey(&t, blocks[0].data);
    } else if (params->job == SHG_CIC_CELLS) {
        int64_t *cells = blocks[0].data;
#pragma omp parallel for num_threads(t.threads) schedule(static)
        for (int64_t p = 0; p < t.particles; p++)
            cells[p] = shg_cloud_far_cell(params, t.positions + p * t.axes, t.axes);
    } else if (params->job == SHG_CIC_PAINT) {
        set_field(&t, &blocks[0], &blocks[2]);
        return paint(device, &t, blocks[0].shape[0]);
    } else {
        set_field(&t, &blocks[2], &blocks[params->job == SHG_CIC_READ ? 0 : 3]);
        t.result = blocks[0].data;
#pragma omp parallel for num_threads(t.threads) schedule(static)
        for (int64_t run = 0; run < shg_ceil_div(t.particles, RUN); run++)
            visit_run(&t, run, (span){0, 0});
    }
    return SHG_OK;
}

#endif
