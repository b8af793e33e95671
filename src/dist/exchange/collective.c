/* Runs a regular exchange as one collective. Its map is the identity, so each message is one box.
 */
#include <stdlib.h>

#include "dist/exchange/plan.h"
#include "dist/transport.h"
#include "kernels/elementwise/kernel.h"

/* What this rank sends, or receives: a box of its block for each member of the group. */
typedef struct {
    shg_block *boxes;
    int *counts, *offsets; /* in real numbers, or bools */
    shg_buffer *buffer;    /* null if the boxes lie end to end as they are */
    shg_slots slots;
} side;

typedef struct {
    shg_world *world;
    shg_collective call;
    side send, receive;
} job;

static shg_block box_of(const shg_plan *plan, const shg_peer_message *message, shg_block block,
                        bool source) {
    for (int d = 0; d < block.ndim; d++) {
        const shg_piece *piece = &plan->pieces[message->pieces[d].first];
        shg_block_narrow(&block, d, source ? piece->from : piece->to, piece->count, 1);
    }
    return block;
}

/* An all-gather sends one box to all, and a reduce-scatter receives one from all. Each is listed
 * just once, for this rank itself. */
static void list_boxes(job *j, const shg_plan *plan, const shg_block *to, const shg_block *from) {
    const shg_mesh_view *mesh = &j->world->mesh;
    for (int m = 0; m < j->call.members; m++)
        j->send.boxes[m] = j->receive.boxes[m] = (shg_block){.dtype = to->dtype, .ndim = 1};
    for (int i = 0; i < plan->message_count; i++) {
        const shg_peer_message *message = &plan->messages[i];
        shg_mesh_view peer = shg_mesh_seen_by(mesh, message->peer);
        int member = shg_mesh_index(&peer, plan->axes);
        bool own = message->peer == mesh->rank;
        if (own || (message->send && plan->pattern != SHG_ALL_GATHER))
            j->send.boxes[member] = box_of(plan, message, *from, true);
        if (own || (!message->send && plan->pattern != SHG_REDUCE_SCATTER))
            j->receive.boxes[member] = box_of(plan, message, *to, false);
    }
}

static void lay_out(const job *j, side *s, bool may_stay) {
    int64_t unit = shg_dtype_size(j->call.dtype), total = 0;
    char *start = NULL;
    for (int m = 0; m < j->call.members; m++) {
        const shg_block *box = &s->boxes[m];
        s->offsets[m] = (int)total;
        s->counts[m] = (int)(shg_block_count(box) * shg_dtype_size(box->dtype) / unit);
        if (s->counts[m] == 0) continue;
        if (!start) start = box->data;
        may_stay &= (uintptr_t)box->data == (uintptr_t)start + (uintptr_t)(total * unit) &&
                    shg_block_has_order(box, SHG_ORDER_DENSE);
        total += s->counts[m];
    }
    if (!may_stay || !start) {
        s->buffer = shg_world_allocate(j->world, (size_t)(total * unit));
        start = s->buffer ? s->buffer->data : NULL;
    }
    s->slots = (shg_slots){start, s->counts, s->offsets, total};
}

static shg_block slot_of(const job *j, const side *s, int member) {
    const shg_block *box = &s->boxes[member];
    return shg_dense_block(s->slots.data + s->offsets[member] * shg_dtype_size(j->call.dtype),
                           box->dtype, box->ndim, box->shape);
}

static void copy(const job *j, shg_block to, shg_block from) {
    shg_world_launch(j->world, &shg_kernel_copy, (shg_block[]){to, from}, 2, NULL);
}

/* Terms are added in the members' order. */
static void unpack(const job *j, const shg_block *to, bool adds) {
    if (adds) shg_world_launch(j->world, &shg_kernel_fill, to, 1, &(shg_fill_params){0, 0});
    for (int m = 0; m < j->call.members; m++) {
        shg_block box = j->receive.boxes[m];
        bool stayed = j->call.pattern == SHG_ALL_TO_ALL && m == j->call.member;
        if (shg_block_count(&box) == 0 || !(stayed || j->receive.buffer)) continue;
        shg_block term = stayed ? j->send.boxes[m] : slot_of(j, &j->receive, m);
        if (adds)
            shg_world_launch(j->world, &shg_kernel_map, (shg_block[]){box, box, term}, 3,
                             &(shg_map_params){.fn = SHG_MAP_ADD});
        else
            copy(j, box, term);
    }
}

static void run(job *j, const shg_plan *plan, const shg_block *to, const shg_block *from) {
    bool all_to_all = plan->pattern == SHG_ALL_TO_ALL, adds = all_to_all && plan->adds;
    list_boxes(j, plan, to, from);
    lay_out(j, &j->send, true);
    lay_out(j, &j->receive, !adds);
    if (j->world->status != SHG_OK) return;
    /* In an all-to-all, a rank's own box is copied once, straight to its place. */
    if (all_to_all) j->send.counts[j->call.member] = j->receive.counts[j->call.member] = 0;
    for (int m = 0; j->send.buffer && m < j->call.members; m++)
        if (j->send.counts[m] > 0) copy(j, slot_of(j, &j->send, m), j->send.boxes[m]);
    j->call.send = j->send.slots;
    j->call.receive = j->receive.slots;
    if (shg_run_collective(j->world, plan->axes, &j->call)) unpack(j, to, adds);
}

void shg_exchange_by_collective(shg_world *world, const shg_plan *plan, const shg_block *to,
                                const shg_block *from) {
    size_t members = (size_t)shg_mesh_count(&world->mesh, plan->axes);
    shg_block *boxes = shg_host_alloc(world, 2 * members * (sizeof *boxes + 2 * sizeof(int)));
    if (!boxes) return;
    int *numbers = (int *)(boxes + 2 * members);
    job j = {world,
             {.pattern = plan->pattern,
              .dtype = shg_is_complex(to->dtype) ? shg_real_dtype(to->dtype) : to->dtype,
              .members = (int)members,
              .member = shg_mesh_index(&world->mesh, plan->axes)},
             {boxes, numbers, .offsets = numbers + members},
             {boxes + members, numbers + 2 * members, .offsets = numbers + 3 * members}};
    run(&j, plan, to, from);
    shg_device_free(world->device, j.send.buffer);
    shg_device_free(world->device, j.receive.buffer);
    free(boxes);
}
