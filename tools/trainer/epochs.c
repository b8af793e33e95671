/* The training loop, with its checkpoints, its metrics and its ways of stopping. */
#include <inttypes.h>
#include <math.h>
#include <signal.h>
#include <unistd.h>

#include "trainer/progress.h"
#include "trainer/run.h"

enum { FRAMES_DRAWN = 20 };

static volatile sig_atomic_t caught;

static void note_signal(int number) {
    caught = number;
}

static void handle_signals(void (*handler)(int number)) {
    struct sigaction action = {.sa_handler = handler, .sa_flags = SA_RESTART};
    sigaction(SIGINT, &action, NULL);
    sigaction(SIGTERM, &action, NULL);
    sigaction(SIGUSR1, &action, NULL);
}

/* The signal that any rank has caught, or 0. */
static int agreed_signal(void) {
    int number = caught;
    MPI_Allreduce(MPI_IN_PLACE, &number, 1, MPI_INT, MPI_MAX, MPI_COMM_WORLD);
    return number;
}

static void end_step(const trainer_run *run) {
    if (shg_step_end(run->command->ctx) != SHG_OK)
        cli_fail(run->command, "%s", shg_error(run->command->ctx));
}

static void check_finite(const trainer_run *run, const char *what, double value, int64_t epoch) {
    if (isfinite(value)) return;
    bool saved = path_exists(run->checkpoint.chars);
    cli_fail(run->command, "%s became %s in epoch %" PRId64 "; try a lower --lr, or --clip%s%s",
             what, isnan(value) ? "NaN" : "infinite", epoch + 1,
             saved ? "; the last good checkpoint is " : "", saved ? run->checkpoint.chars : "");
}

/* A finite loss may still have had a gradient that was not. */
static void check_weights(const trainer_run *run, int64_t epoch) {
    const shg_params *params = shg_model_params(run->model);
    shg_step_begin(run->command->ctx);
    shg_no_grad_begin(run->command->ctx);
    double total = 0;
    for (int i = 0; i < shg_params_count(params); i++) {
        shg_tensor sum = shg_sum(shg_params_get(params, shg_params_name(params, i)));
        total += shg_item(shg_abs(sum));
    }
    shg_no_grad_end(run->command->ctx);
    end_step(run);
    check_finite(run, "a weight", total, epoch);
}

static void save(trainer_run *run) {
    settings_store(&run->settings, run->model);
    shg_checkpoint_save(run->optim, run->loader, run->checkpoint.chars);
    cli_check(run->command);
}

