/* A layout says how to split a tensor whose shape is not yet known; with a shape it gives a
 * sharding. Equal layouts are the same object. */
#include "tensor/layout.h"

#include <inttypes.h>
#include <stdlib.h>

#include "dist/transport.h"
#include "tensor/value.h"

enum { PARTITIONS_BEFORE_COLLECTING = 2048 };

struct shg_layout {
    shg_table_item item;
    shg_ctx *ctx;
    int placements[SHG_MAX_MESH];
    /* The given shard sizes, under each mesh axis of their partition. */
    const shg_partition *partitions[SHG_MAX_MESH];
};

const shg_layout *shg_failed_layout(void) {
    static const shg_layout failed = {.ctx = NULL};
    return &failed;
}

static const shg_layout *intern(shg_layout wanted) {
    shg_ctx *ctx = wanted.ctx;
    uint64_t hash = shg_hash_bytes(0, wanted.placements, sizeof wanted.placements);
    hash = shg_hash_bytes(hash, wanted.partitions, sizeof wanted.partitions);
    for (const shg_layout *known = NULL; (known = shg_table_find(&ctx->layouts, hash, known));)
        if (memcmp(known->placements, wanted.placements, sizeof wanted.placements) == 0 &&
            memcmp(known->partitions, wanted.partitions, sizeof wanted.partitions) == 0)
            return known;
    shg_layout *layout = shg_host_alloc(&ctx->world, sizeof *layout);
    if (!layout) return shg_failed_layout();
    *layout = wanted;
    if (shg_world_index(&ctx->world, &ctx->layouts, &layout->item, hash)) return layout;
    free(layout);
    return shg_failed_layout();
}

static bool names_axis(int64_t placement) {
    return placement != SHG_REPLICATE && placement != SHG_PARTIAL;
}

const shg_layout *shg_split(shg_ctx *ctx, shg_dims placements) {
    if (shg_failed(ctx)) return shg_failed_layout();
    int ndim = ctx->world.mesh.ndim;
    if (placements.count < 0 || placements.count > ndim) {
        shg_fail(ctx, SHG_ERR_ARGUMENT,
                 "split: %" PRId64 " placements for a mesh of %d ax%cs; set .mesh when opening",
                 placements.count, ndim, ndim == 1 ? 'i' : 'e');
        return shg_failed_layout();
    }
    shg_layout layout = {.ctx = ctx};
    for (int a = 0, unused = 0; a < SHG_MAX_MESH; a++) {
        int64_t placement = a < placements.count ? placements.at[a] : SHG_REPLICATE;
        if (names_axis(placement) && !shg_check_dim(ctx, "split", placement, SHG_MAX_DIMS, &unused))
            return shg_failed_layout();
        layout.placements[a] = (int)placement;
    }
    return intern(layout);
}

const shg_layout *shg_with_sizes(const shg_layout *layout, int dim, const int64_t *sizes,
                                 int count) {
    if (!layout) return NULL;
    if (shg_failed(layout->ctx)) return shg_failed_layout();
    shg_ctx *ctx = layout->ctx;
    shg_axes axes = 0;
    for (int a = 0; a < SHG_MAX_MESH; a++) axes |= (shg_axes)(layout->placements[a] == dim) << a;
    int parts = shg_mesh_count(&ctx->world.mesh, axes);
    if (!axes && count != parts)
        shg_fail(ctx, SHG_ERR_ARGUMENT,
                 "with_sizes: the layout does not split axis %d; name the axis as shg_split() was "
                 "given it",
                 dim);
    else if (count != parts || !sizes)
        shg_fail(ctx, SHG_ERR_ARGUMENT,
                 "with_sizes: axis %d has %d shard%s, but %d sizes are given", dim, parts,
                 parts == 1 ? "" : "s", sizes ? count : 0);
    for (int64_t p = 0, total = 0; !shg_failed(ctx) && p < count; p++) {
        if (sizes[p] < 0 || sizes[p] > SHG_MAX_ELEMENTS - total)
            shg_fail(ctx, SHG_ERR_ARGUMENT, "with_sizes: a shard cannot have size %" PRId64,
                     sizes[p]);
        else
            total += sizes[p];
    }
    if (shg_failed(ctx)) return shg_failed_layout();
    shg_layout sized = *layout;
    const shg_partition *partition = shg_partition_sized(&ctx->world, axes, sizes);
    for (int a = 0; a < SHG_MAX_MESH; a++)
        if (shg_partition_axes(partition) >> a & 1) sized.partitions[a] = partition;
    return shg_failed(ctx) ? shg_failed_layout() : intern(sized);
}

