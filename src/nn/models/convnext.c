/* A U-Net of ConvNeXt blocks (Liu et al., arXiv 2201.03545). */
#include "nn/models/net.h"

static shg_tensor block(shg_net net, shg_tensor x) {
    int64_t width = shg_size(x, 1);
    shg_scope_begin(net.ctx);
    shg_tensor mixed = shg_net_conv(shg_part(net, "depthwise"), x, width, 7, 1, width);
    mixed = shg_net_layer_norm(shg_part(net, "norm"), mixed);
    mixed = shg_net_mlp(shg_part(net, "mlp"), mixed, 4, shg_gelu);
    return shg_scope_end(net.ctx, shg_add(x, mixed));
}

static shg_tensor level(shg_net net, shg_tensor x, int depth) {
    if (depth == net.opts->layers) return block(shg_part(net, "middle"), x);
    shg_scope_begin(net.ctx);
    shg_tensor skip = block(shg_part(net, "down%d", depth), x);
    x = shg_net_conv(shg_part(net, "shrink%d", depth), skip, 2 * shg_size(skip, 1), 2, 2, 1);
    x = shg_net_upsample(shg_part(net, "grow%d", depth), level(net, x, depth + 1), skip);
    return shg_scope_end(net.ctx, block(shg_part(net, "up%d", depth), shg_add(skip, x)));
}

shg_tensor shg_net_convnext(shg_net net, shg_tensor x) {
    x = level(net, shg_net_conv(shg_part(net, "lift"), x, net.opts->width, 3, 1, 1), 0);
    return shg_net_conv(shg_part(net, "out"), x, net.opts->out_channels, 3, 1, 1);
}
