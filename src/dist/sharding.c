#include "dist/sharding.h"

#include <inttypes.h>

enum { SIZES_SHOWN = 8 };

shg_dist shg_dist_whole(int ndim, const int64_t *shape) {
    shg_dist dist = {.ndim = ndim};
    for (int d = 0; d < ndim; d++) dist.shape[d] = shape[d];
    return dist;
}

bool shg_same_shape(const shg_dist *a, const shg_dist *b) {
    if (a->ndim != b->ndim) return false;
    for (int d = 0; d < a->ndim; d++)
        if (a->shape[d] != b->shape[d]) return false;
    return true;
}

bool shg_dist_equal(const shg_dist *a, const shg_dist *b) {
    if (a->partial != b->partial || !shg_same_shape(a, b)) return false;
    for (int d = 0; d < a->ndim; d++)
        if (a->cuts[d] != b->cuts[d]) return false;
    return true;
}

shg_dims shg_dist_shape(const shg_dist *dist) {
    shg_dims shape = {.count = dist->ndim};
    for (int d = 0; d < dist->ndim; d++) shape.at[d] = dist->shape[d];
    return shape;
}

shg_axes shg_dist_sharded(const shg_dist *dist) {
    shg_axes axes = 0;
    for (int d = 0; d < dist->ndim; d++) axes |= shg_cut_axes(dist->cuts[d]);
    return axes;
}

void shg_dist_set_cut(shg_dist *dist, int dim, const shg_cut *cut) {
    shg_axes axes = shg_cut_axes(cut);
    for (int d = 0; d < dist->ndim; d++)
        if (shg_cut_axes(dist->cuts[d]) & axes) dist->cuts[d] = NULL;
    dist->partial &= ~axes;
    dist->cuts[dim] = cut;
}

void shg_dist_move_cut(shg_world *world, shg_dist *dist, int dim, unsigned candidates) {
    shg_axes axes = shg_cut_axes(dist->cuts[dim]);
    dist->cuts[dim] = NULL;
    int best = -1;
    double longest = -1;
    for (int d = 0; axes && d < dist->ndim; d++) {
        double length = (double)dist->shape[d] / shg_cut_parts(dist->cuts[d]);
        if (d == dim || !(candidates >> d & 1) || length <= longest) continue;
        best = d;
        longest = length;
    }
    if (best < 0) return;
    axes |= shg_cut_axes(dist->cuts[best]);
    dist->cuts[best] = shg_cut_even(world, axes, dist->shape[best], 1);
}

void shg_dist_insert_dim(shg_dist *dist, int dim, int64_t size) {
    for (int d = dist->ndim++; d > dim; d--) {
        dist->shape[d] = dist->shape[d - 1];
        dist->cuts[d] = dist->cuts[d - 1];
    }
    dist->shape[dim] = size;
    dist->cuts[dim] = NULL;
}

void shg_dist_remove_dim(shg_dist *dist, int dim) {
    dist->ndim--;
    for (int d = dim; d < dist->ndim; d++) {
        dist->shape[d] = dist->shape[d + 1];
        dist->cuts[d] = dist->cuts[d + 1];
    }
    dist->shape[dist->ndim] = 0;
    dist->cuts[dist->ndim] = NULL;
}

shg_block shg_dist_block(const shg_dist *dist, const shg_mesh_view *mesh, shg_dtype dtype) {
    shg_block block = {.dtype = dtype, .ndim = dist->ndim};
    int64_t span = 1;
    for (int d = dist->ndim - 1; d >= 0; d--) {
        int part = dist->cuts[d] ? shg_cut_part(dist->cuts[d], mesh) : 0;
        block.offset[d] = shg_dist_offset(dist, d, part);
        block.shape[d] = shg_dist_offset(dist, d, part + 1) - block.offset[d];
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

shg_text shg_dist_text(const shg_dist *dist) {
    shg_text text = shg_shape_text(dist->ndim, dist->shape);
    for (int d = 0; d < dist->ndim; d++) {
        const shg_cut *cut = dist->cuts[d];
        if (!cut) continue;
        shg_text_add(&text, " [axis %d as ", d);
        for (int p = 0; p < cut->parts && p < SIZES_SHOWN; p++)
            shg_text_add(&text, "%s%" PRId64, p ? "|" : "", cut->offsets[p + 1] - cut->offsets[p]);
        if (cut->parts > SIZES_SHOWN) shg_text_add(&text, "|...");
        add_axes(&text, cut->axes);
    }
    if (dist->partial) {
        shg_text_add(&text, " [partial");
        add_axes(&text, dist->partial);
    }
    return text;
}
