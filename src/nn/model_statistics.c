/* The means and deviations that a model standardises with. */
#include <math.h>

#include "nn/model.h"

/* The least deviation of a change between frames, in deviations of the field. Without it, the
 * rounding errors of a field that stands still would weigh as much as a field that moves. */
static const double LEAST_CHANGE = 1e-4;

enum { COUNT, MEAN, SQUARES, MOMENTS };

static shg_tensor moment(const shg_scale *scale, int which) {
    return shg_slice(scale->moments, 0, which, which + 1, 1);
}

shg_tensor shg_channels_of(shg_tensor x, int64_t first, int64_t count) {
    return count == shg_size(x, 1) ? x : shg_slice(x, 1, first, first + count, 1);
}

shg_tensor shg_frames_apart(shg_tensor x, int64_t channels) {
    shg_dims joined = shg_shape(x);
    shg_dims apart = {joined.count + 1, {joined.at[0], joined.at[1] / channels, channels}};
    for (int d = 2; d < joined.count; d++) apart.at[d + 1] = joined.at[d];
    return shg_reshape(x, apart);
}

shg_dims shg_axes_from(shg_tensor x, int first) {
    shg_dims axes = SHG_NO_DIMS;
    for (int d = first; d < shg_shape(x).count; d++) axes.at[axes.count++] = d;
    return axes;
}

static shg_scale new_scale(const shg_model *model, const char *mean, const char *deviation,
                           int64_t channels) {
    const shg_model_opts *opts = &model->opts;
    shg_ctx *ctx = model->ctx;
    bool global = opts->normalize == SHG_NORMALIZE_GLOBAL;
    shg_dims shape = {2 + opts->dims, {1, global ? 1 : channels, 1, 1, 1}};
    const shg_layout *layout = NULL;
    if (opts->normalize == SHG_NORMALIZE_POINT) {
        memcpy(shape.at + 2, opts->grid.at, (size_t)opts->dims * sizeof *shape.at);
        layout = shg_split(ctx, (shg_dims){shg_mesh(ctx).count, {2, 2, 2, 2}});
        layout = shg_model_layout(model, layout, shape);
    }
    shg_scope_begin(ctx);
    shg_tensor zeros = shg_zeros(ctx, opts->dtype, global ? SHG_NO_DIMS : shape, layout);
    shg_scale scale = {.mean = shg_buffer_from(model->params, mean, zeros)};
    scale.deviation = shg_buffer_from(model->params, deviation, shg_full_like(zeros, 1));
    shape.at[0] = MOMENTS;
    scale.moments = shg_keep(shg_zeros(ctx, SHG_F64, shape, layout));
    shg_scope_end(ctx, SHG_NONE);
    return scale;
}

void shg_model_add_scales(shg_model *model) {
    const shg_model_opts *opts = &model->opts;
    shg_scale *scales = model->scales;
    if (opts->normalize == SHG_NORMALIZE_NONE) model->statistics = SHG_STATISTICS_SET;
    if (opts->normalize == SHG_NORMALIZE_NONE) return;
    scales[SHG_SCALE_INPUT] = new_scale(model, "input.mean", "input.deviation", opts->in_channels);
    scales[SHG_SCALE_OUTPUT] =
        new_scale(model, "output.mean", "output.deviation", opts->out_channels);
    if (opts->static_channels)
        scales[SHG_SCALE_STATIC] =
            new_scale(model, "static.mean", "static.deviation", opts->static_channels);
}

/* Sums (batch, frames, channels, grid...) over what shares statistics, where `known` holds. */
static shg_tensor shared_sum(const shg_model *model, shg_tensor known, shg_tensor x) {
    shg_normalization normalize = model->opts.normalize;
    shg_dims axes = SHG_NO_DIMS;
    for (int d = 0; d < 3 + model->opts.dims; d++)
        if (d < 2 || normalize == SHG_NORMALIZE_GLOBAL ||
            (d > 2 && normalize == SHG_NORMALIZE_CHANNEL))
            axes.at[axes.count++] = d;
    return shg_squeeze(shg_sum_over(shg_where(known, x, shg_scalar_like(x, 0)), axes, true), 0);
}

static shg_tensor per_cell(shg_tensor sum, shg_tensor count) {
    return shg_div(sum, shg_clamp(count, 1, INFINITY));
}

/* Merges a batch's mean and squares with those so far, so that a large offset costs no digits. */
static void accumulate(const shg_model *model, const shg_scale *scale, shg_tensor x,
                       int64_t channels) {
    shg_scope_begin(model->ctx);
    x = shg_frames_apart(shg_cast(x, SHG_F64), channels);
    shg_tensor known = shg_equal(x, x);
    shg_tensor count = shared_sum(model, known, shg_full_like(x, 1));
    shg_tensor mean = per_cell(shared_sum(model, known, x), count);
    shg_tensor squares = shared_sum(model, known, shg_square(shg_sub(x, mean)));

    shg_tensor earlier = moment(scale, COUNT), shift = shg_sub(mean, moment(scale, MEAN));
    shg_tensor move = shg_mul(shift, per_cell(count, shg_add(earlier, count)));
    squares = shg_add(squares, shg_mul(shg_mul(shift, move), earlier));
    const shg_tensor changes[] = {[COUNT] = count, [MEAN] = move, [SQUARES] = squares};
    shg_copy(scale->moments, shg_add(scale->moments, shg_cat(changes, MOMENTS, 0)));
    shg_scope_end(model->ctx, SHG_NONE);
}

