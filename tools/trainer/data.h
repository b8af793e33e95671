/* Inputs and targets in files. data.c says what their axes mean, batches.c reads them, and survey.c
 * checks and measures them. Each function ends the command, with a message, on data that will not
 * do. */
#ifndef SHG_TRAINER_DATA_H
#define SHG_TRAINER_DATA_H

#include "trainer/settings.h"

enum { TRAINER_MAX_STATICS = 16 };

/* The files of one set of data, as flags name them. */
typedef struct {
    const char *x_flag, *y_flag, *static_flag;
    cli_list x, y, statics;
} trainer_files;

/* A source, seen as (samples, frames, channels, grid...). It may lack any of the first three axes.
 */
typedef struct {
    const char *flag, *text;
    shg_source *source; /* null if it was not given */
    shg_dims shape;
    shg_dims grid; /* empty for a static input that has one number a channel */
    int64_t samples, frames, channels;
    bool sample_axis, frame_axis, channel_axis;
    shg_tensor whole; /* a static input that all samples share, once it has been read */
} trainer_array;

/* With `y`, the model reads the last frames of `x`, and `y` holds those that follow. Without it,
 * `x` holds whole trajectories. A window is the frames that the model reads, and its targets. */
typedef struct {
    cli_command *command;
    const trainer_settings *settings;
    const shg_model *model; /* from data_attach() */
    trainer_array x, y, statics[TRAINER_MAX_STATICS + 1];
    int static_count;
    int64_t first_sample, samples; /* that belong to this set; none if it was not given */
    int64_t first_frame;           /* of its trajectories */
    int64_t frames;                /* that the model reads */
    int64_t target_frames;         /* that follow its first window's; 0 if there is no target */
} trainer_data;

/* The flag for one of the lists. shg-fno takes one file, and shardgrad joins several. */
cli_flag data_flag(const trainer_settings *settings, const char *name, const char *help,
                   cli_list *list);

trainer_data data_open(cli_command *command, const trainer_settings *settings,
                       const trainer_files *files);
/* Sets what the training data decides and is not yet known: axes, channels and the grid. */
void data_complete_settings(const trainer_data *data, trainer_settings *settings);
/* Gives the axes their meanings, and checks them against the model's settings. */
void data_interpret(trainer_data *data, const trainer_files *files);
int64_t data_static_channels(const trainer_data *data);
/* Whether the file says that every grid axis wraps around. */
bool data_is_periodic(const trainer_data *data);
/* Takes the last `share` of the samples out of `data`; or of a lone trajectory's frames. */
trainer_data data_split(trainer_data *data, double share);
/* The name of a target's channel, from the file, or else its number. */
cli_text data_channel_name(const trainer_data *data, int64_t channel);

static inline const trainer_array *data_targets(const trainer_data *data) {
    return data->y.source ? &data->y : &data->x;
}

/* Readies the data to be read for `model`. */
void data_attach(trainer_data *data, const shg_model *model);
/* For an array of `shape` that ends in the grid. Axis 0 is split as the batch if `batch` is set. */
const shg_layout *data_layout(const trainer_data *data, shg_dims shape, bool batch);

/* Which windows a pass takes. Window w is of sample w / each, and starts at its frame
 * start + w % each. */
typedef struct {
    int64_t each, start;
    int64_t steps; /* target frames; it may be 0 */
} trainer_windows;

/* Every window with `steps` target frames, or else the first of each sample. */
trainer_windows data_windows(const trainer_data *data, int64_t steps, bool every);

typedef struct {
    shg_tensor x, y; /* as shg_model_train() takes them; y is absent if no frame is asked for */
} trainer_batch;

/* The windows with these numbers; or, given null, those from `first` on. */
trainer_batch data_batch(const trainer_data *data, trainer_windows windows, int64_t count,
                         const int64_t *numbers, int64_t first);
/* Some frames of `count` samples from `first` on, as (count, frames x channels, grid...). */
shg_tensor data_piece(const trainer_data *data, const trainer_array *array, int64_t first,
                      int64_t count, int64_t start, int64_t frames);
/* `count` frames, from `first` on, of those joined along the channel axis of `x`. */
shg_tensor frames_of(shg_tensor x, int64_t channels, int64_t first, int64_t count);
/* (batch, frames x channels, grid...) as (batch, frames, channels, grid...), in float64. */
shg_tensor frames_apart(shg_tensor x, int64_t channels);
/* The sum over the grid of such a tensor, where `known` holds. */
shg_tensor grid_sum(shg_tensor known, shg_tensor x);

/* Checks that no value is infinite, and says how many are NaN, which shg-fno refuses. No target may
 * be zero for `span` frames in a row, among its first `frames`; a span of 0 allows zeros. For
 * `training` data, it warns if the loss lets one channel hide another. */
void data_check(const trainer_data *data, int64_t span, int64_t frames, bool training);
/* Sets the model's means and deviations. */
void data_measure(const trainer_data *data, shg_model *model);

#endif
