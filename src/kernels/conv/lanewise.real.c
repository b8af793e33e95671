/* Convolutions in which each lane has an input of its own. Those are the depthwise ones; those of
 * one input, which is repeated for each output; and those with so few outputs that each is best
 * taken as a depthwise convolution whose channels are then summed.
 *
 * Vectors run along a whole row of channels-last cells, so every lane is used whatever the number
 * of channels, and a tap's weights repeat with that period. Eight rows are computed at once, and
 * each vector of x that is loaded serves all the taps above and below it. */
#include "kernels/conv/cpu.h"
#include "kernels/cpu/accumulator.h"
#include "kernels/cpu/parallel.h"
#include "kernels/cpu/rows.h"

enum { MAX_TAPS = 7, MAX_ROWS = SHG_LANEWISE_ROWS };

/* y[r][i] += w[t][u][i % period] x[r + t][i + u period], for t below `taps` and u below `columns`;
 * or for backward weights, the same with w and y exchanged. A row of w goes on for a vector beyond
 * its period. */
typedef struct {
    const shg_real_t *x, *bias; /* the bias repeats as w does; if it is null, y is added to */
    shg_real_t *y, *w;
    int64_t x_step, y_step, w_step, w_column_step;
    int64_t rows, length, period, columns;
    bool weights;
} sweep;

SHG_INLINE void run_vector(const sweep *s, int64_t at, int64_t phase, int lanes, int rows, int taps,
                           bool weights) {
    shg_vec y[MAX_ROWS], w[MAX_TAPS];
    SHG_UNROLL_FULLY (r, rows)
        y[r] = !weights && s->bias ? shg_vload(s->bias + phase)
                                   : shg_vload_lanes(s->y + r * s->y_step + at, lanes);
    for (int64_t u = 0; u < s->columns; u++) {
        const shg_real_t *from = s->x + at + u * s->period;
        shg_real_t *own = s->w + u * s->w_column_step + phase;
        SHG_UNROLL_FULLY (t, taps) w[t] = weights ? (shg_vec){0} : shg_vload(own + t * s->w_step);
        SHG_UNROLL_FULLY (i, rows + taps - 1) {
            shg_vec x = shg_vload_lanes(from, lanes);
            SHG_KEEP_ORDER(x); /* or it is loaded again for each tap */
            from += s->x_step;
            __asm__("" : "+r"(from));
            SHG_UNROLL_FULLY (t, taps) {
                if (i - t < 0 || i - t >= rows) continue;
                if (weights)
                    w[t] += x * y[i - t];
                else
                    y[i - t] += x * w[t];
            }
        }
        if (!weights) continue;
        SHG_UNROLL_FULLY (t, taps)
            shg_vstore(own + t * s->w_step, shg_vload(own + t * s->w_step) + w[t]);
    }
    if (weights) return;
    SHG_UNROLL_FULLY (r, rows) shg_vstore_lanes(s->y + r * s->y_step + at, y[r], lanes);
}

SHG_INLINE void run_rows(sweep *s, shg_lookahead *ahead, int rows, int taps, bool weights) {
    int64_t advance = SHG_LANES % s->period;
    for (; s->rows >= rows; s->rows -= rows, s->x += rows * s->x_step, s->y += rows * s->y_step) {
        int64_t phase = 0;
        SHG_FOR_VECTORS(at, lanes, s->length, {
            shg_lookahead_tick(ahead);
            run_vector(s, at, phase, lanes, rows, taps, weights);
            phase += phase + advance < s->period ? advance : advance - s->period;
        });
    }
}

SHG_INLINE void run_taps(sweep s, shg_lookahead *ahead, int taps) {
    if (s.weights) {
        run_rows(&s, ahead, MAX_ROWS, taps, true);
        run_rows(&s, ahead, 2, taps, true);
        run_rows(&s, ahead, 1, taps, true);
    } else {
        run_rows(&s, ahead, MAX_ROWS, taps, false);
        run_rows(&s, ahead, 2, taps, false);
        run_rows(&s, ahead, 1, taps, false);
    }
}

