/* The sums and the elementwise pass of a norm with any axes.
 *
 * x is taken a panel at a time: a few thousand adjacent numbers, along which the other operands
 * repeat with a short period. They are constant along a channel's plane, and repeat with each cell
 * if the channels are last. So one vector of each stays in registers while x streams past. */
#include "kernels/cpu/arena.h"
#include "kernels/cpu/lanes.h"
#include "kernels/cpu/parallel.h"
#include "kernels/cpu/rows.h"
#include "kernels/norm/kernel.h"

enum { PANEL = 16384 / SHG_REAL_BYTES, MAX_PERIOD = 512, COST = 2 };

typedef struct {
    _Alignas(64) double values[SHG_NORM_INPUTS][MAX_PERIOD]; /* one period of each small operand */
    shg_real_t copies[2][PANEL];                             /* of x and grad, if they have gaps */
    int64_t loaded_at[SHG_NORM_INPUTS];
    const shg_real_t *x, *grad;
    int64_t rows, columns, count, period, out_at;
} panel;

typedef void panel_fn(const shg_norm_operands *o, const panel *p);

static int64_t column_stride(const shg_block *block) {
    return block->strides[block->ndim - 1];
}

static int64_t row_stride(const shg_block *block) {
    return block->ndim > 1 ? block->strides[block->ndim - 2] : 0;
}

static bool is_small(int input) {
    return input != SHG_NORM_X && input != SHG_NORM_GRAD;
}

static int64_t offset_of(const shg_block *block, const int64_t *index) {
    int64_t at = 0;
    for (int d = 0; d < block->ndim; d++) at += index[d] * block->strides[d];
    return at;
}

static void load_period(double *to, const panel *p, const shg_block *from, int64_t at) {
    int64_t step = column_stride(from), own = step ? shg_min_i64(p->columns, p->period) : 1;
    for (int64_t j = 0; j < own; j++, at += step)
        to[j] = shg_is_double(from->dtype) ? ((const double *)from->data)[at]
                                           : ((const float *)from->data)[at];
    if (own == 1)
        for (int64_t j = 1; j < p->period; j++) to[j] = to[0];
    else
        for (int64_t j = own; j < p->period; j++) to[j] = to[j - own];
}

static const shg_real_t *without_gaps(shg_real_t *copy, const panel *p, const shg_block *from,
                                      int64_t at) {
    const shg_real_t *data = (const shg_real_t *)from->data + at;
    if (column_stride(from) == 1 && (p->rows == 1 || row_stride(from) == p->columns)) return data;
    shg_pack(copy, p->columns, data, p->rows, p->columns, row_stride(from), column_stride(from));
    return copy;
}

static void load_panel(panel *p, const shg_norm_operands *o, const int64_t *index, bool all) {
    p->count = p->rows * p->columns;
    p->out_at = offset_of(o->out, index);
    for (int i = 0; i < SHG_NORM_INPUTS; i++) {
        const shg_block *from = &o->in[i];
        if (!from->data) continue;
        int64_t at = offset_of(from, index);
        if (i == SHG_NORM_X) p->x = without_gaps(p->copies[0], p, from, at);
        if (i == SHG_NORM_GRAD) p->grad = without_gaps(p->copies[1], p, from, at);
        if (is_small(i) && (all || at != p->loaded_at[i])) load_period(p->values[i], p, from, at);
        p->loaded_at[i] = at;
    }
}

/* Sets the period, and the most rows and columns in a panel. */
static void shape_panels(panel *p, const shg_norm_operands *o, bool sums) {
    int64_t columns = o->in->shape[o->in->ndim - 1], common = columns & -columns;
    bool constant = !sums || column_stride(o->out) == 0;
    bool repeats = columns <= MAX_PERIOD && row_stride(o->out) == (sums ? 0 : columns);
    for (int i = 0; i < SHG_NORM_INPUTS; i++) {
        if (!is_small(i) || !o->in[i].data) continue;
        constant &= column_stride(&o->in[i]) == 0;
        repeats &= row_stride(&o->in[i]) == 0;
    }
    int64_t in_vectors = columns * SHG_LANES / shg_min_i64(common, SHG_LANES);
    p->rows = repeats ? PANEL / columns : 1;
    p->columns = shg_min_i64(columns, constant ? PANEL : MAX_PERIOD);
    p->period = constant                              ? SHG_LANES
                : repeats && in_vectors <= MAX_PERIOD ? in_vectors
                                                      : p->columns;
}

