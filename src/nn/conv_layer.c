/* A convolution that owns its weights. */
#include <inttypes.h>
#include <stdlib.h>

#include "nn/params.h"
#include "shardgrad/conv.h"

struct shg_conv_layer {
    shg_owned owned;
    shg_ctx *ctx;
    shg_tensor weight, bias;
    shg_conv_opts opts;
    bool transposed;
};

static const char op[] = "conv_layer_new";

static void destroy(shg_owned *owned) {
    shg_conv_layer_free((shg_conv_layer *)owned);
}

static bool weight_shape(const shg_conv_layer *layer, int64_t inputs, int64_t outputs,
                         shg_dims kernel, shg_dims *shape) {
    int64_t groups = layer->opts.groups ? layer->opts.groups : 1;
    bool good_kernel = kernel.count >= 1 && kernel.count <= 3;
    for (int a = 0; good_kernel && a < kernel.count; a++) good_kernel = kernel.at[a] > 0;
    if (!good_kernel) {
        shg_fail(layer->ctx, SHG_ERR_ARGUMENT, "%s: the kernel must have 1 to 3 positive sizes",
                 op);
        return false;
    }
    if (inputs < 1 || outputs < 1 || groups < 1 || inputs % groups != 0 || outputs % groups != 0) {
        shg_fail(layer->ctx, SHG_ERR_ARGUMENT,
                 "%s: %" PRId64 " inputs and %" PRId64
                 " outputs must be positive multiples of the %" PRId64 " groups",
                 op, inputs, outputs, groups);
        return false;
    }
    *shape =
        layer->transposed ? SHG_DIMS(inputs, outputs / groups) : SHG_DIMS(outputs, inputs / groups);
    for (int a = 0; a < kernel.count; a++) shape->at[shape->count++] = kernel.at[a];
    return shg_check_shape(layer->ctx, op, shape->count, shape->at);
}

/* Splits the bias as the weight splits the output channels, or their groups. */
static const shg_layout *bias_layout(const shg_conv_layer *layer, int64_t outputs) {
    const shg_value *weight = shg_get(layer->weight, op);
    int dim = layer->transposed && layer->opts.groups <= 1 ? 1 : 0;
    const shg_partition *partition = weight ? weight->sharding.partitions[dim] : NULL;
    if (!partition) return NULL;
    shg_dims placements = shg_placements(layer->weight);
    for (int m = 0; m < placements.count; m++)
        placements.at[m] = placements.at[m] == dim ? 0 : SHG_REPLICATE;
    int64_t *sizes = shg_host_alloc(&layer->ctx->world, (size_t)partition->parts * sizeof *sizes);
    if (!sizes) return NULL;
    int64_t size = weight->sharding.shape[dim];
    for (int part = 0; part < partition->parts; part++)
        sizes[part] = partition->offsets[part + 1] * outputs / size -
                      partition->offsets[part] * outputs / size;
    const shg_layout *layout =
        shg_with_sizes(shg_split(layer->ctx, placements), 0, sizes, partition->parts);
    free(sizes);
    return layout;
}

static shg_tensor add_param(shg_params *params, const char *name, const char *suffix,
                            shg_dims shape, const shg_param_opts *opts) {
    char *full = shg_joined(params->ctx, name, suffix);
    shg_tensor param = full ? shg_param(params, full, shape, opts) : shg_poison(params->ctx);
    free(full);
    return param;
}

shg_conv_layer *shg_conv_layer_new(shg_params *params, const char *name, int64_t inputs,
                                   int64_t outputs, shg_dims kernel,
                                   const shg_conv_layer_opts *opts) {
    if (!shg_params_usable(params, op)) return NULL;
    shg_ctx *ctx = params->ctx;
    if (!name) {
        shg_fail(ctx, SHG_ERR_ARGUMENT, "%s: the name is null", op);
        return NULL;
    }
    shg_conv_layer made = {.owned.destroy = destroy, .ctx = ctx};
    shg_conv_layer_opts o;
    shg_dims shape;
    if (!shg_read_opts(ctx, op, opts, &o, sizeof o) ||
        !shg_read_opts(ctx, op, o.conv, &made.opts, sizeof made.opts))
        return NULL;
    made.opts.size = sizeof made.opts;
    made.transposed = o.transposed;
    if (!weight_shape(&made, inputs, outputs, kernel, &shape)) return NULL;

    shg_param_opts drawn = {.size = sizeof drawn,
                            .layout = o.layout,
                            .fan_in = shg_product(shape.at + 1, (int)shape.count - 1),
                            .dtype = o.dtype};
    made.weight = add_param(params, name, ".weight", shape, &drawn);
    if (!o.no_bias) {
        drawn.layout = bias_layout(&made, outputs);
        made.bias = add_param(params, name, ".bias", SHG_DIMS(outputs), &drawn);
    }
    shg_conv_layer *layer = shg_failed(ctx) ? NULL : shg_host_alloc(&ctx->world, sizeof *layer);
    if (!layer) return NULL;
    *layer = made;
    shg_own(ctx, &layer->owned);
    return layer;
}

shg_tensor shg_conv_layer_apply(const shg_conv_layer *layer, shg_tensor x) {
    if (!layer)
        return shg_failed(x.ctx)
                   ? shg_poison(x.ctx)
                   : shg_fail(x.ctx, SHG_ERR_USAGE, "conv_layer_apply: the layer is null");
    return (layer->transposed ? shg_conv_transpose : shg_conv)(x, layer->weight, layer->bias,
                                                               &layer->opts);
}

void shg_conv_layer_free(shg_conv_layer *layer) {
    if (!layer) return;
    shg_disown(layer->ctx, &layer->owned);
    free(layer);
}
