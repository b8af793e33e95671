/* Convolutions over 1 to 3 grid axes, of real tensors shaped (batch, channels, grid...).
 *
 * They serve splits of the batch, the grid, the channels and whole groups as they are; docs/ops.md
 * says what each sends. A result that has its input's grid has its split too. Results keep their
 * channels innermost in memory, which is the order that the next convolution reads fastest. */
#ifndef SHARDGRAD_CONV_H
#define SHARDGRAD_CONV_H

#include "shardgrad/params.h"
#include "shardgrad/shape.h"

SHG_BEGIN_DECLS

/* Each shg_dims has a value for each grid axis, or one value for all. `edges` does not: one value
 * sets the first axis alone. For all axes, write `.edges = SHG_EDGES(SHG_EDGE_PERIODIC)`. */
typedef struct {
    uint64_t size;
    shg_dims stride;         /* default: 1 */
    shg_dims dilation;       /* default: 1 */
    shg_dims padding;        /* cells before the first; default: 0, which is "valid" */
    shg_dims padding_high;   /* cells after the last; default: as `padding` */
    shg_dims output_padding; /* transposed only: more outputs, below the stride or dilation */
    int64_t groups;          /* default: 1 */
    shg_edge edges[3];       /* what the padding holds on each grid axis; default: zeros */
    int32_t same; /* pad to give ceil(n / stride) outputs, or n * stride if transposed; an odd cell
                     goes to the high end */
    int32_t gelu; /* apply shg_gelu() to the result, in the same pass */
    int32_t reserved;
} shg_conv_opts;

/* PyTorch's conv1d to conv3d. `weight` is (outputs, inputs / groups, kernel...), and `bias` is
 * (outputs) or SHG_NONE. */
SHG_API shg_tensor shg_conv(shg_tensor x, shg_tensor weight, shg_tensor bias,
                            const shg_conv_opts *opts);
/* The adjoint of shg_conv() in `x`, plus a bias. `weight` is (inputs, outputs / groups, kernel...).
 * An axis of n cells gives (n - 1) stride + dilation (kernel - 1) + 1, less the padding, plus the
 * output padding. What falls in the padding is dropped, or added where `edges` says. */
SHG_API shg_tensor shg_conv_transpose(shg_tensor x, shg_tensor weight, shg_tensor bias,
                                      const shg_conv_opts *opts);

/* A convolution with its own options and parameters. */
typedef struct shg_conv_layer shg_conv_layer;

typedef struct {
    uint64_t size;
    const shg_conv_opts *conv; /* copied */
    const shg_layout *layout;  /* the weight's; the bias follows its output channels */
    shg_dtype dtype;
    int32_t transposed;
    int32_t no_bias;
    int32_t reserved;
} shg_conv_layer_opts;

/* Adds NAME.weight and NAME.bias to `params`, drawn as in PyTorch. `kernel` has a size for each
 * grid axis. It gives null on failure. */
SHG_API shg_conv_layer *shg_conv_layer_new(shg_params *params, const char *name, int64_t inputs,
                                           int64_t outputs, shg_dims kernel,
                                           const shg_conv_layer_opts *opts);
SHG_API shg_tensor shg_conv_layer_apply(const shg_conv_layer *layer, shg_tensor x);
/* Local. Its parameters stay in their set. */
SHG_API void shg_conv_layer_free(shg_conv_layer *layer);

SHG_END_DECLS

#endif
