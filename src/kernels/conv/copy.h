/* Moves tiles between arrays and dense buffers. A buffer gives each cell `pitch` numbers, channels
 * first, and has a vector to spare at its end. Part of engine.h. */
#ifndef SHG_KERNELS_CONV_COPY_H
#define SHG_KERNELS_CONV_COPY_H

#include "kernels/conv/tiles.h"

SHG_INLINE vec load(const real *from) {
    vec v;
    memcpy(&v, from, sizeof v);
    return v;
}

SHG_INLINE void store(real *to, vec v) {
    memcpy(to, &v, sizeof v);
}

SHG_INLINE void clear_run(real *to, int64_t count) {
    if (count > 0) memset(to, 0, (size_t)count * sizeof(real));
}

/* It writes zeros on to the end of a vector. */
SHG_INLINE void copy_run(real *to, const real *from, int64_t count) {
    int64_t i = 0;
    for (; i + LANES <= count; i += LANES) {
        vec v = load(from + i);
        __asm__("" ::: "memory"); /* or the loop becomes a call, which short runs cannot repay */
        store(to + i, v);
    }
    if (i < count) store(to + i, load_part(from + i, (int)(count - i)));
}

SHG_INLINE void load_cells(real *to, int64_t pitch, const real *from, int64_t step, int64_t cells,
                           const shg_conv_array *array) {
    int64_t channels = array->size[1], channel_step = channels == 1 ? 1 : array->step[1];
    if (channel_step == 1 && step == channels && pitch == channels)
        copy_run(to, from, cells * channels);
    else if (channel_step == 1)
        for (int64_t i = 0; i < cells; i++) copy_run(to + i * pitch, from + i * step, channels);
    else
        for (int64_t c = 0; c < channels; c++)
            for (int64_t i = 0; i < cells; i++)
                to[i * pitch + c] = from[i * step + c * channel_step];
}

static void load_tile(real *to, int64_t pitch, const shg_conv_array *array,
                      const shg_tile_part *part) {
    int64_t low[SHG_TILE_AXES], high[SHG_TILE_AXES], step[SHG_TILE_AXES], start = 0;
    bool empty = array->size[1] == 0;
    for (int a = 0; a < SHG_TILE_AXES; a++) {
        int d = shg_tile_dim(a);
        low[a] = shg_max_i64(0, -shg_floor_div(part->first[a], part->step[a]));
        high[a] = shg_min_i64(part->used[a],
                              -shg_floor_div(part->first[a] - array->size[d], part->step[a]));
        step[a] = part->step[a] * array->step[d];
        start += part->first[a] * array->step[d];
        empty |= low[a] >= high[a];
    }
    int64_t row = part->cells[3] * pitch;
    for (int64_t i = 0; i < part->cells[0]; i++)
        for (int64_t j = 0; j < part->cells[1]; j++)
            for (int64_t k = 0; k < part->cells[2]; k++, to += row) {
                if (empty || j < low[1] || j >= high[1] || k < low[2] || k >= high[2]) {
                    clear_run(to, row);
                    continue;
                }
                int64_t at = start + i * step[0] + j * step[1] + k * step[2] + low[3] * step[3];
                clear_run(to, low[3] * pitch);
                load_cells(to + low[3] * pitch, pitch, (const real *)array->data + at, step[3],
                           high[3] - low[3], array);
                clear_run(to + high[3] * pitch, row - high[3] * pitch);
            }
}

/* Fills each row of `to` with one number. */
static void repeat_across(real *to, int64_t pitch, const real *from, int64_t step, int64_t rows) {
    for (int64_t i = 0; i < rows; i++)
        for (int64_t n = 0; n < pitch; n += LANES)
            store(to + i * pitch + n, from[i * step] - (vec){0});
}

/* Sums the first `width` numbers in each row of `from`. */
static void sum_across(real *to, int64_t step, const real *from, int64_t pitch, int64_t rows,
                       int64_t width) {
    typedef real narrow __attribute__((vector_size(16)));
    int64_t last = (width - 1) / LANES * LANES;
    for (int64_t i = 0; i < rows; i++, from += pitch) {
        union {
            vec all;
            narrow parts[sizeof(vec) / sizeof(narrow)];
        } sum = {load_part(from + last, (int)(width - last))};
        for (int64_t n = 0; n < last; n += LANES) sum.all += load(from + n);
        narrow v = sum.parts[0];
        for (int k = 1; k < SHG_LENGTH(sum.parts); k++) v += sum.parts[k];
        real total = v[0];
        for (int k = 1; k < (int)(sizeof v / sizeof total); k++) total += v[k];
        to[i * step] = total;
    }
}

/* Zero in each lane that is finite. */
SHG_INLINE shg_ivec unless_finite(vec v) {
    return (shg_ivec)(v * 0 != 0);
}

SHG_INLINE bool all_zero(shg_ivec v) {
    int32_t any = 0;
    for (int i = 0; i < SHG_LANES; i++) any |= v[i];
    return any == 0;
}

SHG_INLINE void store_lanes(real *to, vec v, int64_t count) {
    if (count >= LANES)
        store(to, v);
    else
        store_part(to, v, (int)count);
}

SHG_INLINE shg_ivec store_cells(const shg_conv_problem *p, int64_t at, int64_t step, int64_t cells,
                                const real *from, int64_t pitch, const real *bias, bool with_gelu) {
    real *y = p->y.data, *before_gelu = p->before_gelu;
    int64_t channels = p->y.size[1];
    bool one_run = pitch == 1 && step == 1; /* a single channel: lanes can hold cells instead */
    if (one_run) {
        channels = cells;
        cells = 1;
    }
    shg_ivec bad = {0};
    for (int64_t c = 0; c < channels; c += LANES) {
        vec shift = one_run ? bias[0] - (vec){0} : load(bias + c);
        for (int64_t i = 0, to = at + c; i < cells; i++, to += step) {
            vec v = load(from + i * pitch + c) + shift;
            bad |= unless_finite(v);
            if (with_gelu && before_gelu) store_lanes(before_gelu + to, v, channels - c);
            store_lanes(y + to, with_gelu ? gelu(v) : v, channels - c);
        }
    }
    return bad;
}

/* Adds the bias, applies GELU and writes y. Returns whether the sums were all finite. */
static bool store_tile(const shg_conv_problem *p, const shg_tile_part *part, const real *from,
                       int64_t pitch, const real *bias) {
    int64_t step[SHG_TILE_AXES], start = 0;
    for (int a = 0; a < SHG_TILE_AXES; a++) {
        step[a] = part->step[a] * p->y.step[shg_tile_dim(a)];
        start += part->first[a] * p->y.step[shg_tile_dim(a)];
    }
    shg_ivec bad = {0};
    for (int64_t i = 0; i < part->used[0]; i++)
        for (int64_t j = 0; j < part->used[1]; j++)
            for (int64_t k = 0; k < part->used[2]; k++) {
                int64_t at = start + i * step[0] + j * step[1] + k * step[2];
                int64_t cell = ((i * part->cells[1] + j) * part->cells[2] + k) * part->cells[3];
                const real *row = from + cell * pitch;
                bad |= p->gelu
                           ? store_cells(p, at, step[3], part->used[3], row, pitch, bias, true)
                           : store_cells(p, at, step[3], part->used[3], row, pitch, bias, false);
            }
    return all_zero(bad);
}

#endif
