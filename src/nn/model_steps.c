/* Predicting with a model, and training it. */
#include <inttypes.h>
#include <math.h>

#include "nn/model.h"
#include "nn/optim.h"

enum { MAX_EXTRAS = 4 }; /* the static channels, and three coordinates */

/* A prediction under way. Tensors are (batch, channels, grid...), or broadcast against that. */
typedef struct {
    const shg_model *model;
    shg_scale in, out; /* the means and deviations on this grid */
    shg_dtype dtype;   /* of values in the data's units: the wider of the input's and the model's */
    shg_tensor window; /* the frames that the network reads next, standardised */
    shg_tensor last;   /* the latest frame in the data's units, if a change is predicted */
    shg_tensor known;  /* where a result has a value */
    shg_tensor gaps;   /* NaN elsewhere */
    shg_tensor inputs[1 + MAX_EXTRAS]; /* the window, and then what never changes */
    int input_count;
} rollout;

static shg_tensor join(shg_tensor first, shg_tensor second) {
    return shg_cat((shg_tensor[]){first, second}, 2, 1);
}

static shg_tensor zero_unless(shg_tensor known, shg_tensor x) {
    return shg_where(known, x, shg_scalar_like(x, 0));
}

/* Statistics taken point by point are resampled to suit another grid. */
static shg_scale scale_on_grid(const shg_model *model, int which, shg_dims shape) {
    shg_scale scale = model->scales[which];
    shg_dims grid = {model->opts.dims, {shape.at[2], shape.at[3], shape.at[4]}};
    if (model->opts.normalize != SHG_NORMALIZE_POINT ||
        memcmp(grid.at, model->opts.grid.at, (size_t)grid.count * sizeof *grid.at) == 0)
        return scale;
    scale.mean = shg_interpolate(scale.mean, grid, SHG_LINEAR_CORNERS);
    scale.deviation = shg_interpolate(scale.deviation, grid, SHG_LINEAR_CORNERS);
    return scale;
}

static shg_tensor standardise(const shg_scale *scale, shg_tensor x) {
    return shg_is_none(scale->mean) ? x : shg_div(shg_sub(x, scale->mean), scale->deviation);
}

static shg_tensor in_data_units(const shg_scale *scale, shg_tensor x) {
    return shg_is_none(scale->mean) ? x : shg_add(shg_mul(x, scale->deviation), scale->mean);
}

/* What the network reads of `x`, whose frames of `channels` share their statistics. */
static shg_tensor network_input(const shg_model *model, const shg_scale *scale, shg_tensor x,
                                int64_t channels) {
    shg_scope_begin(model->ctx);
    shg_tensor known = shg_equal(x, x);
    x = shg_size(x, 1) == channels
            ? standardise(scale, x)
            : shg_reshape(standardise(scale, shg_frames_apart(x, channels)), shg_shape(x));
    return shg_scope_end(model->ctx, zero_unless(known, shg_cast(x, model->opts.dtype)));
}

/* (i + shift) / divisor along grid axis `axis`, to broadcast against a field of `shape`. */
static shg_tensor ramp(const shg_model *model, shg_dims shape, int axis, double shift,
                       double divisor) {
    shg_dims line = {model->opts.dims - axis, {shape.at[2 + axis], 1, 1}};
    shg_tensor index = shg_arange(model->ctx, model->opts.dtype, line.at[0], NULL);
    index = shg_add_scalar(shg_reshape(index, line), shift);
    return shg_div(index, shg_scalar_like(index, divisor));
}

/* A point's coordinates are i / n on each axis. On a sphere they are its unit vector, which has no
 * seam. Gauss nodes lie close to (i + 3/4) pi / (n + 1/2). */
static int coordinates(const shg_model *model, shg_dims shape, shg_tensor *axes) {
    if (model->opts.network != SHG_NETWORK_SFNO) {
        for (int a = 0; a < model->opts.dims; a++)
            axes[a] = ramp(model, shape, a, 0, (double)shape.at[2 + a]);
        return (int)model->opts.dims;
    }
    double rows = (double)shape.at[2];
    shg_tensor polar = model->opts.gauss_grid ? ramp(model, shape, 0, 0.75, (rows + 0.5) / M_PI)
                                              : ramp(model, shape, 0, 0, fmax(rows - 1, 1) / M_PI);
    shg_tensor longitude = ramp(model, shape, 1, 0, (double)shape.at[3] / (2 * M_PI));
    shg_tensor radius = shg_sin(polar);
    axes[0] = shg_mul(radius, shg_cos(longitude));
    axes[1] = shg_mul(radius, shg_sin(longitude));
    axes[2] = shg_cos(polar);
    return 3;
}

