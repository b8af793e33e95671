/* A pass of a Fourier transform by FFTW. Threads copy a few lines at a time into a tile that stays
 * in cache. The copies absorb strides, alignment, padding and the scale, so FFTW sees only its best
 * case. */
#include "kernels/cpu/arena.h"
#include "kernels/cpu/parallel.h"
#include "kernels/cpu/simd.h"
#include "kernels/fft/cpu.h"
#include "kernels/fft/fftw_plans.h"

typedef shg_real_t real;
/* One complex value, and four. */
typedef real single
    __attribute__((vector_size(2 * sizeof(real)), aligned(sizeof(real)), may_alias));
typedef real quad __attribute__((vector_size(8 * sizeof(real)), aligned(sizeof(real)), may_alias));

/* Eight of the sixteen numbers of `u` and `v`, and four of their eight complex values. */
typedef shg_bits_t picks __attribute__((vector_size(sizeof(quad))));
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
enum { MAX_LINES = 16, COST = 8, CACHE_LINE = 64 };

typedef struct {
    const shg_fft_pass *pass;
    const shg_tile_plan *plan;
    shg_tile_shape shape;
    shg_fft_packing packing;
    int64_t pitch; /* in reals */
    real *memory;  /* two tiles for each thread */
} tiling;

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
    shg_fft_find_lines(side, first, count + ahead, lines);
    bool packed = inward ? job->packing.pack_in : job->packing.pack_out;
    real scale = inward ? 1 : job->packing.scale;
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

/* Turns the transform of a real line's pairs into the line's own half spectrum, or the reverse. */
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
        row[i] *= job->packing.ends;
        row[i + 1] = drop_imaginary ? 0 : row[i + 1] * job->packing.ends;
    }
}

/* Transforms the lines in tile `a`, and returns the tile that holds the result. */
static real *transform(const tiling *job, real *a, real *b) {
    const shg_fft_pass *pass = job->pass;
    int64_t pitch = job->pitch, end = job->shape.lines * pitch;
    for (int64_t at = 0; at < end && pass->half == SHG_HALF_IN; at += pitch)
        weigh_ends(job, a + at, pass->out.real);
    if (job->packing.pack_out) {
        for (int64_t at = 0; at < end; at += pitch) untangle(job, b + at, a + at);
        shg_run_tile(job->plan, a, b);
        return a;
    }
    shg_run_tile(job->plan, b, a);
    real *result = job->packing.pack_in ? a : b;
    for (int64_t at = 0; at < end && job->packing.pack_in; at += pitch)
        memcpy(b + at + pass->length, b + at, 2 * sizeof *b);
    for (int64_t at = 0; at < end && job->packing.pack_in; at += pitch)
        untangle(job, a + at, b + at);
    for (int64_t at = 0; at < end && pass->half == SHG_HALF_OUT && job->packing.ends != 1;
         at += pitch)
        weigh_ends(job, result + at, false);
    return result;
}

static void run_tiles(int64_t first, int64_t end, int thread, const void *arg) {
    const tiling *job = arg;
    const shg_fft_pass *pass = job->pass;
    const shg_fft_side *in = &pass->in;
    int64_t lines = job->shape.lines, size = lines * job->pitch;
    int64_t wanted = job->packing.pack_out ? pass->length / 2 + 1 : pass->length;
    real *a = job->memory + 2 * size * thread, *b = a + size;
    for (int64_t line = first * lines; line < end * lines; line += lines) {
        int count = (int)shg_min_i64(lines, pass->lines - line);
        if (count < lines || in->used < wanted || (in->real && !job->packing.pack_in))
            memset(a, 0, (size_t)size * sizeof *a);
        move_lines(job, line, count, a, true);
        move_lines(job, line, count, transform(job, a, b), false);
    }
}

shg_status shg_fftw_pass(shg_device *device, const shg_fft_pass *pass) {
    tiling job = {.pass = pass, .packing = shg_fft_packing_of(pass)};
    int64_t length = job.packing.length;
    int64_t pitch = (shg_ceil_div(length + 1, 8) | 1) * 8; /* spreads lines over the cache's sets */
    bool rows = pass->in.stride == 1 && pass->out.stride == 1;
    int64_t fitting = (rows ? ROWS_BYTES : COLUMNS_BYTES) / (2 * length * (int64_t)sizeof(real));
    int64_t lines = shg_min_i64(shg_min_i64(MAX_LINES, pass->lines), shg_max_i64(fitting, 1));
    job.shape = (shg_tile_shape){.length = length,
                                 .lines = lines,
                                 .pitch = pitch,
                                 .sign = pass->sign,
                                 .wide = sizeof(real) == sizeof(double),
                                 .turn = job.packing.turn};
    job.pitch = 2 * pitch;
    int64_t size = lines * job.pitch, tiles = shg_ceil_div(pass->lines, lines);
    int threads = shg_threads_for(device, (double)pass->lines * (double)length * COST);
    shg_arena arena = {.device = device};
    job.memory = SHG_ARENA_ARRAY(&arena, real, 2 * size * shg_min_i64(threads, tiles));
    if (job.memory) job.plan = shg_plan_tile(device, &job.shape, job.memory + size, job.memory);
    if (job.plan) shg_parallel_for(threads, tiles, run_tiles, &job);
    shg_arena_close(&arena);
    return job.plan ? SHG_OK : SHG_ERR_MEMORY;
}