static shg_tensor measured_deviation(const shg_scale *scale) {
    return shg_sqrt(per_cell(moment(scale, SQUARES), moment(scale, COUNT)));
}

/* What never varies gets a deviation of 1; or, as a point of a field, a small one. */
static shg_tensor usable_deviation(const shg_scale *scale) {
    shg_tensor deviation = measured_deviation(scale);
    shg_tensor typical = shg_mean_over(deviation, shg_axes_from(deviation, 2), true);
    deviation = shg_maximum(deviation, shg_mul_scalar(typical, 1e-3));
    shg_tensor varies = shg_greater(deviation, shg_mul_scalar(shg_abs(moment(scale, MEAN)), 1e-12));
    return shg_where(varies, deviation, shg_scalar_like(deviation, 1));
}

static void publish(const shg_scale *scale, shg_tensor mean, shg_tensor deviation) {
    shg_copy(scale->mean, shg_reshape(mean, shg_shape(scale->mean)));
    shg_copy(scale->deviation, shg_reshape(deviation, shg_shape(scale->deviation)));
}

static void measure(const shg_model *model, const shg_scale *scale, shg_tensor x,
                    int64_t channels) {
    accumulate(model, scale, x, channels);
    publish(scale, moment(scale, MEAN), usable_deviation(scale));
}

/* Training noise is part of the change that the network must give, so it sets a floor too. */
static void measure_change(const shg_model *model, shg_tensor x, shg_tensor y) {
    const shg_scale *in = &model->scales[SHG_SCALE_INPUT], *out = &model->scales[SHG_SCALE_OUTPUT];
    int64_t channels = model->opts.in_channels;
    shg_tensor last =
        shg_channels_of(x, shg_model_frame_channels(&model->opts) - channels, channels);
    shg_tensor before = shg_channels_of(shg_cat((shg_tensor[]){last, y}, 2, 1), 0, shg_size(y, 1));
    accumulate(model, out, shg_sub(y, before), channels);
    shg_tensor least = shg_mul_scalar(usable_deviation(in), fmax(model->opts.noise, LEAST_CHANGE));
    publish(out, moment(out, MEAN), shg_maximum(measured_deviation(out), least));
}

static void check_grid(const shg_model *model, shg_tensor x) {
    const shg_dims *grid = &model->opts.grid;
    shg_dims shape = shg_shape(x);
    if (model->opts.normalize == SHG_NORMALIZE_POINT &&
        memcmp(shape.at + 2, grid->at, (size_t)grid->count * sizeof *grid->at) != 0)
        shg_fail(model->ctx, SHG_ERR_ARGUMENT,
                 "model_measure: x is %s, but the model normalizes each point of the grid %s",
                 shg_shape_text((int)shape.count, shape.at).chars,
                 shg_shape_text((int)grid->count, grid->at).chars);
}

shg_status shg_model_measure(shg_model *model, shg_tensor x, shg_tensor y) {
    if (!shg_model_check(model, "model_measure", x, &y))
        return shg_status_of(model ? model->ctx : NULL);
    const shg_model_opts *opts = &model->opts;
    const shg_scale *in = &model->scales[SHG_SCALE_INPUT], *out = &model->scales[SHG_SCALE_OUTPUT];
    if (opts->normalize == SHG_NORMALIZE_NONE) return SHG_OK;
    check_grid(model, x);
    shg_scope_begin(model->ctx);
    shg_no_grad_begin(model->ctx);
    measure(model, in, opts->frames ? y : shg_channels_of(x, 0, opts->in_channels),
            opts->in_channels);
    if (opts->predict_change)
        measure_change(model, x, y);
    else if (opts->frames)
        publish(out, in->mean, in->deviation);
    else
        measure(model, out, y, opts->out_channels);
    if (opts->static_channels)
        measure(model, &model->scales[SHG_SCALE_STATIC],
                shg_channels_of(x, shg_model_frame_channels(opts), opts->static_channels),
                opts->static_channels);
    shg_no_grad_end(model->ctx);
    shg_scope_end(model->ctx, SHG_NONE);
    shg_status status = shg_check(model->ctx);
    if (status == SHG_OK) model->statistics = SHG_STATISTICS_SET;
    return status;
}

/* A file may have been loaded into the set, so the buffers themselves say whether they were set. */
static bool untouched(const shg_model *model) {
    double distance = 0;
    shg_scope_begin(model->ctx);
    for (int i = SHG_SCALE_INPUT; i <= SHG_SCALE_OUTPUT; i++) {
        const shg_scale *scale = &model->scales[i];
        distance += shg_item(shg_sum(shg_abs(scale->mean)));
        distance += shg_item(shg_sum(shg_abs(shg_add_scalar(scale->deviation, -1))));
    }
    shg_scope_end(model->ctx, SHG_NONE);
    return distance == 0;
}

/* The verdict is remembered, since a measurement that fails may have set some of the buffers. */
void shg_model_ensure_statistics(shg_model *model, shg_tensor x, shg_tensor y) {
    if (model->statistics == SHG_STATISTICS_UNKNOWN) {
        bool missing = untouched(model);
        if (shg_check(model->ctx) != SHG_OK) return;
        model->statistics = missing ? SHG_STATISTICS_MISSING : SHG_STATISTICS_SET;
    }
    if (model->statistics == SHG_STATISTICS_MISSING) shg_model_measure(model, x, y);
}
