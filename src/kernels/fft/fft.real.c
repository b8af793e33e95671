/* The CPU's Fourier transform. A tile holds a line in each vector lane, with real and imaginary
 * parts in separate vectors. Lines that lie side by side load straight into it, and dense ones are
 * transposed in registers. FFTW takes the passes whose lines are too few or too long for a tile, or
 * whose length has a large prime factor. */
#include <inttypes.h>
#include <stdlib.h>

#include "kernels/cpu/arena.h"
#include "kernels/cpu/lanes.h"
#include "kernels/cpu/parallel.h"
#include "kernels/fft/butterflies.h"
#include "kernels/fft/cpu.h"

enum { MAX_TILE_BYTES = 256 << 10, COST = 4 };

typedef struct {
    butterflies fft;
    int32_t places[]; /* where each bin is left, and then the spare place after them */
} plan;

typedef struct {
    const shg_fft_pass *pass;
    shg_fft_packing packing;
    const plan *plan;
    int64_t run, tiles; /* no tile spans two runs of this many lines, and each has this many */
    cvec *memory;
} job;

/* The lines of one side of a tile. Spare entries repeat the last line. */
typedef struct {
    const shg_fft_side *side;
    shg_real_t *lines[SHG_LANES];
    int count;
    bool abreast;  /* the lines lie side by side */
    bool paired;   /* a line's numbers fill both parts of the tile's elements */
    int64_t ahead; /* the numbers from this tile to the next, most likely */
    const int32_t *places;
    shg_real_t scale;
} tile_side;

static tile_side side_of(const job *j, const shg_fft_side *side, int64_t first, int count) {
    const shg_block *starts = &side->starts;
    int last = starts->ndim - 1, width = side->real ? 1 : 2;
    tile_side s = {
        .side = side, .count = count, .ahead = starts->strides[last] * width * SHG_LANES};
    s.abreast = starts->strides[last] == 1 && j->run == starts->shape[last];
    shg_fft_find_lines(side, first, s.abreast && side->stride != 1 ? 1 : count, s.lines);
    for (int t = count; t < SHG_LANES; t++) s.lines[t] = s.lines[count - 1];
    return s;
}

/* The vector that holds number `i` of the lines: in order on the way in, and scattered on the way
 * out. */
SHG_INLINE shg_vec *vector_of(const tile_side *s, cvec *tile, int64_t i, bool paired, bool inward) {
    int64_t element = paired ? i >> 1 : i;
    cvec *at = tile + (inward ? element : s->places[element]);
    return paired && i & 1 ? &at->im : &at->re;
}

SHG_INLINE void prefetch(const tile_side *s, const shg_real_t *at) {
    __builtin_prefetch((const void *)((uintptr_t)at + (uintptr_t)s->ahead * sizeof *at), 0,
                       2); // NOLINT
}

/* Dense lines of at least a vector. The last square overlaps the one before. */
SHG_INLINE void move_rows(const tile_side *s, cvec *tile, int64_t numbers, bool paired,
                          bool inward) {
    for (int64_t done = 0; done < numbers; done += SHG_LANES) {
        int64_t first = shg_min_i64(done, numbers - SHG_LANES);
        if (paired) first &= ~(int64_t)1;
        shg_vec v[SHG_LANES];
        SHG_UNROLL_FULLY (i, SHG_LANES) {
            prefetch(s, s->lines[i] + first);
            v[i] = inward ? shg_vload(s->lines[i] + first)
                          : *vector_of(s, tile, first + i, paired, false) * s->scale;
        }
        shg_vtranspose(v);
        SHG_UNROLL_FULLY (i, SHG_LANES) {
            if (inward)
                *vector_of(s, tile, first + i, paired, true) = v[i];
            else if (i < s->count)
                shg_vstore(s->lines[i] + first, v[i]);
        }
    }
}

