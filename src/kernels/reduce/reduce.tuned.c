/* Sums and maxima along any axes. Floats are summed as doubles. */
#include <stdlib.h>

#include "kernels/axes.h"
#include "kernels/cpu/basic.h"
#include "kernels/elementwise/scalar.h"
#include "kernels/reduce/kernel.h"

enum { GROUP = 512, MAX_PARTS = 32, STRANDS = 2 * SHG_LANES, SHORT_RUN = 8, WIDE = 128 };

/* The running results for a group of neighbouring outputs. */
typedef union {
    double reals[GROUP];
    int64_t integers[GROUP];
} totals;

/* Input i of output j is element start + i * step + j * out_step. */
typedef struct {
    int64_t start, inputs, step, outputs, out_step;
} patch;

typedef struct {
    shg_reduction plan;
    const shg_reduce_params *params;
    const void *in;
    void *out;
    bool real;
    int64_t width, groups, terms; /* the innermost kept axis, its groups, and inputs an output */
    int64_t group;                /* when threads share one group: which, and their results */
    totals *parts;
} reduce_job;

SHG_INLINE double real_at(const void *data, bool single, int64_t at) {
    return single ? ((const float *)data)[at] : ((const double *)data)[at];
}

SHG_INLINE double join_reals(bool max, double total, double x) {
    return max ? shg_larger(total, x) : total + x;
}

SHG_INLINE double fold_run(const void *in, int64_t start, int64_t count, int64_t step, bool single,
                           bool max) {
    double total = max ? -INFINITY : 0;
    int64_t i = 0;
    if (count >= STRANDS) {
        double strands[STRANDS];
        for (int s = 0; s < STRANDS; s++) strands[s] = total;
        for (; i + STRANDS <= count; i += STRANDS)
#pragma omp simd
            for (int s = 0; s < STRANDS; s++)
                strands[s] =
                    join_reals(max, strands[s], real_at(in, single, start + (i + s) * step));
        for (int half = STRANDS / 2; half > 0; half /= 2)
            for (int s = 0; s < half; s++)
                strands[s] = join_reals(max, strands[s], strands[s + half]);
        total = strands[0];
    }
    for (; i < count; i++) total = join_reals(max, total, real_at(in, single, start + i * step));
    return total;
}

SHG_INLINE void fold_across(double *restrict total, const void *restrict in, patch p,
                            int64_t out_step, bool single, bool max) {
    int64_t i = 0;
    for (; i + 4 <= p.inputs; i += 4)
        for (int64_t j = 0; j < p.outputs; j++) {
            double value = total[j];
            for (int64_t k = i; k < i + 4; k++)
                value = join_reals(max, value,
                                   real_at(in, single, p.start + k * p.step + j * out_step));
            total[j] = value;
        }
    for (; i < p.inputs; i++)
        for (int64_t j = 0; j < p.outputs; j++)
            total[j] =
                join_reals(max, total[j], real_at(in, single, p.start + i * p.step + j * out_step));
}

/* Dense rows of a few outputs, such as channels, are first folded as fewer and wider rows. Returns
 * the rows that are left. */
SHG_INLINE patch fold_narrow_rows(double *total, const void *in, patch p, bool single, bool max) {
    if (p.out_step != 1 || p.step != p.outputs || p.outputs > WIDE / 2 || p.inputs < 8 * WIDE)
        return p;
    int64_t joined = WIDE / p.outputs,
            whole = SHG_LANES / shg_min_i64(p.outputs & -p.outputs, SHG_LANES);
    if (joined > whole) joined -= joined % whole;
    int64_t width = joined * p.outputs, rows = p.inputs / joined;
    double wide[WIDE];
    for (int64_t j = 0; j < width; j++) wide[j] = max ? -INFINITY : 0;
    fold_across(wide, in, (patch){p.start, rows, width, width, 1}, 1, single, max);
    for (int64_t j = 0; j < width; j++)
        total[j % p.outputs] = join_reals(max, total[j % p.outputs], wide[j]);
    return (patch){p.start + rows * width, p.inputs - rows * joined, p.step, p.outputs, 1};
}

SHG_INLINE void fold_reals(double *total, const void *in, patch p, bool single, bool max) {
    if (p.outputs > 1) p = fold_narrow_rows(total, in, p, single, max);
    bool along = llabs(p.step) < llabs(p.out_step) ? p.inputs >= shg_min_i64(STRANDS, p.outputs)
                                                   : p.outputs < shg_min_i64(SHORT_RUN, p.inputs);
    if (!along && p.out_step == 1) fold_across(total, in, p, 1, single, max);
    if (!along && p.out_step != 1) fold_across(total, in, p, p.out_step, single, max);
    for (int64_t j = 0; along && j < p.outputs; j++) {
        int64_t start = p.start + j * p.out_step;
        total[j] = join_reals(max, total[j],
                              p.step == 1 ? fold_run(in, start, p.inputs, 1, single, max)
                                          : fold_run(in, start, p.inputs, p.step, single, max));
    }
}