static shg_layout describe(shg_ctx *ctx, const shg_sharding *sharding) {
    shg_layout layout = {.ctx = ctx};
    for (int a = 0; a < SHG_MAX_MESH; a++) {
        layout.placements[a] = sharding->partial >> a & 1 ? SHG_PARTIAL : SHG_REPLICATE;
        for (int d = 0; d < sharding->ndim; d++) {
            if (!(shg_partition_axes(sharding->partitions[d]) >> a & 1)) continue;
            layout.placements[a] = d;
            layout.partitions[a] = sharding->partitions[d];
        }
    }
    return layout;
}

const shg_layout *shg_layout_of(shg_tensor x) {
    const shg_value *value = shg_get(x, "layout_of");
    if (value) return intern(describe(x.ctx, &value->sharding));
    return shg_is_none(x) ? NULL : shg_failed_layout();
}

shg_dims shg_placements(shg_tensor x) {
    const shg_value *value = shg_peek(x);
    if (!value) return SHG_NO_DIMS;
    shg_layout layout = describe(x.ctx, &value->sharding);
    shg_dims placements = {.count = x.ctx->world.mesh.ndim};
    for (int a = 0; a < placements.count; a++) placements.at[a] = layout.placements[a];
    return placements;
}

/* Which mesh axes split each tensor axis, and with what given sizes. */
typedef struct {
    shg_axes axes[SHG_MAX_DIMS];
    const shg_partition *given[SHG_MAX_DIMS];
} assignment;

/* Checks the arguments, and starts `sharding` with the shape and the pending sums. */
static bool assign(shg_ctx *ctx, const char *name, shg_dims shape, const shg_layout *layout,
                   shg_sharding *sharding, assignment *found) {
    *found = (assignment){{0}, {0}};
    *sharding = (shg_sharding){0};
    if (shg_failed(ctx) || !shg_check_shape(ctx, name, shape.count, shape.at)) return false;
    *sharding = shg_sharding_replicated((int)shape.count, shape.at);
    if (layout == shg_failed_layout())
        shg_fail(ctx, SHG_ERR_USAGE, "%s: this layout is the result of a call that failed", name);
    if (layout) shg_check_context(ctx, name, "layout", layout->ctx);
    for (int a = 0; layout && a < SHG_MAX_MESH && !shg_failed(ctx); a++) {
        int placement = layout->placements[a], dim = 0;
        shg_axes axis = shg_mesh_axes(&ctx->world.mesh) & 1U << a;
        if (placement == SHG_PARTIAL) sharding->partial |= axis;
        if (!names_axis(placement)) continue;
        if (placement < -sharding->ndim || placement >= sharding->ndim) {
            shg_fail(ctx, SHG_ERR_ARGUMENT, "%s: the layout splits axis %d, which shape %s lacks",
                     name, placement, shg_sharding_text(sharding).chars);
            break;
        }
        dim = placement < 0 ? placement + sharding->ndim : placement;
        found->axes[dim] |= axis;
        if (layout->partitions[a]) found->given[dim] = layout->partitions[a];
    }
    return !shg_failed(ctx);
}

