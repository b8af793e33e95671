/* How far predictions are from the truth, in all, by channel and by frame. Cells that are NaN in
 * the data are left out, and so is the relative error of a target that is all zero. */
#ifndef SHG_TRAINER_ERRORS_H
#define SHG_TRAINER_ERRORS_H

#include "trainer/data.h"

typedef struct {
    double sum, count;
} trainer_mean;

/* Each is a mean over samples. The relative L2 error takes a sample's frames together. VRMSE is The
 * Well's: sqrt(mean square error / (the truth's variance + 1e-7)), for each frame and channel. */
typedef struct {
    trainer_mean error, vrmse;
} trainer_score;

typedef struct {
    trainer_score model, still; /* standing still predicts the last frame that was read */
} trainer_scores;

/* The relative error of several channels is the mean of theirs; shg-fno takes them as one field. */
typedef struct {
    const trainer_data *data;
    int64_t frames;
    trainer_scores all, *by_channel, *by_frame;
    bool overflowed; /* a prediction was not finite */
} trainer_errors;

trainer_errors errors_new(const trainer_data *data, int64_t frames);
void errors_free(trainer_errors *errors);
/* `prediction` may have more frames than are measured, which may be none. Call it in a scope. */
void errors_add(trainer_errors *errors, trainer_batch batch, shg_tensor prediction);
/* A table of the channels, on stdout. */
void errors_print(const trainer_errors *errors);

/* NaN if nothing was measured. */
static inline double mean_of(trainer_mean mean) {
    return mean.sum / mean.count;
}

#endif
