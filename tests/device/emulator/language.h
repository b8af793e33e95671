/* Enough of CUDA's language for a C++ compiler to build the back end's .cu files, once
 * translate.cmake has rewritten their launches. It is included before each one. */
#ifndef SHG_EMULATOR_LANGUAGE_H
#define SHG_EMULATOR_LANGUAGE_H

#include <cublas_v2.h>
#include <cuda_runtime.h>
#include <cufft.h>
#include <math.h>
#include <nvtx3/nvToolsExt.h>
#include <string.h>

#include <functional>
#include <tuple>

#undef __shared__
#undef __launch_bounds__
#undef __grid_constant__
#define __shared__ static
#define __launch_bounds__(...)
#define __grid_constant__
#define __CUDACC__ 1

extern dim3 threadIdx, blockIdx, blockDim, gridDim;

namespace emulator {

extern void *dynamic_shared;
enum { SHARED_LIMIT = 227 * 1024, USUAL_SHARED_LIMIT = 48 * 1024 };

/* Aborts with the message unless the condition holds. */
void require(bool condition, const char *message);
/* Adds work to the stream, or to the graph that is being captured. */
void enqueue(std::function<void()> work);
/* The same for work that needs other ranks. It is called until it returns true. */
void enqueue_traffic(std::function<bool()> try_to_finish);
void run_grid(dim3 grid, dim3 block, size_t shared_bytes, const std::function<void()> &kernel);
size_t shared_limit_of(const void *kernel);
/* The eight bytes that the lane `apart` from this one, by exclusive or, passes in. */
uint64_t exchange(uint64_t bytes, int apart);

template <typename... Args> struct bound_launch {
    dim3 grid, block;
    size_t shared_bytes;
    std::tuple<Args...> args;
};

struct launch {
    dim3 grid, block;
    size_t shared_bytes;

    launch(dim3 blocks, dim3 threads, size_t bytes, cudaStream_t stream)
        : grid(blocks), block(threads), shared_bytes(bytes) {
        require(stream != nullptr, "a launch is not on the device's stream");
    }
    template <typename... Args> bound_launch<Args...> operator()(Args... args) const {
        return {grid, block, shared_bytes, {args...}};
    }
};

template <typename... Params, typename... Args>
void operator<<(void (*kernel)(Params...), bound_launch<Args...> l) {
    require((sizeof(Params) + ... + 0) <= 4096, "a kernel's parameters exceed 4 KB");
    require(l.shared_bytes <= shared_limit_of((const void *)kernel), "too much shared memory");
    enqueue(
        [=] { run_grid(l.grid, l.block, l.shared_bytes, [&] { std::apply(kernel, l.args); }); });
}

template <typename To, typename From> To bits_of(From from) {
    To to{};
    memcpy(&to, &from, sizeof from < sizeof to ? sizeof from : sizeof to);
    return to;
}

} // namespace emulator

void __syncthreads();
void __syncwarp();

template <typename T> T __shfl_xor_sync(unsigned, T value, int apart) {
    return emulator::bits_of<T>(emulator::exchange(emulator::bits_of<uint64_t>(value), apart));
}

/* Threads take turns, so plain updates are atomic. */
template <typename T, typename U> void atomicAdd(T *to, U value) {
    *to += value;
}

template <typename T, typename U> void atomicMin(T *to, U value) {
    if ((T)value < *to) *to = value;
}

template <typename T, typename U> void atomicMax(T *to, U value) {
    if ((T)value > *to) *to = value;
}

template <typename T> T __ldcg(const T *from) {
    return *from;
}

inline long long __double_as_longlong(double x) {
    return emulator::bits_of<long long>(x);
}

inline double __longlong_as_double(long long x) {
    return emulator::bits_of<double>(x);
}

inline cudaError_t cudaFuncGetAttributes(cudaFuncAttributes *, void (*)()) {
    return cudaSuccess;
}

#endif
