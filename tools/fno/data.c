/* Opening the data, making sense of its axes, and reading batches. */
#include "fno/data.h"

#include <inttypes.h>
#include <string.h>

enum { DEFAULT_MODES = 12 };

static fno_array open_array(cli_command *command, const char *flag, const char *text) {
    fno_array array = {.flag = flag, .text = text};
    if (!text) return array;
    array.source = shg_source_open(command->ctx, text);
    if (shg_check(command->ctx) != SHG_OK)
        cli_fail(command, "%s: %s", flag, shg_error(command->ctx));
    array.shape = shg_source_shape(array.source);
    shg_dtype dtype = shg_source_dtype(array.source);
    if (dtype == SHG_C64 || dtype == SHG_C128)
        cli_fail(command, "%s %s is complex; store its two parts as channels", flag, text);
    if (array.shape.count < 2)
        cli_fail(command, "%s %s has %s, but needs (samples, grid...)", flag, text,
                 array.shape.count ? "one axis" : "no axes");
    for (int d = 0; d < array.shape.count; d++)
        if (array.shape.at[d] == 0)
            cli_fail(command, "%s %s is empty: its shape is %s", flag, text,
                     cli_sizes_text(array.shape).chars);
    return array;
}

fno_data data_open(cli_command *command, const char *x_flag, const char *x, const char *y_flag,
                   const char *y) {
    fno_data data = {.x = open_array(command, x_flag, x)};
    data.y = open_array(command, y_flag, y);
    data.samples = data.x.shape.at[0];
    if (y && data.y.shape.at[0] != data.samples)
        cli_fail(command, "%s %s has %" PRId64 " samples, but %s %s has %" PRId64, x_flag, x,
                 data.samples, y_flag, y, data.y.shape.at[0]);
    return data;
}

static shg_dims last_axes(shg_dims shape, int64_t count) {
    shg_dims last = {.count = count};
    memcpy(last.at, shape.at + shape.count - count, (size_t)count * sizeof *last.at);
    return last;
}

/* The number of axes between the samples and the grid. */
static int64_t middle_axes(cli_command *command, const fno_array *array, const fno_settings *s) {
    int64_t middle = array->shape.count - 1 - s->dims;
    if (middle < 0 || middle > (s->frames ? 2 : 1))
        cli_fail(command,
                 "%s %s has shape %s, which is not (samples, %s[channels,] grid) for a grid of "
                 "%" PRId64 " ax%cs (--dims)",
                 array->flag, array->text, cli_sizes_text(array->shape).chars,
                 s->frames ? "frames, " : "", s->dims, s->dims == 1 ? 'i' : 'e');
    return middle;
}

/* The array that shows the targets' axes. When stepping in time, either array may be a lone frame
 * with no axis for it, so this is the one with more axes. */
static const fno_array *target_pattern(const fno_data *data, const fno_settings *s) {
    bool x_has_more = data->x.shape.count > data->y.shape.count;
    return !data->y.source || (s->frames && x_has_more) ? &data->x : &data->y;
}

static void guess_dims(cli_command *command, const fno_data *data, fno_settings *s) {
    const fno_array *x = &data->x, *y = target_pattern(data, s);
    const fno_array *plainest = s->frames || y->shape.count < x->shape.count ? y : x;
    s->dims = plainest->shape.count - (s->frames ? 2 : 1);
    if (s->dims < 1)
        cli_fail(command, "%s %s has shape %s, but time stepping needs (samples, frames, grid...)",
                 y->flag, y->text, cli_sizes_text(y->shape).chars);
    if (s->dims > FNO_MAX_DIMS)
        cli_fail(command, "%s %s has shape %s, and a grid has 3 axes at most; give --dims",
                 plainest->flag, plainest->text, cli_sizes_text(plainest->shape).chars);
}

static int64_t channels_in(cli_command *command, const fno_array *array, const fno_settings *s) {
    int64_t with_channels = s->frames ? 2 : 1;
    return middle_axes(command, array, s) == with_channels ? array->shape.at[with_channels] : 1;
}

static void complete_modes(cli_command *command, fno_settings *s) {
    if (s->modes.count > 1 && s->modes.count != s->dims)
        cli_misuse(command, "--modes has %" PRId64 " counts, but the grid is %s", s->modes.count,
                   cli_sizes_text(s->grid).chars);
    if (s->modes.count) return;
    s->modes.count = s->dims;
    for (int a = 0; a < s->dims; a++) {
        int64_t all = (s->grid.at[a] + 1) / 2;
        s->modes.at[a] = all < DEFAULT_MODES ? all : DEFAULT_MODES;
    }
}

