/* The FNO block and its gradients. Each is one sweep that turns modes into a field, axis by axis as
 * in dft_basis.h. On the last axis, the same product also mixes the channels of another field. */
#include "kernels/fno/dft_basis.h"

enum { ROW_FLOATS = 1536 };

/* Forward, out = modes + weight a + bias. Backward, out = (modes + weight^T gy) da/dx. */
typedef struct {
    shg_waves plan; /* of the modes and of `out` */
    float *out;     /* may be null backward */
    const float *x, *gy, *modes;
    int64_t x_channels, depth; /* `depth` counts the channels that the weight mixes */
    bool gelu, wants_weight, wants_bias;
    float *weight, *bias, *amplitudes;
    int shares;
    struct worker *workers;
} sweep;

/* One share's state. A group of pairs lies in a buffer as its low slices and then its high ones. */
typedef struct worker {
    const sweep *job;
    float *slices[SHG_LAST_AXIS];
    float *a, *slope;
    float *scratch;
    shg_tally tally; /* the weight's gradient, in padded rows, and then the bias's */
} worker;

/* Some pairs of a row. `low` and `high` number the first point of each side in the whole field. */
typedef struct {
    int64_t low, high, pairs;
    bool meet; /* the last low point is also the first high one */
} group;

static void look_ahead(shg_lookahead *look, const sweep *job, const float *field, int64_t channels,
                       group g) {
    if (!field) return;
    shg_look_ahead(look, field + g.low * channels,
                   shg_points_ahead(&job->plan, g.pairs, 1) * channels, g.pairs * channels);
    shg_look_ahead(look, field + g.high * channels,
                   shg_points_ahead(&job->plan, g.pairs, -1) * channels, g.pairs * channels);
}

/* Puts a group's points of `a` in the worker's buffer, and GELU's derivative if it is `sloped`. */
static void activate(worker *w, group g, bool sloped) {
    const sweep *job = w->job;
    int64_t count = g.pairs * job->x_channels;
    for (int side = 0; side < 2; side++) {
        const float *x = job->x + (side ? g.high : g.low) * job->x_channels;
        if (job->gelu)
            shg_gelu_run(w->a + side * count, sloped ? w->slope + side * count : NULL, x, count);
        else
            memcpy(w->a + side * count, x, (size_t)count * sizeof *x);
    }
}

static void add_gradients(worker *w, int64_t point, int64_t count, const float *a,
                          shg_lookahead *look) {
    const sweep *job = w->job;
    const float *gy = job->gy + point * job->depth;
    int64_t pitch = shg_pitch_of(job->x_channels);
    if (job->wants_weight)
        shg_multiply(.rows = job->depth, .columns = job->x_channels, .depth = count,
                     .out = w->tally.recent, .out_pitch = pitch, .add = true, .a = gy, .a_row = 1,
                     .a_step = job->depth, .b = a, .b_pitch = job->x_channels, .look = look);
    if (job->wants_bias) shg_add_rows(w->tally.recent + job->depth * pitch, gy, count, job->depth);
}

static void forward_group(worker *w, group g, shg_mirrored *m) {
    const sweep *job = w->job;

    look_ahead(m->look, job, job->x, job->x_channels, g);
    look_ahead(m->look, job, job->out, m->columns, g);
    if (job->x && job->gelu) {
        activate(w, g, false);
        m->a_low = w->a;
        m->a_high = w->a + (2 * g.pairs - 1) * m->depth;
    } else if (job->x) {
        m->a_low = job->x + g.low * m->depth;
        m->a_high = job->x + (g.high + g.pairs - 1) * m->depth;
    }
    SHG_THIS_ISA(shg_mirrored_product)(m);
}

