/* The CPU's convolution. Each thread takes a run of tiles, and multiplies a tile's x by the weights
 * to give y, or by y to give the weights, as an implicit GEMM. Each level of Winograd's transform
 * turns that into six such products, on planes with a quarter of the cells and a third of the taps.
 * A tile whose values do not suit the transform is computed without it. */
#include "kernels/conv/cpu.h"
#include "kernels/cpu/accumulator.h"
#include "kernels/cpu/parallel.h"
#include "kernels/cpu/rows.h"

enum { PLAIN, TRANSFORMED, METHODS };
enum { MAX_LANEWISE_TAPS = 1024 }; /* it takes them in one running sum */

/* An implicit GEMM, and the boxes of x and y that its tables were made for. */
typedef struct {
    shg_implicit_gemm_args gemm;
    shg_cells x, y;
    shg_accumulator sums; /* for backward weights; it has totals only if it needs them */
} product;

typedef struct {
    product products[METHODS];
    shg_real_t *x, *y, *x_planes, *y_planes;
    shg_lookahead ahead;
} worker;

/* The weights are held as (groups, taps..., inputs, w_pitch), plain and in planes. */
typedef struct {
    const shg_conv_problem *p;
    shg_tiling tiling;
    bool weights, transforms;
    int64_t inputs, width, w_pitch; /* of each group */
    int64_t planes, plane_step;     /* of a tile's x and y */
    shg_planes w[METHODS];
    shg_real_t *bias;
    worker *workers;
    int worker_count;
} job;

/* Rows a large power of two apart would share a few of the cache's sets. */
static int64_t pitch_for(int64_t channels) {
    int64_t pitch = shg_padded(channels);
    return pitch % (8 * SHG_LANES) == 0 ? pitch + SHG_LANES : pitch;
}

/* Lists the offsets of a box's points, in row-major order. */
static void list_offsets(int64_t *to, const int64_t *size, const int64_t *step) {
    for (int64_t row = 0; row < size[0] * size[1] * size[2]; row++, to += size[3]) {
        int64_t start = shg_row_offset(size, step, row);
        for (int64_t i = 0, count = size[3], hop = step[3]; i < count; i++) to[i] = start + i * hop;
    }
}

/* Lists the terms of a box whose rows are runs, joining those that follow on and cutting long ones.
 */
static void list_segments(shg_implicit_gemm_args *m, const int64_t *size, const int64_t *a_step,
                          const int64_t *b_step) {
    m->a_step = a_step[3];
    m->b_pitch = b_step[3];
    shg_segment *next = m->segments;
    for (int64_t row = 0; size[3] > 0 && row < size[0] * size[1] * size[2]; row++) {
        shg_segment s = {shg_row_offset(size, a_step, row), shg_row_offset(size, b_step, row),
                         size[3]};
        shg_segment *last = next - (next > m->segments);
        if (last < next && last->length + s.length <= SHG_SEGMENT_LENGTH &&
            last->a + last->length * m->a_step == s.a &&
            last->b + last->length * m->b_pitch == s.b) {
            last->length += s.length;
            continue;
        }
        for (int64_t left = shg_ceil_div(s.length, SHG_SEGMENT_LENGTH); left > 0; left--) {
            int64_t length = s.length / left;
            *next++ = (shg_segment){s.a, s.b, length};
            s = (shg_segment){s.a + length * m->a_step, s.b + length * m->b_pitch,
                              s.length - length};
        }
    }
    m->segment_count = next - m->segments;
    m->terms_pair = m->a_step == 1;
    for (const shg_segment *s = m->segments; s < next; s++) m->terms_pair &= s->length % 2 == 0;
}

static bool same_layout(const shg_cells *a, const shg_cells *b) {
    return memcmp(a->size, b->size, sizeof a->size) == 0 &&
           memcmp(a->step, b->step, sizeof a->step) == 0;
}

