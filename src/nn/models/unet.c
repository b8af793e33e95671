/* A U-Net (Ronneberger et al., arXiv 1505.04597), with group norm and GELU. */
#include "nn/models/net.h"

static shg_tensor block(shg_net net, shg_tensor x, int64_t width) {
    shg_scope_begin(net.ctx);
    for (int i = 0; i < 2; i++) {
        x = shg_net_conv(shg_part(net, "conv%d", i), x, width, 3, 1, 1);
        x = shg_gelu(shg_net_group_norm(shg_part(net, "norm%d", i), x, shg_net_groups(net)));
    }
    return shg_scope_end(net.ctx, x);
}

/* An axis of odd length repeats its last point. */
static shg_tensor halve(shg_net net, shg_tensor x) {
    shg_dims none = shg_net_each_axis(net, 0), odd = none;
    shg_pad_opts repeat = {.size = sizeof repeat};
    bool any = false;
    for (int a = 0; a < odd.count; a++) {
        odd.at[a] = shg_size(x, 2 + a) % 2;
        repeat.edges[a] = SHG_EDGE_REPLICATE;
        any = any || odd.at[a];
    }
    return shg_max_pool(any ? shg_pad(x, none, odd, &repeat) : x, shg_net_each_axis(net, 2), NULL);
}

static shg_tensor level(shg_net net, shg_tensor x, int depth) {
    int64_t width = net.opts->width << depth;
    if (depth == net.opts->layers) return block(shg_part(net, "middle"), x, width);
    shg_scope_begin(net.ctx);
    shg_tensor skip = block(shg_part(net, "down%d", depth), x, width);
    x = level(net, halve(net, skip), depth + 1);
    x = shg_net_upsample(shg_part(net, "grow%d", depth), x, skip);
    x = block(shg_part(net, "up%d", depth), shg_cat((shg_tensor[]){x, skip}, 2, 1), width);
    return shg_scope_end(net.ctx, x);
}

shg_tensor shg_net_unet(shg_net net, shg_tensor x) {
    return shg_net_linear(shg_part(net, "out"), level(net, x, 0), net.opts->out_channels);
}
