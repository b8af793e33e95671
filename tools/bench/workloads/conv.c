/* The convolutional networks: a lift, four 3-tap convolutions with GELU, and a projection. */
#include "bench/bench.h"

typedef struct {
    shg_tensor weight, bias;
} layer;

typedef struct {
    layer lift, convs[BENCH_LAYERS], out;
} network;

/* `axes` of the weight hold taps. A pointwise layer has none. */
static layer add_layer(bench *run, const char *name, int64_t outputs, int64_t inputs,
                       int64_t axes) {
    shg_dims shape = {2 + axes, {outputs, inputs, 3, 3, 3}};
    shg_param_opts opts = {.size = sizeof opts, .fan_in = inputs};
    for (int a = 0; a < axes; a++) opts.fan_in *= 3;
    char weight[32], bias[32];
    snprintf(weight, sizeof weight, "%s.w", name);
    snprintf(bias, sizeof bias, "%s.b", name);
    layer made = {.weight = shg_param(run->params, weight, shape, &opts)};
    made.bias = shg_param(run->params, bias, SHG_DIMS(outputs), &opts);
    return made;
}

static void prepare(bench *run) {
    network *net = run->state;
    int64_t width = run->sizes.width;
    net->lift = add_layer(run, "lift", width, BENCH_IN_CHANNELS, 0);
    for (int i = 0; i < BENCH_LAYERS; i++) {
        char name[16];
        snprintf(name, sizeof name, "conv%d", i);
        net->convs[i] = add_layer(run, name, width, width, run->sizes.grid.count);
    }
    net->out = add_layer(run, "out", 1, width, 0);
}

static shg_tensor pointwise(layer by, shg_tensor x) {
    shg_dims shape = {shg_shape(x).count,
                      {shg_size(by.weight, 0), shg_size(by.weight, 1), 1, 1, 1}};
    return shg_conv(x, shg_reshape(by.weight, shape), by.bias, NULL);
}

static shg_tensor step(bench *run) {
    const network *net = run->state;
    shg_scope_begin(run->ctx);
    shg_tensor x = pointwise(net->lift, run->x);
    for (int i = 0; i < BENCH_LAYERS; i++)
        x = shg_conv(x, net->convs[i].weight, net->convs[i].bias,
                     SHG_OPTS(shg_conv_opts, .same = true, .gelu = true));
    return shg_scope_end(run->ctx, shg_relative_l2(pointwise(net->out, x), run->y));
}

static const bench_kind conv = {"conv", true, sizeof(network), prepare, step};

const bench_workload conv_workloads[] = {
    {"conv3d-48", &conv, {.batch = 1, .width = 16, .grid = {3, {48, 48, 48}}}},
    {"conv3d-128", &conv, {.batch = 1, .width = 32, .grid = {3, {128, 128, 128}}}},
    {0},
};
