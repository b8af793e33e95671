/* The state of a device's memory pool. device.h declares its functions. */
#ifndef SHG_DEVICE_POOL_H
#define SHG_DEVICE_POOL_H

#include "shardgrad/types.h"

/* An idle buffer is in two lists: that of its size class, and that of all idle buffers. */
enum { SHG_IN_CLASS, SHG_IN_POOL, SHG_IDLE_LISTS };

typedef struct shg_buffer {
    void *data;
    size_t bytes;
    int size_class;
    uint64_t last_use;
    struct shg_buffer *older[SHG_IDLE_LISTS], *newer[SHG_IDLE_LISTS];
    struct shg_buffer *next; /* in the list that shg_device_reserve() gives */
} shg_buffer;

typedef struct {
    shg_buffer *oldest, *newest;
} shg_idle_list;

enum { SHG_SIZE_CLASSES = 1024 };

typedef struct {
    shg_idle_list classes[SHG_SIZE_CLASSES], idle;
    int64_t live, peak, held; /* bytes */
    int64_t high_water;       /* as `peak`, but never reset */
    int64_t system_allocations;
    uint64_t clock;
    bool pinned; /* a graph being recorded points into idle buffers, so none may be freed */
    bool exact;  /* SHG_POOL=0: exact sizes and no reuse, so that memory checkers see overruns */
} shg_pool;

#endif
