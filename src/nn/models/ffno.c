/* A factorised FNO (Tran et al., arXiv 2111.13802). All layers share one spectral weight for each
 * axis, and the head reads the last layer's update. */
#include "nn/models/net.h"

/* Zeros at the high ends keep a domain that is not periodic from wrapping around. */
static shg_tensor pad(shg_net net, shg_tensor x) {
    if (net.opts->padding == 0) return x;
    shg_dims none = shg_net_each_axis(net, 0), zeros = none;
    for (int a = 0; a < zeros.count; a++)
        zeros.at[a] = (int64_t)((double)shg_size(x, 2 + a) * net.opts->padding + 1e-9);
    return shg_pad(x, none, zeros, NULL);
}

shg_tensor shg_net_ffno(shg_net net, shg_tensor x) {
    const shg_model_opts *opts = net.opts;
    shg_dims shape = shg_shape(x);
    shg_tensor weights[3] = {SHG_NONE}, update = SHG_NONE;
    for (int a = 0; a < opts->dims; a++)
        weights[a] = shg_net_spectral_weight(shg_part(net, "spectral%d", a), opts->modes.at[a]);

    x = pad(net, shg_net_linear(shg_part(net, "lift"), x, opts->width));
    for (int i = 0; i < opts->layers; i++) {
        if (i > 0) x = shg_add(x, update);
        shg_scope_begin(net.ctx);
        shg_tensor sum = shg_spectral_conv_along(x, weights[0], 2);
        for (int a = 1; a < opts->dims; a++)
            sum = shg_add(sum, shg_spectral_conv_along(x, weights[a], 2 + a));
        update = shg_scope_end(net.ctx, shg_net_mlp(shg_part(net, "mlp%d", i), sum, 4, shg_relu));
    }
    x = shg_net_linear(shg_part(net, "hidden"), shg_net_crop(update, shape), opts->hidden);
    return shg_net_linear(shg_part(net, "out"), x, opts->out_channels);
}
