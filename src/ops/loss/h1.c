/* The relative H1 loss. Differences cost a halo of one cell on each sharded axis. */
#include <math.h>

#include "ops/loss/norms.h"
#include "ops/real.h"
#include "ops/stencil/taps.h"

static const char name[] = "relative_h1";

static shg_tensor derivative(shg_tensor u, int dim, const shg_h1_opts *opts) {
    const shg_value *value = shg_get(u, name);
    if (!value) return shg_poison(u.ctx);
    int64_t size = value->sharding.shape[dim];
    double spacing = opts->spacing[dim - 2];
    bool periodic = opts->periodic[dim - 2];
    shg_taps taps = {.step = 1,
                     .shift = -1,
                     .divisor = 1,
                     .count = 3,
                     .inputs = size,
                     .scale = spacing == 0 ? (double)size : 1 / spacing,
                     .kind = periodic ? SHG_TAPS_CENTRAL : SHG_TAPS_ONE_SIDED,
                     .dim = dim};
    shg_edge edge = periodic ? SHG_EDGE_PERIODIC : SHG_EDGE_CONSTANT;
    return shg_apply_taps(
        u, &(shg_tap_plan){taps, size, value->sharding.partitions[dim], edge, false}, 1);
}

/* Each sample's norm, of `u` and its derivatives along the grid axes together. */
static shg_tensor norms(shg_tensor u, const shg_h1_opts *opts) {
    shg_tensor terms[SHG_MAX_DIMS] = {u};
    int count = 1;
    shg_scope_begin(u.ctx);
    for (int d = 2; d < shg_shape(u).count; d++) terms[count++] = derivative(u, d, opts);
    return shg_scope_end(u.ctx, shg_sample_norms(terms, count));
}

shg_tensor shg_relative_h1(shg_tensor x, shg_tensor y, const shg_h1_opts *given) {
    shg_ctx *ctx = x.ctx ? x.ctx : y.ctx;
    shg_h1_opts opts;
    if (shg_failed(ctx) || !shg_read_opts(ctx, name, given, &opts, sizeof opts))
        return shg_poison(ctx);
    if (shg_is_none(x) || shg_is_none(y))
        return shg_fail(ctx, SHG_ERR_ARGUMENT, "%s: a tensor is SHG_NONE", name);
    for (int i = 0; i < SHG_MAX_DIMS; i++)
        if (!(opts.spacing[i] >= 0 && isfinite(opts.spacing[i])))
            return shg_fail(ctx, SHG_ERR_ARGUMENT, "%s: spacing %d is %g, but must be positive",
                            name, i, opts.spacing[i]);
    shg_scope_begin(ctx);
    shg_sharding of_x, of_y;
    x = shg_real_input(x, name, 3, &of_x);
    y = shg_real_input(y, name, 3, &of_y);
    if (!shg_same_shape(&of_x, &of_y) || shg_product(of_x.shape, of_x.ndim) == 0)
        shg_fail(ctx, SHG_ERR_ARGUMENT, "%s: the shapes %s and %s must be equal, and not empty",
                 name, shg_shape_text(of_x.ndim, of_x.shape).chars,
                 shg_shape_text(of_y.ndim, of_y.shape).chars);
    shg_tensor difference = shg_sub(x, y), errors = norms(difference, &opts);
    return shg_scope_end(ctx, shg_mean_ratio(errors, norms(y, &opts), shg_dtype_of(difference)));
}
