/* How one convolution lies in scratch memory. Part of engine.h. */
#ifndef SHG_KERNELS_CONV_JOB_H
#define SHG_KERNELS_CONV_JOB_H

#include "kernels/conv/winograd.h"

/* The cells on each axis of a dense buffer, and the numbers in each cell. */
typedef struct {
    int64_t cells[SHG_TILE_AXES], pitch;
} extent;

/* What the lanes of a vector hold. */
typedef enum {
    ACROSS_OUTPUTS, /* a product for each group */
    ACROSS_GROUPS,  /* depthwise: one product, in which each lane has its own input */
    ACROSS_INPUTS   /* few outputs: a product for each, whose lanes are then summed */
} lane_use;

/* What all workers share. The weights' buffer is (groups, taps..., inputs, w_pitch). */
typedef struct {
    const shg_conv_problem *p;
    shg_tiling tiling;
    lane_use lanes;
    int64_t groups, inputs, width; /* the products, and the channels that each takes and gives */
    int64_t w_group_step, w_lane_step; /* in the caller's weights */
    int64_t y_pitch, w_pitch;
    extent w_extent;
    transform w_level[SHG_MAX_LEVELS];
    int64_t w_size[SHG_MAX_LEVELS + 1]; /* of all the planes at each level */
    real *w[SHG_MAX_LEVELS + 1];        /* backward weights keeps each worker's sums in the last */
    real *bias;
    char *workers;
    int64_t worker_bytes;
} job;

/* One worker's buffers at each level, and how the current tile lies in them. */
typedef struct {
    real *x[SHG_MAX_LEVELS + 1], *y[SHG_MAX_LEVELS + 1];
    real *y_lanes; /* ACROSS_INPUTS: one output's terms, (cells, w_pitch) */
    transform x_level[SHG_MAX_LEVELS], y_level[SHG_MAX_LEVELS];
    extent x_plane, y_plane;         /* at the last level */
    int64_t *cell_at, *tap_at;       /* offsets in x's plane */
    int64_t cells, taps;             /* their numbers; a tap counts once for each input */
    int64_t laid_out[SHG_TILE_AXES]; /* the y cells of the tile that all this describes */
} worker;

static int64_t extent_size(const extent *e) {
    return shg_product(e->cells, SHG_TILE_AXES) * e->pitch;
}

static extent extent_of(const shg_tile_part *part, int64_t pitch) {
    extent e = {.pitch = pitch};
    memcpy(e.cells, part->cells, sizeof e.cells);
    return e;
}

/* The transform of a buffer along axis `a`. The extent becomes that of each plane. */
static transform plan_transform(extent *e, int a, int64_t quads) {
    transform t = {.outer = shg_product(e->cells, a),
                   .cells = e->cells[a],
                   .quads = quads,
                   .inner = shg_product(e->cells + a + 1, SHG_TILE_AXES - a - 1) * e->pitch};
    e->cells[a] = quads;
    t.plane = shg_round_up(extent_size(e), LANES) + LANES;
    return t;
}

/* Rows a large power of two apart would share a few of the cache's sets. */
static int64_t pitch_for(int64_t channels) {
    int64_t pitch = shg_round_up(channels, LANES);
    return pitch % (8 * LANES) == 0 ? pitch + LANES : pitch;
}

static lane_use choose_lanes(const shg_conv_problem *p) {
    enum { COST_OF_SUM = 8 }; /* of a vector's lanes, in products */
    int64_t outputs = p->w.size[0], inputs = p->w.size[1];
    if (p->groups > 1) return outputs == 1 && inputs == 1 ? ACROSS_GROUPS : ACROSS_OUTPUTS;
    int64_t taps = shg_product(p->w.size + 2, SHG_CONV_AXES);
    int64_t across_inputs = outputs * (2 * taps * shg_ceil_div(inputs, LANES) + COST_OF_SUM);
    return across_inputs < taps * inputs ? ACROSS_INPUTS : ACROSS_OUTPUTS;
}

static job plan_job(const shg_conv_problem *p, int threads, bool allow_winograd) {
    job j = {.p = p,
             .lanes = choose_lanes(p),
             .groups = p->groups,
             .inputs = p->w.size[1],
             .width = p->w.size[0],
             .w_group_step = p->group_step,
             .w_lane_step = p->w.step[0]};
    j.tiling = shg_plan_tiles(p, threads, allow_winograd && j.lanes == ACROSS_OUTPUTS);
    if (j.lanes == ACROSS_GROUPS) {
        j.groups = 1;
        j.width = p->groups;
        j.w_lane_step = p->group_step;
    }
    j.y_pitch = pitch_for(p->y.size[1] - j.width + shg_round_up(j.width, LANES));
    if (j.lanes == ACROSS_INPUTS) {
        j.groups = j.y_pitch = p->w.size[0];
        j.inputs = 1;
        j.width = p->w.size[1];
        j.w_group_step = p->w.step[0];
        j.w_lane_step = p->w.step[1];
    }
    j.w_pitch = pitch_for(j.width);
    j.w_extent =
        (extent){{j.groups, p->w.size[2], p->w.size[3], p->w.size[4]}, j.inputs * j.w_pitch};
    j.w_size[0] = extent_size(&j.w_extent);
    for (int level = 0, planes = SHG_PLANES; level < j.tiling.levels;
         level++, planes *= SHG_PLANES) {
        j.w_level[level] = plan_transform(&j.w_extent, j.tiling.level_axis[level], 1);
        j.w_size[level + 1] = planes * j.w_level[level].plane;
    }
    return j;
}

