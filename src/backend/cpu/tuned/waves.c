#include "backend/cpu/tuned/waves.h"

#include <math.h>
#include <stdlib.h>

typedef struct {
    int64_t size, offset, points, slots, last, inverse;
} axis_key;

static void drop_tables(void *tables) {
    free(tables);
}

/* The angle of frequency `f` at half of `twice` points along an axis of `size`. */
static double angle_of(int64_t f, int64_t twice, int64_t size) {
    return M_PI * (double)(f * twice % (2 * size)) / (double)size;
}

static float *make_tables(const axis_key *key, const shg_wave_axis *axis) {
    float *tables = malloc((size_t)(axis->pairs * axis->waves + 2 * axis->slots) * sizeof *tables),
          *next = tables;
    if (!tables) return NULL;
    for (int64_t p = 0; p < axis->pairs; p++, next += axis->waves)
        for (int64_t f = 0; f < axis->frequencies; f++) {
            double angle = angle_of(f, 2 * p - (axis->points - 1), key->size);
            next[f] = (float)cos(angle);
            if (f > 0) next[axis->frequencies - 1 + f] = (float)sin(angle);
        }
    for (int64_t k = 0; k < axis->slots; k++) {
        int64_t f = shg_mode_frequency(k, axis->slots, key->last);
        double weight = shg_mode_weight(f, key->size, key->last, key->inverse);
        double angle = angle_of(f, 2 * key->offset + axis->points - 1, key->size);
        *next++ = (float)(weight * cos(angle));
        *next++ = (float)(-weight * sin(angle));
    }
    return tables;
}

static bool plan_axis(shg_device *device, shg_wave_axis *axis, const axis_key *key) {
    *axis =
        (shg_wave_axis){.points = key->points, .pairs = (key->points + 1) / 2, .slots = key->slots};
    if (key->slots == 0) return true;
    axis->frequencies = shg_min_i64(key->last ? key->slots - 1 : key->slots / 2, key->size / 2) + 1;
    axis->waves = 2 * axis->frequencies - 1;
    float *tables = shg_cache_find(&device->plans, drop_tables, key, sizeof *key);
    if (!tables) {
        tables = make_tables(key, axis);
        if (!tables || !shg_cache_add(&device->plans, drop_tables, key, sizeof *key, tables)) {
            shg_device_fail(device, SHG_ERR_MEMORY, "out of memory for a table of sines");
            return false;
        }
    }
    axis->basis = tables;
    axis->phases = tables + axis->pairs * axis->waves;
    return true;
}

/* About `most` pairs, so that groups are equal, and a whole number of the products' tiles. */
static int64_t even_group(int64_t pairs, int64_t most) {
    return shg_min_i64(
        pairs, shg_round_up(shg_ceil_div(pairs, shg_ceil_div(pairs, shg_max_i64(most, 6))), 3));
}

bool SHG_THIS_ISA(shg_plan_waves)(shg_device *device, shg_waves *plan, const shg_block *field,
                                  const shg_block *modes, const shg_spectral_params *params,
                                  int64_t row_group) {
    enum { GROUP_FLOATS = 1 << 15, LARGEST_GROUP = 24 };
    bool flat = modes->ndim == 0;
    *plan = (shg_waves){.first = flat ? SHG_LAST_AXIS : SHG_MAX_GRID + 2 - field->ndim,
                        .samples = flat ? 1 : field->shape[0],
                        .channels = field->shape[1],
                        .sample_points = 1,
                        .sample_amplitudes = field->shape[1]};
    for (int a = SHG_LAST_AXIS; a >= 0; a--) {
        int d = a - plan->first + 2;
        axis_key key = {.size = 1, .points = 1, .slots = !flat};
        if (d >= 2 && flat)
            key.points = field->shape[0] * shg_field_points(field);
        else if (d >= 2)
            key = (axis_key){params->grid[d - 2], field->offset[d],   field->shape[d],
                             modes->shape[d],     a == SHG_LAST_AXIS, params->inverse};
        shg_wave_axis *axis = &plan->axes[a];
        if (!plan_axis(device, axis, &key)) return false;
        axis->inner_points = plan->sample_points;
        axis->inner_amplitudes = plan->sample_amplitudes;
        int64_t fit = shg_min_i64(LARGEST_GROUP, GROUP_FLOATS / (1 + axis->inner_amplitudes));
        axis->group = even_group(axis->pairs, a == SHG_LAST_AXIS ? row_group : fit);
        plan->sample_points *= axis->points;
        plan->sample_amplitudes *= axis->waves;
    }
    return true;
}

typedef struct {
    float re, im;
} factor;

