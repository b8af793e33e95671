/* All that defines a model and its training. One table gives each setting's flag, and its key in
 * the metadata of a model file or a checkpoint. */
#ifndef SHG_FNO_SETTINGS_H
#define SHG_FNO_SETTINGS_H

#include "common/cli.h"

enum { FNO_MAX_DIMS = 3, FNO_MAX_SETTINGS = 48 };
enum { NORMALIZE_GLOBAL, NORMALIZE_CHANNEL, NORMALIZE_POINT, NORMALIZE_NONE };
enum { LOSS_L2, LOSS_H1, LOSS_MSE };

typedef struct {
    int64_t width, layers, hidden;
    int block;
    int64_t lift_hidden, mlp_hidden; /* 0 for the default */
    shg_dims modes;                  /* one count for all axes, or one for each */
    double padding;
    bool no_coords;
    int normalize, dtype;
    int64_t dims;   /* grid axes; 0 until known */
    int64_t frames; /* that the model reads; 0 if it does not step in time */

    int64_t epochs, batch, seed;
    int64_t rollout; /* frames that training predicts; 0 if it does not step in time */
    double lr, weight_decay, clip;
    int loss, schedule;
    bool augment;

    /* From the training data. Channels are those of one frame. */
    int64_t in_channels, out_channels, samples;
    bool channel_axis; /* the targets have one */
    shg_dims grid;
    shg_dims x_shape; /* of the run's own inputs; `grid` may be that of an earlier model */

    double loss_sum, seconds; /* of an unfinished epoch */

    bool given[FNO_MAX_SETTINGS]; /* on the command line, by position in the table */
} fno_settings;

/* Which of a file's settings to take. A flag that contradicts one is an error, with exceptions. */
typedef enum {
    TAKE_TO_PREDICT, /* all */
    TAKE_TO_INIT,    /* the model's; --padding and --dtype may differ */
    TAKE_TO_RESUME   /* all; --epochs may differ */
} fno_purpose;

fno_settings settings_default(void);
/* Writes the flags, at most FNO_MAX_SETTINGS, and returns their number. */
int settings_flags(fno_settings *settings, cli_flag *flags);
void settings_store(fno_settings *settings, shg_params *params);
void settings_take(cli_command *command, fno_settings *settings, const char *path,
                   fno_purpose purpose);

#endif
