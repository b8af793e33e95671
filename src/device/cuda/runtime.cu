/* The CUDA back end: one GPU and one stream, its memory, and graphs of its work. */
#include <nvtx3/nvToolsExt.h>
#include <stdio.h>
#include <stdlib.h>

#include "device/cuda/state.cuh"

static shg_cuda_state *state_of(const shg_device *device) {
    return (shg_cuda_state *)device->state;
}

shg_cuda_state *shg_cuda_enter(shg_device *device) {
    shg_cuda_state *state = state_of(device);
    int current = -1;
    if (cudaGetDevice(&current) != cudaSuccess || current != state->ordinal)
        cudaSetDevice(state->ordinal);
    return state;
}

shg_status shg_cuda_check(shg_device *device, cudaError_t error, const char *what) {
    if (error == cudaSuccess) return SHG_OK;
    cudaGetLastError();
    shg_status status = error == cudaErrorMemoryAllocation ? SHG_ERR_MEMORY : SHG_ERR_DEVICE;
    return shg_device_fail(device, status, "CUDA failed in %s: %s", what,
                           cudaGetErrorString(error));
}

void shg_cuda_require(shg_device *device, cudaError_t error, const char *what) {
    if (!device->broken) device->broken = shg_cuda_check(device, error, what) != SHG_OK;
}

int shg_cuda_processors(const shg_device *device) {
    return state_of(device)->processors;
}

size_t shg_cuda_shared_limit(const shg_device *device) {
    return state_of(device)->shared_limit;
}

bool shg_cuda_tuned(const shg_device *device) {
    return state_of(device)->tuned;
}

void shg_cuda_count_decline(shg_device *device) {
    if (state_of(device)->declines++ == 0)
        fprintf(stderr, "shardgrad: cuDNN declined a convolution, so a much slower kernel runs it; "
                        "SHG_CUDNN=1 makes this an error\n");
}

shg_cuda_handle *shg_cuda_handle_of(shg_device *device, shg_cuda_library library) {
    return &state_of(device)->handles[library];
}

static shg_status count_gpus(shg_device *device, int *count) {
    int driver = 0;
    cudaDriverGetVersion(&driver);
    cudaError_t error = cudaGetDeviceCount(count);
    if (error == cudaSuccess && *count > 0) return SHG_OK;
    cudaGetLastError();
    if (driver > 0 && error == cudaErrorInsufficientDriver)
        return shg_device_fail(device, SHG_ERR_DEVICE,
                               "the NVIDIA driver supports CUDA %d, but this build needs CUDA %d; "
                               "update the driver, or use the CPU",
                               driver / 1000, CUDART_VERSION / 1000);
    return shg_device_fail(device, SHG_ERR_DEVICE, "no CUDA GPU was found (%s); use the CPU",
                           driver > 0 ? cudaGetErrorString(error) : "no NVIDIA driver is loaded");
}

static __global__ void probe() {}

static shg_status start(shg_device *device, shg_cuda_state *state) {
    cudaDeviceProp gpu;
    cudaFuncAttributes attributes;
    cudaError_t error = cudaSetDevice(state->ordinal);
    if (!error) error = cudaGetDeviceProperties(&gpu, state->ordinal);
    if (error) return shg_cuda_check(device, error, "opening the GPU");
    error = cudaFuncGetAttributes(&attributes, probe);
    if (error == cudaErrorNoKernelImageForDevice || error == cudaErrorInvalidDeviceFunction) {
        cudaGetLastError();
        return shg_device_fail(device, SHG_ERR_DEVICE,
                               "this build has no CUDA code for the %s; rebuild with "
                               "-DSHG_CUDA_ARCHITECTURES=%d%d",
                               gpu.name, gpu.major, gpu.minor);
    }
    state->processors = gpu.multiProcessorCount;
    state->shared_limit = gpu.sharedMemPerBlockOptin;
    memcpy(state->id, &gpu.uuid, sizeof state->id);
    /* A blocking stream is ordered with a user's own work on the default one. */
    if (!error) error = cudaStreamCreate((cudaStream_t *)&device->stream);
    if (!error) error = cudaMallocHost((void **)&state->slots, SHG_UPLOAD_SLOTS * SHG_UPLOAD_BYTES);
    for (int i = 0; i < SHG_UPLOAD_SLOTS && !error; i++)
        error = cudaEventCreateWithFlags(&state->slot_free[i], cudaEventDisableTiming);
    return shg_cuda_check(device, error, "opening the GPU");
}

