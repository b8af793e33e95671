/* Padding a whole tensor, and giving each block ghosts: index maps for the exchange. */
#include "ops/shape/remap.h"

/* The arguments of one call, checked, with an entry for each tensor axis. */
typedef struct {
    const char *name;
    shg_ctx *ctx;
    shg_world *world;
    shg_sharding inner;
    int64_t low[SHG_MAX_DIMS], high[SHG_MAX_DIMS];
    shg_edge edges[SHG_MAX_DIMS];
    double value;
} padding;

static bool read_padding(padding *p, const char *name, shg_tensor x, shg_dims low, shg_dims high,
                         const shg_pad_opts *given) {
    shg_ctx *ctx = x.ctx;
    const shg_value *value = shg_get(x, name);
    shg_pad_opts opts;
    if (!value || !shg_read_opts(ctx, name, given, &opts, sizeof opts)) return false;
    *p = (padding){.name = name,
                   .ctx = ctx,
                   .world = &ctx->world,
                   .inner = value->sharding,
                   .value = opts.value};
    if (low.count != high.count || low.count < 0 || low.count > p->inner.ndim)
        shg_fail(ctx, SHG_ERR_ARGUMENT,
                 "%s: %ld low and %ld high widths for %s; give a pair for each of the last axes",
                 name, (long)low.count, (long)high.count, shg_sharding_text(&p->inner).chars);
    int64_t most = SHG_MAX_ELEMENTS / ctx->world.mesh.ranks;
    for (int i = 0; i < low.count && !shg_failed(ctx); i++) {
        int d = p->inner.ndim - (int)low.count + i;
        p->low[d] = low.at[i];
        p->high[d] = high.at[i];
        p->edges[d] = opts.edges[i];
        bool copies = p->edges[d] != SHG_EDGE_CONSTANT && p->edges[d] != SHG_EDGE_NONE;
        if (p->low[d] < 0 || p->high[d] < 0 || p->low[d] > most || p->high[d] > most)
            shg_fail(ctx, SHG_ERR_ARGUMENT, "%s: axis %d cannot have widths %ld and %ld", name, d,
                     (long)p->low[d], (long)p->high[d]);
        else if ((unsigned)p->edges[d] > SHG_EDGE_NONE)
            shg_fail(ctx, SHG_ERR_ARGUMENT, "%s: axis %d's edge is not a shg_edge", name, d);
        else if (copies && p->inner.shape[d] == 0 && p->low[d] + p->high[d] > 0)
            shg_fail(ctx, SHG_ERR_ARGUMENT, "%s: axis %d is empty, so it has no cells to copy",
                     name, d);
    }
    return !shg_failed(ctx);
}

shg_tensor shg_pad(shg_tensor x, shg_dims low, shg_dims high, const shg_pad_opts *opts) {
    padding p;
    if (!read_padding(&p, "pad", x, low, high, opts)) return shg_poison(x.ctx);
    shg_sharding result = p.inner;
    shg_index_map map = {0};
    for (int d = 0; d < result.ndim; d++) {
        if (p.edges[d] == SHG_EDGE_NONE || p.low[d] + p.high[d] == 0) continue;
        int64_t size = result.shape[d] += p.low[d] + p.high[d];
        result.partitions[d] =
            shg_partition_following(p.world, result.partitions[d], -p.low[d], 1, size);
        shg_map_range(p.world, &map, d, 0, size, -p.low[d], p.inner.shape[d], p.edges[d]);
    }
    return shg_remap_once(x, &result, &map, p.value);
}

typedef struct {
    const padding *p;
    int dim;
} axis;

/* The inner index at which a part's block starts with its ghosts, and that block's size. */
static int64_t ghosted_start(const axis *a, int part) {
    int64_t start = shg_sharding_offset(&a->p->inner, a->dim, part) - a->p->low[a->dim];
    return a->p->edges[a->dim] == SHG_EDGE_NONE ? shg_max_i64(start, 0) : start;
}

static int64_t ghosted_size(int part, const void *arg) {
    const axis *a = arg;
    const shg_sharding *inner = &a->p->inner;
    int64_t end = shg_sharding_offset(inner, a->dim, part + 1) + a->p->high[a->dim];
    if (a->p->edges[a->dim] == SHG_EDGE_NONE) end = shg_min_i64(end, inner->shape[a->dim]);
    return end - ghosted_start(a, part);
}