static void run_sweep(sweep s, shg_lookahead *ahead, int64_t taps) {
    int64_t chunk = s.length / s.period / MAX_ROWS * s.period;
    if (s.rows == 1 && taps == 1 && chunk >= SHG_LANES) {
        /* A lone row is cut into eight, which share the loads of the weights. */
        sweep folded = s;
        folded.rows = MAX_ROWS;
        folded.length = folded.x_step = folded.y_step = chunk;
        run_sweep(folded, ahead, 1);
        s.x += MAX_ROWS * chunk;
        s.y += MAX_ROWS * chunk;
        s.length -= MAX_ROWS * chunk;
    }
    for (int64_t done = 0; taps > 0; taps -= done) {
        done = taps >= MAX_TAPS ? MAX_TAPS : taps >= 5 ? 5 : taps >= 3 ? 3 : 1;
        if (done == MAX_TAPS) run_taps(s, ahead, MAX_TAPS);
        if (done == 5) run_taps(s, ahead, 5);
        if (done == 3) run_taps(s, ahead, 3);
        if (done == 1) run_taps(s, ahead, 1);
        s.x += done * s.x_step;
        s.w += done * s.w_step;
        s.bias = NULL;
    }
}

typedef struct {
    shg_real_t *x, *y, *repeated;
    shg_accumulator sums;
    shg_lookahead ahead;
} worker;

/* The table of weights is (outputs, taps..., pitch). A depthwise convolution has one such output.
 */
typedef struct {
    const shg_conv_problem *p;
    shg_tiling tiling;
    bool weights;
    bool depthwise; /* the lanes' channels are y's; if not, they are summed */
    int64_t channels, outputs, taps, pitch;
    shg_real_t *table, *bias;
    worker *workers;
} job;

/* With a stride, the taps on each axis fall into residues that each have a stride of 1. This runs
 * those of one residue on the last axis, whose cells `x` holds. */
static void run_residue(const job *j, worker *w, const shg_cells *x, const shg_cells *y,
                        shg_real_t *table, int64_t residue) {
    const shg_tile_axis *axes = j->tiling.axes;
    sweep s = {.x_step = x->step[2] * axes[2].hop,
               .y_step = y->step[2],
               .w_step = axes[2].hop * axes[3].taps * j->pitch,
               .w_column_step = axes[3].hop * j->pitch,
               .rows = y->size[2],
               .length = y->size[3] * j->channels,
               .period = j->channels,
               .columns = shg_ceil_div(axes[3].taps - residue, axes[3].hop),
               .weights = j->weights};
    for (int64_t plane = 0; plane < y->size[0] * y->size[1]; plane++) {
        int64_t i = plane / y->size[1], k = plane % y->size[1];
        s.y = y->data + i * y->step[0] + k * y->step[1];
        s.bias = residue == 0 ? j->bias : NULL;
        for (int64_t t = 0; t < axes[1].taps; t++)
            for (int64_t u = 0; u < shg_min_i64(axes[2].hop, axes[2].taps); u++, s.bias = NULL) {
                s.x =
                    x->data + i * x->step[0] + (k * axes[1].hop + t) * x->step[1] + u * x->step[2];
                s.w = table + ((t * axes[2].taps + u) * axes[3].taps + residue) * j->pitch;
                run_sweep(s, &w->ahead, shg_ceil_div(axes[2].taps - u, axes[2].hop));
            }
    }
}

/* Fills each cell of `to` with the one number in that cell of `from`. */
static void repeat_across(shg_real_t *to, int64_t channels, const shg_cells *from) {
    for (int64_t row = 0; row < shg_count_rows(from); row++) {
        const shg_real_t *at = shg_row_of(from, row);
        int64_t i = 0, step = from->step[3], count = from->size[3];
        SHG_UNROLL_FULLY (bits, 4) {
            for (; channels == 1 << bits && step == 1 && i + SHG_LANES <= count; i += SHG_LANES) {
                shg_vec v = shg_vload(at + i);
                int vectors = 1 << bits;
                SHG_UNROLL_FULLY (k, vectors) {
                    shg_vstore(to,
                               shg_vshuffle(v, v, (shg_lane_numbers() + k * SHG_LANES) >> bits));
                    to += SHG_LANES;
                }
            }
        }
        for (; i < count; i++, to += channels) {
            shg_vec v = shg_splat(at[i * step]);
            shg_vstore(to, v);
            for (int64_t c = SHG_LANES; c < channels; c += SHG_LANES) shg_vstore(to + c, v);
        }
    }
}

