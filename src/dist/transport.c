#include "dist/transport.h"

#include <sched.h>
#include <stdlib.h>

#include "dist/nccl.h"

/* MPI counts are ints, so longer data travels in pieces. */
enum { PIECE_BYTES = 1 << 30 };

/* A rank that is capturing a graph has not yet launched its traffic. If a peer's capture has ended
 * early, that peer is waiting for the traffic while this rank waits for the peer. So a long wait
 * ends the capture, which launches it. */
static void wait_while_capturing(shg_world *world, MPI_Request *request) {
    const double patience = 1; /* seconds */
    int done = 0;
    for (double start = MPI_Wtime(); !done && MPI_Wtime() - start < patience; sched_yield())
        MPI_Test(request, &done, MPI_STATUS_IGNORE);
    if (done) return;
    shg_device *device = world->device;
    device->host_turns++;
    device->backend->accelerator->forget(device, device->backend->accelerator->finish(device));
}

void shg_wait(shg_world *world, MPI_Request *requests, int count) {
    double start = MPI_Wtime();
    for (int i = 0; i < count; i++) {
        int done = 0;
        if (world->transport.nccl && world->device->pool.pinned)
            wait_while_capturing(world, &requests[i]);
        while (world->transport.crowded && !done) {
            MPI_Test(&requests[i], &done, MPI_STATUS_IGNORE);
            if (!done) sched_yield();
        }
        MPI_Wait(&requests[i], MPI_STATUS_IGNORE);
    }
    world->traffic.seconds_waited += MPI_Wtime() - start;
}

/* To overlap with computing, a message goes in pieces below TCP's eager limit. A longer one needs a
 * rendezvous, which the receiver would not answer until it had finished computing. */
static int64_t piece_bytes(const shg_message *message, bool computing) {
    enum { SHORT_BYTES = 48 << 10, MAX_PIECES = 256 };
    if (!computing) return PIECE_BYTES;
    int64_t bytes = shg_max_i64(SHORT_BYTES, shg_ceil_div(message->bytes, MAX_PIECES));
    return shg_min_i64(bytes, PIECE_BYTES);
}

static int post(shg_world *world, const shg_message *message, char *data, bool computing,
                MPI_Request *requests) {
    int posted = 0;
    int64_t piece = piece_bytes(message, computing);
    for (int64_t at = 0; at < message->bytes; at += piece, posted++) {
        int size = (int)shg_min_i64(piece, message->bytes - at);
        if (message->send)
            MPI_Isend(data + at, size, MPI_BYTE, message->peer, 0, world->comm, &requests[posted]);
        else
            MPI_Irecv(data + at, size, MPI_BYTE, message->peer, 0, world->comm, &requests[posted]);
    }
    return posted;
}

static int post_all(shg_world *world, const shg_message *messages, int count, bool sends,
                    char *staging, bool computing, MPI_Request *requests) {
    shg_device *device = world->device;
    int posted = 0;
    int64_t at = 0;
    for (const shg_message *m = messages; m < messages + count; at += m->bytes, m++) {
        if (m->send != sends || m->bytes == 0) continue;
        if (sends && staging)
            device->backend->download(device, staging + at, m->data, (size_t)m->bytes);
        posted += post(world, m, staging ? staging + at : m->data, computing, requests + posted);
    }
    return posted;
}

/* MPI makes progress only inside its own calls, so test the requests between steps. */
static void work_while_waiting(const shg_overlap *overlap, MPI_Request *requests, int count) {
    int done = 0;
    do {
        if (!done) MPI_Testall(count, requests, &done, MPI_STATUSES_IGNORE);
    } while (overlap->step(overlap->arg));
}

