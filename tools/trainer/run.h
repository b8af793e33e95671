/* A training run. train.c sets one up and reports on it, epochs.c carries it out, and metrics.c
 * records and draws its course. */
#ifndef SHG_TRAINER_RUN_H
#define SHG_TRAINER_RUN_H

#include "trainer/errors.h"
#include "trainer/files.h"

typedef struct {
    cli_command *command;
    trainer_settings settings;
    trainer_path checkpoint, best, metrics, curves;
    trainer_data train, validation, test; /* the last two may have no samples */
    shg_model *model;
    shg_optim *optim;
    shg_loader *loader; /* of the training windows */
    shg_replay *update;
    shg_tensor last_loss; /* the latest step's, until it is counted */
    int64_t last_count;   /* that step's windows */
    int64_t step_bytes;   /* the most that one step has sent */
    double drawn;         /* when the curves last were */
} trainer_run;

static inline trainer_windows run_windows(const trainer_run *run, const trainer_data *data) {
    return data_windows(data, settings_rollout(&run->settings), run->settings.every_window);
}

/* The windows of an epoch. */
static inline int64_t run_epoch_size(const trainer_run *run) {
    return run->train.samples * run_windows(run, &run->train).each;
}

/* The data whose errors the run ends with. */
static inline const trainer_data *run_reported(const trainer_run *run) {
    if (run->test.samples) return &run->test;
    return run->validation.samples ? &run->validation : &run->train;
}

/* Trains until the last epoch, or until its patience ends, with a checkpoint after each. It returns
 * the errors on run_reported(). On a signal it saves and exits. */
trainer_errors run_epochs(trainer_run *run);

/* What an epoch has shown. Errors that were not measured have no data. */
typedef struct {
    int64_t epoch; /* from 0 */
    double loss, rate, seconds;
    trainer_errors validation, test;
    trainer_errors rollout; /* of a few long predictions */
    bool best;
} trainer_epoch;

/* Puts the epoch's line in the metrics, in place of any from that epoch on. */
void metrics_write(const trainer_run *run, const trainer_epoch *epoch);
/* Draws the metrics, unless that was done a moment ago and this is not the `last` time. */
void metrics_draw(trainer_run *run, bool last);

#endif
