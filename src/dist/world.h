/* The ranks of a context: their mesh, and how they agree on failures.
 *
 * Whatever communicates first allocates, then calls shg_agree(), then communicates, and cannot fail
 * in between. Only global facts may decide whether it does, so that empty shards take part. */
#ifndef SHG_DIST_WORLD_H
#define SHG_DIST_WORLD_H

#include <mpi.h>

#include "device/accelerator.h"

/* A set of mesh axes, a bit each. */
typedef unsigned shg_axes;

typedef struct {
    int ndim, ranks, rank;
    int shape[SHG_MAX_MESH], coords[SHG_MAX_MESH]; /* 1 and 0 beyond ndim */
} shg_mesh_view;

typedef struct {
    int32_t status;
    int32_t rank, count; /* the first rank that failed, and how many did */
    char message[SHG_MESSAGE_SIZE];
} shg_failure;

/* An agreement: a vote, and if that shows a failure, a report of it. */
typedef struct {
    int64_t state[5];
    shg_failure report;
    MPI_Request requests[2];
    bool posted;
    MPI_Datatype report_type;
    MPI_Op merge_reports;
} shg_consensus;

enum { SHG_PARTITION_BUCKETS = 1024 };

typedef struct shg_world {
    MPI_Comm comm;
    MPI_Comm groups[1 << SHG_MAX_MESH]; /* the ranks along each set of axes, made when first used */
    shg_mesh_view mesh;
    bool crowded; /* more ranks than cores, so waits must yield */
    shg_device *device;
    const shg_nccl *nccl; /* null unless device memory travels directly; see links.h */
    void *nccl_comms[1 << SHG_MAX_MESH];
    char *staging;
    int64_t staging_bytes;

    shg_status status;   /* not SHG_OK while a failure is in force */
    shg_failure failure; /* the latest one */
    uint64_t calls;      /* a hash of the calls since the last agreement */
    shg_consensus consensus;

    struct shg_partition *partitions[SHG_PARTITION_BUCKETS];
    int partition_count;
    shg_cache plans;

    int64_t bytes_sent, messages_sent;
    double seconds_waited;
} shg_world;

/* Collective. Also tells the device its place on the host, and its share of the cores if its thread
 * count is 0. On a bad mesh the world is failed, and can still be closed. */
void shg_world_open(shg_world *world, MPI_Comm comm, const int32_t *mesh, shg_device *device);
void shg_world_close(shg_world *world);

shg_mesh_view shg_mesh_seen_by(const shg_mesh_view *mesh, int rank);
/* The axes that have more than one rank. The others never appear in a placement. */
shg_axes shg_mesh_axes(const shg_mesh_view *mesh);
/* The number of ranks along `axes`, and whether this rank is the first of them. */
int shg_mesh_count(const shg_mesh_view *mesh, shg_axes axes);
bool shg_mesh_is_first(const shg_mesh_view *mesh, shg_axes axes);

/* Fails on this rank, whether or not the others do. The first failure stands. Returns it. */
SHG_PRINTF(3) shg_status shg_world_fail(shg_world *, shg_status status, const char *format, ...);
/* Whether all ranks are well and have made the same calls. If not, all of them are now failed. */
bool shg_agree(shg_world *world);
/* As shg_agree(), but a rank that has failed also waits for the others, and takes their message. */
shg_status shg_consensus_wait(shg_world *world);

/* As shg_consensus_wait(), and then lifts the failure. Its message stays. */
shg_status shg_recover(shg_world *world);
/* Answers the agreements of ranks that still work, and fails them, until all have come here. */
void shg_consensus_finalize(shg_world *world);
void shg_consensus_open(shg_consensus *consensus);
void shg_consensus_close(shg_consensus *consensus);

static inline void shg_note_call(shg_world *world, uint64_t word) {
    world->calls = shg_hash_word(world->calls, word);
}

/* A call that agrees without applying an op notes its name, so that it matches no other. */
static inline void shg_note_name(shg_world *world, const char *name) {
    world->calls = shg_hash_bytes(world->calls, name, strlen(name));
}

/* These fail the world when memory runs out, and give null. Host memory is zeroed; free() it. */
void *shg_host_alloc(shg_world *world, size_t bytes);
shg_buffer *shg_world_allocate(shg_world *world, size_t bytes);
/* Launches a kernel unless the world has failed, and fails the world if the kernel does. */
bool shg_world_launch(shg_world *world, const shg_kernel *kernel, const shg_block *blocks,
                      int block_count, const void *params);

#endif