static void fold(totals *total, const void *in, shg_dtype dtype, bool max, patch p) {
    if (dtype == SHG_F32 && !max) fold_reals(total->reals, in, p, true, false);
    if (dtype == SHG_F32 && max) fold_reals(total->reals, in, p, true, true);
    if (dtype == SHG_F64 && !max) fold_reals(total->reals, in, p, false, false);
    if (dtype == SHG_F64 && max) fold_reals(total->reals, in, p, false, true);
    if (shg_is_real(dtype)) return;
    for (int64_t j = 0; j < p.outputs; j++)
        for (int64_t i = 0; i < p.inputs; i++) {
            int64_t at = p.start + i * p.step + j * p.out_step;
            int64_t x = dtype == SHG_BOOL ? ((const uint8_t *)in)[at] : ((const int64_t *)in)[at];
            total->integers[j] =
                shg_map_integer(max ? SHG_MAP_MAXIMUM : SHG_MAP_ADD, total->integers[j], x, 0, 0);
        }
}

/* Adds the offsets of a group's first input and output to `at`, and returns its size. */
static int64_t locate_group(const reduce_job *job, int64_t group, int64_t *at) {
    int64_t first = group % job->groups * GROUP;
    shg_loops_locate(&job->plan.kept, group / job->groups * job->width + first, 2, at);
    return shg_min_i64(GROUP, job->width - first);
}

/* Reduces inputs `first` to `end` of each output in a group. */
static void reduce_group(const reduce_job *job, int64_t group, int64_t first, int64_t end,
                         totals *total) {
    const shg_loops *kept = &job->plan.kept, *reduced = &job->plan.reduced;
    bool max = job->params->max;
    int64_t at[2] = {0}, outputs = locate_group(job, group, at);
    int64_t run = reduced->shape[reduced->ndim - 1];
    for (int64_t j = 0; j < outputs; j++) {
        if (job->real)
            total->reals[j] = max ? -INFINITY : 0;
        else
            total->integers[j] = max && job->plan.dtype == SHG_I64 ? INT64_MIN : 0;
    }
    while (first < end) {
        patch p = {at[0], shg_min_i64(end - first, run - first % run),
                   reduced->strides[0][reduced->ndim - 1], outputs,
                   kept->strides[0][kept->ndim - 1]};
        shg_loops_locate(reduced, first, 1, &p.start);
        fold(total, job->in, job->plan.dtype, max, p);
        first += p.inputs;
    }
}

static void store_group(const reduce_job *job, int64_t group, totals *total) {
    const shg_loops *kept = &job->plan.kept;
    int64_t at[2] = {0}, outputs = locate_group(job, group, at);
    double scale = job->params->scale;
    if (job->real && !job->params->max)
        for (int64_t j = 0; j < outputs; j++) total->reals[j] *= scale;
    shg_dtype dtype = job->plan.dtype;
    shg_matrix to = {(char *)job->out + at[1] * shg_dtype_size(dtype), dtype, 0,
                     kept->strides[1][kept->ndim - 1]};
    shg_matrix from = {total, job->real ? SHG_F64 : SHG_I64, 0, 1};
    SHG_THIS_ISA(shg_copy_matrix)(to, from, 1, outputs);
}

static void reduce_groups(int64_t first, int64_t end, int thread, const void *arg) {
    (void)thread;
    const reduce_job *job = arg;
    totals total;
    for (int64_t group = first; group < end; group++) {
        reduce_group(job, group, 0, job->terms, &total);
        store_group(job, group, &total);
    }
}

static void reduce_part(int64_t first, int64_t end, int thread, const void *arg) {
    const reduce_job *job = arg;
    reduce_group(job, job->group, first, end, &job->parts[thread]);
}

/* With few outputs, the threads share each one's inputs. */
static void reduce_in_parts(reduce_job job, int64_t groups, int threads) {
    totals parts[MAX_PARTS];
    job.parts = parts;
    for (job.group = 0; job.group < groups; job.group++) {
        int64_t at[2] = {0}, outputs = locate_group(&job, job.group, at);
        shg_parallel_for(threads, job.terms, reduce_part, &job);
        fold(parts, parts + 1, job.real ? SHG_F64 : SHG_I64, job.params->max,
             (patch){0, threads - 1, GROUP, outputs, 1});
        store_group(&job, job.group, parts);
    }
}

shg_status SHG_THIS_ISA(shg_cpu_reduce)(shg_device *device, const shg_block *blocks,
                                        const void *params) {
    if (shg_block_count(&blocks[0]) == 0) return SHG_OK;
    reduce_job job = {.params = params, .in = blocks[1].data, .out = blocks[0].data};
    shg_plan_reduction(&job.plan, blocks);
    job.real = shg_is_real(job.plan.dtype);
    job.width = job.plan.kept.shape[job.plan.kept.ndim - 1];
    job.groups = shg_ceil_div(job.width, GROUP);
    job.terms = shg_loops_count(&job.plan.reduced);
    int64_t groups = shg_loops_count(&job.plan.kept) / job.width * job.groups;
    int threads = shg_threads_for(device, (double)shg_block_count(&blocks[1]));
    if (threads > 1 && groups < 4 * (int64_t)threads && job.terms >= 4 * (int64_t)threads)
        reduce_in_parts(job, groups, threads < MAX_PARTS ? threads : MAX_PARTS);
    else
        shg_parallel_for(threads, groups, reduce_groups, &job);
    return SHG_OK;
}
