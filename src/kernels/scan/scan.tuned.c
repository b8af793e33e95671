/* Running sums. Lines that are neighbours in memory go side by side, in vectors. */
#include <stdlib.h>

#include "kernels/cpu/parallel.h"
#include "kernels/cpu/simd.h"
#include "kernels/scan/lines.h"

enum { MAX_WIDTH = 256 };

typedef struct {
    shg_scan_plan plan;
    int64_t apart[SHG_SCAN_BLOCKS]; /* the strides of the innermost loop over lines */
    int64_t row, width, groups;     /* that loop's count, and how it is divided */
} scan_job;

SHG_INLINE void scan_lines(const shg_scan_plan *plan, const int64_t *at, const int64_t *apart,
                           int width) {
    double reals[MAX_WIDTH];
    uint64_t integers[MAX_WIDTH];
    if (plan->dtype == SHG_F32)
        shg_scan_floats(plan, at, apart, width, reals);
    else if (plan->dtype == SHG_F64)
        shg_scan_doubles(plan, at, apart, width, reals);
    else
        shg_scan_integers(plan, at, apart, width, integers);
}

static void scan_groups(int64_t first, int64_t end, int thread, const void *arg) {
    (void)thread;
    const scan_job *job = arg;
    const int64_t *apart = job->apart;
    for (int64_t task = first; task < end; task++) {
        int64_t start = task % job->groups * job->width, at[SHG_SCAN_BLOCKS] = {0};
        shg_loops_locate(&job->plan.lines, task / job->groups * job->row + start, SHG_SCAN_BLOCKS,
                         at);
        int width = (int)shg_min_i64(job->width, job->row - start);
        /* Each call is compiled for its constants. */
        if (width == 1)
            scan_lines(&job->plan, at, apart, 1);
        else if (apart[SHG_SCAN_IN] == 1 && apart[SHG_SCAN_OUT] == 1)
            scan_lines(&job->plan, at,
                       (int64_t[]){1, apart[SHG_SCAN_TOTALS], 1, apart[SHG_SCAN_CARRY]}, width);
        else
            scan_lines(&job->plan, at, apart, width);
    }
}

shg_status SHG_THIS_ISA(shg_cpu_scan)(shg_device *device, const shg_block *blocks,
                                      const void *params) {
    scan_job job;
    shg_plan_scan(&job.plan, blocks, params);
    const shg_loops *lines = &job.plan.lines;
    int64_t count = shg_loops_count(lines);
    if (count == 0) return SHG_OK;
    for (int i = 0; i < SHG_SCAN_BLOCKS; i++) job.apart[i] = lines->strides[i][lines->ndim - 1];
    job.row = lines->shape[lines->ndim - 1];
    job.width = llabs(job.apart[SHG_SCAN_IN]) < llabs(job.plan.steps[SHG_SCAN_IN]) ? MAX_WIDTH : 1;
    job.groups = shg_ceil_div(job.row, job.width);
    shg_parallel_for(shg_threads_for(device, 2 * (double)count * (double)job.plan.length),
                     count / job.row * job.groups, scan_groups, &job);
    return SHG_OK;
}
