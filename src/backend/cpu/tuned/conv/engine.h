/* The CPU's convolution, for one precision. The file that includes it defines the types `real` and
 * `vec`, LANES, load_part(), store_part() and gelu(), and gets convolve().
 *
 * Each worker takes a run of tiles. It copies a tile's x to a buffer, and multiplies it by the
 * weights to give y, or by y to give the weights. Each Winograd level turns that into six such
 * jobs, on planes with a quarter of the cells and a third of the taps. */
#ifndef SHG_CPU_CONV_ENGINE_H
#define SHG_CPU_CONV_ENGINE_H

#include "backend/cpu/tuned/conv/product.h"
#include "backend/cpu/tuned/conv/winograd.h"

/* The cells on each axis of a dense buffer, and the numbers in each cell. */
typedef struct {
    int64_t cells[SHG_TILE_AXES], pitch;
} extent;

/* What all workers share. The weights' buffer is (groups, taps..., inputs, w_pitch). */
typedef struct {
    const shg_conv_problem *p;
    shg_tiling tiling;
    bool lanewise;                 /* depthwise: treated as one group, with one input a lane */
    int64_t groups, inputs, width; /* the products, and the channels that each takes and gives */
    int64_t y_pitch, w_pitch;
    extent w_extent;
    transform w_level[SHG_MAX_LEVELS];
    int64_t w_size[SHG_MAX_LEVELS + 1]; /* of all the planes at each level */
    real *w[SHG_MAX_LEVELS + 1];        /* the W form keeps each worker's sums in the last */
    real *bias;
    char *workers;
    int64_t worker_bytes;
} job;

