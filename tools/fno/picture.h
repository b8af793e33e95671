/* The picture of one sample: input, truth, prediction and error. */
#ifndef SHG_FNO_PICTURE_H
#define SHG_FNO_PICTURE_H

#include "fno/data.h"

/* Draws the first sample of `data`. `caption` says which set that is. */
void picture_write(const char *path, const fno_data *data, int64_t steps, const char *caption);

#endif
