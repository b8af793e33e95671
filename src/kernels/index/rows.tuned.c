/* Rows lie far apart, so these loops wait on memory. Each asks for its rows well ahead. */
#include "kernels/index/kernel.h"

#include "kernels/cpu/simd.h"

enum { AHEAD = 16, PREFETCH_BYTES = 256, LINE = 64, CHUNK = 2048, PARALLEL_ELEMENTS = 1 << 15 };

/* One plane, and the part of its work that a thread has. */
typedef struct {
    char *table, *list;
    const int64_t *index;
    int64_t index_step;
    int64_t begin, end;     /* of the list's rows */
    int64_t first, covered; /* of the table's global rows; `table` points to the first */
} share;

static share plane_of(const shg_row_walk *walk, const shg_block *table, const shg_block *list,
                      const shg_block *index, int64_t plane) {
    int64_t at[2] = {0, 0}, size = shg_dtype_size(table->dtype);
    shg_loops_locate(&walk->planes, plane, 2, at);
    return (share){.table = (char *)table->data + at[0] * size,
                   .list = (char *)list->data + at[1] * size,
                   .index = index->data,
                   .index_step = index->strides[0],
                   .end = walk->list_rows,
                   .first = walk->first_row,
                   .covered = walk->table_rows};
}

/* The row of the share's table that goes with row k of the list, or -1. */
SHG_INLINE int64_t row_for(const share *s, int64_t k) {
    uint64_t row = (uint64_t)s->index[k * s->index_step] - (uint64_t)s->first;
    return row < (uint64_t)s->covered ? (int64_t)row : -1;
}

SHG_INLINE void prefetch(const share *s, int64_t k, int64_t row_step, int64_t row_bytes) {
    int64_t row = k < s->end ? row_for(s, k) : -1;
    for (int64_t at = 0; row >= 0 && at < shg_min_i64(row_bytes, PREFETCH_BYTES); at += LINE)
        __builtin_prefetch(s->table + row * row_step + at);
}

SHG_INLINE void take(const shg_row_walk *walk, share s, int64_t size) {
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

shg_status SHG_THIS_ISA(shg_cpu_take_rows)(shg_device *device, const shg_block *blocks,
                                           const void *params) {
    const shg_block *list = &blocks[0], *table = &blocks[1];
    if (shg_block_count(list) == 0 || shg_block_count(table) == 0) return SHG_OK;
    shg_row_walk walk = shg_walk_rows(table, list, ((const shg_rows_params *)params)->dim);
    int64_t chunk = shg_ceil_div((int64_t)CHUNK * LINE, shg_max_i64(walk.width, LINE));
    int64_t chunks = shg_ceil_div(walk.list_rows, chunk);
    int64_t planes = shg_loops_count(&walk.planes);
    bool parallel = shg_block_count(list) > PARALLEL_ELEMENTS;
#pragma omp parallel for num_threads(device->threads) if (parallel)
    for (int64_t task = 0; task < planes * chunks; task++) {
        share s = plane_of(&walk, table, list, &blocks[2], task / chunks);
        s.begin = task % chunks * chunk;
        s.end = shg_min_i64(s.end, s.begin + chunk);
        switch (shg_dtype_size(table->dtype)) {
        case 1: take(&walk, s, 1); break;
        case 4: take(&walk, s, 4); break;
        case 8: take(&walk, s, 8); break;
        default: take(&walk, s, 16); break;
        }
    }
    return SHG_OK;
}

/* Adds `count` elements, each of `parts` numbers. The steps count elements. */
#define DEFINE_ADD(name, type)                                                                     \
    SHG_INLINE void name(void *table, const void *list, int64_t count, int64_t to_step,            \
                         int64_t from_step, int parts) {                                           \
        typedef type number;                                                                       \
        number *restrict to = table;                                                               \
        const number *restrict from = list;                                                        \
        if (to_step == 1 && from_step == 1)                                                        \
            for (int64_t j = 0; j < count * parts; j++) to[j] += from[j];                          \
        else if (to_step == 1 && from_step == 0 && parts == 1)                                     \
            for (int64_t j = 0; j < count; j++) to[j] += from[0];                                  \
        else                                                                                       \
            for (int64_t j = 0; j < count; j++)                                                    \
                for (int p = 0; p < parts; p++)                                                    \
                    to[j * to_step * parts + p] += from[j * from_step * parts + p];                \
    }
DEFINE_ADD(add_floats, float)
DEFINE_ADD(add_doubles, double)
DEFINE_ADD(add_integers, uint64_t)

SHG_INLINE void add(const shg_row_walk *walk, share s, shg_dtype dtype) {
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
        else
            add_floats(to, from, width, to_step, from_step, parts);
    }
}

/* Threads own bands of the table's rows, so each row's terms are added in the list's order. */
shg_status SHG_THIS_ISA(shg_cpu_add_rows)(shg_device *device, const shg_block *blocks,
                                          const void *params) {
    const shg_block *table = &blocks[0], *list = &blocks[1];
    if (shg_block_count(list) == 0 || shg_block_count(table) == 0) return SHG_OK;
    shg_row_walk walk = shg_walk_rows(table, list, ((const shg_rows_params *)params)->dim);
    int64_t planes = shg_loops_count(&walk.planes);
    bool parallel = shg_block_count(list) > PARALLEL_ELEMENTS;
    int64_t bands = parallel ? shg_ceil_div(device->threads, planes) : 1;
#pragma omp parallel for num_threads(device->threads) if (parallel)
    for (int64_t task = 0; task < planes * bands; task++) {
        share s = plane_of(&walk, table, list, &blocks[2], task / bands);
        int64_t start = shg_even_offset(walk.table_rows, bands, task % bands);
        s.covered = shg_even_offset(walk.table_rows, bands, task % bands + 1) - start;
        if (s.covered == 0) continue;
        s.first += start;
        s.table += start * walk.table.row * shg_dtype_size(table->dtype);
        switch (table->dtype) {
        case SHG_F32: add(&walk, s, SHG_F32); break;
        case SHG_F64: add(&walk, s, SHG_F64); break;
        default: add(&walk, s, table->dtype); break;
        }
    }
    return SHG_OK;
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
