/* Rows lie far apart, so these loops wait on memory. Each asks for its rows well ahead. */
#include "kernels/index/kernel.h"

#include "kernels/cpu/arena.h"
#include "kernels/cpu/parallel.h"
#include "kernels/cpu/simd.h"

enum { AHEAD = 16, PREFETCH_BYTES = 256, LINE = 64, CHUNK = 2048, COST = 2 };
enum { FEW_TERMS = 64 }; /* the longest sum that is taken in single precision */

typedef struct {
    shg_row_walk walk;
    const shg_block *table, *list, *index;
    int64_t pieces; /* the tasks in each plane */
    /* For each row of the table with more than FEW_TERMS terms, 1 + its number among those, and 0
     * for the others. Null if there are none. They are summed in doubles, (planes, rows, width). */
    uint32_t *crowded;
    int64_t crowded_rows;
    double *sums;
} job;

/* One plane, and the part of its work that a thread has. */
typedef struct {
    char *table, *list;
    const int64_t *index;
    int64_t index_step;
    int64_t begin, end;     /* of the list's rows */
    int64_t first, covered; /* of the table's global rows; `table` points to the first */
} piece;

static piece plane_of(const job *j, int64_t plane) {
    const shg_row_walk *walk = &j->walk;
    const shg_block *table = j->table, *list = j->list, *index = j->index;
    int64_t at[2] = {0, 0}, size = shg_dtype_size(table->dtype);
    shg_loops_locate(&walk->planes, plane, 2, at);
    return (piece){.table = (char *)table->data + at[0] * size,
                   .list = (char *)list->data + at[1] * size,
                   .index = index->data,
                   .index_step = index->strides[0],
                   .end = walk->list_rows,
                   .first = walk->first_row,
                   .covered = walk->table_rows};
}

/* The row of the piece's table that goes with row k of the list, or -1. */
SHG_INLINE int64_t row_for(const piece *s, int64_t k) {
    uint64_t row = (uint64_t)s->index[k * s->index_step] - (uint64_t)s->first;
    return row < (uint64_t)s->covered ? (int64_t)row : -1;
}

SHG_INLINE void prefetch(const piece *s, int64_t k, int64_t row_step, int64_t row_bytes) {
    int64_t row = k < s->end ? row_for(s, k) : -1;
    for (int64_t at = 0; row >= 0 && at < shg_min_i64(row_bytes, PREFETCH_BYTES); at += LINE)
        __builtin_prefetch(s->table + row * row_step + at);
}

SHG_INLINE void take(const shg_row_walk *walk, piece s, int64_t size) {
    int64_t width = walk->width, table_row = walk->table.row * size,
            list_row = walk->list.row * size;
    int64_t table_column = walk->table.column * size, list_column = walk->list.column * size;
    bool runs = table_column == size && list_column == size && width * size > 16;
    for (int64_t k = s.begin; k < s.end; k++) {
        prefetch(&s, k + AHEAD, table_row, width * size);
        int64_t row = row_for(&s, k);
        if (row < 0) continue;
        char *to = s.list + k * list_row;
        const char *from = s.table + row * table_row;
        if (runs)
            memcpy(to, from, (size_t)(width * size));
        else
            for (int64_t j = 0; j < width; j++)
                memcpy(to + j * list_column, from + j * table_column, (size_t)size);
    }
}

static void take_pieces(int64_t first, int64_t end, int thread, const void *arg) {
    (void)thread;
    const job *j = arg;
    for (int64_t task = first; task < end; task++) {
        piece s = plane_of(j, task / j->pieces);
        s.begin = shg_even_offset(j->walk.list_rows, j->pieces, task % j->pieces);
        s.end = shg_even_offset(j->walk.list_rows, j->pieces, task % j->pieces + 1);
        switch (shg_dtype_size(j->table->dtype)) {
        case 1: take(&j->walk, s, 1); break;
        case 4: take(&j->walk, s, 4); break;
        case 8: take(&j->walk, s, 8); break;
        default: take(&j->walk, s, 16); break;
        }
    }
}

static job job_of(const shg_block *table, const shg_block *list, const shg_block *index,
                  const shg_rows_params *params) {
    return (job){shg_walk_rows(table, list, params->dim), table, list, index, .pieces = 1};
}

shg_status SHG_THIS_ISA(shg_cpu_take_rows)(shg_device *device, const shg_block *blocks,
                                           const void *params) {
    if (shg_block_count(&blocks[0]) == 0 || shg_block_count(&blocks[1]) == 0) return SHG_OK;
    job j = job_of(&blocks[1], &blocks[0], &blocks[2], params);
    int64_t chunk = shg_ceil_div((int64_t)CHUNK * LINE, shg_max_i64(j.walk.width, LINE));
    j.pieces = shg_ceil_div(j.walk.list_rows, chunk);
    shg_parallel_for(shg_threads_for(device, (double)shg_block_count(j.list) * COST),
                     shg_loops_count(&j.walk.planes) * j.pieces, take_pieces, &j);
    return SHG_OK;
}

/* Adds `count` elements, each of `parts` numbers. The steps count elements. */
#define DEFINE_ADD(name, sum_type, term_type)                                                      \
    SHG_INLINE void name(void *table, const void *list, int64_t count, int64_t to_step,            \
                         int64_t from_step, int parts) {                                           \
        typedef sum_type sum;                                                                      \
        typedef term_type term;                                                                    \
        sum *restrict to = table;                                                                  \
        const term *restrict from = list;                                                          \
        if (to_step == 1 && from_step == 1)                                                        \
            for (int64_t j = 0; j < count * parts; j++) to[j] += from[j];                          \
        else if (to_step == 1 && from_step == 0 && parts == 1)                                     \
            for (int64_t j = 0; j < count; j++) to[j] += from[0];                                  \
        else                                                                                       \
            for (int64_t j = 0; j < count; j++)                                                    \
                for (int p = 0; p < parts; p++)                                                    \
                    to[j * to_step * parts + p] += from[j * from_step * parts + p];                \
    }
