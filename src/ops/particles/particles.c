/* Painting and reading: checks and places the operands, and puts halos round the ops of cic.h. */
#include <inttypes.h>

#include "ops/particles/cic.h"

/* Checks the positions, and returns their number of axes, or 0. */
static int axes_of(const char *name, shg_ctx *ctx, const shg_value *positions) {
    const shg_sharding *sharding = &positions->sharding;
    int64_t axes = sharding->ndim ? sharding->shape[sharding->ndim - 1] : 0;
    if (axes >= 1 && axes <= SHG_CIC_AXES && !shg_is_complex(positions->dtype)) return (int)axes;
    shg_fail(ctx, SHG_ERR_ARGUMENT,
             "%s: the positions are %s %s; they must be real, with a last axis of size 1, 2 or 3",
             name, shg_dtype_name(positions->dtype),
             shg_shape_text(sharding->ndim, sharding->shape).chars);
    return 0;
}

static bool check_grid(const char *name, shg_ctx *ctx, const shg_sharding *grid, int axes,
                       int extra) {
    if (grid->ndim >= axes && grid->ndim <= axes + extra && shg_product(grid->shape, axes) > 0)
        return true;
    shg_fail(ctx, SHG_ERR_ARGUMENT,
             "%s: the grid is %s, but positions with %d coordinates need %d axes, none empty%s",
             name, shg_shape_text(grid->ndim, grid->shape).chars, axes, axes,
             extra ? ", and then at most one of channels" : "");
    return false;
}

/* The real type that the positions and another operand, which may be null, are worked in. */
static bool common_type(const char *name, shg_ctx *ctx, const shg_value *positions,
                        const shg_value *other, shg_dtype *dtype) {
    *dtype = shg_float_dtype(shg_promote(positions->dtype, other ? other->dtype : SHG_BOOL));
    if (shg_is_real(*dtype)) return true;
    shg_fail(ctx, SHG_ERR_ARGUMENT, "%s: %s values are not real; give their parts as two channels",
             name, shg_dtype_name(*dtype));
    return false;
}

/* Gives the positions a particles' axis if they lack one, and spreads them over each mesh axis that
 * splits the grid, along the matching axis if they are shaped like a lattice. */
static shg_tensor place_positions(shg_tensor positions, shg_dtype dtype, const shg_sharding *grid) {
    shg_ctx *ctx = positions.ctx;
    if (shg_shape(positions).count == 1) positions = shg_unsqueeze(positions, 0);
    const shg_value *value = shg_get(positions, "particles");
    if (!value) return shg_poison(ctx);
    shg_sharding sharding = value->sharding;
    int last = sharding.ndim - 1;
    sharding.partial = 0;
    shg_sharding_move_partition(&ctx->world, &sharding, last, (1U << last) - 1);
    for (int d = 0; d < grid->ndim; d++) {
        shg_axes missing =
            shg_partition_axes(grid->partitions[d]) & ~shg_sharding_sharded(&sharding);
        if (!missing) continue;
        int dim = last == grid->ndim - 1 ? d : 0;
        shg_axes axes = missing | shg_partition_axes(sharding.partitions[dim]);
        bool alike = axes == grid->partitions[d]->axes && sharding.shape[dim] == grid->shape[d];
        sharding.partitions[dim] =
            alike ? grid->partitions[d]
                  : shg_partition_even(&ctx->world, axes, sharding.shape[dim], 1);
    }
    return shg_to_sharding(shg_to_dtype(positions, dtype), &sharding);
}

typedef struct {
    shg_dims low, high;
    shg_pad_opts opts;
} ghosts;

static ghosts ghosts_of(const shg_sharding *grid, int64_t reach) {
    ghosts g = {.low = {.count = grid->ndim}, .high = {.count = grid->ndim}};
    g.opts.size = sizeof g.opts;
    for (int d = 0; d < grid->ndim; d++) {
        if (!grid->partitions[d]) continue;
        g.low.at[d] = reach;
        g.high.at[d] = reach + 1;
        g.opts.edges[d] = SHG_EDGE_PERIODIC;
    }
    return g;
}

/* Checks that the mass broadcasts to the particles, and gives its shape there, with channels. */
static bool mass_shape(shg_ctx *ctx, const shg_sharding *mass, const shg_sharding *positions,
                       shg_dims *shape) {
    int last = positions->ndim - 1;
    bool channels = mass->ndim == positions->ndim, fits = mass->ndim <= positions->ndim;
    *shape = shg_sharding_shape(positions);
    shape->at[last] = channels ? mass->shape[last] : 1;
    for (int d = last - 1, own = mass->ndim - 1 - channels; fits && own >= 0; d--, own--)
        fits = mass->shape[own] == 1 || mass->shape[own] == shape->at[d];
    if (!fits)
        shg_fail(ctx, SHG_ERR_ARGUMENT,
                 "cic_paint: a mass of shape %s does not broadcast to the particles' %s",
                 shg_shape_text(mass->ndim, mass->shape).chars,
                 shg_shape_text(last, positions->shape).chars);
    return fits;
}

