#include "dist/nccl.h"

#include <inttypes.h>
#include <stdlib.h>

#include "dist/transport.h"

enum { SMALLEST_STAGING = 1 << 16, NOTICE_TAG = 1 };

/* A rank that broke on another's notice sends none, since all have had that one. */
void shg_nccl_give_notice(shg_world *world) {
    shg_transport *transport = &world->transport;
    if (!transport->nccl || !world->device->broken || transport->sent_notice ||
        transport->notices_received > 0)
        return;
    transport->sent_notice = true;
    for (int rank = 0; rank < world->mesh.ranks; rank++) {
        MPI_Request request = MPI_REQUEST_NULL;
        MPI_Isend(world->device->why, SHG_MESSAGE_SIZE, MPI_CHAR, rank, NOTICE_TAG, world->comm,
                  &request);
        MPI_Request_free(&request);
    }
}

static void receive_notice(shg_world *world) {
    char cause[SHG_MESSAGE_SIZE];
    MPI_Status from;
    MPI_Recv(cause, sizeof cause, MPI_CHAR, MPI_ANY_SOURCE, NOTICE_TAG, world->comm, &from);
    world->transport.notices_received++;
    shg_device_fail(world->device, SHG_ERR_DEVICE, "the GPU of rank %d has failed: %s",
                    from.MPI_SOURCE, cause);
    world->device->broken = true;
}

static bool peer_failed(void *arg) {
    shg_world *world = arg;
    int ended = 0, arrived = 0;
    MPI_Finalized(&ended);
    if (!ended) MPI_Iprobe(MPI_ANY_SOURCE, NOTICE_TAG, world->comm, &arrived, MPI_STATUS_IGNORE);
    if (arrived) receive_notice(world);
    return arrived;
}

void shg_nccl_drain_notices(shg_world *world) {
    if (!world->transport.nccl) return;
    int sent = world->transport.sent_notice;
    MPI_Allreduce(MPI_IN_PLACE, &sent, 1, MPI_INT, MPI_SUM, world->comm);
    while (world->transport.notices_received < sent) receive_notice(world);
    if (sent > 0) MPI_Barrier(world->comm); /* before the senders free their text */
}

static bool shares_its_device(const char *ids, int ranks, int rank) {
    const char *own = ids + (size_t)rank * SHG_DEVICE_ID_BYTES;
    for (int r = 0; r < ranks; r++)
        if (r != rank &&
            memcmp(own, ids + (size_t)r * SHG_DEVICE_ID_BYTES, SHG_DEVICE_ID_BYTES) == 0)
            return true;
    return false;
}

void shg_nccl_open(shg_world *world) {
    const shg_accelerator *accelerator = world->device->backend->accelerator;
    const shg_mesh_view *mesh = &world->mesh;
    if (!accelerator || !accelerator->nccl || mesh->ranks == 1) return;
    const char *wish = getenv("SHG_NCCL");
    bool forbidden = wish && strcmp(wish, "0") == 0, forced = wish && strcmp(wish, "1") == 0;
    char id[SHG_DEVICE_ID_BYTES] = {0};
    int64_t unfit = forbidden || !accelerator->nccl->identify(world->device, id);
    if (unfit && forced)
        shg_world_fail(world, SHG_ERR_DEVICE, "open: SHG_NCCL is 1, but NCCL is not available");
    char *ids = shg_host_alloc(world, (size_t)mesh->ranks * sizeof id);
    if (shg_host_all_gather(world, id, sizeof id, ids)) {
        unfit |= !forced && shares_its_device(ids, mesh->ranks, mesh->rank);
        if (shg_host_max(world, &unfit, 1) && !unfit) world->transport.nccl = accelerator->nccl;
    }
    free(ids);
    if (!world->transport.nccl) return;
    world->transport.nccl->watch(world->device, peer_failed, world);
    shg_nccl_along(world, shg_mesh_axes(mesh), world->comm);
}

void shg_nccl_close(shg_world *world) {
    shg_device *device = world->device;
    int ended = 0;
    MPI_Finalized(&ended);
    if (world->transport.nccl) device->backend->synchronize(device);
    if (!ended) shg_nccl_give_notice(world);
    for (int i = 0; i < SHG_LENGTH(world->transport.nccl_comms); i++)
        if (world->transport.nccl_comms[i])
            world->transport.nccl->comm_destroy(device, world->transport.nccl_comms[i]);
    if (world->transport.staging)
        device->backend->accelerator->free_pinned(device, world->transport.staging);
}

static bool agree_on(shg_world *world, bool well) {
    if (!well) shg_world_fail(world, SHG_ERR_DEVICE, "%s", world->device->why);
    return shg_agree(world);
}

void *shg_nccl_along(shg_world *world, shg_axes axes, MPI_Comm group) {
    axes &= shg_mesh_axes(&world->mesh);
    if (world->transport.nccl_comms[axes]) return world->transport.nccl_comms[axes];
    shg_device *device = world->device;
    char unique_id[SHG_UNIQUE_ID_BYTES] = {0};
    int member = 0, members = 0;
    MPI_Comm_rank(group, &member);
    MPI_Comm_size(group, &members);
    if (!agree_on(world, member > 0 || world->transport.nccl->make_unique_id(device, unique_id)))
        return NULL;
    MPI_Bcast(unique_id, sizeof unique_id, MPI_BYTE, 0, group);
    void *comm = world->transport.nccl->comm_init(device, unique_id, members, member);
    if (agree_on(world, comm != NULL))
        world->transport.nccl_comms[axes] = comm;
    else if (comm)
        world->transport.nccl->comm_destroy(device, comm);
    return world->transport.nccl_comms[axes];
}

char *shg_staging_for(shg_world *world, int64_t bytes) {
    shg_device *device = world->device;
    if (device->backend->host_memory || world->transport.nccl) return NULL;
    if (world->transport.staging && bytes <= world->transport.staging_bytes)
        return world->transport.staging;
    const shg_accelerator *accelerator = device->backend->accelerator;
    if (world->transport.staging) accelerator->free_pinned(device, world->transport.staging);
    world->transport.staging_bytes = shg_max_i64(bytes + bytes / 4, SMALLEST_STAGING);
    world->transport.staging =
        accelerator->allocate_pinned(device, (size_t)world->transport.staging_bytes);
    if (!world->transport.staging)
        shg_world_fail(world, SHG_ERR_MEMORY, "out of pinned host memory: %" PRId64 " bytes wanted",
                       world->transport.staging_bytes);
    return world->transport.staging;
}
