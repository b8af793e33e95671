#include "trainer/picture.h"

#include <inttypes.h>
#include <stdlib.h>

#include "plot/plot.h"
#include "trainer/errors.h"

enum { INPUT, TRUTH, PREDICTION, ERROR, COLUMNS, MAX_ROWS = 4, MAX_POINTS = 1024 };

typedef struct {
    plot_panel panels[MAX_ROWS * COLUMNS];
    char titles[MAX_ROWS * COLUMNS][64];
} sheet;

/* The plane to draw, as (rows, columns), of one sample (1, frames x channels, grid...). A line of
 * points has its frames, or else its channels, as rows. Other grids show their last frame. */
static shg_tensor plane_of(shg_tensor x, bool in_time, int64_t channels, int64_t channel) {
    shg_dims shape = shg_shape(x);
    if (shape.count == 3 && in_time) {
        x = shg_slice(x, 1, channel, shape.at[1], channels);
    } else if (shape.count > 3) {
        int64_t index = shape.at[1] - channels + channel;
        x = shg_squeeze(shg_slice(x, 1, index, index + 1, 1), 1);
    }
    if (shape.count == 5)
        x = shg_squeeze(shg_slice(x, 3, shape.at[4] / 2, shape.at[4] / 2 + 1, 1), 3);
    x = shg_squeeze(x, 0);
    for (int d = 0; d < 2; d++)
        x = shg_slice(x, d, 0, shg_size(x, d), 1 + shg_size(x, d) / (MAX_POINTS + 1));
    return shg_cast(x, SHG_F64);
}

static plot_panel gather(cli_command *command, shg_tensor plane) {
    plot_panel panel = {.rows = shg_size(plane, 0), .columns = shg_size(plane, 1)};
    size_t bytes = (size_t)(panel.rows * panel.columns) * sizeof(double);
    double *values = cli_allocate(command, bytes);
    shg_to_global(plane, values, bytes);
    panel.values = values;
    return panel;
}

static void add_row(const trainer_data *data, sheet *all, int row, int rows,
                    const shg_tensor *fields) {
    const shg_model_opts *s = &data->settings->model;
    static const char *const names[COLUMNS] = {"input", "truth", "prediction", "error"};
    plot_panel *panels = all->panels + row * COLUMNS;
    for (int c = 0; c < COLUMNS; c++) {
        int64_t channels = c == INPUT ? s->in_channels : s->out_channels;
        char *title = all->titles[row * COLUMNS + c];
        int64_t channel = row < channels ? row : channels - 1;
        if (c == INPUT && !s->frames)
            snprintf(title, sizeof all->titles[0], "%s, channel %" PRId64, names[c], channel);
        else
            snprintf(title, sizeof all->titles[0], "%s, %.48s", names[c],
                     data_channel_name(data, channel).chars);
        panels[c] = gather(data->command, plane_of(fields[c], s->frames > 0, channels, channel));
        panels[c].title = rows > 1 ? title : names[c];
    }
    panels[ERROR].diverging = true;
    plot_fit_scale(&panels[TRUTH]);
    panels[PREDICTION].low = panels[TRUTH].low;
    panels[PREDICTION].high = panels[TRUTH].high;
    plot_fit_scale(&panels[PREDICTION]);
    panels[TRUTH].low = panels[PREDICTION].low;
    panels[TRUTH].high = panels[PREDICTION].high;
}

static const char *view_of(const shg_model_opts *s) {
    if (s->dims == 1)
        return s->frames ? " (time runs down)" : s->out_channels > 1 ? " (a row a channel)" : "";
    if (s->dims == 2) return s->frames ? " (last frame)" : "";
    return s->frames ? " (last frame, middle of the last axis)" : " (middle of the last axis)";
}

void picture_write(const char *path, const trainer_data *data, int64_t steps, const char *caption) {
    cli_command *command = data->command;
    shg_ctx *ctx = command->ctx;
    const shg_model_opts *s = &data->settings->model;
    shg_scope_begin(ctx);
    shg_no_grad_begin(ctx);
    trainer_batch batch = data_batch(data, data_windows(data, steps, false), 1, NULL, 0);
    shg_tensor prediction = shg_model_predict(data->model, batch.x, steps);
    shg_tensor fields[COLUMNS] = {frames_of(batch.x, s->in_channels, 0, data->frames), batch.y,
                                  prediction, shg_sub(prediction, batch.y)};
    trainer_errors errors = errors_new(data, steps);
    errors_add(&errors, batch, prediction);
    char heading[160];
    snprintf(heading, sizeof heading, "First %s sample%s: relative L2 error %.3g", caption,
             view_of(s), mean_of(errors.all.model.error));
    int rows = s->out_channels < MAX_ROWS ? (int)s->out_channels : MAX_ROWS;
    if (s->dims == 1 && !s->frames) rows = 1;
    sheet all;
    for (int row = 0; row < rows; row++) add_row(data, &all, row, rows, fields);
    shg_no_grad_end(ctx);
    shg_scope_end(ctx, SHG_NONE);
    errors_free(&errors);

    bool draws = shg_check(ctx) == SHG_OK && command->rank == 0;
    const char *cause =
        draws ? plot_write(path, heading, all.panels, rows * COLUMNS, COLUMNS) : NULL;
    for (int i = 0; i < rows * COLUMNS; i++) cli_free((double *)all.panels[i].values);
    cli_check(command);
    int failed = cause != NULL;
    MPI_Bcast(&failed, 1, MPI_INT, 0, MPI_COMM_WORLD);
    if (failed) cli_fail(command, "cannot write %s: %s", path, cause ? cause : "");
}
