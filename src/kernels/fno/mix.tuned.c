/* A complex matrix product for each mode, with vectors along the modes.
 *
 * Neighbouring matrix elements lie far apart, often by a power of two, so a stretch of the modes is
 * first copied to where a tile's operands are side by side. */
#include "kernels/fno/scratch.h"

enum {
    ROWS = 4,
    COLUMNS = SHG_REGISTERS / 8,
    PACKED_FLOATS = 1 << 16,
    FETCH_FLOATS = 1024,
    NEAR_FLOATS = 48
};

/* Each pair's real part twice, its imaginary part twice, and its parts swapped. */
SHG_INLINE shg_vec reals(shg_vec v) {
#if defined(SHG_BUILD_AVX512)
    return _mm512_moveldup_ps(v);
#elif defined(SHG_BUILD_AVX2)
    return _mm256_moveldup_ps(v);
#else
    return (shg_vec){v[0], v[0], v[2], v[2]};
#endif
}

SHG_INLINE shg_vec imaginaries(shg_vec v) {
#if defined(SHG_BUILD_AVX512)
    return _mm512_movehdup_ps(v);
#elif defined(SHG_BUILD_AVX2)
    return _mm256_movehdup_ps(v);
#else
    return (shg_vec){v[1], v[1], v[3], v[3]};
#endif
}

SHG_INLINE shg_vec swapped(shg_vec v) {
#if defined(SHG_BUILD_AVX512)
    return _mm512_permute_ps(v, 0xB1);
#elif defined(SHG_BUILD_AVX2)
    return _mm256_permute_ps(v, 0xB1);
#else
    return (shg_vec){v[1], v[0], v[3], v[2]};
#endif
}

/* The sign bits of the real parts, of the imaginary parts, or of neither. */
static shg_ivec signs_of(bool real, bool imaginary) {
    shg_ivec signs;
    for (int i = 0; i < SHG_LANES; i++) signs[i] = (i % 2 ? imaginary : real) ? INT32_MIN : 0;
    return signs;
}

typedef struct {
    shg_mix_shape shape;
    int64_t length;           /* floats in a row of modes */
    int64_t stretch;          /* floats of it to take at a time */
    int64_t a_pitch, b_pitch; /* floats from one vector of modes to the next, once packed */
    shg_ivec turn, conjugate; /* a conj(b) is conj(conj(a) b), so one loop serves each form */
    float *out;
    const float *a, *b;
} mix;

static void fetch(const float *from, int64_t ahead, int64_t count) {
    for (int64_t i = 0; i < count; i += 16)
        __builtin_prefetch((const void *)((uintptr_t)from + (uintptr_t)(ahead + i) * sizeof *from),
                           0, 2); // NOLINT
}

