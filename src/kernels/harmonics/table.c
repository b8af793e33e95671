#include "kernels/harmonics/table.h"

#include <stdlib.h>

#include "kernels/cpu/parallel.h"

enum { MAX_CACHED_BYTES = 256 << 20, PIECE_BYTES = 16 << 20, LATITUDES_AT_ONCE = 64 };

static void drop_table(void *value) {
    shg_basis_table *table = value;
    if (!table) return;
    if (table->values)
        table->device->backend->free(table->device, table->values, (size_t)table->bytes);
    free(table->positions);
    free(table->latitudes);
    free(table);
}

/* Fills `positions`, which has room for one for each of the block's points. Gives their number. */
static int64_t list_positions(const shg_table_key *key, int images, shg_position *positions) {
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

static void store(const shg_basis_table *table, int64_t row, int64_t column, const double *values,
                  int64_t count) {
    int64_t at = row * table->count + column;
    if (table->key.dtype == SHG_F64)
        memcpy((double *)table->values + at, values, (size_t)count * sizeof *values);
    else /* Subnormal numbers would slow the products down. */
        for (int64_t i = 0; i < count; i++)
            ((float *)table->values)[at + i] = fabs(values[i]) < 1e-25 ? 0 : (float)values[i];
}

static void fill_fourier_columns(int64_t first, int64_t end, int thread, const void *arg) {
    (void)thread;
    const shg_basis_table *table = arg;
    for (int64_t term = 0; term < table->key.terms; term++)
        for (int64_t p = first; p < end; p++)
            store(table, term, p,
                  &(double){shg_fourier_term(&table->key.basis, term, table->positions[p].base)},
                  1);
}

static void find_latitudes(int64_t first, int64_t end, int thread, const void *arg) {
    (void)thread;
    const shg_basis_table *table = arg;
    for (int64_t p = first; p < end; p++)
        table->latitudes[p] = shg_basis_latitude(&table->key.basis, table->positions[p].base);
}

static void fill_legendre_columns(int64_t first, int64_t end, int thread, const void *arg) {
    (void)thread;
    const shg_basis_table *table = arg;
    int64_t degrees = table->key.terms;
    for (int64_t m = table->first_order; m < table->first_order + table->orders && m < degrees;
         m++) {
        double norm = shg_legendre_norm(m), values[LATITUDES_AT_ONCE];
        for (int64_t start = first; start < end; start += LATITUDES_AT_ONCE) {
            int64_t count = shg_min_i64(LATITUDES_AT_ONCE, end - start);
            const shg_latitude *latitudes = table->latitudes + start;
            shg_legendre functions[LATITUDES_AT_ONCE];
            for (int64_t p = 0; p < count; p++)
                functions[p] = shg_legendre_seed(m, norm, latitudes[p].sine);
            for (int64_t l = m, row = shg_table_rows_before(table, m); l < degrees; l++, row++) {
                shg_legendre_step step = shg_legendre_step_to(l + 1, m);
                for (int64_t p = 0; p < count; p++)
                    values[p] = shg_legendre_next(&functions[p], step, &latitudes[p]);
                store(table, row, start, values, count);
            }
        }
    }
}

static int64_t bytes_up_to(const shg_basis_table *table, int64_t order) {
    return shg_table_rows_before(table, order) * table->count * shg_dtype_size(table->key.dtype);
}

static void for_each_column(const shg_basis_table *table, shg_range_fn *run) {
    int threads = shg_threads_for(table->device, (double)table->bytes / 4);
    shg_parallel_for(threads, table->count, run, table);
}

/* Computes as many orders from `first` on as there is room for. */
static void fill_orders(shg_basis_table *table, int64_t first) {
    table->first_order = first;
    table->orders = 0;
    while (first + table->orders < table->key.orders &&
           bytes_up_to(table, first + table->orders + 1) <= table->bytes)
        table->orders++;
    for_each_column(table, table->latitudes ? fill_legendre_columns : fill_fourier_columns);
}

/* The values come from the back end itself: they outlive any step, so they stay out of the pool. */
static bool start_table(shg_basis_table *table) {
    const shg_table_key *key = &table->key;
    bool fourier = key->basis.kind == SHG_BASIS_FOURIER;
    table->images = fourier && key->basis.points % 2 == 0 ? 4 : 2;
    table->positions = calloc((size_t)key->points + 1, sizeof *table->positions);
    if (!table->positions) return false;
    table->count = list_positions(key, table->images, table->positions);
    if (!fourier) table->latitudes = calloc((size_t)table->count + 1, sizeof *table->latitudes);

    table->bytes = shg_max_i64(bytes_up_to(table, key->orders), 1);
    if (table->bytes > MAX_CACHED_BYTES)
        table->bytes = shg_max_i64(PIECE_BYTES, bytes_up_to(table, 1));
    table->values = table->device->backend->allocate(table->device, (size_t)table->bytes);
    if (!table->values || (!fourier && !table->latitudes)) return false;
    if (!fourier) for_each_column(table, find_latitudes);
    fill_orders(table, 0);
    return true;
}

static bool is_whole(const shg_basis_table *table) {
    return table->orders == table->key.orders;
}

shg_basis_table *shg_basis_table_open(shg_device *device, const shg_basis *basis,
                                      const shg_transform_shape *shape, shg_dtype dtype) {
    shg_table_key key = {*basis,       shape->first_point, shape->points,
                         shape->terms, shape->orders,      dtype};
    key.basis.dim = 0;
    shg_basis_table *table = shg_cache_find(&device->plans, drop_table, &key, sizeof key);
    if (table) return table;
    table = malloc(sizeof *table);
    if (table) *table = (shg_basis_table){.key = key, .device = device};
    if (!table || !start_table(table))
        drop_table(table);
    else if (!is_whole(table) || shg_cache_add(&device->plans, drop_table, &key, sizeof key, table))
        return table;
    shg_device_fail(device, SHG_ERR_MEMORY, "out of memory for a table of basis functions");
    return NULL;
}

shg_basis_table *shg_basis_table_next(shg_basis_table *table) {
    if (table->first_order + table->orders < table->key.orders) {
        fill_orders(table, table->first_order + table->orders);
        return table;
    }
    if (!is_whole(table)) drop_table(table);
    return NULL;
}