static bool transfer_by_mpi(shg_world *world, const shg_message *messages, int count,
                            const shg_overlap *overlap, bool on_host) {
    int64_t bytes = 0, pieces = 0;
    for (int i = 0; i < count; i++) {
        bytes += messages[i].bytes;
        pieces += shg_ceil_div(messages[i].bytes, piece_bytes(&messages[i], overlap));
    }
    MPI_Request *requests = shg_host_alloc(world, (size_t)pieces * sizeof(MPI_Request));
    char *staging = on_host ? NULL : shg_staging_for(world, bytes);
    bool agreed = shg_agree(world);
    if (agreed) {
        int posted = post_all(world, messages, count, false, staging, overlap, requests);
        posted += post_all(world, messages, count, true, staging, overlap, requests + posted);
        if (overlap) work_while_waiting(overlap, requests, posted);
        shg_wait(world, requests, posted);
        shg_device *device = world->device;
        int64_t at = 0;
        for (const shg_message *m = messages; staging && m < messages + count; at += m->bytes, m++)
            if (!m->send && m->bytes > 0)
                device->backend->upload(device, m->data, staging + at, (size_t)m->bytes);
    }
    free(requests);
    return agreed;
}

static bool transfer_by_nccl(shg_world *world, const shg_message *messages, int count,
                             const shg_overlap *overlap) {
    if (!shg_agree(world)) return false;
    void *comm = world->transport.nccl_comms[shg_mesh_axes(&world->mesh)];
    world->transport.nccl->transfer(world->device, comm, messages, count);
    while (overlap && overlap->step(overlap->arg)) continue;
    return true;
}

bool shg_transfer(shg_world *world, const shg_message *messages, int count) {
    return shg_transfer_while(world, messages, count, NULL);
}

bool shg_transfer_while(shg_world *world, const shg_message *messages, int count,
                        const shg_overlap *overlap) {
    if (!(world->transport.nccl ? transfer_by_nccl(world, messages, count, overlap)
                                : transfer_by_mpi(world, messages, count, overlap, false)))
        return false;
    for (const shg_message *m = messages; m < messages + count; m++) {
        world->traffic.bytes += m->send ? m->bytes : 0;
        world->traffic.messages += m->send && m->bytes > 0;
    }
    return true;
}

static MPI_Comm group_along(shg_world *world, shg_axes axes) {
    if (world->transport.groups[axes] == MPI_COMM_NULL) {
        const shg_mesh_view *mesh = &world->mesh;
        MPI_Comm_split(world->comm, shg_mesh_index(mesh, ~axes), mesh->rank,
                       &world->transport.groups[axes]);
    }
    return world->transport.groups[axes];
}

/* For a type that is not complex. */
static MPI_Datatype mpi_type(shg_dtype dtype) {
    if (shg_is_real(dtype)) return shg_is_double(dtype) ? MPI_DOUBLE : MPI_FLOAT;
    return dtype == SHG_I64 ? MPI_INT64_T : MPI_BYTE;
}

/* MPI's blocking collectives have the better algorithms, but they spin, so a crowded host takes the
 * nonblocking ones and yields while it waits. */
static void reduce_piece(shg_world *world, MPI_Comm group, void *data, int count,
                         MPI_Datatype type) {
    if (world->transport.crowded) {
        MPI_Request request = MPI_REQUEST_NULL;
        MPI_Iallreduce(MPI_IN_PLACE, data, count, type, MPI_SUM, group, &request);
        shg_wait(world, &request, 1);
        return;
    }
    double start = MPI_Wtime();
    MPI_Allreduce(MPI_IN_PLACE, data, count, type, MPI_SUM, group);
    world->traffic.seconds_waited += MPI_Wtime() - start;
}

/* The type is float32, float64 or int64. */
static void reduce_by_mpi(shg_world *world, MPI_Comm group, void *data, char *staging,
                          shg_dtype dtype, int64_t bytes) {
    shg_device *device = world->device;
    MPI_Datatype type = mpi_type(dtype);
    if (staging) device->backend->download(device, staging, data, (size_t)bytes);
    for (int64_t at = 0; at < bytes; at += PIECE_BYTES)
        reduce_piece(world, group, (staging ? staging : (char *)data) + at,
                     (int)(shg_min_i64(PIECE_BYTES, bytes - at) / shg_dtype_size(dtype)), type);
    if (staging) device->backend->upload(device, data, staging, (size_t)bytes);
}

