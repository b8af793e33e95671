/* A spherical FNO (Bonev et al., arXiv 2306.03838). Its weights depend on the degree alone, so a
 * mirror in the equator commutes with it, and latitudes may run in either direction. */
#include "nn/models/net.h"

shg_tensor shg_net_sfno(shg_net net, shg_tensor x) {
    const shg_model_opts *opts = net.opts;
    const shg_sphere_opts *sphere = SHG_OPTS(
        shg_sphere_opts, .grid = opts->gauss_grid ? SHG_SPHERE_GAUSS : SHG_SPHERE_EQUIANGULAR);
    x = shg_net_linear(shg_part(net, "lift"), x, opts->width);
    for (int i = 0; i < opts->layers; i++) {
        shg_scope_begin(net.ctx);
        shg_tensor weight =
            shg_net_spectral_weight(shg_part(net, "spectral%d", i), opts->modes.at[0]);
        shg_tensor mixed = shg_spherical_conv(x, weight, sphere);
        mixed = shg_net_mlp(shg_part(net, "mlp%d", i), mixed, 2, shg_gelu);
        x = shg_scope_end(net.ctx, shg_add(x, mixed));
    }
    return shg_net_linear(shg_part(net, "out"), x, opts->out_channels);
}
