/* Opening a device, and pooling its memory so that a warm step asks the system for none. */
#include "device/device.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

enum { SMALLEST = 256, CLASSES_PER_DOUBLING = 16, IDLE_ALLOWANCE = 32 << 20 };

shg_status shg_device_fail(shg_device *device, shg_status status, const char *format, ...) {
    va_list args;
    va_start(args, format);
    vsnprintf(device->why, sizeof device->why, format, args);
    va_end(args);
    return status;
}

/* Rounds `bytes` up by a sixteenth at most, and numbers the rounded size. */
static int size_class(size_t *bytes) {
    size_t last = (*bytes < SMALLEST ? SMALLEST : *bytes) - 1;
    int shift = 59 - __builtin_clzll(last);
    size_t leading = last >> shift;
    *bytes = (leading + 1) << shift;
    return shift * CLASSES_PER_DOUBLING + (int)leading - CLASSES_PER_DOUBLING;
}

/* Frees idle buffers, the longest unused first, until the pool holds `limit` bytes at most. */
static void trim(shg_device *device, int64_t limit) {
    shg_pool *pool = &device->pool;
    while (pool->held > limit && !pool->pinned) {
        shg_buffer **oldest = NULL;
        for (int c = 0; c < SHG_SIZE_CLASSES; c++)
            for (shg_buffer **at = &pool->idle[c]; *at; at = &(*at)->next)
                if (!oldest || (*at)->last_use < (*oldest)->last_use) oldest = at;
        if (!oldest) return;
        for (shg_buffer *buffer = *oldest; buffer; buffer = *oldest) {
            *oldest = buffer->next;
            pool->held -= (int64_t)buffer->bytes;
            device->backend->free(device, buffer->data, buffer->bytes);
            free(buffer);
        }
    }
}

static shg_buffer *grow(shg_device *device, size_t bytes, int class) {
    shg_pool *pool = &device->pool;
    trim(device, 2 * pool->high_water + IDLE_ALLOWANCE);
    void *data = device->backend->allocate(device, bytes);
    if (!data) {
        trim(device, 0);
        data = device->backend->allocate(device, bytes);
    }
    if (!data) return NULL;
    shg_buffer *buffer = malloc(sizeof *buffer);
    if (!buffer) {
        device->backend->free(device, data, bytes);
        return NULL;
    }
    *buffer = (shg_buffer){.data = data, .bytes = bytes, .size_class = class};
    pool->held += (int64_t)bytes;
    pool->system_allocations++;
    return buffer;
}

static void count_live(shg_pool *pool, const shg_buffer *buffer) {
    pool->live += (int64_t)buffer->bytes;
    pool->peak = shg_max_i64(pool->peak, pool->live);
    pool->high_water = shg_max_i64(pool->high_water, pool->live);
}

shg_buffer *shg_device_allocate(shg_device *device, size_t bytes) {
    shg_pool *pool = &device->pool;
    shg_buffer *buffer = NULL;
    if (bytes < SIZE_MAX / 4) {
        size_t rounded = bytes;
        int class = size_class(&rounded);
        buffer = pool->idle[class];
        if (buffer)
            pool->idle[class] = buffer->next;
        else
            buffer = grow(device, rounded, class);
    }
    if (!buffer) {
        shg_device_fail(device, SHG_ERR_MEMORY,
                        "out of %s memory: %zu bytes wanted, with %" PRId64 " in use",
                        device->backend->name, bytes, pool->live);
        return NULL;
    }
    count_live(pool, buffer);
    return buffer;
}

/* Each idle list has the latest given first. */
shg_buffer *shg_device_reserve(shg_device *device, uint64_t since) {
    shg_buffer *taken = NULL;
    for (int c = 0; c < SHG_SIZE_CLASSES; c++)
        for (shg_buffer **idle = &device->pool.idle[c]; *idle && (*idle)->last_use > since;) {
            shg_buffer *buffer = *idle;
            *idle = buffer->next;
            buffer->next = taken;
            taken = buffer;
            count_live(&device->pool, buffer);
        }
    return taken;
}

void shg_device_free(shg_device *device, shg_buffer *buffer) {
    if (!buffer) return;
    shg_pool *pool = &device->pool;
    pool->live -= (int64_t)buffer->bytes;
    buffer->last_use = ++pool->clock;
    buffer->next = pool->idle[buffer->size_class];
    pool->idle[buffer->size_class] = buffer;
}

shg_status shg_device_open(shg_device *device) {
    return device->backend->open(device);
}

void shg_device_close(shg_device *device) {
    shg_cache_clear(&device->plans);
    device->pool.pinned = false;
    trim(device, 0);
    device->backend->close(device);
}
