/* One pass of a Fourier transform, for a file that has defined SHG_REAL, and SHG_REAL_BITS as
 * the integer type of its size.
 *
 * Threads copy a few lines at a time into a tile that stays in cache, where FFTW transforms them.
 * The copies absorb strides, alignment, padding and the scale, so FFTW sees only its best case. A
 * real line of even length goes as half as many complex pairs, since FFTW vectorises only those. */
#ifndef SHG_KERNELS_FFT_TILES_H
#define SHG_KERNELS_FFT_TILES_H

#include <omp.h>

#include "kernels/cpu/simd.h"
#include "kernels/fft/fftw_plans.h"
#include "kernels/fft/kernel.h"

typedef SHG_REAL real;
/* One complex value, and four. */
typedef real single
    __attribute__((vector_size(2 * sizeof(real)), aligned(sizeof(real)), may_alias));
typedef real quad __attribute__((vector_size(8 * sizeof(real)), aligned(sizeof(real)), may_alias));

/* Eight of the sixteen numbers of `u` and `v`, and four of their eight complex values. */
typedef SHG_REAL_BITS picks __attribute__((vector_size(sizeof(quad))));
#ifdef __clang__
#define PICK(u, v, ...) __builtin_shufflevector(u, v, __VA_ARGS__)
#else
#define PICK(u, v, ...) __builtin_shuffle(u, v, (picks){__VA_ARGS__})
#endif
#define JOIN(u, v, a, b, c, d)                                                                     \
    PICK(u, v, 2 * (a), 2 * (a) + 1, 2 * (b), 2 * (b) + 1, 2 * (c), 2 * (c) + 1, 2 * (d),          \
         2 * (d) + 1)

/* A tile of contiguous lines fits the first cache. Strided ones need company more than that. */
enum { ROWS_BYTES = 4 << 10, COLUMNS_BYTES = 256 << 10 };
enum { MAX_LINES = 16, ELEMENTS_A_THREAD = 8192, CACHE_LINE = 64 };

typedef struct {
    const shg_fft_pass *pass;
    const shg_tile_plan *plan;
    shg_tile_shape shape;
    int64_t pitch;          /* in reals */
    bool pack_in, pack_out; /* that side is real, and goes as pairs */
    real scale;
    real ends; /* multiplies the half side's bins that are their own mirror images */
} tiling;

static void find_lines(const shg_fft_side *side, int64_t first, int count, real **lines) {
    const shg_block *starts = &side->starts;
    int last = starts->ndim - 1;
    for (int t = 0; t < count;) {
        int64_t rest = first + t, offset = 0;
        int64_t left = starts->shape[last] - (last ? rest % starts->shape[last] : rest);
        for (int d = last; d > 0; rest /= starts->shape[d--])
            offset += rest % starts->shape[d] * starts->strides[d];
        offset += rest * starts->strides[0];
        for (; t < count && left > 0; t++, left--, offset += starts->strides[last])
            lines[t] = (real *)starts->data + offset * (side->real ? 1 : 2);
    }
}

/* Four rows of four complex values become four columns. Steps count reals. */
SHG_INLINE void transpose(real *to, int64_t to_step, const real *from, int64_t from_step,
                          real scale) {
    quad a = *(const quad *)from, b = *(const quad *)(from + from_step);
    quad c = *(const quad *)(from + 2 * from_step), d = *(const quad *)(from + 3 * from_step);
    quad ab0 = JOIN(a, b, 0, 4, 2, 6), ab1 = JOIN(a, b, 1, 5, 3, 7);
    quad cd0 = JOIN(c, d, 0, 4, 2, 6), cd1 = JOIN(c, d, 1, 5, 3, 7);
    *(quad *)to = JOIN(ab0, cd0, 0, 1, 4, 5) * scale;
    *(quad *)(to + to_step) = JOIN(ab1, cd1, 0, 1, 4, 5) * scale;
    *(quad *)(to + 2 * to_step) = JOIN(ab0, cd0, 2, 3, 6, 7) * scale;
    *(quad *)(to + 3 * to_step) = JOIN(ab1, cd1, 2, 3, 6, 7) * scale;
}

/* Copies `width` reals at each of `count` places. Steps count reals. */
SHG_INLINE void copy_line(real *restrict to, int64_t to_step, const real *restrict from,
                          int64_t from_step, int width, int64_t count, real scale) {
    if (to_step == width && from_step == width) {
        int64_t i = 0;
        for (; i + 8 <= count * width; i += 8)
            *(quad *)(to + i) = *(const quad *)(from + i) * scale;
        for (int rest = (int)(count * width % 8); rest > 0; rest--, i++) to[i] = from[i] * scale;
        return;
    }
#pragma GCC unroll 4
    for (int64_t i = 0; i < count; i++) {
        if (width == 1)
            to[i * to_step] = from[i * from_step] * scale;
        else
            *(single *)(to + i * to_step) = *(const single *)(from + i * from_step) * scale;
    }
}

