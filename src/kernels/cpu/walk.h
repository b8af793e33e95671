/* Visiting strided blocks of one shape together, a small tile at a time, on the device's threads.
 */
#ifndef SHG_KERNELS_CPU_WALK_H
#define SHG_KERNELS_CPU_WALK_H

#include "kernels/cpu/parallel.h"

enum { SHG_WALK_BLOCKS = 4, SHG_TILE_ELEMENTS = 2048 };

/* A matrix in memory. Steps count elements. */
typedef struct {
    void *data;
    shg_dtype dtype;
    int64_t row_step, col_step;
} shg_matrix;

typedef struct {
    int64_t rows, cols; /* SHG_TILE_ELEMENTS at most, in all */
    shg_matrix of[SHG_WALK_BLOCKS];
    int64_t start[SHG_WALK_BLOCKS]; /* elements from each block's first, even if it has no data */
} shg_tile;

typedef void shg_tile_fn(const shg_tile *tile, const void *arg);

/* Columns follow the first block's smallest stride. `cost` is an element's work, in additions. */
void shg_walk(const shg_device *device, const shg_block *blocks, int count, int cost,
              shg_tile_fn *visit, const void *arg);

static inline void *shg_matrix_at(const shg_matrix *matrix, int64_t row, int64_t col) {
    int64_t at = row * matrix->row_step + col * matrix->col_step;
    return (char *)matrix->data + at * shg_dtype_size(matrix->dtype);
}

#endif