static void lay_out(const job *j, product *own, const shg_cells *w, const shg_cells *x,
                    const shg_cells *y) {
    if (same_layout(&own->x, x) && same_layout(&own->y, y)) return;
    own->x = *x;
    own->y = *y;
    int64_t hop[SHG_TILE_AXES];
    for (int a = 0; a < SHG_TILE_AXES; a++) hop[a] = x->step[a] * j->tiling.axes[a].hop;
    const int64_t taps[] = {w->size[1], w->size[2], w->size[3], j->inputs};
    const int64_t in_x[] = {x->step[1], x->step[2], x->step[3], 1};
    const int64_t in_w[] = {w->step[1], w->step[2], w->step[3], j->w_pitch};
    const int64_t *rows = j->weights ? taps : y->size;
    own->gemm.rows = shg_product(rows, SHG_TILE_AXES);
    own->gemm.rows_pair = j->weights && j->inputs % 2 == 0;
    list_offsets(own->gemm.a_rows, rows, j->weights ? in_x : hop);
    list_offsets(own->gemm.c_rows, rows, j->weights ? in_w : y->step);
    if (j->weights)
        list_segments(&own->gemm, y->size, hop, y->step);
    else
        list_segments(&own->gemm, taps, in_x, in_w);
}

static void multiply(const job *j, worker *w, int method, const shg_cells *x, const shg_cells *y) {
    product *own = &w->products[method];
    const shg_planes *weights = &j->w[method];
    lay_out(j, own, &weights->first, x, y);
    shg_implicit_gemm_args m = own->gemm;
    for (int64_t plane = 0; plane < (method == PLAIN ? 1 : j->planes); plane++)
        for (int64_t g = 0; g < j->p->groups; g++) {
            int64_t at = plane * weights->step + g * weights->first.step[0];
            shg_real_t *outputs = y->data + plane * j->plane_step + g * j->width;
            m.a = x->data + plane * j->plane_step + g * j->inputs;
            m.b = j->weights ? outputs : weights->first.data + at;
            m.c = j->weights ? own->sums.recent + at : outputs;
            m.bias = method == PLAIN && j->p->bias ? j->bias + g * j->width : NULL;
            shg_implicit_gemm(&m, &w->ahead);
        }
    if (!own->sums.total) return;
    for (int64_t terms = shg_product(y->size, SHG_TILE_AXES); terms > 0;
         terms -= SHG_SEGMENT_LENGTH)
        shg_accumulator_step(&own->sums);
}

/* The first plane of a tile's x or y. */
static shg_cells plane_of(const job *j, shg_real_t *data, const shg_tile_part *part,
                          int64_t channels) {
    int64_t size[SHG_TILE_AXES];
    memcpy(size, part->cells, sizeof size);
    for (int level = 0; level < j->tiling.levels; level++)
        size[j->tiling.level_axis[level]] /= SHG_QUAD;
    return shg_dense_cells(data, size, pitch_for(channels));
}

static bool suits_winograd(const job *j, shg_cells cells, const shg_conv_array *array,
                           const shg_tile_part *part) {
    int64_t skipped[SHG_TILE_AXES];
    shg_cells within = shg_cells_within(array, part, skipped);
    if (!within.data) return true;
    memcpy(cells.size, within.size, sizeof cells.size);
    for (int a = 0; a < SHG_TILE_AXES; a++) cells.data += skipped[a] * cells.step[a];
    return shg_suits_winograd(&j->tiling, &cells, 2, j->p->groups, array->size[1] / j->p->groups);
}

