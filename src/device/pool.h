/* The state of a device's memory pool. device.h has its functions. */
#ifndef SHG_DEVICE_POOL_H
#define SHG_DEVICE_POOL_H

#include "shardgrad/types.h"

typedef struct shg_buffer {
    void *data;
    size_t bytes;
    int size_class;
    uint64_t last_use;
    struct shg_buffer *next;
} shg_buffer;

enum { SHG_SIZE_CLASSES = 1024 };

typedef struct {
    shg_buffer *idle[SHG_SIZE_CLASSES];
    int64_t live, peak, held; /* bytes */
    int64_t high_water;       /* as `peak`, but never reset */
    int64_t system_allocations;
    uint64_t clock;
    bool pinned; /* a graph being recorded points into idle buffers, so none may be freed */
} shg_pool;

#endif
