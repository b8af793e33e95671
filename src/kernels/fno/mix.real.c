/* A complex matrix product for each mode, with vectors along the modes.
 *
 * Neighbouring matrix elements lie far apart, often by a power of two, so a chunk of the modes is
 * first copied to where a tile's operands are side by side. */
#include "kernels/cpu/arena.h"
#include "kernels/cpu/parallel.h"
#include "kernels/cpu/rows.h"
#include "kernels/fno/kernel.h"

enum {
    ROWS = 4,
    COLUMNS = SHG_REGISTERS / 8,
    LINE = 64 / SHG_REAL_BYTES,
    PACKED_REALS = 4096 * LINE,
    FETCH_REALS = 64 * LINE,
    NEAR_REALS = 3 * LINE
};

/* The sign bits of the real parts, of the imaginary parts, or of neither. */
static shg_ivec signs_of(bool real, bool imaginary) {
    shg_ivec signs;
    for (int i = 0; i < SHG_LANES; i++) signs[i] = (i % 2 ? imaginary : real) ? SHG_SIGN_BIT : 0;
    return signs;
}

typedef struct {
    shg_mix_shape shape;
    int64_t length;              /* reals in a row of modes */
    int64_t chunk;               /* reals of it to take at a time */
    int64_t a_pitch, b_pitch;    /* reals from one vector of modes to the next, once packed */
    shg_ivec i_signs, conjugate; /* a conj(b) is conj(conj(a) b), so one loop serves each form */
    shg_real_t *out;
    const shg_real_t *a, *b;
    shg_real_t *packed; /* `each` reals for each thread */
    int64_t each;
} mix;

static void fetch(const shg_real_t *from, int64_t ahead, int64_t count) {
    for (int64_t i = 0; i < count; i += LINE)
        __builtin_prefetch((const void *)((uintptr_t)from + (uintptr_t)(ahead + i) * sizeof *from),
                           0, 2); // NOLINT
}

/* Copies `count` reals of each of (lines, depth) rows, to (vector, depth, `room` for lines). */
static void pack(shg_real_t *to, int64_t pitch, int64_t room, const shg_real_t *from, int64_t lines,
                 int64_t line_step, int64_t depth, int64_t depth_step, int64_t count) {
    int64_t ahead = shg_ceil_div(FETCH_REALS, count * lines);
    for (int64_t k = 0; k < depth; k++)
        for (int64_t line = 0; line < room; line++) {
            const shg_real_t *row =
                from + k * depth_step + shg_min_i64(line, lines - 1) * line_step;
            shg_real_t *at = to + (k * room + line) * SHG_LANES;
            int64_t i = 0;
            fetch(row,
                  k + ahead < depth ? ahead * depth_step
                                    : (ahead - depth) * depth_step + room * line_step,
                  count);
            for (; i + SHG_LANES <= count; i += SHG_LANES, at += pitch)
                shg_vstore(at, shg_vload(row + i));
            if (i < count) shg_vstore(at, shg_vload_part(row + i, (int)(count - i)));
        }
}

/* One tile over a chunk of the modes. `b` is packed, or else is read where it lies. */
typedef struct {
    shg_real_t *out;
    const shg_real_t *a, *b;
    int64_t columns, count;
} tile;

SHG_INLINE void mix_tile(const mix *m, tile t, int rows, bool packed) {
    int64_t depth = m->shape.depth, length = m->length, row_step = m->shape.columns * length;
    int64_t b_depth = packed ? COLUMNS * SHG_LANES : m->shape.b_depth * length;
    int64_t b_column = packed ? SHG_LANES : m->shape.b_column * length;
    shg_ivec i_signs = m->i_signs, conjugate = m->conjugate;
    for (int64_t i = 0; i < t.count;
         i += SHG_LANES, t.a += m->a_pitch, t.b += packed ? m->b_pitch : SHG_LANES) {
        shg_vec sums[ROWS][COLUMNS] = {{{0}}};
        for (int64_t k = 0; k < depth; k++) {
            shg_vec right[COLUMNS], times_i[COLUMNS];
            SHG_UNROLL (c, COLUMNS) {
                right[c] = shg_vload(t.b + k * b_depth + c * b_column);
                times_i[c] = (shg_vec)((shg_ivec)shg_vswap_parts(right[c]) ^ i_signs);
                if (!packed) fetch(t.b + k * b_depth + c * b_column, NEAR_REALS, 1);
            }
            SHG_UNROLL (r, rows) {
                shg_vec left = shg_vload(t.a + (k * rows + r) * SHG_LANES);
                SHG_UNROLL (c, COLUMNS)
                    sums[r][c] =
                        sums[r][c] + shg_vreals(left) * right[c] + shg_vimags(left) * times_i[c];
            }
        }
        SHG_UNROLL (r, rows)
            SHG_UNROLL (c, COLUMNS) {
                if (c >= t.columns) continue;
                shg_real_t *to = t.out + r * row_step + c * length + i;
                shg_vec sum = (shg_vec)((shg_ivec)sums[r][c] ^ conjugate);
                fetch(to, NEAR_REALS, 1);
                if (i + SHG_LANES <= t.count)
                    shg_vstore(to, sum);
                else
                    shg_vstore_part(to, sum, (int)(t.count - i));
            }
    }
}

