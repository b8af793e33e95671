/* A CPU kernel's scratch memory, from the device's pool. Take every piece before starting threads:
 *
 *     shg_arena arena = {.device = device};
 *     job.tiles = SHG_ARENA_ARRAY(&arena, shg_real_t, threads * tile_size);
 *     if (!arena.failed) shg_parallel_for(threads, count, run, &job);
 *     return shg_arena_close(&arena);
 */
#ifndef SHG_KERNELS_CPU_ARENA_H
#define SHG_KERNELS_CPU_ARENA_H

#include "device/device.h"

typedef struct {
    shg_device *device;
    shg_buffer *newest; /* each buffer starts with a pointer to the one before */
    size_t used;        /* bytes of the newest */
    bool failed;        /* memory ran out, and the device has the message */
} shg_arena;

/* Memory that is aligned to 64 bytes, and followed by 64 bytes of zeros that may be read, so two
 * pieces never share a cache line. Once the arena has failed, these give null. */
void *shg_arena_take(shg_arena *arena, int64_t bytes);
void *shg_arena_zeros(shg_arena *arena, int64_t bytes);

#define SHG_ARENA_ARRAY(arena, type, count)                                                        \
    ((type *)shg_arena_take(arena, (count) * (int64_t)sizeof(type)))
#define SHG_ARENA_ZEROS(arena, type, count)                                                        \
    ((type *)shg_arena_zeros(arena, (count) * (int64_t)sizeof(type)))

/* Frees every piece. Gives SHG_ERR_MEMORY if the arena has failed. */
shg_status shg_arena_close(shg_arena *arena);

#endif
