/* shg-fno train: sets a run up from flags, data and earlier files, and writes its results. */
#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#include "fno/commands.h"
#include "fno/picture.h"
#include "fno/run.h"
#include "plot/plot.h"

enum { STEP_SCHEDULE_STAGES = 5 };

typedef struct {
    const char *x, *y, *test_x, *test_y, *out, *init;
    bool resume;
} request;

static const char about[] =
    "Arrays are (samples, grid...), or with --dims (samples, channels, grid...). To step in time\n"
    "they are (samples, frames, [channels,] grid...), and --x may hold the targets too.\n"
    "FILE is .npy, .npz, safetensors, MATLAB or HDF5, as FILE or FILE:NAME, with any slices and\n"
    "order of axes: 'ns.mat:u[:1000]@0,3,1,2'.\n"
    "DIR gets model.safetensors, checkpoint.safetensors, metrics.jsonl and prediction.png.";

static request parse(cli_command *command, int argc, char **argv, fno_settings *settings) {
    request r = {0};
    cli_flag flags[FNO_MAX_SETTINGS + 10] = {
        {"x", "FILE", "inputs", .text = &r.x, .required = true},
        {"y", "FILE", "targets", .text = &r.y},
        {"test-x", "FILE", "inputs to test on after each epoch", .text = &r.test_x},
        {"test-y", "FILE", "their targets", .text = &r.test_y},
        {"out", "DIR", "where the run's files go", .text = &r.out, .required = true},
        {"resume", NULL, "go on from DIR's checkpoint, if it has one", .on = &r.resume},
        {"init", "FILE", "start from this model's weights and settings", .text = &r.init}};
    cli_flag *end = flags;
    while (end->name) end++;
    end += settings_flags(settings, end);
    *end++ = (cli_flag)CLI_MESH_FLAG(command);
    *end = (cli_flag)CLI_DEVICE_FLAG(command);
    cli_parse(command, argc, argv,
              &(cli_usage){.synopsis = "--x FILE --y FILE --out DIR [options]",
                           .about = about,
                           .flags = flags});
    if (r.test_y && !r.test_x) cli_misuse(command, "--test-y needs --test-x");
    return r;
}

/* Whether there is a checkpoint to go on from. It refuses to overwrite a run. */
static bool resumes(const fno_run *run, const request *r, const char *model) {
    bool has_checkpoint = path_exists(run->checkpoint.chars);
    if (has_checkpoint && r->resume) return true;
    if (has_checkpoint)
        cli_fail(run->command, "--out %s holds a run; add --resume to go on, or use another --out",
                 r->out);
    if (path_exists(model))
        cli_fail(run->command,
                 "--out %s holds a model, and no checkpoint to resume from; use another --out",
                 r->out);
    return false;
}

static void settle_settings(fno_run *run, const request *r, bool resuming) {
    fno_settings *s = &run->settings;
    if (resuming)
        settings_take(run->command, s, run->checkpoint.chars, TAKE_TO_RESUME);
    else if (r->init)
        settings_take(run->command, s, r->init, TAKE_TO_INIT);
    if (s->frames && !s->rollout) s->rollout = 1;
    if (s->rollout && !s->frames) s->frames = 1;
    if (s->block != SHG_FNO_GATED && (s->lift_hidden || s->mlp_hidden))
        cli_misuse(run->command, "--lift-hidden and --mlp-hidden need --block gated");
    if (!s->frames && !r->y)
        cli_misuse(run->command, "--y is required, unless --frames or --rollout steps in time");
    if (!s->frames && r->test_x && !r->test_y) cli_misuse(run->command, "--test-x needs --test-y");
}

static void interpret(const fno_run *run, fno_data *data) {
    data_interpret(run->command, data, &run->settings);
    const fno_array *targets = data->y.source ? &data->y : &data->x;
    if (data->target_frames < run_rollout(run))
        cli_fail(run->command, "%s %s has %" PRId64 " frames to predict, but --rollout is %" PRId64,
                 targets->flag, targets->text, data->target_frames, run_rollout(run));
}

static void open_data(fno_run *run, const request *r) {
    fno_settings *s = &run->settings;
    run->train = data_open(run->command, "--x", r->x, "--y", r->y);
    if (s->samples && s->samples != run->train.samples)
        cli_fail(run->command, "--x %s has %" PRId64 " samples, but the run in %s had %" PRId64,
                 r->x, run->train.samples, r->out, s->samples);
    if (s->x_shape.count &&
        strcmp(cli_sizes_text(s->x_shape).chars, cli_sizes_text(run->train.x.shape).chars) != 0)
        cli_fail(run->command,
                 "--x %s has shape %s, but the run in %s had %s; for other data, use --init", r->x,
                 cli_sizes_text(run->train.x.shape).chars, r->out,
                 cli_sizes_text(s->x_shape).chars);
    s->samples = run->train.samples;
    s->x_shape = run->train.x.shape;
    data_complete_settings(run->command, &run->train, s);
    interpret(run, &run->train);
    if (!r->test_x) return;
    run->test = data_open(run->command, "--test-x", r->test_x, "--test-y", r->test_y);
    interpret(run, &run->test);
}

/* Linux grants more memory than it has, and kills whoever then uses it. So refuse a model whose
 * weights, gradients and two averages are sure not to fit. */
