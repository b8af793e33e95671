/* A physics-informed network: an MLP of three coordinates, whose Laplacian is fitted to the target.
 * So its loss holds second derivatives, and the weights' gradient is of the third order. */
#include "bench/bench.h"

enum { MAX_LAYERS = 64 };

typedef struct {
    bench_layer hidden[MAX_LAYERS], out;
} network;

static void prepare(bench *run) {
    network *net = run->state;
    int64_t width = run->sizes.width;
    if (run->sizes.layers > MAX_LAYERS)
        cli_misuse(run->command, "--layers is at most %d here", MAX_LAYERS);
    for (int i = 0; i < run->sizes.layers; i++)
        net->hidden[i] =
            bench_add_layer(run, SHG_DIMS(width, i ? width : BENCH_IN_CHANNELS), "hidden%d", i);
    net->out = bench_add_layer(run, SHG_DIMS(1, width), "out");
}

static shg_tensor step(bench *run) {
    const network *net = run->state;
    shg_scope_begin(run->ctx);
    shg_tensor flat = shg_reshape(run->x, SHG_DIMS(run->sizes.batch, BENCH_IN_CHANNELS, -1));
    shg_tensor points = shg_require_grad(shg_transpose(flat, 1, 2)), u = points;
    for (int i = 0; i < run->sizes.layers; i++)
        u = shg_tanh(bench_plain_linear(u, net->hidden[i].weight, net->hidden[i].bias));
    shg_tensor gradient = shg_grad(bench_plain_linear(u, net->out.weight, net->out.bias), points);
    shg_tensor laplacian = SHG_NONE;
    for (int a = 0; a < BENCH_IN_CHANNELS; a++) {
        shg_tensor term = shg_select(shg_grad(shg_select(gradient, 2, a), points), 2, a);
        laplacian = a ? shg_add(laplacian, term) : term;
    }
    laplacian = shg_reshape(laplacian, bench_field_shape(run, 1));
    return shg_scope_end(run->ctx, shg_relative_l2(laplacian, run->y));
}

static const bench_kind pinn = {"pinn", true, sizeof(network), prepare, step};

const bench_workload pinn_workloads[] = {
    {"plain-pinn", &pinn, {.batch = 1, .width = 64, .layers = 4, .grid = {1, {8192}}}},
    {0},
};
