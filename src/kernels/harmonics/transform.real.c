/* Truncated transforms as small matrix products, one for each symmetry of the folded table.
 *
 * The lines' numbers are laid side by side as columns, and dealt into tiles. So vectors are full
 * however few the channels are. An analysis folds a tile's points, multiplies, and copies the terms
 * out. A synthesis does the reverse. */
#include "kernels/cpu/arena.h"
#include "kernels/cpu/gemm.h"
#include "kernels/cpu/lanes.h"
#include "kernels/cpu/parallel.h"
#include "kernels/harmonics/table.h"

enum {
    CACHE_LINE = 64,
    TILE_LINES = 4,
    TILE = TILE_LINES * CACHE_LINE / SHG_REAL_BYTES, /* columns */
    BAND = 4,                                        /* tiles that are fetched ahead together */
    FOLDED_ROWS = 96                                 /* points at a time, over all the images */
};

typedef struct {
    shg_transform_shape s;
    const shg_basis_table *table;
    shg_real_t *field, *coefficients;
    bool synthesis;
    int64_t tiles;       /* for each order */
    shg_real_t *scratch; /* for each thread: (FOLDED_ROWS + terms, TILE) */
} job;

/* Up to a vector of columns, all from one line. */
typedef struct {
    shg_real_t *points, *terms; /* point 0 and term 0 */
    int column, lanes;
} piece;

/* Runs of bytes that are yet to be fetched. A tile visits its memory in jumps, so the next band's
 * is fetched meanwhile in the order of its addresses, which takes less than half as long. */
typedef struct {
    uintptr_t at, end, length, step;
    int64_t runs;
} stream;

typedef struct {
    stream points_ahead, terms_ahead;
    int64_t order, columns;
    int count;
    piece pieces[TILE];
} tile;

/* An item is one tile of one order. High orders cost less, so they alternate with low ones. */
static void locate_tile(const job *j, int64_t item, tile *t) {
    const shg_transform_shape *s = &j->s;
    int64_t first = item % j->tiles * TILE, line = first / s->width, at = first % s->width;
    int64_t outer = line / s->inner, inner = line % s->inner;
    int64_t turn = item / j->tiles;
    t->order = j->table->first_order + (turn % 2 ? j->table->orders - 1 - turn / 2 : turn / 2);
    t->columns = shg_min_i64(TILE, s->outer * s->inner * s->width - first);
    t->count = 0;
    for (int column = 0; column < t->columns;) {
        int lanes = shg_lanes_of(shg_min_i64(t->columns - column, s->width - at));
        int64_t plane = (t->order * s->outer + outer) * s->points;
        t->pieces[t->count++] = (piece){
            j->field + (plane * s->inner + inner) * s->width + at,
            j->coefficients + t->order * s->order_step + line * s->line_step + at, column, lanes};
        column += lanes;
        at += lanes;
        if (at < s->width) continue;
        at = 0;
        line++;
        if (++inner == s->inner) inner = 0, outer++;
    }
}

static stream stream_of(const shg_real_t *start, int64_t length, int64_t runs, int64_t step) {
    uintptr_t at = (uintptr_t)start, bytes = (uintptr_t)length * sizeof *start;
    return (stream){at, at + bytes, bytes, (uintptr_t)step * sizeof *start, runs};
}

/* Points the streams at the band that starts with `item`. The rest of `t` is overwritten. */
static void look_ahead(const job *j, int64_t item, tile *t) {
    const shg_transform_shape *s = &j->s;
    locate_tile(j, item, t);
    const piece *p = t->pieces;
    int64_t columns = (int64_t)BAND * TILE, point_step = s->inner * s->width;
    t->points_ahead = point_step <= columns ? stream_of(p->points, columns * s->points, 1, 0)
                                            : stream_of(p->points, columns, s->points, point_step);
    t->terms_ahead = stream_of(p->terms, columns * s->terms, 1, 0);
    if (s->parts == 2)
        t->terms_ahead = stream_of(p->terms, 2 * columns, s->terms / 2, s->term_step);
}

