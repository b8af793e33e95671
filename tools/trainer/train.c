/* train: sets a run up from flags, data and earlier files, and writes its results. */
#include <inttypes.h>
#include <math.h>
#include <string.h>
#include <unistd.h>

#include "plot/plot.h"
#include "trainer/commands.h"
#include "trainer/picture.h"
#include "trainer/run.h"

enum { STEP_SCHEDULE_STAGES = 5, WARMUP_SHARE = 20, MAX_WARMUP = 500 };

typedef struct {
    trainer_files train, test;
    const char *out, *init;
    bool resume;
} request;

#define SOURCES                                                                                    \
    "Arrays are (samples, grid...), or with --dims (samples, channels, grid...). To step in "      \
    "time\n"                                                                                       \
    "they are (samples, frames, [channels,] grid...), and --x may hold the targets too.\n"         \
    "FILE is .npy, .npz, safetensors, MATLAB, HDF5 or netCDF, as FILE or FILE:NAME, with any\n"    \
    "slices and order of axes: 'ns.mat:u[:1000]@0,3,1,2'.\n"

static const char classic_about[] =
    SOURCES "DIR gets model.safetensors, checkpoint.safetensors, metrics.jsonl and prediction.png.";
static const char about[] = SOURCES
    "It may be a pattern, or a folder in The Well's layout. A repeated flag joins its files.\n"
    "DIR gets model.safetensors, best.safetensors, checkpoint.safetensors, metrics.jsonl,\n"
    "curves.png and prediction.png. Sizes and rates that show no default depend on --model.";

static void parse(cli_command *command, int argc, char **argv, trainer_settings *s, request *r) {
    *r = (request){.train = {"--x", "--y", .static_flag = "--static"},
                   .test = {"--test-x", "--test-y", .static_flag = "--test-static"}};
    cli_flag flags[TRAINER_MAX_SETTINGS + 12] = {
        data_flag(s, "x", "inputs", &r->train.x),
        data_flag(s, "y", "targets", &r->train.y),
        data_flag(s, "test-x", "inputs to test on after each epoch", &r->test.x),
        data_flag(s, "test-y", "their targets", &r->test.y),
        {"out", "DIR", "where the run's files go", .text = &r->out, .required = true},
        {"resume", NULL, "go on from DIR's checkpoint, if it has one", .on = &r->resume},
        {"init", "FILE", "start from this model's weights and settings", .text = &r->init}};
    cli_flag *end = flags;
    while (end->name) end++;
    if (!s->classic) {
        *end++ = data_flag(s, "static", "a mask, a forcing or parameters, as more inputs",
                           &r->train.statics);
        *end++ =
            data_flag(s, "test-static", "those of the test data, if they differ", &r->test.statics);
    }
    end += settings_flags(s, end);
    *end++ = (cli_flag)CLI_MESH_FLAG(command);
    *end = (cli_flag)CLI_DEVICE_FLAG(command);
    cli_parse(command, argc, argv,
              &(cli_usage){.synopsis = "--x FILE --y FILE --out DIR [options]",
                           .about = s->classic ? classic_about : about,
                           .flags = flags});
    if (!r->test.x.at[0] && (r->test.y.at[0] || r->test.statics.count))
        cli_misuse(command, "%s needs --test-x", r->test.y.at[0] ? "--test-y" : "--test-static");
    if (r->test.statics.count) return;
    r->test.statics = r->train.statics;
    r->test.static_flag = r->train.static_flag;
}

/* Whether there is a checkpoint to go on from. It refuses to overwrite a run. */
static bool resumes(const trainer_run *run, const request *r, const char *model) {
    bool has_checkpoint = path_exists(run->checkpoint.chars);
    if (has_checkpoint && r->resume) return true;
    if (has_checkpoint)
        cli_fail(run->command, "--out %s holds a run; add --resume to go on, or use another --out",
                 r->out);
    if (path_exists(model) || (!r->resume && path_exists(run->best.chars)))
        cli_fail(run->command,
                 "--out %s holds a model, and no checkpoint to resume from; use another --out",
                 r->out);
    return false;
}