static void backward_group(worker *w, group g, shg_mirrored *m) {
    const sweep *job = w->job;
    look_ahead(m->look, job, job->x, job->x_channels, g);
    look_ahead(m->look, job, job->gy, job->depth, g);
    look_ahead(m->look, job, job->out, m->columns, g);
    activate(w, g, true);
    if (job->out) {
        m->a_low = job->gy + g.low * m->depth;
        m->a_high = job->gy + (g.high + g.pairs - 1) * m->depth;
        m->slope_low = job->gelu ? w->slope : NULL;
        m->slope_high = w->slope + (2 * g.pairs - 1) * m->columns;
        SHG_THIS_ISA(shg_mirrored_product)(m);
    }
    if (g.high == g.low + g.pairs) {
        add_gradients(w, g.low, 2 * g.pairs, w->a, m->look);
    } else {
        add_gradients(w, g.low, g.pairs, w->a, m->look);
        add_gradients(w, g.high + g.meet, g.pairs - g.meet, w->a + (g.pairs + g.meet) * m->columns,
                      m->look);
    }
    shg_tally_note(&w->tally);
}

/* Sweeps pairs `pair` to `end` of axis `a`, in the slice of the field that starts at `point`. */
static void sweep_axis(worker *w, int a, int64_t point, int64_t pair, int64_t end,
                       const float *amplitudes) {
    const sweep *job = w->job;
    const shg_wave_axis *axis = &job->plan.axes[a];
    int64_t length = axis->inner_amplitudes;
    for (; pair < end; pair += axis->group) {
        int64_t pairs = shg_min_i64(axis->group, end - pair), mirror = axis->points - pair - pairs;
        bool meet = mirror < pair + pairs;
        shg_mirrored m = {
            .pairs = pairs, .columns = length, .frequencies = axis->frequencies, .z = amplitudes};
        if (axis->basis) m.basis = axis->basis + pair * axis->waves;
        if (a < SHG_LAST_AXIS) {
            m.low = w->slices[a];
            m.high = m.low + (2 * pairs - 1) * length;
            SHG_THIS_ISA(shg_mirrored_product)(&m);
            for (int64_t i = 0; i < 2 * pairs; i++) {
                int64_t index = i < pairs ? pair + i : mirror + i - pairs;
                if (i != pairs || !meet)
                    sweep_axis(w, a + 1, point + index * axis->inner_points, 0, axis[1].pairs,
                               m.low + i * length);
            }
            continue;
        }
        group g = {point + pair, point + mirror, pairs, meet};
        shg_lookahead look = {0};
        m.look = &look;
        m.depth = job->depth;
        m.weight = job->weight;
        m.weight_pitch = shg_pitch_of(length);
        m.bias = job->bias;
        if (job->out) {
            m.low = job->out + g.low * length;
            m.high = job->out + (g.high + pairs - 1) * length;
        }
        (job->gy ? backward_group : forward_group)(w, g, &m);
    }
}

static void sweep_share(worker *w, int share) {
    const shg_waves *plan = &w->job->plan;
    int64_t pairs = plan->axes[plan->first].pairs,
            end = shg_even_offset(shg_waves_items(plan), w->job->shares, share + 1);
    shg_tally_clear(&w->tally);
    for (int64_t item = shg_even_offset(shg_waves_items(plan), w->job->shares, share);
         item < end;) {
        int64_t sample = item / pairs, pair = item % pairs,
                count = shg_min_i64(pairs - pair, end - item);
        sweep_axis(w, plan->first, sample * plan->sample_points, pair, pair + count,
                   w->job->amplitudes + sample * plan->sample_amplitudes);
        item += count;
    }
}

static void carve_sweep(shg_carver *carver, sweep *job, const shg_block *weight,
                        const float *bias) {
    const shg_waves *plan = &job->plan;
    int64_t columns = plan->channels, row = 2 * plan->axes[SHG_LAST_AXIS].group * job->x_channels;
    job->weight = shg_carve_matrix(carver, weight->data, job->depth, columns, job->gy ? columns : 1,
                                   job->gy ? 1 : job->depth);
    job->bias = bias ? shg_carve_matrix(carver, bias, 1, columns, 0, 1) : NULL;
    job->amplitudes = shg_carve(carver, plan->samples * plan->sample_amplitudes);
    job->workers = shg_carve(carver, job->shares * (int64_t)(sizeof(worker) / sizeof(float)));
    for (int share = 0; share < job->shares; share++) {
        worker w = {.job = job};
        for (int a = plan->first; a < SHG_LAST_AXIS; a++)
            w.slices[a] =
                shg_carve(carver, 2 * plan->axes[a].group * plan->axes[a].inner_amplitudes);
        w.a = shg_carve(carver, row);
        w.slope = shg_carve(carver, row);
        w.scratch = shg_carve(carver, shg_waves_scratch(plan));
        w.tally = shg_carve_tally(
            carver, job->gy ? job->depth * shg_pitch_of(columns) + shg_pitch_of(job->depth) : 0);
        if (job->workers) job->workers[share] = w;
    }
}

