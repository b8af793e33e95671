/* Timing, by the same rule as bench/peers.py: bursts of steps, each ending in one wait. */
#include <math.h>
#include <stdlib.h>

#include "bench/driver.h"

enum { LONGEST_BURST = 50, FEWEST_BURSTS = 5, MAX_BURSTS = 1 << 20 };
static const double BURST_SECONDS = 0.1;

typedef struct {
    bench *run;
    const bench_kind *kind;
    shg_optim *adam;
    shg_replay *replay;
    double *loss; /* the latest that was read */
} stepper;

shg_dims bench_field_shape(const bench *run, int64_t channels) {
    shg_dims shape = {run->sizes.grid.count + 2, {run->sizes.batch, channels}};
    for (int i = 0; i < run->sizes.grid.count; i++) shape.at[i + 2] = run->sizes.grid.at[i];
    return shape;
}

static shg_tensor random_field(bench *run, int64_t channels) {
    return shg_normal(run->ctx, run->dtype, bench_field_shape(run, channels),
                      cli_layout(run->ctx, (int)run->sizes.grid.count), shg_next_key(run->ctx));
}

static shg_tensor do_work(const shg_tensor *inputs, void *user) {
    (void)inputs;
    const stepper *steps = user;
    shg_tensor loss = steps->kind->step(steps->run);
    if (steps->adam) {
        shg_backward(loss);
        shg_optim_step(steps->adam);
    }
    return loss;
}

/* Reading a value waits for the device. */
static void take_step(const stepper *steps, bool wait) {
    bench *run = steps->run;
    shg_step_begin(run->ctx);
    shg_tensor loss = shg_replay_run(steps->replay, NULL, 0);
    if (wait)
        *steps->loss =
            shg_item(shg_ctx_of(loss) ? loss : shg_zeros(run->ctx, SHG_F32, SHG_NO_DIMS, NULL));
    if (shg_step_end(run->ctx) != SHG_OK) cli_fail(run->command, "%s", shg_error(run->ctx));
}

/* The slowest rank's seconds for `count` steps. */
static double time_burst(const stepper *steps, int count) {
    double start = MPI_Wtime();
    for (int i = 1; i <= count; i++) take_step(steps, i == count);
    double seconds = MPI_Wtime() - start;
    MPI_Allreduce(MPI_IN_PLACE, &seconds, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    return seconds;
}

static int by_value(const void *a, const void *b) {
    double x = *(const double *)a, y = *(const double *)b;
    return (x > y) - (x < y);
}

static void time_bursts(const stepper *steps, double seconds, bench_figures *figures) {
    int burst = (int)fmax(1, fmin(LONGEST_BURST, BURST_SECONDS / time_burst(steps, 1)));
    figures->loss = *steps->loss;
    double *times = malloc(MAX_BURSTS * sizeof *times), spent = 0;
    if (!times) MPI_Abort(MPI_COMM_WORLD, 1);
    int count = 0;
    while (count < FEWEST_BURSTS || (spent < seconds && count < MAX_BURSTS)) {
        times[count] = time_burst(steps, burst);
        spent += times[count++];
    }
    qsort(times, (size_t)count, sizeof *times, by_value);
    figures->step_ms = 1e3 * (times[(count - 1) / 2] + times[count / 2]) / 2 / burst;
    figures->best_ms = 1e3 * times[0] / burst;
    free(times);
}

static void count_step(const stepper *steps, bench_figures *figures) {
    shg_ctx *ctx = steps->run->ctx;
    shg_reset_counters(ctx);
    figures->step_ms = figures->best_ms = 1e3 * time_burst(steps, 1);
    int64_t bytes[] = {shg_count(ctx, SHG_BYTES_PEAK), shg_count(ctx, SHG_BYTES_SENT)};
    MPI_Allreduce(MPI_IN_PLACE, bytes, 2, MPI_INT64_T, MPI_MAX, MPI_COMM_WORLD);
    figures->peak_bytes = bytes[0];
    figures->bytes_sent = bytes[1];
}

bench_figures bench_time(bench *run, const bench_kind *kind, double seconds, bool once) {
    double loss = 0;
    stepper steps = {run, kind, NULL, NULL, &loss};
    if (kind->network) {
        run->x = random_field(run, BENCH_IN_CHANNELS);
        run->y = random_field(run, 1);
    }
    kind->prepare(run);
    if (kind->network) steps.adam = shg_adam(run->params, NULL);
    steps.replay = shg_replay_new(run->ctx, do_work, &steps);
    cli_check(run->command);

    bench_figures figures = {0};
    if (!once) take_step(&steps, true);
    count_step(&steps, &figures);
    figures.loss = loss;
    if (!once) {
        take_step(&steps, true);
        time_bursts(&steps, seconds, &figures);
    }
    figures.replayed = shg_replay_count(steps.replay) > 0;
    shg_replay_free(steps.replay);
    return figures;
}
