/* Group, layer and batch norm: their arguments, and the running statistics. */
#include <inttypes.h>
#include <math.h>

#include "ops/norm/lines.h"
#include "ops/norm/normalize.h"
#include "ops/real.h"

static const double default_eps = 1e-5, default_momentum = 0.1;

static double checked_eps(shg_ctx *ctx, const char *name, double eps) {
    if (!(eps >= 0 && isfinite(eps)))
        shg_fail(ctx, SHG_ERR_ARGUMENT, "%s: eps is %g, but must be positive", name, eps);
    return shg_option_or(eps, default_eps);
}

/* The axes from `first` on. */
static unsigned dims_from(int first, const shg_sharding *x) {
    return ((1U << x->ndim) - 1) >> first << first;
}

/* The axes of x that its weight and bias have. */
typedef struct {
    const char *op;
    const shg_sharding *x;
    shg_dims dims;
} parameter_axes;

/* Checks a weight, a bias or a running statistic, and makes it broadcast to x. */
static shg_tensor parameter(shg_tensor p, const char *role, parameter_axes axes) {
    if (shg_is_none(p)) return p;
    const shg_sharding *x = axes.x;
    shg_dims dims = axes.dims;
    shg_sharding listed = shg_sharding_replicated((int)dims.count, x->shape), given;
    shg_dims order = SHG_NO_DIMS, shape = SHG_NO_DIMS;
    bool sorted = true;
    for (int d = 0; d < x->ndim; d++) {
        int at = 0;
        while (at < dims.count && dims.at[at] != d) at++;
        if (at < dims.count) {
            listed.shape[at] = x->shape[d];
            sorted &= at == order.count;
            order.at[order.count++] = at;
        }
        if (order.count > 0) shape.at[shape.count++] = at < dims.count ? x->shape[d] : 1;
    }
    p = shg_real_input(p, axes.op, 0, &given);
    if (!shg_same_shape(&given, &listed))
        return shg_fail(p.ctx, SHG_ERR_ARGUMENT, "%s: the %s has shape %s, but input %s needs %s",
                        axes.op, role, shg_shape_text(given.ndim, given.shape).chars,
                        shg_shape_text(x->ndim, x->shape).chars,
                        shg_shape_text(listed.ndim, listed.shape).chars);
    if (!sorted) p = shg_permute(p, order);
    return shape.count == given.ndim ? p : shg_reshape(p, shape);
}

static shg_tensor normalize(shg_tensor x, shg_tensor weight, shg_tensor bias, parameter_axes axes,
                            const shg_norm_plan *plan) {
    weight = parameter(weight, "weight", axes);
    bias = parameter(bias, "bias", axes);
    return shg_normalize(x, shg_moments_of(x, plan), weight, bias, plan);
}

shg_tensor shg_group_norm(shg_tensor x, int64_t groups, shg_tensor weight, shg_tensor bias,
                          const shg_norm_opts *given) {
    static const char name[] = "group_norm";
    shg_ctx *ctx = x.ctx;
    shg_norm_opts opts;
    if (shg_failed(ctx) || !shg_read_opts(ctx, name, given, &opts, sizeof opts))
        return shg_poison(ctx);
    shg_scope_begin(ctx);
    shg_sharding sharding;
    x = shg_real_input(x, name, 2, &sharding);
    if (groups < 1 || sharding.shape[1] % groups != 0)
        return shg_scope_end(ctx,
                             shg_fail(ctx, SHG_ERR_ARGUMENT,
                                      "%s: %" PRId64 " groups do not divide %" PRId64 " channels",
                                      name, groups, sharding.shape[1]));
    shg_norm_plan plan = {.dims = dims_from(groups == 1 ? 1 : 2, &sharding),
                          .run = groups == 1 ? 1 : sharding.shape[1] / groups,
                          .eps = checked_eps(ctx, name, opts.eps)};
    return shg_scope_end(
        ctx, normalize(x, weight, bias, (parameter_axes){name, &sharding, SHG_DIMS(1)}, &plan));
}

/* Over the last `axes` axes, or if that is zero, over `dims`. */
static shg_tensor layer_norm(const char *name, shg_tensor x, int axes, shg_dims dims,
                             shg_tensor weight, shg_tensor bias, const shg_norm_opts *given) {
    shg_ctx *ctx = x.ctx;
    shg_norm_opts opts;
    if (shg_failed(ctx) || !shg_read_opts(ctx, name, given, &opts, sizeof opts))
        return shg_poison(ctx);
    shg_scope_begin(ctx);
    shg_sharding sharding;
    x = shg_real_input(x, name, shg_max_i64(axes, 1), &sharding);
    for (int back = axes; back > 0 && !shg_failed(ctx); back--) dims.at[dims.count++] = -back;
    shg_norm_plan plan = {.eps = checked_eps(ctx, name, opts.eps)};
    if (shg_failed(ctx) || !shg_check_dims(ctx, name, &dims, sharding.ndim, &plan.dims))
        return shg_scope_end(ctx, shg_poison(ctx));
    parameter_axes own = {name, &sharding, dims};
    shg_lines_params line = {.eps = plan.eps, .dim = (int32_t)dims.at[0]};
    if (dims.count > 1 || shg_partition_parts(sharding.partitions[line.dim]) > 1 ||
        sharding.shape[line.dim] > SHG_LAYER_NORM_LENGTH)
        return shg_scope_end(ctx, normalize(x, weight, bias, own, &plan));
    weight = parameter(weight, "weight", own);
    shg_tensor inputs[] = {x, weight, parameter(bias, "bias", own)};
    return shg_scope_end(ctx, shg_apply(&shg_layer_norm_op, inputs, 3, SHG_ATTRS(line)));
}

