/* FFT round trips, from real values to the transposed spectrum and back. bench/fftw_mpi.c does the
 * same with FFTW's own MPI transforms. */
#include "bench/bench.h"

static void prepare(bench *run) {
    shg_dims grid = run->sizes.grid;
    const shg_layout *layout = shg_split(run->ctx, SHG_DIMS(0, 0, grid.count > 2 ? 1 : 0));
    run->x = shg_normal(run->ctx, SHG_F32, grid, layout, shg_next_key(run->ctx));
}

static shg_tensor step(bench *run) {
    shg_irfftn(shg_rfftn(run->x, NULL), SHG_OPTS(shg_fft_opts, .lengths = run->sizes.grid));
    return SHG_NONE;
}

static const bench_kind round_trip = {.name = "fft", .prepare = prepare, .step = step};

const bench_workload fft_workloads[] = {
    {"rfft2-1024", &round_trip, {.grid = {2, {1024, 1024}}}},
    {"rfftn-128", &round_trip, {.grid = {3, {128, 128, 128}}}},
    {0},
};