static void plan_levels(const job *j, worker *w, const shg_tile *tile) {
    w->x_plane = extent_of(&tile->x, j->p->x.size[1]);
    w->y_plane = extent_of(&tile->y, j->y_pitch);
    for (int level = 0; level < j->tiling.levels; level++) {
        int a = j->tiling.level_axis[level];
        int64_t quads = tile->y.cells[a] / SHG_QUAD;
        w->x_level[level] = plan_transform(&w->x_plane, a, quads);
        w->y_level[level] = plan_transform(&w->y_plane, a, quads);
    }
    w->cells = shg_product(w->y_plane.cells, SHG_TILE_AXES);
    w->taps = shg_product(j->w_extent.cells + 1, SHG_CONV_AXES) * j->inputs;
}

/* Lists the offsets of a box's points, in row-major order. */
static void list_offsets(int64_t *to, const int64_t *size, const int64_t *step) {
    for (int64_t i = 0; i < size[0]; i++)
        for (int64_t k = 0; k < size[1]; k++)
            for (int64_t m = 0; m < size[2]; m++)
                for (int64_t n = 0; n < size[3]; n++)
                    *to++ = i * step[0] + k * step[1] + m * step[2] + n * step[3];
}

static void lay_out(const job *j, worker *w, const shg_tile *tile) {
    if (memcmp(w->laid_out, tile->y.cells, sizeof w->laid_out) == 0) return;
    memcpy(w->laid_out, tile->y.cells, sizeof w->laid_out);
    plan_levels(j, w, tile);
    int64_t step[SHG_TILE_AXES], hop[SHG_TILE_AXES], size = w->x_plane.pitch;
    for (int a = SHG_TILE_AXES - 1; a >= 0; size *= w->x_plane.cells[a--]) {
        step[a] = size;
        hop[a] = size * j->tiling.axes[a].hop;
    }
    const int64_t *taps = j->w_extent.cells;
    list_offsets(w->cell_at, w->y_plane.cells, hop);
    list_offsets(w->tap_at, (int64_t[]){taps[1], taps[2], taps[3], j->inputs},
                 (int64_t[]){step[1], step[2], step[3], 1});
}

/* Deals out scratch memory. With no base it only counts. */
typedef struct {
    char *base;
    int64_t used;
} arena;

static void *carve(arena *from, int64_t count, size_t size) {
    char *start = from->base ? from->base + from->used : NULL;
    from->used += shg_round_up(count * (int64_t)size + (int64_t)sizeof(vec), 64);
    return start;
}

static worker carve_worker(const job *j, arena *from) {
    worker w = {0};
    shg_tile largest;
    shg_find_tile(&j->tiling, 0, &largest);
    plan_levels(j, &w, &largest);
    extent x = extent_of(&largest.x, j->p->x.size[1]), y = extent_of(&largest.y, j->y_pitch);
    w.x[0] = carve(from, extent_size(&x), sizeof(real));
    w.y[0] = carve(from, extent_size(&y), sizeof(real));
    for (int level = 0; level < j->tiling.levels; level++) {
        w.x[level + 1] = carve(from, SHG_PLANES * w.x_level[level].plane, sizeof(real));
        w.y[level + 1] = carve(from, SHG_PLANES * w.y_level[level].plane, sizeof(real));
    }
    if (j->lanes == ACROSS_INPUTS) w.y_lanes = carve(from, w.cells * j->w_pitch, sizeof(real));
    w.cell_at = carve(from, w.cells, sizeof(int64_t));
    w.tap_at = carve(from, w.taps, sizeof(int64_t));
    return w;
}

static void carve_job(job *j, arena *from) {
    for (int level = 0; level <= j->tiling.levels; level++) {
        bool sums = j->p->pass == SHG_CONV_BACKWARD_WEIGHTS && level == j->tiling.levels;
        j->w[level] = carve(from, j->w_size[level] * (sums ? j->tiling.workers : 1), sizeof(real));
    }
    j->bias = carve(from, j->y_pitch, sizeof(real));
    arena one = {0};
    carve_worker(j, &one);
    j->worker_bytes = one.used;
    j->workers = carve(from, j->tiling.workers, (size_t)one.used);
}

#endif
