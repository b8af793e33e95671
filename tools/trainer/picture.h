/* The picture of one sample: input, truth, prediction and error. */
#ifndef SHG_TRAINER_PICTURE_H
#define SHG_TRAINER_PICTURE_H

#include "trainer/data.h"

/* Draws the first sample of `data`. `caption` says which set that is. */
void picture_write(const char *path, const trainer_data *data, int64_t steps, const char *caption);

#endif