static void take_settings(trainer_run *run, const request *r, bool resuming) {
    trainer_settings *s = &run->settings;
    shg_model_opts *m = &s->model;
    if (resuming || r->init)
        shg_model_free(settings_take(run->command, s, resuming ? run->checkpoint.chars : r->init,
                                     resuming ? TAKE_TO_RESUME : TAKE_TO_INIT));
    if (m->frames && !s->rollout) s->rollout = 1;
    if (s->rollout && !m->frames) m->frames = 1;
    if (m->block != SHG_FNO_GATED && (m->lift_hidden || m->mlp_hidden))
        cli_misuse(run->command, "--lift-hidden and --mlp-hidden need --block gated");
    if (!m->frames && !r->train.y.at[0])
        cli_misuse(run->command, "--y is required, unless --frames or --rollout steps in time");
    if (!m->frames && r->test.x.at[0] && !r->test.y.at[0])
        cli_misuse(run->command, "--test-x needs --test-y");
}

static void interpret(const trainer_run *run, trainer_data *data, const trainer_files *files) {
    data_interpret(data, files);
    const trainer_array *targets = data_targets(data);
    int64_t rollout = settings_rollout(&run->settings);
    if (data->target_frames < rollout)
        cli_fail(run->command, "%s %s has %" PRId64 " frames to predict, but --rollout is %" PRId64,
                 targets->flag, targets->text, data->target_frames, rollout);
}

static void open_data(trainer_run *run, const request *r, bool fresh) {
    trainer_settings *s = &run->settings;
    run->train = data_open(run->command, s, &r->train);
    const trainer_array *x = &run->train.x;
    if (s->samples && s->samples != x->samples)
        cli_fail(run->command, "--x %s has %" PRId64 " samples, but the run in %s had %" PRId64,
                 x->text, x->samples, r->out, s->samples);
    if (s->x_shape.count &&
        strcmp(cli_sizes_text(s->x_shape).chars, cli_sizes_text(x->shape).chars) != 0)
        cli_fail(run->command,
                 "--x %s has shape %s, but the run in %s had %s; for other data, use --init",
                 x->text, cli_sizes_text(x->shape).chars, r->out, cli_sizes_text(s->x_shape).chars);
    s->samples = x->samples;
    s->x_shape = x->shape;
    data_complete_settings(&run->train, s);
    interpret(run, &run->train, &r->train);
    if (fresh) s->model.static_channels = data_static_channels(&run->train);
    settings_complete(s, data_is_periodic(&run->train), run_epoch_size(run));
    if (!r->test.x.at[0]) return;
    run->test = data_open(run->command, s, &r->test);
    interpret(run, &run->test, &r->test);
}

/* The weights that a rank is sure to hold. A size that is left to the library counts as 1. */
static double least_weights(const shg_model_opts *m, int ranks) {
    double square = pow(fmax((double)m->width, 1), 2), layers = fmax((double)m->layers, 1);
    if (m->network == SHG_NETWORK_UNET || m->network == SHG_NETWORK_CONVNEXT)
        return 3 * square * pow(4, layers);
    double spectral = m->network == SHG_NETWORK_FFNO ? 2 * (double)m->modes.at[0] / layers
                                                     : 2 * (double)m->modes.at[0];
    for (int a = 1; m->network == SHG_NETWORK_FNO && a < m->dims; a++)
        spectral *= 2 * (double)m->modes.at[m->modes.count > 1 ? a : 0];
    return layers * square * (1 + (m->network == SHG_NETWORK_TRANSOLVER ? 0 : spectral / ranks));
}

/* Linux grants more memory than it has, and kills whoever then uses it. So refuse a model whose
 * weights, gradients and two averages are sure not to fit. */
