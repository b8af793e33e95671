/* A tensor's global shape, and which rank holds what. A plain value: copy and edit it freely. */
#ifndef SHG_DIST_SHARDING_H
#define SHG_DIST_SHARDING_H

#include "dist/world.h"

/* How one tensor axis is split; null if it is whole. Equal partitions are the same pointer. A
 * partition lasts until the end of the step, and after it for as long as a tensor or a layout uses
 * it. */
typedef struct shg_partition {
    struct shg_partition *next;
    bool marked;
    bool has_home; /* the offsets are followed by those of the partition that it was moved from */
    uint64_t hash;
    shg_axes axes; /* the mesh axes that split it, the lowest most coarsely */
    int parts;
    int64_t offsets[]; /* parts + 1 of them, from 0 to the axis's size */
} shg_partition;

typedef struct {
    int ndim;
    shg_axes partial; /* mesh axes along which the blocks are still to be summed */
    int64_t shape[SHG_MAX_DIMS];
    const shg_partition
        *partitions[SHG_MAX_DIMS]; /* no mesh axis appears twice, here or in `partial` */
} shg_sharding;

/* The partition whose part p has size_of(p, arg) elements. No axes give null, as does a failure. */
typedef int64_t shg_part_size(int part, const void *arg);
const shg_partition *shg_partition_by(shg_world *world, shg_axes axes, shg_part_size *size_of,
                                      const void *arg);
const shg_partition *shg_partition_sized(shg_world *world, shg_axes axes, const int64_t *sizes);
/* `size` elements, dealt evenly in runs of `granule`, which divides `size`. */
const shg_partition *shg_partition_even(shg_world *world, shg_axes axes, int64_t size,
                                        int64_t granule);
/* The partition of a new axis of `size` elements whose element i lies with element first + i * step
 * of `partition`. Those beyond its ends join the first and last parts. The step is positive. */
const shg_partition *shg_partition_following(shg_world *world, const shg_partition *partition,
                                             int64_t first, int64_t step, int64_t size);
/* The partition that `partition` becomes when a transpose moves it to an axis of `size` elements.
 * It is even, but remembers an uneven origin, to which it returns when it is moved to an axis of
 * that size. */
const shg_partition *shg_partition_moved(shg_world *world, const shg_partition *partition,
                                         int64_t size);
/* `partition` with each part's size divided by `over`, which divides them all, and times `times`.
 */
const shg_partition *shg_partition_scaled(shg_world *world, const shg_partition *partition,
                                          int64_t times, int64_t over);
/* Frees the partitions that are not marked, and unmarks the rest. */
void shg_sweep_partitions(shg_world *world);

static inline shg_axes shg_partition_axes(const shg_partition *partition) {
    return partition ? partition->axes : 0;
}

static inline int shg_partition_parts(const shg_partition *partition) {
    return partition ? partition->parts : 1;
}

/* The part that the mesh's rank holds, and the part that holds `index`. */
int shg_partition_part(const shg_partition *partition, const shg_mesh_view *mesh);
int shg_partition_owner(const shg_partition *partition, int64_t index);

/* Where a part of axis `dim` starts. The part after the last starts at the axis's size. */
static inline int64_t shg_sharding_offset(const shg_sharding *sharding, int dim, int part) {
    return sharding->partitions[dim] ? sharding->partitions[dim]->offsets[part]
                                     : part * sharding->shape[dim];
}

/* A replicated tensor's. */
shg_sharding shg_sharding_replicated(int ndim, const int64_t *shape);
bool shg_sharding_equal(const shg_sharding *a, const shg_sharding *b);
bool shg_same_shape(const shg_sharding *a, const shg_sharding *b);
shg_dims shg_sharding_shape(const shg_sharding *sharding);
/* The mesh axes that split some tensor axis. */
shg_axes shg_sharding_sharded(const shg_sharding *sharding);
/* Gives axis `dim` the partition, which may be null. Whatever else used its mesh axes gives them
 * up. */
void shg_sharding_set_partition(shg_sharding *sharding, int dim, const shg_partition *partition);
/* Makes axis `dim` whole, and hands its mesh axes to the axis in the bit set `candidates` that has
 * the longest shards. With no candidate they replicate. */
void shg_sharding_move_partition(shg_world *world, shg_sharding *sharding, int dim,
                                 unsigned candidates);
void shg_sharding_insert_dim(shg_sharding *sharding, int dim, int64_t size);
void shg_sharding_remove_dim(shg_sharding *sharding, int dim);

/* The shape and offset of the block that the mesh's rank holds, with dense strides and no data. */
shg_block shg_sharding_block(const shg_sharding *sharding, const shg_mesh_view *mesh,
                             shg_dtype dtype);
/* "(4, 7) [axis 1 as 4|3 on mesh axis 0]" */
shg_text shg_sharding_text(const shg_sharding *sharding);

#endif