void data_complete_settings(cli_command *command, const fno_data *data, fno_settings *s) {
    const fno_array *y = target_pattern(data, s);
    if (!s->dims) guess_dims(command, data, s);
    if (!s->out_channels) s->out_channels = channels_in(command, y, s);
    if (!s->in_channels)
        s->in_channels = s->frames ? s->out_channels : channels_in(command, &data->x, s);
    s->channel_axis = middle_axes(command, y, s) == (s->frames ? 2 : 1);
    if (!s->grid.count) s->grid = last_axes(y->shape, s->dims);
    complete_modes(command, s);
}

/* When stepping in time, a lone middle axis holds frames if a frame has one channel. */
static void interpret(cli_command *command, fno_array *array, const fno_settings *s,
                      int64_t channels) {
    int64_t middle = middle_axes(command, array, s);
    array->frame_axis = middle == 2 || (middle == 1 && s->frames && channels == 1);
    array->channel_axis = middle > array->frame_axis;
    array->frames = array->frame_axis ? array->shape.at[1] : 1;
    array->channels = array->channel_axis ? array->shape.at[middle] : 1;
    array->grid = last_axes(array->shape, s->dims);
    if (array->channels != channels)
        cli_fail(command,
                 "%s %s, of shape %s, has %" PRId64 " channel%s, but the model needs %" PRId64,
                 array->flag, array->text, cli_sizes_text(array->shape).chars, array->channels,
                 array->channels == 1 ? "" : "s", channels);
}

void data_interpret(cli_command *command, fno_data *data, const fno_settings *s) {
    fno_array *x = &data->x, *y = &data->y;
    if (s->frames && s->in_channels != s->out_channels)
        cli_fail(command,
                 "--steps and --rollout feed the model its own output, but it turns %" PRId64
                 " channel%s into %" PRId64,
                 s->in_channels, s->in_channels == 1 ? "" : "s", s->out_channels);
    interpret(command, x, s, s->in_channels);
    data->frames = s->frames ? s->frames : 1;
    if (x->frames < data->frames)
        cli_fail(command,
                 "%s %s has %" PRId64 " frame%s, but the model reads %" PRId64 " (--frames)",
                 x->flag, x->text, x->frames, x->frames == 1 ? "" : "s", data->frames);
    data->target_frames = x->frames - data->frames;
    if (!y->source) return;
    interpret(command, y, s, s->out_channels);
    data->target_frames = y->frames;
    if (memcmp(&x->grid, &y->grid, sizeof x->grid) != 0)
        cli_fail(command, "the grid of %s %s is %s, but that of %s %s is %s%s", x->flag, x->text,
                 cli_sizes_text(x->grid).chars, y->flag, y->text, cli_sizes_text(y->grid).chars,
                 s->dims > 1 && x->grid.at[0] != y->grid.at[0] && x->grid.at[1] == y->grid.at[1]
                     ? "; if axis 1 holds channels, give --dims"
                     : "");
}

shg_loader *data_in_order(const fno_data *data, const fno_model *model) {
    return shg_loader_new(
        model->ctx, data->samples,
        SHG_OPTS(shg_loader_opts, .batch = model->settings->batch, .in_order = 1));
}

static shg_tensor read_batch(const fno_array *array, const fno_model *model, shg_loader *loader) {
    shg_tensor raw = shg_loader_read(loader, array->source, (shg_dtype)model->settings->dtype,
                                     model_layout(model, array->shape, true));
    return shg_reshape(raw,
                       field_shape(shg_size(raw, 0), array->frames * array->channels, array->grid));
}

fno_batch data_batch(const fno_data *data, const fno_model *model, shg_loader *loader,
                     int64_t start, int64_t count) {
    const fno_array *x = &data->x, *y = &data->y;
    shg_tensor all = read_batch(x, model, loader);
    if (y->source) start = x->frames - data->frames;
    fno_batch batch = {.x = frames_of(all, x->channels, start, data->frames)};
    if (count > 0 && y->source)
        batch.y = frames_of(read_batch(y, model, loader), y->channels, 0, count);
    else if (count > 0)
        batch.y = frames_of(all, x->channels, start + data->frames, count);
    return batch;
}
