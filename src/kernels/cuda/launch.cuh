/* Launching CUDA kernels. A kernel's entry point looks like this:
 *
 *     extern "C" shg_status shg_cuda_thing(shg_device *device, const shg_block *blocks, ...) {
 *         shg_cuda_for_each(device, count, [=] __device__(int64_t i) { ... });
 *         return SHG_OK;
 *     }
 *
 * The back end checks each launch. Take scratch memory from shg_cuda_scratch, and never wait for
 * the stream: a step may be in the middle of being recorded. */
#ifndef SHG_KERNELS_CUDA_LAUNCH_CUH
#define SHG_KERNELS_CUDA_LAUNCH_CUH

#include "device/cuda/runtime.cuh"
#include "kernels/axes.h"
#include "kernels/elementwise/kernel.h"

enum { SHG_CUDA_THREADS = 256, SHG_CUDA_MAX_BLOCKS = 1 << 16 };

#define SHG_TRY(call)                                                                              \
    do {                                                                                           \
        shg_status tried = (call);                                                                 \
        if (tried != SHG_OK) return tried;                                                         \
    } while (0)

SHG_BEGIN_DECLS

shg_kernel_fn shg_cuda_copy, shg_cuda_fill, shg_cuda_random, shg_cuda_map, shg_cuda_reduce,
    shg_cuda_matmul;

/* shg_cuda_matmul(), or with `add` the same added into a dense `out`. */
shg_status shg_cuda_product(shg_device *device, shg_block out, shg_block a, shg_block b, bool add);

SHG_END_DECLS

/* With its last two axes swapped. */
static inline shg_block shg_transposed(const shg_block &block) {
    shg_block transposed = block;
    for (int d = block.ndim - 2, other = d + 1; d < block.ndim; d++, other--) {
        transposed.shape[d] = block.shape[other];
        transposed.strides[d] = block.strides[other];
    }
    return transposed;
}

/* Pooled memory for the launches in one scope. take() gives null if it ran out, cause noted. */
class shg_cuda_scratch {
  public:
    explicit shg_cuda_scratch(shg_device *owner) : device(owner) {}
    shg_cuda_scratch(const shg_cuda_scratch &) = delete;
    ~shg_cuda_scratch() {
        shg_device_free(device, buffer);
    }
    /* Once for each object. */
    template <typename T> T *take(int64_t count) {
        buffer = shg_device_allocate(device, (size_t)count * sizeof(T));
        return buffer ? (T *)buffer->data : nullptr;
    }
    /* Makes `block` dense, over new memory. */
    bool hold(shg_block *block) {
        int64_t count = shg_block_set_order(block, SHG_ORDER_DENSE);
        block->data = take<char>(count * shg_dtype_size(block->dtype));
        return block->data != nullptr;
    }

  private:
    shg_device *device;
    shg_buffer *buffer = nullptr;
};

/* Blocks of SHG_CUDA_THREADS for a grid-stride loop over `count` items. */
static inline unsigned shg_cuda_blocks(int64_t count) {
    return (unsigned)shg_min_i64(shg_ceil_div(count, SHG_CUDA_THREADS), SHG_CUDA_MAX_BLOCKS);
}

template <typename Body>
static __global__ void shg_cuda_loop(int64_t count, const __grid_constant__ Body body) {
    int64_t step = (int64_t)gridDim.x * blockDim.x;
    for (int64_t i = (int64_t)blockIdx.x * blockDim.x + threadIdx.x; i < count; i += step) body(i);
}

/* Calls body(i) on the GPU for each i below `count`, which may be zero. */
template <typename Body>
static void shg_cuda_for_each(shg_device *device, int64_t count, Body body) {
    if (count <= 0) return;
    shg_cuda_loop<Body>
        <<<shg_cuda_blocks(count), SHG_CUDA_THREADS, 0, shg_cuda_stream(device)>>>(count, body);
}

/* The sum of `value` over a one-dimensional block of whole warps, in a fixed order. Every thread
 * must call it, and every thread gets it. */
template <typename T> static __device__ T shg_cuda_block_sum(T value) {
    __shared__ T warps[32];
    for (int apart = 16; apart > 0; apart /= 2) value += __shfl_xor_sync(~0U, value, apart);
    __syncthreads();
    if (threadIdx.x % 32 == 0) warps[threadIdx.x / 32] = value;
    __syncthreads();
    T sum = 0;
    for (unsigned w = 0; w < blockDim.x / 32; w++) sum += warps[w];
    return sum;
}

#endif
