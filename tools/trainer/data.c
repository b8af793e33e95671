/* Opening the data, and making sense of its axes. */
#include "trainer/data.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>
#include <strings.h>

cli_flag data_flag(const trainer_settings *settings, const char *name, const char *help,
                   cli_list *list) {
    cli_flag flag = {name, "FILE", help, .required = strcmp(name, "x") == 0};
    if (settings->classic)
        flag.text = &list->at[0];
    else
        flag.list = list;
    return flag;
}

static trainer_array array_of(cli_command *command, const char *flag, const char *text,
                              shg_source *source) {
    if (shg_check(command->ctx) != SHG_OK)
        cli_fail(command, "%s: %s", flag, shg_error(command->ctx));
    trainer_array array = {flag, text, source, shg_source_shape(source), .frames = 1};
    shg_dtype dtype = shg_source_dtype(source);
    if (dtype == SHG_C64 || dtype == SHG_C128)
        cli_fail(command, "%s %s is complex; store its two parts as channels", flag, text);
    for (int d = 0; d < array.shape.count; d++)
        if (array.shape.at[d] == 0)
            cli_fail(command, "%s %s is empty: its shape is %s", flag, text,
                     cli_sizes_text(array.shape).chars);
    return array;
}

static trainer_array open_array(cli_command *command, const char *flag, const cli_list *files) {
    const char *text = files->at[0];
    if (!text) return (trainer_array){.flag = flag};
    shg_source *source =
        shg_source_open_many(command->ctx, files->at, files->count ? files->count : 1);
    trainer_array array = array_of(command, flag, text, source);
    if (array.shape.count < 2)
        cli_fail(command, "%s %s has %s, but needs (samples, grid...)", flag, text,
                 array.shape.count ? "one axis" : "no axes");
    array.sample_axis = true;
    array.samples = array.shape.at[0];
    return array;
}

/* The axis whose name in the file holds `word`, or -1. */
static int axis_named(const trainer_array *array, const char *word) {
    for (int d = 0; d < array->shape.count; d++) {
        const char *name = shg_source_axis_name(array->source, d);
        if (name && (strcasestr(name, word) || (strcmp(word, "time") == 0 && !strcmp(name, "t"))))
            return d;
    }
    return -1;
}

/* A short last axis after a long one is seldom part of a grid. */
static void warn_of_channels_last(const cli_command *command, const trainer_array *array,
                                  bool in_time) {
    enum { FEW = 8, MANY = 16 };
    int last = (int)array->shape.count - 1, place = in_time && array->sample_axis ? 2 : 1;
    if (last <= place || axis_named(array, "channel") >= 0) return;
    int64_t channels = array->shape.at[last], before = array->shape.at[last - 1];
    if (channels > FEW || before < MANY || before < 4 * channels) return;
    char order[32] = "";
    for (int d = 0, used = 0; d <= last; d++)
        used += snprintf(order + used, sizeof order - (size_t)used, "%c%d", d ? ',' : '@',
                         d < place    ? d
                         : d == place ? last
                                      : d - 1);
    cli_warn(command,
             "%s %s has shape %s, which looks channels-last, but its last axis is read as part of "
             "the grid; if it holds channels, add %s to it, and give --dims %d",
             array->flag, array->text, cli_sizes_text(array->shape).chars, order, last - place);
}

trainer_data data_open(cli_command *command, const trainer_settings *s,
                       const trainer_files *files) {
    trainer_data data = {command, s, .x = open_array(command, files->x_flag, &files->x)};
    data.y = open_array(command, files->y_flag, &files->y);
    trainer_array *x = &data.x, *y = &data.y;
    bool trajectories = s->model.frames && !y->source;
    if (s->series && !trajectories)
        cli_misuse(command, "--series needs --frames or --rollout, and no %s", y->flag);
    if (trajectories && !s->classic && (s->series || axis_named(x, "time") == 0)) {
        x->sample_axis = false;
        x->samples = 1;
    }
    data.samples = x->samples;
    if (y->source && y->samples != x->samples)
        cli_fail(command, "%s %s has %" PRId64 " samples, but %s %s has %" PRId64, x->flag, x->text,
                 x->samples, y->flag, y->text, y->samples);
    warn_of_channels_last(command, x, s->model.frames > 0);
    if (y->source) warn_of_channels_last(command, y, s->model.frames > 0);
    return data;
}