/* Its adjoint, plus a bias. It spoils `from`, whose neighbours it first adds in pairs. */
static void sum_across(const shg_cells *to, shg_real_t *from, int64_t channels, shg_real_t bias) {
    int64_t cells = shg_count_rows(to) * to->size[3];
    for (; channels % 2 == 0; channels /= 2)
        for (int64_t i = 0; i < cells * channels / 2; i += SHG_LANES) {
            shg_vec a = shg_vload(from + 2 * i), b = shg_vload(from + 2 * i + SHG_LANES);
            shg_vstore(from + i, shg_vunzip(a, b, 0) + shg_vunzip(a, b, 1));
        }
    for (int64_t row = 0; row < shg_count_rows(to); row++, from += to->size[3] * channels) {
        shg_real_t *at = shg_row_of(to, row);
        int64_t count = to->size[3], step = to->step[3];
        if (channels == 1 && step == 1) {
            SHG_FOR_VECTORS(i, n, count, shg_vstore_lanes(at + i, shg_vload(from + i) + bias, n));
            continue;
        }
        for (int64_t i = 0; i < count; i++) {
            const shg_real_t *cell = from + i * channels;
            shg_vec sum = {0};
            if (channels > 3) SHG_FOR_VECTORS(c, n, channels, sum += shg_vload_lanes(cell + c, n));
            at[i * step] = bias + (channels == 1   ? cell[0]
                                   : channels == 3 ? cell[0] + cell[1] + cell[2]
                                                   : shg_vsum(sum));
        }
    }
}

static shg_real_t bias_of(const shg_conv_problem *p, int64_t channel) {
    return p->bias ? ((const shg_real_t *)p->bias)[channel * p->bias_step] : 0;
}

static void run_tile(const job *j, worker *w, shg_conv_tile tile) {
    const shg_conv_problem *p = j->p;
    const shg_tile_axis *last = &j->tiling.axes[3];
    memcpy(tile.x.cells, tile.x.used, sizeof tile.x.cells);
    memcpy(tile.y.cells, tile.y.used, sizeof tile.y.cells);
    shg_conv_array sums = shg_conv_sums(p);
    shg_cells own = shg_cells_within(&sums, &tile.y, NULL), x = {0};
    shg_cells y = shg_dense_cells(w->y, tile.y.used, j->channels);
    if (j->depthwise && j->weights) y = shg_read_cells(w->y, &p->y, &tile.y, true);
    if (j->depthwise && !j->weights && own.step[3] == j->channels) y = own;
    int64_t residues = shg_min_i64(last->hop, last->taps);
    for (int64_t o = 0; o < j->outputs; o++, own.data += p->y.step[1]) {
        shg_real_t *table = (j->weights ? w->sums.recent : j->table) + o * j->taps * j->pitch;
        if (!j->depthwise && j->weights) repeat_across(w->y, j->channels, &own);
        for (int64_t r = 0; r < residues; r++) {
            shg_tile_part part = tile.x;
            part.first[3] += r * part.step[3];
            part.step[3] *= last->hop;
            part.used[3] = part.cells[3] = tile.y.used[3] + (last->taps - 1 - r) / last->hop;
            if (o == 0 || residues > 1) x = shg_read_cells(w->x, &p->x, &part, true);
            if (w->repeated) {
                repeat_across(w->repeated, j->channels, &x);
                x = shg_dense_cells(w->repeated, x.size, j->channels);
            }
            run_residue(j, w, &x, &y, table, r);
        }
        if (j->weights || y.data != w->y) continue;
        if (!j->depthwise) sum_across(&own, w->y, j->channels, bias_of(p, o));
        for (int64_t row = 0; j->depthwise && row < shg_count_rows(&y); row++)
            shg_pack(shg_row_of(&own, row), own.step[3], shg_row_of(&y, row), y.size[3],
                     j->channels, j->channels, 1);
    }
    if (!j->weights) shg_activate_cells(p, &tile.y);
    /* A tile adds to each sum many times, so it counts as several rounds. */
    for (int i = 0; j->weights && i < SHG_ACCUMULATOR_ROUNDS / 2; i++)
        shg_accumulator_step(&w->sums);
}

