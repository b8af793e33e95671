/* A model: a network with all that surrounds it, so that it works in the data's own units.
 *
 *     shg_model *model = shg_model_load(ctx, "run/model.safetensors");
 *     shg_tensor next = shg_model_predict(model, x, 1);
 *
 * Inputs are (batch, channels, grid...), float32 or float64, of any grid size and on any split.
 * Their channels are the frames that the model reads, oldest first, and then the static channels.
 * Results and targets are (batch, frames x out_channels, grid...).
 *
 * A NaN marks a cell with no data, such as land. The network sees the mean there, and the cell is
 * left out of the statistics and the loss. When stepping in time, what is NaN in the last frame
 * stays NaN. Otherwise a result is NaN where all of the in_channels are. */
#ifndef SHARDGRAD_MODEL_H
#define SHARDGRAD_MODEL_H

#include "shardgrad/fno.h"
#include "shardgrad/optim.h"

SHG_BEGIN_DECLS

typedef struct shg_model shg_model;

/* docs/training.md describes each network, and gives its default sizes. */
typedef enum {
    SHG_NETWORK_FNO = 0,
    SHG_NETWORK_FFNO,
    SHG_NETWORK_SFNO, /* on a sphere, whose grid is (latitude, longitude) */
    SHG_NETWORK_UNET,
    SHG_NETWORK_CONVNEXT,
    SHG_NETWORK_TRANSOLVER
} shg_network;

/* What shares one mean and deviation. */
typedef enum {
    SHG_NORMALIZE_CHANNEL = 0,
    SHG_NORMALIZE_GLOBAL,
    SHG_NORMALIZE_POINT, /* each channel at each point of .grid; resampled for other grids */
    SHG_NORMALIZE_NONE
} shg_normalization;

typedef enum {
    /* The root mean square error of each sample, frame and channel, in deviations of the network's
     * output. So the channels weigh alike, whatever their units. */
    SHG_LOSS_RMSE = 0,
    SHG_LOSS_L2, /* these are shg_relative_l2(), shg_relative_h1() and shg_mse(), in data units */
    SHG_LOSS_H1,
    SHG_LOSS_MSE
} shg_loss;

typedef struct {
    uint64_t size;
    int64_t dims;                      /* grid axes, 1 to 3; default: 2 */
    int64_t in_channels, out_channels; /* of one frame; defaults: 1, and in_channels */
    int64_t frames;                    /* if set, it steps in time, and reads this many frames */
    int64_t static_channels;           /* inputs that are never predicted, such as a forcing */
    int64_t width, layers;             /* default: the network's own */
    int64_t hidden;                    /* the head's channels in fno and ffno; default: 128 */
    int64_t lift_hidden, mlp_hidden;   /* as in shg_fno_opts */
    /* One count for all grid axes, or one for each: Fourier modes. sfno takes a number of degrees,
     * and transolver of slices. Default: the network's own, or as many as .grid has. */
    shg_dims modes;
    shg_dims grid;  /* the training data's, if known */
    double padding; /* for fno and ffno, as in shg_fno_opts */
    double noise;   /* added to the frames that training reads, in deviations */
    shg_network network;
    shg_fno_block_kind block; /* for fno */
    shg_dtype dtype;          /* of the weights: SHG_F32 or SHG_F64 */
    shg_normalization normalize;
    shg_loss loss;
    int32_t no_coords;      /* do not give the network each point's coordinates */
    int32_t predict_change; /* the network gives the change from the last frame; needs .frames */
    int32_t periodic;       /* convolutions, and H1's differences, wrap around */
    int32_t gauss_grid;     /* sfno's latitudes are Gauss nodes, and not equiangular with poles */
    int32_t neuraloperator; /* as in shg_fno_opts */
} shg_model_opts;

/* Agreed. Makes a model with fresh weights. Null after a failure. */
SHG_API shg_model *shg_model_new(shg_ctx *ctx, const shg_model_opts *opts);
/* Agreed. Loads a model file or a checkpoint, on any mesh. Null after a failure. */
SHG_API shg_model *shg_model_load(shg_ctx *ctx, const char *path);
/* Agreed. Writes the weights, statistics and options. If it fails, an earlier file is intact. */
SHG_API shg_status shg_model_save(const shg_model *model, const char *path);
/* Local. Frees the model and its parameters. */
SHG_API void shg_model_free(shg_model *model);

/* Local. The options, with the defaults filled in; and the set that holds the weights and the
 * statistics, and has the options as its notes. Both last as long as the model. */
SHG_API const shg_model_opts *shg_model_options(const shg_model *model);
SHG_API shg_params *shg_model_params(const shg_model *model);
/* Local. `layout` with the shard sizes that share out the model's work best, for inputs and targets
 * of `shape`, whose last axes are the grid. */
SHG_API const shg_layout *shg_model_layout(const shg_model *model, const shg_layout *layout,
                                           shg_dims shape);

/* Sets the means and deviations to those of all the batches that this call has been given. When
 * stepping in time, the frames that count are those of `y`. */
SHG_API shg_status shg_model_measure(shg_model *model, shg_tensor x, shg_tensor y);

/* `steps` frames, each predicted from those before it, with the type and split of `x`. It is
 * differentiable, so call it between shg_no_grad_begin() and shg_no_grad_end() to save memory. */
SHG_API shg_tensor shg_model_predict(const shg_model *model, shg_tensor x, int64_t steps);
/* The bare network, with no statistics, coordinates or masks. */
SHG_API shg_tensor shg_model_apply(const shg_model *model, shg_tensor x);

/* One training step, through as many frames as `y` has. It gives the loss before the update.
 * `optim` is an optimiser of shg_model_params(), or null for the model's own: Adam at 1e-3. A model
 * with no statistics yet takes those of its first batch. A failure changes no weight. */
SHG_API shg_tensor shg_model_train(shg_model *model, shg_tensor x, shg_tensor y, shg_optim *optim);

/* Agreed. The same two on each rank's own arrays in host memory, with the cells between them left
 * alone. Each block's data, dtype, ndim, shape and strides are as shg_from_block() takes them, so
 * blocks may be uneven or empty. The channels of `y` give the number of steps, and `loss` may be
 * null. They need no step around them. */
SHG_API shg_status shg_model_predict_block(const shg_model *model, const shg_layout *layout,
                                           const shg_block *x, const shg_block *y);
SHG_API shg_status shg_model_train_block(shg_model *model, const shg_layout *layout,
                                         const shg_block *x, const shg_block *y, shg_optim *optim,
                                         double *loss);

SHG_END_DECLS

#endif