/* The placement with ghosts, and the map to it. Ghosts get no source unless `filled`. */
static shg_sharding map_ghosts(const padding *p, bool filled, shg_index_map *map) {
    const shg_sharding *inner = &p->inner;
    shg_sharding ghosted = *inner;
    ghosted.partial = 0;
    for (int d = 0; d < inner->ndim; d++) {
        if (p->low[d] + p->high[d] == 0) continue;
        axis a = {p, d};
        int64_t at = 0;
        for (int part = 0; part < shg_partition_parts(inner->partitions[d]);
             at += ghosted_size(part++, &a)) {
            int64_t own = shg_sharding_offset(inner, d, part);
            if (filled)
                shg_map_range(p->world, map, d, at, ghosted_size(part, &a), ghosted_start(&a, part),
                              inner->shape[d], p->edges[d]);
            else
                shg_map_run(p->world, map,
                            (shg_run){d, at + p->low[d],
                                      shg_sharding_offset(inner, d, part + 1) - own, own, 1});
        }
        ghosted.shape[d] = at;
        ghosted.partitions[d] =
            shg_partition_by(p->world, shg_partition_axes(inner->partitions[d]), ghosted_size, &a);
    }
    return ghosted;
}

static shg_tensor surround(const padding *p, shg_tensor x, bool filled, shg_order order) {
    shg_index_map map = {0};
    shg_sharding ghosted = map_ghosts(p, filled, &map);
    shg_tensor result = shg_remap(x, &ghosted, &map, p->value, order);
    shg_map_free(&map);
    return result;
}

static shg_tensor strip(const padding *p, shg_tensor x, bool filled) {
    shg_index_map map = {0};
    shg_sharding ghosted = map_ghosts(p, filled, &map), inner = p->inner;
    const shg_value *value = shg_operand(p->ctx, p->name, "first tensor", x);
    if (value && shg_same_shape(&value->sharding, &ghosted))
        inner.partial = value->sharding.partial & ~shg_sharding_sharded(&inner);
    else
        shg_world_fail(
            p->world, SHG_ERR_ARGUMENT,
            "%s: with these ghosts, %s becomes %s; the first tensor must have that shape", p->name,
            shg_sharding_text(&inner).chars, shg_sharding_text(&ghosted).chars);
    shg_tensor result =
        value ? shg_remap_adjoint(x, &inner, &map, SHG_ORDER_ANY) : shg_poison(x.ctx);
    shg_map_free(&map);
    return result;
}

shg_tensor shg_halo_in_order(shg_tensor x, shg_dims low, shg_dims high, const shg_pad_opts *opts,
                             shg_order order) {
    padding p;
    return read_padding(&p, "halo", x, low, high, opts) ? surround(&p, x, true, order)
                                                        : shg_poison(x.ctx);
}

shg_tensor shg_halo(shg_tensor x, shg_dims low, shg_dims high, const shg_pad_opts *opts) {
    return shg_halo_in_order(x, low, high, opts, SHG_ORDER_ANY);
}

shg_tensor shg_fold(shg_tensor ghosted, shg_tensor like, shg_dims low, shg_dims high,
                    const shg_pad_opts *opts) {
    padding p;
    if (!read_padding(&p, "fold", like, low, high, opts))
        return shg_fail(ghosted.ctx, SHG_ERR_ARGUMENT, "fold: `like` must be a live tensor");
    const shg_value *value = shg_peek(ghosted);
    shg_scope_begin(ghosted.ctx);
    shg_tensor terms = value && value->dtype == SHG_BOOL ? shg_cast(ghosted, SHG_I64) : ghosted;
    return shg_scope_end(ghosted.ctx, strip(&p, terms, true));
}

shg_tensor shg_add_ghosts(shg_tensor x, shg_dims low, shg_dims high) {
    padding p;
    if (!read_padding(&p, "add_ghosts", x, low, high, NULL)) return shg_poison(x.ctx);
    return surround(&p, x, false, SHG_ORDER_ANY);
}

static int64_t cropped_size(int part, const void *arg) {
    const axis *a = arg;
    const shg_sharding *sharding = &a->p->inner;
    return shg_sharding_offset(sharding, a->dim, part + 1) -
           shg_sharding_offset(sharding, a->dim, part) - a->p->low[a->dim] - a->p->high[a->dim];
}

shg_tensor shg_crop_ghosts(shg_tensor ghosted, shg_dims low, shg_dims high) {
    padding p;
    if (!read_padding(&p, "crop_ghosts", ghosted, low, high, NULL)) return shg_poison(ghosted.ctx);
    shg_sharding inner = p.inner;
    for (int d = 0; d < inner.ndim; d++) {
        axis a = {&p, d};
        inner.shape[d] = 0;
        for (int part = 0; part < shg_partition_parts(inner.partitions[d]); part++) {
            if (cropped_size(part, &a) < 0)
                return shg_fail(ghosted.ctx, SHG_ERR_ARGUMENT,
                                "crop_ghosts: on axis %d, a block of %s is smaller than its ghosts",
                                d, shg_sharding_text(&p.inner).chars);
            inner.shape[d] += cropped_size(part, &a);
        }
        inner.partitions[d] =
            shg_partition_by(p.world, shg_partition_axes(inner.partitions[d]), cropped_size, &a);
    }
    p.inner = inner;
    return strip(&p, ghosted, false);
}
