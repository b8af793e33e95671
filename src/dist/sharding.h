/* A tensor's global shape, and which rank holds what. A plain value: copy and edit it freely. */
#ifndef SHG_DIST_SHARDING_H
#define SHG_DIST_SHARDING_H

#include "dist/world.h"

/* How one tensor axis is split; null if it is whole. Equal cuts are the same pointer. A cut lasts
 * until the end of the step, and after it for as long as a tensor or a layout uses it. */
typedef struct shg_cut {
    struct shg_cut *next;
    bool marked;
    bool has_home; /* the offsets are followed by those of the cut that it was moved from */
    uint64_t hash;
    shg_axes axes; /* the mesh axes that split it, the lowest most coarsely */
    int parts;
    int64_t offsets[]; /* parts + 1 of them, from 0 to the axis's size */
} shg_cut;

typedef struct {
    int ndim;
    shg_axes partial; /* mesh axes along which the blocks are still to be summed */
    int64_t shape[SHG_MAX_DIMS];
    const shg_cut *cuts[SHG_MAX_DIMS]; /* no mesh axis appears twice, here or in `partial` */
} shg_dist;

/* The cut whose part p has size_of(p, arg) elements. No axes give null, as does a failure. */
typedef int64_t shg_part_size(int part, const void *arg);
const shg_cut *shg_cut_by(shg_world *world, shg_axes axes, shg_part_size *size_of, const void *arg);
const shg_cut *shg_cut_sized(shg_world *world, shg_axes axes, const int64_t *sizes);
/* `size` elements, dealt evenly in runs of `granule`, which divides `size`. */
const shg_cut *shg_cut_even(shg_world *world, shg_axes axes, int64_t size, int64_t granule);
/* The cut of a new axis of `size` elements whose element i lies with element first + i * step of
 * `cut`. Those beyond its ends join the first and last parts. The step is positive. */
const shg_cut *shg_cut_following(shg_world *world, const shg_cut *cut, int64_t first, int64_t step,
                                 int64_t size);
/* The cut that `cut` becomes when a transpose moves it to an axis of `size` elements. It is even,
 * but remembers an uneven origin, to which it returns when it is moved to an axis of that size. */
const shg_cut *shg_cut_moved(shg_world *world, const shg_cut *cut, int64_t size);
/* `cut` with each part's size divided by `over`, which divides them all, and times `times`. */
const shg_cut *shg_cut_scaled(shg_world *world, const shg_cut *cut, int64_t times, int64_t over);
/* Frees the cuts that are not marked, and unmarks the rest. */
void shg_sweep_cuts(shg_world *world);

static inline shg_axes shg_cut_axes(const shg_cut *cut) {
    return cut ? cut->axes : 0;
}

static inline int shg_cut_parts(const shg_cut *cut) {
    return cut ? cut->parts : 1;
}

/* The part that the mesh's rank holds, and the part that holds `index`. */
int shg_cut_part(const shg_cut *cut, const shg_mesh_view *mesh);
int shg_cut_owner(const shg_cut *cut, int64_t index);

/* Where a part of axis `dim` starts. The part after the last starts at the axis's size. */
static inline int64_t shg_dist_offset(const shg_dist *dist, int dim, int part) {
    return dist->cuts[dim] ? dist->cuts[dim]->offsets[part] : part * dist->shape[dim];
}

/* A replicated tensor's. */
shg_dist shg_dist_whole(int ndim, const int64_t *shape);
bool shg_dist_equal(const shg_dist *a, const shg_dist *b);
bool shg_same_shape(const shg_dist *a, const shg_dist *b);
shg_dims shg_dist_shape(const shg_dist *dist);
/* The mesh axes that split some tensor axis. */
shg_axes shg_dist_sharded(const shg_dist *dist);
/* Gives axis `dim` the cut, which may be null. Whatever else used its mesh axes gives them up. */
void shg_dist_set_cut(shg_dist *dist, int dim, const shg_cut *cut);
/* Makes axis `dim` whole, and hands its mesh axes to the axis in the bit set `candidates` that has
 * the longest shards. With no candidate they replicate. */
void shg_dist_move_cut(shg_world *world, shg_dist *dist, int dim, unsigned candidates);
void shg_dist_insert_dim(shg_dist *dist, int dim, int64_t size);
void shg_dist_remove_dim(shg_dist *dist, int dim);

/* The shape and offset of the block that the mesh's rank holds, with dense strides and no data. */
shg_block shg_dist_block(const shg_dist *dist, const shg_mesh_view *mesh, shg_dtype dtype);
/* "(4, 7) [axis 1 as 4|3 on mesh axis 0]" */
shg_text shg_dist_text(const shg_dist *dist);

#endif
