#include "kernels/harmonics/table.h"

#include <stdlib.h>

#include "kernels/cpu/arena.h"
#include "kernels/cpu/parallel.h"
#include "kernels/harmonics/functions.h"

enum { MAX_TABLE_BYTES = 256 << 20, LATITUDES_AT_ONCE = 64 };

typedef struct {
    shg_basis basis;
    int64_t first_point, points, terms, orders, dtype;
} table_key;

typedef struct {
    const table_key *key;
    const shg_basis_table *table;
    shg_latitude *latitudes;
} builder;

static void drop_table(void *value) {
    shg_basis_table *table = value;
    if (!table) return;
    free(table->positions);
    free(table->values);
    free(table);
}

/* Fills `positions`, which has room for one for each of the block's points. Gives their number. */
static int64_t list_positions(const table_key *key, int images, shg_position *positions) {
    int64_t n = key->basis.points, count = 0;
    bool fourier = key->basis.kind == SHG_BASIS_FOURIER;
    for (int64_t base = 0; base <= (fourier ? n : n - 1) / images; base++) {
        int64_t north = key->basis.south_to_north ? n - 1 - base : base;
        const int64_t global[SHG_MAX_IMAGES] = {north, fourier ? (n - base) % n : n - 1 - north,
                                                n / 2 + base, n / 2 - base};
        shg_position position = {.base = base};
        bool held = false;
        for (int i = 0; i < images; i++) {
            int64_t local = global[i] - key->first_point;
            for (int earlier = 0; earlier < i; earlier++)
                if (global[earlier] == global[i]) local = -1;
            position.points[i] = local >= 0 && local < key->points ? local : -1;
            held |= position.points[i] >= 0;
        }
        if (held) positions[count++] = position;
    }
    return count;
}

static void set_value(const builder *b, int64_t row, int64_t column, double value) {
    int64_t at = row * b->table->count + column;
    if (b->key->dtype == SHG_F64)
        ((double *)b->table->values)[at] = value;
    else /* Subnormal numbers would slow the products down. */
        ((float *)b->table->values)[at] = fabs(value) < 1e-25 ? 0 : (float)value;
}

static void fill_fourier_rows(int64_t first, int64_t end, int thread, const void *arg) {
    (void)thread;
    const builder *b = arg;
    for (int64_t term = first; term < end; term++)
        for (int64_t p = 0; p < b->table->count; p++)
            set_value(b, term, p,
                      shg_fourier_term(&b->key->basis, term, b->table->positions[p].base));
}

static void find_latitudes(int64_t first, int64_t end, int thread, const void *arg) {
    (void)thread;
    const builder *b = arg;
    for (int64_t p = first; p < end; p++)
        b->latitudes[p] = shg_basis_latitude(&b->key->basis, b->table->positions[p].base);
}

static void fill_legendre_columns(int64_t first, int64_t end, int thread, const void *arg) {
    (void)thread;
    const builder *b = arg;
    const shg_basis_table *table = b->table;
    int64_t end_order = shg_min_i64(table->first_order + table->orders, table->terms);
    for (int64_t m = table->first_order; m < end_order; m++) {
        double norm = shg_legendre_norm(m);
        for (int64_t start = first; start < end; start += LATITUDES_AT_ONCE) {
            int64_t count = shg_min_i64(LATITUDES_AT_ONCE, end - start);
            const shg_latitude *latitudes = b->latitudes + start;
            shg_legendre functions[LATITUDES_AT_ONCE];
            for (int64_t p = 0; p < count; p++)
                functions[p] = shg_legendre_seed(m, norm, latitudes[p].sine);
            for (int64_t l = m, row = shg_table_rows_before(table, m); l < table->terms;
                 l++, row++) {
                shg_legendre_step step = shg_legendre_step_to(l + 1, m);
                for (int64_t p = 0; p < count; p++)
                    set_value(b, row, start + p,
                              shg_legendre_next(&functions[p], step, &latitudes[p]));
            }
        }
    }
}

static bool fill_table(shg_device *device, const table_key *key, shg_basis_table *table) {
    table->images = key->basis.kind == SHG_BASIS_FOURIER && key->basis.points % 2 == 0 ? 4 : 2;
    table->terms = key->terms;
    table->positions = calloc((size_t)key->points + 1, sizeof *table->positions);
    if (!table->positions) return false;
    table->count = list_positions(key, table->images, table->positions);

    int64_t first = table->first_order, row_bytes = table->count * shg_dtype_size(key->dtype);
    table->orders = key->orders - first;
    while (table->orders > 1 &&
           shg_table_rows_before(table, first + table->orders) * row_bytes > MAX_TABLE_BYTES)
        table->orders--;
    int64_t rows = shg_table_rows_before(table, first + table->orders);
    table->values = malloc((size_t)(rows * row_bytes) + 1);
    if (!table->values) return false;

    int threads = shg_threads_for(device, (double)rows * (double)table->count);
    builder b = {key, table, NULL};
    if (key->basis.kind == SHG_BASIS_FOURIER) {
        shg_parallel_for(threads, rows, fill_fourier_rows, &b);
        return true;
    }
    shg_arena arena = {.device = device};
    b.latitudes = SHG_ARENA_ARRAY(&arena, shg_latitude, table->count);
    if (!arena.failed) {
        shg_parallel_for(threads, table->count, find_latitudes, &b);
        shg_parallel_for(threads, table->count, fill_legendre_columns, &b);
    }
    return shg_arena_close(&arena) == SHG_OK;
}

shg_basis_table *shg_basis_table_open(shg_device *device, const shg_basis *basis,
                                      const shg_transform_shape *shape, shg_dtype dtype,
                                      int64_t first_order) {
    table_key key = {*basis, shape->first_point, shape->points, shape->terms, shape->orders, dtype};
    key.basis.dim = 0;
    shg_basis_table *table = shg_cache_find(&device->plans, drop_table, &key, sizeof key);
    if (table) return table;
    table = calloc(1, sizeof *table);
    if (table) table->first_order = first_order;
    if (table && fill_table(device, &key, table)) {
        table->cached = table->orders == key.orders;
        if (!table->cached || shg_cache_add(&device->plans, drop_table, &key, sizeof key, table))
            return table;
    } else {
        drop_table(table);
    }
    shg_device_fail(device, SHG_ERR_MEMORY, "out of memory for a table of basis functions");
    return NULL;
}

void shg_basis_table_close(shg_basis_table *table) {
    if (!table->cached) drop_table(table);
}