static _Noreturn void stop(trainer_run *run, int number, double started) {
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
static shg_tensor reorient(const trainer_run *run, shg_tensor x, uint64_t key) {
    shg_dims shape = shg_shape(x), mirrored = SHG_NO_DIMS;
    for (int d = 2; d < shape.count; d++, key /= 2)
        if (key % 2) mirrored.at[mirrored.count++] = d;
    if (mirrored.count) x = shg_flip(x, mirrored);
    for (int d = (int)shape.count - 1; d > 2; key /= (uint64_t)(d - 1), d--) {
        int other = 2 + (int)(key % (uint64_t)(d - 1));
        if (other != d && shape.at[other] == shape.at[d]) x = shg_transpose(x, other, d);
    }
    return shg_redistribute(x, data_layout(&run->train, shape, true));
}

static trainer_batch training_batch(const trainer_run *run, int64_t count) {
    shg_ctx *ctx = run->command->ctx;
    trainer_windows windows = run_windows(run, &run->train);
    if (!run->settings.every_window) {
        uint64_t starts = (uint64_t)data_windows(&run->train, windows.steps, true).each;
        windows.start = (int64_t)(shg_next_key(ctx) % starts);
    }
    trainer_batch batch =
        data_batch(&run->train, windows, count, shg_loader_samples(run->loader), 0);
    if (!run->settings.augment) return batch;
    uint64_t key = shg_next_key(ctx);
    batch.x = reorient(run, batch.x, key);
    batch.y = reorient(run, batch.y, key);
    return batch;
}

static shg_tensor update(const shg_tensor *batch, void *user) {
    const trainer_run *run = user;
    return shg_model_train(run->model, batch[0], batch[1], run->optim);
}

/* This waits for the latest step, so it is put off until the next batch has been loaded. */
static void count_last_loss(trainer_run *run, int64_t epoch) {
    if (run->last_count == 0) return;
    double loss = shg_item(run->last_loss);
    cli_check(run->command);
    check_finite(run, "the loss", loss, epoch);
    run->settings.loss_sum += (double)run->last_count * loss;
    shg_release(run->last_loss);
    run->last_count = 0;
}

static void train_step(trainer_run *run, int64_t count, int64_t epoch) {
    int64_t sent = shg_count(run->command->ctx, SHG_BYTES_SENT);
    shg_step_begin(run->command->ctx);
    trainer_batch batch = training_batch(run, count);
    count_last_loss(run, epoch);
    run->last_loss = shg_keep(shg_replay_run(run->update, (shg_tensor[]){batch.x, batch.y}, 2));
    run->last_count = count;
    end_step(run);
    sent = shg_count(run->command->ctx, SHG_BYTES_SENT) - sent;
    if (sent > run->step_bytes) run->step_bytes = sent;
}

/* The errors of the first `total` windows. If `signalled` is given, a signal cuts this short and is
 * stored there. */
static trainer_errors measure(const trainer_run *run, const trainer_data *data,
                              trainer_windows windows, int64_t total, int *signalled) {
    shg_ctx *ctx = run->command->ctx;
    int64_t size = run->settings.batch;
    trainer_errors errors = errors_new(data, windows.steps);
    shg_no_grad_begin(ctx);
    for (int64_t first = 0; first < total && !(signalled && *signalled); first += size) {
        shg_step_begin(ctx);
        trainer_batch batch =
            data_batch(data, windows, total - first < size ? total - first : size, NULL, first);
        errors_add(&errors, batch, shg_model_predict(run->model, batch.x, windows.steps));
        end_step(run);
        if (signalled) *signalled = agreed_signal();
    }
    shg_no_grad_end(ctx);
    return errors;
}

static trainer_errors evaluate(const trainer_run *run, const trainer_data *data, int *signalled) {
    if (!data->samples) return (trainer_errors){0};
    trainer_windows windows = run_windows(run, data);
    return measure(run, data, windows, data->samples * windows.each, signalled);
}

/* One batch of trajectories, rolled far enough to show how the error grows. */
static trainer_errors evaluate_rollout(const trainer_run *run, int *signalled) {
    const trainer_settings *s = &run->settings;
    if (s->classic || !s->model.frames) return (trainer_errors){0};
    const trainer_data *data = run->validation.samples ? &run->validation
                               : run->test.samples     ? &run->test
                                                       : &run->train;
    int64_t steps = s->rollout > FRAMES_DRAWN ? s->rollout : FRAMES_DRAWN;
    if (steps > data->target_frames) steps = data->target_frames;
    return measure(run, data, data_windows(data, steps, false),
                   data->samples < s->batch ? data->samples : s->batch, signalled);
}

static double error_of(const trainer_errors *errors) {
    return errors->overflowed ? INFINITY : mean_of(errors->all.model.error);
}

/* Relative errors would let a large mean hide a channel, so several are judged by their VRMSE. */
static double score_of(const trainer_run *run, const trainer_epoch *epoch) {
    const trainer_errors *errors = epoch->validation.data ? &epoch->validation : &epoch->test;
    if (!errors->data) return epoch->loss;
    bool several = run->settings.model.out_channels > 1 && errors->all.model.vrmse.count > 0;
    return several ? mean_of(errors->all.model.vrmse) : error_of(errors);
}

static void keep_if_best(trainer_run *run, trainer_epoch *epoch) {
    trainer_settings *s = &run->settings;
    double score = score_of(run, epoch);
    epoch->best = !s->classic && (!s->best_epoch || score < s->best_score);
    if (!epoch->best) return;
    s->best_epoch = epoch->epoch + 1;
    s->best_score = score;
    s->best_test_error = epoch->test.data ? error_of(&epoch->test) : 0;
    settings_store(s, run->model);
    shg_model_save(run->model, run->best.chars);
    cli_check(run->command);
}

/* Takes the steps that are left in the loader's epoch, and stops short of ending it. */
static void take_steps(trainer_run *run, trainer_progress *progress, double started) {
    trainer_settings *s = &run->settings;
    int64_t size = run_epoch_size(run);
    shg_loader_place place = shg_loader_tell(run->loader);
    while (place.taken < size) {
        bool first = place.taken == 0;
        train_step(run, shg_loader_next(run->loader), place.epoch);
        place = shg_loader_tell(run->loader);
        int number = agreed_signal();
        if (number || first || place.taken == size) count_last_loss(run, place.epoch);
        if (number) stop(run, number, started);
        progress_update(progress, place.epoch * size + place.taken,
                        "epoch %" PRId64 "/%" PRId64 "  loss %.4g", place.epoch + 1, s->epochs,
                        s->loss_sum / (double)(place.taken - run->last_count));
    }
}

static cli_text summary(const char *name, const trainer_errors *errors) {
    cli_text text = {""};
    if (!errors->data) return text;
    int used = snprintf(text.chars, sizeof text.chars, "  %s %.4g", name, error_of(errors));
    if (!errors->data->settings->classic)
        snprintf(text.chars + used, sizeof text.chars - (size_t)used, " (VRMSE %.3g)",
                 mean_of(errors->all.model.vrmse));
    return text;
}

static void forget(trainer_epoch *epoch) {
    errors_free(&epoch->validation);
    errors_free(&epoch->test);
    errors_free(&epoch->rollout);
}

/* The best model and the metrics come before the checkpoint, so a kill between them only repeats
 * the epoch. */
static void run_epoch(trainer_run *run, trainer_progress *progress, trainer_epoch *epoch) {
    trainer_settings *s = &run->settings;
    double started = MPI_Wtime() - s->seconds;
    take_steps(run, progress, started);
    check_weights(run, epoch->epoch);
    int number = 0;
    epoch->validation = evaluate(run, &run->validation, &number);
    epoch->test = evaluate(run, &run->test, &number);
    epoch->rollout = evaluate_rollout(run, &number);
    if (number) stop(run, number, started);
    if (epoch->validation.data)
        check_finite(run, "the validation error", error_of(&epoch->validation), epoch->epoch);
    if (epoch->test.data) check_finite(run, "the test error", error_of(&epoch->test), epoch->epoch);
    epoch->loss = s->loss_sum / (double)run_epoch_size(run);
    epoch->rate = shg_optim_rate(run->optim);
    epoch->seconds = MPI_Wtime() - started;
    s->loss_sum = s->seconds = 0;
    keep_if_best(run, epoch);
    metrics_write(run, epoch);
    shg_loader_next(run->loader);
    save(run);
    progress_line(progress, (epoch->epoch + 1) * run_epoch_size(run),
                  "epoch %" PRId64 "/%" PRId64 "  loss %.4g%s%s%s", epoch->epoch + 1, s->epochs,
                  epoch->loss, summary("validation", &epoch->validation).chars,
                  summary("test", &epoch->test).chars, epoch->best ? "  best" : "");
    metrics_draw(run, false);
}

static bool out_of_patience(const trainer_run *run, int64_t epochs_done) {
    const trainer_settings *s = &run->settings;
    bool out = s->patience && s->best_epoch && epochs_done - s->best_epoch >= s->patience;
    if (out && run->command->rank == 0)
        fprintf(stderr,
                "stopped early: no epoch has beaten epoch %" PRId64 " (--patience %" PRId64 ")\n",
                s->best_epoch, s->patience);
    return out;
}

trainer_errors run_epochs(trainer_run *run) {
    shg_loader_place place = shg_loader_tell(run->loader);
    int64_t size = run_epoch_size(run), epochs = run->settings.epochs;
    trainer_progress progress =
        progress_start(run->command, place.epoch * size + place.taken, epochs * size);
    run->update = shg_replay_new(run->command->ctx, update, run);
    handle_signals(note_signal);
    trainer_epoch epoch = {.epoch = place.epoch};
    for (; epoch.epoch < epochs && !out_of_patience(run, epoch.epoch); epoch.epoch++) {
        forget(&epoch);
        run_epoch(run, &progress, &epoch);
    }
    handle_signals(SIG_DFL); /* the last checkpoint holds all the work */
    metrics_draw(run, true);
    MPI_Allreduce(MPI_IN_PLACE, &run->step_bytes, 1, MPI_INT64_T, MPI_MAX, MPI_COMM_WORLD);
    if (run->command->rank == 0 && run->step_bytes > 0)
        fprintf(stderr, "in a step, a rank sent at most %" PRId64 " bytes\n", run->step_bytes);

    trainer_errors *known = run->test.samples ? &epoch.test : &epoch.validation, errors = *known;
    *known = (trainer_errors){0};
    forget(&epoch);
    if (!errors.data) errors = evaluate(run, run_reported(run), NULL);
    if (errors.overflowed)
        cli_fail(run->command,
                 "the last step made the model overflow; try a lower --lr, or --clip");
    return errors;
}