static void add_constant_inputs(rollout *run, shg_tensor x) {
    const shg_model *model = run->model;
    const shg_model_opts *opts = &model->opts;
    shg_dims shape = shg_shape(x);
    run->input_count = 1;
    if (opts->static_channels) {
        shg_scale scale = scale_on_grid(model, SHG_SCALE_STATIC, shape);
        x = shg_channels_of(x, shg_model_frame_channels(opts), opts->static_channels);
        run->inputs[run->input_count++] = network_input(model, &scale, x, opts->static_channels);
    }
    if (opts->no_coords) return;
    shg_tensor axes[3];
    int count = coordinates(model, shape, axes);
    shape.at[1] = 1;
    for (int a = 0; a < count; a++) run->inputs[run->input_count++] = shg_expand(axes[a], shape);
}

static void find_gaps(rollout *run, shg_tensor last) {
    run->gaps = shg_detach(last);
    run->known = shg_equal(last, last);
    if (run->model->opts.frames || shg_size(last, 1) == 1) return;
    shg_tensor count = shg_sum_over(shg_cast(run->known, SHG_F32), SHG_DIMS(1), true);
    run->known = shg_greater(count, shg_scalar_like(count, 0));
    run->gaps = shg_channels_of(run->gaps, 0, 1);
}

static shg_tensor noise_like(shg_tensor x, double deviation) {
    shg_dims placements = shg_placements(x);
    const shg_layout *layout = shg_layout_of(x);
    for (int m = 0; m < placements.count; m++)
        if (placements.at[m] == SHG_PARTIAL) layout = NULL;
    shg_tensor unit = shg_normal(x.ctx, shg_dtype_of(x), shg_shape(x), layout, shg_next_key(x.ctx));
    return shg_mul_scalar(unit, deviation);
}

static rollout start(const shg_model *model, shg_tensor x, double noise) {
    const shg_model_opts *opts = &model->opts;
    int64_t channels = opts->in_channels, all = shg_model_frame_channels(opts);
    rollout run = {.model = model, .dtype = shg_promote(shg_dtype_of(x), opts->dtype)};
    run.in = scale_on_grid(model, SHG_SCALE_INPUT, shg_shape(x));
    run.out = scale_on_grid(model, SHG_SCALE_OUTPUT, shg_shape(x));
    if (run.dtype != shg_dtype_of(x)) x = shg_cast(x, run.dtype);
    shg_tensor last = shg_channels_of(x, all - channels, channels);
    find_gaps(&run, last);
    add_constant_inputs(&run, x);
    run.window = network_input(model, &run.in, shg_channels_of(x, 0, all), channels);
    if (opts->predict_change) run.last = zero_unless(run.known, last);
    if (noise == 0) return run;

    shg_tensor added = noise_like(run.window, noise);
    run.window = shg_add(run.window, added);
    if (!opts->predict_change) return run;
    added = shg_channels_of(added, all - channels, channels);
    run.last =
        shg_add(run.last, shg_is_none(run.in.mean) ? added : shg_mul(added, run.in.deviation));
    return run;
}

/* The frame that follows the window, in the data's units, and with no NaN in its gaps. */
static shg_tensor next_frame(rollout *run) {
    shg_scope_begin(run->model->ctx);
    run->inputs[0] = run->window;
    shg_tensor x = run->input_count > 1 ? shg_cat(run->inputs, run->input_count, 1) : run->window;
    shg_tensor y = in_data_units(&run->out, shg_cast(shg_model_apply(run->model, x), run->dtype));
    if (run->model->opts.predict_change) y = shg_add(run->last, y);
    return shg_scope_end(run->model->ctx, y);
}

static void advance(rollout *run, shg_tensor frame) {
    const shg_model_opts *opts = &run->model->opts;
    int64_t channels = opts->in_channels, older = shg_model_frame_channels(opts) - channels;
    shg_scope_begin(run->model->ctx);
    shg_tensor window =
        zero_unless(run->known, shg_cast(standardise(&run->in, frame), opts->dtype));
    if (older > 0) window = join(shg_channels_of(run->window, channels, older), window);
    shg_release(run->window);
    run->window = shg_scope_end(run->model->ctx, window);
    if (!opts->predict_change) return;
    shg_release(run->last);
    run->last = zero_unless(run->known, frame);
}

/* The next `steps` frames. Halving keeps the joins few and short. */
static shg_tensor roll_out(rollout *run, int64_t steps, bool ends) {
    if (steps == 1 || shg_failed(run->model->ctx)) {
        shg_tensor frame = next_frame(run);
        if (!ends) advance(run, frame);
        return frame;
    }
    shg_tensor early = roll_out(run, steps / 2, false);
    shg_tensor late = roll_out(run, steps - steps / 2, ends);
    shg_tensor both = join(early, late);
    shg_release(early);
    shg_release(late);
    return both;
}

static bool check_steps(const shg_model *model, const char *op, int64_t steps) {
    if (steps < 1)
        shg_fail(model->ctx, SHG_ERR_ARGUMENT, "%s: steps is %" PRId64 ", but must be at least 1",
                 op, steps);
    else if (steps > 1 && model->opts.in_channels != model->opts.out_channels)
        shg_fail(model->ctx, SHG_ERR_ARGUMENT,
                 "%s: %" PRId64 " steps feed the model its own output, but it turns %" PRId64
                 " channels into %" PRId64,
                 op, steps, model->opts.in_channels, model->opts.out_channels);
    return !shg_failed(model->ctx);
}

