/* A tensor's global shape, and which rank holds what. A plain value: copy and edit it freely. */
#ifndef SHG_DIST_SHARDING_H
#define SHG_DIST_SHARDING_H

#include "dist/world.h"

typedef struct {
    int ndim;
    shg_axes partial; /* mesh axes along which the blocks are still to be summed */
    int64_t shape[SHG_MAX_DIMS];
    /* No mesh axis appears twice, here or in `partial`. */
    const shg_partition *partitions[SHG_MAX_DIMS];
} shg_sharding;

/* Where a part of axis `dim` starts. The part after the last starts at the axis's size. */
static inline int64_t shg_sharding_offset(const shg_sharding *sharding, int dim, int part) {
    return sharding->partitions[dim] ? sharding->partitions[dim]->offsets[part]
                                     : part * sharding->shape[dim];
}

/* A replicated tensor's. */
shg_sharding shg_sharding_replicated(int ndim, const int64_t *shape);
bool shg_sharding_equal(const shg_sharding *a, const shg_sharding *b);
/* The same on every rank. */
uint64_t shg_sharding_hash(uint64_t hash, const shg_sharding *sharding);
bool shg_same_shape(const shg_sharding *a, const shg_sharding *b);
/* Whether the first shape broadcasts to the second. Axes line up from the last, as in NumPy. */
bool shg_broadcasts_to(const shg_sharding *from, const shg_sharding *to);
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