/* One worker's buffers at each level, and how the current tile lies in them. */
typedef struct {
    real *x[SHG_MAX_LEVELS + 1], *y[SHG_MAX_LEVELS + 1];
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

static job plan_job(const shg_conv_problem *p, int threads, bool allow_winograd) {
    job j = {.p = p, .tiling = shg_plan_tiles(p, threads, allow_winograd)};
    j.lanewise = p->groups > 1 && p->w.size[0] == 1 && p->w.size[1] == 1;
    j.groups = j.lanewise ? 1 : p->groups;
    j.inputs = p->w.size[1];
    j.width = p->y.size[1] / j.groups;
    j.w_pitch = pitch_for(j.width);
    j.y_pitch = pitch_for(p->y.size[1] - j.width + shg_round_up(j.width, LANES));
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
    w.cell_at = carve(from, w.cells, sizeof(int64_t));
    w.tap_at = carve(from, w.taps, sizeof(int64_t));
    return w;
}

static void carve_job(job *j, arena *from) {
    for (int level = 0; level <= j->tiling.levels; level++) {
        bool sums = j->p->form == SHG_CONV_W && level == j->tiling.levels;
        j->w[level] = carve(from, j->w_size[level] * (sums ? j->tiling.workers : 1), sizeof(real));
    }
    j->bias = carve(from, j->y_pitch, sizeof(real));
    arena one = {0};
    carve_worker(j, &one);
    j->worker_bytes = one.used;
    j->workers = carve(from, j->tiling.workers, (size_t)one.used);
}

static void multiply_groups(const job *j, const worker *w, const real *x, real *y, real *weights) {
    for (int64_t g = 0; g < j->groups; g++) {
        real *group_w = weights + g * w->taps * j->w_pitch, *group_y = y + g * j->width;
        const real *group_x = x + g * j->inputs;
        if (j->p->form == SHG_CONV_W)
            multiply(&(product){group_w, group_x, group_y, w->tap_at, w->cell_at, w->taps, w->cells,
                                j->width, j->w_pitch, j->y_pitch, j->lanewise, true});
        else
            multiply(&(product){group_y, group_x, group_w, w->cell_at, w->tap_at, w->cells, w->taps,
                                j->width, j->y_pitch, j->w_pitch, j->lanewise, false});
    }
}

/* `plane` numbers the job among those at its level. */
static void run_level(const job *j, const worker *w, int level, int64_t plane, real *x, real *y,
                      real *weights) {
    if (level == j->tiling.levels || level == SHG_MAX_LEVELS) {
        multiply_groups(j, w, x, y,
                        weights + (level > 0 ? plane * j->w_level[level - 1].plane : 0));
        return;
    }
    transform x_level = w->x_level[level], y_level = w->y_level[level];
    real *x_planes = w->x[level + 1], *y_planes = w->y[level + 1];
    run_transform(SPREAD_X, x_level, x, x_planes);
    if (j->p->form == SHG_CONV_W) run_transform(SPREAD_Y, y_level, y, y_planes);
    for (int i = 0; i < SHG_PLANES; i++)
        run_level(j, w, level + 1, plane * SHG_PLANES + i, x_planes + i * x_level.plane,
                  y_planes + i * y_level.plane, weights);
    if (j->p->form != SHG_CONV_W) run_transform(GATHER_Y, y_level, y, y_planes);
}

/* Returns whether the y that it gave was all finite. */
static bool run_worker(const job *j, int index) {
    const shg_conv_problem *p = j->p;
    const shg_tiling *tiling = &j->tiling;
    arena memory = {j->workers + index * j->worker_bytes, 0};
    memset(memory.base, 0, (size_t)j->worker_bytes); /* spare lanes are computed on too */
    worker w = carve_worker(j, &memory);
    real *weights = j->w[tiling->levels];
    if (p->form == SHG_CONV_W) {
        weights += index * j->w_size[tiling->levels];
        clear_run(weights, j->w_size[tiling->levels]);
    }
    bool finite = true;
    int64_t end = shg_even_offset(tiling->tiles, tiling->workers, index + 1);
    for (int64_t t = shg_even_offset(tiling->tiles, tiling->workers, index); t < end; t++) {
        shg_tile tile;
        if (!shg_find_tile(tiling, t, &tile)) continue;
        lay_out(j, &w, &tile);
        load_tile(w.x[0], p->x.size[1], &p->x, &tile.x);
        if (p->form == SHG_CONV_W) load_tile(w.y[0], j->y_pitch, &p->y, &tile.y);
        run_level(j, &w, 0, 0, w.x[0], w.y[0], weights);
        if (p->form != SHG_CONV_W) finite &= store_tile(p, &tile.y, w.y[0], j->y_pitch, j->bias);
    }
    return finite;
}

/* The functions from here to run_job() are run by all of a team's threads, and share out loops. */

/* Copies the weights to their buffer, or back from it for the W form. */
static void move_weights(const job *j) {
    const shg_conv_problem *p = j->p;
    const int64_t *size = p->w.size, *step = p->w.step;
    int64_t taps = size[2] * size[3] * size[4], across = j->lanewise ? p->group_step : step[0];
#pragma omp for schedule(static)
    for (int64_t i = 0; i < j->groups * j->inputs; i++) {
        int64_t group = i / j->inputs, input = i % j->inputs;
        for (int64_t t = 0; t < taps; t++) {
            real *row = j->w[0] + ((group * taps + t) * j->inputs + input) * j->w_pitch;
            real *w = (real *)p->w.data + group * p->group_step + input * step[1] +
                      t / (size[3] * size[4]) * step[2] + t / size[4] % size[3] * step[3] +
                      t % size[4] * step[4];
            if (p->form == SHG_CONV_W) {
                for (int64_t n = 0; n < j->width; n++) w[n * across] = row[n];
                continue;
            }
            for (int64_t n = 0; n < j->width; n++) row[n] = w[n * across];
            clear_run(row + j->width, j->w_pitch - j->width);
        }
    }
}

SHG_INLINE void transform_weights(const job *j, transform_kind kind, int level) {
    transform t = j->w_level[level];
    int64_t size = level > 0 ? j->w_level[level - 1].plane : j->w_size[0];
#pragma omp for schedule(static)
    for (int64_t i = 0; i < j->w_size[level] / size; i++)
        run_transform(kind, t, j->w[level] + i * size, j->w[level + 1] + i * SHG_PLANES * t.plane);
}

static void prepare_weights(const job *j) {
    move_weights(j);
    for (int level = 0; level < j->tiling.levels; level++) transform_weights(j, SPREAD_W, level);
}

/* Adds up the workers' sums, in order, and writes them to w. */
static void collect_weights(const job *j) {
    real *sums = j->w[j->tiling.levels];
    int64_t size = j->w_size[j->tiling.levels];
#pragma omp for schedule(static)
    for (int64_t i = 0; i < size; i += LANES)
        for (int other = 1; other < j->tiling.workers; other++)
            store(sums + i, load(sums + i) + load(sums + other * size + i));
    for (int level = j->tiling.levels - 1; level >= 0; level--)
        transform_weights(j, GATHER_W, level);
    move_weights(j);
}

/* Returns whether the result is all finite. */
static bool run_job(const job *j) {
    const shg_conv_problem *p = j->p;
    for (int64_t c = 0; c < j->y_pitch; c++)
        j->bias[c] = p->bias && c < p->y.size[1] ? ((const real *)p->bias)[c * p->bias_step] : 0;
    bool finite = true;
#pragma omp parallel num_threads(j->tiling.workers) reduction(&& : finite)
    {
        if (p->form != SHG_CONV_W) prepare_weights(j);
#pragma omp for schedule(static)
        for (int index = 0; index < j->tiling.workers; index++) finite &= run_worker(j, index);
        if (p->form == SHG_CONV_W) collect_weights(j);
    }
    if (p->form != SHG_CONV_W) return finite;
    shg_ivec bad = {0};
    for (int64_t i = 0; i < j->w_size[0]; i += LANES) bad |= unless_finite(load(j->w[0] + i));
    return all_zero(bad);
}

/* Winograd's transforms would spread an infinity or a NaN to outputs that never read it, so a
 * result that has one is computed again without them. */
static shg_status solve(shg_device *device, const shg_conv_problem *p, bool allow_winograd) {
    job j = plan_job(p, device->threads, allow_winograd);
    arena memory = {0};
    carve_job(&j, &memory);
    shg_buffer *scratch = shg_device_take(device, (size_t)memory.used);
    if (!scratch) return SHG_ERR_MEMORY;
    carve_job(&j, &(arena){scratch->data, 0});
    bool finite = run_job(&j);
    shg_device_give(device, scratch);
    return finite || j.tiling.levels == 0 ? SHG_OK : solve(device, p, false);
}

/* The result is not empty. */
static shg_status convolve(shg_device *device, const shg_conv_problem *p) {
    if (p->form == SHG_CONV_W && shg_product(p->y.size, SHG_LENGTH(p->y.size)) == 0) {
        clear_run(p->w.data, p->groups * shg_product(p->w.size, SHG_LENGTH(p->w.size)));
        return SHG_OK;
    }
    if (p->form != SHG_CONV_X) return solve(device, p, true);
    shg_status status = SHG_OK;
    for (int64_t r = 0; r < shg_count_residues(p) && status == SHG_OK; r++) {
        shg_conv_problem residue = shg_residue_problem(p, r);
        status = solve(device, &residue, true);
    }
    return status;
}

#endif
