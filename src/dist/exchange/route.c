#include "dist/exchange/route.h"

#include <stdlib.h>

#include "kernels/elementwise/kernel.h"
#include "kernels/index/kernel.h"

/* Orders the rows by their destination, keeping the list's order within each. */
static void sort_rows(shg_route *route, const int64_t *rows, const int *ranks) {
    shg_world *world = route->world;
    int64_t count = route->leaving;
    int64_t *next = shg_host_alloc(world, (size_t)(world->mesh.ranks + count) * sizeof *next);
    if (!next) return;
    int64_t *sorted = next + world->mesh.ranks;
    for (int64_t k = 0; k < count; k++) route->to_each[ranks[k]]++;
    for (int r = 1; r < world->mesh.ranks; r++) next[r] = next[r - 1] + route->to_each[r - 1];
    for (int64_t k = 0; k < count; k++) {
        route->places[k] = next[ranks[k]]++;
        sorted[route->places[k]] = rows[k];
    }
    if (count > 0)
        world->device->backend->upload(world->device, route->buffer->data, sorted,
                                       (size_t)count * sizeof *sorted);
    route->rows = shg_dense_block(route->buffer->data, SHG_I64, 1, &count);
    free(next);
}

bool shg_route_open(shg_world *world, shg_route *route, const int64_t *rows, const int *ranks,
                    int64_t count) {
    *route = (shg_route){.world = world, .leaving = count};
    if (world->status != SHG_OK) return false;
    size_t peers = (size_t)world->mesh.ranks;
    route->to_each = shg_host_alloc(world, (2 * peers + (size_t)count) * sizeof(int64_t));
    route->messages = shg_host_alloc(world, 2 * peers * sizeof *route->messages);
    route->buffer = shg_world_allocate(world, (size_t)count * sizeof *rows);
    if (!route->to_each || !route->messages || !route->buffer) return false;
    route->from_each = route->to_each + peers;
    route->places = route->from_each + peers;
    sort_rows(route, rows, ranks);
    if (!shg_host_all_to_all(world, route->to_each, route->from_each)) return false;
    for (size_t r = 0; r < peers; r++) route->arriving += route->from_each[r];
    return true;
}

void shg_route_close(shg_route *route) {
    shg_device_free(route->world->device, route->buffer);
    free(route->to_each);
    free(route->messages);
    *route = (shg_route){.world = route->world};
}

/* `model` with `count` rows, and a send buffer's strides. */
static shg_block packed_like(const shg_block *model, int dim, int64_t count) {
    shg_block block = *model;
    block.shape[dim] = 1;
    block.strides[dim] = 0;
    int64_t row = shg_block_set_order(&block, SHG_ORDER_DENSE);
    block.shape[dim] = count;
    block.strides[dim] = row;
    block.offset[dim] = 0;
    return block;
}

static bool is_packed(const shg_block *block, int dim) {
    shg_block packed = packed_like(block, dim, block->shape[dim]);
    for (int d = 0; d < block->ndim; d++)
        if (block->shape[d] > 1 && block->strides[d] != packed.strides[d]) return false;
    return true;
}

shg_send_buffer shg_send_buffer_new(shg_world *world, const shg_block *model, int dim,
                                    int64_t count) {
    shg_send_buffer send_buffer = {.block = packed_like(model, dim, count)};
    int64_t bytes = shg_block_count(&send_buffer.block) * shg_dtype_size(model->dtype);
    send_buffer.buffer = world->status == SHG_OK ? shg_world_allocate(world, (size_t)bytes) : NULL;
    send_buffer.block.data = send_buffer.buffer ? send_buffer.buffer->data : NULL;
    return send_buffer;
}

void shg_send_buffer_free(shg_world *world, shg_send_buffer *send_buffer) {
    shg_device_free(world->device, send_buffer->buffer);
    send_buffer->buffer = NULL;
}

static void copy(shg_world *world, const shg_block *to, const shg_block *from) {
    shg_world_launch(world, &shg_kernel_copy, (shg_block[]){*to, *from}, 2, NULL);
}

bool shg_route_move(const shg_route *route, const shg_block *to, const shg_block *from, int dim,
                    bool backwards) {
    shg_world *world = route->world;
    if (world->status != SHG_OK) return false;
    const int64_t *sent = backwards ? route->from_each : route->to_each;
    const int64_t *received = backwards ? route->to_each : route->from_each;
    int64_t size = shg_dtype_size(to->dtype), sent_so_far = 0, received_so_far = 0;
    int count = 0;
    for (int peer = 0; peer < world->mesh.ranks; peer++) {
        if (sent[peer] == 0 && received[peer] == 0) continue;
        shg_block out = *from, in = *to;
        shg_block_narrow(&out, dim, sent_so_far, sent[peer], 1);
        shg_block_narrow(&in, dim, received_so_far, received[peer], 1);
        sent_so_far += sent[peer];
        received_so_far += received[peer];
        if (peer == world->mesh.rank) {
            copy(world, &in, &out);
            continue;
        }
        route->messages[count++] = (shg_message){peer, false, in.data, shg_block_count(&in) * size};
        route->messages[count++] =
            (shg_message){peer, true, out.data, shg_block_count(&out) * size};
    }
    return shg_transfer(world, route->messages, count);
}

/* `arrivals` itself if it is packed, or else a send buffer of its shape. */
static shg_send_buffer send_buffer_for(shg_world *world, const shg_block *arrivals, int dim) {
    if (is_packed(arrivals, dim)) return (shg_send_buffer){.block = *arrivals};
    return shg_send_buffer_new(world, arrivals, dim, arrivals->shape[dim]);
}

bool shg_route_send(const shg_route *route, const shg_block *arrivals, const shg_block *from,
                    int dim) {
    shg_world *world = route->world;
    shg_send_buffer out = shg_send_buffer_new(world, from, dim, route->leaving);
    shg_send_buffer in = send_buffer_for(world, arrivals, dim);
    shg_world_launch(world, &shg_kernel_take_rows, (shg_block[]){out.block, *from, route->rows}, 3,
                     &(shg_rows_params){dim});
    shg_route_move(route, &in.block, &out.block, dim, false);
    if (in.buffer) copy(world, arrivals, &in.block);
    shg_send_buffer_free(world, &out);
    shg_send_buffer_free(world, &in);
    return world->status == SHG_OK;
}

bool shg_route_return(const shg_route *route, const shg_block *to, const shg_block *arrivals,
                      int dim) {
    shg_world *world = route->world;
    shg_send_buffer out = send_buffer_for(world, arrivals, dim);
    shg_send_buffer in = shg_send_buffer_new(world, to, dim, route->leaving);
    if (out.buffer) copy(world, &out.block, arrivals);
    shg_route_move(route, &in.block, &out.block, dim, true);
    shg_world_launch(world, &shg_kernel_add_rows, (shg_block[]){*to, in.block, route->rows}, 3,
                     &(shg_rows_params){dim});
    shg_send_buffer_free(world, &out);
    shg_send_buffer_free(world, &in);
    return world->status == SHG_OK;
}