bool shg_all_reduce(shg_world *world, shg_axes axes, void *data, shg_dtype dtype, int64_t count) {
    int ranks = shg_mesh_count(&world->mesh, axes);
    if (ranks == 1) return world->status == SHG_OK;
    int64_t bytes = count * shg_dtype_size(dtype);
    char *staging = shg_staging_for(world, bytes);
    if (!shg_agree(world)) return false;
    MPI_Comm group = group_along(world, axes);
    void *comm = world->transport.nccl ? shg_nccl_along(world, axes, group) : NULL;
    if (world->transport.nccl && !comm) return false;
    shg_dtype part = dtype == SHG_I64 ? dtype : shg_real_dtype(dtype);
    if (bytes > 0 && comm)
        world->transport.nccl->all_reduce(world->device, comm, data, part,
                                          bytes / shg_dtype_size(part));
    else if (bytes > 0)
        reduce_by_mpi(world, group, data, staging, part, bytes);
    /* Counted as a reduce-scatter and an all-gather. */
    world->traffic.bytes += 2 * bytes * (ranks - 1) / ranks;
    world->traffic.messages += bytes > 0;
    world->traffic.collectives += bytes > 0;
    return true;
}

/* Null for `request` asks for the blocking form. */
static void start_collective(const shg_collective *c, MPI_Comm group, MPI_Request *request) {
    const shg_slots *out = &c->send, *in = &c->receive;
    MPI_Datatype type = mpi_type(c->dtype);
    int own = out->counts[c->member];
    if (c->pattern == SHG_ALL_GATHER && request)
        MPI_Iallgatherv(out->data, own, type, in->data, in->counts, in->offsets, type, group,
                        request);
    else if (c->pattern == SHG_ALL_GATHER)
        MPI_Allgatherv(out->data, own, type, in->data, in->counts, in->offsets, type, group);
    else if (c->pattern == SHG_REDUCE_SCATTER && request)
        MPI_Ireduce_scatter(out->data, in->data, out->counts, type, MPI_SUM, group, request);
    else if (c->pattern == SHG_REDUCE_SCATTER)
        MPI_Reduce_scatter(out->data, in->data, out->counts, type, MPI_SUM, group);
    else if (request)
        MPI_Ialltoallv(out->data, out->counts, out->offsets, type, in->data, in->counts,
                       in->offsets, type, group, request);
    else
        MPI_Alltoallv(out->data, out->counts, out->offsets, type, in->data, in->counts, in->offsets,
                      type, group);
}

static void collective_by_mpi(shg_world *world, MPI_Comm group, const shg_collective *call,
                              char *staging) {
    shg_device *device = world->device;
    size_t unit = (size_t)shg_dtype_size(call->dtype), sent = (size_t)call->send.total * unit;
    shg_collective on_host = *call;
    if (staging) {
        on_host.send.data = staging;
        on_host.receive.data = staging + sent;
        device->backend->download(device, staging, call->send.data, sent);
    }
    MPI_Request request = MPI_REQUEST_NULL;
    double start = MPI_Wtime();
    start_collective(&on_host, group, world->transport.crowded ? &request : NULL);
    world->traffic.seconds_waited += MPI_Wtime() - start;
    shg_wait(world, &request, 1);
    if (staging)
        device->backend->upload(device, call->receive.data, on_host.receive.data,
                                (size_t)call->receive.total * unit);
}

/* The elements that the messages which this collective replaces would hold. */
static int64_t elements_sent(const shg_collective *call) {
    if (call->pattern == SHG_ALL_GATHER) return call->send.total * (call->members - 1);
    int64_t count = 0;
    for (int m = 0; m < call->members; m++) count += m == call->member ? 0 : call->send.counts[m];
    return count;
}

