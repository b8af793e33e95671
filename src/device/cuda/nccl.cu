/* Traffic among GPUs, by NCCL. A build without its header stages it through the host. */
#include "device/cuda/state.cuh"

#if __has_include(<nccl.h>)
#include <nccl.h>

static_assert(sizeof(ncclUniqueId) == SHG_UNIQUE_ID_BYTES, "NCCL's unique id has another size");

static bool identify(shg_device *device, char *id) {
    memcpy(id, shg_cuda_enter(device)->id, SHG_DEVICE_ID_BYTES);
    return shg_cuda_load(device, SHG_NCCL) == SHG_OK;
}

static bool check(shg_device *device, ncclResult_t result) {
    if (result == ncclSuccess) return true;
    shg_device_fail(device, SHG_ERR_DEVICE,
                    "NCCL failed: %s; NCCL_DEBUG=WARN says more, and SHG_NCCL=0 avoids it",
                    SHG_CUDA_API(ncclGetErrorString)(result));
    return false;
}

static bool make_unique_id(shg_device *device, char *unique_id) {
    ncclUniqueId id = {};
    bool made = check(device, SHG_CUDA_API(ncclGetUniqueId)(&id));
    memcpy(unique_id, &id, sizeof id);
    return made;
}

static void *comm_init(shg_device *device, const char *unique_id, int members, int member) {
    shg_cuda_state *state = shg_cuda_enter(device);
    ncclUniqueId id;
    ncclComm_t comm = nullptr;
    memcpy(&id, unique_id, sizeof id);
    if (!check(device, SHG_CUDA_API(ncclCommInitRank)(&comm, members, id, member))) return nullptr;
    return state->comms[state->comm_count++] = comm;
}

static void watch(shg_device *device, shg_peer_check *peer_failed, void *arg) {
    shg_cuda_state *state = shg_cuda_enter(device);
    state->peer_failed = peer_failed;
    state->peer_arg = arg;
}

void shg_cuda_check_nccl(shg_device *device) {
    shg_cuda_state *state = (shg_cuda_state *)device->state;
    for (int i = 0; i < state->comm_count && !device->broken; i++) {
        ncclResult_t result = ncclSuccess;
        device->broken =
            !check(device,
                   SHG_CUDA_API(ncclCommGetAsyncError)((ncclComm_t)state->comms[i], &result)) ||
            !check(device, result);
    }
    if (!device->broken && !state->peer_failed(state->peer_arg)) return;
    /* A communicator lasts for as long as a graph that uses it. */
    for (shg_cuda_graph *graph = state->graphs; graph; graph = graph->next) {
        if (graph->ready) cudaGraphExecDestroy(graph->ready);
        graph->ready = nullptr;
    }
    while (state->comm_count > 0)
        SHG_CUDA_API(ncclCommAbort)((ncclComm_t)state->comms[--state->comm_count]);
}

static void comm_destroy(shg_device *device, void *communicator) {
    shg_cuda_state *state = shg_cuda_enter(device);
    device->backend->synchronize(device);
    if (device->broken) shg_cuda_check_nccl(device);
    for (int i = 0; i < state->comm_count; i++) {
        if (state->comms[i] != communicator) continue;
        state->comms[i] = state->comms[--state->comm_count];
        SHG_CUDA_API(ncclCommDestroy)((ncclComm_t)communicator);
    }
}

static ncclDataType_t nccl_type(shg_dtype dtype) {
    if (shg_is_real(dtype)) return shg_is_double(dtype) ? ncclDouble : ncclFloat;
    return dtype == SHG_I64 ? ncclInt64 : ncclChar;
}

static void transfer(shg_device *device, void *communicator, const shg_message *messages,
                     int count) {
    shg_cuda_enter(device);
    ncclComm_t comm = (ncclComm_t)communicator;
    cudaStream_t stream = shg_cuda_stream(device);
    auto send = SHG_CUDA_API(ncclSend);
    auto receive = SHG_CUDA_API(ncclRecv);
    bool well = check(device, SHG_CUDA_API(ncclGroupStart)());
    for (const shg_message *m = messages; m < messages + count && well; m++) {
        size_t bytes = (size_t)m->bytes;
        if (bytes == 0) continue;
        well = check(device, m->send ? send(m->data, bytes, ncclChar, m->peer, comm, stream)
                                     : receive(m->data, bytes, ncclChar, m->peer, comm, stream));
    }
    if (!check(device, SHG_CUDA_API(ncclGroupEnd)()) || !well) device->broken = true;
}

static void all_reduce(shg_device *device, void *communicator, void *data, shg_dtype dtype,
                       int64_t count) {
    shg_cuda_enter(device);
    ncclDataType_t type = nccl_type(dtype);
    if (!check(device,
               SHG_CUDA_API(ncclAllReduce)(data, data, (size_t)count, type, ncclSum,
                                           (ncclComm_t)communicator, shg_cuda_stream(device))))
        device->broken = true;
}

/* NCCL's own need equal slots. With others, each member is the root of a broadcast or a reduction,
 * all in one group. */
static void collective(shg_device *device, void *communicator, const shg_collective *call) {
    shg_cuda_enter(device);
    ncclComm_t comm = (ncclComm_t)communicator;
    cudaStream_t stream = shg_cuda_stream(device);
    ncclDataType_t type = nccl_type(call->dtype);
    bool gathers = call->pattern == SHG_ALL_GATHER, equal = true;
    const shg_slots *slots = gathers ? &call->receive : &call->send;
    char *from = call->send.data, *to = call->receive.data;
    for (int m = 0; m < call->members; m++) equal &= slots->counts[m] == slots->counts[0];
    bool well = check(device, SHG_CUDA_API(ncclGroupStart)());
    size_t count = (size_t)slots->counts[0];
    if (equal && well)
        well =
            check(device, gathers ? SHG_CUDA_API(ncclAllGather)(from, to, count, type, comm, stream)
                                  : SHG_CUDA_API(ncclReduceScatter)(from, to, count, type, ncclSum,
                                                                    comm, stream));
    for (int m = 0; m < call->members && !equal && well; m++) {
        char *slot = slots->data + slots->offsets[m] * shg_dtype_size(call->dtype);
        count = (size_t)slots->counts[m];
        if (count == 0) continue;
        well = check(
            device,
            gathers ? SHG_CUDA_API(ncclBroadcast)(from, slot, count, type, m, comm, stream)
                    : SHG_CUDA_API(ncclReduce)(slot, to, count, type, ncclSum, m, comm, stream));
    }
    if (!check(device, SHG_CUDA_API(ncclGroupEnd)()) || !well) device->broken = true;
}

const shg_nccl shg_cuda_nccl = {identify, make_unique_id, comm_init,  comm_destroy,
                                transfer, all_reduce,     collective, watch};
#else
static bool identify(shg_device *, char *) {
    return false;
}

void shg_cuda_check_nccl(shg_device *) {}

const shg_nccl shg_cuda_nccl = {identify, nullptr, nullptr, nullptr,
                                nullptr,  nullptr, nullptr, nullptr};
#endif
