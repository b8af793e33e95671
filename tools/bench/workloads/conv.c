/* The convolutional networks: a lift, four 3-tap convolutions with GELU, and a projection. */
#include "bench/bench.h"

typedef struct {
    bench_layer lift, convs[BENCH_LAYERS], out;
} network;

static void prepare(bench *run) {
    network *net = run->state;
    int64_t width = run->sizes.width;
    shg_dims kernel = {2 + run->sizes.grid.count, {width, width, 3, 3, 3}};
    net->lift = bench_add_layer(run, SHG_DIMS(width, BENCH_IN_CHANNELS), "lift");
    for (int i = 0; i < BENCH_LAYERS; i++)
        net->convs[i] = bench_add_layer(run, kernel, "conv%d", i);
    net->out = bench_add_layer(run, SHG_DIMS(1, width), "out");
}

static shg_tensor pointwise(bench_layer by, shg_tensor x) {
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
