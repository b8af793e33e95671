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
    shg_cuda_enter(device);
    ncclUniqueId id;
    ncclComm_t comm = nullptr;
    memcpy(&id, unique_id, sizeof id);
    return check(device, SHG_CUDA_API(ncclCommInitRank)(&comm, members, id, member)) ? comm
                                                                                     : nullptr;
}

static void comm_destroy(shg_device *device, void *communicator) {
    device->backend->synchronize(device);
    SHG_CUDA_API(ncclCommDestroy)((ncclComm_t)communicator);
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
    ncclDataType_t type = dtype == SHG_F32 ? ncclFloat : dtype == SHG_F64 ? ncclDouble : ncclInt64;
    if (!check(device,
               SHG_CUDA_API(ncclAllReduce)(data, data, (size_t)count, type, ncclSum,
                                           (ncclComm_t)communicator, shg_cuda_stream(device))))
        device->broken = true;
}

const shg_nccl shg_cuda_nccl = {identify,     make_unique_id, comm_init,
                                comm_destroy, transfer,       all_reduce};
#else
static bool identify(shg_device *, char *) {
    return false;
}

const shg_nccl shg_cuda_nccl = {identify, nullptr, nullptr, nullptr, nullptr, nullptr};
#endif