/* As many bytes as `rows` rows of a tile have. */
SHG_INLINE void fetch(stream *ahead, int rows) {
    stream s = *ahead;
    for (int lines = rows * TILE_LINES; lines > 0 && s.runs > 0; lines--) {
        __builtin_prefetch((const void *)s.at, 0, 2); // NOLINT(performance-no-int-to-ptr)
        s.at += CACHE_LINE;
        if (s.at < s.end) continue;
        s.end += s.step;
        s.at = s.end - s.length;
        s.runs--;
    }
    *ahead = s;
}

/* The sums of the images with each choice of signs. It is its own transpose. */
SHG_INLINE void butterfly(shg_vec *v, int images) {
    SHG_UNROLL (stage, images / 2)
        SHG_UNROLL (i, images) {
            int other = i | 1 << stage;
            if (other == i) continue;
            shg_vec sum = v[i] + v[other];
            v[other] = v[i] - v[other];
            v[i] = sum;
        }
}

/* Moves `count` positions between the field and `folded`, which is (count, images, TILE). */
SHG_INLINE void fold_images(const job *j, tile *t, const shg_position *at, int64_t count,
                            shg_real_t *folded, int images, bool unfold) {
    int64_t point_step = j->s.inner * j->s.width;
    for (const shg_position *end = at + count; at < end; at++, folded += (int64_t)images * TILE) {
        int64_t offsets[SHG_MAX_IMAGES];
        SHG_UNROLL (i, images) offsets[i] = at->points[i] * point_step;
        fetch(&t->points_ahead, images);
        for (int n = 0; n < t->count; n++) {
            piece p = t->pieces[n];
            shg_vec v[SHG_MAX_IMAGES];
            SHG_UNROLL (i, images)
                v[i] = unfold           ? shg_vload(folded + i * TILE + p.column)
                       : offsets[i] < 0 ? shg_splat(0)
                                        : shg_vload_lanes(p.points + offsets[i], p.lanes);
            butterfly(v, images);
            SHG_UNROLL (i, images) {
                if (!unfold)
                    shg_vstore_lanes(folded + i * TILE + p.column, v[i], p.lanes);
                else if (offsets[i] >= 0)
                    shg_vstore_lanes(p.points + offsets[i], v[i], p.lanes);
            }
        }
    }
}

SHG_INLINE void fold(const job *j, tile *t, int64_t first, int64_t count, shg_real_t *folded,
                     bool unfold) {
    if (j->table->images == 2)
        fold_images(j, t, j->table->positions + first, count, folded, 2, unfold);
    else
        fold_images(j, t, j->table->positions + first, count, folded, 4, unfold);
}

/* Moves the terms from `first` on between the coefficients and `terms`, which is (terms, TILE). */
SHG_INLINE void move_terms(const job *j, tile *t, int64_t first, shg_real_t *terms, bool in) {
    const shg_transform_shape *s = &j->s;
    for (int64_t term = first; term < s->terms; term++) {
        fetch(&t->terms_ahead, 1);
        int64_t offset =
            s->parts == 1 ? term * s->term_step : term / 2 * s->term_step + term % 2 * s->width;
        for (int n = 0; n < t->count; n++) {
            piece p = t->pieces[n];
            shg_real_t *own = terms + term * TILE + p.column;
            if (in)
                shg_vstore_lanes(own, shg_vload_lanes(p.terms + offset, p.lanes), p.lanes);
            else
                shg_vstore_lanes(p.terms + offset, shg_vload(own), p.lanes);
        }
    }
}

