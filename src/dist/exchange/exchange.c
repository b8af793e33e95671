/* Runs an exchange: pack, transfer, unpack. */
#include "dist/exchange/exchange.h"

#include <stdlib.h>

#include "dist/exchange/plan.h"
#include "dist/transport.h"
#include "kernels/elementwise/kernel.h"

enum { ALIGNMENT = 64, MANY_RUNS = 1 << 16 };

typedef struct {
    shg_world *world;
    const shg_exchange *exchange;
    const shg_plan *plan;
    const shg_block *to, *from;
    shg_message *wire; /* the memory of each of the plan's messages; empty for that to oneself */
} job;

/* One combination of a message's pieces, as a view of where it is and of where it goes. */
typedef struct {
    shg_block to, from;
} box;

static int64_t *put_sharding(int64_t *key, const shg_sharding *sharding) {
    *key++ = sharding->ndim;
    *key++ = sharding->partial;
    for (int d = 0; d < sharding->ndim; d++) {
        *key++ = sharding->shape[d];
        *key++ = (int64_t)(intptr_t)sharding->partitions[d];
    }
    return key;
}

static const shg_plan *cached_plan(shg_world *world, const shg_exchange *e) {
    size_t runs_size = e->map ? (size_t)e->map->count * sizeof(shg_run) : 0;
    int64_t *key = shg_host_alloc(world, 2 * sizeof(shg_sharding) +
                                             (4 + SHG_MAX_DIMS) * sizeof *key + runs_size);
    if (!key) return NULL;
    int64_t *end = put_sharding(put_sharding(key, e->from), e->to);
    *end++ = e->adjoint;
    *end++ = e->map ? e->map->dims : 0;
    for (int d = 0; e->map && d < e->to->ndim; d++) *end++ = e->map->edges[d];
    if (runs_size > 0) memcpy(end, e->map->runs, runs_size);
    size_t key_size = (size_t)(end - key) * sizeof *key + runs_size;

    shg_plan *plan = shg_cache_find(&world->plans, shg_plan_free, key, key_size);
    if (!plan) {
        plan = shg_plan_exchange(e, &world->mesh);
        if (plan && !shg_cache_add(&world->plans, shg_plan_free, key, key_size, plan)) plan = NULL;
    }
    free(key);
    if (!plan) shg_world_fail(world, SHG_ERR_MEMORY, "out of memory while planning an exchange");
    return plan;
}

static int64_t box_count(const job *j, const shg_peer_message *message) {
    int64_t count = 1;
    for (int d = 0; d < j->to->ndim; d++) count *= message->pieces[d].count;
    return count;
}

/* For a box that is sent or received, the side on the other rank is replaced by the box's place in
 * the packed message at `wire`. */
static box box_at(const job *j, const shg_peer_message *message, int64_t index, void *wire) {
    bool sends = message->send, receives = !sends && message->peer != j->world->mesh.rank;
    shg_block packed = shg_dense_block(wire, j->to->dtype, j->to->ndim, message->shape);
    box b = {sends ? packed : *j->to, receives ? packed : *j->from};
    for (int d = j->to->ndim - 1; d >= 0; index /= message->pieces[d--].count) {
        shg_pieces pieces = message->pieces[d];
        const shg_piece *piece = &j->plan->pieces[pieces.first + index % pieces.count];
        int64_t at = piece->packed;
        shg_block_narrow(&b.to, d, sends ? at : piece->to, piece->count,
                         sends ? 1 : piece->to_step);
        shg_block_narrow(&b.from, d, receives ? at : piece->from, piece->count,
                         receives ? 1 : piece->from_step);
    }
    return b;
}

/* The block's own memory, if a message can be sent from it or received into it as it lies. */
static void *in_place(const job *j, const shg_peer_message *message) {
    if (box_count(j, message) != 1 || (!message->send && j->plan->adds)) return NULL;
    box b = box_at(j, message, 0, NULL);
    const shg_block *local = message->send ? &b.from : &b.to;
    return shg_block_has_order(local, SHG_ORDER_DENSE) ? local->data : NULL;
}

