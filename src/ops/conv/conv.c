/* The public convolutions: their shape rules, and the receptive fields around the local op. */
#include "ops/conv/conv.h"

#include <inttypes.h>
#include <stdarg.h>

/* A call's arguments, with an entry in each list for each grid axis once they are checked. */
typedef struct {
    shg_ctx *ctx;
    const char *name;
    bool transposed;
    const shg_value *x, *w, *bias;
    shg_conv_opts opts;
} request;

SHG_PRINTF(2) static bool refuse(const request *r, const char *format, ...) {
    shg_text cause;
    va_list args;
    va_start(args, format);
    vsnprintf(cause.chars, sizeof cause.chars, format, args);
    va_end(args);
    shg_fail(r->ctx, SHG_ERR_ARGUMENT, "%s: %s; the input is %s %s and the weight is %s %s",
             r->name, cause.chars, shg_dtype_name(r->x->dtype),
             shg_sharding_text(&r->x->sharding).chars, shg_dtype_name(r->w->dtype),
             shg_sharding_text(&r->w->sharding).chars);
    return false;
}

static bool complete_list(const request *r, const char *name, shg_dims *list, int64_t least) {
    int axes = r->x->sharding.ndim - 2;
    if (list->count != 0 && list->count != 1 && list->count != axes)
        return refuse(r, "%s has %" PRId64 " values, but takes one, or one for each grid axis",
                      name, list->count);
    for (int a = 0; a < axes; a++) {
        list->at[a] = list->count == 0 ? least : list->at[list->count == 1 ? 0 : a];
        if (list->at[a] < least || list->at[a] > INT32_MAX)
            return refuse(r, "%s is %" PRId64 ", but must be from %" PRId64 " to 2^31 - 1", name,
                          list->at[a], least);
    }
    return true;
}

static bool check_options(request *r) {
    shg_conv_opts *o = &r->opts;
    if (o->same && (o->padding.count || o->padding_high.count || o->output_padding.count))
        return refuse(r, "`same` sets the padding itself, so give no other");
    if (!r->transposed && o->output_padding.count)
        return refuse(r, "only a transposed convolution takes output_padding");
    if (o->groups < 0) return refuse(r, "groups is negative");
    for (int a = 0; a < r->x->sharding.ndim - 2; a++)
        if ((unsigned)o->edges[a] >= SHG_EDGE_NONE)
            return refuse(r, "an edge must be constant, periodic, replicate or reflect");
    if (o->groups == 0) o->groups = 1;
    if (o->padding_high.count == 0) o->padding_high = o->padding;
    return complete_list(r, "stride", &o->stride, 1) &&
           complete_list(r, "dilation", &o->dilation, 1) &&
           complete_list(r, "padding", &o->padding, 0) &&
           complete_list(r, "padding_high", &o->padding_high, 0) &&
           complete_list(r, "output_padding", &o->output_padding, 0);
}

static bool check_channels(const request *r, int64_t *outputs) {
    const int64_t *w = r->w->sharding.shape;
    int64_t groups = r->opts.groups;
    if (groups > shg_max_i64(w[0], 1) || w[0] % groups != 0)
        return refuse(r, "the weight's first axis does not divide into %" PRId64 " groups", groups);
    int64_t inputs = r->transposed ? w[0] : w[1] * groups;
    *outputs = r->transposed ? w[1] * groups : w[0];
    if (r->x->sharding.shape[1] != inputs)
        return refuse(r, "the weight takes %" PRId64 " input channels, not %" PRId64, inputs,
                      r->x->sharding.shape[1]);
    const shg_sharding *bias = r->bias ? &r->bias->sharding : NULL;
    if (bias && (bias->ndim != 1 || bias->shape[0] != *outputs))
        return refuse(r, "the bias is %s, but there are %" PRId64 " output channels",
                      shg_shape_text(bias->ndim, bias->shape).chars, *outputs);
    return true;
}