static void run_tiles(int64_t first, int64_t end, int thread, const void *arg) {
    const job *j = arg;
    worker *w = &j->workers[thread];
    shg_conv_tile tile, next;
    for (int64_t t = first; t < end; t++) {
        if (!shg_find_tile(&j->tiling, t, &tile)) continue;
        bool more = t + 1 < end && shg_find_tile(&j->tiling, t + 1, &next);
        shg_lookahead_start(&w->ahead, j->p, more ? &next : NULL);
        run_tile(j, w, tile);
    }
}

/* Fills the table from the weights, or for backward weights folds the sums into them. */
static void move_weights(const job *j, const shg_accumulator *sums) {
    const shg_conv_array *w = &j->p->w;
    int64_t channel_step = j->p->groups > 1 ? j->p->group_step : w->step[j->depthwise ? 0 : 1];
    for (int64_t row = 0; row < j->outputs * j->taps; row++) {
        shg_real_t *own = (shg_real_t *)w->data + row / j->taps * w->step[0] +
                          shg_row_offset(w->size + 2, w->step + 2, row % j->taps);
        int64_t start = row * j->pitch;
        for (int64_t c = 0; c < j->channels; c++) {
            double total = 0;
            for (int64_t i = start + c; i < start + j->pitch; i += j->channels) {
                if (sums)
                    total += sums->total[i] + sums->recent[i];
                else
                    j->table[i] = own[c * channel_step];
            }
            if (sums) own[c * channel_step] = (shg_real_t)total;
        }
    }
}

void shg_conv_lanewise(shg_arena *arena, const shg_conv_problem *p) {
    int64_t channels = p->w.size[1] == 1 ? p->y.size[1] : p->x.size[1];
    job j = {.p = p,
             .tiling = shg_plan_tiles(arena->device, p, SHG_CONV_LANEWISE),
             .weights = p->pass == SHG_CONV_BACKWARD_WEIGHTS,
             .depthwise = p->w.size[1] == 1,
             .channels = channels,
             .outputs = p->w.size[1] == 1 ? 1 : p->w.size[0],
             .taps = shg_product(p->w.size + 2, SHG_CONV_AXES),
             .pitch = shg_padded(channels + SHG_LANES - 1)};
    int threads = j.tiling.threads;
    int64_t table_size = j.outputs * j.taps * j.pitch;
    j.table = SHG_ARENA_ARRAY(arena, shg_real_t, j.weights ? 0 : table_size);
    j.bias = SHG_ARENA_ZEROS(arena, shg_real_t, j.pitch);
    j.workers = SHG_ARENA_ZEROS(arena, worker, threads);
    shg_conv_tile largest;
    shg_find_tile(&j.tiling, 0, &largest);
    for (int t = 0; j.workers && t < shg_min_i64(threads, j.tiling.tiles); t++) {
        worker *w = &j.workers[t];
        int64_t cells = shg_product(largest.x.used, SHG_TILE_AXES);
        w->x = SHG_ARENA_ARRAY(arena, shg_real_t, cells * p->x.size[1]);
        if (channels != p->x.size[1])
            w->repeated = SHG_ARENA_ARRAY(arena, shg_real_t, cells * channels);
        w->y = SHG_ARENA_ARRAY(arena, shg_real_t,
                               shg_product(largest.y.used, SHG_TILE_AXES) * j.channels + SHG_LANES);
        if (j.weights) w->sums = shg_accumulator_new(arena, table_size);
    }
    if (arena->failed) return;
    for (int64_t i = 0; j.depthwise && i < j.pitch; i++) j.bias[i] = bias_of(p, i % j.channels);
    if (!j.weights) move_weights(&j, NULL);
    shg_parallel_for(threads, j.tiling.tiles, run_tiles, &j);
    for (int t = 1; j.weights && t < shg_min_i64(threads, j.tiling.tiles); t++)
        shg_accumulator_merge(&j.workers->sums, &j.workers[t].sums);
    if (j.weights) move_weights(&j, &j.workers->sums);
}
