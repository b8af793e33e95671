/* Opening and closing a world: its communicator, its mesh, and its share of the host. */
#include "dist/world.h"

#include <omp.h>
#include <sched.h>
#include <stdlib.h>

#include "dist/nccl.h"

/* The shape asked for, or the communicator's Cartesian one, or a line. Returns its length. */
static int requested_shape(MPI_Comm comm, const int32_t *mesh, int *shape) {
    int ndim = SHG_MAX_MESH, topology = MPI_UNDEFINED, unused[2][SHG_MAX_MESH];
    while (ndim > 0 && mesh[ndim - 1] == 0) ndim--;
    for (int a = 0; a < ndim; a++) shape[a] = mesh[a];
    if (ndim > 0) return ndim;
    MPI_Topo_test(comm, &topology);
    if (topology == MPI_CART) MPI_Cartdim_get(comm, &ndim);
    if (ndim > 0 && ndim <= SHG_MAX_MESH) MPI_Cart_get(comm, ndim, shape, unused[0], unused[1]);
    if (ndim > 0) return ndim;
    MPI_Comm_size(comm, shape);
    return 1;
}

static void set_mesh(shg_world *world, const int32_t *wanted) {
    shg_mesh_view *mesh = &world->mesh;
    int shape[SHG_MAX_MESH] = {1, 1, 1, 1};
    int ndim = requested_shape(world->comm, wanted, shape);
    double product = 1;
    shg_text text = {""};
    for (int a = 0; a < ndim && a < SHG_MAX_MESH; a++) {
        product *= shape[a] > 0 ? shape[a] : 0;
        shg_text_add(&text, "%s%d", a ? "x" : "", shape[a]);
        shg_note_call(world, (uint64_t)shape[a]);
    }
    if (ndim > SHG_MAX_MESH)
        shg_world_fail(world, SHG_ERR_ARGUMENT,
                       "open: the communicator has %d Cartesian axes; give a mesh of at most %d",
                       ndim, SHG_MAX_MESH);
    else if (product != mesh->ranks)
        shg_world_fail(world, SHG_ERR_ARGUMENT,
                       "open: mesh %s does not fit %d rank%s; its sizes must multiply to %d",
                       text.chars, mesh->ranks, mesh->ranks == 1 ? "" : "s", mesh->ranks);
    if (world->status != SHG_OK) return;
    mesh->ndim = ndim;
    memcpy(mesh->shape, shape, sizeof shape);
}

/* The cores that this process may use. OpenMP may have narrowed this thread's affinity to one of
 * them, so add those of its places. */
static cpu_set_t own_cores(void) {
    cpu_set_t cores;
    CPU_ZERO(&cores);
    sched_getaffinity(0, sizeof cores, &cores);
    for (int place = 0, ids[CPU_SETSIZE]; place < omp_get_num_places(); place++) {
        int count = omp_get_place_num_procs(place);
        if (count > CPU_SETSIZE) continue;
        omp_get_place_proc_ids(place, ids);
        for (int i = 0; i < count; i++) CPU_SET(ids[i], &cores);
    }
    return cores;
}

/* Divides the cores that the host's ranks may use evenly among them. */
static void share_host(shg_world *world) {
    shg_device *device = world->device;
    MPI_Comm host = MPI_COMM_NULL;
    MPI_Comm_split_type(world->comm, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &host);
    MPI_Comm_rank(host, &device->host_rank);
    MPI_Comm_size(host, &device->host_ranks);
    cpu_set_t cores = own_cores();
    int own = CPU_COUNT(&cores);
    MPI_Allreduce(MPI_IN_PLACE, &cores, sizeof cores, MPI_BYTE, MPI_BOR, host);
    MPI_Comm_free(&host);

    int64_t share = CPU_COUNT(&cores) / device->host_ranks;
    if (device->threads <= 0)
        device->threads = getenv("OMP_NUM_THREADS") ? omp_get_max_threads()
                                                    : (int)shg_max_i64(1, shg_min_i64(own, share));
    int crowded = share < device->threads;
    MPI_Allreduce(MPI_IN_PLACE, &crowded, 1, MPI_INT, MPI_MAX, world->comm);
    world->transport.crowded = crowded;
}

void shg_world_open(shg_world *world, MPI_Comm comm, const int32_t *mesh, shg_device *device) {
    world->device = device;
    MPI_Comm_dup(comm, &world->comm);
    MPI_Comm_set_errhandler(world->comm, MPI_ERRORS_ARE_FATAL);
    for (int i = 0; i < SHG_LENGTH(world->transport.groups); i++)
        world->transport.groups[i] = MPI_COMM_NULL;
    int rank = 0, ranks = 1;
    MPI_Comm_rank(world->comm, &rank);
    MPI_Comm_size(world->comm, &ranks);
    world->mesh = (shg_mesh_view){1, ranks, rank, {ranks, 1, 1, 1}, {0}};
    shg_consensus_open(&world->consensus);
    share_host(world);
    shg_call_log_open(world);
    set_mesh(world, mesh);
    world->mesh = shg_mesh_seen_by(&world->mesh, rank);
}

void shg_world_close(shg_world *world) {
    shg_sweep_partitions(world);
    shg_call_log_close(&world->log);
    int finalized = 0;
    MPI_Finalized(&finalized);
    if (finalized) return;
    shg_consensus_finalize(world);
    shg_nccl_drain_notices(world);
    shg_consensus_close(&world->consensus);
    for (int i = 0; i < SHG_LENGTH(world->transport.groups); i++)
        if (world->transport.groups[i] != MPI_COMM_NULL) MPI_Comm_free(&world->transport.groups[i]);
    MPI_Comm_free(&world->comm);
}