SHG_INLINE void move_abreast(const tile_side *s, cvec *tile, int count, bool inward) {
    const shg_fft_side side = *s->side;
    shg_real_t *at = s->lines[0], scale = s->scale;
    for (int64_t i = 0; side.real && i < side.used; i++, at += side.stride) {
        shg_vec *v = vector_of(s, tile, i, s->paired, inward);
        prefetch(s, at);
        if (inward)
            *v = shg_vload_lanes(at, count);
        else
            shg_vstore_lanes(at, *v * scale, count);
    }
    int low = shg_lanes_of(2 * count), high = 2 * count - low;
    for (int64_t i = 0; !side.real && i < side.used; i++, at += 2 * side.stride) {
        prefetch(s, at + SHG_LANES);
        prefetch(s, at + 2 * SHG_LANES - 1);
        if (inward) {
            shg_vec a = shg_vload_lanes(at, low), b = high ? shg_vload_lanes(at + low, high) : a;
            tile[i] = (cvec){shg_vunzip(a, b, 0), shg_vunzip(a, b, 1)};
            continue;
        }
        shg_vec re = tile[s->places[i]].re * scale, im = tile[s->places[i]].im * scale;
        shg_vstore_lanes(at, shg_vzip(re, im, 0), low);
        if (high) shg_vstore_lanes(at + low, shg_vzip(re, im, 1), high);
    }
}

SHG_INLINE void move_numbers(const tile_side *s, cvec *tile, int64_t first, int64_t end,
                             bool inward) {
    const shg_fft_side *side = s->side;
    for (int64_t i = first; i < end; i++) {
        int64_t at = side->real ? i * side->stride : (i >> 1) * 2 * side->stride + (i & 1);
        shg_real_t *lanes = (shg_real_t *)vector_of(s, tile, i, s->paired, inward);
        for (int t = 0; inward && t < SHG_LANES; t++) lanes[t] = s->lines[t][at];
        for (int t = 0; !inward && t < s->count; t++) s->lines[t][at] = lanes[t] * s->scale;
    }
}

/* Copies the lines to the tile, or back. */
SHG_INLINE void move_lines(const tile_side *s, cvec *tile, bool inward) {
    int64_t numbers = s->side->used * (s->side->real ? 1 : 2), done = 0;
    if (s->abreast && s->side->stride != 1) {
        if (s->count == SHG_LANES)
            move_abreast(s, tile, SHG_LANES, inward);
        else
            move_abreast(s, tile, s->count, inward);
        return;
    }
    if (s->side->stride == 1 && numbers >= SHG_LANES) {
        done = s->paired ? numbers & ~(int64_t)1 : numbers;
        if (s->paired)
            move_rows(s, tile, done, true, inward);
        else
            move_rows(s, tile, done, false, inward);
    }
    move_numbers(s, tile, done, numbers, inward);
}

/* Zeroes the elements of the output's lines that lie beyond the transform. */
static void pad_lines(const tile_side *s) {
    const shg_fft_side *side = s->side;
    int width = side->real ? 1 : 2;
    for (int64_t i = side->used; i < side->size; i++)
        for (int t = 0; t < s->count; t++) {
            shg_real_t *line = s->abreast ? s->lines[0] + t * width : s->lines[t];
            memset(line + i * side->stride * width, 0, (size_t)width * sizeof *line);
        }
}

/* In place, on bins that are in order, or at `places`. */
SHG_INLINE void untangle(const job *j, cvec *tile, const int32_t *places) {
    const root *roots = j->plan->fft.roots;
    int64_t length = j->packing.length;
    shg_real_t turn = (shg_real_t)j->packing.turn, signed_turn = turn * (shg_real_t)j->pass->sign;
    for (int64_t k = 0; 2 * k <= length; k++) {
        cvec *own = tile + (places ? places[k] : k);
        cvec *mirror = tile + (places ? places[length - k] : length - k);
        cvec a = *own, b = {mirror->re, -mirror->im}, sum = plus(a, b);
        cvec twisted = times(minus(a, b), (root){signed_turn * roots[k].im, turn * roots[k].re});
        *mirror = (cvec){sum.re - twisted.re, twisted.im - sum.im};
        *own = plus(sum, twisted);
    }
}

static void weigh_ends(const job *j, cvec *tile, const int32_t *places, bool drop_imaginary) {
    int64_t half = j->pass->length % 2 ? 0 : j->pass->length / 2;
    for (int64_t k = 0; k <= half; k += shg_max_i64(half, 1)) {
        cvec *bin = tile + (places ? places[k] : k);
        bin->re *= j->packing.ends;
        bin->im = drop_imaginary ? (shg_vec){0} : bin->im * j->packing.ends;
    }
}

static void transform(const job *j, cvec *tile) {
    const shg_fft_pass *pass = j->pass;
    const int32_t *places = j->plan->places;
    if (pass->half == SHG_HALF_IN) weigh_ends(j, tile, NULL, pass->out.real);
    if (j->packing.pack_out) untangle(j, tile, NULL);
    run_stages(&j->plan->fft, tile, j->packing.length, 0);
    if (j->packing.pack_in) {
        tile[j->packing.length] = tile[0];
        untangle(j, tile, places);
    }
    if (pass->half == SHG_HALF_OUT) weigh_ends(j, tile, places, false);
}

