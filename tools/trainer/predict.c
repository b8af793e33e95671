/* predict: applies a model, or rolls it forward in time, and measures its error. */
#include <inttypes.h>
#include <stdlib.h>

#include "trainer/commands.h"
#include "trainer/errors.h"
#include "trainer/files.h"
#include "trainer/progress.h"

typedef struct {
    const char *model, *out;
    trainer_files files;
    int64_t steps, batch;
    bool series, every_window;
    bool frame_axis; /* in the output */
} request;

static void check_not_inputs(cli_command *command, const char *out, const char *flag,
                             const cli_list *inputs) {
    for (int i = 0; i == 0 || i < inputs->count; i++)
        cli_check_not_input(command, "--out", out, flag, inputs->at[i]);
}

static void parse(cli_command *command, int argc, char **argv, const trainer_settings *s,
                  request *r) {
    enum { NEW_FLAGS = 3 };
    *r = (request){.files = {"--x", "--y", .static_flag = "--static"}};
    cli_flag flags[] = {
        {"model", "FILE", "a model or a checkpoint", .text = &r->model, .required = true},
        data_flag(s, "x", "inputs, at any resolution", &r->files.x),
        data_flag(s, "y", "targets, to print the mean relative L2 error", &r->files.y),
        {"out", "FILE.npy", "where the predictions go", .text = &r->out},
        {"steps", "N", "roll forward N frames (default: those of --y, or the training rollout)",
         .integer = &r->steps, .min = 1, .max = 1e9},
        {"batch", "N", "samples at a time (default: as in training)", .integer = &r->batch,
         .min = 1, .max = 1e9},
        CLI_MESH_FLAG(command),
        CLI_DEVICE_FLAG(command),
        data_flag(s, "static", "the static inputs, as in training", &r->files.statics),
        {"series", NULL, "--x is one long series (default: as in training)", .on = &r->series},
        {"every-window", NULL, "start from every frame that has targets, and not only the first",
         .on = &r->every_window},
        {0}};
    if (s->classic) flags[sizeof flags / sizeof *flags - 1 - NEW_FLAGS] = (cli_flag){0};
    cli_parse(command, argc, argv,
              &(cli_usage){.synopsis = "--model FILE --x FILE --out FILE.npy [--y FILE] [options]",
                           .about = "Arrays are shaped, and named, as for train.",
                           .flags = flags});
    if (!r->out) return;
    check_output(command, r->out);
    cli_check_not_input(command, "--out", r->out, "--model", r->model);
    check_not_inputs(command, r->out, "--x", &r->files.x);
    check_not_inputs(command, r->out, "--y", &r->files.y);
    check_not_inputs(command, r->out, "--static", &r->files.statics);
    cli_check_npy_name(command, r->out);
}

/* As the targets are shaped. */
static shg_dims result_shape(const trainer_data *data, const request *r, int64_t count) {
    const trainer_settings *s = data->settings;
    shg_dims shape = SHG_DIMS(count);
    if (r->frame_axis) shape.at[shape.count++] = r->steps;
    if (s->model.out_channels > 1 || (data->y.source ? data->y.channel_axis : s->channel_axis))
        shape.at[shape.count++] = s->model.out_channels;
    for (int a = 0; a < data->x.grid.count; a++) shape.at[shape.count++] = data->x.grid.at[a];
    return shape;
}

/* Predicts from every one of the windows, and measures as many frames as they have targets for. */
static trainer_errors run(const request *r, const trainer_data *data, trainer_windows windows) {
    cli_command *command = data->command;
    shg_ctx *ctx = command->ctx;
    int64_t size = data->settings->batch, total = data->samples * windows.each;
    int64_t batches = (total - 1) / size + 1;
    trainer_errors errors = errors_new(data, windows.steps);
    shg_tensor *pieces = cli_allocate(command, (size_t)batches * sizeof *pieces);
    trainer_progress progress = progress_start(command, 0, batches);
    shg_no_grad_begin(ctx);
    for (int64_t i = 0; i < batches; i++) {
        shg_step_begin(ctx);
        trainer_batch batch =
            data_batch(data, windows, i + 1 < batches ? size : total - i * size, NULL, i * size);
        shg_tensor prediction = shg_model_predict(data->model, batch.x, r->steps);
        errors_add(&errors, batch, prediction);
        if (r->out) pieces[i] = shg_keep(prediction);
        if (shg_step_end(ctx) != SHG_OK) cli_fail(command, "%s", shg_error(ctx));
        progress_update(&progress, i + 1, "predicting");
    }
    shg_no_grad_end(ctx);
    if (r->out) {
        shg_tensor all = shg_cat(pieces, (int)batches, 0);
        for (int64_t i = 0; i < batches; i++) shg_release(pieces[i]);
        shg_save(shg_reshape(all, result_shape(data, r, total)), r->out);
    }
    cli_free(pieces);
    cli_check(command);
    progress_line(&progress, batches, "predicted %" PRId64 " samples", total);
    return errors;
}

static void report(const trainer_errors *errors) {
    const trainer_settings *s = errors->data->settings;
    if (errors->data->command->rank != 0 || errors->frames == 0) return;
    if (!s->classic) errors_print(errors);
    for (int64_t f = 0; s->model.frames && f < errors->frames; f++)
        printf("frame %" PRId64 ": %.6g\n", f + 1, mean_of(errors->by_frame[f].model.error));
    printf("mean relative L2 error: %.6g\n", mean_of(errors->all.model.error));
}

int trainer_predict(cli_command *command, int argc, char **argv, bool classic) {
    trainer_settings s = settings_default(classic);
    request r;
    parse(command, argc, argv, &s, &r);
    cli_open(command, NULL);
    const shg_model *model = settings_take(command, &s, r.model, TAKE_TO_PREDICT);
    bool has_y = r.files.y.at[0] != NULL;
    if (r.batch) s.batch = r.batch;
    if (r.steps && !s.model.frames) s.model.frames = 1;
    s.series = r.series || (s.series && !has_y);
    trainer_data data = data_open(command, &s, &r.files);
    data_interpret(&data, &r.files);
    data_attach(&data, model);
    r.frame_axis = r.steps || (s.model.frames && (!has_y || data.y.frame_axis));
    if (!r.steps) r.steps = has_y ? data.target_frames : settings_rollout(&s);
    int64_t measured = data.target_frames < r.steps ? data.target_frames : r.steps;
    if (!r.out && !measured)
        cli_misuse(command, "--out is required, unless --y is given; see --help");

    data_check(&data, classic, r.every_window && !has_y ? data.target_frames : measured, false);
    trainer_errors errors = run(&r, &data, data_windows(&data, measured, r.every_window));
    report(&errors);
    errors_free(&errors);
    if (errors.overflowed)
        cli_fail(command, "%s overflows on --x %s; check the units%s", r.model, data.x.text,
                 r.steps > 1 ? ", or take fewer --steps" : "");
    return cli_finish(command);
}
