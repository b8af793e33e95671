/* How the fused FNO kernels are sized and launched. Each thread block takes runs of points in turn,
 * and loads the next while it works on one. The weights stay in shared memory, and its part of
 * their gradients in registers. */
#ifndef SHG_KERNELS_FNO_FUSED_CUH
#define SHG_KERNELS_FNO_FUSED_CUH

#include "kernels/cuda/tile_sums.cuh"
#include "kernels/elementwise/scalar.h"
#include "kernels/fno/fno.cuh"

enum { SHG_LONGEST_RUN = 128, SHG_BLOCKS_PER_PROCESSOR = 2 };
/* A float32 sum over more runs than this would drift. */
enum { SHG_MOST_SUMMED_RUNS = 256 };

/* Points `first` to `first + count` of one row. `start` counts the points of all rows. */
struct shg_run_of_points {
    int64_t row, first, start;
    int count;
};

struct shg_runs {
    int64_t rows, points, per_row;
    int length;
    size_t shared_bytes;

    /* Neighbouring runs are the same part of different rows, so they share a basis. */
    __device__ shg_run_of_points operator[](uint32_t index) const {
        int64_t row = index % (uint32_t)rows, first = (int64_t)(index / (uint32_t)rows) * length;
        return {row, first, row * points + first,
                (int)(points - first < length ? points - first : length)};
    }
    __host__ __device__ int64_t count() const {
        return rows * per_row;
    }
};

/* Calls start(run, buffer) one run ahead of work(run, buffer), for `count` runs. Before work(),
 * a thread may change the elements that it loaded, in prepare(). */
template <typename RunAt, typename Start, typename Prepare, typename Work>
static __device__ void shg_pipeline(uint32_t count, RunAt run_at, Start start, Prepare prepare,
                                    Work work) {
    start(run_at(0), 0);
    for (uint32_t i = 0; i < count; i++) {
        shg_run_of_points run = run_at(i);
        int buffer = (int)(i % 2);
        shg_tile_finish_loads();
        prepare(run, buffer);
        __syncthreads();
        if (i + 1 < count) start(run_at(i + 1), 1 - buffer);
        work(run, buffer);
    }
}

/* How many of `tasks` fall to this thread block, when the blocks take them in turn. */
static inline __device__ uint32_t shg_own_tasks(int64_t tasks) {
    return ((uint32_t)tasks - blockIdx.x + gridDim.x - 1) / gridDim.x;
}

template <typename Start, typename Prepare, typename Work>
static __device__ void shg_each_run(const shg_runs &runs, Start start, Prepare prepare, Work work) {
    auto run_at = [&](uint32_t i) { return runs[blockIdx.x + i * gridDim.x]; };
    shg_pipeline(shg_own_tasks(runs.count()), run_at, start, prepare, work);
}

#define SHG_FUSED_KERNEL                                                                           \
    static __global__ void __launch_bounds__(SHG_TILE_THREADS, SHG_BLOCKS_PER_PROCESSOR)

static inline bool shg_may_fuse(const shg_device *device, const shg_block &field) {
    return shg_cuda_tuned(device) && field.dtype == SHG_F32 && shg_block_count(&field) > 0;
}

/* Cuts rows into even runs: the longest for which two blocks fit on a multiprocessor, if any.
 * lay_out(length) sets the kernel's tiles and gives their bytes. False if nothing fits. */
template <typename LayOut>
static bool shg_cut_runs(const shg_device *device, int64_t rows, int64_t points, shg_runs *runs,
                         LayOut lay_out) {
    size_t limit = shg_cuda_shared_limit(device);
    if (rows * shg_ceil_div(points, SHG_TILE_SIDE) > INT32_MAX)
        return false; /* runs are numbered in 32 bits */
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

/* Launches a kernel that leaves partial sums, which are members of `plan`, and then adds those up.
 * A multiprocessor gets a second block only while the sums take half of `field` at most. */
template <typename Plan, int count>
static bool shg_launch_and_add_up(shg_device *device, void (*exact)(Plan), void (*tf32)(Plan),
                                  Plan *plan, shg_partials *const (&sums)[count],
                                  const shg_block &field) {
    shg_runs &runs = plan->runs;
    int64_t per_block = 0;
    for (shg_partials *sum : sums) {
        per_block += sum->per_block();
        runs.shared_bytes = (size_t)shg_max_i64((int64_t)runs.shared_bytes, sum->held() * 4);
    }
    int64_t affordable = shg_max_i64(shg_block_count(&field) / shg_max_i64(2 * per_block, 1),
                                     shg_cuda_processors(device));
    unsigned blocks = shg_fused_blocks(device, runs, shg_min_i64(runs.count(), affordable));
    blocks *= (unsigned)shg_ceil_div(runs.count(), (int64_t)blocks * SHG_MOST_SUMMED_RUNS);
    shg_cuda_scratch scratch(device);
    float *memory = scratch.take<float>(blocks * per_block);
    if (!memory) return false;
    for (shg_partials *sum : sums) {
        sum->data = memory;
        memory += (int64_t)blocks * sum->per_block();
    }
    shg_launch_fused(device, exact, tf32, blocks, *plan);
    for (shg_partials *sum : sums)
        if (!sum->add_up(device, blocks)) return false;
    return true;
}

static inline float *shg_floats(const shg_block &block) {
    return shg_present(block) ? (float *)block.data : nullptr;
}

static inline __device__ float4 shg_fused_gelu(float4 x) {
    return shg_map_four(x, x, [](float value, float) { return shg_gelu_value<float>(value); });
}

/* g times GELU's derivative at x. */
static inline __device__ float4 shg_fused_gelu_grad(float4 g, float4 x) {
    return shg_map_four(g, x,
                        [](float grad, float at) { return grad * shg_gelu_derivative<float>(at); });
}

#endif
