/* Work that a rank does alone, and whose failure it must tell the others. */
#include <stdlib.h>

#include "dist/world.h"

void *shg_host_alloc(shg_world *world, size_t bytes) {
    void *memory = calloc(bytes ? bytes : 1, 1);
    if (!memory) shg_world_fail(world, SHG_ERR_MEMORY, "out of memory: %zu bytes wanted", bytes);
    return memory;
}

shg_buffer *shg_world_allocate(shg_world *world, size_t bytes) {
    shg_buffer *buffer = shg_device_allocate(world->device, bytes);
    if (!buffer)
        shg_world_fail(world, world->device->broken ? SHG_ERR_DEVICE : SHG_ERR_MEMORY, "%s",
                       world->device->why);
    return buffer;
}

bool shg_world_index(shg_world *world, shg_table *table, shg_table_item *item, uint64_t hash) {
    bool added = shg_table_add(table, item, hash);
    if (!added) shg_world_fail(world, SHG_ERR_MEMORY, "out of memory while growing a table");
    return added;
}

bool shg_world_launch(shg_world *world, const shg_kernel *kernel, const shg_block *blocks,
                      int block_count, const void *params) {
    if (world->status != SHG_OK) return false;
    shg_device *device = world->device;
    shg_status status = device->backend->launch(device, kernel, blocks, block_count, params);
    if (status != SHG_OK) shg_world_fail(world, status, "%s: %s", kernel->name, device->why);
    return status == SHG_OK;
}
