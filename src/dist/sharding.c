#include "dist/sharding.h"

#include <inttypes.h>

enum { SIZES_SHOWN = 8 };

shg_sharding shg_sharding_replicated(int ndim, const int64_t *shape) {
    shg_sharding sharding = {.ndim = ndim};
    for (int d = 0; d < ndim; d++) sharding.shape[d] = shape[d];
    return sharding;
}

bool shg_same_shape(const shg_sharding *a, const shg_sharding *b) {
    if (a->ndim != b->ndim) return false;
    for (int d = 0; d < a->ndim; d++)
        if (a->shape[d] != b->shape[d]) return false;
    return true;
}

bool shg_sharding_equal(const shg_sharding *a, const shg_sharding *b) {
    if (a->partial != b->partial || !shg_same_shape(a, b)) return false;
    for (int d = 0; d < a->ndim; d++)
        if (a->partitions[d] != b->partitions[d]) return false;
    return true;
}

uint64_t shg_sharding_hash(uint64_t hash, const shg_sharding *sharding) {
    hash = shg_hash_word(hash, (uint64_t)sharding->ndim << 32 | sharding->partial);
    for (int d = 0; d < sharding->ndim; d++) {
        const shg_partition *partition = sharding->partitions[d];
        hash = shg_hash_word(hash, partition ? partition->item.hash : (uint64_t)sharding->shape[d]);
    }
    return hash;
}

bool shg_broadcasts_to(const shg_sharding *from, const shg_sharding *to) {
    int skip = to->ndim - from->ndim;
    for (int d = 0; skip >= 0 && d < from->ndim; d++)
        if (from->shape[d] != 1 && from->shape[d] != to->shape[skip + d]) return false;
    return skip >= 0;
}

shg_dims shg_sharding_shape(const shg_sharding *sharding) {
    shg_dims shape = {.count = sharding->ndim};
    for (int d = 0; d < sharding->ndim; d++) shape.at[d] = sharding->shape[d];
    return shape;
}

shg_axes shg_sharding_sharded(const shg_sharding *sharding) {
    shg_axes axes = 0;
    for (int d = 0; d < sharding->ndim; d++) axes |= shg_partition_axes(sharding->partitions[d]);
    return axes;
}

void shg_sharding_set_partition(shg_sharding *sharding, int dim, const shg_partition *partition) {
    shg_axes axes = shg_partition_axes(partition);
    for (int d = 0; d < sharding->ndim; d++)
        if (shg_partition_axes(sharding->partitions[d]) & axes) sharding->partitions[d] = NULL;
    sharding->partial &= ~axes;
    sharding->partitions[dim] = partition;
}

void shg_sharding_move_partition(shg_world *world, shg_sharding *sharding, int dim,
                                 unsigned candidates) {
    shg_axes axes = shg_partition_axes(sharding->partitions[dim]);
    sharding->partitions[dim] = NULL;
    int best = -1;
    double longest = -1;
    for (int d = 0; axes && d < sharding->ndim; d++) {
        double length = (double)sharding->shape[d] / shg_partition_parts(sharding->partitions[d]);
        if (d == dim || !(candidates >> d & 1) || length <= longest) continue;
        best = d;
        longest = length;
    }
    if (best < 0) return;
    axes |= shg_partition_axes(sharding->partitions[best]);
    sharding->partitions[best] = shg_partition_even(world, axes, sharding->shape[best], 1);
}

void shg_sharding_insert_dim(shg_sharding *sharding, int dim, int64_t size) {
    for (int d = sharding->ndim++; d > dim; d--) {
        sharding->shape[d] = sharding->shape[d - 1];
        sharding->partitions[d] = sharding->partitions[d - 1];
    }
    sharding->shape[dim] = size;
    sharding->partitions[dim] = NULL;
}

void shg_sharding_remove_dim(shg_sharding *sharding, int dim) {
    sharding->ndim--;
    for (int d = dim; d < sharding->ndim; d++) {
        sharding->shape[d] = sharding->shape[d + 1];
        sharding->partitions[d] = sharding->partitions[d + 1];
    }
    sharding->shape[sharding->ndim] = 0;
    sharding->partitions[sharding->ndim] = NULL;
}

shg_block shg_sharding_block(const shg_sharding *sharding, const shg_mesh_view *mesh,
                             shg_dtype dtype) {
    shg_block block = {.dtype = dtype, .ndim = sharding->ndim};
    int64_t span = 1;
    for (int d = sharding->ndim - 1; d >= 0; d--) {
        int part = sharding->partitions[d] ? shg_partition_part(sharding->partitions[d], mesh) : 0;
        block.offset[d] = shg_sharding_offset(sharding, d, part);
        block.shape[d] = shg_sharding_offset(sharding, d, part + 1) - block.offset[d];
        block.strides[d] = span;
        span *= block.shape[d];
    }
    return block;
}

static void add_axes(shg_text *text, shg_axes axes) {
    shg_text_add(text, " on mesh ax%cs", axes & (axes - 1) ? 'e' : 'i');
    for (int a = 0; a < SHG_MAX_MESH; a++)
        if (axes >> a & 1) shg_text_add(text, " %d", a);
    shg_text_add(text, "]");
}

shg_text shg_sharding_text(const shg_sharding *sharding) {
    shg_text text = shg_shape_text(sharding->ndim, sharding->shape);
    for (int d = 0; d < sharding->ndim; d++) {
        const shg_partition *partition = sharding->partitions[d];
        if (!partition) continue;
        shg_text_add(&text, " [axis %d as ", d);
        for (int p = 0; p < partition->parts && p < SIZES_SHOWN; p++)
            shg_text_add(&text, "%s%" PRId64, p ? "|" : "",
                         partition->offsets[p + 1] - partition->offsets[p]);
        if (partition->parts > SIZES_SHOWN) shg_text_add(&text, "|...");
        add_axes(&text, partition->axes);
    }
    if (sharding->partial) {
        shg_text_add(&text, " [partial");
        add_axes(&text, sharding->partial);
    }
    return text;
}
