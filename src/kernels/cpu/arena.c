#include "kernels/cpu/arena.h"

enum { LINE = 64, SMALLEST_BUFFER = 16 << 10 };

void *shg_arena_take(shg_arena *arena, int64_t bytes) {
    if (arena->failed) return NULL;
    size_t room = (size_t)shg_round_up(bytes, LINE) + LINE;
    if (!arena->newest || arena->used + room > arena->newest->bytes) {
        shg_buffer *buffer = shg_device_allocate(
            arena->device, LINE + room < SMALLEST_BUFFER ? SMALLEST_BUFFER : LINE + room);
        arena->failed = !buffer;
        if (!buffer) return NULL;
        *(shg_buffer **)buffer->data = arena->newest;
        arena->newest = buffer;
        arena->used = LINE;
    }
    char *piece = (char *)arena->newest->data + arena->used;
    arena->used += room;
    memset(piece + bytes, 0, LINE);
    return piece;
}

void *shg_arena_zeros(shg_arena *arena, int64_t bytes) {
    void *piece = shg_arena_take(arena, bytes);
    return piece ? memset(piece, 0, (size_t)bytes) : NULL;
}

shg_status shg_arena_close(shg_arena *arena) {
    while (arena->newest) {
        shg_buffer *buffer = arena->newest;
        arena->newest = *(shg_buffer **)buffer->data;
        shg_device_free(arena->device, buffer);
    }
    return arena->failed ? SHG_ERR_MEMORY : SHG_OK;
}