/* Multiplies by the table's columns for `count` positions from `first` on. */
static void multiply(const job *j, const tile *t, int64_t first, int64_t count, shg_real_t *folded,
                     shg_real_t *terms) {
    const shg_basis_table *table = j->table;
    int64_t images = table->images, pitch = images * TILE, row_step = images * table->count;
    const shg_real_t *values = table->values;
    values += shg_table_rows_before(table, t->order) * table->count + first;
    terms += shg_min_i64(t->order, j->s.terms) * TILE;
    for (int64_t i = 0; i < images; i++, values += table->count, terms += TILE, folded += TILE) {
        int64_t rows = shg_max_i64(0, shg_ceil_div(j->s.terms - t->order - i, images));
        if (j->synthesis)
            shg_gemm(&(shg_gemm_args){count, t->columns, rows, folded, pitch, values, 1, row_step,
                                      terms, .b_pitch = pitch});
        else
            shg_gemm(&(shg_gemm_args){rows, t->columns, count, terms, pitch, values, row_step, 1,
                                      folded, pitch, .add = first > 0});
    }
}

static void run_items(int64_t item, int64_t end, int thread, const void *arg) {
    const job *j = arg;
    shg_real_t *folded = j->scratch + thread * (FOLDED_ROWS + j->s.terms + SHG_MAX_IMAGES) * TILE;
    shg_real_t *terms = folded + (int64_t)FOLDED_ROWS * TILE;
    int64_t positions = j->table->count;
    int64_t chunks = shg_max_i64(1, shg_ceil_div(positions * j->table->images, FOLDED_ROWS));
    int64_t chunk = shg_ceil_div(positions, chunks);
    for (tile t = {.count = 0}; item < end; item++) {
        if (item % BAND == 0 && item + BAND < end) look_ahead(j, item + BAND, &t);
        locate_tile(j, item, &t);
        if (j->synthesis)
            move_terms(j, &t, t.order, terms, true);
        else
            memset(terms, 0, (size_t)shg_min_i64(t.order, j->s.terms) * TILE * sizeof *terms);
        int64_t first = 0;
        do {
            int64_t count = shg_min_i64(chunk, positions - first);
            if (!j->synthesis) fold(j, &t, first, count, folded, false);
            multiply(j, &t, first, count, folded, terms);
            if (j->synthesis) fold(j, &t, first, count, folded, true);
            first += count;
        } while (first < positions);
        if (!j->synthesis) move_terms(j, &t, 0, terms, false);
    }
}

static shg_status transform(shg_device *device, const shg_block *field,
                            const shg_block *coefficients, const shg_basis *basis, bool synthesis) {
    if (shg_block_count(synthesis ? field : coefficients) == 0) return SHG_OK;
    job j = {.s = shg_transform_shape_of(field, coefficients, basis),
             .field = field->data,
             .coefficients = coefficients->data,
             .synthesis = synthesis};
    j.tiles = shg_ceil_div(j.s.outer * j.s.inner * j.s.width, TILE);
    double terms_a_point = (double)j.s.terms / 2;
    int threads = shg_threads_for(device, (double)shg_block_count(field) *
                                              (1 + terms_a_point / SHG_GEMM_SPEEDUP));
    shg_arena arena = {.device = device};
    j.scratch = SHG_ARENA_ZEROS(&arena, shg_real_t,
                                (FOLDED_ROWS + j.s.terms + SHG_MAX_IMAGES) * TILE * threads);
    shg_basis_table *table =
        arena.failed ? NULL : shg_basis_table_open(device, basis, &j.s, SHG_REAL_DTYPE);
    arena.failed = !table;
    for (; table; table = shg_basis_table_next(table)) {
        j.table = table;
        shg_parallel_for(threads, table->orders * j.tiles, run_items, &j);
    }
    return shg_arena_close(&arena);
}

SHG_REAL_KERNEL(shg_cpu_analysis, blocks[0].dtype)
(shg_device *device, const shg_block *blocks, const void *params) {
    return transform(device, &blocks[1], &blocks[0], params, false);
}

SHG_REAL_KERNEL(shg_cpu_synthesis, blocks[0].dtype)
(shg_device *device, const shg_block *blocks, const void *params) {
    return transform(device, &blocks[0], &blocks[1], params, true);
}
