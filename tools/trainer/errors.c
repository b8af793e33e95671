#include "trainer/errors.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

/* Sums over the known cells of one sample, frame and channel. All but the first are of squares. */
enum { CELLS, TRUTH, SPREAD, MODEL_ERROR, STILL_ERROR, SUMS };

typedef struct {
    double at[SUMS];
} sums;

trainer_errors errors_new(const trainer_data *data, int64_t frames) {
    int64_t channels = data->settings->model.out_channels;
    trainer_scores *scores =
        cli_allocate(data->command, (size_t)(channels + frames) * sizeof *scores);
    return (trainer_errors){data, frames, .by_channel = scores, .by_frame = scores + channels};
}

void errors_free(trainer_errors *errors) {
    cli_free(errors->by_channel);
    errors->by_channel = errors->by_frame = NULL;
}

static void add_to(trainer_mean *mean, double value) {
    mean->sum += value;
    mean->count++;
}

static void add_relative(trainer_scores *scores, sums of) {
    if (of.at[TRUTH] == 0) return;
    add_to(&scores->model.error, sqrt(of.at[MODEL_ERROR] / of.at[TRUTH]));
    add_to(&scores->still.error, sqrt(of.at[STILL_ERROR] / of.at[TRUTH]));
}

static void add_vrmse(trainer_scores *scores, sums of) {
    double cells = of.at[CELLS];
    if (cells < 2) return;
    double divisor = cells * (of.at[SPREAD] / (cells - 1) + 1e-7);
    add_to(&scores->model.vrmse, sqrt(of.at[MODEL_ERROR] / divisor));
    add_to(&scores->still.vrmse, sqrt(of.at[STILL_ERROR] / divisor));
}

static sums total(const sums *parts, int64_t count, int64_t stride) {
    sums all = {{0}};
    for (int64_t i = 0; i < count; i++)
        for (int k = 0; k < SUMS; k++) all.at[k] += parts[i * stride].at[k];
    return all;
}

/* `sample` is (frames, channels). */
static void add_sample(trainer_errors *e, const sums *sample) {
    int64_t channels = e->data->settings->model.out_channels;
    bool joint = e->data->settings->classic;
    if (joint) add_relative(&e->all, total(sample, e->frames * channels, 1));
    for (int64_t c = 0; c < channels; c++) {
        sums channel = total(sample + c, e->frames, channels);
        add_relative(&e->by_channel[c], channel);
        if (!joint) add_relative(&e->all, channel);
    }
    for (int64_t f = 0; f < e->frames; f++, sample += channels) {
        if (joint) add_relative(&e->by_frame[f], total(sample, channels, 1));
        for (int64_t c = 0; c < channels; c++) {
            if (!joint) add_relative(&e->by_frame[f], sample[c]);
            add_vrmse(&e->all, sample[c]);
            add_vrmse(&e->by_channel[c], sample[c]);
            add_vrmse(&e->by_frame[f], sample[c]);
        }
    }
}

/* Where the model's results have values, as model.h says. A NaN elsewhere is an overflow. */
static shg_tensor predicted_cells(const trainer_data *data, shg_tensor last) {
    shg_tensor known = shg_equal(last, last);
    if (shg_model_options(data->model)->frames) return known;
    shg_tensor count = shg_sum_over(shg_cast(known, SHG_F32), SHG_DIMS(2), true);
    return shg_greater(count, shg_scalar_like(count, 0));
}

static shg_tensor sums_of(shg_tensor known, shg_tensor prediction, shg_tensor truth,
                          shg_tensor last) {
    shg_tensor all[SUMS], has_truth = shg_equal(truth, truth);
    known = shg_where(has_truth, known, has_truth);
    all[CELLS] = grid_sum(known, shg_scalar_like(truth, 1));
    all[TRUTH] = grid_sum(known, shg_square(truth));
    shg_tensor mean = shg_div(grid_sum(known, truth), shg_clamp(all[CELLS], 1, INFINITY));
    all[SPREAD] = grid_sum(known, shg_square(shg_sub(truth, mean)));
    all[MODEL_ERROR] = grid_sum(known, shg_square(shg_sub(prediction, truth)));
    all[STILL_ERROR] =
        shg_ctx_of(last) ? grid_sum(known, shg_square(shg_sub(last, truth))) : all[TRUTH];
    return shg_stack(all, SUMS, -1);
}

void errors_add(trainer_errors *e, trainer_batch batch, shg_tensor prediction) {
    const trainer_data *data = e->data;
    const shg_model_opts *m = &data->settings->model;
    cli_check(data->command);
    shg_tensor last = frames_of(batch.x, m->in_channels, data->frames - 1, 1);
    last = frames_apart(last, m->in_channels);
    prediction = frames_apart(prediction, m->out_channels);
    shg_tensor known = predicted_cells(data, last);
    if (!isfinite(shg_item(shg_sum(grid_sum(known, prediction))))) e->overflowed = true;
    if (e->frames == 0) return;

    int64_t each = e->frames * m->out_channels, count = shg_size(batch.x, 0) * each;
    sums *all = cli_allocate(data->command, (size_t)count * sizeof *all);
    shg_to_global(sums_of(known, shg_slice(prediction, 1, 0, e->frames, 1),
                          frames_apart(batch.y, m->out_channels), m->frames ? last : SHG_NONE),
                  all, (size_t)count * sizeof *all);
    for (int64_t i = 0; i < count; i++) /* as the loss would, in the model's precision */
        if (all[i].at[MODEL_ERROR] > (m->dtype == SHG_F32 ? FLT_MAX : DBL_MAX))
            e->overflowed = true;
    for (int64_t i = 0; i < count; i += each) add_sample(e, all + i);
    cli_free(all);
}

static void print_score(trainer_score score) {
    printf("  %11.4g  %11.4g", fabs(mean_of(score.error)), fabs(mean_of(score.vrmse)));
}

void errors_print(const trainer_errors *e) {
    const shg_model_opts *m = &e->data->settings->model;
    if (e->data->command->rank != 0) return;
    int width = (int)strlen("field");
    for (int64_t c = 0; c < m->out_channels; c++)
        width = (int)fmax(width, (double)strlen(data_channel_name(e->data, c).chars));
    printf("%-*s  %11s  %11s%s\n", width, "field", "relative L2", "VRMSE",
           m->frames ? "  standing still: L2, VRMSE" : "");
    for (int64_t c = 0; c < m->out_channels; c++) {
        printf("%-*s", width, data_channel_name(e->data, c).chars);
        print_score(e->by_channel[c].model);
        if (m->frames) print_score(e->by_channel[c].still);
        printf("\n");
    }
}
