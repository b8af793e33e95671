/* Partitions are interned, so that placements compare and hash as plain values. */
#include "dist/partition.h"

#include <stdlib.h>

#include "dist/world.h"

/* Takes over a new partition, and returns the one that is kept. */
static const shg_partition *intern(shg_world *world, shg_partition *partition) {
    size_t table_size =
        (size_t)(partition->parts + 1) * (partition->has_home ? 2 : 1) * sizeof(int64_t);
    uint64_t hash = shg_hash_bytes(partition->axes, partition->offsets, table_size);
    const shg_partition *known = NULL;
    while ((known = shg_table_find(&world->partitions, hash, known)))
        if (known->axes == partition->axes && known->has_home == partition->has_home &&
            memcmp(known->offsets, partition->offsets, table_size) == 0)
            break;
    if (!known && shg_world_index(world, &world->partitions, &partition->item, hash))
        return partition;
    free(partition);
    return known;
}

const shg_partition *shg_partition_by(shg_world *world, shg_axes axes, shg_part_size *size_of,
                                      const void *arg) {
    axes &= shg_mesh_axes(&world->mesh);
    if (!axes) return NULL;
    int parts = shg_mesh_count(&world->mesh, axes);
    shg_partition *partition =
        shg_host_alloc(world, sizeof *partition + (size_t)(parts + 1) * sizeof(int64_t));
    if (!partition) return NULL;
    partition->axes = axes;
    partition->parts = parts;
    for (int p = 0; p < parts; p++)
        partition->offsets[p + 1] = partition->offsets[p] + size_of(p, arg);
    return intern(world, partition);
}

static int64_t listed_size(int part, const void *sizes) {
    return ((const int64_t *)sizes)[part];
}

const shg_partition *shg_partition_sized(shg_world *world, shg_axes axes, const int64_t *sizes) {
    return shg_partition_by(world, axes, listed_size, sizes);
}

typedef struct {
    int64_t granules, granule, parts;
} even_split;

static int64_t even_size(int part, const void *arg) {
    const even_split *split = arg;
    return (split->granules / split->parts + (part < split->granules % split->parts)) *
           split->granule;
}

const shg_partition *shg_partition_even(shg_world *world, shg_axes axes, int64_t size,
                                        int64_t granule) {
    even_split split = {granule > 0 ? size / granule : 0, granule,
                        shg_mesh_count(&world->mesh, axes)};
    return shg_partition_by(world, axes, even_size, &split);
}

typedef struct {
    const shg_partition *partition;
    int64_t first, step, size;
} following;

static int64_t following_offset(const following *f, int part) {
    if (part == 0) return 0;
    if (part == f->partition->parts) return f->size;
    int64_t offset = shg_ceil_div(f->partition->offsets[part] - f->first, f->step);
    return shg_min_i64(shg_max_i64(offset, 0), f->size);
}

static int64_t following_size(int part, const void *arg) {
    return following_offset(arg, part + 1) - following_offset(arg, part);
}

const shg_partition *shg_partition_following(shg_world *world, const shg_partition *partition,
                                             int64_t first, int64_t step, int64_t size) {
    following f = {partition, first, step, size};
    return partition ? shg_partition_by(world, partition->axes, following_size, &f) : NULL;
}

static int64_t size_between(int part, const void *offsets) {
    return ((const int64_t *)offsets)[part + 1] - ((const int64_t *)offsets)[part];
}

const shg_partition *shg_partition_moved(shg_world *world, const shg_partition *partition,
                                         int64_t size) {
    int parts = partition->parts;
    const int64_t *home = partition->offsets + (partition->has_home ? parts + 1 : 0);
    if (partition->has_home && home[parts] == size)
        return shg_partition_by(world, partition->axes, size_between, home);
    bool even = true;
    for (int p = 0; p < parts; p++) even &= home[p] == shg_even_offset(home[parts], parts, p);
    if (even) return shg_partition_even(world, partition->axes, size, 1);

    shg_partition *moved =
        shg_host_alloc(world, sizeof *moved + 2 * (size_t)(parts + 1) * sizeof *home);
    if (!moved) return NULL;
    *moved = (shg_partition){.has_home = true, .axes = partition->axes, .parts = parts};
    for (int p = 0; p <= parts; p++) {
        moved->offsets[p] = shg_even_offset(size, parts, p);
        moved->offsets[parts + 1 + p] = home[p];
    }
    return intern(world, moved);
}

typedef struct {
    const shg_partition *partition;
    int64_t times, over;
} scaling;

static int64_t scaled_size(int part, const void *arg) {
    const scaling *s = arg;
    return (s->partition->offsets[part + 1] - s->partition->offsets[part]) / s->over * s->times;
}

const shg_partition *shg_partition_scaled(shg_world *world, const shg_partition *partition,
                                          int64_t times, int64_t over) {
    return shg_partition_by(world, shg_partition_axes(partition), scaled_size,
                            &(scaling){partition, times, over});
}

static bool keep_if_marked(void *item) {
    shg_partition *partition = item;
    bool marked = partition->marked;
    partition->marked = false;
    if (!marked) free(partition);
    return marked;
}

void shg_sweep_partitions(shg_world *world) {
    shg_cache_clear(&world->plans); /* their keys point to partitions */
    shg_table_filter(&world->partitions, keep_if_marked);
}

int shg_partition_part(const shg_partition *partition, const shg_mesh_view *mesh) {
    return partition ? shg_mesh_index(mesh, partition->axes) : 0;
}

int shg_partition_owner(const shg_partition *partition, int64_t index) {
    int low = 0, high = shg_partition_parts(partition) - 1;
    while (low < high) {
        int middle = (low + high + 1) / 2;
        if (partition->offsets[middle] <= index)
            low = middle;
        else
            high = middle - 1;
    }
    return low;
}
