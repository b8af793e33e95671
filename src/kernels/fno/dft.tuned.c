/* A field's kept modes. dft_basis.h explains the method. */
#include "kernels/fno/dft_basis.h"

enum { ROW_FLOATS = 2048, STRETCH_GROUPS = 64 };

/* One share's state. */
typedef struct {
    const shg_waves *plan;
    bool gelu;
    float *even[SHG_MAX_GRID],
        *odd[SHG_MAX_GRID]; /* a group's sums and differences, on each axis */
    float *low, *high;      /* a group's activated points */
    float *spill;           /* the amplitudes of a sample that an earlier share began */
    float *stretch, *scratch;
} worker;

static worker carve_worker(shg_carver *carver, const shg_waves *plan, bool gelu) {
    worker w = {.plan = plan, .gelu = gelu};
    for (int a = plan->first; a < SHG_MAX_GRID; a++) {
        int64_t floats = plan->axes[a].group * shg_pitch_of(plan->axes[a].inner_amplitudes);
        w.even[a] = shg_carve(carver, floats);
        w.odd[a] = shg_carve(carver, floats);
    }
    w.low = shg_carve(carver, plan->axes[SHG_LAST_AXIS].group * plan->channels);
    w.high = shg_carve(carver, plan->axes[SHG_LAST_AXIS].group * plan->channels);
    w.spill = shg_carve(carver, plan->sample_amplitudes);
    const shg_wave_axis *first = &plan->axes[plan->first];
    w.stretch = shg_carve(
        carver, first->pairs > STRETCH_GROUPS * first->group ? plan->sample_amplitudes : 0);
    w.scratch = shg_carve(carver, shg_waves_scratch(plan));
    return w;
}

/* The sums and differences of `pairs` points from `low` upward and from `high` downward. */
static void fold_points(float *even, float *odd, const float *low, const float *high, int64_t pairs,
                        int64_t channels) {
    int64_t pitch = shg_pitch_of(channels);
    for (int64_t c = 0; c < channels; c += SHG_LANES) {
        int lanes = (int)shg_min_i64(channels - c, SHG_LANES);
        for (int64_t p = 0; p < pairs; p++) {
            shg_vec a = shg_vload_part(low + p * channels + c, lanes),
                    b = shg_vload_part(high - p * channels + c, lanes);
            shg_vstore(even + p * pitch + c, a + b);
            shg_vstore(odd + p * pitch + c, a - b);
        }
    }
}

