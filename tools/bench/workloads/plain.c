/* Models written from plain, unfused ops, and the cost of one op. */
#include "bench/bench.h"

enum { CHAIN_LENGTH = 1000, NAME_SIZE = 32 };

typedef struct {
    bench_layer lift, skip[BENCH_LAYERS], hidden, out;
    shg_tensor spectral[BENCH_LAYERS];
    shg_tensor kept_bins; /* of the spectrum's rows */
} network;

/* On a (batch, channels, points) tensor. */
static shg_tensor apply_linear(bench_layer layer, shg_tensor x) {
    return shg_add(shg_matmul(layer.weight, x), shg_unsqueeze(layer.bias, 1));
}

static shg_tensor flatten(shg_tensor x) {
    return shg_reshape(x, SHG_DIMS(shg_size(x, 0), shg_size(x, 1), -1));
}

static void prepare_trunk(bench *run, int64_t last_width) {
    network *net = run->state;
    int64_t width = run->sizes.width;
    net->lift = bench_add_layer(run, SHG_DIMS(width, BENCH_IN_CHANNELS), "lift");
    for (int i = 0; i < BENCH_LAYERS; i++)
        net->skip[i] = bench_add_layer(run, SHG_DIMS(width, width), "skip%d", i);
    net->out = bench_add_layer(run, SHG_DIMS(1, last_width), "out");
}

static void prepare_mlp(bench *run) {
    prepare_trunk(run, run->sizes.width);
}

static shg_tensor mlp_step(bench *run) {
    const network *net = run->state;
    shg_tensor x = apply_linear(net->lift, flatten(run->x));
    for (int i = 0; i < BENCH_LAYERS; i++) x = shg_gelu(apply_linear(net->skip[i], x));
    return shg_relative_l2(apply_linear(net->out, x), flatten(run->y));
}

static void prepare_fno(bench *run) {
    network *net = run->state;
    int64_t width = run->sizes.width, modes = run->sizes.modes;
    shg_dims grid = run->sizes.grid;
    if (grid.count != 2 || grid.at[0] < 2 * modes || grid.at[1] < 2 * modes)
        cli_misuse(run->command, "--grid needs two axes here, each of at least twice --modes");
    prepare_trunk(run, BENCH_HIDDEN);
    net->hidden = bench_add_layer(run, SHG_DIMS(BENCH_HIDDEN, width), "hidden");
    for (int i = 0; i < BENCH_LAYERS; i++) {
        char name[NAME_SIZE];
        snprintf(name, sizeof name, "spectral%d", i);
        net->spectral[i] =
            shg_param(run->params, name, SHG_DIMS(width, width, 2 * modes, modes),
                      SHG_OPTS(shg_param_opts, .dtype = run->dtype == SHG_F64 ? SHG_C128 : SHG_C64,
                               .scale = 1 / (double)(width * width)));
    }
    shg_tensor low = shg_arange(run->ctx, SHG_I64, modes, NULL);
    shg_tensor high = shg_add_scalar(low, (double)(grid.at[0] - modes));
    net->kept_bins = shg_cat((shg_tensor[]){low, high}, 2, 0);
}

static shg_tensor spectral_layer(bench *run, shg_tensor weight, shg_tensor flat) {
    const network *net = run->state;
    shg_dims shape = bench_field_shape(run, run->sizes.width), modes_first = SHG_DIMS(2, 3, 0, 1);
    shg_tensor low =
        shg_slice(shg_rfft2(shg_reshape(flat, shape), NULL), 3, 0, run->sizes.modes, 1);
    shg_tensor kept = shg_index_select(low, 2, net->kept_bins);
    shg_tensor mixed = shg_matmul(shg_permute(kept, modes_first), shg_permute(weight, modes_first));
    low = shg_index_add(shg_full_like(low, 0), 2, net->kept_bins, shg_permute(mixed, modes_first));
    return flatten(shg_irfft2(low, SHG_OPTS(shg_fft_opts, .lengths = run->sizes.grid)));
}

static shg_tensor fno_step(bench *run) {
    const network *net = run->state;
    shg_tensor x = apply_linear(net->lift, flatten(run->x));
    for (int i = 0; i < BENCH_LAYERS; i++) {
        shg_scope_begin(run->ctx);
        x = shg_add(spectral_layer(run, net->spectral[i], x), apply_linear(net->skip[i], x));
        x = shg_scope_end(run->ctx, i < BENCH_LAYERS - 1 ? shg_gelu(x) : x);
    }
    x = apply_linear(net->out, shg_gelu(apply_linear(net->hidden, x)));
    return shg_relative_l2(x, flatten(run->y));
}

static void prepare_chain(bench *run) {
    run->x = shg_require_grad(shg_full(run->ctx, SHG_F32, SHG_DIMS(1), NULL, 0.5));
}

/* A thousand recorded ops on one element, so the step's milliseconds are an op's microseconds. */
static shg_tensor chain_step(bench *run) {
    shg_tensor y = run->x;
    for (int i = 0; i < CHAIN_LENGTH / 2; i++) y = shg_add(shg_mul(y, run->x), run->x);
    return y;
}

static const bench_kind MLP = {"mlp", true, sizeof(network), prepare_mlp, mlp_step};
static const bench_kind FNO = {"fno", true, sizeof(network), prepare_fno, fno_step};
static const bench_kind CHAIN = {"chain", false, 0, prepare_chain, chain_step};

const bench_workload plain_workloads[] = {
    {"plain-fno", &FNO, {.batch = 20, .width = 32, .modes = 12, .grid = {2, {85, 85}}}},
    {"plain-mlp", &MLP, {.batch = 8, .width = 64, .grid = {2, {64, 64}}}},
    {"ops-1000", &CHAIN, {0}},
    {0},
};