static void copy_block(shg_world *world, shg_block to, shg_block from) {
    shg_world_launch(world, &shg_kernel_copy, (shg_block[]){to, from}, 2, NULL);
}

static void fill_block(shg_world *world, shg_block to, double value) {
    shg_world_launch(world, &shg_kernel_fill, &to, 1, &(shg_fill_params){.first = value});
}

static void fill_gaps(const job *j) {
    for (int d = 0; d < j->to->ndim; d++) {
        for (int i = 0; i < j->plan->gaps[d].count; i++) {
            const shg_piece *gap = &j->plan->pieces[j->plan->gaps[d].first + i];
            shg_block slab = *j->to;
            shg_block_narrow(&slab, d, gap->to, gap->count, 1);
            fill_block(j->world, slab, j->exchange->fill);
        }
    }
}

typedef enum { SENT, OWN, RECEIVED } message_kind;

/* Copies the boxes of the messages of one kind. */
static void copy_messages(const job *j, message_kind kind) {
    for (int i = 0; i < j->plan->message_count; i++) {
        const shg_peer_message *message = &j->plan->messages[i];
        message_kind found = message->send                          ? SENT
                             : message->peer == j->world->mesh.rank ? OWN
                                                                    : RECEIVED;
        if (found != kind || (j->wire[i].bytes > 0 && in_place(j, message))) continue;
        for (int64_t n = 0; n < box_count(j, message); n++) {
            box b = box_at(j, message, n, j->wire[i].data);
            copy_block(j->world, b.to, b.from);
        }
    }
}

/* Starts a sum with the first box that covers the whole block, or else with zeros. */
static void start_sum(const job *j, int *message_used, int64_t *box_used) {
    for (int i = 0; i < j->plan->message_count; i++) {
        const shg_peer_message *message = &j->plan->messages[i];
        for (int64_t n = 0; !message->send && n < box_count(j, message); n++) {
            box b = box_at(j, message, n, j->wire[i].data);
            if (shg_block_count(&b.to) != shg_block_count(j->to)) continue;
            copy_block(j->world, b.to, b.from);
            *message_used = i;
            *box_used = n;
            return;
        }
    }
    fill_block(j->world, *j->to, 0);
}

static void add_received(const job *j) {
    int message_used = -1;
    int64_t box_used = -1;
    start_sum(j, &message_used, &box_used);
    for (int i = 0; i < j->plan->message_count; i++) {
        const shg_peer_message *message = &j->plan->messages[i];
        for (int64_t n = 0; !message->send && n < box_count(j, message); n++) {
            if (i == message_used && n == box_used) continue;
            box b = box_at(j, message, n, j->wire[i].data);
            shg_world_launch(j->world, &shg_kernel_map, (shg_block[]){b.to, b.to, b.from}, 3,
                             &(shg_map_params){.fn = SHG_MAP_ADD});
        }
    }
}

/* Gives each message its memory. Returns the buffer of those that need packing, if any. */
static shg_buffer *lay_out_messages(const job *j) {
    int64_t packed = 0;
    for (int i = 0; i < j->plan->message_count; i++) {
        const shg_peer_message *message = &j->plan->messages[i];
        if (message->peer == j->world->mesh.rank) continue;
        int64_t bytes = shg_product(message->shape, j->to->ndim) * shg_dtype_size(j->to->dtype);
        j->wire[i] = (shg_message){message->peer, message->send, in_place(j, message), bytes};
        if (!j->wire[i].data) packed += shg_round_up(bytes, ALIGNMENT);
    }
    shg_buffer *buffer = packed > 0 ? shg_world_allocate(j->world, (size_t)packed) : NULL;
    packed = 0;
    for (int i = 0; buffer && i < j->plan->message_count; i++) {
        if (j->wire[i].data) continue;
        j->wire[i].data = (char *)buffer->data + packed;
        packed += shg_round_up(j->wire[i].bytes, ALIGNMENT);
    }
    return buffer;
}