static void run_tile(const job *j, worker *w, const shg_conv_tile *tile) {
    const shg_conv_problem *p = j->p;
    shg_conv_array sums = shg_conv_sums(p);
    shg_cells x = shg_read_cells(w->x, &p->x, &tile->x, false);
    shg_cells y = j->weights ? shg_read_cells(w->y, &p->y, &tile->y, false)
                             : shg_cells_within(&sums, &tile->y, NULL);
    if (j->transforms && suits_winograd(j, x, &p->x, &tile->x) &&
        (!j->weights || suits_winograd(j, y, &p->y, &tile->y))) {
        shg_winograd_args of_x = {SHG_TRANSFORM_X,
                                  &j->tiling,
                                  x,
                                  {plane_of(j, w->x_planes, &tile->x, p->x.size[1]), j->plane_step},
                                  p->x.size[1],
                                  NULL};
        shg_winograd_args of_y = {j->weights ? SHG_TRANSFORM_Y : SHG_TRANSFORM_BACK_Y,
                                  &j->tiling,
                                  y,
                                  {plane_of(j, w->y_planes, &tile->y, p->y.size[1]), j->plane_step},
                                  p->y.size[1],
                                  j->bias};
        shg_winograd(&of_x, &w->ahead);
        if (j->weights) shg_winograd(&of_y, &w->ahead);
        multiply(j, w, TRANSFORMED, &of_x.planes.first, &of_y.planes.first);
        if (!j->weights) shg_winograd(&of_y, &w->ahead);
    } else {
        memcpy(y.size, tile->y.used, sizeof y.size);
        multiply(j, w, PLAIN, &x, &y);
    }
    if (!j->weights) shg_activate_cells(p, &tile->y);
}

static void run_tiles(int64_t first, int64_t end, int thread, const void *arg) {
    const job *j = arg;
    worker *w = &j->workers[thread];
    for (int m = 0; j->weights && m <= j->transforms; m++) {
        shg_accumulator *sums = &w->products[m].sums;
        memset(sums->recent, 0, (size_t)sums->count * sizeof *sums->recent);
    }
    shg_conv_tile tile, next;
    for (int64_t t = first; t < end; t++) {
        if (!shg_find_tile(&j->tiling, t, &tile)) continue;
        bool more = t + 1 < end && shg_find_tile(&j->tiling, t + 1, &next);
        shg_lookahead_start(&w->ahead, j->p, more ? &next : NULL);
        run_tile(j, w, &tile);
    }
}

/* The functions from here to collect_weights() take a range of each group's inputs. */

/* Copies the weights to their buffer, or back for backward weights. If the taps are evenly spaced,
 * as they usually are, that is a transposition. */
static void move_weights(int64_t first, int64_t end, int thread, const void *arg) {
    (void)thread;
    const job *j = arg;
    const int64_t *size = j->p->w.size, *step = j->p->w.step;
    const shg_cells *buffer = &j->w[PLAIN].first;
    int64_t taps = size[2] * size[3] * size[4], run = taps;
    int64_t spacing = taps > 1 ? shg_row_offset(size + 2, step + 2, 1) : 1;
    for (int64_t t = 0; t < taps; t++)
        if (shg_row_offset(size + 2, step + 2, t) != t * spacing) run = 1;
    if (j->weights && spacing != 1) run = 1;
    int64_t flip = spacing < 0 ? run - 1 : 0, sign = flip ? -1 : 1;
    for (int64_t g = 0; g < j->p->groups; g++)
        for (int64_t t = 0; t < taps; t += run) {
            shg_real_t *w = (shg_real_t *)j->p->w.data + g * j->p->group_step +
                            shg_row_offset(size + 2, step + 2, t + flip);
            shg_real_t *rows = buffer->data + g * buffer->step[0] + (t + flip) * buffer->step[3];
            for (int64_t i = first; i < end; i++)
                if (j->weights)
                    shg_pack(w + i * step[1], step[0], rows + i * j->w_pitch, j->width, run, 1,
                             buffer->step[3]);
                else
                    shg_pack(rows + i * j->w_pitch, sign * buffer->step[3], w + i * step[1], run,
                             j->width, sign * spacing, step[0]);
        }
}