/* Finds how the kernel slides on tensor axis `d`, and the result's size there. */
static bool plan_axis(const request *r, int d, shg_slide *slide, int64_t *size) {
    const shg_conv_opts *o = &r->opts;
    int64_t n = r->x->sharding.shape[d], taps = r->w->sharding.shape[d];
    int64_t stride = o->stride.at[d - 2], dilation = o->dilation.at[d - 2];
    int64_t low = o->padding.at[d - 2], high = o->padding_high.at[d - 2];
    int64_t extra = o->output_padding.at[d - 2];
    if (n == 0 || taps == 0) return refuse(r, "axis %d is empty", d);
    if (taps > SHG_MAX_ELEMENTS / dilation || (r->transposed && n > SHG_MAX_ELEMENTS / stride))
        return refuse(r, "the stride or dilation on axis %d is too large", d);
    if (extra >= shg_max_i64(stride, dilation))
        return refuse(r, "output_padding on axis %d must be below the stride or the dilation", d);
    int64_t extent = dilation * (taps - 1) + 1;
    if (o->same) {
        *size = r->transposed ? n * stride : shg_ceil_div(n, stride);
        low = shg_max_i64(0, extent - 1 - ((r->transposed ? *size : n) - 1) % stride) / 2;
    } else if (r->transposed) {
        *size = (n - 1) * stride + extent - low - high + extra;
        if (*size < 1) return refuse(r, "the padding leaves no outputs on axis %d", d);
    } else {
        if (n + low + high < extent)
            return refuse(r,
                          "the kernel spans %" PRId64 " cells on axis %d, which has %" PRId64
                          " with its padding",
                          extent, d, n + low + high);
        *size = (n + low + high - extent) / stride + 1;
    }
    *slide = (shg_slide){extent, stride, low};
    return true;
}

static bool make_plan(request *r, shg_conv_plan *plan) {
    const shg_sharding *x = &r->x->sharding, *w = &r->w->sharding;
    if (x->ndim < 3 || x->ndim > 2 + SHG_CONV_AXES)
        return refuse(r, "the input must be (batch, channels, grid...), with 1 to 3 grid axes");
    if (w->ndim != x->ndim) return refuse(r, "the weight must have as many axes as the input");
    shg_dtype dtype = shg_promote(r->x->dtype, r->w->dtype);
    plan->dtype = shg_float_dtype(r->bias ? shg_promote(dtype, r->bias->dtype) : dtype);
    if (!shg_is_real(plan->dtype)) return refuse(r, "it takes real tensors");
    int64_t shape[SHG_MAX_DIMS] = {x->shape[0]};
    if (!check_options(r) || !check_channels(r, &shape[1])) return false;
    for (int d = 2; d < x->ndim; d++) {
        if (!plan_axis(r, d, &plan->slides[d], &shape[d])) return false;
        plan->dilation[d - 2] = r->opts.dilation.at[d - 2];
        plan->edges[d - 2] = r->opts.edges[d - 2];
    }
    if (!shg_check_shape(r->ctx, r->name, x->ndim, shape)) return false;
    plan->groups = r->opts.groups;
    plan->source = shg_sharding_replicated(x->ndim, r->transposed ? shape : x->shape);
    plan->shardings[SHG_CONV_Y] =
        shg_sharding_replicated(x->ndim, r->transposed ? x->shape : shape);
    plan->shardings[SHG_CONV_W] = shg_sharding_replicated(w->ndim, w->shape);
    shg_conv_place(&r->ctx->world, plan, x, w, r->transposed);
    const shg_sharding *receptive = &plan->shardings[SHG_CONV_X];
    return !shg_failed(r->ctx) &&
           shg_check_shape(r->ctx, r->name, receptive->ndim, receptive->shape);
}

static shg_tensor forward(const shg_conv_plan *plan, shg_tensor x, shg_tensor weight,
                          shg_tensor bias, bool gelu) {
    shg_stencil stencil = shg_conv_stencil(plan);
    if (!plan->overlaps)
        x = shg_fetch_receptive_fields(x, &stencil, &plan->source, &plan->shardings[SHG_CONV_Y],
                                       SHG_ORDER_ANY);
    shg_tensor tensors[] = {[SHG_CONV_X] = x, [SHG_CONV_W] = weight};
    bool fused = gelu && !shg_conv_partial(plan, SHG_CONV_FORWARD);
    shg_tensor y = shg_conv_apply(plan, SHG_CONV_FORWARD, tensors, bias, fused);
    return gelu && !fused ? shg_gelu(y) : y;
}

/* A kernel of one tap on whole channels is shg_pointwise(), which fuses with its neighbours if its
 * weight stays in cache. */