static void for_each_panel(const shg_norm_operands *o, bool sums, panel_fn *visit) {
    const shg_block *x = &o->in[SHG_NORM_X];
    if (shg_block_count(x) == 0) return;
    panel p;
    p.x = p.grad = NULL;
    shape_panels(&p, o, sums);
    for (int i = 0; i < SHG_NORM_INPUTS; i++)
        for (int64_t j = 0; j < shg_padded(p.period); j++) p.values[i][j] = shg_norm_default(i);
    int last = x->ndim - 1;
    int64_t index[SHG_MAX_DIMS] = {0}, rows = p.rows, columns = p.columns;
    for (bool first = true; index[0] < x->shape[0]; first = false) {
        p.columns = shg_min_i64(columns, x->shape[last] - index[last]);
        p.rows = last > 0 ? shg_min_i64(rows, x->shape[last - 1] - index[last - 1]) : 1;
        load_panel(&p, o, index, first);
        visit(o, &p);
        index[last] += p.columns;
        if (p.rows > 1) index[last - 1] += p.rows - 1;
        for (int d = last; d > 0 && index[d] == x->shape[d]; index[--d]++) index[d] = 0;
    }
}

/* Runs the statement on each vector of the panel that starts `phase` into a period. */
#define FOR_PHASE(at, lanes, p, phase, ...)                                                        \
    do {                                                                                           \
        int64_t at = phase, period = (p)->period, count = (p)->count;                              \
        for (; period - (phase) >= SHG_LANES && (at) + SHG_LANES <= count; (at) += period) {       \
            const int lanes = SHG_LANES;                                                           \
            __VA_ARGS__;                                                                           \
        }                                                                                          \
        for (; (at) < count; (at) += period) {                                                     \
            const int lanes = shg_lanes_of(shg_min_i64(period - (phase), count - (at)));           \
            __VA_ARGS__;                                                                           \
        }                                                                                          \
    } while (0)

/* Loads a vector, and prefetches its place in the next panel. */
SHG_INLINE shg_vec stream(const shg_real_t *from, int lanes) {
    __builtin_prefetch((const char *)from + PANEL * sizeof *from, 0, 2);
    return shg_vload_lanes(from, lanes);
}

SHG_INLINE void stream_out(shg_real_t *to, shg_vec v, int lanes) {
    __builtin_prefetch((const char *)to + PANEL * sizeof *to, 0, 2);
    shg_vstore_lanes(to, v, lanes);
}

/* A vector's numbers as doubles take PARTS vectors. */
enum { PARTS = 8 / SHG_REAL_BYTES, DOUBLES = SHG_LANES / PARTS };
typedef double doubles __attribute__((vector_size(SHG_VECTOR_BYTES), may_alias));

SHG_INLINE doubles widened(shg_vec v, int part) {
    typedef double all_doubles __attribute__((vector_size(SHG_LANES * sizeof(double))));
    union {
        all_doubles all;
        doubles parts[PARTS];
    } wide = {__builtin_convertvector(v, all_doubles)};
    return wide.parts[part];
}

/* Sets the sums of grad (or x - mean) and of its product with x - mean, at each place in a period.
 */
SHG_INLINE void sum_phases(double *first, double *second, const panel *p, bool has_grad) {
    for (int64_t phase = 0; phase < shg_min_i64(p->period, p->count); phase += SHG_LANES) {
        const doubles *mean = (const doubles *)(p->values[SHG_NORM_MEAN] + phase);
        doubles sum[PARTS] = {{0}}, moment[PARTS] = {{0}};
        FOR_PHASE(at, n, p, phase, {
            shg_vec x = stream(p->x + at, n), g = has_grad ? stream(p->grad + at, n) : x;
            SHG_UNROLL (k, PARTS) {
                doubles centred = widened(x, k) - mean[k];
                for (int i = 0; n < SHG_LANES && i < DOUBLES; i++)
                    if (k * DOUBLES + i >= n) centred[i] = 0;
                doubles u = has_grad ? widened(g, k) : centred;
                sum[k] += u;
                moment[k] += u * centred;
            }
        });
        memcpy(first + phase, sum, sizeof sum);
        memcpy(second + phase, moment, sizeof moment);
    }
}

static void sum_panel(const shg_norm_operands *o, const panel *p) {
    _Alignas(64) double sums[MAX_PERIOD], moments[MAX_PERIOD];
    if (p->grad)
        sum_phases(sums, moments, p, true);
    else
        sum_phases(sums, moments, p, false);
    const double *scale = p->values[SHG_NORM_SCALE];
    const double *factor = p->grad ? p->values[SHG_NORM_WEIGHT] : scale;
    double *restrict first = (double *)o->out[0].data + p->out_at;
    double *restrict second = (double *)o->out[1].data + p->out_at;
    int64_t step = column_stride(o->out), used = shg_min_i64(p->period, p->count);
    for (int64_t start = 0; start < used; start += p->columns)
        for (int64_t c = 0, j = start; c < shg_min_i64(p->columns, used - start); c++, j++) {
            first[c * step] += sums[j] * factor[j];
            second[c * step] += moments[j] * scale[j] * factor[j];
        }
}

/* The mean is rounded to a shg_real_t, and what that leaves joins the constant term. A gradient is
 * scaled last, so that its terms cancel before a large scale magnifies their rounding. */