/* The mass as (particles..., channels). It is stretched in place, so no rank holds it all. */
static shg_tensor place_mass(shg_tensor mass, bool channels, shg_tensor positions,
                             int64_t channel_count) {
    const shg_value *value = shg_get(positions, "cic_paint");
    if (!value || shg_is_none(mass)) return mass;
    shg_sharding sharding = value->sharding;
    shg_dtype dtype = value->dtype;
    sharding.shape[sharding.ndim - 1] = channel_count;
    mass = shg_to_dtype(channels ? mass : shg_unsqueeze(mass, -1), dtype);
    return shg_to_sharding(shg_expand(mass, shg_sharding_shape(&sharding)), &sharding);
}

static shg_tensor paint(shg_tensor positions, shg_tensor mass, const shg_sharding *grid) {
    shg_ctx *ctx = positions.ctx;
    shg_cic_plan plan = shg_plan_cic("cic_paint", positions, grid);
    shg_sharding ghosted = shg_ghosted_sharding(&ctx->world, grid, plan.reach);
    shg_tensor painted = shg_paint_ghosted(positions, mass, &ghosted, plan);
    if (!shg_sharding_sharded(grid)) return painted;
    ghosts g = ghosts_of(grid, plan.reach);
    return shg_fold(painted, shg_constant(ctx, SHG_BOOL, grid, 0), g.low, g.high, &g.opts);
}

shg_tensor shg_cic_paint(shg_tensor positions, shg_tensor mass, shg_dims grid,
                         const shg_layout *layout) {
    const char *name = "cic_paint";
    shg_ctx *ctx = positions.ctx ? positions.ctx : mass.ctx;
    const shg_value *at = shg_get(positions, name), *weights = shg_get(mass, name);
    if (shg_failed(ctx)) return shg_poison(ctx);
    if (!at) return shg_fail(ctx, SHG_ERR_ARGUMENT, "%s: the positions are SHG_NONE", name);
    if (!shg_check_context(ctx, name, "mass", mass.ctx)) return shg_poison(ctx);
    int axes = axes_of(name, ctx, at);
    shg_sharding wanted;
    shg_dtype dtype = SHG_F32;
    shg_dims shape = SHG_DIMS(1);
    if (!axes || !shg_place(ctx, name, grid, layout, &wanted) ||
        !check_grid(name, ctx, &wanted, axes, 0) || !common_type(name, ctx, at, weights, &dtype) ||
        (weights && !mass_shape(ctx, &weights->sharding, &at->sharding, &shape)))
        return shg_poison(ctx);
    bool channels = weights && weights->sharding.ndim == at->sharding.ndim;
    shg_sharding_insert_dim(&wanted, axes, shape.at[shape.count - 1]);
    shg_sharding cells = wanted;
    cells.partial = 0;

    shg_scope_begin(ctx);
    positions = place_positions(positions, dtype, &cells);
    mass = place_mass(mass, channels, positions, cells.shape[axes]);
    shg_tensor field = shg_to_sharding(paint(positions, mass, &cells), &wanted);
    return shg_scope_end(ctx, channels ? field : shg_squeeze(field, -1));
}

shg_tensor shg_cic_read(shg_tensor field, shg_tensor positions) {
    const char *name = "cic_read";
    shg_ctx *ctx = field.ctx ? field.ctx : positions.ctx;
    const shg_value *cells = shg_get(field, name), *at = shg_get(positions, name);
    if (shg_failed(ctx)) return shg_poison(ctx);
    if (!cells || !at)
        return shg_fail(ctx, SHG_ERR_ARGUMENT, "%s: it needs both a field and positions", name);
    if (!shg_check_context(ctx, name, "tensor of positions", positions.ctx)) return shg_poison(ctx);
    int axes = axes_of(name, ctx, at);
    shg_sharding grid = cells->sharding;
    shg_dtype dtype = SHG_F32;
    if (!axes || !check_grid(name, ctx, &grid, axes, 1) ||
        !common_type(name, ctx, at, cells, &dtype))
        return shg_poison(ctx);
    bool channels = grid.ndim > axes, single = at->sharding.ndim == 1;
    if (!channels) shg_sharding_insert_dim(&grid, axes, 1);
    shg_sharding_move_partition(&ctx->world, &grid, axes, (1U << axes) - 1);
    grid.partial = 0;

    shg_scope_begin(ctx);
    positions = place_positions(positions, dtype, &grid);
    shg_cic_plan plan = shg_plan_cic(name, positions, &grid);
    field =
        shg_to_sharding(shg_to_dtype(channels ? field : shg_unsqueeze(field, -1), dtype), &grid);
    ghosts g = ghosts_of(&grid, plan.reach);
    if (shg_sharding_sharded(&grid)) field = shg_halo(field, g.low, g.high, &g.opts);
    shg_tensor values = shg_read_ghosted(positions, field, plan);
    if (!channels) values = shg_squeeze(values, -1);
    return shg_scope_end(ctx, single ? shg_squeeze(values, 0) : values);
}
