/* Inputs and targets in files: what their axes mean, whether they are sound, and their batches. */
#ifndef SHG_FNO_DATA_H
#define SHG_FNO_DATA_H

#include "fno/model.h"

/* A source, seen as (samples, frames, channels, grid...). It may lack the middle two axes. */
typedef struct {
    const char *flag, *text;
    shg_source *source; /* null if it was not given */
    shg_dims shape, grid;
    int64_t frames, channels;
    bool frame_axis, channel_axis;
} fno_array;

/* With `y`, the model reads the last frames of `x`, and `y` holds those that follow. Without it,
 * `x` holds whole trajectories, and the model reads their first frames. */
typedef struct {
    fno_array x, y;
    int64_t samples;
    int64_t frames;        /* that the model reads */
    int64_t target_frames; /* that follow them; 0 if there is no target */
} fno_data;

/* Each function that takes the command ends it, with a message, on data that will not do. */
fno_data data_open(cli_command *command, const char *x_flag, const char *x, const char *y_flag,
                   const char *y);
/* Sets what the training data decides and is not yet known: axes, channels, grid and modes. */
void data_complete_settings(cli_command *command, const fno_data *data, fno_settings *settings);
/* Gives the axes their meanings, and checks them against the model's settings. */
void data_interpret(cli_command *command, fno_data *data, const fno_settings *settings);

/* Checks that all values are finite, and that no target is zero for `span` frames in a row, among
 * its first `frames`. A span of 0 allows zeros. */
void data_check(cli_command *command, const fno_data *data, const fno_model *model, int64_t span,
                int64_t frames);
/* Sets the model's means and deviations. */
void data_measure(const fno_data *data, const fno_model *model);

typedef struct {
    shg_tensor x, y; /* (batch, frames x channels, grid...); y is absent if no frame is asked for */
} fno_batch;

/* The loader's batch, with `count` target frames. In trajectories, it skips `start` frames. */
fno_batch data_batch(const fno_data *data, const fno_model *model, shg_loader *loader,
                     int64_t start, int64_t count);
/* A loader that goes through the samples in order. */
shg_loader *data_in_order(const fno_data *data, const fno_model *model);

#endif
