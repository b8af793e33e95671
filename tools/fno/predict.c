/* shg-fno predict: applies a model, or rolls it forward in time, and measures its error. */
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "fno/commands.h"
#include "fno/data.h"
#include "fno/files.h"
#include "fno/progress.h"

typedef struct {
    const char *model, *x, *y, *out;
    int64_t steps, batch;
    bool frame_axis; /* in the output */
} request;

static request parse(cli_command *command, int argc, char **argv) {
    request r = {0};
    const cli_flag flags[] = {
        {"model", "FILE", "a model or a checkpoint", .text = &r.model, .required = true},
        {"x", "FILE", "inputs, at any resolution", .text = &r.x, .required = true},
        {"y", "FILE", "targets, to print the mean relative L2 error", .text = &r.y},
        {"out", "FILE.npy", "where the predictions go", .text = &r.out},
        {"steps", "N", "roll forward N frames (default: those of --y, or the training rollout)",
         .integer = &r.steps, .min = 1, .max = 1e9},
        {"batch", "N", "samples at a time (default: as in training)", .integer = &r.batch, .min = 1,
         .max = 1e9},
        CLI_MESH_FLAG(command),
        CLI_DEVICE_FLAG(command),
        {0}};
    cli_parse(command, argc, argv,
              &(cli_usage){.synopsis = "--model FILE --x FILE --out FILE.npy [--y FILE] [options]",
                           .about = "Arrays are shaped, and named, as for train.",
                           .flags = flags});
    if (!r.out) return r;
    check_output(command, r.out);
    cli_check_not_input(command, "--out", r.out, "--model", r.model);
    cli_check_not_input(command, "--out", r.out, "--x", r.x);
    cli_check_not_input(command, "--out", r.out, "--y", r.y);
    cli_check_npy_name(command, r.out);
    return r;
}

/* Adds the batch's share of the error over all `frames`, and then of each, to `errors`. */
static void add_errors(const fno_data *data, const fno_settings *s, shg_tensor prediction,
                       shg_tensor truth, int64_t frames, double *errors) {
    double share = (double)shg_size(truth, 0) / (double)data->samples;
    int64_t channels = s->out_channels;
    errors[0] +=
        share * shg_item(shg_relative_l2(frames_of(prediction, channels, 0, frames), truth));
    for (int64_t f = 0; s->frames && f < frames; f++)
        errors[1 + f] += share * shg_item(shg_relative_l2(frames_of(prediction, channels, f, 1),
                                                          frames_of(truth, channels, f, 1)));
}

/* As the targets are shaped. */
static shg_dims result_shape(const fno_data *data, const fno_settings *s, const request *r) {
    shg_dims shape = SHG_DIMS(data->samples);
    if (r->frame_axis) shape.at[shape.count++] = r->steps;
    if (s->out_channels > 1 || (data->y.source ? data->y.channel_axis : s->channel_axis))
        shape.at[shape.count++] = s->out_channels;
    for (int a = 0; a < s->dims; a++) shape.at[shape.count++] = data->x.grid.at[a];
    return shape;
}

/* Predicts every sample, and measures the first `measured` frames. Returns whether all the
 * predictions are finite. */
static bool run(cli_command *command, const request *r, const fno_data *data,
                const fno_model *model, int64_t measured, double *errors) {
    shg_ctx *ctx = command->ctx;
    const fno_settings *s = model->settings;
    fno_grid grid = model_on_grid(model, data->x.grid);
    shg_loader *loader = data_in_order(data, model);
    int64_t batches = (data->samples - 1) / s->batch + 1;
    shg_tensor *pieces = cli_allocate(command, (size_t)batches * sizeof *pieces);
    fno_progress progress = progress_start(command, 0, batches);
    bool finite = true;
    shg_no_grad_begin(ctx);
    for (int64_t i = 0; shg_loader_next(loader); i++) {
        shg_step_begin(ctx);
        fno_batch batch = data_batch(data, model, loader, 0, measured);
        shg_tensor prediction = model_predict(&grid, batch.x, r->steps);
        if (measured) add_errors(data, s, prediction, batch.y, measured, errors);
        finite = finite && isfinite(shg_item(shg_sum(prediction)));
        if (r->out) pieces[i] = shg_keep(prediction);
        if (shg_step_end(ctx) != SHG_OK) cli_fail(command, "%s", shg_error(ctx));
        progress_update(&progress, i + 1, "predicting");
    }
    shg_no_grad_end(ctx);
    if (r->out) {
        shg_tensor all = shg_cat(pieces, (int)batches, 0);
        for (int64_t i = 0; i < batches; i++) shg_release(pieces[i]);
        shg_save(shg_reshape(all, result_shape(data, s, r)), r->out);
    }
    free(pieces);
    cli_check(command);
    progress_line(&progress, batches, "predicted %" PRId64 " samples", data->samples);
    return finite;
}

int fno_predict(cli_command *command, int argc, char **argv) {
    request r = parse(command, argc, argv);
    shg_ctx *ctx = cli_open(command, NULL);
    fno_settings s = settings_default();
    settings_take(command, &s, r.model, TAKE_TO_PREDICT);
    if (r.batch) s.batch = r.batch;
    if (r.steps && !s.frames) s.frames = 1;
    fno_data data = data_open(command, "--x", r.x, "--y", r.y);
    data_interpret(command, &data, &s);
    r.frame_axis = r.steps || (s.frames && (!r.y || data.y.frame_axis));
    if (!r.steps) r.steps = r.y ? data.target_frames : s.rollout ? s.rollout : 1;
    int64_t measured = data.target_frames < r.steps ? data.target_frames : r.steps;
    if (!r.out && !measured)
        cli_misuse(command, "--out is required, unless --y is given; see --help");

    fno_model model = model_new(ctx, &s);
    shg_params_load(model.params, r.model, NULL);
    cli_check(command);
    data_check(command, &data, &model, 1, measured);
    double *errors = cli_allocate(command, (size_t)(1 + measured) * sizeof *errors);
    bool finite = run(command, &r, &data, &model, measured, errors) && isfinite(errors[0]);
    for (int64_t f = 0; command->rank == 0 && s.frames && f < measured; f++)
        printf("frame %" PRId64 ": %.6g\n", f + 1, errors[1 + f]);
    if (command->rank == 0 && measured) printf("mean relative L2 error: %.6g\n", errors[0]);
    free(errors);
    if (!finite)
        cli_fail(command, "%s overflows on --x %s; check the units%s", r.model, r.x,
                 r.steps > 1 ? ", or take fewer --steps" : "");
    return cli_finish(command);
}