static void check_size(const fno_run *run) {
    const fno_settings *s = &run->settings;
    double spectral = 1;
    for (int a = 0; a < s->dims; a++)
        spectral *= 2 * (double)s->modes.at[s->modes.count > 1 ? a : 0];
    double weights =
        (double)(s->layers * s->width * s->width) * (1 + spectral / run->command->ranks);
    double needed = 4 * weights * (s->dtype == SHG_F64 ? 8 : 4);
    double memory = (double)sysconf(_SC_PHYS_PAGES) * (double)sysconf(_SC_PAGESIZE);
    MPI_Allreduce(MPI_IN_PLACE, &memory, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    if (run->command->device == SHG_CPU && memory > 0 && needed > memory)
        cli_fail(run->command,
                 "--width %" PRId64
                 " and --modes %s need %.3g GB on each rank, but a host has %.3g",
                 s->width, cli_sizes_text(s->modes).chars, needed / 1e9, memory / 1e9);
}

static void build(fno_run *run) {
    const fno_settings *s = &run->settings;
    shg_ctx *ctx = run->command->ctx;
    int64_t stage =
        s->schedule == SHG_SCHEDULE_STEP ? (s->epochs - 1) / STEP_SCHEDULE_STAGES + 1 : s->epochs;
    run->model = model_new(ctx, s);
    run->optim = shg_adamw(run->model.params,
                           SHG_OPTS(shg_optim_opts, .rate = s->lr, .weight_decay = s->weight_decay,
                                    .clip_norm = s->clip, .schedule = (shg_schedule)s->schedule,
                                    .period = stage * run_steps_per_epoch(run)));
    run->loader = shg_loader_new(
        ctx, s->samples, SHG_OPTS(shg_loader_opts, .batch = s->batch, .seed = (uint64_t)s->seed));
    if (shg_check(ctx) != SHG_OK)
        cli_fail(run->command, "cannot make a model of --width %" PRId64 " and --modes %s: %s",
                 s->width, cli_sizes_text(s->modes).chars, shg_error(ctx));
}

static void check_data(const fno_run *run) {
    int64_t rollout = run_rollout(run);
    data_check(run->command, &run->train, &run->model, run->settings.loss == LOSS_MSE ? 0 : rollout,
               run->train.y.source ? rollout : run->train.target_frames);
    if (run->test.samples) data_check(run->command, &run->test, &run->model, rollout, rollout);
}

static void set_state(fno_run *run, const request *r, bool resuming) {
    if (resuming)
        shg_checkpoint_load(run->optim, run->loader, run->checkpoint.chars,
                            SHG_OPTS(shg_checkpoint_opts, .keep_options = 1));
    else if (r->init)
        shg_params_load(run->model.params, r->init, NULL);
    else
        data_measure(&run->train, &run->model);
    run->train_grid = model_on_grid(&run->model, run->train.x.grid);
    if (run->test.samples) run->test_grid = model_on_grid(&run->model, run->test.x.grid);
    cli_check(run->command);
    shg_loader_place place = shg_loader_tell(run->loader);
    if (place.epoch + (place.taken > 0) > run->settings.epochs)
        cli_misuse(run->command, "--epochs is %" PRId64 ", but the run in %s is past that",
                   run->settings.epochs, r->out);
}

static void announce(const fno_run *run, const request *r, bool resuming) {
    const fno_settings *s = &run->settings;
    if (run->command->rank != 0) return;
    if (r->resume && !resuming)
        fprintf(stderr, "%s has no checkpoint, so this is a new run\n", r->out);
    fprintf(stderr,
            "%s %" PRId64 " samples: grid %s, channels %" PRId64 " to %" PRId64 ", mesh %s\n",
            resuming ? "resuming on" : "training on", s->samples,
            cli_sizes_text(run->train.x.grid).chars, s->in_channels, s->out_channels,
            cli_sizes_text(shg_mesh(run->model.ctx)).chars);
}

static void write_results(fno_run *run, const char *model, const char *picture, double error) {
    cli_command *command = run->command;
    bool tested = run->test.samples > 0;
    const char *set = tested ? "test" : "training";
    settings_store(&run->settings, run->model.params);
    shg_params_save(run->model.params, model);
    cli_check(command);
    if (command->rank == 0) printf("%s error: %.6g\nmodel: %s\n", set, error, model);
    if (!plot_available()) {
        if (command->rank == 0) fprintf(stderr, "no picture, as this build has no Cairo\n");
        return;
    }
    picture_write(command, picture, tested ? &run->test : &run->train,
                  tested ? &run->test_grid : &run->train_grid, run_rollout(run), set);
    if (command->rank == 0) printf("picture: %s\n", picture);
}

int fno_train(cli_command *command, int argc, char **argv) {
    fno_run run = {.command = command, .settings = settings_default()};
    request r = parse(command, argc, argv, &run.settings);
    run.checkpoint = path_join(command, r.out, "/checkpoint.safetensors");
    run.metrics = path_join(command, r.out, "/metrics.jsonl");
    fno_path model = path_join(command, r.out, "/model.safetensors");
    fno_path picture = path_join(command, r.out, "/prediction.png");
    cli_open(command, SHG_OPTS(shg_ctx_opts, .seed = (uint64_t)run.settings.seed));

    cli_claim_folder(command, "--out", r.out);
    bool resuming = resumes(&run, &r, model.chars);
    settle_settings(&run, &r, resuming);
    open_data(&run, &r);
    check_size(&run);
    build(&run);
    check_data(&run);
    set_state(&run, &r, resuming);
    announce(&run, &r, resuming);
    write_results(&run, model.chars, picture.chars, run_epochs(&run));
    return cli_finish(command);
}
