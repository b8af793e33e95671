/* The CUDA runtime's calls, for one small GPU whose memory is the host's. */
#include <stdlib.h>

#include <map>
#include <vector>

#include "language.h"

using emulator::require;
using graph = std::vector<std::function<void()>>;

static graph *capturing;
static std::map<const void *, size_t> shared_limits;

void emulator::enqueue(std::function<void()> work) {
    if (capturing)
        capturing->push_back(work);
    else
        work();
}

size_t emulator::shared_limit_of(const void *kernel) {
    return shared_limits.count(kernel) ? shared_limits[kernel] : size_t{USUAL_SHARED_LIMIT};
}

static cudaError_t wait() {
    require(!capturing, "the host waits for a stream that is being captured");
    return cudaSuccess;
}

template <typename T, typename U> static cudaError_t give(T *to, U value) {
    *to = (T)value;
    return cudaSuccess;
}

/* clang-format off */
cudaError_t cudaDriverGetVersion(int *version) { return give(version, CUDART_VERSION); }
cudaError_t cudaGetDeviceCount(int *count) { return give(count, 1); }
cudaError_t cudaGetDevice(int *device) { return give(device, 0); }
cudaError_t cudaSetDevice(int) { return cudaSuccess; }
cudaError_t cudaGetLastError() { return cudaSuccess; }
const char *cudaGetErrorString(cudaError_t) { return "an emulated error"; }
cudaError_t cudaStreamCreate(cudaStream_t *stream) { return give(stream, &capturing); }
cudaError_t cudaStreamDestroy(cudaStream_t) { return wait(); }
cudaError_t cudaStreamSynchronize(cudaStream_t) { return wait(); }
cudaError_t cudaStreamQuery(cudaStream_t) { return wait(); }
cudaError_t cudaEventQuery(cudaEvent_t) { return wait(); }
cudaError_t cudaEventCreateWithFlags(cudaEvent_t *event, unsigned) { return give(event, &capturing); }
cudaError_t cudaEventRecord(cudaEvent_t, cudaStream_t) { return cudaSuccess; }
cudaError_t cudaEventSynchronize(cudaEvent_t) { return wait(); }
cudaError_t cudaEventDestroy(cudaEvent_t) { return cudaSuccess; }
cudaError_t cudaMallocHost(void **memory, size_t bytes) { return give(memory, malloc(bytes)); }
cudaError_t cudaFreeHost(void *memory) { return cudaFree(memory); }
/* clang-format on */

cudaError_t cudaGetDeviceProperties(cudaDeviceProp *gpu, int) {
    *gpu = {};
    gpu->multiProcessorCount = 2;
    gpu->sharedMemPerBlockOptin = emulator::SHARED_LIMIT;
    return cudaSuccess;
}

cudaError_t cudaFuncSetAttribute(const void *kernel, cudaFuncAttribute, int bytes) {
    require(bytes <= emulator::SHARED_LIMIT, "too much shared memory");
    return give(&shared_limits[kernel], bytes);
}

cudaError_t cudaMalloc(void **memory, size_t bytes) {
    if (posix_memalign(memory, 256, bytes) != 0) return cudaErrorMemoryAllocation;
    memset(*memory, 0xFF, std::min(bytes, size_t{1} << 22));
    return cudaSuccess;
}

cudaError_t cudaFree(void *memory) {
    free(memory);
    return wait();
}

cudaError_t cudaMemcpyAsync(void *to, const void *from, size_t bytes, cudaMemcpyKind,
                            cudaStream_t) {
    emulator::enqueue([=] { memcpy(to, from, bytes); });
    return cudaSuccess;
}

cudaError_t cudaStreamBeginCapture(cudaStream_t, cudaStreamCaptureMode) {
    require(!capturing, "a capture has already begun");
    return give(&capturing, new graph);
}

cudaError_t cudaStreamEndCapture(cudaStream_t, cudaGraph_t *captured) {
    require(capturing, "no capture has begun");
    give(captured, capturing);
    return give(&capturing, nullptr);
}

cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t *ready, cudaGraph_t captured,
                                          unsigned long long) {
    return give(ready, new graph(*(graph *)captured));
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t ready, cudaStream_t) {
    for (const auto &work : *(graph *)ready) emulator::enqueue(work);
    return cudaSuccess;
}

cudaError_t cudaGraphDestroy(cudaGraph_t captured) {
    delete (graph *)captured;
    return cudaSuccess;
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t ready) {
    return cudaGraphDestroy((cudaGraph_t)ready);
}
