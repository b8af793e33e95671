/* Pooling and interpolation. */
#include <inttypes.h>

#include "ops/real.h"
#include "ops/stencil/taps.h"

/* The last axis is the slowest to work on, so it goes when the tensor is smallest. A maximum takes
 * it first all the same, which gives a tie to the first cell in row-major order. */
static bool goes_early(const shg_tap_plan *plan) {
    return !plan->greatest && plan->outputs < plan->taps.inputs;
}

/* Where windows overlap much, a pass for each axis reads fewer cells than one over them all. */
static bool shares_a_pass(const shg_tap_plan *plan) {
    return plan->greatest && plan->taps.count <= 2 * plan->taps.step;
}

static shg_tensor apply_and_free(shg_tensor x, const shg_tap_plan *plans, int count,
                                 shg_tensor original) {
    shg_tensor y = shg_apply_taps(x, plans, count);
    if (x.slot != original.slot) shg_release(x);
    return y;
}

static shg_tensor apply_plans(shg_tensor x, const shg_tap_plan *plans, int count) {
    shg_tensor y = x;
    for (int i = 0; i < count; i++)
        if (goes_early(&plans[i])) y = apply_and_free(y, &plans[i], 1, x);
    for (int i = count - 1; i >= 0; i--) {
        int axes = 1;
        for (; i > 0 && axes < SHG_PICK_AXES && shares_a_pass(&plans[i]) &&
               shares_a_pass(&plans[i - 1]) && plans[i - 1].taps.dim + 1 == plans[i].taps.dim;
             i--)
            axes++;
        if (!goes_early(&plans[i])) y = apply_and_free(y, &plans[i], axes, x);
    }
    return count > 0 ? y : shg_identity(x);
}

static bool check_axes(shg_ctx *ctx, const char *name, int64_t count) {
    if (count < 1 || count > SHG_MAX_DIMS)
        shg_fail(ctx, SHG_ERR_ARGUMENT, "%s: %" PRId64 " sizes were given; give one for each axis",
                 name, count);
    return !shg_failed(ctx);
}

static bool plan_pool(shg_ctx *ctx, const char *name, const shg_sharding *sharding, int dim,
                      shg_slide slide, shg_tap_plan *plan) {
    int64_t size = sharding->shape[dim];
    if (slide.extent < 1 || slide.stride < 1 || slide.extent > SHG_MAX_ELEMENTS ||
        slide.stride > SHG_MAX_ELEMENTS || slide.pad < 0 || slide.pad > slide.extent / 2)
        shg_fail(ctx, SHG_ERR_ARGUMENT,
                 "%s: axis %d has window %" PRId64 ", stride %" PRId64 " and padding %" PRId64
                 "; the first two must be positive, and padding from 0 to half the window",
                 name, dim, slide.extent, slide.stride, slide.pad);
    else if (size == 0 || size + 2 * slide.pad < slide.extent)
        shg_fail(ctx, SHG_ERR_ARGUMENT,
                 "%s: a window of %" PRId64 " does not fit axis %d, of size %" PRId64
                 " with padding %" PRId64,
                 name, slide.extent, dim, size, slide.pad);
    if (shg_failed(ctx)) return false;
    plan->outputs = (size + 2 * slide.pad - slide.extent) / slide.stride + 1;
    plan->partition =
        shg_slide_partition(&ctx->world, sharding->partitions[dim], size, slide, plan->outputs);
    plan->taps = (shg_taps){.step = slide.stride,
                            .shift = -slide.pad,
                            .divisor = 1,
                            .count = slide.extent,
                            .inputs = size,
                            .scale = 1.0 / (double)slide.extent,
                            .dim = dim};
    return true;
}

static shg_dims for_each_axis(shg_dims given, shg_dims defaults) {
    if (given.count == 0) return defaults;
    if (given.count != 1) return given;
    while (given.count < defaults.count) given.at[given.count++] = given.at[0];
    return given;
}

