#include "fno/model.h"

shg_dims field_shape(int64_t first, int64_t second, shg_dims sizes) {
    shg_dims shape = {2 + sizes.count, {first, second}};
    for (int a = 0; a < sizes.count; a++) shape.at[2 + a] = sizes.at[a];
    return shape;
}

shg_tensor frames_of(shg_tensor x, int64_t channels, int64_t first, int64_t count) {
    if (count * channels == shg_size(x, 1)) return x;
    return shg_slice(x, 1, first * channels, (first + count) * channels, 1);
}

static int64_t frames_read(const fno_settings *s) {
    return s->frames ? s->frames : 1;
}

const shg_layout *model_layout(const fno_model *model, shg_dims shape, bool batch) {
    int64_t dims = model->settings->dims, first = shape.count - dims;
    shg_dims placements = SHG_DIMS(batch ? 0 : SHG_REPLICATE, first, first + (dims > 1));
    return shg_fno_layout(model->net, shg_split(model->ctx, placements), shape);
}

static fno_scale add_scale(const fno_model *model, const char *mean, const char *deviation,
                           int64_t channels) {
    const fno_settings *s = model->settings;
    shg_dims shape = SHG_NO_DIMS;
    const shg_layout *layout = NULL;
    if (s->normalize == NORMALIZE_CHANNEL) {
        shape = field_shape(1, channels, (shg_dims){s->dims, {1, 1, 1}});
    } else if (s->normalize == NORMALIZE_POINT) {
        shape = field_shape(1, channels, s->grid);
        layout = model_layout(model, shape, false);
    }
    shg_scope_begin(model->ctx);
    shg_tensor zeros = shg_zeros(model->ctx, (shg_dtype)s->dtype, shape, layout);
    fno_scale scale;
    scale.mean = shg_buffer_from(model->params, mean, zeros);
    scale.deviation = shg_buffer_from(model->params, deviation, shg_full_like(zeros, 1));
    shg_scope_end(model->ctx, SHG_NONE);
    return scale;
}

fno_model model_new(shg_ctx *ctx, const fno_settings *s) {
    fno_model model = {.ctx = ctx, .settings = s, .params = shg_params_new(ctx)};
    shg_fno_opts opts = {.size = sizeof opts,
                         .modes = {.count = s->dims},
                         .in_channels =
                             frames_read(s) * s->in_channels + (s->no_coords ? 0 : s->dims),
                         .out_channels = s->out_channels,
                         .width = s->width,
                         .layers = s->layers,
                         .hidden = s->hidden,
                         .block = (shg_fno_block_kind)s->block,
                         .lift_hidden = s->lift_hidden,
                         .mlp_hidden = s->mlp_hidden,
                         .padding = s->padding,
                         .dtype = (shg_dtype)s->dtype};
    for (int a = 0; a < s->dims; a++) opts.modes.at[a] = s->modes.at[s->modes.count > 1 ? a : 0];
    model.net = shg_fno_new(model.params, &opts);
    if (s->normalize != NORMALIZE_NONE) {
        model.in = add_scale(&model, "input.mean", "input.deviation", s->in_channels);
        model.out = add_scale(&model, "output.mean", "output.deviation", s->out_channels);
    }
    return model;
}

/* (1, axes, grid...), in which channel a is i / n along axis a. */
static shg_tensor coordinates(const fno_model *model, shg_dims sizes) {
    shg_ctx *ctx = model->ctx;
    shg_dtype dtype = (shg_dtype)model->settings->dtype;
    shg_dims shape = field_shape(1, 1, sizes);
    shg_tensor zeros = shg_zeros(ctx, dtype, shape, model_layout(model, shape, false));
    shg_tensor axes[FNO_MAX_DIMS];
    for (int a = 0; a < sizes.count; a++) {
        shg_dims line = {sizes.count - a, {sizes.at[a], 1, 1}};
        shg_tensor index = shg_reshape(shg_arange(ctx, dtype, sizes.at[a], NULL), line);
        axes[a] = shg_add(zeros, shg_div(index, shg_scalar_like(index, (double)sizes.at[a])));
    }
    return shg_cat(axes, (int)sizes.count, 1);
}