static void transform_weights(int64_t first, int64_t end, int thread, const void *arg) {
    (void)thread;
    const job *j = arg;
    shg_winograd_args t = {j->weights ? SHG_TRANSFORM_BACK_W : SHG_TRANSFORM_W,
                           &j->tiling,
                           j->w[PLAIN].first,
                           j->w[TRANSFORMED],
                           (end - first) * j->w_pitch,
                           NULL};
    t.cells.data += first * j->w_pitch;
    t.planes.first.data += first * j->w_pitch;
    shg_winograd(&t, NULL);
}

/* Adds the workers' sums, in order, into `to`. It may be the first worker's own. */
static void add_up(const job *j, int method, shg_real_t *to, int64_t first, int64_t end) {
    const shg_planes *w = &j->w[method];
    int64_t cells = shg_product(w->first.size, SHG_TILE_AXES);
    for (int64_t row = 0; row < (method == PLAIN ? 1 : j->planes) * cells; row++) {
        int64_t start = row / cells * w->step + row % cells * w->first.step[3];
        int64_t low = start + first * j->w_pitch, high = start + end * j->w_pitch;
        for (int t = 0; t < j->worker_count; t++) {
            const shg_accumulator sums = j->workers[t].products[method].sums;
            for (int64_t i = low; sums.recent != to && i < high; i++) to[i] += sums.recent[i];
            for (int64_t i = low; sums.total && i < high; i++)
                to[i] = (shg_real_t)(to[i] + sums.total[i]);
        }
    }
}

static void collect_weights(int64_t first, int64_t end, int thread, const void *arg) {
    const job *j = arg;
    if (j->transforms) {
        add_up(j, TRANSFORMED, j->w[TRANSFORMED].first.data, first, end);
        transform_weights(first, end, thread, j);
    }
    add_up(j, PLAIN, j->w[PLAIN].first.data, first, end);
    move_weights(first, end, thread, j);
}

static void allocate_worker(const job *j, worker *w, shg_arena *arena,
                            const shg_conv_tile *largest) {
    const shg_conv_problem *p = j->p;
    int64_t cells = shg_product(largest->y.cells, SHG_TILE_AXES);
    w->x = SHG_ARENA_ARRAY(arena, shg_real_t,
                           shg_product(largest->x.cells, SHG_TILE_AXES) * p->x.size[1]);
    if (j->weights) w->y = SHG_ARENA_ARRAY(arena, shg_real_t, cells * p->y.size[1]);
    if (j->transforms) {
        /* Forward, each plane of y takes the place of the plane of x before its own. */
        int64_t ahead = j->weights ? j->planes : 1;
        w->y_planes = SHG_ARENA_ARRAY(arena, shg_real_t, (ahead + j->planes) * j->plane_step);
        w->x_planes = w->y_planes ? w->y_planes + ahead * j->plane_step : NULL;
    }
    int64_t taps = shg_product(p->w.size + 2, SHG_CONV_AXES),
            rows = j->weights ? taps * j->inputs : cells;
    int64_t segments = j->weights ? cells : taps * shg_ceil_div(j->inputs, SHG_SEGMENT_LENGTH);
    for (int m = 0; m <= j->transforms; m++, cells >>= 2 * j->tiling.levels) {
        product *own = &w->products[m];
        own->gemm = (shg_implicit_gemm_args){.add = j->weights, .width = j->width};
        own->gemm.a_rows = SHG_ARENA_ARRAY(arena, int64_t, rows);
        own->gemm.c_rows = SHG_ARENA_ARRAY(arena, int64_t, rows);
        own->gemm.segments = SHG_ARENA_ARRAY(arena, shg_segment, segments);
        if (!j->weights) continue;
        own->sums.count = j->w[m].step * (m == PLAIN ? 1 : j->planes);
        own->sums.recent = SHG_ARENA_ARRAY(arena, shg_real_t, own->sums.count);
        int64_t rounds = shg_ceil_div(j->tiling.tiles, j->worker_count) *
                         shg_ceil_div(cells, SHG_SEGMENT_LENGTH);
        if (rounds > 2 * SHG_ACCUMULATOR_ROUNDS)
            own->sums.total = SHG_ARENA_ZEROS(arena, double, own->sums.count);
    }
}

