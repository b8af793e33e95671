/* How the CPU cuts a convolution into tiles that fit its cache.
 *
 * Outputs are dealt into phases whose inputs lie a dilation apart, so within a tile the taps are
 * always adjacent. */
#ifndef SHG_KERNELS_CONV_TILES_H
#define SHG_KERNELS_CONV_TILES_H

#include "kernels/conv/kernel.h"

enum {
    SHG_TILE_AXES = 1 + SHG_CONV_AXES, /* the batch is an axis with one tap */
    /* Winograd's F(4, 3) gives a quad of outputs from 6 products, where the plain sum takes 12.
     * It is nested on up to two axes, each a level. */
    SHG_QUAD = 4,
    SHG_PLANES = 6,
    SHG_MAX_LEVELS = 2,
    SHG_LANEWISE_ROWS = 8 /* that a lanewise convolution takes at once */
};

/* Axis `a` of a tile is this axis of an array. */
static inline int shg_tile_dim(int a) {
    return a == 0 ? 0 : a + 1;
}

typedef struct {
    int64_t outputs, taps, stride, dilation, pad;
    int64_t phases; /* a tile's outputs lie this far apart */
    int64_t hop;    /* the stride, in a tile's buffer */
    int64_t unit;   /* a buffer holds a multiple of this many outputs */
    int64_t size;   /* the most outputs in a tile */
    int64_t tiles;  /* in each phase */
} shg_tile_axis;

typedef struct {
    shg_tile_axis axes[SHG_TILE_AXES];
    int64_t tiles;
    int threads;
    int levels, level_axis[SHG_MAX_LEVELS];
} shg_tiling;

/* Cell i of a buffer's axis stands for index first + i * step of an array. Cells from `used` on,
 * and those beyond the array, hold zero. */
typedef struct {
    int64_t first[SHG_TILE_AXES], step[SHG_TILE_AXES], used[SHG_TILE_AXES], cells[SHG_TILE_AXES];
} shg_tile_part;

typedef struct {
    shg_tile_part x, y;
} shg_conv_tile;

typedef enum { SHG_CONV_GEMM, SHG_CONV_LANEWISE } shg_conv_method;

/* `problem` is a forward or backward-weights pass whose y is not empty. */
shg_tiling shg_plan_tiles(const shg_device *device, const shg_conv_problem *problem,
                          shg_conv_method method);
/* Returns false if the tile has no outputs. Tile 0 is the largest. */
bool shg_find_tile(const shg_tiling *tiling, int64_t index, shg_conv_tile *tile);

/* The backward-data pass is a forward pass of stride 1 for each of these residues of x's indices by
 * the stride. */
int64_t shg_count_residues(const shg_conv_problem *problem);
shg_conv_problem shg_residue_problem(const shg_conv_problem *problem, int64_t residue);

#endif
