#include "kernels/conv/tiles.h"

#include "kernels/cpu/parallel.h"

enum {
    TILE_BYTES = 128 << 10, /* of x or of y, before halos; half as many if they are transformed */
    FEWEST_ROWS = 24,       /* products that each load of the weights must serve */
    TILES_A_THREAD = 4,
    WINOGRAD_CHANNELS = 8,
    WINOGRAD_OUTPUTS = 512
};

static int64_t gcd(int64_t a, int64_t b) {
    return b == 0 ? a : gcd(b, a % b);
}

static shg_tile_axis whole_axis(const shg_conv_problem *p, int a) {
    shg_tile_axis axis = {.outputs = p->y.size[shg_tile_dim(a)], .unit = 1, .tiles = 1};
    axis.taps = a == 0 ? 1 : p->w.size[a + 1];
    axis.stride = a == 0 ? 1 : p->stride[a - 1];
    axis.pad = a == 0 ? 0 : p->pad[a - 1];
    axis.dilation = axis.taps <= 1 ? axis.stride : p->dilation[a - 1];
    int64_t common = gcd(axis.stride, axis.dilation);
    axis.phases = axis.dilation / common;
    axis.hop = axis.stride / common;
    axis.size = shg_ceil_div(axis.outputs, axis.phases);
    return axis;
}

static int64_t tile_outputs(const shg_tiling *t) {
    int64_t count = 1;
    for (int a = 0; a < SHG_TILE_AXES; a++) count *= t->axes[a].size;
    return count;
}

static int64_t live_phases(const shg_tile_axis *axis) {
    return shg_min_i64(axis->phases, axis->outputs);
}

static int64_t count_tiles(const shg_tiling *t) {
    int64_t count = 1;
    for (int a = 0; a < SHG_TILE_AXES; a++) count *= t->axes[a].tiles * live_phases(&t->axes[a]);
    return count;
}

/* Transforms pay when there are enough channels to share those of the data, and enough outputs to
 * share those of the weights. */
static void choose_levels(shg_tiling *t, const shg_conv_problem *p) {
    if (shg_min_i64(p->w.size[0], p->w.size[1]) < WINOGRAD_CHANNELS) return;
    if (tile_outputs(t) * count_tiles(t) < WINOGRAD_OUTPUTS) return;
    for (int a = 1; a < SHG_TILE_AXES && t->levels < SHG_MAX_LEVELS; a++) {
        shg_tile_axis *axis = &t->axes[a];
        int64_t rounded = shg_round_up(axis->size, SHG_QUAD);
        if (axis->taps != 3 || axis->hop != 1 || 4 * axis->size < 3 * rounded) continue;
        t->level_axis[t->levels++] = a;
        axis->unit = SHG_QUAD;
        axis->size = rounded;
    }
}

/* Halves the axis that loses least by it: the outermost that has no halo, else the longest. The
 * last axis counts as shorter, since its cells are adjacent in memory. */
static bool halve(shg_tiling *t) {
    shg_tile_axis *best = NULL;
    int64_t best_length = 0;
    for (int a = 0; a < SHG_TILE_AXES; a++) {
        shg_tile_axis *axis = &t->axes[a];
        if (axis->size <= axis->unit) continue;
        int64_t length = a == SHG_TILE_AXES - 1 ? axis->size
                         : axis->taps <= 1      ? INT64_MAX
                                                : 8 * axis->size;
        if (length <= best_length) continue;
        best = axis;
        best_length = length;
    }
    if (!best) return false;
    best->size = shg_round_up(shg_ceil_div(best->size, 2), best->unit);
    best->tiles = shg_ceil_div(shg_ceil_div(best->outputs, best->phases), best->size);
    return true;
}

