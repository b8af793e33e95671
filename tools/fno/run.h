/* A training run. train.c sets one up and reports on it, and epochs.c carries it out. */
#ifndef SHG_FNO_RUN_H
#define SHG_FNO_RUN_H

#include "fno/data.h"
#include "fno/files.h"

typedef struct {
    cli_command *command;
    fno_settings settings;
    fno_path checkpoint, metrics;
    fno_data train, test; /* `test` has no samples if it was not given */
    fno_model model;
    fno_grid train_grid, test_grid;
    shg_optim *optim;
    shg_loader *loader;
    shg_replay *update;
    shg_tensor last_loss; /* the latest step's, until it is counted */
    int64_t last_count;   /* that step's samples */
    int64_t step_bytes;   /* the most that one step has sent */
} fno_run;

static inline int64_t run_steps_per_epoch(const fno_run *run) {
    return (run->train.samples - 1) / run->settings.batch + 1;
}

/* The frames that a prediction has. */
static inline int64_t run_rollout(const fno_run *run) {
    return run->settings.rollout ? run->settings.rollout : 1;
}

/* Trains until the last epoch, with a checkpoint after each, and returns the mean relative L2 error
 * on the test data, or else the training data. On SIGTERM or SIGINT it saves and exits. */
double run_epochs(fno_run *run);

#endif