/* Copies elements [first, first + count) of one line to the tile, or back. */
SHG_INLINE void move_line(const shg_fft_side *side, bool packed, real *line, real *row,
                          int64_t first, int64_t count, bool inward, real scale) {
    int width = side->real ? 1 : 2;
    int64_t step = side->stride * width, row_step = packed ? 1 : 2;
    real *from = inward ? line + first * step : row + first * row_step;
    real *to = inward ? row + first * row_step : line + first * step;
    int64_t to_step = inward ? row_step : step, from_step = inward ? step : row_step;
    if (side->real)
        copy_line(to, to_step, from, from_step, 1, count, scale);
    else
        copy_line(to, to_step, from, from_step, 2, count, scale);
}

/* Copies lines to the tile, or back. Strided lines go abreast, to use whole cache lines, and those
 * of the next tile are fetched meanwhile, since the processor cannot foresee them. */
SHG_INLINE void move_lines(const tiling *job, int64_t first, int count, real *tile, bool inward) {
    const shg_fft_side *side = inward ? &job->pass->in : &job->pass->out;
    int ahead = (int)shg_min_i64(side->stride == 1 ? 0 : count, job->pass->lines - first - count);
    real *lines[2 * MAX_LINES];
    find_lines(side, first, count + ahead, lines);
    bool packed = inward ? job->pack_in : job->pack_out;
    real scale = inward ? 1 : job->scale;
    int64_t pitch = job->pitch, step = 2 * side->stride, done = 0;
    unsigned abreast = 0; /* a bit for each line that starts four neighbours */
    for (int t = 0; t + 4 <= count && !side->real && side->stride != 1; t++) {
        real **four = lines + t;
        if (four[1] - four[0] != 2 || four[2] - four[0] != 4 || four[3] - four[0] != 6) continue;
        abreast |= 1U << t;
        t += 3;
    }
    for (; abreast && done + 4 <= side->used; done += 4) {
        for (int t = count + ahead - 1; t >= count; t -= CACHE_LINE / (2 * (int)sizeof(real)))
            for (int i = 0; i < 4; i++) __builtin_prefetch(lines[t] + (done + i) * step, 0, 2);
        for (int t = 0; t < count; t++) {
            real *row = tile + t * pitch + 2 * done, *line = lines[t] + done * step;
            if (!(abreast >> t & 1)) {
                copy_line(inward ? row : line, inward ? 2 : step, inward ? line : row,
                          inward ? step : 2, 2, 4, scale);
                continue;
            }
            if (inward)
                transpose(row, pitch, line, step, scale);
            else
                transpose(line, step, row, pitch, scale);
            t += 3;
        }
    }
    for (int64_t run = side->stride == 1 ? side->used : 32; done < side->used; done += run)
        for (int t = 0; t < count; t++)
            move_line(side, packed, lines[t], tile + t * pitch, done,
                      shg_min_i64(run, side->used - done), inward, scale);
    int width = side->real ? 1 : 2;
    for (int64_t i = side->used; i < side->size && !inward; i++)
        for (int t = 0; t < count; t++)
            memset(lines[t] + i * side->stride * width, 0, (size_t)width * sizeof(real));
}

/* Turns the transform of a real line's pairs into the line's own half spectrum, or the reverse:
 * to[k] = a + b + t[k] (a - b), where a = from[k] and b = conj from[length - k]. */
static void untangle(const tiling *job, real *restrict to, const real *restrict from) {
    const real *cosines = job->plan->cosines, *sines = job->plan->sines;
    int64_t end = 2 * job->shape.length, i = 0;
    for (; i + 6 <= end; i += 8) {
        quad a = *(const quad *)(from + i), mirror = *(const quad *)(from + end - i - 6);
        quad b = JOIN(mirror, mirror, 3, 2, 1, 0) * (quad){1, -1, 1, -1, 1, -1, 1, -1};
        quad d = a - b;
        *(quad *)(to + i) = a + b + *(const quad *)(cosines + i) * d +
                            *(const quad *)(sines + i) * PICK(d, d, 1, 0, 3, 2, 5, 4, 7, 6);
    }
    for (; i <= end; i += 2) {
        real re = from[i] - from[end - i], im = from[i + 1] + from[end - i + 1];
        to[i] = from[i] + from[end - i] + cosines[i] * re + sines[i] * im;
        to[i + 1] = from[i + 1] - from[end - i + 1] + cosines[i] * im + sines[i + 1] * re;
    }
}