shg_tensor shg_layer_norm(shg_tensor x, int axes, shg_tensor weight, shg_tensor bias,
                          const shg_norm_opts *opts) {
    if (axes < 1 && !shg_failed(x.ctx))
        return shg_fail(x.ctx, SHG_ERR_ARGUMENT,
                        "layer_norm: the count of axes is %d, but must be positive", axes);
    return layer_norm("layer_norm", x, axes, SHG_NO_DIMS, weight, bias, opts);
}

shg_tensor shg_layer_norm_over(shg_tensor x, shg_dims dims, shg_tensor weight, shg_tensor bias,
                               const shg_norm_opts *opts) {
    if (dims.count == 0 && !shg_failed(x.ctx))
        return shg_fail(x.ctx, SHG_ERR_ARGUMENT, "layer_norm_over: name at least one axis");
    return layer_norm("layer_norm_over", x, 0, dims, weight, bias, opts);
}

/* The new value of a running statistic, placed as it is. */
static shg_tensor blend(shg_tensor running, shg_tensor latest, double share, double correction) {
    shg_tensor fresh = shg_mul_scalar(shg_reshape(latest, SHG_DIMS(-1)), share * correction);
    shg_tensor sum = shg_add(shg_mul_scalar(shg_detach(running), 1 - share), fresh);
    const shg_value *value = shg_get(running, "batch_norm");
    return value ? shg_to_sharding(shg_to_dtype(sum, value->dtype), &value->sharding) : sum;
}

static void update_running(const shg_batch_norm_opts *opts, shg_moments batch, int64_t count) {
    shg_ctx *ctx = batch.mean.ctx;
    if (count < 2)
        shg_fail(ctx, SHG_ERR_ARGUMENT,
                 "batch_norm: a running variance needs two values a channel, but the batch has "
                 "%" PRId64 "; to use the running statistics, call shg_eval_begin()",
                 count);
    if (shg_failed(ctx) || ctx->tape.recomputing) return;
    double share = shg_option_or(opts->momentum, default_momentum);
    shg_tensor mean = blend(opts->running_mean, batch.mean, share, 1);
    shg_tensor variance =
        blend(opts->running_var, batch.variance, share, (double)count / (double)(count - 1));
    /* So that a failure on one rank does not leave the ranks with different statistics. */
    if (shg_failed(ctx) || !shg_agree(&ctx->world)) return;
    shg_copy(opts->running_mean, mean);
    shg_copy(opts->running_var, variance);
}

static shg_moments running_moments(const shg_batch_norm_opts *opts, parameter_axes channels,
                                   const shg_norm_plan *plan) {
    shg_tensor mean = parameter(shg_detach(opts->running_mean), "running mean", channels);
    shg_tensor variance = parameter(shg_detach(opts->running_var), "running variance", channels);
    return shg_moments_from(mean, variance, plan);
}

static bool check_batch_opts(shg_ctx *ctx, const shg_batch_norm_opts *opts) {
    if (shg_is_none(opts->running_mean) != shg_is_none(opts->running_var))
        shg_fail(ctx, SHG_ERR_ARGUMENT, "batch_norm: give both running statistics, or neither");
    if (!(opts->momentum >= 0 && opts->momentum <= 1))
        shg_fail(ctx, SHG_ERR_ARGUMENT, "batch_norm: momentum is %g, but must be from 0 to 1",
                 opts->momentum);
    return !shg_failed(ctx);
}

shg_tensor shg_batch_norm(shg_tensor x, shg_tensor weight, shg_tensor bias,
                          const shg_batch_norm_opts *given) {
    static const char name[] = "batch_norm";
    shg_ctx *ctx = x.ctx;
    shg_batch_norm_opts opts;
    if (shg_failed(ctx) || !shg_read_opts(ctx, name, given, &opts, sizeof opts) ||
        !check_batch_opts(ctx, &opts))
        return shg_poison(ctx);
    shg_scope_begin(ctx);
    shg_sharding sharding;
    x = shg_real_input(x, name, 2, &sharding);
    parameter_axes channels = {name, &sharding, SHG_DIMS(1)};
    weight = parameter(weight, "weight", channels);
    bias = parameter(bias, "bias", channels);
    bool running = !shg_is_none(opts.running_mean);
    shg_norm_plan plan = {.dims = 1 | dims_from(2, &sharding),
                          .eps = checked_eps(ctx, name, opts.eps),
                          .fixed = running && ctx->tape.evaluating > 0};
    if (running && !plan.fixed) {
        /* This only checks them. The scope lets go of their memory before it is written. */
        shg_scope_begin(ctx);
        running_moments(&opts, channels, &plan);
        shg_scope_end(ctx, SHG_NONE);
    }
    shg_moments moments =
        plan.fixed ? running_moments(&opts, channels, &plan) : shg_moments_of(x, &plan);
    shg_tensor y = shg_normalize(x, moments, weight, bias, &plan);
    if (running && !plan.fixed) update_running(&opts, moments, shg_norm_population(x, &plan));
    return shg_scope_end(ctx, shg_failed(ctx) ? shg_poison(ctx) : y);
}