static void run_tiles(int64_t first, int64_t end, int thread, const void *arg) {
    const job *j = arg;
    const shg_fft_pass *pass = j->pass;
    const shg_fft_packing *packing = &j->packing;
    cvec *tile = j->memory + thread * (packing->length + 1);
    /* The elements that the input fills with both their parts. */
    int64_t filled = !pass->in.real ? pass->in.used : packing->pack_in ? pass->in.used / 2 : 0;
    size_t unfilled = (size_t)(packing->length + packing->pack_out - filled) * sizeof *tile;
    for (int64_t index = first; index < end; index++) {
        int64_t into_run = index % j->tiles * SHG_LANES,
                line = index / j->tiles * j->run + into_run;
        int count = shg_lanes_of(j->run - into_run);
        tile_side in = side_of(j, &pass->in, line, count),
                  out = side_of(j, &pass->out, line, count);
        in.paired = !pass->in.real || packing->pack_in;
        out.paired = !pass->out.real || packing->pack_out;
        out.places = j->plan->places;
        out.scale = packing->scale;
        if (unfilled) memset(tile + filled, 0, unfilled);
        move_lines(&in, tile, true);
        transform(j, tile);
        move_lines(&out, tile, false);
        pad_lines(&out);
    }
}

static void drop_plan(void *value) {
    free(value);
}

/* The butterflies have the negative sign. The positive one only reverses the order of the bins. */
static const plan *find_plan(shg_device *device, const butterflies *fft, int64_t length, int sign) {
    const int64_t key[] = {fft->order, length, sign};
    plan *p = shg_cache_find(&device->plans, drop_plan, key, sizeof key);
    if (p) return p;
    size_t head = (size_t)shg_round_up((int64_t)sizeof *p + (length + 1) * 4, 64);
    p = malloc(head + (size_t)fft->order * sizeof(root));
    if (p) {
        p->fft = *fft;
        p->fft.roots = (root *)((char *)p + head);
        for (int64_t k = 0; k < fft->order; k++) p->fft.roots[k] = root_of_unity(k, fft->order);
        for (int64_t k = 0; k < length; k++)
            p->places[k] = (int32_t)place_of_bin(fft, length, sign < 0 ? k : (length - k) % length);
        p->places[length] = (int32_t)length;
    }
    if (p && shg_cache_add(&device->plans, drop_plan, key, sizeof key, p)) return p;
    shg_device_fail(device, SHG_ERR_MEMORY, "out of memory for an FFT plan of length %" PRId64,
                    length);
    return NULL;
}

static bool lies_abreast(const shg_fft_side *side) {
    int last = side->starts.ndim - 1;
    return side->stride != 1 && side->starts.strides[last] == 1 &&
           side->starts.shape[last] >= SHG_LANES / 4;
}

static shg_status run_pass(shg_device *device, const shg_fft_pass *pass) {
    job j = {.pass = pass, .packing = shg_fft_packing_of(pass), .run = pass->lines};
    int64_t length = j.packing.length;
    butterflies fft = {.order = pass->length};
    if (2 * pass->lines < SHG_LANES || length > MAX_TILE_BYTES / (int64_t)sizeof(cvec) ||
        !factorize(&fft, length))
        return shg_fftw_pass(device, pass);
    j.plan = find_plan(device, &fft, length, pass->sign);
    if (!j.plan) return SHG_ERR_MEMORY;
    if (lies_abreast(&pass->in) || lies_abreast(&pass->out))
        j.run = pass->in.starts.shape[pass->in.starts.ndim - 1];
    j.tiles = shg_ceil_div(j.run, SHG_LANES);
    int threads = shg_threads_for(device, (double)pass->lines * (double)length * COST);
    shg_arena arena = {.device = device};
    j.memory = SHG_ARENA_ARRAY(&arena, cvec, threads * (length + 1));
    if (!arena.failed) shg_parallel_for(threads, pass->lines / j.run * j.tiles, run_tiles, &j);
    return shg_arena_close(&arena);
}

SHG_REAL_KERNEL(shg_cpu_fft, blocks->dtype)
(shg_device *device, const shg_block *blocks, const void *params) {
    return shg_fft_run(device, blocks, params, run_pass);
}