static void allocate(job *j, shg_arena *arena) {
    const shg_conv_problem *p = j->p;
    shg_conv_tile largest;
    shg_find_tile(&j->tiling, 0, &largest);
    int64_t size[] = {p->groups, p->w.size[2], p->w.size[3], p->w.size[4]};
    for (int m = 0; m <= j->transforms; m++) {
        j->w[m].first = shg_dense_cells(NULL, size, j->inputs * j->w_pitch);
        j->w[m].step = size[0] * j->w[m].first.step[0] + SHG_LANES;
        for (int level = 0; level < j->tiling.levels; level++)
            size[j->tiling.level_axis[level]] = 1;
    }
    shg_cells x = plane_of(j, NULL, &largest.x, p->x.size[1]),
              y = plane_of(j, NULL, &largest.y, p->y.size[1]);
    int64_t line = 64 / SHG_REAL_BYTES,
            plane = shg_max_i64(x.size[0] * x.step[0], y.size[0] * y.step[0]);
    j->plane_step = (shg_ceil_div(plane, line) | 1) * line;
    j->bias = SHG_ARENA_ZEROS(arena, shg_real_t, p->y.size[1]);
    j->workers = SHG_ARENA_ZEROS(arena, worker, j->worker_count);
    for (int t = 0; j->workers && t < j->worker_count; t++)
        allocate_worker(j, &j->workers[t], arena, &largest);
    if (arena->failed) return;
    for (int m = 0; m <= j->transforms; m++) {
        shg_real_t **data = &j->w[m].first.data;
        if (j->weights && m == (int)j->transforms)
            *data = j->workers->products[m].sums.recent;
        else if (m == PLAIN && !j->weights)
            *data = SHG_ARENA_ZEROS(arena, shg_real_t, j->w[m].step);
        else
            *data = SHG_ARENA_ARRAY(arena, shg_real_t, j->w[m].step * (m == PLAIN ? 1 : j->planes));
    }
}

static void solve_by_gemm(shg_arena *arena, const shg_conv_problem *p) {
    job j = {.p = p,
             .tiling = shg_plan_tiles(arena->device, p, SHG_CONV_GEMM),
             .weights = p->pass == SHG_CONV_BACKWARD_WEIGHTS,
             .inputs = p->w.size[1],
             .width = p->w.size[0],
             .w_pitch = pitch_for(p->w.size[0])};
    int threads = j.tiling.threads;
    j.transforms = j.tiling.levels > 0;
    j.planes = j.tiling.levels == 2 ? SHG_PLANES * SHG_PLANES : SHG_PLANES;
    j.worker_count = (int)shg_min_i64(threads, j.tiling.tiles);
    allocate(&j, arena);
    if (arena->failed) return;
    if (p->bias) shg_pack(j.bias, 0, p->bias, 1, p->y.size[1], 0, p->bias_step);
    int for_weights = shg_threads_for(arena->device, (double)j.w[PLAIN].step);
    if (!j.weights) {
        shg_parallel_for(for_weights, j.inputs, move_weights, &j);
        j.transforms = j.transforms &&
                       shg_suits_winograd(&j.tiling, &j.w[PLAIN].first, 1, 1, j.inputs * j.w_pitch);
        if (j.transforms) shg_parallel_for(for_weights, j.inputs, transform_weights, &j);
    }
    shg_parallel_for(threads, j.tiling.tiles, run_tiles, &j);
    if (j.weights) shg_parallel_for(for_weights, j.inputs, collect_weights, &j);
}