/* Runs a sweep whose result is shaped as `field`, and gives its memory, or null after a failure. */
static shg_buffer *run_sweep(shg_device *device, sweep *job, const shg_block *field,
                             const shg_block *modes, const shg_block *weight, const float *bias,
                             const shg_spectral_params *params) {
    int64_t widest = shg_max_i64(field->shape[1], job->depth);
    if (!SHG_THIS_ISA(shg_plan_waves)(device, &job->plan, field, modes, params,
                                      ROW_FLOATS / shg_min_i64(widest, 64)))
        return NULL;
    job->gelu = params->gelu;
    job->modes = modes->data;
    job->shares =
        shg_shares_for(device, shg_waves_items(&job->plan),
                       shg_block_count(field) * (job->depth + job->plan.axes[SHG_LAST_AXIS].waves));
    shg_carver carver = {0};
    carve_sweep(&carver, job, weight, bias);
    shg_buffer *memory = shg_device_allocate(device, (size_t)carver.used);
    if (!memory) return NULL;
    carve_sweep(&(shg_carver){memory->data, 0}, job, weight, bias);

#pragma omp parallel num_threads(device->threads) if (job->shares > 1)
    {
        if (job->modes) {
#pragma omp for schedule(static)
            for (int share = 0; share < job->shares; share++) SHG_THIS_ISA(shg_modes_to_amplitudes)
            (&job->plan, job->amplitudes, job->modes, job->workers[share].scratch, share,
             job->shares);
        }
#pragma omp for schedule(static) nowait
        for (int share = 0; share < job->shares; share++) {
            worker own = job->workers[share]; /* its counter must not share a cache line */
            sweep_share(&own, share);
        }
    }
    return memory;
}

shg_status SHG_THIS_ISA(shg_cpu_block)(shg_device *device, const shg_block *blocks,
                                       const void *params) {
    if (!shg_suits_tuned(blocks, 5)) return shg_reference_block(device, blocks, params);
    const shg_block *y = &blocks[0], *x = &blocks[2];
    sweep job = {.out = y->data, .x = x->data, .x_channels = x->shape[1], .depth = x->shape[1]};
    shg_buffer *memory = run_sweep(device, &job, y, &blocks[1], &blocks[3], blocks[4].data, params);
    shg_device_free(device, memory);
    return memory ? SHG_OK : SHG_ERR_MEMORY;
}

shg_status SHG_THIS_ISA(shg_cpu_block_grad)(shg_device *device, const shg_block *blocks,
                                            const void *params) {
    if (!shg_suits_tuned(blocks, 7)) return shg_reference_block_grad(device, blocks, params);
    const shg_block *gweight = &blocks[1], *gbias = &blocks[2], *gy = &blocks[3], *x = &blocks[5];
    sweep job = {.out = blocks[0].data,
                 .x = x->data,
                 .gy = gy->data,
                 .x_channels = x->shape[1],
                 .depth = gy->shape[1],
                 .wants_weight = gweight->ndim > 0,
                 .wants_bias = gbias->ndim > 0};
    shg_buffer *memory = run_sweep(device, &job, x, &blocks[4], &blocks[6], NULL, params);
    if (!memory) return SHG_ERR_MEMORY;
    shg_tally *sums = &job.workers[0].tally;
    for (int share = 1; share < job.shares; share++)
        shg_tally_merge(sums, &job.workers[share].tally);
    shg_tally_write(sums, gweight, 0, shg_pitch_of(job.x_channels), 1);
    shg_tally_write(sums, gbias, job.depth * shg_pitch_of(job.x_channels), 1, 0);
    shg_device_free(device, memory);
    return SHG_OK;
}
