/* Sums of squares. Blocks of threads sum slices of each sample, and the slices are then added. */
#include "kernels/cuda/launch.cuh"
#include "kernels/loss/squares.h"

enum { PER_THREAD = 16, MAX_SLICES = 256 };

template <typename T>
static __global__ void sum_slices(double *out, const T *x, const __grid_constant__ shg_loops loops,
                                  int64_t sample_stride, int64_t slices, int64_t tasks) {
    int64_t count = shg_loops_count(&loops);
    for (int64_t task = blockIdx.x; task < tasks; task += gridDim.x) {
        double sums[SHG_SQUARES_COUNT] = {};
        int64_t start = task / slices * sample_stride;
        for (int64_t i = task % slices * blockDim.x + threadIdx.x; i < count;
             i += slices * blockDim.x) {
            int64_t at = start;
            shg_loops_locate(&loops, i, 1, &at);
            shg_add_square(sums, x[at]);
        }
        for (int k = 0; k < SHG_SQUARES_COUNT; k++) {
            double sum = shg_cuda_block_sum(sums[k]);
            if (threadIdx.x == 0) out[task * SHG_SQUARES_COUNT + k] = sum;
        }
    }
}

template <typename T> static shg_status sum_squares(shg_device *device, const shg_block *blocks) {
    const shg_block *x = &blocks[1];
    shg_loops loops = shg_sample_loops(x);
    int64_t slices = shg_ceil_div(shg_loops_count(&loops), SHG_CUDA_THREADS * PER_THREAD);
    slices = shg_max_i64(1, shg_min_i64(slices, MAX_SLICES));
    int64_t samples = x->shape[0], tasks = samples * slices;
    if (tasks == 0) return SHG_OK;
    shg_cuda_scratch scratch(device);
    double *sliced = scratch.take<double>(tasks * SHG_SQUARES_COUNT),
           *sums = (double *)blocks->data;
    if (!sliced) return SHG_ERR_MEMORY;
    unsigned grid = (unsigned)shg_min_i64(tasks, SHG_CUDA_MAX_BLOCKS);
    sum_slices<T><<<grid, SHG_CUDA_THREADS, 0, shg_cuda_stream(device)>>>(
        sliced, (const T *)x->data, loops, shg_sample_stride(x), slices, tasks);
    shg_cuda_for_each(device, samples * SHG_SQUARES_COUNT, [=] __device__(int64_t i) {
        int64_t sample = i / SHG_SQUARES_COUNT, k = i % SHG_SQUARES_COUNT;
        double sum = 0;
        for (int64_t s = 0; s < slices; s++)
            sum += sliced[(sample * slices + s) * SHG_SQUARES_COUNT + k];
        sums[i] = sum;
    });
    return SHG_OK;
}

extern "C" shg_status shg_cuda_squares(shg_device *device, const shg_block *blocks, const void *) {
    return shg_is_double(blocks[1].dtype) ? sum_squares<double>(device, blocks)
                                          : sum_squares<float>(device, blocks);
}

extern "C" shg_status shg_cuda_root_of_squares(shg_device *device, const shg_block *blocks,
                                               const void *) {
    double *norms = (double *)blocks[0].data;
    const double *sums = (const double *)blocks[1].data;
    shg_cuda_for_each(device, blocks[0].shape[0], [=] __device__(int64_t i) {
        norms[i] = shg_root_of_squares(sums + i * SHG_SQUARES_COUNT);
    });
    return SHG_OK;
}
