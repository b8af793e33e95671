/* How far predictions are from the truth, in all, by channel and by frame. Cells that are NaN in
 * the data are left out, and so is the relative error of a target that is all zero. */
#ifndef SHG_FNO_ERRORS_H
#define SHG_FNO_ERRORS_H

#include "fno/data.h"

typedef struct {
    double sum, count;
} fno_mean;

/* Each is a mean over samples. The relative L2 error takes a sample's frames together. VRMSE is The
 * Well's: sqrt(mean square error / (the truth's variance + 1e-7)), for each frame and channel. */
typedef struct {
    fno_mean error, vrmse;
} fno_score;

typedef struct {
    fno_score model, still; /* standing still predicts the last frame that was read */
} fno_scores;

/* The relative error of several channels is the mean of theirs; shg-fno takes them as one field. */
typedef struct {
    const fno_data *data;
    int64_t frames;
    fno_scores all, *by_channel, *by_frame;
    bool overflowed; /* a prediction was not finite */
} fno_errors;

fno_errors errors_new(const fno_data *data, int64_t frames);
void errors_free(fno_errors *errors);
/* `prediction` may have more frames than are measured, which may be none. Call it in a scope. */
void errors_add(fno_errors *errors, fno_batch batch, shg_tensor prediction);
/* A table of the channels, on stdout. */
void errors_print(const fno_errors *errors);

/* NaN if nothing was measured. */
static inline double mean_of(fno_mean mean) {
    return mean.sum / mean.count;
}

#endif
