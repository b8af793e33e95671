#include "kernels/cpu/walk.h"

#include <stdlib.h>

enum { CROSSED_COLS = 64 };

typedef struct {
    shg_block blocks[SHG_WALK_BLOCKS];
    int count, ndim;
    int64_t extent[SHG_MAX_DIMS], tiles[SHG_MAX_DIMS]; /* a tile's size, and their number */
    shg_tile_fn *visit;
    const void *arg;
} walk;

static void swap(int64_t *a, int64_t *b) {
    int64_t kept = *a;
    *a = *b;
    *b = kept;
}

static void swap_axes(walk *w, int a, int b) {
    for (int i = 0; i < w->count; i++) {
        swap(&w->blocks[i].shape[a], &w->blocks[i].shape[b]);
        swap(&w->blocks[i].strides[a], &w->blocks[i].strides[b]);
    }
}

/* If some block is densest along another axis than the columns, makes that one the rows. */
static bool cross_axes(walk *w) {
    int last = w->ndim - 1;
    for (int i = 1; i < w->count; i++) {
        const int64_t *strides = w->blocks[i].strides;
        int densest = last;
        for (int d = 0; d < last && w->blocks[i].data; d++)
            if (strides[d] != 0 && llabs(strides[d]) < llabs(strides[densest])) densest = d;
        if (densest == last) continue;
        for (int d = densest; d < last - 1; d++) swap_axes(w, d, d + 1);
        return true;
    }
    return false;
}

static void visit_tile(const walk *w, const int64_t *index) {
    int last = w->ndim - 1;
    const int64_t *shape = w->blocks[0].shape;
    shg_tile tile;
    tile.cols = shg_min_i64(w->extent[last], shape[last] - index[last]);
    tile.rows = last ? shg_min_i64(w->extent[last - 1], shape[last - 1] - index[last - 1]) : 1;
    for (int i = 0; i < w->count; i++) {
        const shg_block *block = &w->blocks[i];
        int64_t start = 0;
        for (int d = 0; d <= last; d++) start += index[d] * block->strides[d];
        char *data = block->data;
        tile.start[i] = start;
        tile.of[i] =
            (shg_matrix){data ? data + start * shg_dtype_size(block->dtype) : NULL, block->dtype,
                         last ? block->strides[last - 1] : 0, block->strides[last]};
    }
    w->visit(&tile, w->arg);
}

static void visit_range(int64_t first, int64_t end, int thread, const void *arg) {
    (void)thread;
    const walk *w = arg;
    int64_t index[SHG_MAX_DIMS] = {0}, rest = first;
    for (int d = w->ndim - 1; d >= 0 && rest > 0; d--) {
        index[d] = rest % w->tiles[d] * w->extent[d];
        rest /= w->tiles[d];
    }
    for (int64_t task = first; task < end; task++) {
        visit_tile(w, index);
        for (int d = w->ndim - 1; d >= 0; d--) {
            index[d] += w->extent[d];
            if (index[d] < w->blocks[0].shape[d]) break;
            index[d] = 0;
        }
    }
}

void shg_walk(const shg_device *device, const shg_block *blocks, int count, int cost,
              shg_tile_fn *visit, const void *arg) {
    int64_t elements = shg_block_count(blocks);
    if (elements == 0) return;
    walk w;
    memcpy(w.blocks, blocks, (size_t)count * sizeof *blocks);
    shg_blocks_simplify(w.blocks, count);
    w.count = count;
    w.ndim = w.blocks[0].ndim;
    w.visit = visit;
    w.arg = arg;

    int last = w.ndim - 1;
    const int64_t *shape = w.blocks[0].shape;
    int64_t widest = SHG_TILE_ELEMENTS;
    if (cross_axes(&w)) widest = shg_max_i64(CROSSED_COLS, widest / shape[last - 1] / 16 * 16);
    for (int d = 0; d < last; d++) w.extent[d] = 1;
    w.extent[last] = shg_min_i64(shape[last], widest);
    if (last > 0) w.extent[last - 1] = SHG_TILE_ELEMENTS / w.extent[last];
    for (int d = 0; d <= last; d++) w.tiles[d] = shg_ceil_div(shape[d], w.extent[d]);
    shg_parallel_for(shg_threads_for(device, (double)elements * cost), shg_product(w.tiles, w.ndim),
                     visit_range, &w);
}