static bool is_pointwise(const shg_conv_plan *plan) {
    const shg_sharding *y = &plan->shardings[SHG_CONV_Y], *w = &plan->shardings[SHG_CONV_W];
    for (int d = 2; d < y->ndim; d++)
        if (w->shape[d] != 1 || plan->slides[d].stride != 1 || y->shape[d] != plan->source.shape[d])
            return false;
    return plan->groups == 1 && !shg_sharding_sharded(w) &&
           w->shape[0] * w->shape[1] <= SHG_RESIDENT_MATRIX;
}

static shg_tensor pointwise(const shg_conv_plan *plan, shg_tensor x, shg_tensor weight,
                            shg_tensor bias, bool gelu) {
    const int64_t *shape = plan->shardings[SHG_CONV_W].shape;
    shg_tensor y = shg_pointwise(shg_to_dtype(x, plan->dtype),
                                 shg_reshape(weight, SHG_DIMS(shape[0], shape[1])), bias);
    return gelu ? shg_gelu(y) : y;
}

/* Where receptive fields overlap, the bias and GELU must wait until they are folded. */
static shg_tensor transposed(const shg_conv_plan *plan, shg_tensor y, shg_tensor weight,
                             shg_tensor bias, bool gelu) {
    shg_stencil stencil = shg_conv_stencil(plan);
    shg_tensor tensors[] = {[SHG_CONV_Y] = y, [SHG_CONV_W] = weight}, x;
    shg_sharding source = plan->source;
    source.partial = shg_conv_partial(plan, SHG_CONV_BACKWARD_DATA);
    if (shg_reads_own_block(&stencil, &source, &plan->shardings[SHG_CONV_Y])) {
        if (!source.partial)
            return shg_conv_apply(plan, SHG_CONV_BACKWARD_DATA, tensors, bias, gelu);
        x = shg_conv_apply(plan, SHG_CONV_BACKWARD_DATA, tensors, bias, false);
    } else {
        x = shg_conv_apply(plan, SHG_CONV_BACKWARD_DATA, tensors, SHG_NONE, false);
        if (!plan->overlaps)
            x = shg_fold_receptive_fields(x, &stencil, &source, &plan->shardings[SHG_CONV_Y],
                                          SHG_ORDER_ANY);
        if (!shg_is_none(bias)) {
            shg_sharding channels = shg_sharding_replicated(1, &source.shape[1]);
            channels.partitions[0] = source.partitions[1];
            shg_dims shape = {source.ndim - 1, {source.shape[1], 1, 1, 1}};
            x = shg_add(x, shg_reshape(shg_to_sharding(bias, &channels), shape));
        }
    }
    return gelu ? shg_gelu(x) : x;
}

static shg_tensor convolve(request r, shg_tensor x, shg_tensor weight, shg_tensor bias,
                           const shg_conv_opts *opts) {
    shg_ctx *ctx = r.ctx = x.ctx ? x.ctx : weight.ctx;
    if (shg_is_none(x) || shg_is_none(weight))
        return shg_fail(ctx, SHG_ERR_ARGUMENT, "%s: it takes an input and a weight", r.name);
    r.x = shg_operand(ctx, r.name, "input", x);
    r.w = shg_operand(ctx, r.name, "weight", weight);
    r.bias = shg_is_none(bias) ? NULL : shg_operand(ctx, r.name, "bias", bias);
    shg_conv_plan plan = {0};
    if (shg_failed(ctx) || !shg_read_opts(ctx, r.name, opts, &r.opts, sizeof r.opts) ||
        !make_plan(&r, &plan))
        return shg_poison(ctx);
    plan.overlaps = shg_conv_should_overlap(&ctx->world, &plan);
    /* GELU may become an op of its own, and ranks that differ in it should hear of this call. */
    shg_note_name(&ctx->world, r.name);
    shg_note_call(&ctx->world, r.opts.gelu != 0);
    shg_scope_begin(ctx);
    return shg_scope_end(ctx,
                         (r.transposed          ? transposed
                          : is_pointwise(&plan) ? pointwise
                                                : forward)(&plan, x, weight, bias, r.opts.gelu));
}

shg_tensor shg_conv(shg_tensor x, shg_tensor weight, shg_tensor bias, const shg_conv_opts *opts) {
    return convolve((request){.name = "conv"}, x, weight, bias, opts);
}

shg_tensor shg_conv_transpose(shg_tensor x, shg_tensor weight, shg_tensor bias,
                              const shg_conv_opts *opts) {
    return convolve((request){.name = "conv_transpose", .transposed = true}, x, weight, bias, opts);
}