static shg_tensor pool(shg_tensor x, shg_dims window, const shg_pool_opts *given, bool greatest) {
    const char *name = greatest ? "max_pool" : "avg_pool";
    shg_ctx *ctx = x.ctx;
    shg_pool_opts opts;
    if (shg_failed(ctx) || !shg_read_opts(ctx, name, given, &opts, sizeof opts) ||
        !check_axes(ctx, name, window.count))
        return shg_poison(ctx);
    opts.stride = for_each_axis(opts.stride, window);
    opts.padding = for_each_axis(opts.padding, (shg_dims){window.count, {0}});
    if (opts.stride.count != window.count || opts.padding.count != window.count)
        return shg_fail(ctx, SHG_ERR_ARGUMENT,
                        "%s: the window has %" PRId64 " axes, but the stride has %" PRId64
                        " and the padding %" PRId64,
                        name, window.count, opts.stride.count, opts.padding.count);
    shg_scope_begin(ctx);
    shg_sharding sharding;
    x = shg_real_input(x, name, window.count, &sharding);
    shg_tap_plan plans[SHG_MAX_DIMS] = {0};
    int count = 0;
    for (int i = 0; i < window.count && !shg_failed(ctx); i++) {
        shg_slide slide = {window.at[i], opts.stride.at[i], opts.padding.at[i]};
        plans[count].greatest = greatest;
        if (plan_pool(ctx, name, &sharding, sharding.ndim - (int)window.count + i, slide,
                      &plans[count]))
            count += slide.extent > 1 || slide.stride > 1;
    }
    return shg_scope_end(ctx, apply_plans(x, plans, count));
}

shg_tensor shg_avg_pool(shg_tensor x, shg_dims window, const shg_pool_opts *opts) {
    return pool(x, window, opts, false);
}

shg_tensor shg_max_pool(shg_tensor x, shg_dims window, const shg_pool_opts *opts) {
    return pool(x, window, opts, true);
}

static shg_taps interpolation_taps(shg_interpolation mode, int64_t inputs, int64_t outputs) {
    if (mode == SHG_NEAREST)
        return (shg_taps){.step = inputs, .divisor = outputs, .count = 1, .scale = 1};
    shg_taps taps = {.divisor = 1, .count = 2, .kind = SHG_TAPS_LINEAR};
    if (mode == SHG_LINEAR) {
        taps.step = 2 * inputs;
        taps.shift = inputs - outputs;
        taps.divisor = 2 * outputs;
    } else if (outputs > 1) {
        taps.step = inputs - 1;
        taps.divisor = outputs - 1;
    }
    return taps;
}

typedef struct {
    const shg_partition *partition;
    int64_t inputs, outputs;
} scaled_partition;

static int64_t scaled_part(int part, const void *arg) {
    const scaled_partition *s = arg;
    return shg_ceil_div(s->partition->offsets[part + 1] * s->outputs, s->inputs) -
           shg_ceil_div(s->partition->offsets[part] * s->outputs, s->inputs);
}

static bool plan_interpolation(shg_ctx *ctx, const shg_sharding *sharding, int dim, int64_t outputs,
                               shg_interpolation mode, shg_tap_plan *plan) {
    int64_t inputs = sharding->shape[dim];
    if (inputs < 1 || outputs < 1 || outputs > INT64_MAX / 8 / inputs) {
        shg_fail(ctx, SHG_ERR_ARGUMENT,
                 "interpolate: axis %d cannot go from size %" PRId64 " to %" PRId64
                 "; both must be positive, with a product under 2^60",
                 dim, inputs, outputs);
        return false;
    }
    *plan = (shg_tap_plan){.taps = interpolation_taps(mode, inputs, outputs), .outputs = outputs};
    plan->taps.inputs = inputs;
    plan->taps.dim = dim;
    plan->partition =
        shg_partition_by(&ctx->world, shg_partition_axes(sharding->partitions[dim]), scaled_part,
                         &(scaled_partition){sharding->partitions[dim], inputs, outputs});
    return true;
}

shg_tensor shg_interpolate(shg_tensor x, shg_dims sizes, shg_interpolation mode) {
    shg_ctx *ctx = x.ctx;
    if (shg_failed(ctx) || !check_axes(ctx, "interpolate", sizes.count)) return shg_poison(ctx);
    if ((unsigned)mode > SHG_LINEAR_CORNERS)
        return shg_fail(ctx, SHG_ERR_ARGUMENT, "interpolate: there is no mode %d", (int)mode);
    shg_scope_begin(ctx);
    shg_sharding sharding;
    x = shg_real_input(x, "interpolate", sizes.count, &sharding);
    shg_tap_plan plans[SHG_MAX_DIMS] = {0};
    int count = 0;
    for (int i = 0; i < sizes.count && !shg_failed(ctx); i++) {
        int dim = sharding.ndim - (int)sizes.count + i;
        if (plan_interpolation(ctx, &sharding, dim, sizes.at[i], mode, &plans[count]))
            count += sizes.at[i] != sharding.shape[dim];
    }
    return shg_scope_end(ctx, apply_plans(x, plans, count));
}
