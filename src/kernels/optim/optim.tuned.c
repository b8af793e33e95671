/* An optimiser's step: one pass over each parameter, its state and its gradient. */
#include "kernels/cpu/parallel.h"
#include "kernels/cpu/simd.h"
#include "kernels/optim/update.h"

#ifdef __x86_64__
#include <xmmintrin.h>
#endif

enum { LINE = 16 };

/* Each thread takes a part of every tensor. */
typedef struct {
    const shg_block *blocks;
    const shg_update_params *params;
    int count, parts;
    double *results; /* the clock, or each part's sum of squares */
} job;

/* The averages of a gradient that has gone quiet decay through the denormal numbers, on which x86
 * is a hundred times slower. Within an update they count as zero. */
static unsigned flush_denormals(void) {
#ifdef __x86_64__
    enum { FLUSH_RESULTS = 0x8000, FLUSH_OPERANDS = 0x40 };
    unsigned before = _mm_getcsr();
    _mm_setcsr(before | FLUSH_RESULTS | FLUSH_OPERANDS);
    return before;
#else
    return 0;
#endif
}

static void restore_denormals(unsigned before) {
#ifdef __x86_64__
    _mm_setcsr(before);
#else
    (void)before;
#endif
}

static int threads_for(const shg_device *device, const shg_block *blocks, int count, int stride) {
    int64_t reals = 0;
    for (int64_t t = 0; t < count; t++) reals += shg_real_count(&blocks[t * stride]);
    return shg_threads_for(device, (double)reals);
}

/* Where part `part` of a block's reals starts, on a cache line. */
static int64_t part_start(const shg_block *block, int parts, int part) {
    int64_t reals = shg_real_count(block);
    return shg_min_i64(shg_even_offset(shg_ceil_div(reals, LINE), parts, part) * LINE, reals);
}

SHG_INLINE void update_range(shg_update_factors f, bool has_mean, bool has_square,
                             const shg_block *blocks, int64_t start, int64_t stop) {
    void *param = blocks[SHG_UPDATE_PARAM].data, *mean = blocks[SHG_UPDATE_MEAN].data;
    void *square = blocks[SHG_UPDATE_SQUARE].data, *grad = blocks[SHG_UPDATE_GRAD].data;
    if (shg_is_double(blocks[SHG_UPDATE_PARAM].dtype)) {
#pragma omp simd
        for (int64_t i = start; i < stop; i++)
            shg_update_f64(&f, has_mean, has_square, param, mean, square, grad, i);
    } else {
#pragma omp simd
        for (int64_t i = start; i < stop; i++)
            shg_update_f32(&f, has_mean, has_square, param, mean, square, grad, i);
    }
}

static void update_part(const shg_update_params *params, const double *clock,
                        const shg_block *blocks, int parts, int part) {
    int64_t start = part_start(blocks, parts, part), stop = part_start(blocks, parts, part + 1);
    if (start == stop) return;
    const int64_t *count = blocks[SHG_UPDATE_COUNT].data;
    shg_update_factors f = shg_factors_of(params, clock, *count);
    unsigned before = flush_denormals();
    if (blocks[SHG_UPDATE_SQUARE].data)
        update_range(f, true, true, blocks, start, stop);
    else if (blocks[SHG_UPDATE_MEAN].data)
        update_range(f, true, false, blocks, start, stop);
    else
        update_range(f, false, false, blocks, start, stop);
    restore_denormals(before);
}

static void update_parts(int64_t first, int64_t end, int thread, const void *arg) {
    (void)thread;
    const job *j = arg;
    for (int part = (int)first; part < end; part++)
        for (int64_t t = 0; t < j->count; t++)
            update_part(j->params, j->results, j->blocks + t * SHG_UPDATE_BLOCKS, j->parts, part);
}

shg_status SHG_THIS_ISA(shg_cpu_optim_update)(shg_device *device, const shg_block *blocks,
                                              const void *raw) {
    const shg_update_params *params = raw;
    const shg_block *tensors = blocks + 1;
    for (int64_t t = 0; t < params->count; t++)
        ++*(int64_t *)tensors[t * SHG_UPDATE_BLOCKS + SHG_UPDATE_COUNT].data;
    int threads = threads_for(device, tensors, params->count, SHG_UPDATE_BLOCKS);
    shg_parallel_for(threads, threads, update_parts,
                     &(job){tensors, params, params->count, threads, blocks[0].data});
    return SHG_OK;
}

static double squares_of_part(const shg_block *block, int parts, int part) {
    int64_t start = part_start(block, parts, part), stop = part_start(block, parts, part + 1);
    const double *doubles = block->data;
    const float *floats = block->data;
    double sum = 0;
    if (shg_is_double(block->dtype)) {
#pragma omp simd reduction(+ : sum)
        for (int64_t i = start; i < stop; i++) sum += doubles[i] * doubles[i];
    } else {
#pragma omp simd reduction(+ : sum)
        for (int64_t i = start; i < stop; i++) sum += (double)floats[i] * floats[i];
    }
    return sum;
}

static void sum_parts(int64_t first, int64_t end, int thread, const void *arg) {
    (void)thread;
    const job *j = arg;
    for (int part = (int)first; part < end; part++) {
        double sum = 0;
        for (int t = 0; t < j->count; t++) sum += squares_of_part(&j->blocks[t], j->parts, part);
        j->results[part] = sum;
    }
}

shg_status SHG_THIS_ISA(shg_cpu_optim_squares)(shg_device *device, const shg_block *blocks,
                                               const void *raw) {
    job j = {.blocks = blocks + 2, .count = *(const int *)raw, .results = blocks[1].data};
    int threads = threads_for(device, j.blocks, j.count, 1);
    j.parts = (int)shg_min_i64(threads, SHG_SQUARES_SCRATCH);
    shg_parallel_for(threads, j.parts, sum_parts, &j);
    double *clock = blocks[0].data;
    for (int part = 0; part < j.parts; part++) clock[SHG_CLOCK_SQUARES] += j.results[part];
    return SHG_OK;
}
