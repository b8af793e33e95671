/* The convolution on the GPU. cuDNN serves it, unless it has no method for the shape or SHG_CUDNN=0
 * asks for the plain kernel. */
#include <stdlib.h>

#include "kernels/conv/cudnn.cuh"
#include "kernels/conv/reference.h"
#include "kernels/cuda/launch.cuh"
#include "kernels/elementwise/scalar.h"

/* A block of threads for each weight. */
static __global__ void sum_weights(int64_t count, const __grid_constant__ shg_conv_problem p) {
    for (int64_t i = blockIdx.x; i < count; i += gridDim.x) {
        double sum = shg_cuda_block_sum(shg_conv_weight_sum(&p, i, threadIdx.x, blockDim.x));
        if (threadIdx.x == 0) shg_conv_put(&p, p.w.data, i, sum);
    }
}

static void run_plain(shg_device *device, const shg_conv_problem p, int64_t count) {
    if (p.pass == SHG_CONV_BACKWARD_WEIGHTS) {
        unsigned blocks = (unsigned)shg_min_i64(count, SHG_CUDA_MAX_BLOCKS);
        sum_weights<<<blocks, SHG_CUDA_THREADS, 0, shg_cuda_stream(device)>>>(count, p);
        return;
    }
    shg_cuda_for_each(device, count,
                      [=] __device__(int64_t i) { shg_conv_finish(&p, i, shg_conv_sum(&p, i)); });
}

/* Adds the bias to cuDNN's sums and applies GELU, in one pass. */
template <typename T>
static void finish(shg_device *device, const shg_conv_problem &p, const shg_block *result) {
    T *y = (T *)result->data, *before_gelu = (T *)p.before_gelu;
    const T *bias = (const T *)p.bias;
    int64_t bias_step = p.bias_step;
    uint32_t channels = (uint32_t)result->shape[1]; /* what cuDNN takes fits in 32 bits */
    bool gelu = p.gelu;
    shg_cuda_for_each(device, shg_block_count(result), [=] __device__(int64_t i) {
        T sum = bias ? y[i] + bias[(uint32_t)i % channels * bias_step] : y[i];
        if (before_gelu) before_gelu[i] = sum;
        y[i] = gelu ? sum * shg_normal_cdf(sum) : sum;
    });
}

static shg_status note_decline(shg_device *device, const shg_conv_problem &p, int ndim) {
    const char *choice = getenv("SHG_CUDNN");
    if (choice && strcmp(choice, "1") == 0)
        return shg_device_fail(
            device, SHG_ERR_DEVICE,
            "SHG_CUDNN is 1, but cuDNN has no method for this %d-D %s convolution", ndim - 2,
            shg_dtype_name(p.dtype));
    shg_cuda_count_decline(device);
    return SHG_OK;
}

extern "C" shg_status shg_cuda_conv(shg_device *device, const shg_block *blocks,
                                    const void *params) {
    const shg_conv_params *given = (const shg_conv_params *)params;
    shg_conv_problem p = shg_conv_problem_of(blocks, given);
    int64_t count = shg_block_count(blocks);
    if (count == 0) return SHG_OK;
    bool declined = true;
    if (!shg_switched_off("SHG_CUDNN") && shg_block_count(&blocks[2]) &&
        shg_block_count(&blocks[3])) {
        shg_status status = shg_run_classic(device, blocks, given, shg_cudnn_conv, &declined);
        if (status == SHG_OK && declined) status = note_decline(device, p, blocks->ndim);
        if (status != SHG_OK) return status;
    }
    if (declined)
        run_plain(device, p, count);
    else if (p.bias || p.gelu)
        (p.dtype == SHG_F64 ? finish<double> : finish<float>)(device, p, blocks);
    return SHG_OK;
}
