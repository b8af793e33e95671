/* What a device with its own memory and queue offers beyond kernels. */
#ifndef SHG_DEVICE_ACCELERATOR_H
#define SHG_DEVICE_ACCELERATOR_H

#include "device/device.h"

enum { SHG_DEVICE_ID_BYTES = 16, SHG_UNIQUE_ID_BYTES = 128 };

typedef struct {
    int peer; /* another rank, at most once in each direction */
    bool send;
    void *data; /* device memory */
    int64_t bytes;
} shg_message;

typedef enum { SHG_POINT_TO_POINT, SHG_ALL_GATHER, SHG_REDUCE_SCATTER, SHG_ALL_TO_ALL } shg_pattern;

/* Device memory with a slot for each member of a group, in their order. */
typedef struct {
    char *data;
    const int *counts, *offsets; /* in elements, as is the total */
    int64_t total;
} shg_slots;

/* An all-gather sends, and a reduce-scatter receives, only this member's own slot. */
typedef struct {
    shg_pattern pattern;
    shg_dtype dtype; /* not complex */
    int members, member;
    shg_slots send, receive;
} shg_collective;

/* Whether another rank's device has failed. If so, this one is now broken too. */
typedef bool shg_peer_check(void *arg);

/* NCCL, which moves memory straight between devices. Its work joins the device's queue, and the
 * host does not wait. */
typedef struct shg_nccl {
    /* Bytes that differ between any two devices. False if NCCL is not available. */
    bool (*identify)(shg_device *device, char id[SHG_DEVICE_ID_BYTES]);
    /* One member makes an id, and all make their communicator from it. That is null on failure. */
    bool (*make_unique_id)(shg_device *device, char unique_id[SHG_UNIQUE_ID_BYTES]);
    void *(*comm_init)(shg_device *device, const char *unique_id, int members, int member);
    void (*comm_destroy)(shg_device *device, void *comm);
    void (*transfer)(shg_device *device, void *comm, const shg_message *messages, int count);
    /* In place, for float32, float64 or int64. */
    void (*all_reduce)(shg_device *device, void *comm, void *data, shg_dtype dtype, int64_t count);
    /* An all-gather or a reduce-scatter. NCCL's all-to-all is a group of sends, which `transfer`
     * is. */
    void (*collective)(shg_device *device, void *comm, const shg_collective *call);
    /* Traffic with a device that has failed never ends. So while the host waits for its own device,
     * it asks this, and NCCL too, and aborts the communicators if either knows of a failure. */
    void (*watch)(shg_device *device, shg_peer_check *peer_failed, void *arg);
} shg_nccl;

typedef struct shg_accelerator {
    /* Host memory that uploads and downloads reach fastest. */
    void *(*allocate_pinned)(shg_device *device, size_t bytes);
    void (*free_pinned)(shg_device *device, void *memory);

    /* Work queued between the first two is run once, and returned as a graph to run again. If the
     * host took part in between (an upload, a download, a wait), it is run but the graph is null.
     */
    void (*record)(shg_device *device);
    void *(*finish)(shg_device *device);
    void (*replay)(shg_device *device, void *graph);
    void (*forget)(shg_device *device, void *graph);

    /* Names a range of work for the vendor's profiler. A null name ends the latest one. */
    void (*mark)(const char *name);

    const shg_nccl *nccl; /* null if there is none */
} shg_accelerator;

#endif
