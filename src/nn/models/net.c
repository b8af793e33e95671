#include "nn/models/net.h"

#include <stdarg.h>

shg_net shg_part(shg_net net, const char *format, ...) {
    size_t used = strlen(net.name);
    if (used > 0 && used + 1 < sizeof net.name) net.name[used++] = '.';
    va_list args;
    va_start(args, format);
    vsnprintf(net.name + used, sizeof net.name - used, format, args);
    va_end(args);
    return net;
}

shg_tensor shg_net_weight(shg_net net, shg_dims shape, int64_t fan_in) {
    if (!net.building) return shg_params_get(net.params, net.name);
    return shg_param(net.params, net.name, shape,
                     SHG_OPTS(shg_param_opts, .fan_in = fan_in, .dtype = net.opts->dtype));
}

shg_tensor shg_net_filled(shg_net net, shg_dims shape, double value) {
    if (!net.building) return shg_params_get(net.params, net.name);
    return shg_param_from(net.params, net.name,
                          shg_full(net.ctx, net.opts->dtype, shape, NULL, value));
}

shg_tensor shg_net_spectral_weight(shg_net net, int64_t modes) {
    if (!net.building) return shg_params_get(net.params, net.name);
    int64_t width = net.opts->width;
    shg_dims on_modes = {shg_mesh(net.ctx).count, {2, 2, 2, 2}};
    return shg_param(net.params, net.name, SHG_DIMS(width, width, modes),
                     SHG_OPTS(shg_param_opts, .layout = shg_split(net.ctx, on_modes),
                              .fan_in = width,
                              .dtype = net.opts->dtype == SHG_F64 ? SHG_C128 : SHG_C64));
}

shg_tensor shg_net_linear(shg_net net, shg_tensor x, int64_t outputs) {
    int64_t inputs = shg_size(x, 1);
    shg_tensor weight = shg_net_weight(shg_part(net, "w"), SHG_DIMS(outputs, inputs), inputs);
    return shg_pointwise(x, weight, shg_net_weight(shg_part(net, "b"), SHG_DIMS(outputs), inputs));
}

shg_tensor shg_net_layer_norm(shg_net net, shg_tensor x) {
    shg_dims channels = SHG_DIMS(shg_size(x, 1));
    shg_tensor gain = shg_net_filled(shg_part(net, "w"), channels, 1);
    shg_tensor bias = shg_net_filled(shg_part(net, "b"), channels, 0);
    return shg_layer_norm_over(x, SHG_DIMS(1), gain, bias, NULL);
}

shg_tensor shg_net_group_norm(shg_net net, shg_tensor x, int64_t groups) {
    shg_dims channels = SHG_DIMS(shg_size(x, 1));
    shg_tensor gain = shg_net_filled(shg_part(net, "w"), channels, 1);
    return shg_group_norm(x, groups, gain, shg_net_filled(shg_part(net, "b"), channels, 0), NULL);
}

shg_tensor shg_net_mlp(shg_net net, shg_tensor x, int64_t ratio,
                       shg_tensor (*activation)(shg_tensor x)) {
    int64_t channels = shg_size(x, 1);
    shg_scope_begin(net.ctx);
    shg_tensor hidden = activation(shg_net_linear(shg_part(net, "in"), x, ratio * channels));
    return shg_scope_end(net.ctx, shg_net_linear(shg_part(net, "out"), hidden, channels));
}

shg_dims shg_net_each_axis(shg_net net, int64_t value) {
    return (shg_dims){net.opts->dims, {value, value, value}};
}

static shg_dims kernel_shape(shg_net net, int64_t first, int64_t second, int64_t kernel) {
    return (shg_dims){2 + net.opts->dims, {first, second, kernel, kernel, kernel}};
}

shg_tensor shg_net_conv(shg_net net, shg_tensor x, int64_t outputs, int64_t kernel, int64_t stride,
                        int64_t groups) {
    int64_t inputs = shg_size(x, 1) / shg_max_i64(groups, 1), fan_in = inputs;
    for (int a = 0; a < net.opts->dims; a++) fan_in *= kernel;
    shg_tensor weight =
        shg_net_weight(shg_part(net, "w"), kernel_shape(net, outputs, inputs, kernel), fan_in);
    shg_tensor bias = shg_net_weight(shg_part(net, "b"), SHG_DIMS(outputs), fan_in);
    shg_conv_opts how = {
        .size = sizeof how, .stride = SHG_DIMS(stride), .groups = groups, .same = true};
    for (int a = 0; net.opts->periodic && a < net.opts->dims; a++) how.edges[a] = SHG_EDGE_PERIODIC;
    return shg_conv(x, weight, bias, &how);
}

shg_tensor shg_net_crop(shg_tensor x, shg_dims shape) {
    for (int d = 2; d < shape.count; d++)
        if (shg_size(x, d) != shape.at[d]) x = shg_slice(x, d, 0, shape.at[d], 1);
    return x;
}

shg_tensor shg_net_upsample(shg_net net, shg_tensor x, shg_tensor like) {
    int64_t inputs = shg_size(x, 1), outputs = shg_size(like, 1);
    shg_tensor weight =
        shg_net_weight(shg_part(net, "w"), kernel_shape(net, inputs, outputs, 2), inputs);
    shg_tensor bias = shg_net_weight(shg_part(net, "b"), SHG_DIMS(outputs), inputs);
    x = shg_conv_transpose(x, weight, bias, SHG_OPTS(shg_conv_opts, .stride = SHG_DIMS(2)));
    return shg_net_crop(x, shg_shape(like));
}

int64_t shg_net_groups(shg_net net) {
    int64_t groups = 4;
    while (net.opts->width % groups != 0) groups /= 2;
    return groups;
}
