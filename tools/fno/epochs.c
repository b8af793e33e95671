/* The training loop, with its checkpoints, its metrics and its ways of stopping. */
#include <inttypes.h>
#include <math.h>
#include <signal.h>
#include <unistd.h>

#include "fno/progress.h"
#include "fno/run.h"

static volatile sig_atomic_t caught;

static void note_signal(int number) {
    caught = number;
}

static void handle_signals(void (*handler)(int number)) {
    struct sigaction action = {.sa_handler = handler, .sa_flags = SA_RESTART};
    sigaction(SIGINT, &action, NULL);
    sigaction(SIGTERM, &action, NULL);
}

/* The signal that any rank has caught, or 0. */
static int agreed_signal(void) {
    int number = caught;
    MPI_Allreduce(MPI_IN_PLACE, &number, 1, MPI_INT, MPI_MAX, MPI_COMM_WORLD);
    return number;
}

static void end_step(const fno_run *run) {
    if (shg_step_end(run->model.ctx) != SHG_OK)
        cli_fail(run->command, "%s", shg_error(run->model.ctx));
}

static void check_finite(const fno_run *run, const char *what, double value, int64_t epoch) {
    if (isfinite(value)) return;
    bool saved = path_exists(run->checkpoint.chars);
    cli_fail(run->command, "%s became %s in epoch %" PRId64 "; try a lower --lr, or --clip%s%s",
             what, isnan(value) ? "NaN" : "infinite", epoch + 1,
             saved ? "; the last good checkpoint is " : "", saved ? run->checkpoint.chars : "");
}

/* A finite loss may still have had a gradient that was not. */
static void check_weights(const fno_run *run, int64_t epoch) {
    const shg_params *params = run->model.params;
    shg_step_begin(run->model.ctx);
    shg_no_grad_begin(run->model.ctx);
    double total = 0;
    for (int i = 0; i < shg_params_count(params); i++) {
        shg_tensor sum = shg_sum(shg_params_get(params, shg_params_name(params, i)));
        total += shg_item(shg_abs(sum));
    }
    shg_no_grad_end(run->model.ctx);
    end_step(run);
    check_finite(run, "a weight", total, epoch);
}

static void save(fno_run *run) {
    settings_store(&run->settings, run->model.params);
    shg_checkpoint_save(run->optim, run->loader, run->checkpoint.chars);
    cli_check(run->command);
}

static _Noreturn void stop(fno_run *run, int number, double started) {
    shg_loader_place place = shg_loader_tell(run->loader);
    run->settings.seconds = MPI_Wtime() - started;
    check_weights(run, place.epoch);
    save(run);
    if (run->command->rank == 0)
        fprintf(stderr, "%s%s: stopped in epoch %" PRId64 "; saved %s; add --resume to go on\n",
                isatty(STDERR_FILENO) ? "\n" : "", run->command->name, place.epoch + 1,
                run->checkpoint.chars);
    cli_exit(run->command, 128 + number);
}

/* One of the symmetries of the grid, chosen by the bits of `key`. */
static shg_tensor reorient(const fno_run *run, shg_tensor x, uint64_t key) {
    shg_dims shape = shg_shape(x), mirrored = SHG_NO_DIMS;
    for (int d = 2; d < shape.count; d++, key /= 2)
        if (key % 2) mirrored.at[mirrored.count++] = d;
    if (mirrored.count) x = shg_flip(x, mirrored);
    for (int d = (int)shape.count - 1; d > 2; key /= (uint64_t)(d - 1), d--) {
        int other = 2 + (int)(key % (uint64_t)(d - 1));
        if (other != d && shape.at[other] == shape.at[d]) x = shg_transpose(x, other, d);
    }
    return shg_redistribute(x, model_layout(&run->model, shape, true));
}

/* From whole trajectories, each batch starts at a random frame. */
static fno_batch training_batch(const fno_run *run) {
    shg_ctx *ctx = run->model.ctx;
    uint64_t starts = (uint64_t)(run->train.target_frames - run_rollout(run) + 1);
    int64_t start = (int64_t)(shg_next_key(ctx) % starts);
    fno_batch batch = data_batch(&run->train, &run->model, run->loader, start, run_rollout(run));
    if (!run->settings.augment) return batch;
    uint64_t key = shg_next_key(ctx);
    batch.x = reorient(run, batch.x, key);
    batch.y = reorient(run, batch.y, key);
    return batch;
}

static shg_tensor loss_of(int kind, shg_tensor prediction, shg_tensor truth) {
    if (kind == LOSS_H1) return shg_relative_h1(prediction, truth, NULL);
    return kind == LOSS_MSE ? shg_mse(prediction, truth) : shg_relative_l2(prediction, truth);
}

static shg_tensor update(const shg_tensor *batch, void *user) {
    const fno_run *run = user;
    shg_tensor prediction = model_predict(&run->train_grid, batch[0], run_rollout(run));
    shg_tensor loss = loss_of(run->settings.loss, prediction, batch[1]);
    shg_backward(loss);
    shg_optim_step(run->optim);
    return loss;
}

/* This waits for the latest step, so it is put off until the next batch has been loaded. */
static void count_last_loss(fno_run *run, int64_t epoch) {
    if (run->last_count == 0) return;
    double loss = shg_item(run->last_loss);
    cli_check(run->command);
    check_finite(run, "the loss", loss, epoch);
    run->settings.loss_sum += (double)run->last_count * loss;
    shg_release(run->last_loss);
    run->last_count = 0;
}

