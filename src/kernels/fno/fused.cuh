/* How the fused FNO kernels are sized and launched. Each thread block takes runs of points in turn,
 * and keeps the weights, and its share of their gradients, in shared memory. */
#ifndef SHG_KERNELS_FNO_FUSED_CUH
#define SHG_KERNELS_FNO_FUSED_CUH

#include "kernels/cuda/tiles.cuh"
#include "kernels/elementwise/scalar.h"
#include "kernels/fno/fno.cuh"
#include "kernels/reduce/kernel.h"

enum { SHG_LONGEST_RUN = 128, SHG_BLOCKS_PER_PROCESSOR = 4 };

/* Points `first` to `first + count` of one row. `start` counts the points of all rows. */
struct shg_run_of_points {
    int64_t row, first, start;
    int count;
};

struct shg_runs {
    int64_t rows, points, per_row;
    int length;
    size_t shared_bytes;

    __device__ shg_run_of_points operator[](int64_t index) const {
        int64_t row = index / per_row, first = index % per_row * length;
        return {row, first, row * points + first,
                (int)(points - first < length ? points - first : length)};
    }
    __host__ __device__ int64_t count() const {
        return rows * per_row;
    }
};

static inline bool shg_may_fuse(const shg_device *device, const shg_block &field) {
    return shg_cuda_tuned(device) && field.dtype == SHG_F32 && shg_block_count(&field) > 0;
}

/* Cuts rows into even runs: the longest for which two blocks fit on a multiprocessor, if any.
 * lay_out(length) sets the kernel's tiles and gives their bytes. False if nothing fits. */
template <typename LayOut>
static bool shg_cut_runs(const shg_device *device, int64_t rows, int64_t points, shg_runs *runs,
                         LayOut lay_out) {
    size_t limit = shg_cuda_shared_limit(device);
    for (int longest = SHG_LONGEST_RUN; longest >= 32; longest /= 2) {
        int64_t even = shg_ceil_div(points, shg_ceil_div(points, longest));
        int length = (int)shg_round_up(even, SHG_TILE_SIDE);
        *runs = {rows, points, shg_ceil_div(points, length), length, lay_out(length)};
        if (runs->shared_bytes + 1024 <= limit / 2) return true;
    }
    return runs->shared_bytes <= limit;
}

static inline unsigned shg_fused_blocks(const shg_device *device, const shg_runs &runs,
                                        int64_t tasks) {
    int64_t fit = (int64_t)(shg_cuda_shared_limit(device) / runs.shared_bytes);
    return (unsigned)shg_min_i64(tasks, shg_min_i64(fit, SHG_BLOCKS_PER_PROCESSOR) *
                                            shg_cuda_processors(device));
}

template <typename Plan>
static void shg_launch_fused(shg_device *device, void (*exact)(Plan), void (*tf32)(Plan),
                             unsigned blocks, const Plan &plan) {
    void (*kernel)(Plan) = device->allow_tf32 ? tf32 : exact;
    cudaFuncSetAttribute((const void *)kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                         (int)shg_cuda_shared_limit(device));
    kernel<<<blocks, SHG_TILE_THREADS, plan.runs.shared_bytes, shg_cuda_stream(device)>>>(plan);
}

/* Sums, in a fixed order, what each of `blocks` thread blocks found for a gradient. */
static inline bool shg_sum_shares(shg_device *device, const shg_block &total, float *shares,
                                  unsigned blocks) {
    if (!shg_present(total)) return true;
    int64_t count = shg_block_count(&total);
    const shg_block pair[2] = {shg_shaped(total.data, SHG_F32, SHG_DIMS(1, count)),
                               shg_shaped(shares, SHG_F32, SHG_DIMS(blocks, count))};
    const shg_reduce_params sum = {false, 1};
    return shg_cuda_reduce(device, pair, &sum) == SHG_OK;
}

static inline float *shg_floats(const shg_block &block) {
    return shg_present(block) ? (float *)block.data : nullptr;
}

static __device__ float shg_fused_gelu(float x) {
    return shg_map_real<float>(SHG_MAP_GELU, x, x, 0, 0);
}

/* g times GELU's derivative at x. */
static __device__ float shg_fused_gelu_grad(float g, float x) {
    return shg_map_real<float>(SHG_MAP_GELU_GRAD, g, x, 0, 0);
}

#endif
