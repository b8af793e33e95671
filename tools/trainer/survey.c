/* Passes over the data before it is used: to find bad samples, and to take its statistics. */
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "trainer/data.h"

/* A loss in the data's units all but ignores a channel that is this many times smaller. */
static const double HIDING_RATIO = 30;

static int64_t least(int64_t a, int64_t b) {
    return a < b ? a : b;
}

static int64_t frame_cells(const trainer_array *array) {
    int64_t cells = array->channels;
    for (int a = 0; a < array->grid.count; a++) cells *= array->grid.at[a];
    return cells;
}

/* How much a pass reads at once, of samples with `frames` each: about what a batch holds. A piece
 * has whole samples, or part of one. */
typedef struct {
    int64_t samples, frames;
} piece_size;

static piece_size piece_of(const trainer_data *data, const trainer_array *array, int64_t frames) {
    enum { SMALL = 1 << 18 };
    int64_t budget = SMALL / frame_cells(array);
    if (budget < data->settings->batch) budget = data->settings->batch;
    return frames > budget ? (piece_size){1, budget} : (piece_size){budget / frames, frames};
}

typedef struct {
    const trainer_data *data;
    const trainer_array *array;
    /* The frames, from `first` to before `end`, are targets. They may not be zero `span` in a row.
     */
    int64_t first, end, span;
    int64_t zeros;   /* frames in a row so far */
    double gaps;     /* NaN cells so far */
    double *squares; /* of the targets so far, by channel */
} survey;

/* `size` is the frame's sum of squares. A loss takes such sums in the model's precision. */
static void check_frame(survey *s, int64_t sample, int64_t frame, double size, double gaps) {
    static const double least_single = 1e-34, most_single = 1e36;
    const trainer_array *array = s->array;
    const trainer_settings *settings = s->data->settings;
    cli_command *command = s->data->command;
    bool single = settings->model.dtype == SHG_F32, target = frame >= s->first && frame < s->end;
    bool refused_gap = gaps > 0 && settings->classic;
    char where[64] = "";
    if (array->frames > 1) snprintf(where, sizeof where, ", at frame %" PRId64, frame);
    if (refused_gap || !isfinite(size))
        cli_fail(command, "%s %s has %s in sample %" PRId64 "%s%s", array->flag, array->text,
                 refused_gap ? "NaN" : "an infinite or too large value", sample, where,
                 refused_gap ? "; the command shardgrad leaves such cells out" : "");
    s->gaps += gaps;
    if (frame == 0) s->zeros = 0;
    s->zeros = target && size <= (single ? least_single : 0) ? s->zeros + 1 : 0;
    bool vanishes = s->span > 0 && s->zeros == s->span;
    if (vanishes && size == 0)
        cli_fail(command,
                 "%s %s has an all-zero target in sample %" PRId64
                 "%s, so its relative error is undefined",
                 array->flag, array->text, sample, where);
    if (vanishes || (target && single && size > most_single))
        cli_fail(command,
                 "%s %s has a target too %s to square in float32 in sample %" PRId64
                 "%s; change its units, or train with --dtype float64",
                 array->flag, array->text, vanishes ? "small" : "large", sample, where);
}

static void check_piece(survey *s, int64_t first, int64_t count, int64_t start, int64_t frames) {
    cli_command *command = s->data->command;
    int64_t channels = s->array->channels, entries = count * frames * channels;
    size_t bytes = 2 * (size_t)entries * sizeof(double);
    double *squares = cli_allocate(command, bytes), *gaps = squares + entries;
    shg_step_begin(command->ctx);
    shg_tensor x =
        frames_apart(data_piece(s->data, s->array, first, count, start, frames), channels);
    shg_tensor sums[] = {grid_sum(shg_equal(x, x), shg_square(x)), SHG_NONE};
    sums[1] = grid_sum(shg_not_equal(x, x), shg_scalar_like(x, 1));
    shg_to_global(shg_stack(sums, 2, 0), squares, bytes);
    if (shg_step_end(command->ctx) != SHG_OK)
        cli_fail(command, "%s: %s", s->array->flag, shg_error(command->ctx));
    for (int64_t i = 0; i < count * frames; i++) {
        int64_t frame = start + i % frames;
        double size = 0, frame_gaps = 0;
        for (int64_t c = 0; c < channels; c++) {
            size += squares[i * channels + c];
            frame_gaps += gaps[i * channels + c];
            if (frame >= s->first && frame < s->end) s->squares[c] += squares[i * channels + c];
        }
        check_frame(s, first + i / frames, frame, size, frame_gaps);
    }
    cli_free(squares);
}

