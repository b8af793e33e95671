/* What the networks of this folder are written with: public ops, and layers that find their
 * parameters by name. A network is one function. It is run once on a tiny input to add its
 * parameters, so each size is written only where it is used. */
#ifndef SHG_NN_MODELS_NET_H
#define SHG_NN_MODELS_NET_H

#include "base/util.h"
#include "shardgrad/shardgrad.h"

/* A part of a network, passed by value. */
typedef struct {
    shg_ctx *ctx;
    shg_params *params;
    const shg_model_opts *opts;
    bool building; /* parameters are added to the set, and not looked up */
    char name[64]; /* such as "down0.conv1"; empty for the whole network */
} shg_net;

/* Each maps (batch, channels, grid...) to (batch, opts->out_channels, grid...). */
shg_tensor shg_net_unet(shg_net net, shg_tensor x);
shg_tensor shg_net_convnext(shg_net net, shg_tensor x);
shg_tensor shg_net_ffno(shg_net net, shg_tensor x);
shg_tensor shg_net_sfno(shg_net net, shg_tensor x);
shg_tensor shg_net_transolver(shg_net net, shg_tensor x);

/* The part of `net` with this name. */
SHG_PRINTF(2) shg_net shg_part(shg_net net, const char *format, ...);

/* The parameter that `net` names. It starts uniform within 1 / sqrt(fan_in), or as `value`. */
shg_tensor shg_net_weight(shg_net net, shg_dims shape, int64_t fan_in);
shg_tensor shg_net_filled(shg_net net, shg_dims shape, double value);
/* A complex (width, width, modes) weight, split over all ranks by its modes. */
shg_tensor shg_net_spectral_weight(shg_net net, int64_t modes);

/* Layers on the channels of (batch, channels, grid...), with the parameters NAME.w and NAME.b. */
shg_tensor shg_net_linear(shg_net net, shg_tensor x, int64_t outputs);
shg_tensor shg_net_layer_norm(shg_net net, shg_tensor x);
shg_tensor shg_net_group_norm(shg_net net, shg_tensor x, int64_t groups);
/* Two linear layers, NAME.in and NAME.out, around `ratio` times as many channels. */
shg_tensor shg_net_mlp(shg_net net, shg_tensor x, int64_t ratio,
                       shg_tensor (*activation)(shg_tensor x));
/* A convolution that gives ceil(n / stride) points on an axis of n. */
shg_tensor shg_net_conv(shg_net net, shg_tensor x, int64_t outputs, int64_t kernel, int64_t stride,
                        int64_t groups);
/* A transposed convolution that doubles the grid, cropped to the shape of `like`. */
shg_tensor shg_net_upsample(shg_net net, shg_tensor x, shg_tensor like);

/* `value` for each grid axis. */
shg_dims shg_net_each_axis(shg_net net, int64_t value);
/* The first points of each grid axis of `x`, as many as `shape` has. */
shg_tensor shg_net_crop(shg_tensor x, shg_dims shape);
/* How many groups, or heads, the channels form: 4, or fewer if the width demands it. */
int64_t shg_net_groups(shg_net net);

#endif