static bool receives_any(const shg_plan *plan) {
    for (int i = 0; i < plan->message_count; i++)
        if (!plan->messages[i].send) return true;
    return false;
}

static void finish_overlap(const shg_exchange *e) {
    for (bool more = e->overlap; more;) more = e->overlap->step(e->overlap->arg);
}

static void exchange_boxes(shg_world *world, const shg_exchange *e, const shg_block *to,
                           const shg_block *from) {
    const shg_plan *plan = cached_plan(world, e);
    if (!plan) return;
    bool native = plan->pattern == SHG_ALL_TO_ALL ? !world->transport.nccl
                                                  : plan->pattern != SHG_POINT_TO_POINT;
    if (native && !e->overlap) {
        shg_exchange_by_collective(world, plan, to, from);
        return;
    }
    job j = {world, e,    plan,
             to,    from, shg_host_alloc(world, (size_t)plan->message_count * sizeof(shg_message))};
    if (!j.wire) return;
    shg_buffer *buffer = lay_out_messages(&j);
    if (!e->keep_rest && !receives_any(plan))
        fill_block(world, *to, e->fill);
    else if (!e->keep_rest && !plan->adds)
        fill_gaps(&j);
    copy_messages(&j, SENT);
    bool own_first = e->overlap && !e->adjoint && !plan->adds;
    if (own_first) copy_messages(&j, OWN);
    if (plan->communicates)
        shg_transfer_while(world, j.wire, plan->message_count, e->overlap);
    else
        finish_overlap(e);
    if (plan->adds && receives_any(plan)) {
        add_received(&j);
        if (e->fill != 0) fill_gaps(&j);
    } else {
        if (!own_first) copy_messages(&j, OWN);
        copy_messages(&j, RECEIVED);
    }
    shg_device_free(world->device, buffer);
    free(j.wire);
}

/* For a result that is replicated along `axes`, where the source is partial: exchanges the terms,
 * and then all-reduces them. */
static void exchange_and_reduce(shg_world *world, const shg_exchange *e, shg_axes axes,
                                const shg_block *to, const shg_block *from) {
    shg_sharding pending = *e->to;
    pending.partial |= axes;
    shg_exchange first = *e;
    first.to = &pending;
    shg_block dense = *to;
    shg_buffer *buffer = NULL;
    int64_t count = shg_block_count(to);
    if (!shg_block_has_order(to, SHG_ORDER_DENSE)) {
        buffer = shg_world_allocate(world, (size_t)(count * shg_dtype_size(to->dtype)));
        if (!buffer) return;
        dense = shg_dense_block(buffer->data, to->dtype, to->ndim, to->shape);
    }
    exchange_boxes(world, &first, &dense, from);
    shg_all_reduce(world, axes, dense.data, to->dtype, count);
    if (buffer) copy_block(world, *to, dense);
    shg_device_free(world->device, buffer);
}

bool shg_run_exchange(shg_world *world, const shg_exchange *exchange, const shg_block *to,
                      const shg_block *from) {
    if (world->status != SHG_OK) return false;
    /* A rank with a small block must not spend long on a plan whose result another cannot hold. */
    const shg_index_map *map = exchange->map;
    if (map && shg_map_folded_count(map, shg_map_source(exchange)->shape) > MANY_RUNS &&
        !shg_agree(world))
        return false;
    const shg_sharding *result = exchange->adjoint ? exchange->from : exchange->to;
    if (shg_product(result->shape, result->ndim) == 0) { /* its map may be of any size */
        if (!exchange->keep_rest) fill_block(world, *to, 0);
        finish_overlap(exchange);
        return world->status == SHG_OK;
    }
    shg_axes reduced =
        exchange->from->partial & ~exchange->to->partial & ~shg_sharding_sharded(exchange->to);
    if (reduced && exchange->fill == 0)
        exchange_and_reduce(world, exchange, reduced, to, from);
    else
        exchange_boxes(world, exchange, to, from);
    return world->status == SHG_OK;
}