static void apply_panel(const shg_norm_operands *o, const panel *p) {
    shg_real_t *out = (shg_real_t *)o->out->data + p->out_at;
    const double(*v)[MAX_PERIOD] = p->values;
    for (int64_t phase = 0; phase < shg_min_i64(p->period, p->count); phase += SHG_LANES) {
        shg_real_t means[SHG_LANES], scales[SHG_LANES], gains[SHG_LANES], projections[SHG_LANES];
        shg_real_t constants[2][SHG_LANES];
        for (int64_t i = 0, j = phase; i < SHG_LANES; i++, j++) {
            double scale = v[SHG_NORM_SCALE][j], projection = v[SHG_NORM_PROJECTION][j];
            means[i] = (shg_real_t)v[SHG_NORM_MEAN][j];
            double residual = (v[SHG_NORM_MEAN][j] - means[i]) * scale;
            scales[i] = (shg_real_t)scale;
            gains[i] = (shg_real_t)((p->grad ? 1 : scale) * v[SHG_NORM_WEIGHT][j]);
            projections[i] = (shg_real_t)projection;
            constants[0][i] = (shg_real_t)(v[SHG_NORM_SHIFT][j] - residual * v[SHG_NORM_WEIGHT][j]);
            constants[1][i] = (shg_real_t)(v[SHG_NORM_SHIFT][j] - residual * projection);
        }
        shg_vec mean = shg_vload(means), scale = shg_vload(scales), gain = shg_vload(gains);
        shg_vec projection = shg_vload(projections), constant = shg_vload(constants[!!p->grad]);
        const shg_real_t *x = p->x, *grad = p->grad;
        if (!grad)
            FOR_PHASE(at, n, p, phase,
                      stream_out(out + at, (stream(x + at, n) - mean) * gain + constant, n));
        else
            FOR_PHASE(at, n, p, phase, {
                shg_vec z = (stream(x + at, n) - mean) * scale;
                shg_vec u = stream(grad + at, n) * gain - (z * projection + constant);
                stream_out(out + at, u * scale, n);
            });
    }
}

typedef struct {
    shg_norm_operands all;
    bool sums;
    int dim;        /* the axis that is dealt among threads */
    double *copies; /* if that axis is summed, two arrays of sums for each thread */
    int64_t pitch;
} job;

/* The outermost axis that is long enough and not summed, or else the longest. */
static int axis_to_deal(const shg_block *out, int threads) {
    int longest = 0;
    for (int d = 0; d < out->ndim; d++) {
        int64_t enough = d == out->ndim - 1 ? MAX_PERIOD : 4;
        if (out->strides[d] != 0 && (out->shape[d] >= enough * threads ||
                                     (d == 0 && out->ndim > 1 && out->shape[d] % threads == 0)))
            return d;
        if (out->shape[d] > out->shape[longest]) longest = d;
    }
    return longest;
}

static void run_range(int64_t first, int64_t end, int thread, const void *arg) {
    const job *j = arg;
    shg_norm_operands o = j->all;
    for (int i = 0; i < SHG_NORM_INPUTS; i++)
        shg_block_narrow(&o.in[i], j->dim, first, end - first, 1);
    for (int i = 0; i < 2; i++) {
        shg_block_narrow(&o.out[i], j->dim, first, end - first, 1);
        if (j->copies) o.out[i].data = j->copies + (2 * thread + i) * j->pitch;
    }
    for_each_panel(&o, j->sums, j->sums ? sum_panel : apply_panel);
}

static shg_status run(shg_device *device, const shg_block *blocks, bool sums) {
    int64_t count = shg_block_count(blocks);
    if (count == 0) return SHG_OK;
    for (int i = 0; sums && i < 2; i++) memset(blocks[i].data, 0, (size_t)count * sizeof(double));
    job j = {
        .all = shg_norm_gather(blocks, 1 + sums), .sums = sums, .pitch = shg_round_up(count, 8)};
    int threads = shg_threads_for(device, (double)shg_block_count(j.all.in) * COST);
    j.dim = axis_to_deal(j.all.out, threads);
    shg_arena arena = {.device = device};
    if (threads > 1 && j.all.out->strides[j.dim] == 0)
        j.copies = SHG_ARENA_ZEROS(&arena, double, 2 * j.pitch * threads);
    if (!arena.failed) shg_parallel_for(threads, j.all.in->shape[j.dim], run_range, &j);
    for (int c = 0; j.copies && c < 2 * threads; c++)
        for (int64_t k = 0; k < count; k++)
            ((double *)blocks[c % 2].data)[k] += j.copies[c * j.pitch + k];
    return shg_arena_close(&arena);
}

SHG_REAL_KERNEL(shg_cpu_norm_sums, blocks[2].dtype)
(shg_device *device, const shg_block *blocks, const void *params) {
    (void)params;
    return run(device, blocks, true);
}

SHG_REAL_KERNEL(shg_cpu_norm_apply, blocks->dtype)
(shg_device *device, const shg_block *blocks, const void *params) {
    (void)params;
    return run(device, blocks, false);
}
