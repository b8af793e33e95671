/* The CPU's table of a basis, folded by its symmetries.
 *
 * Each basis function is even or odd under a mirror: Legendre functions about the equator, and
 * sines and cosines about point 0. On an even number of points, these are also even or odd under a
 * half turn. So a position stands for its 2 or 4 images, and the table has one column for them all.
 * Bit 0 of an image's number is the mirror, and bit 1 the half turn. Term `order + r` changes sign
 * under those whose bits are set in r % images. */
#ifndef SHG_KERNELS_HARMONICS_TABLE_H
#define SHG_KERNELS_HARMONICS_TABLE_H

#include "kernels/harmonics/functions.h"

enum { SHG_MAX_IMAGES = 4 };

typedef struct {
    int64_t base; /* the global index of image 0, or for a latitude, its row from the north */
    /* Each image's index in the block, or -1 if another rank has it or it is an earlier image. */
    int64_t points[SHG_MAX_IMAGES];
} shg_position;

typedef struct {
    shg_basis basis;
    int64_t first_point, points, terms, orders, dtype;
} shg_table_key;

typedef struct {
    shg_table_key key;
    shg_device *device;
    int images;
    int64_t count; /* of the positions that have an image in the block */
    shg_position *positions;
    shg_latitude *latitudes;

    /* For each order that is held, the rows (terms - order, count). */
    int64_t first_order, orders;
    void *values;
    int64_t bytes;
} shg_basis_table;

/* The number of rows that come before those of `order`. */
static inline int64_t shg_table_rows_before(const shg_basis_table *table, int64_t order) {
    int64_t first = shg_min_i64(table->first_order, table->key.terms);
    int64_t last = shg_min_i64(order, table->key.terms);
    return (last - first) * (2 * table->key.terms - first - last + 1) / 2;
}

/* A table that holds all the orders is kept in the device's cache. One that would be too large
 * holds the first few. Null means that memory ran out, with the cause noted. */
shg_basis_table *shg_basis_table_open(shg_device *device, const shg_basis *basis,
                                      const shg_transform_shape *shape, shg_dtype dtype);
/* Moves on to the next few orders. If there are none it closes the table, and gives null. */
shg_basis_table *shg_basis_table_next(shg_basis_table *table);

#endif
