/* A tile's cells in memory: where they lie in an array, or in a copy with its padding. */
#ifndef SHG_KERNELS_CONV_CELLS_H
#define SHG_KERNELS_CONV_CELLS_H

#include "kernels/conv/tiles.h"
#include "kernels/cpu/lanes.h"

/* A box of cells, each of which starts a run of channels. Steps count numbers. */
typedef struct {
    shg_real_t *data;
    int64_t size[SHG_TILE_AXES], step[SHG_TILE_AXES];
} shg_cells;

/* Row-major, with `pitch` numbers to a cell. */
static inline shg_cells shg_dense_cells(shg_real_t *data, const int64_t *size, int64_t pitch) {
    shg_cells cells = {.data = data};
    for (int a = SHG_TILE_AXES - 1; a >= 0; pitch *= size[a--]) {
        cells.size[a] = size[a];
        cells.step[a] = pitch;
    }
    return cells;
}

/* A row is the cells along the last axis. */
static inline int64_t shg_count_rows(const shg_cells *cells) {
    return cells->size[0] * cells->size[1] * cells->size[2];
}

static inline int64_t shg_row_offset(const int64_t *size, const int64_t *step, int64_t row) {
    if (row < size[2]) return row * step[2];
    return row / size[2] / size[1] * step[0] + row / size[2] % size[1] * step[1] +
           row % size[2] * step[2];
}

static inline shg_real_t *shg_row_of(const shg_cells *cells, int64_t row) {
    return cells->data + shg_row_offset(cells->size, cells->step, row);
}

/* The part's cells that lie within the array. Unless it is null, `skipped` gets the number that
 * come before them on each axis. */
#define shg_cells_within SHG_THIS_REAL(shg_cells_within)
shg_cells shg_cells_within(const shg_conv_array *array, const shg_tile_part *part,
                           int64_t *skipped);

/* All the part's cells: in the array, if it has them all with dense channels, and with no gaps in a
 * row if `dense_rows`; otherwise copied to `buffer`, which has a vector to spare. */
#define shg_read_cells SHG_THIS_REAL(shg_read_cells)
shg_cells shg_read_cells(shg_real_t *buffer, const shg_conv_array *array, const shg_tile_part *part,
                         bool dense_rows);

/* Where a forward pass puts its sums: y, or the result before GELU if that is wanted. */
static inline shg_conv_array shg_conv_sums(const shg_conv_problem *p) {
    shg_conv_array sums = p->y;
    if (p->gelu && p->before_gelu) sums.data = p->before_gelu;
    return sums;
}

/* Turns a tile's sums into y, if the problem has a GELU. */
#define shg_activate_cells SHG_THIS_REAL(shg_activate_cells)
void shg_activate_cells(const shg_conv_problem *p, const shg_tile_part *part);

/* The next tile's x and y, which are prefetched a few lines at each tick while this tile is
 * computed. The pace comes from the number of ticks that the last tile took. */
typedef struct {
    shg_cells boxes[2];
    int64_t row_bytes[2], row, ticks;
    int box, pace;
    const char *at, *end;
} shg_lookahead;

/* `next` may be null. */
#define shg_lookahead_start SHG_THIS_REAL(shg_lookahead_start)
void shg_lookahead_start(shg_lookahead *ahead, const shg_conv_problem *p,
                         const shg_conv_tile *next);
#define shg_lookahead_next_row SHG_THIS_REAL(shg_lookahead_next_row)
void shg_lookahead_next_row(shg_lookahead *ahead);

SHG_INLINE void shg_lookahead_tick(shg_lookahead *ahead) {
    ahead->ticks++;
    const char *at = ahead->at;
    for (int left = ahead->pace; left > 0; left--, at += 64) {
        if (__builtin_expect(at >= ahead->end, 0)) {
            shg_lookahead_next_row(ahead);
            if (ahead->pace == 0) return;
            at = ahead->at;
        }
        __builtin_prefetch(at, 0, 2);
    }
    ahead->at = at;
}

#endif