/* Compares the vector operations for each cell. A GEMM leaves lanes idle if outputs are few. */
static bool suits_lanewise(const shg_conv_problem *p) {
    int64_t outputs = p->w.size[0], inputs = p->w.size[1];
    double taps = (double)shg_product(p->w.size + 2, SHG_CONV_AXES);
    if (taps == 0 || taps > MAX_LANEWISE_TAPS || inputs == 0) return false;
    if (p->groups > 1) return outputs == 1 && inputs == 1;
    if (inputs == 1) return outputs < SHG_LANES;
    double lanewise = (double)outputs * ((1.2 * taps + 6) * (double)inputs / SHG_LANES + 2);
    return lanewise < 0.75 * taps * (double)(inputs * shg_ceil_div(outputs, SHG_LANES)) + 3;
}

static shg_status solve(shg_device *device, const shg_conv_problem *p) {
    shg_arena arena = {.device = device};
    (suits_lanewise(p) ? shg_conv_lanewise : solve_by_gemm)(&arena, p);
    return shg_arena_close(&arena);
}

/* If the last axis has as many taps as its stride, each cell of y gives a run of whole cells of x.
 * They become the channels of one cell, which makes the product wider and x's rows dense. */
static void fold_taps_into_channels(shg_conv_problem *p, shg_arena *arena) {
    enum { LAST = 1 + SHG_CONV_AXES };
    int64_t run = p->stride[2], channels = p->x.size[1];
    if (run == 1 || p->w.size[LAST] != run || p->dilation[2] != 1 || p->groups != 1 ||
        p->w.size[0] == 0 || p->pad[2] % run != 0 || p->x.size[LAST] % run != 0 ||
        p->x.step[LAST] != channels)
        return;
    const shg_conv_array w = p->w;
    int64_t taps = w.size[2] * w.size[3], width = run * channels;
    shg_real_t *packed = SHG_ARENA_ARRAY(arena, shg_real_t, w.size[0] * taps * width);
    shg_real_t *bias = p->bias ? SHG_ARENA_ARRAY(arena, shg_real_t, width) : NULL;
    if (arena->failed) return;
    const int64_t size[] = {w.size[0], w.size[2], w.size[3]},
                  step[] = {w.step[0], w.step[2], w.step[3]};
    for (int64_t row = 0; row < w.size[0] * taps; row++)
        shg_pack(packed + row * width, channels,
                 (const shg_real_t *)w.data + shg_row_offset(size, step, row), run, channels,
                 w.step[LAST], w.step[1]);
    if (bias) shg_pack(bias, channels, p->bias, run, channels, 0, p->bias_step);
    p->w = (shg_conv_array){packed,
                            {w.size[0], width, w.size[2], w.size[3], 1},
                            {taps * width, 1, w.size[3] * width, width, 0}};
    p->bias = bias;
    p->bias_step = p->stride[2] = 1;
    p->pad[2] /= run;
    p->x.size[LAST] /= run;
    p->x.size[1] = p->x.step[LAST] = width;
    p->x.step[1] = 1;
}

SHG_REAL_KERNEL(shg_cpu_conv, blocks->dtype)
(shg_device *device, const shg_block *blocks, const void *params) {
    shg_conv_problem p = shg_conv_problem_of(blocks, params);
    if (shg_block_count(blocks) == 0) return SHG_OK;
    if (p.pass == SHG_CONV_BACKWARD_WEIGHTS && shg_product(p.y.size, SHG_LENGTH(p.y.size)) == 0) {
        memset(p.w.data, 0, (size_t)shg_block_count(blocks) * sizeof(shg_real_t));
        return SHG_OK;
    }
    if (p.pass != SHG_CONV_BACKWARD_DATA) return solve(device, &p);
    shg_arena arena = {.device = device};
    fold_taps_into_channels(&p, &arena);
    for (int64_t r = 0; r < shg_count_residues(&p) && !arena.failed; r++) {
        shg_conv_problem residue = shg_residue_problem(&p, r);
        arena.failed = solve(device, &residue) != SHG_OK;
    }
    return shg_arena_close(&arena);
}