bool shg_place(shg_ctx *ctx, const char *name, shg_dims shape, const shg_layout *layout,
               shg_sharding *sharding) {
    assignment found;
    if (!assign(ctx, name, shape, layout, sharding, &found)) return false;
    for (int d = 0; d < sharding->ndim; d++) {
        const shg_partition *given = found.given[d];
        if (given && (given->axes != found.axes[d] || given->offsets[given->parts] != shape.at[d]))
            shg_fail(ctx, SHG_ERR_ARGUMENT,
                     "%s: the layout's %d shards add up to %" PRId64
                     ", which does not fit axis %d of shape %s",
                     name, given->parts, given->offsets[given->parts], d,
                     shg_shape_text(sharding->ndim, sharding->shape).chars);
        else if (found.axes[d])
            sharding->partitions[d] =
                given ? given : shg_partition_even(&ctx->world, found.axes[d], shape.at[d], 1);
    }
    return !shg_failed(ctx);
}

/* Sets one axis from all the ranks' shapes. Ranks that hold the same part must agree on its size.
 */
static void place_axis(shg_ctx *ctx, const char *name, shg_sharding *sharding, int dim,
                       shg_axes axes, const shg_dims *shapes, int64_t *sizes) {
    const shg_mesh_view *mesh = &ctx->world.mesh;
    shg_partition pattern = {.axes = axes};
    int64_t total = 0;
    for (int p = 0; p < mesh->ranks; p++) sizes[p] = -1;
    for (int rank = 0; rank < mesh->ranks; rank++) {
        shg_mesh_view view = shg_mesh_seen_by(mesh, rank);
        int64_t *size = &sizes[shg_partition_part(&pattern, &view)], own = shapes[rank].at[dim];
        if (*size < 0) total = shg_min_i64(total + own, SHG_MAX_ELEMENTS + 1);
        if (*size >= 0 && *size != own)
            shg_fail(ctx, SHG_ERR_ARGUMENT,
                     "%s: on axis %d, rank %d's block has size %" PRId64
                     ", but a rank that holds the same range has %" PRId64 "; check the layout",
                     name, dim, rank, own, *size);
        *size = own;
    }
    sharding->shape[dim] = total;
    if (!shg_failed(ctx)) sharding->partitions[dim] = shg_partition_sized(&ctx->world, axes, sizes);
}

bool shg_place_blocks(shg_ctx *ctx, const char *name, shg_dims local_shape,
                      const shg_layout *layout, shg_sharding *sharding) {
    assignment found;
    if (!assign(ctx, name, local_shape, layout, sharding, &found)) return false;
    shg_world *world = &ctx->world;
    size_t ranks = (size_t)world->mesh.ranks;
    shg_dims *shapes = shg_host_alloc(world, ranks * sizeof *shapes);
    int64_t *sizes = shg_host_alloc(world, ranks * sizeof *sizes);
    shg_note_name(world, name);
    shg_note_call(world, shg_hash_bytes((uint64_t)sharding->ndim, found.axes, sizeof found.axes));
    if (shg_host_all_gather(world, &local_shape, sizeof local_shape, shapes))
        for (int d = 0; d < sharding->ndim; d++)
            place_axis(ctx, name, sharding, d, found.axes[d], shapes, sizes);
    free(shapes);
    free(sizes);
    return !shg_failed(ctx) && shg_check_shape(ctx, name, sharding->ndim, sharding->shape);
}

static void mark(const shg_partition *const *partitions, int count) {
    for (int i = 0; i < count; i++)
        if (partitions[i]) ((shg_partition *)partitions[i])->marked = true;
}

static void mark_value(shg_ctx *ctx, shg_value *value) {
    (void)ctx;
    mark(value->sharding.partitions, value->sharding.ndim);
}

static bool mark_layout(void *layout) {
    mark(((const shg_layout *)layout)->partitions, SHG_MAX_MESH);
    return true;
}

void shg_collect_partitions(shg_ctx *ctx) {
    if (ctx->world.partitions.count < PARTITIONS_BEFORE_COLLECTING + 2 * ctx->partitions_kept)
        return;
    shg_each_value(ctx, mark_value);
    shg_table_filter(&ctx->layouts, mark_layout);
    shg_sweep_partitions(&ctx->world);
    ctx->partitions_kept = ctx->world.partitions.count;
}
