/* An optimiser's step: one pass over each parameter, its state and its gradient. */
#include <omp.h>

#include "kernels/cpu/simd.h"
#include "kernels/optim/update.h"

#ifdef __x86_64__
#include <xmmintrin.h>
#endif

enum { LINE = 16, REALS_PER_THREAD = 1 << 15 };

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
    return (int)shg_min_i64(device->threads, 1 + reals / REALS_PER_THREAD);
}

/* Where share `part` of a block's reals starts, on a cache line. */
static int64_t share_start(const shg_block *block, int parts, int part) {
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

static void update_share(const shg_update_params *params, const double *clock,
                         const shg_block *blocks, int parts, int part) {
    int64_t start = share_start(blocks, parts, part), stop = share_start(blocks, parts, part + 1);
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

shg_status SHG_THIS_ISA(shg_cpu_optim_update)(shg_device *device, const shg_block *blocks,
                                              const void *raw) {
    const shg_update_params *params = raw;
    const shg_block *tensors = blocks + 1;
    for (int64_t t = 0; t < params->count; t++)
        ++*(int64_t *)tensors[t * SHG_UPDATE_BLOCKS + SHG_UPDATE_COUNT].data;
#pragma omp parallel num_threads(threads_for(device, tensors, params->count, SHG_UPDATE_BLOCKS))
    for (int64_t t = 0; t < params->count; t++)
        update_share(params, blocks[0].data, tensors + t * SHG_UPDATE_BLOCKS, omp_get_num_threads(),
                     omp_get_thread_num());
    return SHG_OK;
}

static double squares_of_share(const shg_block *block, int parts, int part) {
    int64_t start = share_start(block, parts, part), stop = share_start(block, parts, part + 1);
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

shg_status SHG_THIS_ISA(shg_cpu_optim_squares)(shg_device *device, const shg_block *blocks,
                                               const void *raw) {
    double *clock = blocks[0].data, *sums = blocks[1].data;
    const shg_block *grads = blocks + 2;
    int count = *(const int *)raw;
    int parts = (int)shg_min_i64(threads_for(device, grads, count, 1), SHG_SQUARES_SCRATCH);
#pragma omp parallel for num_threads(parts)
    for (int part = 0; part < parts; part++) {
        sums[part] = 0;
        for (int t = 0; t < count; t++) sums[part] += squares_of_share(&grads[t], parts, part);
    }
    for (int part = 0; part < parts; part++) clock[SHG_CLOCK_SQUARES] += sums[part];
    return SHG_OK;
}