static void check_channels(const survey *s, bool training) {
    const trainer_data *data = s->data;
    const shg_model_opts *m = &data->settings->model;
    int64_t large = 0, small = -1;
    for (int64_t c = 0; c < s->array->channels; c++) {
        if (s->squares[c] > s->squares[large]) large = c;
        if (s->squares[c] > 0 && (small < 0 || s->squares[c] < s->squares[small])) small = c;
    }
    if (small < 0 && !data->settings->classic)
        cli_fail(data->command, "%s %s has no target that is not zero or NaN", s->array->flag,
                 s->array->text);
    bool alike = m->loss == SHG_LOSS_RMSE && m->normalize != SHG_NORMALIZE_GLOBAL &&
                 m->normalize != SHG_NORMALIZE_NONE;
    double ratio = small < 0 ? 1 : sqrt(s->squares[large] / s->squares[small]);
    if (training && !alike && ratio > HIDING_RATIO)
        cli_warn(data->command,
                 "%s is %.3g times as large as %s, and hides it in the loss%s weighs them alike",
                 data_channel_name(data, large).chars, ratio, data_channel_name(data, small).chars,
                 data->settings->classic ? " and the error; 'shardgrad train'"
                                         : "; --normalize channel with --loss rmse");
}

static void check_array(survey s, bool training) {
    const trainer_array *array = s.array;
    s.squares = cli_allocate(s.data->command, (size_t)array->channels * sizeof *s.squares);
    piece_size piece = piece_of(s.data, array, array->frames);
    for (int64_t first = 0; first < array->samples; first += piece.samples)
        for (int64_t start = 0; start < array->frames; start += piece.frames)
            check_piece(&s, first, least(piece.samples, array->samples - first), start,
                        least(piece.frames, array->frames - start));
    if (s.end > s.first) check_channels(&s, training);
    cli_free(s.squares);
    double cells = (double)array->samples * (double)array->frames * (double)frame_cells(array);
    if (s.gaps > 0 && s.data->command->rank == 0)
        fprintf(stderr, "%s %s: %.0f of %.0f cells (%.3g%%) are NaN, and are left out\n",
                array->flag, array->text, s.gaps, cells, 100 * s.gaps / cells);
}

void data_check(const trainer_data *data, int64_t span, int64_t frames, bool training) {
    int64_t first = data->y.source ? 0 : data->frames;
    if (data->y.source) check_array((survey){.data = data, .array = &data->x}, false);
    check_array((survey){data, data_targets(data), first, first + frames, .span = span}, training);
    for (int i = 0; i < data->static_count; i++)
        check_array((survey){.data = data, .array = &data->statics[i]}, false);
}

/* Each target frame counts once. So do a trajectory's first frames, unless changes are measured. */
void data_measure(const trainer_data *data, shg_model *model) {
    const shg_model_opts *m = shg_model_options(model);
    if (m->normalize == SHG_NORMALIZE_NONE) return;
    piece_size piece = piece_of(data, data_targets(data), data->target_frames);
    if (data->y.source) piece.frames = data->target_frames;
    for (int64_t first = 0; first < data->samples; first += piece.samples) {
        for (int64_t start = 0; start < data->target_frames; start += piece.frames) {
            trainer_windows windows = {1, start, least(piece.frames, data->target_frames - start)};
            shg_step_begin(data->command->ctx);
            trainer_batch batch =
                data_batch(data, windows, least(piece.samples, data->samples - first), NULL, first);
            shg_model_measure(model, batch.x, batch.y);
            if (start == 0 && !data->y.source && !m->predict_change)
                shg_model_measure(model, batch.x, frames_of(batch.x, m->in_channels, 0, m->frames));
            if (shg_step_end(data->command->ctx) != SHG_OK)
                cli_fail(data->command, "%s", shg_error(data->command->ctx));
        }
    }
}
