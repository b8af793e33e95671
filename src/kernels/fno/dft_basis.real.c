#include "kernels/fno/dft_basis.h"

#include <math.h>
#include <stdlib.h>

#include "kernels/cpu/parallel.h"

typedef struct {
    int64_t size, offset, points, slots, last, inverse, dtype;
} axis_key;

static void drop_tables(void *tables) {
    free(tables);
}

/* The angle of frequency `f` at half of `twice` points along an axis of `size`. */
static double angle_of(int64_t f, int64_t twice, int64_t size) {
    return M_PI * (double)(f * twice % (2 * size)) / (double)size;
}

static shg_real_t *make_tables(const axis_key *key, const shg_dft_axis *axis) {
    shg_real_t *tables = malloc((size_t)(axis->pairs * axis->basis_size + 2 * axis->slots) *
                                sizeof *tables),
               *next = tables;
    if (!tables) return NULL;
    for (int64_t p = 0; p < axis->pairs; p++, next += axis->basis_size)
        for (int64_t f = 0; f < axis->frequencies; f++) {
            double angle = angle_of(f, 2 * p - (axis->points - 1), key->size);
            next[f] = (shg_real_t)cos(angle);
            if (f > 0) next[axis->frequencies - 1 + f] = (shg_real_t)sin(angle);
        }
    for (int64_t k = 0; k < axis->slots; k++) {
        int64_t f = shg_mode_frequency(k, axis->slots, key->last);
        double weight = shg_mode_weight(f, key->size, key->last, key->inverse);
        double angle = angle_of(f, 2 * key->offset + axis->points - 1, key->size);
        *next++ = (shg_real_t)(weight * cos(angle));
        *next++ = (shg_real_t)(-weight * sin(angle));
    }
    return tables;
}

static bool plan_axis(shg_device *device, shg_dft_axis *axis, const axis_key *key) {
    *axis =
        (shg_dft_axis){.points = key->points, .pairs = (key->points + 1) / 2, .slots = key->slots};
    if (key->slots == 0) return true;
    axis->frequencies = shg_min_i64(key->last ? key->slots - 1 : key->slots / 2, key->size / 2) + 1;
    axis->basis_size = 2 * axis->frequencies - 1;
    shg_real_t *tables = shg_cache_find(&device->plans, drop_tables, key, sizeof *key);
    if (!tables) {
        tables = make_tables(key, axis);
        if (!tables || !shg_cache_add(&device->plans, drop_tables, key, sizeof *key, tables)) {
            shg_device_fail(device, SHG_ERR_MEMORY, "out of memory for a table of sines");
            return false;
        }
    }
    axis->basis = tables;
    axis->phases = tables + axis->pairs * axis->basis_size;
    return true;
}

/* About `most` pairs, so that groups are equal, and a whole number of the products' tiles. */
static int64_t even_group(int64_t pairs, int64_t most) {
    if (pairs == 0) return 0;
    return shg_min_i64(pairs,
                       shg_round_up(shg_ceil_div(pairs, shg_ceil_div(pairs, shg_max_i64(most, 6))),
                                    SHG_REGISTERS / 16 * 3));
}

bool shg_plan_dft(shg_device *device, shg_dft_plan *plan, const shg_block *field,
                  const shg_block *modes, const shg_spectral_params *params, int64_t row_group) {
    enum { GROUP_REALS = (1 << 17) / SHG_REAL_BYTES, LARGEST_GROUP = 24 };
    bool flat = modes->ndim == 0 || shg_block_count(modes) == 0;
    *plan = (shg_dft_plan){.first = flat ? SHG_LAST_AXIS : SHG_MAX_GRID + 2 - field->ndim,
                           .samples = flat ? 1 : field->shape[0],
                           .channels = field->shape[1],
                           .sample_points = 1,
                           .sample_coefficients = field->shape[1]};
    for (int a = SHG_LAST_AXIS; a >= 0; a--) {
        int d = a - plan->first + 2;
        axis_key key = {.size = 1, .points = 1, .slots = !flat, .dtype = SHG_REAL_DTYPE};
        if (d >= 2 && flat)
            key.points = field->shape[0] * shg_field_points(field);
        else if (d >= 2)
            key =
                (axis_key){params->grid[d - 2], field->offset[d], field->shape[d], modes->shape[d],
                           a == SHG_LAST_AXIS,  params->inverse,  SHG_REAL_DTYPE};
        shg_dft_axis *axis = &plan->axes[a];
        if (!plan_axis(device, axis, &key)) return false;
        axis->inner_points = plan->sample_points;
        axis->inner_coefficients = plan->sample_coefficients;
        int64_t fit = shg_min_i64(LARGEST_GROUP, GROUP_REALS / (1 + axis->inner_coefficients));
        axis->group = even_group(axis->pairs, a == SHG_LAST_AXIS ? row_group : fit);
        plan->sample_points *= axis->points;
        plan->sample_coefficients *= axis->basis_size;
    }
    return true;
}