static shg_dims last_axes(shg_dims shape, int64_t count) {
    shg_dims last = {.count = count};
    memcpy(last.at, shape.at + shape.count - count, (size_t)count * sizeof *last.at);
    return last;
}

static bool same_sizes(shg_dims a, shg_dims b) {
    return a.count == b.count && memcmp(a.at, b.at, (size_t)a.count * sizeof *a.at) == 0;
}

/* The number of axes between the samples and the grid. */
static int64_t middle_axes(const trainer_data *data, const trainer_array *array) {
    const shg_model_opts *m = &data->settings->model;
    int64_t middle = array->shape.count - array->sample_axis - m->dims;
    if (middle < !array->sample_axis || middle > (m->frames ? 2 : 1))
        cli_fail(data->command,
                 "%s %s has shape %s, which is not (%s%s[channels,] grid) for a grid of "
                 "%" PRId64 " ax%cs (--dims)",
                 array->flag, array->text, cli_sizes_text(array->shape).chars,
                 array->sample_axis ? "samples, " : "", m->frames ? "frames, " : "", m->dims,
                 m->dims == 1 ? 'i' : 'e');
    return middle;
}

/* The array that shows the targets' axes. When stepping in time, either array may be a lone frame
 * with no axis for it, so this is the one with more axes. */
static const trainer_array *target_pattern(const trainer_data *data) {
    bool x_has_more = data->x.shape.count > data->y.shape.count;
    return data->settings->model.frames && x_has_more ? &data->x : data_targets(data);
}

/* The axis that the file calls the channels, or -1. It may not come before a trajectory's frames.
 */
static int channel_axis_of(const trainer_data *data, const trainer_array *array) {
    int channel = array->source && !data->settings->classic ? axis_named(array, "channel") : -1;
    if (channel == 1 && data->settings->model.frames && array->sample_axis &&
        (!data->y.source || array->shape.count == data->settings->model.dims + 3))
        cli_fail(data->command,
                 "%s %s has shape %s, with its channels on axis 1; if its frames follow them, add "
                 "@0,2,1,... to it, and if they are axis 0, give --series",
                 array->flag, array->text, cli_sizes_text(array->shape).chars);
    return channel;
}

/* The grid is what follows that axis. */
static int64_t named_dims(const trainer_data *data, const trainer_array *array) {
    int channel = channel_axis_of(data, array);
    return channel < 0 ? -1 : array->shape.count - 1 - channel;
}

static int64_t guess_dims(const trainer_data *data) {
    const shg_model_opts *m = &data->settings->model;
    if (m->network == SHG_NETWORK_SFNO) return 2;
    const trainer_array *x = &data->x, *y = target_pattern(data);
    const trainer_array *plainest = m->frames || y->shape.count < x->shape.count ? y : x;
    int64_t dims = named_dims(data, x);
    if (dims < 1) dims = named_dims(data, &data->y);
    if (dims < 1) dims = plainest->shape.count - plainest->sample_axis - (m->frames > 0);
    if (dims < 1)
        cli_fail(data->command,
                 "%s %s has shape %s, but time stepping needs (samples, frames, grid...)%s",
                 y->flag, y->text, cli_sizes_text(y->shape).chars,
                 data->settings->classic ? "" : ", or --series");
    if (dims > TRAINER_MAX_DIMS)
        cli_fail(data->command, "%s %s has shape %s, and a grid has 3 axes at most; give --dims",
                 plainest->flag, plainest->text, cli_sizes_text(plainest->shape).chars);
    return dims;
}

