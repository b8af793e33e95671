/* A training run. train.c sets one up and reports on it, epochs.c carries it out, and metrics.c
 * records and draws its course. */
#ifndef SHG_FNO_RUN_H
#define SHG_FNO_RUN_H

#include "fno/errors.h"
#include "fno/files.h"

typedef struct {
    cli_command *command;
    fno_settings settings;
    fno_path checkpoint, best, metrics, curves;
    fno_data train, validation, test; /* the last two may have no samples */
    shg_model *model;
    shg_optim *optim;
    shg_loader *loader; /* of the training windows */
    shg_replay *update;
    shg_tensor last_loss; /* the latest step's, until it is counted */
    int64_t last_count;   /* that step's windows */
    int64_t step_bytes;   /* the most that one step has sent */
    double drawn;         /* when the curves last were */
} fno_run;

static inline fno_windows run_windows(const fno_run *run, const fno_data *data) {
    return data_windows(data, settings_rollout(&run->settings), run->settings.every_window);
}

/* The windows of an epoch. */
static inline int64_t run_epoch_size(const fno_run *run) {
    return run->train.samples * run_windows(run, &run->train).each;
}

/* The data whose errors the run ends with. */
static inline const fno_data *run_reported(const fno_run *run) {
    if (run->test.samples) return &run->test;
    return run->validation.samples ? &run->validation : &run->train;
}

/* Trains until the last epoch, or until its patience ends, with a checkpoint after each. It returns
 * the errors on run_reported(). On a signal it saves and exits. */
fno_errors run_epochs(fno_run *run);

/* What an epoch has shown. Errors that were not measured have no data. */
typedef struct {
    int64_t epoch; /* from 0 */
    double loss, rate, seconds;
    fno_errors validation, test;
    fno_errors rollout; /* of a few long predictions */
    bool best;
} fno_epoch;

/* Puts the epoch's line in the metrics, in place of any from that epoch on. */
void metrics_write(const fno_run *run, const fno_epoch *epoch);
/* Draws the metrics, unless that was done a moment ago and this is not the `last` time. */
void metrics_draw(fno_run *run, bool last);

#endif