typedef struct {
    shg_real_t re, im;
} factor;

static factor times(factor a, factor b) {
    return (factor){a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re};
}

/* A row of modes, along the last axis, is the sum of up to four rows of coefficients: a cosine and
 * a sine on each outer axis. It has no terms if the grid lacks it. */
typedef struct {
    int terms;
    int64_t at[4];
    factor by[4];
} combination;

static combination combination_of(const shg_dft_plan *plan, const int64_t *slots) {
    combination made = {1, {0}, {{1, 0}}};
    for (int a = 0; a < SHG_LAST_AXIS; a++) {
        const shg_dft_axis *axis = &plan->axes[a];
        int64_t f = shg_mode_frequency(slots[a], axis->slots, false);
        factor phase = {axis->phases[2 * slots[a]], axis->phases[2 * slots[a] + 1]};
        if (phase.re == 0 && phase.im == 0) return (combination){0};
        int before = made.terms;
        for (int t = 0; t < before; t++) {
            made.at[t] += llabs(f) * axis->inner_coefficients;
            made.by[t] = times(made.by[t], phase);
            if (f == 0) continue;
            made.at[made.terms] = made.at[t] + (axis->frequencies - 1) * axis->inner_coefficients;
            made.by[made.terms++] = times(made.by[t], (factor){0, f > 0 ? -1 : 1});
        }
    }
    return made;
}

/* Copies between (channels, reals) of modes and (reals, channels) of parts. It follows a few
 * channels at a time, as they lie far apart. The last tiles overlap their neighbours. */
SHG_INLINE void transpose(shg_real_t *to, const shg_real_t *from, int64_t channel_step,
                          int64_t channels, int64_t reals, bool to_modes) {
    int64_t pitch = shg_padded(channels);
    int64_t across = to_modes ? 4 : 8, along = to_modes ? 8 : 4;
    if (channels >= across && reals >= along) {
        for (int64_t channel = 0; channel < channels; channel += across)
            for (int64_t first = 0; first < reals; first += along) {
                int64_t c = shg_min_i64(channel, channels - across),
                        i = shg_min_i64(first, reals - along);
                if (to_modes)
                    shg_transpose_8x4(to + c * channel_step + i, channel_step, from + i * pitch + c,
                                      pitch);
                else
                    shg_transpose_8x4(to + i * pitch + c, pitch, from + c * channel_step + i,
                                      channel_step);
            }
        return;
    }
    for (int64_t c = 0; c < channels; c++)
        for (int64_t i = 0; i < reals; i++)
            to[to_modes ? c * channel_step + i : i * pitch + c] =
                from[to_modes ? i * pitch + c : c * channel_step + i];
}

/* The real and imaginary parts of one row of coefficients' sum, at `at`. */
SHG_INLINE void sum_terms(shg_vec *parts, const combination *r, int terms, const shg_real_t *at) {
    parts[0] = parts[1] = shg_splat(0);
    for (int t = 0; t < terms; t++) {
        shg_vec coefficient = shg_vload(at + r->at[t]);
        parts[0] += r->by[t].re * coefficient;
        parts[1] += r->by[t].im * coefficient;
    }
}