/* A split of the channels cannot carry over, as the result has other channels. */
static shg_tensor split_like(shg_tensor y, shg_tensor x) {
    shg_dims placements = shg_placements(x);
    for (int m = 0; m < placements.count; m++)
        if (placements.at[m] == 1 || placements.at[m] == SHG_PARTIAL) return y;
    return shg_redistribute(y, shg_layout_of(x));
}

shg_tensor shg_model_predict(const shg_model *model, shg_tensor x, int64_t steps) {
    const char *op = "model_predict";
    if (!shg_model_check(model, op, x, NULL) || !check_steps(model, op, steps))
        return shg_poison(model ? model->ctx : x.ctx);
    shg_scope_begin(model->ctx);
    rollout run = start(model, x, 0);
    shg_tensor y = roll_out(&run, steps, true);
    shg_tensor marked =
        shg_where(shg_unsqueeze(run.known, 1), shg_frames_apart(y, model->opts.out_channels),
                  shg_unsqueeze(run.gaps, 1));
    y = shg_cast(shg_reshape(marked, shg_shape(y)), shg_dtype_of(x));
    return shg_scope_end(model->ctx, split_like(y, x));
}

/* `error` is (batch, frames, channels, grid...), and zero where `known` is false. The tiny term
 * keeps the root's gradient finite where a field has no error, or no cells. */
static shg_tensor mean_rmse(const rollout *run, shg_tensor error, shg_tensor known) {
    if (!shg_is_none(run->out.deviation)) error = shg_div(error, run->out.deviation);
    shg_dims grid = shg_axes_from(error, 3);
    shg_tensor cells = shg_sum_over(shg_cast(known, run->dtype), grid, false);
    shg_tensor squares = shg_sum_over(shg_square(error), grid, false);
    return shg_mean(
        shg_sqrt(shg_add_scalar(shg_div(squares, shg_clamp(cells, 1, INFINITY)), 1e-30)));
}

static shg_tensor loss_of(const rollout *run, shg_tensor prediction, shg_tensor truth) {
    const shg_model_opts *opts = &run->model->opts;
    shg_dims joined = shg_shape(truth);
    truth = shg_frames_apart(shg_cast(truth, run->dtype), opts->out_channels);
    shg_tensor known = shg_equal(truth, truth);
    known = shg_where(known, shg_unsqueeze(run->known, 1), known);
    prediction = zero_unless(known, shg_frames_apart(prediction, opts->out_channels));
    truth = zero_unless(known, truth);
    if (opts->loss == SHG_LOSS_RMSE) return mean_rmse(run, shg_sub(prediction, truth), known);
    if (opts->loss == SHG_LOSS_MSE) {
        shg_tensor share = shg_mean(shg_cast(known, run->dtype));
        return shg_div(shg_mse(prediction, truth), shg_clamp(share, 1e-30, 1));
    }
    prediction = shg_reshape(prediction, joined);
    truth = shg_reshape(truth, joined);
    if (opts->loss == SHG_LOSS_L2) return shg_relative_l2(prediction, truth);
    shg_h1_opts differences = {.size = sizeof differences};
    for (int a = 0; a < opts->dims; a++) differences.periodic[a] = opts->periodic;
    return shg_relative_h1(prediction, truth, &differences);
}

shg_tensor shg_model_backward(shg_model *model, shg_tensor x, shg_tensor y,
                              const shg_optim *optim) {
    const char *op = "model_train";
    if (!shg_model_check(model, op, x, &y)) return shg_poison(model ? model->ctx : x.ctx);
    shg_ctx *ctx = model->ctx;
    int64_t steps = shg_size(y, 1) / model->opts.out_channels;
    if (optim && optim->params != model->params)
        shg_fail(ctx, SHG_ERR_USAGE, "%s: the optimiser is not one of shg_model_params()", op);
    if (!check_steps(model, op, steps)) return shg_poison(ctx);
    shg_model_ensure_statistics(model, x, y);
    /* Outside a step, nothing else drops the gradients of an attempt that failed. */
    for (int i = 0; i < model->params->count; i++)
        if (!model->params->entries[i].buffer) shg_zero_grad(model->params->entries[i].tensor);

    shg_scope_begin(ctx);
    shg_scope_begin(ctx);
    rollout run = start(model, x, model->opts.noise);
    shg_tensor loss = shg_scope_end(ctx, loss_of(&run, roll_out(&run, steps, true), y));
    shg_backward(loss);
    return shg_scope_end(ctx, shg_detach(loss));
}

shg_tensor shg_model_train(shg_model *model, shg_tensor x, shg_tensor y, shg_optim *optim) {
    shg_tensor loss = shg_model_backward(model, x, y, optim);
    if (model) shg_optim_step(optim ? optim : model->adam);
    return loss;
}
