/* What a device with its own memory and queue offers beyond kernels. */
#ifndef SHG_DEVICE_ACCELERATOR_H
#define SHG_DEVICE_ACCELERATOR_H

#include "device/device.h"

enum { SHG_DEVICE_ID_BYTES = 16, SHG_LINK_TOKEN_BYTES = 128 };

typedef struct {
    int peer; /* another rank, at most once in each direction */
    bool send;
    void *data; /* device memory */
    int64_t bytes;
} shg_message;

/* Direct links among devices. Traffic joins the device's queue, and the host does not wait. */
typedef struct {
    /* Bytes that differ between any two devices. False if this one cannot be linked. */
    bool (*identify)(shg_device *device, char id[SHG_DEVICE_ID_BYTES]);
    /* One member makes a token, and then all join with it. Joining gives null on failure. */
    bool (*invite)(shg_device *device, char token[SHG_LINK_TOKEN_BYTES]);
    void *(*join)(shg_device *device, const char *token, int members, int member);
    void (*leave)(shg_device *device, void *link);
    void (*transfer)(shg_device *device, void *link, const shg_message *messages, int count);
    /* In place, for float32, float64 or int64. */
    void (*sum)(shg_device *device, void *link, void *data, shg_dtype dtype, int64_t count);
} shg_links;

typedef struct shg_accelerator {
    /* Host memory that uploads and downloads reach fastest. */
    void *(*allocate_pinned)(shg_device *device, size_t bytes);
    void (*free_pinned)(shg_device *device, void *memory);

    /* Work queued between the first two is run once, and returned as a graph to run again. If the
     * host took part meanwhile (an upload, a download, a wait), it is run but the graph is null. */
    void (*record)(shg_device *device);
    void *(*finish)(shg_device *device);
    void (*replay)(shg_device *device, void *graph);
    void (*forget)(shg_device *device, void *graph);

    /* Names a stretch of work for the vendor's profiler. A null name ends the latest one. */
    void (*mark)(const char *name);

    const shg_links *links; /* null if there are none */
} shg_accelerator;

#endif
