/* An FNO with what surrounds it: standardising, coordinates, and stepping in time. */
#ifndef SHG_FNO_MODEL_H
#define SHG_FNO_MODEL_H

#include "fno/settings.h"

/* A mean and a deviation, which broadcast against (batch, channels, grid...). */
typedef struct {
    shg_tensor mean, deviation;
} fno_scale;

typedef struct {
    shg_ctx *ctx;
    const fno_settings *settings;
    shg_params *params;
    shg_fno *net;
    fno_scale in, out; /* buffers of the set; absent with NORMALIZE_NONE */
} fno_model;

/* What a model needs on one grid, split as the fields are. It lasts until the context closes. */
typedef struct {
    const fno_model *model;
    shg_dims sizes;
    shg_tensor coords;
    fno_scale in, out;
} fno_grid;

fno_model model_new(shg_ctx *ctx, const fno_settings *settings);
fno_grid model_on_grid(const fno_model *model, shg_dims sizes);
/* For an array of `shape` that ends in the grid. Axis 0 is split as the batch if `batch` is set. */
const shg_layout *model_layout(const fno_model *model, shg_dims shape, bool batch);

/* Takes the frames that the model reads, joined along the channel axis, and gives `steps` frames
 * joined likewise, each predicted from those before. A model with no time has one frame of each. */
shg_tensor model_predict(const fno_grid *grid, shg_tensor x, int64_t steps);

/* (first, second, sizes...) */
shg_dims field_shape(int64_t first, int64_t second, shg_dims sizes);
/* `count` frames, from `first` on, of those joined along the channel axis of `x`. */
shg_tensor frames_of(shg_tensor x, int64_t channels, int64_t first, int64_t count);

#endif