static void cuda_close(shg_device *device) {
    shg_cuda_state *state = shg_cuda_enter(device);
    if (device->stream) cudaStreamSynchronize(shg_cuda_stream(device));
    if (state->declines)
        fprintf(stderr, "shardgrad: convolutions that cuDNN declined: %ld\n",
                (long)state->declines);
    for (shg_cuda_handle &library : state->handles)
        if (library.handle) library.destroy(library.handle);
    for (cudaEvent_t event : state->slot_free)
        if (event) cudaEventDestroy(event);
    if (state->slots) cudaFreeHost(state->slots);
    if (device->stream) cudaStreamDestroy(shg_cuda_stream(device));
    free(state);
    device->state = device->stream = nullptr;
}

/* A host's ranks take its GPUs in turn. */
static shg_status cuda_open(shg_device *device) {
    int count = 0;
    if (count_gpus(device, &count) != SHG_OK) return SHG_ERR_DEVICE;
    shg_cuda_state *state = (shg_cuda_state *)calloc(1, sizeof *state);
    if (!state) return shg_device_fail(device, SHG_ERR_MEMORY, "out of memory opening the GPU");
    const char *tuned = getenv("SHG_CUDA_TUNED");
    state->tuned = tuned && strcmp(tuned, "1") == 0;
    state->ordinal = device->host_rank % count;
    device->state = state;
    shg_status status = start(device, state);
    if (status != SHG_OK) cuda_close(device);
    return status;
}

static void cuda_record(shg_device *device) {
    shg_cuda_state *state = shg_cuda_enter(device);
    state->recording = cudaStreamBeginCapture(shg_cuda_stream(device),
                                              cudaStreamCaptureModeRelaxed) == cudaSuccess;
    cudaGetLastError();
}

static void launch_graph(shg_device *device, cudaGraphExec_t ready) {
    shg_cuda_enter(device);
    if (ready)
        shg_cuda_require(device, cudaGraphLaunch(ready, shg_cuda_stream(device)),
                         "replaying a step");
}

static void cuda_replay(shg_device *device, void *graph) {
    launch_graph(device, ((shg_cuda_graph *)graph)->ready);
}

/* A graph that is still running is freed when it ends. */
static void cuda_forget(shg_device *device, void *graph) {
    if (!graph) return;
    shg_cuda_graph **at = &state_of(device)->graphs;
    while (*at != graph) at = &(*at)->next;
    if ((*at)->ready) cudaGraphExecDestroy((*at)->ready);
    *at = (*at)->next;
    free(graph);
}

static void *cuda_finish(shg_device *device) {
    shg_cuda_state *state = shg_cuda_enter(device);
    if (!state->recording) return nullptr;
    state->recording = false;
    cudaGraph_t graph = nullptr;
    cudaGraphExec_t ready = nullptr;
    cudaError_t error = cudaStreamEndCapture(shg_cuda_stream(device), &graph);
    if (!error) error = cudaGraphInstantiateWithFlags(&ready, graph, 0);
    if (graph) cudaGraphDestroy(graph);
    shg_cuda_require(device, error, "recording a step");
    if (error) return nullptr;
    launch_graph(device, ready);
    shg_cuda_graph *made = (shg_cuda_graph *)malloc(sizeof *made);
    if (!made) {
        cudaGraphExecDestroy(ready);
        return nullptr;
    }
    *made = {ready, state->graphs};
    return state->graphs = made;
}

/* The host is about to take part, so what has been recorded must run now. */
static shg_cuda_state *interrupt(shg_device *device) {
    device->host_turns++;
    cuda_forget(device, cuda_finish(device));
    return state_of(device);
}

/* Call this before blocking on the event, or with none on the stream. It polls while there is
 * traffic that a failed peer could hold up for ever. */
static void watch_until_done(shg_device *device, cudaEvent_t event) {
    while (state_of(device)->comm_count > 0 &&
           (event ? cudaEventQuery(event) : cudaStreamQuery(shg_cuda_stream(device))) ==
               cudaErrorNotReady)
        shg_cuda_check_nccl(device);
}

