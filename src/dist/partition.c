/* Cuts are interned, so that placements compare and hash as plain values. */
#include <stdlib.h>

#include "dist/sharding.h"

/* Takes over a new cut, and returns the one that is kept. */
static const shg_cut *intern(shg_world *world, shg_cut *cut) {
    size_t table_size = (size_t)(cut->parts + 1) * (cut->has_home ? 2 : 1) * sizeof(int64_t);
    cut->hash = shg_hash_bytes(cut->axes, cut->offsets, table_size);
    shg_cut **bucket = &world->cuts[cut->hash % SHG_CUT_BUCKETS];
    for (const shg_cut *known = *bucket; known; known = known->next) {
        if (known->axes == cut->axes && known->has_home == cut->has_home &&
            memcmp(known->offsets, cut->offsets, table_size) == 0) {
            free(cut);
            return known;
        }
    }
    cut->next = *bucket;
    *bucket = cut;
    world->cut_count++;
    return cut;
}

const shg_cut *shg_cut_by(shg_world *world, shg_axes axes, shg_part_size *size_of,
                          const void *arg) {
    axes &= shg_mesh_axes(&world->mesh);
    if (!axes) return NULL;
    int parts = shg_mesh_count(&world->mesh, axes);
    shg_cut *cut = shg_host_alloc(world, sizeof *cut + (size_t)(parts + 1) * sizeof(int64_t));
    if (!cut) return NULL;
    cut->axes = axes;
    cut->parts = parts;
    for (int p = 0; p < parts; p++) cut->offsets[p + 1] = cut->offsets[p] + size_of(p, arg);
    return intern(world, cut);
}

static int64_t listed_size(int part, const void *sizes) {
    return ((const int64_t *)sizes)[part];
}

const shg_cut *shg_cut_sized(shg_world *world, shg_axes axes, const int64_t *sizes) {
    return shg_cut_by(world, axes, listed_size, sizes);
}

typedef struct {
    int64_t granules, granule, parts;
} dealing;

static int64_t dealt_size(int part, const void *arg) {
    const dealing *deal = arg;
    return (deal->granules / deal->parts + (part < deal->granules % deal->parts)) * deal->granule;
}

const shg_cut *shg_cut_even(shg_world *world, shg_axes axes, int64_t size, int64_t granule) {
    dealing deal = {granule > 0 ? size / granule : 0, granule, shg_mesh_count(&world->mesh, axes)};
    return shg_cut_by(world, axes, dealt_size, &deal);
}

typedef struct {
    const shg_cut *cut;
    int64_t first, step, size;
} following;

static int64_t following_offset(const following *f, int part) {
    if (part == 0) return 0;
    if (part == f->cut->parts) return f->size;
    int64_t offset = shg_ceil_div(f->cut->offsets[part] - f->first, f->step);
    return shg_min_i64(shg_max_i64(offset, 0), f->size);
}

static int64_t following_size(int part, const void *arg) {
    return following_offset(arg, part + 1) - following_offset(arg, part);
}

const shg_cut *shg_cut_following(shg_world *world, const shg_cut *cut, int64_t first, int64_t step,
                                 int64_t size) {
    following f = {cut, first, step, size};
    return cut ? shg_cut_by(world, cut->axes, following_size, &f) : NULL;
}

static int64_t size_between(int part, const void *offsets) {
    return ((const int64_t *)offsets)[part + 1] - ((const int64_t *)offsets)[part];
}

const shg_cut *shg_cut_moved(shg_world *world, const shg_cut *cut, int64_t size) {
    int parts = cut->parts;
    const int64_t *home = cut->offsets + (cut->has_home ? parts + 1 : 0);
    if (cut->has_home && home[parts] == size)
        return shg_cut_by(world, cut->axes, size_between, home);
    bool even = true;
    for (int p = 0; p < parts; p++) even &= home[p] == shg_even_offset(home[parts], parts, p);
    if (even) return shg_cut_even(world, cut->axes, size, 1);

    shg_cut *moved = shg_host_alloc(world, sizeof *moved + 2 * (size_t)(parts + 1) * sizeof *home);
    if (!moved) return NULL;
    *moved = (shg_cut){.has_home = true, .axes = cut->axes, .parts = parts};
    for (int p = 0; p <= parts; p++) {
        moved->offsets[p] = shg_even_offset(size, parts, p);
        moved->offsets[parts + 1 + p] = home[p];
    }
    return intern(world, moved);
}

typedef struct {
    const shg_cut *cut;
    int64_t times, over;
} scaling;

static int64_t scaled_size(int part, const void *arg) {
    const scaling *s = arg;
    return (s->cut->offsets[part + 1] - s->cut->offsets[part]) / s->over * s->times;
}

const shg_cut *shg_cut_scaled(shg_world *world, const shg_cut *cut, int64_t times, int64_t over) {
    return shg_cut_by(world, shg_cut_axes(cut), scaled_size, &(scaling){cut, times, over});
}

void shg_sweep_cuts(shg_world *world) {
    shg_cache_clear(&world->plans); /* their keys point to cuts */
    for (int b = 0; b < SHG_CUT_BUCKETS; b++) {
        for (shg_cut **at = &world->cuts[b], *cut = *at; cut; cut = *at) {
            if (cut->marked) {
                cut->marked = false;
                at = &cut->next;
                continue;
            }
            *at = cut->next;
            free(cut);
            world->cut_count--;
        }
    }
}

int shg_cut_part(const shg_cut *cut, const shg_mesh_view *mesh) {
    int part = 0;
    for (int a = 0; cut && a < SHG_MAX_MESH; a++)
        if (cut->axes >> a & 1) part = part * mesh->shape[a] + mesh->coords[a];
    return part;
}

int shg_cut_owner(const shg_cut *cut, int64_t index) {
    int low = 0, high = shg_cut_parts(cut) - 1;
    while (low < high) {
        int middle = (low + high + 1) / 2;
        if (cut->offsets[middle] <= index)
            low = middle;
        else
            high = middle - 1;
    }
    return low;
}