static factor times(factor a, factor b) {
    return (factor){a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re};
}

/* A row of modes, along the last axis, is the sum of up to four rows of amplitudes: a cosine and a
 * sine on each outer axis. It has no terms if the grid lacks it. */
typedef struct {
    int terms;
    int64_t at[4];
    factor by[4];
} recipe;

static recipe recipe_of(const shg_waves *plan, const int64_t *slots) {
    recipe made = {1, {0}, {{1, 0}}};
    for (int a = 0; a < SHG_LAST_AXIS; a++) {
        const shg_wave_axis *axis = &plan->axes[a];
        int64_t f = shg_mode_frequency(slots[a], axis->slots, false);
        factor phase = {axis->phases[2 * slots[a]], axis->phases[2 * slots[a] + 1]};
        if (phase.re == 0 && phase.im == 0) return (recipe){0};
        int before = made.terms;
        for (int t = 0; t < before; t++) {
            made.at[t] += llabs(f) * axis->inner_amplitudes;
            made.by[t] = times(made.by[t], phase);
            if (f == 0) continue;
            made.at[made.terms] = made.at[t] + (axis->frequencies - 1) * axis->inner_amplitudes;
            made.by[made.terms++] = times(made.by[t], (factor){0, f > 0 ? -1 : 1});
        }
    }
    return made;
}

/* to[c][r] = from[r][c] */
static void transpose(float *to, int64_t to_pitch, const float *from, int64_t from_pitch,
                      int64_t rows, int64_t columns) {
#if SHG_LANES >= 8
    for (int64_t column = 0; rows >= 4 && columns >= 4 && column < columns; column += 4)
        for (int64_t row = 0; row < rows;
             row += 4) { /* the last squares overlap their neighbours */
            int64_t r = shg_min_i64(row, rows - 4), c = shg_min_i64(column, columns - 4);
            __m128 v[4];
            for (int i = 0; i < 4; i++) v[i] = _mm_loadu_ps(from + (r + i) * from_pitch + c);
            _MM_TRANSPOSE4_PS(v[0], v[1], v[2], v[3]);
            for (int i = 0; i < 4; i++) _mm_storeu_ps(to + (c + i) * to_pitch + r, v[i]);
        }
    if (rows >= 4 && columns >= 4) return;
#endif
    for (int64_t c = 0; c < columns; c++)
        for (int64_t r = 0; r < rows; r++) to[c * to_pitch + r] = from[r * from_pitch + c];
}

/* The real and imaginary parts of one row of amplitudes' sum, at `at`. */
SHG_INLINE void sum_terms(shg_vec *parts, const recipe *r, int terms, const float *at) {
    parts[0] = parts[1] = shg_splat(0);
    for (int t = 0; t < terms; t++) {
        shg_vec amplitude = shg_vload(at + r->at[t]);
        parts[0] += r->by[t].re * amplitude;
        parts[1] += r->by[t].im * amplitude;
    }
}

/* `parts` is scratch for a row of modes as (frequency, real or imaginary, channel). */
SHG_INLINE void mode_row(const shg_waves *plan, float *parts, const float *amplitudes, recipe r,
                         int terms) {
    const shg_wave_axis *last = &plan->axes[SHG_LAST_AXIS];
    int64_t channels = plan->channels, pitch = shg_pitch_of(channels), count = last->frequencies;
    for (int64_t f = 0; f < count; f++) {
        factor phase = {last->phases[2 * f], last->phases[2 * f + 1]};
        for (int64_t c = 0; c < channels; c += SHG_LANES) {
            shg_vec cosine[2], sine[2];
            sum_terms(cosine, &r, terms, amplitudes + f * channels + c);
            sum_terms(sine, &r, f > 0 ? terms : 0, amplitudes + (count - 1 + f) * channels + c);
            shg_vec re = cosine[0] + sine[1], im = cosine[1] - sine[0];
            shg_vstore(parts + 2 * f * pitch + c, re * phase.re - im * phase.im);
            shg_vstore(parts + (2 * f + 1) * pitch + c, im * phase.re + re * phase.im);
        }
    }
}

SHG_INLINE void put(float *to, shg_vec value, int64_t left, bool add) {
    if (add) value += shg_vload_part(to, (int)shg_min_i64(left, SHG_LANES));
    if (left >= SHG_LANES)
        shg_vstore(to, value);
    else
        shg_put_part(to, value, (int)left);
}