static bool has_every_axis(const trainer_data *data, const trainer_array *array) {
    return middle_axes(data, array) == (data->settings->model.frames ? 2 : 1);
}

static int64_t channels_in(const trainer_data *data, const trainer_array *array) {
    int64_t axis = array->shape.count - data->settings->model.dims - 1;
    return has_every_axis(data, array) ? array->shape.at[axis] : 1;
}

void data_complete_settings(const trainer_data *data, trainer_settings *s) {
    shg_model_opts *m = &s->model;
    const trainer_array *y = target_pattern(data);
    if (!m->dims) m->dims = guess_dims(data);
    if (!m->out_channels) m->out_channels = channels_in(data, y);
    if (!m->in_channels) m->in_channels = m->frames ? m->out_channels : channels_in(data, &data->x);
    s->channel_axis = has_every_axis(data, y);
    if (!m->grid.count) m->grid = last_axes(y->shape, m->dims);
    if (m->modes.count > 1 && m->modes.count != m->dims)
        cli_misuse(data->command, "--modes has %" PRId64 " counts, but the grid is %s",
                   m->modes.count, cli_sizes_text(m->grid).chars);
}

/* When stepping in time, a lone middle axis holds frames if a frame has one channel. */
static void interpret(const trainer_data *data, trainer_array *array, int64_t channels) {
    const shg_model_opts *m = &data->settings->model;
    int64_t middle = middle_axes(data, array), first = array->sample_axis;
    if (middle == 2) channel_axis_of(data, array);
    array->frame_axis = middle == 2 || (middle == 1 && m->frames && (channels == 1 || !first));
    array->channel_axis = middle > array->frame_axis;
    array->frames = array->frame_axis ? array->shape.at[first] : 1;
    array->channels = array->channel_axis ? array->shape.at[first + middle - 1] : 1;
    array->grid = last_axes(array->shape, m->dims);
    if (array->channels != channels)
        cli_fail(data->command,
                 "%s %s, of shape %s, has %" PRId64 " channel%s, but the model needs %" PRId64,
                 array->flag, array->text, cli_sizes_text(array->shape).chars, array->channels,
                 array->channels == 1 ? "" : "s", channels);
}

/* A static input is ([samples,] [channels,] grid...), or (samples[, channels]) for parameters. A
 * first axis of size 1 stands for all samples. */
static void add_static(trainer_data *data, trainer_array array, bool may_have_samples) {
    shg_dims shape = array.shape, grid = data->x.grid;
    if (shape.count >= grid.count && same_sizes(last_axes(shape, grid.count), grid))
        array.grid = grid;
    int64_t leading = shape.count - array.grid.count;
    array.sample_axis = leading > 0 && shape.at[0] == data->samples && data->samples > 1;
    array.samples = array.sample_axis ? data->samples : 1;
    array.channels = leading > array.sample_axis ? shape.at[leading - 1] : 1;
    bool needs_samples = leading == 2 || (!array.grid.count && data->samples > 1);
    if (shape.count == 0 || leading > 2 ||
        (needs_samples && !array.sample_axis && shape.at[0] != 1))
        cli_fail(data->command,
                 "%s %s has shape (%s), but needs ([%" PRId64 ",] [channels,] %s), or (%" PRId64
                 "[, channels]) for parameters",
                 array.flag, array.text, cli_sizes_text(shape).chars, data->samples,
                 cli_sizes_text(grid).chars, data->samples);
    if (array.sample_axis && !may_have_samples)
        cli_misuse(data->command, "--static %s differs by sample, so %s needs --test-static",
                   array.text, data->x.flag);
    data->statics[data->static_count++] = array;
}

