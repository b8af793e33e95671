/* Reading windows of the data, shaped as a model takes them. */
#include <inttypes.h>
#include <stdlib.h>

#include "trainer/data.h"

static shg_dims field_shape(int64_t first, int64_t second, shg_dims sizes) {
    shg_dims shape = {2 + sizes.count, {first, second}};
    for (int a = 0; a < sizes.count; a++) shape.at[2 + a] = sizes.at[a];
    return shape;
}

shg_tensor frames_of(shg_tensor x, int64_t channels, int64_t first, int64_t count) {
    if (count * channels == shg_size(x, 1)) return x;
    return shg_slice(x, 1, first * channels, (first + count) * channels, 1);
}

shg_tensor frames_apart(shg_tensor x, int64_t channels) {
    shg_dims joined = shg_shape(x), apart = {joined.count + 1, {joined.at[0], -1, channels}};
    for (int d = 2; d < joined.count; d++) apart.at[d + 1] = joined.at[d];
    return shg_reshape(shg_cast(x, SHG_F64), apart);
}

shg_tensor grid_sum(shg_tensor known, shg_tensor x) {
    x = shg_where(known, x, shg_scalar_like(x, 0));
    return shg_sum_over(x, (shg_dims){shg_shape(x).count - 3, {3, 4, 5}}, true);
}

const shg_layout *data_layout(const trainer_data *data, shg_dims shape, bool batch) {
    int64_t dims = data->x.grid.count, first = shape.count - dims;
    shg_dims placements = SHG_DIMS(batch ? 0 : SHG_REPLICATE, first, first + (dims > 1));
    return shg_model_layout(data->model, shg_split(data->command->ctx, placements), shape);
}

/* As (count, frames x channels, grid...). A parameter has a grid of ones. */
static shg_tensor as_field(const trainer_data *data, const trainer_array *array, shg_tensor raw,
                           int64_t count, int64_t frames) {
    shg_dims grid = array->grid.count ? array->grid : (shg_dims){data->x.grid.count, {1, 1, 1}};
    return shg_reshape(raw, field_shape(count, frames * array->channels, grid));
}

void data_attach(trainer_data *data, const shg_model *model) {
    const shg_model_opts *m = shg_model_options(model);
    data->model = model;
    if (data_static_channels(data) != m->static_channels)
        cli_fail(data->command,
                 "the model reads %" PRId64 " static channels, but %s %s comes with %" PRId64
                 " (--static)",
                 m->static_channels, data->x.flag, data->x.text, data_static_channels(data));
    for (trainer_array *array = data->statics; array < data->statics + data->static_count;
         array++) {
        if (array->sample_axis) continue;
        const shg_layout *layout =
            array->grid.count ? data_layout(data, array->shape, false) : NULL;
        shg_tensor raw = shg_source_read(array->source, 0, array->shape.at[0], m->dtype, layout);
        array->whole = as_field(data, array, raw, 1, 1);
        shg_release(raw);
    }
    cli_check(data->command);
}

static shg_tensor gather(const trainer_data *data, const trainer_array *array, int64_t count,
                         const int64_t *samples, const int64_t *starts, int64_t frames) {
    if (shg_ctx_of(array->whole)) return array->whole;
    shg_dims shape = {1 + array->frame_axis, {count, frames}};
    for (int64_t d = array->sample_axis + array->frame_axis; d < array->shape.count; d++)
        shape.at[shape.count++] = array->shape.at[d];
    shg_tensor raw =
        shg_source_gather(array->source, count, array->sample_axis ? samples : NULL,
                          array->frame_axis ? starts : NULL, frames, data->settings->model.dtype,
                          array->grid.count ? data_layout(data, shape, true) : NULL);
    return as_field(data, array, raw, count, frames);
}

static void fill(int64_t *values, int64_t count, int64_t first, int64_t step) {
    for (int64_t i = 0; i < count; i++) values[i] = first + i * step;
}

shg_tensor data_piece(const trainer_data *data, const trainer_array *array, int64_t first,
                      int64_t count, int64_t start, int64_t frames) {
    int64_t *samples = cli_allocate(data->command, 2 * (size_t)count * sizeof *samples);
    fill(samples, count, first, 1);
    fill(samples + count, count, start, 0);
    shg_tensor piece = gather(data, array, count, samples, samples + count, frames);
    cli_free(samples);
    return piece;
}

trainer_windows data_windows(const trainer_data *data, int64_t steps, bool every) {
    return (trainer_windows){every && !data->y.source ? data->target_frames - steps + 1 : 1, 0,
                             steps};
}

static shg_tensor with_statics(const trainer_data *data, shg_tensor x, int64_t count,
                               const int64_t *samples) {
    shg_tensor parts[TRAINER_MAX_STATICS + 2] = {x};
    for (int i = 0; i < data->static_count; i++) {
        const trainer_array *array = &data->statics[i];
        parts[1 + i] = shg_expand(gather(data, array, count, samples, NULL, 1),
                                  field_shape(count, array->channels, data->x.grid));
    }
    return data->static_count ? shg_cat(parts, 1 + data->static_count, 1) : x;
}

trainer_batch data_batch(const trainer_data *data, trainer_windows windows, int64_t count,
                         const int64_t *numbers, int64_t first) {
    const trainer_array *x = &data->x, *y = &data->y;
    int64_t *samples = cli_allocate(data->command, 2 * (size_t)count * sizeof *samples);
    int64_t *starts = samples + count;
    for (int64_t i = 0; i < count; i++) {
        int64_t number = numbers ? numbers[i] : first + i;
        samples[i] = data->first_sample + number / windows.each;
        starts[i] = data->first_frame + windows.start + number % windows.each;
    }
    trainer_batch batch = {SHG_NONE, SHG_NONE};
    if (y->source) {
        fill(starts, count, x->frames - data->frames, 0);
        batch.x = gather(data, x, count, samples, starts, data->frames);
        fill(starts, count, 0, 0);
        if (windows.steps) batch.y = gather(data, y, count, samples, starts, windows.steps);
    } else {
        shg_tensor all = gather(data, x, count, samples, starts, data->frames + windows.steps);
        batch.x = frames_of(all, x->channels, 0, data->frames);
        if (windows.steps) batch.y = frames_of(all, x->channels, data->frames, windows.steps);
    }
    batch.x = with_statics(data, batch.x, count, samples);
    cli_free(samples);
    return batch;
}
