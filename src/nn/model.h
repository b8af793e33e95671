/* The inside of a model. model.c makes one, model_options.c checks and stores its options,
 * model_statistics.c measures data, model_steps.c predicts and trains, and model_blocks.c does both
 * on a caller's own arrays. */
#ifndef SHG_NN_MODEL_H
#define SHG_NN_MODEL_H

#include "nn/models/net.h"
#include "nn/params.h"

/* A network and its default sizes. A size of 0 is one that it does not have. */
typedef struct {
    const char *name;
    shg_tensor (*apply)(shg_net net, shg_tensor x); /* null for the FNO, which is a shg_fno */
    int64_t width, layers, modes, hidden;
    int64_t max_layers;
    bool fourier; /* it has modes for each axis, and may be padded */
} shg_network_traits;

/* Indexed by shg_network. */
extern const shg_network_traits shg_networks[SHG_NETWORK_TRANSOLVER + 1];

/* How one kind of field is standardised. All are absent with SHG_NORMALIZE_NONE. */
typedef struct {
    shg_tensor mean, deviation; /* buffers, which broadcast against (batch, channels, grid...) */
    /* Of the data measured so far, in float64 and along axis 0: the cells, their mean, and their
     * squares about it. They are one tensor so that a failure changes all three or none. */
    shg_tensor moments;
} shg_scale;

enum { SHG_SCALE_INPUT, SHG_SCALE_OUTPUT, SHG_SCALE_STATIC, SHG_SCALES };

struct shg_model {
    shg_owned owned;
    shg_ctx *ctx;
    shg_model_opts opts; /* with the defaults filled in */
    shg_params *params;
    shg_optim *adam;
    shg_fno *fno; /* null for the other networks */
    shg_scale scales[SHG_SCALES];
    enum { SHG_STATISTICS_UNKNOWN, SHG_STATISTICS_MISSING, SHG_STATISTICS_SET } statistics;
};

static inline int64_t shg_model_frames(const shg_model_opts *opts) {
    return opts->frames ? opts->frames : 1;
}

/* The channels of an input that come before the static ones. */
static inline int64_t shg_model_frame_channels(const shg_model_opts *opts) {
    return shg_model_frames(opts) * opts->in_channels;
}

/* Fills in the defaults, or fails the context. */
bool shg_model_complete_opts(shg_ctx *ctx, const char *op, shg_model_opts *opts);
/* As notes of the set, and from the metadata of a file. */
void shg_model_store_opts(shg_params *params, const shg_model_opts *opts);
bool shg_model_read_opts(shg_ctx *ctx, const char *path, shg_model_opts *opts);

/* Fails the context on a null model, or on tensors that do not suit it. `y` may be null. */
bool shg_model_check(const shg_model *model, const char *op, shg_tensor x, const shg_tensor *y);

void shg_model_add_scales(shg_model *model);
/* Measures this batch, unless the model has statistics. */
void shg_model_ensure_statistics(shg_model *model, shg_tensor x, shg_tensor y);

/* All of a training step but the update, which comes last so that a failure changes no weight. */
shg_tensor shg_model_backward(shg_model *model, shg_tensor x, shg_tensor y, const shg_optim *optim);

/* `count` channels of `x`, from `first` on. */
shg_tensor shg_channels_of(shg_tensor x, int64_t first, int64_t count);
/* (batch, frames x channels, grid...) as (batch, frames, channels, grid...). */
shg_tensor shg_frames_apart(shg_tensor x, int64_t channels);
/* The axes from `first` to the last of `x`. */
shg_dims shg_axes_from(shg_tensor x, int first);

#endif