static void weigh_ends(const tiling *job, real *row, bool drop_imaginary) {
    int64_t length = job->pass->length;
    for (int64_t i = 0; i <= (length % 2 ? 0 : length); i += length) {
        row[i] *= job->ends;
        row[i + 1] = drop_imaginary ? 0 : row[i + 1] * job->ends;
    }
}

/* Transforms the lines in tile `a`, and returns the tile that holds the result. */
static real *transform(const tiling *job, real *a, real *b) {
    const shg_fft_pass *pass = job->pass;
    int64_t pitch = job->pitch, end = job->shape.lines * pitch;
    for (int64_t at = 0; at < end && pass->half == SHG_HALF_IN; at += pitch)
        weigh_ends(job, a + at, pass->out.real);
    if (job->pack_out) {
        for (int64_t at = 0; at < end; at += pitch) untangle(job, b + at, a + at);
        shg_run_tile(job->plan, a, b);
        return a;
    }
    shg_run_tile(job->plan, b, a);
    real *result = job->pack_in ? a : b;
    for (int64_t at = 0; at < end && job->pack_in; at += pitch)
        memcpy(b + at + pass->length, b + at, 2 * sizeof *b);
    for (int64_t at = 0; at < end && job->pack_in; at += pitch) untangle(job, a + at, b + at);
    for (int64_t at = 0; at < end && pass->half == SHG_HALF_OUT && job->ends != 1; at += pitch)
        weigh_ends(job, result + at, false);
    return result;
}

static void run_tile(const tiling *job, int64_t first, real *a, real *b) {
    const shg_fft_pass *pass = job->pass;
    const shg_fft_side *in = &pass->in;
    int count = (int)shg_min_i64(job->shape.lines, pass->lines - first);
    int64_t wanted = job->pack_out ? pass->length / 2 + 1 : pass->length;
    if (count < job->shape.lines || in->used < wanted || (in->real && !job->pack_in))
        memset(a, 0, (size_t)(job->shape.lines * job->pitch) * sizeof *a);
    move_lines(job, first, count, a, true);
    move_lines(job, first, count, transform(job, a, b), false);
}

static tiling choose_tiling(const shg_fft_pass *pass) {
    bool even = pass->length % 2 == 0;
    tiling job = {.pass = pass,
                  .pack_in = even && pass->in.real && pass->half == SHG_HALF_OUT,
                  .pack_out = even && pass->out.real && pass->half == SHG_HALF_IN};
    bool packed = job.pack_in || job.pack_out;
    int64_t length = packed ? pass->length / 2 : pass->length;
    int64_t pitch = (shg_ceil_div(length + 1, 8) | 1) * 8; /* spreads lines over the cache's sets */
    bool rows = pass->in.stride == 1 && pass->out.stride == 1;
    int64_t fitting = (rows ? ROWS_BYTES : COLUMNS_BYTES) / (2 * length * (int64_t)sizeof(real));
    int64_t lines = shg_min_i64(shg_min_i64(MAX_LINES, pass->lines), shg_max_i64(fitting, 1));
    job.shape = (shg_tile_shape){.length = length,
                                 .lines = lines,
                                 .pitch = pitch,
                                 .sign = pass->sign,
                                 .wide = sizeof(real) == sizeof(double),
                                 .turn = job.pack_out - job.pack_in};
    job.pitch = 2 * pitch;
    /* Untangling doubles its result, but on the way to real values not at the two ends. */
    job.scale = (real)(pass->scale * (pass->doubled ? 2 : 1) * (packed ? 0.5 : 1));
    job.ends = (real)((pass->doubled ? 0.5 : 1) * (job.pack_out ? 2 : 1));
    return job;
}

static shg_status run_pass(shg_device *device, const shg_fft_pass *pass) {
    tiling job = choose_tiling(pass);
    int64_t tile = job.shape.lines * job.pitch, tiles = shg_ceil_div(pass->lines, job.shape.lines);
    int64_t worthwhile = shg_ceil_div(pass->lines * pass->length, ELEMENTS_A_THREAD);
    int threads = (int)shg_min_i64(shg_min_i64(device->threads, tiles), worthwhile);
    shg_buffer *scratch = shg_device_allocate(device, (size_t)(2 * tile * threads) * sizeof(real));
    if (!scratch) return SHG_ERR_MEMORY;
    real *memory = scratch->data;
    job.plan = shg_plan_tile(device, &job.shape, memory + tile, memory);
    if (job.plan) {
#pragma omp parallel for num_threads(threads) schedule(static) if (threads > 1)
        for (int64_t i = 0; i < tiles; i++) {
            real *own = memory + 2 * tile * omp_get_thread_num();
            run_tile(&job, i * job.shape.lines, own, own + tile);
        }
    }
    shg_device_free(device, scratch);
    return job.plan ? SHG_OK : SHG_ERR_MEMORY;
}

#endif
