/* Transolver (Wu et al., arXiv 2402.02366) on a structured grid. Each point is shared out among a
 * few slices, which attend to each other, and then give their results back to the points. */
#include <math.h>

#include "nn/models/net.h"

/* A convolution of `x`, as (batch, heads, points, channels of a head). */
static shg_tensor project(shg_net net, shg_tensor x) {
    int64_t width = net.opts->width, heads = shg_net_groups(net), points = 1;
    for (int a = 0; a < net.opts->dims; a++) points *= shg_size(x, 2 + a);
    x = shg_net_conv(net, x, width, 3, 1, 1);
    return shg_transpose(shg_reshape(x, SHG_DIMS(shg_size(x, 0), heads, width / heads, points)), 2,
                         3);
}

/* Each point's share in each slice. */
static shg_tensor slice_shares(shg_net net, shg_tensor u) {
    int64_t slices = net.opts->modes.at[0], features = shg_size(u, 3);
    shg_tensor temperature =
        shg_net_filled(shg_part(net, "temperature"), SHG_DIMS(shg_net_groups(net), 1, 1), 0.5);
    shg_tensor weight =
        shg_net_weight(shg_part(net, "slice.w"), SHG_DIMS(slices, features), features);
    shg_tensor bias = shg_net_weight(shg_part(net, "slice.b"), SHG_DIMS(slices), features);
    return shg_softmax(shg_div(shg_linear(u, weight, bias), shg_clamp(temperature, 0.1, 5)), -1);
}

/* The slices are few, so their scores cost little to store. */
static shg_tensor attend_among(shg_net net, shg_tensor tokens) {
    int64_t features = shg_size(tokens, 3);
    shg_tensor qkv[3];
    for (int i = 0; i < 3; i++) {
        shg_tensor weight =
            shg_net_weight(shg_part(net, "%c", "qkv"[i]), SHG_DIMS(features, features), features);
        qkv[i] = shg_linear(tokens, weight, SHG_NONE);
    }
    shg_tensor scores = shg_matmul(qkv[0], shg_transpose(qkv[1], 2, 3));
    return shg_matmul(shg_softmax(shg_mul_scalar(scores, 1 / sqrt((double)features)), -1), qkv[2]);
}

static shg_tensor attention(shg_net net, shg_tensor x) {
    shg_scope_begin(net.ctx);
    x = shg_net_layer_norm(shg_part(net, "norm"), x);
    shg_tensor shares = slice_shares(net, project(shg_part(net, "u"), x));
    shg_tensor sums = shg_matmul(shg_transpose(shares, 2, 3), project(shg_part(net, "f"), x));
    shg_tensor totals = shg_unsqueeze(shg_sum_over(shares, SHG_DIMS(2), false), -1);
    shg_tensor tokens = attend_among(net, shg_div(sums, shg_add_scalar(totals, 1e-5)));
    x = shg_reshape(shg_transpose(shg_matmul(shares, tokens), 2, 3), shg_shape(x));
    return shg_scope_end(net.ctx, shg_net_linear(shg_part(net, "out"), x, net.opts->width));
}

shg_tensor shg_net_transolver(shg_net net, shg_tensor x) {
    const shg_model_opts *opts = net.opts;
    x = shg_gelu(shg_net_linear(shg_part(net, "lift.in"), x, 2 * opts->width));
    x = shg_net_linear(shg_part(net, "lift.out"), x, opts->width);
    for (int i = 0; i < opts->layers; i++) {
        shg_net mlp = shg_part(net, "mlp%d", i);
        shg_scope_begin(net.ctx);
        x = shg_add(x, attention(shg_part(net, "attention%d", i), x));
        x = shg_add(x, shg_net_mlp(mlp, shg_net_layer_norm(shg_part(mlp, "norm"), x), 1, shg_gelu));
        x = shg_scope_end(net.ctx, x);
    }
    x = shg_net_layer_norm(shg_part(net, "out.norm"), x);
    return shg_net_linear(shg_part(net, "out"), x, opts->out_channels);
}
