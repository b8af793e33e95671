/* Pools a device's memory, so that a warm step asks the system for none. */
#include <inttypes.h>
#include <stdlib.h>

#include "device/device.h"

enum { SMALLEST = 256, CLASSES_PER_DOUBLING = 16, IDLE_ALLOWANCE = 32 << 20 };

/* Rounds `bytes` up by a sixteenth at most, and numbers the rounded size. */
static int size_class(size_t *bytes) {
    size_t last = (*bytes < SMALLEST ? SMALLEST : *bytes) - 1;
    int shift = 59 - __builtin_clzll(last);
    size_t leading = last >> shift;
    *bytes = (leading + 1) << shift;
    return shift * CLASSES_PER_DOUBLING + (int)leading - CLASSES_PER_DOUBLING;
}

static shg_idle_list *list_of(shg_pool *pool, const shg_buffer *buffer, int which) {
    return which == SHG_IN_CLASS ? &pool->classes[buffer->size_class] : &pool->idle;
}

static void add_idle(shg_pool *pool, shg_buffer *buffer) {
    for (int i = 0; i < SHG_IDLE_LISTS; i++) {
        shg_idle_list *list = list_of(pool, buffer, i);
        buffer->older[i] = list->newest;
        buffer->newer[i] = NULL;
        *(list->newest ? &list->newest->newer[i] : &list->oldest) = buffer;
        list->newest = buffer;
    }
}

static void remove_idle(shg_pool *pool, const shg_buffer *buffer) {
    for (int i = 0; i < SHG_IDLE_LISTS; i++) {
        shg_idle_list *list = list_of(pool, buffer, i);
        *(buffer->older[i] ? &buffer->older[i]->newer[i] : &list->oldest) = buffer->newer[i];
        *(buffer->newer[i] ? &buffer->newer[i]->older[i] : &list->newest) = buffer->older[i];
    }
}

void shg_device_trim(shg_device *device, int64_t limit) {
    shg_pool *pool = &device->pool;
    shg_buffer *buffer = pool->pinned ? NULL : pool->idle.oldest;
    for (shg_buffer *next = NULL; buffer && pool->held > limit; buffer = next) {
        next = buffer->newer[SHG_IN_POOL];
        remove_idle(pool, buffer);
        pool->held -= (int64_t)buffer->bytes;
        device->backend->free(device, buffer->data, buffer->bytes);
        free(buffer);
    }
}

static shg_buffer *grow(shg_device *device, size_t bytes, int class) {
    shg_pool *pool = &device->pool;
    shg_device_trim(device, 2 * pool->high_water + IDLE_ALLOWANCE);
    void *data = device->backend->allocate(device, bytes);
    if (!data) {
        shg_device_trim(device, 0);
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

static shg_buffer *reuse_or_grow(shg_device *device, size_t bytes) {
    shg_pool *pool = &device->pool;
    if (pool->exact) return grow(device, bytes ? bytes : 1, 0);
    int class = size_class(&bytes);
    shg_buffer *buffer = pool->classes[class].newest;
    if (!buffer) return grow(device, bytes, class);
    remove_idle(pool, buffer);
    return buffer;
}

shg_buffer *shg_device_allocate(shg_device *device, size_t bytes) {
    shg_buffer *buffer = bytes < SIZE_MAX / 4 ? reuse_or_grow(device, bytes) : NULL;
    if (buffer)
        count_live(&device->pool, buffer);
    else
        shg_device_fail(device, SHG_ERR_MEMORY,
                        "out of %s memory: %zu bytes wanted, with %" PRId64 " in use",
                        device->backend->name, bytes, device->pool.live);
    return buffer;
}

shg_buffer *shg_device_reserve(shg_device *device, uint64_t since) {
    shg_pool *pool = &device->pool;
    shg_buffer *taken = NULL;
    while (pool->idle.newest && pool->idle.newest->last_use > since) {
        shg_buffer *buffer = pool->idle.newest;
        remove_idle(pool, buffer);
        buffer->next = taken;
        taken = buffer;
        count_live(pool, buffer);
    }
    return taken;
}

void shg_device_free(shg_device *device, shg_buffer *buffer) {
    if (!buffer) return;
    shg_pool *pool = &device->pool;
    pool->live -= (int64_t)buffer->bytes;
    buffer->last_use = ++pool->clock;
    add_idle(pool, buffer);
    if (pool->exact) shg_device_trim(device, 0);
}