static void cuda_synchronize(shg_device *device) {
    interrupt(device);
    watch_until_done(device, nullptr);
    shg_cuda_require(device, cudaStreamSynchronize(shg_cuda_stream(device)), "a kernel");
}

/* An allocation also returns the fault of an earlier kernel, which is no lack of memory. */
static bool allocated(shg_device *device, cudaError_t error) {
    if (error == cudaErrorMemoryAllocation)
        cudaGetLastError();
    else
        shg_cuda_require(device, error, "a kernel or an allocation");
    return error == cudaSuccess;
}

static void *cuda_allocate(shg_device *device, size_t bytes) {
    shg_cuda_enter(device);
    void *memory = nullptr;
    return allocated(device, cudaMalloc(&memory, bytes)) ? memory : nullptr;
}

static void cuda_free(shg_device *device, void *memory, size_t) {
    cuda_synchronize(device);
    cudaFree(memory);
}

static void *allocate_pinned(shg_device *device, size_t bytes) {
    interrupt(device);
    void *memory = nullptr;
    return allocated(device, cudaMallocHost(&memory, bytes)) ? memory : nullptr;
}

static void free_pinned(shg_device *device, void *memory) {
    cuda_synchronize(device);
    cudaFreeHost(memory);
}

static void cuda_upload(shg_device *device, void *to, const void *from, size_t bytes) {
    shg_cuda_state *state = interrupt(device);
    cudaStream_t stream = shg_cuda_stream(device);
    for (size_t done = 0; done < bytes && !device->broken; done += SHG_UPLOAD_BYTES) {
        size_t part = (size_t)shg_min_i64(SHG_UPLOAD_BYTES, (int64_t)(bytes - done));
        int slot = state->next_slot;
        char *staged = state->slots + (size_t)slot * SHG_UPLOAD_BYTES;
        state->next_slot = (slot + 1) % SHG_UPLOAD_SLOTS;
        watch_until_done(device, state->slot_free[slot]);
        cudaError_t error = cudaEventSynchronize(state->slot_free[slot]);
        memcpy(staged, (const char *)from + done, part);
        if (!error)
            error =
                cudaMemcpyAsync((char *)to + done, staged, part, cudaMemcpyHostToDevice, stream);
        if (!error) error = cudaEventRecord(state->slot_free[slot], stream);
        shg_cuda_require(device, error, "an upload");
    }
}

static void cuda_download(shg_device *device, void *to, const void *from, size_t bytes) {
    interrupt(device);
    if (bytes == 0) return;
    watch_until_done(device, nullptr); /* a copy to pageable memory blocks */
    shg_cuda_require(
        device, cudaMemcpyAsync(to, from, bytes, cudaMemcpyDeviceToHost, shg_cuda_stream(device)),
        "a download");
    cuda_synchronize(device);
}

static shg_status cuda_launch(shg_device *device, const shg_kernel *kernel, const shg_block *blocks,
                              int, const void *params) {
    if (device->broken) return SHG_ERR_DEVICE;
    if (!kernel->cuda)
        return shg_device_fail(device, SHG_ERR_DEVICE, "%s has no CUDA kernel; use the CPU",
                               kernel->name);
    shg_cuda_enter(device);
    shg_status status = kernel->cuda(device, blocks, params);
    cudaError_t error = cudaGetLastError();
    return status != SHG_OK ? status : shg_cuda_check(device, error, kernel->name);
}

static void cuda_mark(const char *name) {
    if (name)
        nvtxRangePushA(name);
    else
        nvtxRangePop();
}

static const shg_accelerator accelerator = {
    .allocate_pinned = allocate_pinned,
    .free_pinned = free_pinned,
    .record = cuda_record,
    .finish = cuda_finish,
    .replay = cuda_replay,
    .forget = cuda_forget,
    .mark = cuda_mark,
    .nccl = &shg_cuda_nccl,
};

const shg_backend shg_cuda_backend = {
    .name = "GPU",
    .host_memory = false,
    .open = cuda_open,
    .close = cuda_close,
    .allocate = cuda_allocate,
    .free = cuda_free,
    .upload = cuda_upload,
    .download = cuda_download,
    .synchronize = cuda_synchronize,
    .launch = cuda_launch,
    .accelerator = &accelerator,
};
