/* How one tensor axis is split among ranks. */
#ifndef SHG_DIST_PARTITION_H
#define SHG_DIST_PARTITION_H

#include "base/table.h"
#include "dist/mesh.h"

typedef struct shg_world shg_world;

/* An axis that is not split has a null partition. Equal partitions are the same pointer. One lasts
 * until the end of the step, and after it for as long as a tensor or a layout uses it. */
typedef struct shg_partition {
    shg_table_item item; /* its hash is the same on every rank, which its address is not */
    bool marked;
    bool has_home; /* the offsets are followed by those of the partition that it was moved from */
    shg_axes axes; /* the mesh axes that split it, the lowest most coarsely */
    int parts;
    int64_t offsets[]; /* parts + 1 of them, from 0 to the axis's size */
} shg_partition;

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
 * It is even. If `partition` is uneven, its offsets are stored too, and moving the result to an
 * axis of the original size restores them, so an inverse FFT ends in its input's split. */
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

#endif