/* The same for points that are whole pairs of vectors, with GELU on the way. */
SHG_INLINE void fold_vectors(float *even, float *odd, const float *low, const float *high,
                             int64_t pairs, int64_t channels, bool gelu) {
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

static void fold_row(worker *w, const float *row, int64_t pair, int64_t pairs,
                     shg_lookahead *look) {
    const shg_wave_axis *axis = &w->plan->axes[SHG_LAST_AXIS];
    int64_t channels = w->plan->channels, count = pairs * channels, last = count - channels;
    const float *low = row + pair * channels,
                *high = row + (axis->points - pair - pairs) * channels;
    float *even = w->even[SHG_LAST_AXIS], *odd = w->odd[SHG_LAST_AXIS];
    shg_look_ahead(look, low, shg_points_ahead(w->plan, pairs, 1) * channels, count);
    shg_look_ahead(look, high, shg_points_ahead(w->plan, pairs, -1) * channels, count);
    bool whole = channels % (2 * SHG_LANES) == 0;
    if (whole && w->gelu) {
        fold_vectors(even, odd, low, high + last, pairs, channels, true);
    } else if (whole) {
        fold_vectors(even, odd, low, high + last, pairs, channels, false);
    } else if (w->gelu) {
        shg_gelu_run(w->low, NULL, low, count);
        shg_gelu_run(w->high, NULL, high, count);
        fold_points(even, odd, w->low, w->high + last, pairs, channels);
    } else {
        fold_points(even, odd, low, high + last, pairs, channels);
    }
    if (2 * (pair + pairs) <= axis->points) return;
    float *middle = even + (pairs - 1) * shg_pitch_of(channels); /* it was counted twice */
    for (int64_t c = 0; c < channels; c++) middle[c] /= 2;
}

static void project(worker *w, int a, const float *x, int64_t pair, int64_t end, float *amplitudes);

/* Projects the slices of `pairs` pairs across the later axes, and takes their sums and differences.
 */
static void fold_slices(worker *w, int a, const float *x, int64_t pair, int64_t pairs) {
    const shg_wave_axis *axis = &w->plan->axes[a];
    int64_t slice = axis->inner_points * w->plan->channels, length = axis->inner_amplitudes,
            pitch = shg_pitch_of(length);
    int64_t inner_pairs = w->plan->axes[a + 1].pairs;
    for (int64_t p = 0; p < pairs; p++)
        project(w, a + 1, x + (pair + p) * slice, 0, inner_pairs, w->even[a] + p * pitch);
    for (int64_t p = pairs - 1; p >= 0; p--) {
        float *restrict even = w->even[a] + p * pitch, *restrict odd = w->odd[a] + p * pitch;
        int64_t mirror = axis->points - 1 - pair - p;
        if (mirror == pair + p)
            memset(odd, 0, (size_t)length * sizeof *odd);
        else
            project(w, a + 1, x + mirror * slice, 0, inner_pairs, odd);
        for (int64_t i = 0; i < length; i++) {
            float low = even[i], high = odd[i];
            even[i] = low + high;
            odd[i] = low - high;
        }
        for (int64_t i = length; i < pitch; i++) even[i] = odd[i] = 0;
    }
}

/* Sets the amplitudes, on axis `a` and those after it, of the pairs from `pair` to `end`. */
static void project(worker *w, int a, const float *x, int64_t pair, int64_t end,
                    float *amplitudes) {
    const shg_wave_axis *axis = &w->plan->axes[a];
    for (int64_t first = pair; pair < end; pair += axis->group) {
        shg_lookahead look = {0};
        int64_t pairs = shg_min_i64(axis->group, end - pair), length = axis->inner_amplitudes;
        if (a == SHG_LAST_AXIS)
            fold_row(w, x, pair, pairs, &look);
        else
            fold_slices(w, a, x, pair, pairs);
        shg_panel panel = {.rows = axis->frequencies,
                           .columns = length,
                           .depth = pairs,
                           .out = amplitudes,
                           .out_pitch = length,
                           .add = pair > first,
                           .a = axis->basis + pair * axis->waves,
                           .a_row = 1,
                           .a_step = axis->waves,
                           .b = w->even[a],
                           .b_pitch = shg_pitch_of(length),
                           .look = &look};
        SHG_THIS_ISA(shg_panel_product)(&panel);
        panel.out += panel.rows * length;
        panel.a += panel.rows--;
        panel.b = w->odd[a];
        SHG_THIS_ISA(shg_panel_product)(&panel);
    }
}

/* The same on the first axis. A long one is summed in stretches, or rounding would build up. */
static void project_sample(worker *w, const float *x, int64_t pair, int64_t end,
                           float *amplitudes) {
    const shg_waves *plan = w->plan;
    int64_t stretch = STRETCH_GROUPS * plan->axes[plan->first].group;
    project(w, plan->first, x, pair, shg_min_i64(end, pair + stretch), amplitudes);
    for (pair += stretch; pair < end; pair += stretch) {
        project(w, plan->first, x, pair, shg_min_i64(end, pair + stretch), w->stretch);
        for (int64_t i = 0; i < plan->sample_amplitudes; i++) amplitudes[i] += w->stretch[i];
    }
}

static void project_share(worker *w, const float *x, float *amplitudes, int share, int shares) {
    const shg_waves *plan = w->plan;
    int64_t pairs = plan->axes[plan->first].pairs,
            end = shg_even_offset(shg_waves_items(plan), shares, share + 1);
    for (int64_t item = shg_even_offset(shg_waves_items(plan), shares, share); item < end;) {
        int64_t sample = item / pairs, pair = item % pairs,
                count = shg_min_i64(pairs - pair, end - item);
        project_sample(w, x + sample * plan->sample_points * plan->channels, pair, pair + count,
                       pair > 0 ? w->spill : amplitudes + sample * plan->sample_amplitudes);
        item += count;
    }
}

/* Adds one share of each worker's spill into its sample, in the workers' order. */
static void add_spills(const worker *workers, float *amplitudes, int share, int shares) {
    const shg_waves *plan = workers->plan;
    int64_t pairs = plan->axes[plan->first].pairs, count = plan->sample_amplitudes;
    int64_t first = shg_even_offset(count, shares, share),
            end = shg_even_offset(count, shares, share + 1);
    for (int from = 1; from < shares; from++) {
        int64_t item = shg_even_offset(shg_waves_items(plan), shares, from);
        if (item % pairs == 0) continue;
        float *to = amplitudes + item / pairs * count;
        for (int64_t i = first; i < end; i++) to[i] += workers[from].spill[i];
    }
}

static worker *carve_all(shg_carver *carver, const shg_waves *plan, bool gelu, int shares,
                         float **amplitudes) {
    *amplitudes = shg_carve(carver, plan->samples * plan->sample_amplitudes);
    worker *workers = shg_carve(carver, shares * (int64_t)(sizeof(worker) / sizeof(float)));
    for (int share = 0; share < shares; share++) {
        worker w = carve_worker(carver, plan, gelu);
        if (workers) workers[share] = w;
    }
    return workers;
}

shg_status SHG_THIS_ISA(shg_cpu_truncated_dft)(shg_device *device, const shg_block *blocks,
                                               const void *params) {
    if (!shg_suits_tuned(blocks, 2)) return shg_reference_analyse(device, blocks, params);
    const shg_block *modes = &blocks[0], *x = &blocks[1];
    bool gelu = ((const shg_spectral_params *)params)->gelu;
    shg_waves plan;
    if (!SHG_THIS_ISA(shg_plan_waves)(device, &plan, x, modes, params,
                                      ROW_FLOATS / shg_pitch_of(x->shape[1])))
        return SHG_ERR_MEMORY;
    int shares = shg_shares_for(device, shg_waves_items(&plan),
                                shg_block_count(x) * plan.axes[SHG_LAST_AXIS].waves);

    float *amplitudes = NULL;
    shg_carver carver = {0};
    carve_all(&carver, &plan, gelu, shares, &amplitudes);
    shg_buffer *memory = shg_device_allocate(device, (size_t)carver.used);
    if (!memory) return SHG_ERR_MEMORY;
    worker *workers = carve_all(&(shg_carver){memory->data, 0}, &plan, gelu, shares, &amplitudes);

#pragma omp parallel num_threads(device->threads) if (shares > 1)
    {
#pragma omp for schedule(static)
        for (int share = 0; share < shares; share++)
            project_share(&workers[share], x->data, amplitudes, share, shares);
#pragma omp for schedule(static)
        for (int share = 0; share < shares; share++) add_spills(workers, amplitudes, share, shares);
#pragma omp for schedule(static) nowait
        for (int share = 0; share < shares; share++) SHG_THIS_ISA(shg_amplitudes_to_modes)
        (&plan, modes->data, amplitudes, workers[share].scratch, share, shares);
    }
    shg_device_free(device, memory);
    return SHG_OK;
}