/* The adjoint of mode_row(). */
SHG_INLINE void amplitude_rows(const shg_waves *plan, float *amplitudes, const float *parts,
                               recipe r, int terms, bool add) {
    const shg_wave_axis *last = &plan->axes[SHG_LAST_AXIS];
    int64_t channels = plan->channels, pitch = shg_pitch_of(channels), count = last->frequencies;
    for (int64_t f = 0; f < count; f++) {
        factor phase = {last->phases[2 * f], last->phases[2 * f + 1]};
        for (int64_t c = 0; c < channels; c += SHG_LANES) {
            shg_vec x = shg_vload(parts + 2 * f * pitch + c),
                    y = shg_vload(parts + (2 * f + 1) * pitch + c);
            shg_vec re = x * phase.re + y * phase.im, im = y * phase.re - x * phase.im;
            for (int t = 0; t < terms; t++) {
                float *cosine = amplitudes + r.at[t] + f * channels + c;
                put(cosine, r.by[t].re * re + r.by[t].im * im, channels - c, add);
                if (f > 0)
                    put(cosine + (count - 1) * channels, r.by[t].im * re - r.by[t].re * im,
                        channels - c, add);
            }
        }
    }
}

static int64_t kept_floats(const shg_waves *plan) {
    return 2 * plan->axes[0].slots * plan->axes[1].slots * plan->axes[2].slots;
}

static int64_t mode_row_at(const shg_waves *plan, int64_t sample, const int64_t *slots) {
    return sample * plan->channels * kept_floats(plan) +
           2 * (slots[0] * plan->axes[1].slots + slots[1]) * plan->axes[2].slots;
}

void SHG_THIS_ISA(shg_amplitudes_to_modes)(const shg_waves *plan, float *modes,
                                           const float *amplitudes, float *scratch, int share,
                                           int shares) {
    int64_t inner = plan->axes[1].slots, rows = plan->axes[0].slots * inner,
            all = plan->samples * rows;
    memset(scratch, 0, (size_t)shg_waves_scratch(plan) * sizeof *scratch);
    for (int64_t row = shg_even_offset(all, shares, share);
         row < shg_even_offset(all, shares, share + 1); row++) {
        int64_t sample = row / rows, slots[] = {row % rows / inner, row % inner};
        recipe r = recipe_of(plan, slots);
        const float *from = amplitudes + sample * plan->sample_amplitudes;
        if (r.terms == 2)
            mode_row(plan, scratch, from, r, 2);
        else if (r.terms == 4)
            mode_row(plan, scratch, from, r, 4);
        else
            mode_row(plan, scratch, from, r, r.terms);
        transpose(modes + mode_row_at(plan, sample, slots), kept_floats(plan), scratch,
                  shg_pitch_of(plan->channels), 2 * plan->axes[SHG_LAST_AXIS].slots,
                  plan->channels);
    }
}

/* The slot of frequency `size` or its negative, or -1 if that is not kept or is a second zero. */
static int64_t slot_of(const shg_wave_axis *axis, int64_t size, bool negative) {
    if (negative) return size > 0 ? axis->slots - size : -1;
    return size < (axis->slots + 1) / 2 ? size : -1;
}

/* The rows of modes whose frequencies differ only in sign feed the same amplitudes, so one thread
 * takes them all. */
void SHG_THIS_ISA(shg_modes_to_amplitudes)(const shg_waves *plan, float *amplitudes,
                                           const float *modes, float *scratch, int share,
                                           int shares) {
    int64_t inner = plan->axes[1].frequencies, rows = plan->axes[0].frequencies * inner,
            all = plan->samples * rows;
    memset(scratch, 0, (size_t)shg_waves_scratch(plan) * sizeof *scratch);
    for (int64_t row = shg_even_offset(all, shares, share);
         row < shg_even_offset(all, shares, share + 1); row++) {
        int64_t sample = row / rows;
        bool first = true;
        for (int signs = 0; signs < 4; signs++) {
            int64_t slots[] = {slot_of(&plan->axes[0], row % rows / inner, signs & 2),
                               slot_of(&plan->axes[1], row % inner, signs & 1)};
            if (slots[0] < 0 || slots[1] < 0) continue;
            recipe r = recipe_of(plan, slots);
            if (r.terms == 0) continue;
            transpose(scratch, shg_pitch_of(plan->channels),
                      modes + mode_row_at(plan, sample, slots), kept_floats(plan), plan->channels,
                      2 * plan->axes[SHG_LAST_AXIS].frequencies);
            float *to = amplitudes + sample * plan->sample_amplitudes;
            if (r.terms == 2)
                amplitude_rows(plan, to, scratch, r, 2, !first);
            else if (r.terms == 4)
                amplitude_rows(plan, to, scratch, r, 4, !first);
            else
                amplitude_rows(plan, to, scratch, r, 1, !first);
            first = false;
        }
    }
}
