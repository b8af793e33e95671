/* An optimiser's step. One launch covers a batch of tensors, a run of thread blocks for each. */
#include "kernels/cuda/launch.cuh"
#include "kernels/optim/update.h"

namespace {

constexpr int THREADS = 256, PER_THREAD = 8, MAX_BLOCKS = 2048;

struct tensor {
    void *param, *mean, *square, *grad;
    int64_t *count;
    int64_t reals;
    int first_block, blocks;
    bool is_double;
};

struct batch {
    tensor at[SHG_OPTIM_BATCH];
    int count;
};

__global__ void tick(double *clock, shg_optim_opts opts) {
    shg_clock_tick(clock, &opts);
}

__global__ void count_updates(batch all) {
    if (static_cast<int>(threadIdx.x) < all.count) ++*all.at[threadIdx.x].count;
}

__global__ void update(batch all, const double *clock, shg_update_params params) {
    int which = 0, block = static_cast<int>(blockIdx.x);
    while (block >= all.at[which].first_block + all.at[which].blocks) which++;
    const tensor t = all.at[which];
    __shared__ shg_update_factors shared;
    if (threadIdx.x == 0) shared = shg_factors_of(&params, clock, *t.count);
    __syncthreads();
    const shg_update_factors f = shared;
    int64_t start = int64_t{block - t.first_block} * THREADS + threadIdx.x;
    for (int64_t i = start; i < t.reals; i += int64_t{t.blocks} * THREADS) {
        if (t.is_double)
            shg_update_f64(&f, t.mean != nullptr, t.square != nullptr,
                           static_cast<double *>(t.param), static_cast<double *>(t.mean),
                           static_cast<double *>(t.square), static_cast<double *>(t.grad), i);
        else
            shg_update_f32(&f, t.mean != nullptr, t.square != nullptr,
                           static_cast<float *>(t.param), static_cast<float *>(t.mean),
                           static_cast<float *>(t.square), static_cast<float *>(t.grad), i);
    }
}

__global__ void partial_squares(batch all, double *sums) {
    double sum = 0;
    for (int which = 0; which < all.count; which++) {
        const tensor t = all.at[which];
        for (int64_t i = blockIdx.x * THREADS + threadIdx.x; i < t.reals;
             i += gridDim.x * THREADS) {
            double value =
                t.is_double ? static_cast<double *>(t.grad)[i] : static_cast<float *>(t.grad)[i];
            sum += value * value;
        }
    }
    sum = shg_cuda_block_sum(sum);
    if (threadIdx.x == 0) sums[blockIdx.x] = sum;
}

__global__ void add_squares(double *clock, const double *sums) {
    static_assert(THREADS == SHG_SQUARES_SCRATCH, "a thread for each partial sum");
    double sum = shg_cuda_block_sum(sums[threadIdx.x]);
    if (threadIdx.x == 0) clock[SHG_CLOCK_SQUARES] += sum;
}

tensor of_gradient(const shg_block &grad) {
    tensor t{};
    t.grad = grad.data;
    t.reals = shg_real_count(&grad);
    t.is_double = shg_is_double(grad.dtype);
    return t;
}

} // namespace

extern "C" shg_status shg_cuda_optim_tick(shg_device *device, const shg_block *blocks,
                                          const void *params) {
    tick<<<1, 1, 0, shg_cuda_stream(device)>>>(static_cast<double *>(blocks[0].data),
                                               *static_cast<const shg_optim_opts *>(params));
    return SHG_OK;
}

extern "C" shg_status shg_cuda_optim_squares(shg_device *device, const shg_block *blocks,
                                             const void *params) {
    batch all{};
    all.count = *static_cast<const int *>(params);
    for (int t = 0; t < all.count; t++) all.at[t] = of_gradient(blocks[2 + t]);
    double *sums = static_cast<double *>(blocks[1].data);
    partial_squares<<<SHG_SQUARES_SCRATCH, THREADS, 0, shg_cuda_stream(device)>>>(all, sums);
    add_squares<<<1, THREADS, 0, shg_cuda_stream(device)>>>(static_cast<double *>(blocks[0].data),
                                                            sums);
    return SHG_OK;
}

extern "C" shg_status shg_cuda_optim_update(shg_device *device, const shg_block *blocks,
                                            const void *raw) {
    const shg_update_params &params = *static_cast<const shg_update_params *>(raw);
    batch all{};
    all.count = params.count;
    int total = 0;
    for (int i = 0; i < all.count; i++) {
        const shg_block *own = blocks + 1 + i * SHG_UPDATE_BLOCKS;
        tensor &t = all.at[i] = of_gradient(own[SHG_UPDATE_GRAD]);
        t.param = own[SHG_UPDATE_PARAM].data;
        t.mean = own[SHG_UPDATE_MEAN].data;
        t.square = own[SHG_UPDATE_SQUARE].data;
        t.count = static_cast<int64_t *>(own[SHG_UPDATE_COUNT].data);
        t.first_block = total;
        t.blocks =
            static_cast<int>(shg_min_i64(shg_ceil_div(t.reals, THREADS * PER_THREAD), MAX_BLOCKS));
        total += t.blocks;
    }
    count_updates<<<1, SHG_OPTIM_BATCH, 0, shg_cuda_stream(device)>>>(all);
    if (total > 0)
        update<<<total, THREADS, 0, shg_cuda_stream(device)>>>(
            all, static_cast<const double *>(blocks[0].data), params);
    return SHG_OK;
}
