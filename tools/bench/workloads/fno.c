/* The Fourier neural operators. */
#include "bench/bench.h"

static void make(bench *run, shg_fno_block_kind block, int64_t hidden) {
    shg_dims modes = {.count = run->sizes.grid.count};
    for (int i = 0; i < modes.count; i++) modes.at[i] = run->sizes.modes;
    shg_fno **net = run->state;
    *net = shg_fno_new(run->params,
                       SHG_OPTS(shg_fno_opts, .modes = modes, .in_channels = BENCH_IN_CHANNELS,
                                .width = run->sizes.width, .layers = run->sizes.layers,
                                .hidden = hidden, .dtype = run->dtype, .block = block));
}

static void prepare(bench *run) {
    make(run, SHG_FNO_PAPER, BENCH_HIDDEN);
}

/* neuraloperator's default model, whose n_modes is twice our modes. */
static void prepare_gated(bench *run) {
    make(run, SHG_FNO_GATED, 2 * run->sizes.width);
}

static shg_tensor step(bench *run) {
    shg_fno **net = run->state;
    return shg_relative_l2(shg_fno_apply(*net, run->x), run->y);
}

static const bench_kind fno = {"fno", true, sizeof(shg_fno *), prepare, step};
static const bench_kind gated = {"gated", true, sizeof(shg_fno *), prepare_gated, step};

const bench_workload fno_workloads[] = {
    {"fno2d-85", &fno, {.batch = 20, .width = 32, .layers = 4, .modes = 12, .grid = {2, {85, 85}}}},
    {"fno2d-128",
     &fno,
     {.batch = 8, .width = 32, .layers = 4, .modes = 12, .grid = {2, {128, 128}}}},
    {"fno2d-256",
     &fno,
     {.batch = 16, .width = 64, .layers = 4, .modes = 16, .grid = {2, {256, 256}}}},
    {"fno2d-1024",
     &fno,
     {.batch = 2, .width = 32, .layers = 4, .modes = 32, .grid = {2, {1024, 1024}}}},
    {"fno3d-32",
     &fno,
     {.batch = 2, .width = 20, .layers = 4, .modes = 8, .grid = {3, {32, 32, 32}}}},
    {"fno3d-128",
     &fno,
     {.batch = 1, .width = 32, .layers = 4, .modes = 8, .grid = {3, {128, 128, 128}}}},
    {"gated-128",
     &gated,
     {.batch = 8, .width = 32, .layers = 4, .modes = 12, .grid = {2, {128, 128}}}},
    {0},
};