static void open_statics(trainer_data *data, const trainer_files *files) {
    cli_command *command = data->command;
    if (files->statics.count > TRAINER_MAX_STATICS)
        cli_misuse(command, "%s is given more than %d times", files->static_flag,
                   TRAINER_MAX_STATICS);
    /* shg-fno's own models have none, even if the data has. */
    bool wanted = !data->settings->classic || data->settings->model.static_channels;
    shg_source *own = wanted ? shg_source_static(data->x.source) : NULL;
    if (own) add_static(data, array_of(command, data->x.flag, data->x.text, own), true);
    bool borrowed =
        strcmp(files->x_flag, "--x") != 0 && strcmp(files->static_flag, "--static") == 0;
    for (int i = 0; i < files->statics.count; i++) {
        const char *text = files->statics.at[i];
        shg_source *source = shg_source_open(command->ctx, text);
        add_static(data, array_of(command, files->static_flag, text, source), !borrowed);
    }
}

int64_t data_static_channels(const trainer_data *data) {
    int64_t channels = 0;
    for (int i = 0; i < data->static_count; i++) channels += data->statics[i].channels;
    return channels;
}

void data_interpret(trainer_data *data, const trainer_files *files) {
    const shg_model_opts *m = &data->settings->model;
    trainer_array *x = &data->x, *y = &data->y;
    if (m->frames && m->in_channels != m->out_channels)
        cli_fail(data->command,
                 "--steps and --rollout feed the model its own output, but it turns %" PRId64
                 " channel%s into %" PRId64,
                 m->in_channels, m->in_channels == 1 ? "" : "s", m->out_channels);
    interpret(data, x, m->in_channels);
    data->frames = m->frames ? m->frames : 1;
    if (x->frames < data->frames)
        cli_fail(data->command,
                 "%s %s has %" PRId64 " frame%s, but the model reads %" PRId64 " (--frames)",
                 x->flag, x->text, x->frames, x->frames == 1 ? "" : "s", data->frames);
    data->target_frames = x->frames - data->frames;
    open_statics(data, files);
    if (!y->source) return;
    interpret(data, y, m->out_channels);
    data->target_frames = y->frames;
    if (!same_sizes(x->grid, y->grid))
        cli_fail(data->command, "the grid of %s %s is %s, but that of %s %s is %s%s", x->flag,
                 x->text, cli_sizes_text(x->grid).chars, y->flag, y->text,
                 cli_sizes_text(y->grid).chars,
                 m->dims > 1 && x->grid.at[0] != y->grid.at[0] && x->grid.at[1] == y->grid.at[1]
                     ? "; if axis 1 holds channels, give --dims"
                     : "");
}

bool data_is_periodic(const trainer_data *data) {
    const trainer_array *x = &data->x;
    for (int64_t d = x->shape.count - x->grid.count; d < x->shape.count; d++)
        if (!shg_source_is_periodic(x->source, (int)d)) return false;
    return true;
}

trainer_data data_split(trainer_data *data, double share) {
    trainer_data rest = *data;
    if (data->samples > 1) {
        rest.samples = (int64_t)fmin(fmax(round(share * (double)data->samples), 1),
                                     (double)(data->samples - 1));
        data->samples -= rest.samples;
        rest.first_sample = data->samples;
        return rest;
    }
    int64_t least = settings_rollout(data->settings);
    int64_t frames =
        (int64_t)fmax(round(share * (double)data->x.frames), (double)(data->frames + least));
    if (data->y.source || data->target_frames - frames < least)
        cli_fail(data->command, "%s %s is too short to set --validation %g aside", data->x.flag,
                 data->x.text, share);
    data->target_frames -= frames;
    rest.first_frame = data->x.frames - frames;
    rest.target_frames = frames - data->frames;
    return rest;
}

cli_text data_channel_name(const trainer_data *data, int64_t channel) {
    const trainer_array *array = data_targets(data);
    int axis = (int)(array->shape.count - array->grid.count - 1);
    const char *label = array->channel_axis ? shg_source_label(array->source, axis, channel) : NULL;
    cli_text name;
    if (label)
        snprintf(name.chars, sizeof name.chars, "%s", label);
    else
        snprintf(name.chars, sizeof name.chars, "channel %" PRId64, channel);
    for (char *at = name.chars; *at; at++) /* a name must not break its line */
        if ((unsigned char)*at < ' ') *at = '?';
    return name;
}
