/* The loops over particles, for a file that has defined SHG_REAL.
 *
 * To paint, each thread owns a slab of the field and visits, in order, the runs of particles that
 * touch it. So there are no atomics and no copies of the field, and each sum has one order. */
#ifndef SHG_CPU_CIC_LOOPS_H
#define SHG_CPU_CIC_LOOPS_H

#include "backend/cic_cloud.h"
#include "backend/cpu/tuned/simd.h"

enum { RUN = 256, PARTICLES_A_THREAD = 2048 };

/* The kernel's arguments. Loops take it by value, so that no store can seem to change it. */
typedef struct {
    shg_cic_params params;
    int64_t particles, channels, strides[SHG_CIC_AXES + 1];
    int axes, threads;
    const real *positions;
    real *field, *values, *result;
} task;

/* The lowest and highest planes of the field that a run of particles touches. */
typedef struct {
    int64_t low, high;
} span;

/* Paints particles [first, end) onto planes [low, high). */
SHG_INLINE void paint_with(task t, int64_t first, int64_t end, span planes, int64_t channels,
                           int axes) {
    int64_t low = planes.low * t.strides[0], high = planes.high * t.strides[0];
    for (int64_t p = first; p < end; p++) {
        struct shg_cloud cloud;
        if (!shg_cloud_at(&cloud, &t.params, t.strides, t.positions + p * axes, axes)) continue;
        SHG_CLOUD_UNROLL
        for (int side = 0; side < 2; side++) {
            if (cloud.offsets[0][side] < low || cloud.offsets[0][side] >= high) continue;
            for (int64_t c = 0; c < channels; c++) {
                real value = t.values ? t.values[p * channels + c] : 1;
                SHG_CLOUD_UNROLL
                for (int k = side; k < 1 << axes; k += 2)
                    t.field[shg_corner_offset(&cloud, k, axes) + c] +=
                        value * shg_corner_weight(&cloud, k, axes);
            }
        }
    }
}

SHG_INLINE void visit_with(task t, int64_t first, int64_t end, span planes, int64_t channels,
                           int axes) {
    if (t.params.job == SHG_CIC_PAINT) paint_with(t, first, end, planes, channels, axes);
    for (int64_t p = first; p < end && t.params.job == SHG_CIC_READ; p++)
        shg_cloud_read(&t.params, t.values + p * channels, t.positions + p * axes, t.field,
                       t.strides, channels, axes);
    for (int64_t p = first; p < end && t.params.job == SHG_CIC_SLOPE; p++)
        shg_cloud_slope(&t.params, t.result + p * axes, t.positions + p * axes, t.field,
                        t.values ? t.values + p * channels : NULL, t.strides, channels, axes);
}

/* Scalar and vector fields in three dimensions get loops of their own. */
static void visit_run(const task *t, int64_t run, span planes) {
    int64_t first = run * RUN, end = shg_min_i64(first + RUN, t->particles);
    if (t->axes == 1)
        visit_with(*t, first, end, planes, t->channels, 1);
    else if (t->axes == 2)
        visit_with(*t, first, end, planes, t->channels, 2);
    else if (t->channels == 1)
        visit_with(*t, first, end, planes, 1, 3);
    else if (t->channels == 3)
        visit_with(*t, first, end, planes, 3, 3);
    else
        visit_with(*t, first, end, planes, t->channels, 3);
}

static span span_of(const task *t, int64_t run) {
    const shg_cic_axis axis = t->params.axes[0];
    span planes = {INT64_MAX, -1};
    for (int64_t p = run * RUN; p < shg_min_i64((run + 1) * RUN, t->particles); p++) {
        double fraction = 0;
        int64_t cell = shg_cic_locate(&axis, t->positions[p * t->axes], &fraction);
        int64_t next = shg_cic_next(&axis, cell);
        planes.low = shg_min_i64(planes.low, shg_min_i64(cell, next));
        planes.high = shg_max_i64(planes.high, shg_max_i64(cell, next));
    }
    return planes;
}

static shg_status paint(shg_device *device, const task *t, int64_t planes) {
    int64_t runs = shg_ceil_div(t->particles, RUN);
    int slabs = (int)shg_min_i64(t->threads, planes);
    for (int64_t run = 0; run < runs && slabs == 1; run++) visit_run(t, run, (span){0, planes});
    if (slabs <= 1) return SHG_OK;
    shg_buffer *scratch = shg_device_take(device, (size_t)runs * sizeof(span));
    if (!scratch) return SHG_ERR_MEMORY;
    span *spans = scratch->data;
#pragma omp parallel num_threads(t->threads)
    {
#pragma omp for schedule(static)
        for (int64_t run = 0; run < runs; run++) spans[run] = span_of(t, run);
#pragma omp for schedule(static)
        for (int slab = 0; slab < slabs; slab++) {
            span own = {shg_even_offset(planes, slabs, slab),
                        shg_even_offset(planes, slabs, slab + 1)};
            for (int64_t run = 0; run < runs; run++)
                if (spans[run].low < own.high && spans[run].high >= own.low) visit_run(t, run, own);
        }
    }
    shg_device_give(device, scratch);
    return SHG_OK;
}

static void survey(const task *t, shg_cic_tally *tally) {
    int64_t at[SHG_CIC_REACH + 2] = {0}, elements = t->particles * t->axes, bad = 0;
    bool split = false;
    for (int a = 0; a < t->axes; a++) split |= !t->params.axes[a].whole;
#pragma omp parallel for num_threads(t->threads) reduction(+ : at, bad) schedule(static)
    for (int64_t first = 0; first < t->particles; first += RUN) {
        const real *positions = t->positions + first * t->axes;
        int count = (int)shg_min_i64(RUN, t->particles - first), found = 0;
        for (int i = 0; i < count * t->axes; i++) found += !isfinite(positions[i]);
        bad += found;
        for (int64_t p = 0; p < count && split; p++) {
            int64_t distance = shg_cloud_distance(&t->params, positions + p * t->axes, t->axes);
            if (distance > 0) at[shg_min_i64(distance, SHG_CIC_REACH + 1)]++;
        }
    }
    for (int64_t w = SHG_CIC_REACH, beyond = 0; w >= 0; w--) tally->beyond[w] = beyond += at[w + 1];
    tally->first_bad = bad ? 0 : elements;
    while (tally->first_bad < elements && isfinite(t->positions[tally->first_bad]))
        tally->first_bad++;
}

static void set_field(task *t, const shg_block *field, const shg_block *values) {
    t->field = field->data;
    t->values = values->data;
    t->channels = field->shape[t->axes];
    memcpy(t->strides, field->strides, sizeof t->strides);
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