static void check_size(const trainer_run *run) {
    const shg_model_opts *m = &run->settings.model;
    double needed = 4 * least_weights(m, run->command->ranks) * (m->dtype == SHG_F64 ? 8 : 4);
    double memory = (double)sysconf(_SC_PHYS_PAGES) * (double)sysconf(_SC_PAGESIZE);
    MPI_Allreduce(MPI_IN_PLACE, &memory, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    if (run->command->device == SHG_CPU && memory > 0 && needed > memory)
        cli_fail(
            run->command,
            "this --width, --layers and --modes need %.3g GB on each rank, but a host has %.3g",
            needed / 1e9, memory / 1e9);
}

static void make_model(trainer_run *run) {
    trainer_settings *s = &run->settings;
    check_size(run);
    run->model = shg_model_new(run->command->ctx, &s->model);
    if (!run->model)
        cli_fail(run->command, "cannot make the model: %s", shg_error(run->command->ctx));
    s->model = *shg_model_options(run->model);
    data_attach(&run->train, run->model);
    if (run->test.samples) data_attach(&run->test, run->model);
}

/* shg-fno reports one relative error, so no test target may be zero. Nor may a training target be,
 * under a relative loss. */
static void check_data(const trainer_run *run) {
    const trainer_settings *s = &run->settings;
    const trainer_data *train = &run->train, *test = &run->test;
    int64_t rollout = settings_rollout(s);
    bool relative = s->model.loss == SHG_LOSS_L2 || s->model.loss == SHG_LOSS_H1;
    data_check(train, relative ? rollout : 0, train->y.source ? rollout : train->target_frames,
               true);
    if (!test->samples) return;
    data_check(test, s->classic ? rollout : 0,
               s->every_window && !test->y.source ? test->target_frames : rollout, false);
}

static void make_optimiser(trainer_run *run) {
    trainer_settings *s = &run->settings;
    int64_t steps = (run_epoch_size(run) - 1) / s->batch + 1;
    int64_t stage =
        s->schedule == SHG_SCHEDULE_STEP ? (s->epochs - 1) / STEP_SCHEDULE_STAGES + 1 : s->epochs;
    if (s->warmup < 0)
        s->warmup = (int64_t)fmin((double)s->epochs * (double)steps / WARMUP_SHARE, MAX_WARMUP);
    run->optim = shg_adamw(shg_model_params(run->model),
                           SHG_OPTS(shg_optim_opts, .rate = s->lr, .weight_decay = s->weight_decay,
                                    .clip_norm = s->clip, .schedule = (shg_schedule)s->schedule,
                                    .period = stage * steps, .warmup = s->warmup));
    run->loader =
        shg_loader_new(run->command->ctx, run_epoch_size(run),
                       SHG_OPTS(shg_loader_opts, .batch = s->batch, .seed = (uint64_t)s->seed));
    cli_check(run->command);
}

static void set_state(trainer_run *run, const request *r, bool resuming) {
    if (resuming)
        shg_checkpoint_load(run->optim, run->loader, run->checkpoint.chars,
                            SHG_OPTS(shg_checkpoint_opts, .keep_options = 1));
    else if (r->init)
        shg_params_load(shg_model_params(run->model), r->init, NULL);
    else
        data_measure(&run->train, run->model);
    cli_check(run->command);
    shg_loader_place place = shg_loader_tell(run->loader);
    if (place.epoch + (place.taken > 0) > run->settings.epochs)
        cli_misuse(run->command, "--epochs is %" PRId64 ", but the run in %s is past that",
                   run->settings.epochs, r->out);
}

static void announce(const trainer_run *run, const request *r, bool resuming) {
    const trainer_settings *s = &run->settings;
    const shg_model_opts *m = &s->model;
    if (run->command->rank != 0) return;
    if (r->resume && !resuming)
        fprintf(stderr, "%s has no checkpoint, so this is a new run\n", r->out);
    fprintf(stderr, "%s %" PRId64 " %s: grid %s, channels %" PRId64 " to %" PRId64 ", mesh %s\n",
            resuming ? "resuming on" : "training on", run_epoch_size(run),
            s->every_window && m->frames ? "windows" : "samples",
            cli_sizes_text(run->train.x.grid).chars, m->in_channels, m->out_channels,
            cli_sizes_text(shg_mesh(run->command->ctx)).chars);
    if (s->classic) return;
    fprintf(stderr,
            "%s of width %" PRId64 " and %" PRId64 " layers, in batches of %" PRId64
            " at the rate %g",
            settings_network(s).chars, m->width, m->layers, s->batch, s->lr);
    if (m->modes.count) fprintf(stderr, "; modes %s", cli_sizes_text(m->modes).chars);
    if (m->static_channels) fprintf(stderr, "; %" PRId64 " static channels", m->static_channels);
    fprintf(stderr, "%s\n", m->periodic ? "; periodic" : "");
    if (run->validation.samples)
        fprintf(stderr, "%" PRId64 " more are set aside for validation, to choose the best epoch\n",
                run->validation.samples * run_windows(run, &run->validation).each);
    else if (run->test.samples)
        fprintf(stderr, "the test data chooses the best epoch, so its error there is optimistic; "
                        "--validation sets other data aside\n");
    else
        fprintf(stderr, "the training loss chooses the best epoch; see --validation\n");
}

static void write_results(trainer_run *run, const char *model, const char *picture) {
    cli_command *command = run->command;
    const trainer_settings *s = &run->settings;
    trainer_errors errors = run_epochs(run);
    const char *set = run->test.samples         ? "test"
                      : run->validation.samples ? "validation"
                                                : "training";
    settings_store(&run->settings, run->model);
    shg_model_save(run->model, model);
    cli_check(command);
    if (!s->classic) errors_print(&errors);
    if (command->rank == 0)
        printf("%s error: %.6g\nmodel: %s\n", set, mean_of(errors.all.model.error), model);
    errors_free(&errors);
    if (command->rank == 0 && !s->classic && s->best_epoch) {
        printf("best: %s\nbest epoch: %" PRId64, run->best.chars, s->best_epoch);
        if (s->best_test_error > 0) printf(", whose test error is %.6g", s->best_test_error);
        printf("\n");
    }
    if (!plot_available()) {
        if (command->rank == 0) fprintf(stderr, "no picture, as this build has no Cairo\n");
        return;
    }
    picture_write(picture, run_reported(run), settings_rollout(s), set);
    if (command->rank == 0) printf("picture: %s\n", picture);
    if (command->rank == 0 && !s->classic) printf("curves: %s\n", run->curves.chars);
}

int trainer_train(cli_command *command, int argc, char **argv, bool classic) {
    trainer_run run = {.command = command, .settings = settings_default(classic)};
    request r;
    parse(command, argc, argv, &run.settings, &r);
    run.checkpoint = path_join(command, r.out, "/checkpoint.safetensors");
    run.best = path_join(command, r.out, "/best.safetensors");
    run.metrics = path_join(command, r.out, "/metrics.jsonl");
    run.curves = path_join(command, r.out, "/curves.png");
    trainer_path model = path_join(command, r.out, "/model.safetensors");
    trainer_path picture = path_join(command, r.out, "/prediction.png");
    cli_open(command, SHG_OPTS(shg_ctx_opts, .seed = (uint64_t)run.settings.seed));

    cli_claim_folder(command, "--out", r.out);
    bool resuming = resumes(&run, &r, model.chars);
    take_settings(&run, &r, resuming);
    open_data(&run, &r, !resuming && !r.init);
    make_model(&run);
    check_data(&run);
    if (run.settings.validation > 0)
        run.validation = data_split(&run.train, run.settings.validation);
    make_optimiser(&run);
    set_state(&run, &r, resuming);
    announce(&run, &r, resuming);
    write_results(&run, model.chars, picture.chars);
    return cli_finish(command);
}