bool shg_run_collective(shg_world *world, shg_axes axes, const shg_collective *call) {
    int64_t unit = shg_dtype_size(call->dtype);
    char *staging = shg_staging_for(world, (call->send.total + call->receive.total) * unit);
    if (!shg_agree(world)) return false;
    MPI_Comm group = group_along(world, axes);
    void *comm = world->transport.nccl ? shg_nccl_along(world, axes, group) : NULL;
    if (world->transport.nccl && !comm) return false;
    /* Every member knows these totals. */
    if ((call->pattern == SHG_ALL_GATHER && call->receive.total == 0) ||
        (call->pattern == SHG_REDUCE_SCATTER && call->send.total == 0))
        return true;
    if (comm)
        world->transport.nccl->collective(world->device, comm, call);
    else
        collective_by_mpi(world, group, call, staging);
    world->traffic.bytes += elements_sent(call) * unit;
    world->traffic.messages++;
    world->traffic.collectives++;
    return true;
}

/* These calls are not ops, so each adds its own name to the call hash. Otherwise ranks that called
 * different ones would agree, and then post collectives that do not match. */
static bool agree_on(shg_world *world, const char *name) {
    shg_note_name(world, name);
    return shg_agree(world);
}

bool shg_host_all_gather(shg_world *world, const void *mine, int bytes, void *all) {
    if (!agree_on(world, __func__)) return false;
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Iallgather(mine, bytes, MPI_BYTE, all, bytes, MPI_BYTE, world->comm, &request);
    shg_wait(world, &request, 1);
    return true;
}

bool shg_host_all_to_all(shg_world *world, const int64_t *for_each, int64_t *from_each) {
    if (!agree_on(world, __func__)) return false;
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Ialltoall(for_each, 1, MPI_INT64_T, from_each, 1, MPI_INT64_T, world->comm, &request);
    shg_wait(world, &request, 1);
    return true;
}

bool shg_host_broadcast(shg_world *world, void *data, int bytes, int root) {
    if (!agree_on(world, __func__)) return false;
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Ibcast(data, bytes, MPI_BYTE, root, world->comm, &request);
    shg_wait(world, &request, 1);
    return true;
}

bool shg_host_max(shg_world *world, int64_t *values, int count) {
    if (!agree_on(world, __func__)) return false;
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Iallreduce(MPI_IN_PLACE, values, count, MPI_INT64_T, MPI_MAX, world->comm, &request);
    shg_wait(world, &request, 1);
    return true;
}

bool shg_host_sum(shg_world *world, uint64_t *value) {
    /* MPI does not say how a sum overflows, so the halves go apart. */
    int64_t halves[] = {(int64_t)(*value & UINT32_MAX), (int64_t)(*value >> 32)};
    if (!agree_on(world, __func__)) return false;
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Iallreduce(MPI_IN_PLACE, halves, 2, MPI_INT64_T, MPI_SUM, world->comm, &request);
    shg_wait(world, &request, 1);
    *value = (uint64_t)halves[0] + ((uint64_t)halves[1] << 32);
    return true;
}

bool shg_host_transfer(shg_world *world, const shg_message *messages, int count) {
    shg_note_name(world, __func__);
    return transfer_by_mpi(world, messages, count, NULL, true);
}

bool shg_host_send_to_first(shg_world *world, int sender, void *data, int bytes) {
    if (!agree_on(world, __func__)) return false;
    MPI_Request request = MPI_REQUEST_NULL;
    shg_message message = {world->mesh.rank ? 0 : sender, world->mesh.rank != 0, data, bytes};
    if (world->mesh.rank == 0 || world->mesh.rank == sender)
        post(world, &message, data, false, &request);
    shg_wait(world, &request, 1);
    return true;
}