DEFINE_ADD(add_floats, float, float)
DEFINE_ADD(add_doubles, double, double)
DEFINE_ADD(add_integers, uint64_t, uint64_t)
DEFINE_ADD(add_widening, double, float)
DEFINE_ADD(add_narrowing, float, double)

/* `crowded` starts at the piece's first row, and `sums` are its plane's. */
SHG_INLINE void add(const shg_row_walk *walk, piece s, shg_dtype dtype, const uint32_t *crowded,
                    double *sums) {
    int64_t size = shg_dtype_size(dtype), width = walk->width;
    int64_t table_row = walk->table.row * size, list_row = walk->list.row * size;
    int64_t to_step = walk->table.column, from_step = walk->list.column;
    int parts = shg_is_complex(dtype) ? 2 : 1;
    for (int64_t k = s.begin; k < s.end; k++) {
        prefetch(&s, k + AHEAD, table_row, width * size);
        int64_t row = row_for(&s, k);
        if (row < 0) continue;
        char *to = s.table + row * table_row;
        const char *from = s.list + k * list_row;
        if (dtype == SHG_I64)
            add_integers(to, from, width, to_step, from_step, parts);
        else if (shg_is_double(dtype))
            add_doubles(to, from, width, to_step, from_step, parts);
        else if (crowded && crowded[row])
            add_widening(sums + (crowded[row] - 1) * width * parts, from, width, 1, from_step,
                         parts);
        else
            add_floats(to, from, width, to_step, from_step, parts);
    }
    for (int64_t row = 0; crowded && row < s.covered; row++)
        if (crowded[row])
            add_narrowing(s.table + row * table_row, sums + (crowded[row] - 1) * width * parts,
                          width, to_step, 1, parts);
}

/* Threads own bands of the table's rows, so each row's terms are added in the list's order. */
static void add_pieces(int64_t first, int64_t end, int thread, const void *arg) {
    (void)thread;
    const job *j = arg;
    const shg_row_walk *walk = &j->walk;
    shg_dtype dtype = j->table->dtype;
    for (int64_t task = first; task < end; task++) {
        piece s = plane_of(j, task / j->pieces);
        int64_t start = shg_even_offset(walk->table_rows, j->pieces, task % j->pieces);
        s.covered = shg_even_offset(walk->table_rows, j->pieces, task % j->pieces + 1) - start;
        if (s.covered == 0) continue;
        s.first += start;
        s.table += start * walk->table.row * shg_dtype_size(dtype);
        int64_t sums = j->crowded_rows * walk->width * (shg_is_complex(dtype) ? 2 : 1);
        if (j->crowded)
            add(walk, s, dtype, j->crowded + start, j->sums + task / j->pieces * sums);
        else if (dtype == SHG_F32)
            add(walk, s, SHG_F32, NULL, NULL);
        else if (dtype == SHG_F64)
            add(walk, s, SHG_F64, NULL, NULL);
        else
            add(walk, s, dtype, NULL, NULL);
    }
}

/* Finds the rows whose float32 sums would lose digits. */
static void find_crowded_rows(job *j, shg_arena *arena) {
    int64_t rows = j->walk.table_rows;
    uint8_t *terms = SHG_ARENA_ZEROS(arena, uint8_t, rows);
    if (!terms) return;
    const piece all = plane_of(j, 0);
    int64_t found = 0;
    for (int64_t k = 0; k < all.end; k++) {
        int64_t row = row_for(&all, k);
        if (row >= 0 && terms[row] <= FEW_TERMS) found += ++terms[row] > FEW_TERMS;
    }
    if (found == 0) return;
    int64_t row_size = shg_block_count(j->table) / rows * (shg_is_complex(j->table->dtype) ? 2 : 1);
    j->sums = SHG_ARENA_ZEROS(arena, double, found *row_size);
    j->crowded = SHG_ARENA_ARRAY(arena, uint32_t, rows);
    for (int64_t row = 0; j->crowded && row < rows; row++)
        j->crowded[row] = terms[row] > FEW_TERMS ? (uint32_t)++j->crowded_rows : 0;
}

shg_status SHG_THIS_ISA(shg_cpu_add_rows)(shg_device *device, const shg_block *blocks,
                                          const void *params) {
    if (shg_block_count(&blocks[0]) == 0 || shg_block_count(&blocks[1]) == 0) return SHG_OK;
    job j = job_of(&blocks[0], &blocks[1], &blocks[2], params);
    shg_arena arena = {.device = device};
    if (shg_is_float(blocks->dtype) && !shg_is_double(blocks->dtype) &&
        j.walk.list_rows > FEW_TERMS)
        find_crowded_rows(&j, &arena);
    int threads = shg_threads_for(device, (double)shg_block_count(j.list) * COST);
    int64_t planes = shg_loops_count(&j.walk.planes);
    j.pieces = shg_ceil_div(threads, planes);
    if (!arena.failed) shg_parallel_for(threads, planes * j.pieces, add_pieces, &j);
    return shg_arena_close(&arena);
}

shg_status SHG_THIS_ISA(shg_cpu_check_index)(shg_device *device, const shg_block *blocks,
                                             const void *params) {
    const shg_check_index_params *check = params;
    const int64_t *index = blocks->data;
    for (int64_t k = 0; k < blocks->shape[0]; k++) {
        int64_t value = index[k * blocks->strides[0]];
        if (value < 0 || value >= check->size)
            return shg_report_bad_index(device, check, blocks->offset[0] + k, value);
    }
    return SHG_OK;
}