/* `parts` is scratch for a row of modes as (frequency, real or imaginary, channel). */
SHG_INLINE void mode_row(const shg_dft_plan *plan, shg_real_t *parts,
                         const shg_real_t *coefficients, combination r, int terms) {
    const shg_dft_axis *last = &plan->axes[SHG_LAST_AXIS];
    int64_t channels = plan->channels, pitch = shg_padded(channels), count = last->frequencies;
    for (int64_t f = 0; f < count; f++) {
        factor phase = {last->phases[2 * f], last->phases[2 * f + 1]};
        for (int64_t c = 0; c < channels; c += SHG_LANES) {
            shg_vec cosine[2], sine[2];
            sum_terms(cosine, &r, terms, coefficients + f * channels + c);
            sum_terms(sine, &r, f > 0 ? terms : 0, coefficients + (count - 1 + f) * channels + c);
            shg_vec re = cosine[0] + sine[1], im = cosine[1] - sine[0];
            shg_vstore(parts + 2 * f * pitch + c, re * phase.re - im * phase.im);
            shg_vstore(parts + (2 * f + 1) * pitch + c, im * phase.re + re * phase.im);
        }
    }
}

SHG_INLINE void put(shg_real_t *to, shg_vec value, int64_t left, bool add) {
    if (add) value += shg_vload_part(to, shg_lanes_of(left));
    if (left >= SHG_LANES)
        shg_vstore(to, value);
    else
        shg_vstore_part(to, value, (int)left);
}

/* The adjoint of mode_row(). */
SHG_INLINE void coefficient_rows(const shg_dft_plan *plan, shg_real_t *coefficients,
                                 const shg_real_t *parts, combination r, int terms, bool add) {
    const shg_dft_axis *last = &plan->axes[SHG_LAST_AXIS];
    int64_t channels = plan->channels, pitch = shg_padded(channels), count = last->frequencies;
    for (int64_t f = 0; f < count; f++) {
        factor phase = {last->phases[2 * f], last->phases[2 * f + 1]};
        for (int64_t c = 0; c < channels; c += SHG_LANES) {
            shg_vec x = shg_vload(parts + 2 * f * pitch + c),
                    y = shg_vload(parts + (2 * f + 1) * pitch + c);
            shg_vec re = x * phase.re + y * phase.im, im = y * phase.re - x * phase.im;
            for (int t = 0; t < terms; t++) {
                shg_real_t *cosine = coefficients + r.at[t] + f * channels + c;
                put(cosine, r.by[t].re * re + r.by[t].im * im, channels - c, add);
                if (f > 0)
                    put(cosine + (count - 1) * channels, r.by[t].im * re - r.by[t].re * im,
                        channels - c, add);
            }
        }
    }
}

static int64_t kept_reals(const shg_dft_plan *plan) {
    return 2 * plan->axes[0].slots * plan->axes[1].slots * plan->axes[2].slots;
}

/* Rows of modes, which lie side by side in each channel of a sample. */
typedef struct {
    int64_t sample, outer, first, count; /* `outer` is the slot on axis 0, and `first` on axis 1 */
} run;

static int64_t run_start(const shg_dft_plan *plan, run rows) {
    return rows.sample * plan->channels * kept_reals(plan) +
           2 * (rows.outer * plan->axes[1].slots + rows.first) * plan->axes[2].slots;
}

static void run_to_modes(const shg_dft_plan *plan, shg_real_t *modes,
                         const shg_real_t *coefficients, shg_real_t *parts, run rows) {
    int64_t reals = 2 * plan->axes[SHG_LAST_AXIS].slots;
    coefficients += rows.sample * plan->sample_coefficients;
    for (int64_t i = 0; i < rows.count; i++) {
        combination r = combination_of(plan, (int64_t[]){rows.outer, rows.first + i});
        shg_real_t *row = parts + i * reals * shg_padded(plan->channels);
        if (r.terms == 2)
            mode_row(plan, row, coefficients, r, 2);
        else if (r.terms == 4)
            mode_row(plan, row, coefficients, r, 4);
        else
            mode_row(plan, row, coefficients, r, r.terms);
    }
    transpose(modes + run_start(plan, rows), parts, kept_reals(plan), plan->channels,
              rows.count * reals, true);
}

/* The next run before row `end`, where rows number `outers` by `inners` in each sample. */
static run next_run(const shg_dft_plan *plan, int64_t row, int64_t end, int64_t outers,
                    int64_t inners) {
    int64_t count = shg_min_i64(shg_min_i64(shg_dft_run(plan), end - row), inners - row % inners);
    return (run){row / inners / outers, row / inners % outers, row % inners, count};
}

typedef struct {
    const shg_dft_plan *plan;
    shg_real_t *to;
    const shg_real_t *from;
    shg_real_t *scratch;
} conversion;

