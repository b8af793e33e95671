/* All that defines a model and its training. One table gives each setting's flag. The library
 * stores the model's options in its files, and the command adds the rest under their flags' names.
 */
#ifndef SHG_TRAINER_SETTINGS_H
#define SHG_TRAINER_SETTINGS_H

#include "common/cli.h"

enum { TRAINER_MAX_DIMS = 3, TRAINER_MAX_SETTINGS = 56 };

typedef struct {
    /* The command is shg-fno, which keeps the flags, defaults and output that it always had. */
    bool classic;

    /* Zero, or below it for .padding and .predict_change, until a size is known. */
    shg_model_opts model;
    bool no_coords, periodic; /* the options of those names, as a flag needs them */

    int64_t epochs, batch, seed, patience;
    int64_t rollout; /* frames that training predicts; 0 if it does not step in time */
    int64_t warmup;  /* steps; negative until known */
    double lr, weight_decay, clip, validation;
    int schedule;
    bool augment;
    bool series;       /* axis 0 of --x is time */
    bool every_window; /* or else a batch of trajectories starts at one random frame */

    /* From the training data. */
    int64_t samples;
    bool channel_axis; /* the targets have one */
    shg_dims x_shape;  /* of the run's own inputs; the model's grid may be that of an earlier run */

    double loss_sum, seconds; /* of an unfinished epoch */
    int64_t best_epoch;       /* from 1; 0 if none has ended */
    double best_score, best_test_error;

    bool given[TRAINER_MAX_SETTINGS]; /* on the command line, by position in the table */
} trainer_settings;

/* Which of a file's settings to take. A flag that contradicts one is an error, with exceptions. */
typedef enum {
    TAKE_TO_PREDICT, /* all */
    TAKE_TO_INIT,    /* the model's; --padding and --dtype may differ */
    TAKE_TO_RESUME   /* all; --epochs and --patience may differ, and --lr unless it is shg-fno */
} trainer_purpose;

trainer_settings settings_default(bool classic);
/* Writes the flags, at most TRAINER_MAX_SETTINGS, and returns their number. */
int settings_flags(trainer_settings *settings, cli_flag *flags);
/* Loads the model at `path`, and takes its settings. The caller frees the model. */
shg_model *settings_take(cli_command *command, trainer_settings *settings, const char *path,
                         trainer_purpose purpose);
/* Gives what is still unknown the default that suits the network and the data. */
void settings_complete(trainer_settings *settings, bool periodic_data, int64_t epoch_size);
void settings_store(trainer_settings *settings, const shg_model *model);

/* "fno", "unet"... */
cli_text settings_network(const trainer_settings *settings);

static inline int64_t settings_rollout(const trainer_settings *settings) {
    return settings->rollout ? settings->rollout : 1;
}

#endif
