/* What one rank of a context needs to work with the others. Each part has a header of its own. */
#ifndef SHG_DIST_WORLD_H
#define SHG_DIST_WORLD_H

#include "device/device.h"
#include "dist/consensus.h"
#include "dist/partition.h"

/* The state of transport.h and nccl.h. Arrays have an entry for each set of mesh axes. */
typedef struct {
    MPI_Comm groups[1 << SHG_MAX_MESH]; /* the ranks along those axes, made when first used */
    bool crowded;                       /* more ranks than cores, so waits must yield */
    const struct shg_nccl *nccl;        /* null unless device memory travels by NCCL */
    void *nccl_comms[1 << SHG_MAX_MESH];
    bool sent_notice; /* that the device has failed */
    int notices_received;
    char *staging;
    int64_t staging_bytes;
} shg_transport;

/* What this rank has sent so far. */
typedef struct {
    int64_t bytes;
    int64_t messages;    /* point-to-point sends, and one for each collective */
    int64_t collectives; /* of tensors' data */
    int64_t agreements;
    double seconds_waited;
} shg_traffic;

struct shg_world {
    MPI_Comm comm;
    shg_mesh_view mesh;
    shg_device *device;
    shg_status status; /* not SHG_OK while a failure is in force */

    shg_consensus consensus;
    shg_call_log log;
    shg_transport transport;
    shg_traffic traffic;
    shg_table partitions;
    shg_cache plans; /* of exchanges */
};

/* Collective. Also tells the device its place on the host, and its share of the cores if its thread
 * count is 0. On a bad mesh the world is failed, and can still be closed. */
void shg_world_open(shg_world *world, MPI_Comm comm, const int32_t *mesh, shg_device *device);
void shg_world_close(shg_world *world);

/* These fail the world when memory runs out, and give null. Host memory is zeroed; free() it. */
void *shg_host_alloc(shg_world *world, size_t bytes);
shg_buffer *shg_world_allocate(shg_world *world, size_t bytes);
/* shg_table_add(), which fails the world likewise. */
bool shg_world_index(shg_world *world, shg_table *table, shg_table_item *item, uint64_t hash);
/* Launches a kernel unless the world has failed, and fails the world if the kernel does. */
bool shg_world_launch(shg_world *world, const shg_kernel *kernel, const shg_block *blocks,
                      int block_count, const void *params);

#endif