static shg_real_t *own_scratch(const conversion *job, int thread) {
    int64_t count = shg_dft_scratch(job->plan);
    return memset(job->scratch + thread * count, 0, (size_t)count * sizeof *job->scratch);
}

static void rows_to_modes(int64_t row, int64_t end, int thread, const void *arg) {
    const conversion *job = arg;
    const shg_dft_plan *plan = job->plan;
    shg_real_t *scratch = own_scratch(job, thread);
    while (row < end) {
        run rows = next_run(plan, row, end, plan->axes[0].slots, plan->axes[1].slots);
        run_to_modes(plan, job->to, job->from, scratch, rows);
        row += rows.count;
    }
}

void shg_coefficients_to_modes(const shg_dft_plan *plan, shg_real_t *modes,
                               const shg_real_t *coefficients, shg_real_t *scratch, int threads) {
    shg_parallel_for(threads, plan->samples * plan->axes[0].slots * plan->axes[1].slots,
                     rows_to_modes, &(conversion){plan, modes, coefficients, scratch});
}

/* Whether the frequency in `slot` comes after its opposite, which is both kept and on the grid. */
static bool follows_opposite(const shg_dft_axis *axis, int64_t slot) {
    int64_t f = shg_mode_frequency(slot, axis->slots, false);
    return f < 0 && -f != slot && (axis->phases[-2 * f] != 0 || axis->phases[1 - 2 * f] != 0);
}

static void run_to_coefficients(const shg_dft_plan *plan, shg_real_t *coefficients,
                                const shg_real_t *modes, shg_real_t *parts, run rows) {
    int64_t reals = 2 * plan->axes[SHG_LAST_AXIS].slots;
    if (rows.count <= 0) return;
    transpose(parts, modes + run_start(plan, rows), kept_reals(plan), plan->channels,
              rows.count * reals, false);
    coefficients += rows.sample * plan->sample_coefficients;
    for (int64_t i = 0; i < rows.count; i++) {
        combination r = combination_of(plan, (int64_t[]){rows.outer, rows.first + i});
        const shg_real_t *row = parts + i * reals * shg_padded(plan->channels);
        bool add = follows_opposite(&plan->axes[0], rows.outer) ||
                   follows_opposite(&plan->axes[1], rows.first + i);
        if (r.terms == 1)
            coefficient_rows(plan, coefficients, row, r, 1, add);
        else if (r.terms == 2)
            coefficient_rows(plan, coefficients, row, r, 2, add);
        else if (r.terms == 4)
            coefficient_rows(plan, coefficients, row, r, 4, add);
    }
}

/* Rows whose frequencies differ only in sign feed the same coefficients, so one thread takes them
 * all, the positive ones first. */
static void rows_to_coefficients(int64_t row, int64_t end, int thread, const void *arg) {
    const conversion *job = arg;
    const shg_dft_plan *plan = job->plan;
    const shg_dft_axis *outer = &plan->axes[0], *inner = &plan->axes[1];
    shg_real_t *scratch = own_scratch(job, thread);
    while (row < end) {
        run sizes = next_run(plan, row, end, outer->frequencies, inner->frequencies), up = sizes,
            down = sizes;
        int64_t stop = sizes.first + sizes.count;
        up.count = shg_min_i64(stop, (inner->slots + 1) / 2) - sizes.first;
        down.first = inner->slots - stop + 1;
        down.count = sizes.count - (sizes.first == 0);
        for (int negative = 0; negative < 2; negative++) {
            if (negative ? sizes.outer == 0 : sizes.outer >= (outer->slots + 1) / 2) continue;
            up.outer = down.outer = negative ? outer->slots - sizes.outer : sizes.outer;
            run_to_coefficients(plan, job->to, job->from, scratch, up);
            run_to_coefficients(plan, job->to, job->from, scratch, down);
        }
        row += sizes.count;
    }
}

void shg_modes_to_coefficients(const shg_dft_plan *plan, shg_real_t *coefficients,
                               const shg_real_t *modes, shg_real_t *scratch, int threads) {
    shg_parallel_for(threads, plan->samples * plan->axes[0].frequencies * plan->axes[1].frequencies,
                     rows_to_coefficients, &(conversion){plan, coefficients, modes, scratch});
}
