/* The library's networks other than the FNO, bare: with no statistics or coordinates. */
#include "bench/bench.h"

static void make(bench *run, shg_network network) {
    const bench_sizes *sizes = &run->sizes;
    shg_model **model = run->state;
    *model = shg_model_new(run->ctx,
                           SHG_OPTS(shg_model_opts, .network = network, .dims = sizes->grid.count,
                                    .in_channels = BENCH_IN_CHANNELS, .out_channels = 1,
                                    .width = sizes->width, .layers = sizes->layers,
                                    .modes = sizes->modes ? SHG_DIMS(sizes->modes) : SHG_NO_DIMS,
                                    .dtype = run->dtype, .normalize = SHG_NORMALIZE_NONE,
                                    .no_coords = true, .gauss_grid = network == SHG_NETWORK_SFNO));
    run->params = shg_model_params(*model);
}

static void make_unet(bench *run) {
    make(run, SHG_NETWORK_UNET);
}

static void make_convnext(bench *run) {
    make(run, SHG_NETWORK_CONVNEXT);
}

static void make_ffno(bench *run) {
    make(run, SHG_NETWORK_FFNO);
}

static void make_sfno(bench *run) {
    make(run, SHG_NETWORK_SFNO);
}

static void make_transolver(bench *run) {
    make(run, SHG_NETWORK_TRANSOLVER);
}

static shg_tensor step(bench *run) {
    shg_model **model = run->state;
    return shg_relative_l2(shg_model_apply(*model, run->x), run->y);
}

static const bench_kind unet = {"unet", true, sizeof(shg_model *), make_unet, step};
static const bench_kind convnext = {"convnext", true, sizeof(shg_model *), make_convnext, step};
static const bench_kind ffno = {"ffno", true, sizeof(shg_model *), make_ffno, step};
static const bench_kind sfno = {"sfno", true, sizeof(shg_model *), make_sfno, step};
static const bench_kind transolver = {"transolver", true, sizeof(shg_model *), make_transolver,
                                      step};

const bench_workload model_workloads[] = {
    {"unet-128", &unet, {.batch = 4, .width = 16, .layers = 3, .grid = {2, {128, 128}}}},
    {"convnext-128", &convnext, {.batch = 4, .width = 24, .layers = 3, .grid = {2, {128, 128}}}},
    {"ffno-64", &ffno, {.batch = 16, .width = 64, .layers = 4, .modes = 16, .grid = {2, {64, 64}}}},
    {"sfno-128",
     &sfno,
     {.batch = 4, .width = 32, .layers = 4, .modes = 48, .grid = {2, {128, 256}}}},
    {"transolver-85",
     &transolver,
     {.batch = 2, .width = 64, .layers = 4, .modes = 32, .grid = {2, {85, 85}}}},
    {0},
};