shg_tiling shg_plan_tiles(const shg_device *device, const shg_conv_problem *problem,
                          shg_conv_method method) {
    shg_tiling t = {0};
    double x_cells = (double)problem->x.size[1], work = (double)problem->w.size[1];
    for (int a = 0; a < SHG_TILE_AXES; a++) {
        t.axes[a] = whole_axis(problem, a);
        x_cells *= (double)t.axes[a].hop;
        work *= (double)t.axes[a].outputs * (double)t.axes[a].taps;
    }
    if (method == SHG_CONV_GEMM) choose_levels(&t, problem);
    if (method == SHG_CONV_LANEWISE) t.axes[2].unit = SHG_LANEWISE_ROWS;
    double y_cells = (double)shg_round_up(problem->y.size[1], 16);
    double bytes = (x_cells > y_cells ? x_cells : y_cells) * (double)shg_dtype_size(problem->dtype);
    t.threads = shg_threads_for(device, work * y_cells / (4 * SHG_GEMM_SPEEDUP));
    double most_bytes = TILE_BYTES * (t.levels > 0 ? 0.5 : 1);
    int64_t fewest = FEWEST_ROWS << (2 * t.levels);
    while (tile_outputs(&t) >= 2 * fewest) {
        bool too_few = t.threads > 1 && count_tiles(&t) < TILES_A_THREAD * t.threads;
        if (!(too_few || (double)tile_outputs(&t) * bytes > most_bytes) || !halve(&t)) break;
    }
    t.tiles = count_tiles(&t);
    return t;
}

bool shg_find_tile(const shg_tiling *tiling, int64_t index, shg_conv_tile *tile) {
    for (int a = SHG_TILE_AXES - 1; a >= 0; a--) {
        const shg_tile_axis *axis = &tiling->axes[a];
        int64_t phases = live_phases(axis), at = index % (axis->tiles * phases);
        index /= axis->tiles * phases;
        int64_t first = at % phases + at / phases * axis->size * axis->phases;
        if (first >= axis->outputs) return false;
        int64_t used = shg_min_i64(axis->size, shg_ceil_div(axis->outputs - first, axis->phases));
        tile->y.first[a] = first;
        tile->y.step[a] = axis->phases;
        tile->y.used[a] = used;
        tile->y.cells[a] = shg_round_up(used, axis->unit);
        tile->x.first[a] = first * axis->stride - axis->pad;
        tile->x.step[a] = axis->dilation;
        tile->x.used[a] = (used - 1) * axis->hop + axis->taps;
        tile->x.cells[a] = (tile->y.cells[a] - 1) * axis->hop + axis->taps;
    }
    return true;
}

static int64_t axis_residues(const shg_conv_problem *p, int a) {
    return shg_min_i64(p->stride[a], p->x.size[a + 2]);
}

int64_t shg_count_residues(const shg_conv_problem *problem) {
    int64_t count = 1;
    for (int a = 0; a < SHG_CONV_AXES; a++) count *= axis_residues(problem, a);
    return count;
}

static void *advance(void *data, int64_t elements, shg_dtype dtype) {
    return data ? (char *)data + elements * shg_dtype_size(dtype) : NULL;
}

/* x[r + q s] gathers y[q + (r + p - t d) / s] over the taps t that divide evenly. Those are evenly
 * spaced, and are taken from the last, so that y's index rises. */
shg_conv_problem shg_residue_problem(const shg_conv_problem *problem, int64_t residue) {
    shg_conv_problem p = *problem;
    p.pass = SHG_CONV_FORWARD;
    p.x = problem->y;
    p.y = problem->x;
    for (int d = 0; d < 2; d++) {
        p.w.size[d] = problem->w.size[1 - d];
        p.w.step[d] = problem->w.step[1 - d];
    }
    for (int a = 0, d = 2; a < SHG_CONV_AXES; a++, d++) {
        int64_t s = p.stride[a], common = gcd(s, p.dilation[a]);
        int64_t r = residue % axis_residues(problem, a), last = p.w.size[d] - 1;
        residue /= axis_residues(problem, a);
        while (last >= 0 && (r + p.pad[a] - last * p.dilation[a]) % s != 0) last--;
        p.y.data = advance(p.y.data, r * p.y.step[d], p.dtype);
        p.before_gelu = advance(p.before_gelu, r * p.y.step[d], p.dtype);
        p.y.size[d] = shg_ceil_div(p.y.size[d] - r, s);
        p.y.step[d] *= s;
        p.w.data = advance(p.w.data, shg_max_i64(last, 0) * p.w.step[d], p.dtype);
        p.w.size[d] = last < 0 ? 0 : last / (s / common) + 1;
        p.w.step[d] *= -(s / common);
        p.pad[a] = (last * p.dilation[a] - r - p.pad[a]) / s;
        p.dilation[a] /= common;
        p.stride[a] = 1;
    }
    return p;
}
