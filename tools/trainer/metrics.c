/* metrics.jsonl, and curves.png, which is drawn from it and so survives a resumption. */
#include <jansson.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "plot/plot.h"
#include "trainer/run.h"

static const double REDRAW_PAUSE = 5; /* seconds */

static json_t *number(double value) {
    return isfinite(value) ? json_real(value) : json_null();
}

static void put(json_t *object, const char *prefix, const char *name, json_t *value) {
    char key[64];
    snprintf(key, sizeof key, "%s%s", prefix, name);
    json_object_set_new(object, key, value);
}

static void put_score(json_t *object, const char *prefix, trainer_score score) {
    put(object, prefix, "error", number(mean_of(score.error)));
    put(object, prefix, "vrmse", number(mean_of(score.vrmse)));
}

static void put_errors(json_t *line, const char *prefix, const trainer_errors *errors) {
    if (!errors->data) return;
    const shg_model_opts *m = &errors->data->settings->model;
    json_t *fields = json_array();
    for (int64_t c = 0; c < m->out_channels; c++) {
        json_t *field = json_object();
        put(field, "", "name", json_string(data_channel_name(errors->data, c).chars));
        put_score(field, "", errors->by_channel[c].model);
        if (m->frames) put_score(field, "still_", errors->by_channel[c].still);
        json_array_append_new(fields, field);
    }
    put_score(line, prefix, errors->all.model);
    put(line, prefix, "fields", fields);
}

static void put_rollout(json_t *line, const trainer_errors *errors) {
    if (!errors->data) return;
    json_t *model = json_array(), *still = json_array();
    for (int64_t f = 0; f < errors->frames; f++) {
        json_array_append_new(model, number(mean_of(errors->by_frame[f].model.vrmse)));
        json_array_append_new(still, number(mean_of(errors->by_frame[f].still.vrmse)));
    }
    put(line, "", "frame_vrmse", model);
    put(line, "still_", "frame_vrmse", still);
}

void metrics_write(const trainer_run *run, const trainer_epoch *epoch) {
    json_t *line = json_object();
    put(line, "", "epoch", json_integer(epoch->epoch + 1));
    put(line, "", "train_loss", number(epoch->loss));
    put(line, "", "test_error", number(mean_of(epoch->test.all.model.error)));
    if (!run->settings.classic) {
        put_errors(line, "test_", &epoch->test);
        put_errors(line, "validation_", &epoch->validation);
        put_rollout(line, &epoch->rollout);
        put(line, "", "rate", number(epoch->rate));
        put(line, "", "best", json_boolean(epoch->best));
    }
    put(line, "", "seconds", number(round(1e4 * epoch->seconds) / 1e4));
    size_t flags = JSON_REAL_PRECISION(9), size = json_dumpb(line, NULL, 0, flags);
    char *text = cli_allocate(run->command, size + 2);
    text[json_dumpb(line, text, size, flags)] = '\n';
    json_decref(line);
    write_after_lines(run->command, run->metrics.chars, epoch->epoch, text);
    cli_free(text);
}

/* The file's lines, as an array. */
static json_t *read_metrics(const char *path) {
    json_t *lines = json_array();
    FILE *file = fopen(path, "re");
    for (json_t *line; file && (line = json_loadf(file, JSON_DISABLE_EOF_CHECK, NULL));)
        json_array_append_new(lines, line);
    if (file) fclose(file);
    return lines;
}

typedef struct {
    plot_chart chart;
    plot_line lines[3];
} panel;

/* A line of the array's numbers; or, given a `key`, of that member of each. It may have none. */
static void add_line(panel *to, const char *label, const json_t *array, const char *key) {
    size_t count = json_array_size(array);
    double *values = malloc((count + 1) * sizeof *values);
    bool any = false;
    for (size_t i = 0; values && i < count; i++) {
        const json_t *value = json_array_get(array, i);
        if (key) value = json_object_get(value, key);
        values[i] = json_is_number(value) ? json_number_value(value) : NAN;
        any = any || json_is_number(value);
    }
    if (any)
        to->lines[to->chart.count++] = (plot_line){label, .y = values, .count = (int64_t)count};
    else
        free(values);
}

static const char *draw(const trainer_run *run) {
    enum { LOSSES, RATE, FRAMES, PANELS };
    panel panels[PANELS] = {{.chart = {"loss, and relative L2 error", "epoch", .log_y = true}},
                            {.chart = {.title = "learning rate", .x_label = "epoch"}},
                            {.chart = {"VRMSE of a rollout", "frame", .log_y = true}}};
    json_t *lines = read_metrics(run->metrics.chars);
    const json_t *last = json_array_get(lines, json_array_size(lines) - 1);
    add_line(&panels[LOSSES], "training loss", lines, "train_loss");
    add_line(&panels[LOSSES], "validation", lines, "validation_error");
    add_line(&panels[LOSSES], "test", lines, "test_error");
    add_line(&panels[RATE], "rate", lines, "rate");
    add_line(&panels[FRAMES], "model", json_object_get(last, "frame_vrmse"), NULL);
    add_line(&panels[FRAMES], "standing still", json_object_get(last, "still_frame_vrmse"), NULL);
    json_decref(lines);
    plot_chart charts[PANELS];
    int count = 0;
    for (panel *at = panels; at < panels + PANELS; at++) {
        at->chart.lines = at->lines;
        if (at->chart.count) charts[count++] = at->chart;
    }
    const char *cause =
        count ? plot_write_charts(run->curves.chars, settings_network(&run->settings).chars, charts,
                                  count, count)
              : NULL;
    for (panel *at = panels; at < panels + PANELS; at++)
        for (int i = 0; i < at->chart.count; i++) free((double *)at->lines[i].y);
    return cause;
}

/* A picture is not worth ending a run for, so a failure is a warning, and only the last time. */
void metrics_draw(trainer_run *run, bool last) {
    if (run->settings.classic || run->command->rank != 0 || !plot_available()) return;
    if (!last && run->drawn != 0 && MPI_Wtime() - run->drawn < REDRAW_PAUSE) return;
    const char *cause = draw(run);
    run->drawn = MPI_Wtime();
    if (cause && last) cli_warn(run->command, "cannot write %s: %s", run->curves.chars, cause);
}
