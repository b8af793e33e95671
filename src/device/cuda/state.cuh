/* What the CUDA back end keeps for a device. */
#ifndef SHG_DEVICE_CUDA_STATE_CUH
#define SHG_DEVICE_CUDA_STATE_CUH

#include "device/accelerator.h"
#include "device/cuda/runtime.cuh"

enum { SHG_UPLOAD_SLOTS = 8, SHG_UPLOAD_BYTES = 4 << 20 };

/* A graph that has been handed out. Aborting NCCL destroys it early. */
typedef struct shg_cuda_graph {
    cudaGraphExec_t ready;
    struct shg_cuda_graph *next;
} shg_cuda_graph;

typedef struct {
    int ordinal, processors;
    size_t shared_limit;
    char id[SHG_DEVICE_ID_BYTES];
    bool tuned, recording;
    int64_t declines; /* by cuDNN */
    bool loaded[SHG_CUDA_LIBRARIES];
    shg_cuda_handle handles[SHG_CUDA_LIBRARIES];
    /* Uploads pass through a ring of pinned slots, so the host need not wait for the stream. */
    char *slots;
    cudaEvent_t slot_free[SHG_UPLOAD_SLOTS];
    int next_slot;
    shg_cuda_graph *graphs;
    /* NCCL's communicators, until they are destroyed or aborted. */
    void *comms[1 << SHG_MAX_MESH];
    int comm_count;
    shg_peer_check *peer_failed;
    void *peer_arg;
} shg_cuda_state;

SHG_BEGIN_DECLS

/* The state, with its GPU made current. */
shg_cuda_state *shg_cuda_enter(shg_device *device);
/* For calls that cannot report: a failure marks the device broken. */
void shg_cuda_require(shg_device *device, cudaError_t error, const char *what);

/* Aborts the communicators if this device, a peer or NCCL has failed. That ends their kernels. */
void shg_cuda_check_nccl(shg_device *device);
extern const shg_nccl shg_cuda_nccl;

SHG_END_DECLS

#endif
