/* Sums of squares. A dense run is summed in vectors, in its own precision. Only if that sum comes
 * out near the ends of the range is the run summed again, number by number. */
#include "kernels/loss/squares.h"

#include "kernels/cpu/arena.h"
#include "kernels/cpu/parallel.h"
#include "kernels/cpu/rows.h"

enum { CHUNK = 4096 }; /* numbers in a task, few enough to stay in cache for a second pass */

typedef struct {
    const shg_real_t *x;
    shg_loops loops;
    int64_t sample_stride, count, chunks; /* the last two for each sample */
    double *sums;                         /* for each task */
} squares_job;

static void add_run(double *sums, const shg_real_t *x, int64_t count, int64_t step) {
    const double limit = SHG_BY_PRECISION(0x1p90, SHG_ORDINARY_SIZE * SHG_ORDINARY_SIZE);
    double sum = step == 1 ? shg_dot(x, x, count) : 0;
    if (sum > 1 / limit && sum < limit) {
        sums[SHG_SQUARES_ORDINARY] += sum;
        return;
    }
    /* Zeros are common, as in a masked field, and this loop is vectorised. */
    shg_bits_t nonzero = step != 1;
    for (int64_t i = 0; step == 1 && i < count; i++) nonzero |= x[i] != 0;
    double own[SHG_SQUARES_COUNT] = {0};
    for (int64_t i = 0; nonzero && i < count; i++) shg_add_square(own, x[i * step]);
    for (int k = 0; k < SHG_SQUARES_COUNT; k++) sums[k] += own[k];
}

static void sum_chunks(int64_t first, int64_t end, int thread, const void *arg) {
    (void)thread;
    const squares_job *job = arg;
    int last = job->loops.ndim - 1;
    int64_t row = job->loops.shape[last];
    for (int64_t task = first; task < end; task++) {
        int64_t i = task % job->chunks * CHUNK, stop = shg_min_i64(i + CHUNK, job->count);
        while (i < stop) {
            int64_t at = task / job->chunks * job->sample_stride;
            int64_t run = shg_min_i64(row - i % row, stop - i);
            shg_loops_locate(&job->loops, i, 1, &at);
            add_run(job->sums + task * SHG_SQUARES_COUNT, job->x + at, run,
                    job->loops.strides[0][last]);
            i += run;
        }
    }
}

SHG_REAL_KERNEL(shg_cpu_squares, blocks[1].dtype)
(shg_device *device, const shg_block *blocks, const void *params) {
    (void)params;
    const shg_block *x = &blocks[1];
    squares_job job = {x->data, shg_sample_loops(x), .sample_stride = shg_sample_stride(x)};
    job.count = shg_loops_count(&job.loops);
    job.chunks = shg_ceil_div(job.count, CHUNK);
    int64_t samples = x->shape[0], tasks = samples * job.chunks;
    shg_arena arena = {.device = device};
    job.sums = SHG_ARENA_ZEROS(&arena, double, SHG_SQUARES_COUNT *tasks);
    if (arena.failed) return shg_arena_close(&arena);
    if (tasks > 0)
        shg_parallel_for(shg_threads_for(device, (double)shg_block_count(x)), tasks, sum_chunks,
                         &job);
    double *sums = blocks[0].data;
    for (int64_t i = 0; i < samples * SHG_SQUARES_COUNT; i++) sums[i] = 0;
    for (int64_t task = 0; task < tasks; task++)
        for (int k = 0; k < SHG_SQUARES_COUNT; k++)
            sums[task / job.chunks * SHG_SQUARES_COUNT + k] +=
                job.sums[task * SHG_SQUARES_COUNT + k];
    return shg_arena_close(&arena);
}