/* Copies `count` floats of each of (lines, depth) rows, to (vector, depth, `room` for lines). */
static void pack(float *to, int64_t pitch, int64_t room, const float *from, int64_t lines,
                 int64_t line_step, int64_t depth, int64_t depth_step, int64_t count) {
    int64_t ahead = shg_ceil_div(FETCH_FLOATS, count * lines);
    for (int64_t k = 0; k < depth; k++)
        for (int64_t line = 0; line < room; line++) {
            const float *row = from + k * depth_step + shg_min_i64(line, lines - 1) * line_step;
            float *at = to + (k * room + line) * SHG_LANES;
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

/* One tile over a stretch of the modes. `b` is packed, or else is read where it lies. */
typedef struct {
    float *out;
    const float *a, *b;
    int64_t columns, count;
} tile;

SHG_INLINE void mix_tile(const mix *m, tile t, int rows, bool packed) {
    int64_t depth = m->shape.depth, length = m->length, row_step = m->shape.columns * length;
    int64_t b_depth = packed ? COLUMNS * SHG_LANES : m->shape.b_depth * length;
    int64_t b_column = packed ? SHG_LANES : m->shape.b_column * length;
    shg_ivec turn = m->turn, conjugate = m->conjugate;
    for (int64_t i = 0; i < t.count;
         i += SHG_LANES, t.a += m->a_pitch, t.b += packed ? m->b_pitch : SHG_LANES) {
        shg_vec sums[ROWS][COLUMNS] = {{{0}}};
        for (int64_t k = 0; k < depth; k++) {
            shg_vec right[COLUMNS], turned[COLUMNS];
            SHG_UNROLL (c, COLUMNS) {
                right[c] = shg_vload(t.b + k * b_depth + c * b_column);
                turned[c] = (shg_vec)((shg_ivec)swapped(right[c]) ^ turn);
                if (!packed) fetch(t.b + k * b_depth + c * b_column, NEAR_FLOATS, 1);
            }
            SHG_UNROLL (r, rows) {
                shg_vec left = shg_vload(t.a + (k * rows + r) * SHG_LANES);
                SHG_UNROLL (c, COLUMNS)
                    sums[r][c] =
                        sums[r][c] + reals(left) * right[c] + imaginaries(left) * turned[c];
            }
        }
        SHG_UNROLL (r, rows)
            SHG_UNROLL (c, COLUMNS) {
                if (c >= t.columns) continue;
                float *to = t.out + r * row_step + c * length + i;
                shg_vec sum = (shg_vec)((shg_ivec)sums[r][c] ^ conjugate);
                fetch(to, NEAR_FLOATS, 1);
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

/* An item is one stretch of the modes in one tile of columns. */
static void mix_items(const mix *m, float *packed, int64_t first, int64_t end) {
    const shg_mix_shape *s = &m->shape;
    int64_t tiles = shg_ceil_div(s->columns, COLUMNS), length = m->length;
    float *packed_b = packed + m->stretch / SHG_LANES * m->a_pitch;
    for (int64_t item = first; item < end; item++) {
        int64_t start = item / tiles * m->stretch, count = shg_min_i64(m->stretch, length - start);
        int64_t column = item % tiles * COLUMNS,
                columns = shg_min_i64(COLUMNS, s->columns - column);
        const float *b = m->b + column * s->b_column * length + start;
        bool read_once = s->rows <= ROWS && columns == COLUMNS && count % SHG_LANES == 0;
        if (!read_once)
            pack(packed_b, m->b_pitch, COLUMNS, b, columns, s->b_column * length, s->depth,
                 s->b_depth * length, count);
        for (int64_t row = 0; row < s->rows; row += ROWS) {
            int64_t rows = shg_min_i64(ROWS, s->rows - row);
            float *a = packed + row * s->depth * SHG_LANES,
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
static int64_t spread(int64_t floats) {
    return (shg_ceil_div(floats, 16) | 1) * 16;
}

shg_status SHG_THIS_ISA(shg_cpu_mix)(shg_device *device, const shg_block *blocks,
                                     const void *params) {
    if (!shg_suits_tuned(blocks, 3)) return shg_reference_mix(device, blocks, params);
    shg_mix_form form = ((const shg_mix_params *)params)->form;
    shg_mix_shape s = shg_mix_shape_of(blocks, form);
    mix m = {.shape = s,
             .length = 2 * s.modes,
             .out = blocks[0].data,
             .a = blocks[1].data,
             .b = blocks[2].data,
             .a_pitch = spread(s.rows * s.depth * SHG_LANES),
             .b_pitch = spread(COLUMNS * s.depth * SHG_LANES),
             .turn = signs_of(form == SHG_MIX_AB, form != SHG_MIX_AB),
             .conjugate = signs_of(false, form == SHG_MIX_ABH)};
    int64_t longest = shg_max_i64(64, PACKED_FLOATS / (m.a_pitch + m.b_pitch) * SHG_LANES);
    m.stretch = shg_round_up(shg_ceil_div(m.length, shg_ceil_div(m.length, longest)), 16);
    int64_t items = shg_ceil_div(m.length, m.stretch) * shg_ceil_div(s.columns, COLUMNS);
    int64_t each = m.stretch / SHG_LANES * (m.a_pitch + m.b_pitch);
    int shares = shg_shares_for(device, items, 4 * s.rows * s.columns * s.depth * s.modes);
    shg_buffer *memory = shg_device_allocate(device, (size_t)(shares * each) * sizeof(float));
    if (!memory) return SHG_ERR_MEMORY;
#pragma omp parallel for num_threads(device->threads) if (shares > 1) schedule(static)
    for (int share = 0; share < shares; share++)
        mix_items(&m, (float *)memory->data + share * each, shg_even_offset(items, shares, share),
                  shg_even_offset(items, shares, share + 1));
    shg_device_free(device, memory);
    return SHG_OK;
}