SHG_INLINE void mix_rows(const mix *m, tile t, int64_t rows, bool packed) {
    switch (rows) {
    case 1: mix_tile(m, t, 1, packed); break;
    case 2: mix_tile(m, t, 2, packed); break;
    case 3: mix_tile(m, t, 3, packed); break;
    default: mix_tile(m, t, ROWS, packed);
    }
}

/* An item is one chunk of the modes in one tile of columns. */
static void mix_items(int64_t first, int64_t end, int thread, const void *arg) {
    const mix *m = arg;
    shg_real_t *packed = m->packed + thread * m->each;
    const shg_mix_shape *s = &m->shape;
    int64_t tiles = shg_ceil_div(s->columns, COLUMNS), length = m->length;
    shg_real_t *packed_b = packed + m->chunk / SHG_LANES * m->a_pitch;
    for (int64_t item = first; item < end; item++) {
        int64_t start = item / tiles * m->chunk, count = shg_min_i64(m->chunk, length - start);
        int64_t column = item % tiles * COLUMNS,
                columns = shg_min_i64(COLUMNS, s->columns - column);
        const shg_real_t *b = m->b + column * s->b_column * length + start;
        bool read_once = s->rows <= ROWS && columns == COLUMNS && count % SHG_LANES == 0;
        if (!read_once)
            pack(packed_b, m->b_pitch, COLUMNS, b, columns, s->b_column * length, s->depth,
                 s->b_depth * length, count);
        for (int64_t row = 0; row < s->rows; row += ROWS) {
            int64_t rows = shg_min_i64(ROWS, s->rows - row);
            shg_real_t *a = packed + row * s->depth * SHG_LANES,
                       *out = m->out + (row * s->columns + column) * length + start;
            if (item == first || column == 0)
                pack(a, m->a_pitch, rows, m->a + row * s->a_row * length + start, rows,
                     s->a_row * length, s->depth, s->a_depth * length, count);
            if (read_once)
                mix_rows(m, (tile){out, a, b, columns, count}, rows, false);
            else
                mix_rows(m, (tile){out, a, packed_b, columns, count}, rows, true);
        }
    }
}

/* An odd number of cache lines. */
static int64_t spread(int64_t reals) {
    return (shg_ceil_div(reals, LINE) | 1) * LINE;
}

SHG_REAL_KERNEL(shg_cpu_mix, blocks[0].dtype)
(shg_device *device, const shg_block *blocks, const void *params) {
    shg_mix_form form = ((const shg_mix_params *)params)->form;
    shg_mix_shape s = shg_mix_shape_of(blocks, form);
    if (s.depth == 0 || shg_block_count(blocks) == 0) {
        shg_zero_dense(blocks);
        return SHG_OK;
    }
    mix m = {.shape = s,
             .length = 2 * s.modes,
             .out = blocks[0].data,
             .a = blocks[1].data,
             .b = blocks[2].data,
             .a_pitch = spread(s.rows * s.depth * SHG_LANES),
             .b_pitch = spread(COLUMNS * s.depth * SHG_LANES),
             .i_signs = signs_of(form == SHG_MIX_AB, form != SHG_MIX_AB),
             .conjugate = signs_of(false, form == SHG_MIX_ABH)};
    int64_t longest = shg_max_i64(4 * LINE, PACKED_REALS / (m.a_pitch + m.b_pitch) * SHG_LANES);
    m.chunk = shg_round_up(shg_ceil_div(m.length, shg_ceil_div(m.length, longest)), LINE);
    int64_t items = shg_ceil_div(m.length, m.chunk) * shg_ceil_div(s.columns, COLUMNS);
    m.each = m.chunk / SHG_LANES * (m.a_pitch + m.b_pitch);
    int threads = shg_threads_for(device, 4 * (double)shg_block_count(blocks) * (double)s.depth /
                                              SHG_GEMM_SPEEDUP);
    shg_arena arena = {.device = device};
    m.packed = SHG_ARENA_ARRAY(&arena, shg_real_t, threads * m.each);
    if (m.packed) shg_parallel_for(threads, items, mix_items, &m);
    return shg_arena_close(&arena);
}