static void train_step(fno_run *run, int64_t count, int64_t epoch) {
    int64_t sent = shg_count(run->model.ctx, SHG_BYTES_SENT);
    shg_step_begin(run->model.ctx);
    fno_batch batch = training_batch(run);
    count_last_loss(run, epoch);
    run->last_loss = shg_keep(shg_replay_run(run->update, (shg_tensor[]){batch.x, batch.y}, 2));
    run->last_count = count;
    end_step(run);
    sent = shg_count(run->model.ctx, SHG_BYTES_SENT) - sent;
    if (sent > run->step_bytes) run->step_bytes = sent;
}

/* The mean relative L2 error. If `signalled` is given, a signal cuts it short and is stored there.
 */
static double evaluate(const fno_run *run, const fno_data *data, const fno_grid *grid,
                       int *signalled) {
    shg_ctx *ctx = run->model.ctx;
    shg_loader *loader = data_in_order(data, &run->model);
    double sum = 0;
    shg_no_grad_begin(ctx);
    for (int64_t count = 0; (count = shg_loader_next(loader)) > 0;) {
        shg_step_begin(ctx);
        fno_batch batch = data_batch(data, &run->model, loader, 0, run_rollout(run));
        shg_tensor prediction = model_predict(grid, batch.x, run_rollout(run));
        sum += (double)count * shg_item(shg_relative_l2(prediction, batch.y));
        end_step(run);
        if (signalled) *signalled = agreed_signal();
        if (signalled && *signalled) break;
    }
    shg_no_grad_end(ctx);
    shg_loader_free(loader);
    cli_check(run->command);
    return sum / (double)data->samples;
}

static void write_metrics(const fno_run *run, int64_t epoch, double loss, double error,
                          double seconds) {
    char error_text[32] = "null", line[160];
    if (run->test.samples) snprintf(error_text, sizeof error_text, "%.9g", error);
    snprintf(line, sizeof line,
             "{\"epoch\": %" PRId64 ", \"train_loss\": %.9g, \"test_error\": %s, "
             "\"seconds\": %.4f}\n",
             epoch + 1, loss, error_text, seconds);
    write_after_lines(run->command, run->metrics.chars, epoch, line);
}

/* Takes the steps that are left in the loader's epoch, and stops short of ending it. */
static void take_steps(fno_run *run, fno_progress *progress, double started) {
    fno_settings *s = &run->settings;
    shg_loader_place place = shg_loader_tell(run->loader);
    while (place.taken < run->train.samples) {
        bool first = place.taken == 0;
        train_step(run, shg_loader_next(run->loader), place.epoch);
        place = shg_loader_tell(run->loader);
        int number = agreed_signal();
        if (number || first || place.taken == run->train.samples) count_last_loss(run, place.epoch);
        if (number) stop(run, number, started);
        progress_update(progress, place.epoch * run->train.samples + place.taken,
                        "epoch %" PRId64 "/%" PRId64 "  loss %.4g", place.epoch + 1, s->epochs,
                        s->loss_sum / (double)(place.taken - run->last_count));
    }
}

/* The metrics come before the checkpoint, so a kill between them only repeats the epoch. */
static double run_epoch(fno_run *run, fno_progress *progress, int64_t epoch) {
    fno_settings *s = &run->settings;
    double started = MPI_Wtime() - s->seconds, error = 0;
    take_steps(run, progress, started);
    check_weights(run, epoch);
    int number = 0;
    if (run->test.samples) error = evaluate(run, &run->test, &run->test_grid, &number);
    if (number) stop(run, number, started);
    check_finite(run, "the test error", error, epoch);
    double loss = s->loss_sum / (double)run->train.samples;
    write_metrics(run, epoch, loss, error, MPI_Wtime() - started);
    shg_loader_next(run->loader);
    s->loss_sum = s->seconds = 0;
    save(run);
    char tested[40] = "";
    if (run->test.samples) snprintf(tested, sizeof tested, "  test %.4g", error);
    progress_line(progress, (epoch + 1) * run->train.samples,
                  "epoch %" PRId64 "/%" PRId64 "  loss %.4g%s", epoch + 1, s->epochs, loss, tested);
    return error;
}

double run_epochs(fno_run *run) {
    shg_loader_place place = shg_loader_tell(run->loader);
    int64_t samples = run->train.samples, epochs = run->settings.epochs;
    fno_progress progress =
        progress_start(run->command, place.epoch * samples + place.taken, epochs * samples);
    run->update = shg_replay_new(run->model.ctx, update, run);
    handle_signals(note_signal);
    double error = NAN;
    for (int64_t epoch = place.epoch; epoch < epochs; epoch++)
        error = run_epoch(run, &progress, epoch);
    handle_signals(SIG_DFL); /* the last checkpoint holds all the work */
    MPI_Allreduce(MPI_IN_PLACE, &run->step_bytes, 1, MPI_INT64_T, MPI_MAX, MPI_COMM_WORLD);
    if (run->command->rank == 0 && run->step_bytes > 0)
        fprintf(stderr, "in a step, a rank sent at most %" PRId64 " bytes\n", run->step_bytes);
    if (!run->test.samples) {
        error = evaluate(run, &run->train, &run->train_grid, NULL);
        if (!isfinite(error) && run->settings.loss != LOSS_MSE) /* which allows zero targets */
            cli_fail(run->command,
                     "the last step made the model overflow; try a lower --lr, or --clip");
        return error;
    }
    return isnan(error) ? evaluate(run, &run->test, &run->test_grid, NULL) : error;
}
