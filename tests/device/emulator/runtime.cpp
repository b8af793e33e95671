/* The CUDA runtime's calls, for a GPU whose memory is the host's. Work waits in a queue for as long
 * as CUDA's rules allow, so a missing wait changes the result. */
#include <stdlib.h>
#include <unistd.h>

#include <deque>
#include <map>
#include <vector>

#include "controls.h"
#include "guarded.h"
#include "language.h"

using emulator::require;

namespace {

struct work {
    std::function<bool()> try_to_finish;
    bool is_traffic;
};
using graph = std::vector<work>;

enum { QUEUE_LENGTH = 1024 };

std::deque<work> queue;
uint64_t finished;
graph *capturing;
cudaError_t sticky_error;
bool fault_expected;
std::map<const void *, size_t> shared_limits;

uint64_t queued() {
    return finished + queue.size();
}

/* Tries one piece of work, and says whether `count` pieces have now ended. */
cudaError_t query(uint64_t count) {
    require(!capturing, "the host waits for a stream that is being captured");
    if (finished < count && (sticky_error || queue.front().try_to_finish())) {
        queue.pop_front();
        finished++;
    }
    return finished < count ? cudaErrorNotReady : sticky_error;
}

cudaError_t wait_for(uint64_t count) {
    while (query(count) == cudaErrorNotReady) continue;
    return sticky_error;
}

/* Traffic runs at once, since a peer may be waiting for it while this host is busy elsewhere. */
void add(const work &piece) {
    if (capturing) return capturing->push_back(piece);
    queue.push_back(piece);
    if (piece.is_traffic && !fault_expected) wait_for(queued());
    if (queue.size() > QUEUE_LENGTH) wait_for(finished + 1);
}

template <typename T, typename U> cudaError_t give(T *to, U value) {
    *to = (T)value;
    return sticky_error;
}

/* An event is the count of the work that comes before it. */
uint64_t &count_of(cudaEvent_t event) {
    return *(uint64_t *)event;
}

} // namespace

void emulator::enqueue(std::function<void()> work) {
    add({[work] { return work(), true; }, false});
}

void emulator::enqueue_traffic(std::function<bool()> try_to_finish) {
    add({try_to_finish, true});
}

size_t emulator::shared_limit_of(const void *kernel) {
    return shared_limits.count(kernel) ? shared_limits[kernel] : size_t{USUAL_SHARED_LIMIT};
}

void emulator_fault(bool here) {
    fault_expected = true;
    if (here) emulator::enqueue([] { sticky_error = cudaErrorIllegalAddress; });
}

void emulator_reset(void) {
    wait_for(queued());
    fault_expected = false;
    sticky_error = cudaSuccess;
}

/* clang-format off */
cudaError_t cudaDriverGetVersion(int *version) { return give(version, CUDART_VERSION); }
cudaError_t cudaGetDeviceCount(int *count) { return give(count, 1); }
cudaError_t cudaGetDevice(int *device) { return give(device, 0); }
cudaError_t cudaSetDevice(int) { return sticky_error; }
cudaError_t cudaGetLastError() { return sticky_error; }
cudaError_t cudaStreamCreate(cudaStream_t *stream) { return give(stream, &queue); }
cudaError_t cudaStreamDestroy(cudaStream_t) { return wait_for(queued()); }
cudaError_t cudaStreamSynchronize(cudaStream_t) { return wait_for(queued()); }
cudaError_t cudaStreamQuery(cudaStream_t) { return query(queued()); }
cudaError_t cudaEventCreateWithFlags(cudaEvent_t *event, unsigned) { return give(event, new uint64_t()); }
cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t) { return give(&count_of(event), queued()); }
cudaError_t cudaEventQuery(cudaEvent_t event) { return query(count_of(event)); }
cudaError_t cudaEventSynchronize(cudaEvent_t event) { return wait_for(count_of(event)); }
cudaError_t cudaEventDestroy(cudaEvent_t event) { return delete &count_of(event), sticky_error; }
cudaError_t cudaMallocHost(void **memory, size_t bytes) { return cudaMalloc(memory, bytes); }
cudaError_t cudaFreeHost(void *memory) { return cudaFree(memory); }
/* clang-format on */

const char *cudaGetErrorString(cudaError_t error) {
    return error == cudaErrorIllegalAddress ? "an illegal memory access" : "an emulated error";
}

/* Each process has a GPU to itself. */
cudaError_t cudaGetDeviceProperties(cudaDeviceProp *gpu, int) {
    const char *processors = getenv("SHG_EMULATED_PROCESSORS");
    *gpu = {};
    gpu->uuid = emulator::bits_of<cudaUUID_t>(getpid());
    gpu->multiProcessorCount = processors ? atoi(processors) : 2;
    gpu->sharedMemPerBlockOptin = emulator::SHARED_LIMIT;
    return sticky_error;
}

cudaError_t cudaFuncSetAttribute(const void *kernel, cudaFuncAttribute, int bytes) {
    require(bytes <= emulator::SHARED_LIMIT, "too much shared memory");
    return give(&shared_limits[kernel], bytes);
}

/* An allocation is one of the calls that can learn of an earlier kernel's fault. */
cudaError_t cudaMalloc(void **memory, size_t bytes) {
    if (fault_expected && !capturing) query(queued());
    if (sticky_error) return sticky_error;
    *memory = emulator::allocate(bytes);
    return *memory ? cudaSuccess : cudaErrorMemoryAllocation;
}

cudaError_t cudaFree(void *memory) {
    wait_for(queued());
    if (memory) emulator::release(memory);
    return sticky_error;
}

cudaError_t cudaMemcpyAsync(void *to, const void *from, size_t bytes, cudaMemcpyKind,
                            cudaStream_t) {
    emulator::enqueue([=] { memcpy(to, from, bytes); });
    return sticky_error;
}

cudaError_t cudaStreamBeginCapture(cudaStream_t, cudaStreamCaptureMode) {
    require(!capturing, "a capture has already begun");
    return sticky_error ? sticky_error : give(&capturing, new graph);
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
    for (const work &piece : *(graph *)ready) add(piece);
    return sticky_error;
}

cudaError_t cudaGraphDestroy(cudaGraph_t captured) {
    delete (graph *)captured;
    return sticky_error;
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t ready) {
    return cudaGraphDestroy((cudaGraph_t)ready);
}