/* Statistics taken point by point are resampled to suit another grid. */
static shg_tensor on_grid(const fno_model *model, shg_tensor statistic, shg_dims sizes) {
    const fno_settings *s = model->settings;
    bool same = true;
    for (int a = 0; a < sizes.count; a++) same = same && sizes.at[a] == s->grid.at[a];
    if (same || s->normalize != NORMALIZE_POINT) return statistic;
    shg_tensor resampled = shg_interpolate(statistic, sizes, SHG_LINEAR_CORNERS);
    return shg_keep(shg_redistribute(resampled, model_layout(model, shg_shape(resampled), false)));
}

fno_grid model_on_grid(const fno_model *model, shg_dims sizes) {
    fno_grid grid = {.model = model, .sizes = sizes};
    shg_scope_begin(model->ctx);
    if (!model->settings->no_coords) grid.coords = shg_keep(coordinates(model, sizes));
    grid.in.mean = on_grid(model, model->in.mean, sizes);
    grid.in.deviation = on_grid(model, model->in.deviation, sizes);
    grid.out.mean = on_grid(model, model->out.mean, sizes);
    grid.out.deviation = on_grid(model, model->out.deviation, sizes);
    shg_scope_end(model->ctx, SHG_NONE);
    return grid;
}

static shg_tensor join(shg_tensor first, shg_tensor second) {
    return shg_cat((shg_tensor[]){first, second}, 2, 1);
}

/* Gives a new handle. Frames share their statistics, so meanwhile they get an axis of their own. */
static shg_tensor standardise(const fno_grid *grid, shg_tensor x) {
    const fno_settings *s = grid->model->settings;
    if (s->normalize == NORMALIZE_NONE) return shg_reshape(x, shg_shape(x));
    shg_dims joined = shg_shape(x), apart = {joined.count + 1, {joined.at[0], -1, s->in_channels}};
    for (int d = 2; d < joined.count; d++) apart.at[d + 1] = joined.at[d];
    bool several = joined.at[1] != s->in_channels;
    if (several) x = shg_reshape(x, apart);
    x = shg_div(shg_sub(x, grid->in.mean), grid->in.deviation);
    return several ? shg_reshape(x, joined) : x;
}

/* The frame that follows the standardised ones in `window`. */
static shg_tensor next_frame(const fno_grid *grid, shg_tensor window) {
    const fno_model *model = grid->model;
    shg_scope_begin(model->ctx);
    if (!model->settings->no_coords) {
        shg_dims shape = field_shape(shg_size(window, 0), grid->sizes.count, grid->sizes);
        window = join(window, shg_expand(grid->coords, shape));
    }
    shg_tensor y = shg_fno_apply(model->net, window);
    if (model->settings->normalize != NORMALIZE_NONE)
        y = shg_add(shg_mul(y, grid->out.deviation), grid->out.mean);
    return shg_scope_end(model->ctx, y);
}

/* Advances `window` by `steps` frames, and gives them. Halving keeps the joins few and short. */
static shg_tensor roll_out(const fno_grid *grid, shg_tensor *window, int64_t steps, bool last) {
    const fno_settings *s = grid->model->settings;
    if (steps > 1) {
        shg_tensor early = roll_out(grid, window, steps / 2, false);
        shg_tensor late = roll_out(grid, window, steps - steps / 2, last);
        shg_tensor both = join(early, late);
        shg_release(early);
        shg_release(late);
        return both;
    }
    shg_tensor frame = next_frame(grid, *window);
    if (last) return frame;
    shg_scope_begin(grid->model->ctx);
    shg_tensor newest = standardise(grid, frame);
    if (frames_read(s) > 1)
        newest = join(frames_of(*window, s->in_channels, 1, s->frames - 1), newest);
    shg_release(*window);
    *window = shg_scope_end(grid->model->ctx, newest);
    return frame;
}

shg_tensor model_predict(const fno_grid *grid, shg_tensor x, int64_t steps) {
    shg_scope_begin(grid->model->ctx);
    shg_tensor window = standardise(grid, x);
    return shg_scope_end(grid->model->ctx, roll_out(grid, &window, steps, true));
}
