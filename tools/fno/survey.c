/* Passes over the data before it is used: to find bad samples, and to take its statistics. */
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "fno/data.h"

/* The samples that one piece of a pass reads, as (count, frames, channels, grid...) in float64. */
static shg_tensor read_piece(const fno_array *array, const fno_model *model, int64_t first) {
    int64_t left = array->shape.at[0] - first, batch = model->settings->batch;
    int64_t count = left < batch ? left : batch;
    shg_dims shape = {3 + array->grid.count, {count, array->frames, array->channels}};
    for (int a = 0; a < array->grid.count; a++) shape.at[3 + a] = array->grid.at[a];
    shg_tensor raw = shg_source_read(array->source, first, count, (shg_dtype)model->settings->dtype,
                                     model_layout(model, array->shape, true));
    return shg_cast(shg_reshape(raw, shape), SHG_F64);
}

static shg_dims axes_from(int64_t first, int64_t end) {
    shg_dims axes = {.count = end - first};
    for (int i = 0; i < axes.count; i++) axes.at[i] = first + i;
    return axes;
}

/* The frames, from `first` to before `end`, that may not be zero for `span` in a row. */
typedef struct {
    int64_t first, end, span;
} zero_rule;

/* `sizes` has each frame's sum of squares. A loss takes such sums in the model's precision. */
static void check_sample(cli_command *command, const fno_array *array, bool single, zero_rule rule,
                         int64_t sample, const double *sizes) {
    static const double least_single = 1e-34, most_single = 1e36;
    for (int64_t frame = 0, zeros = 0; frame < array->frames; frame++) {
        char where[64] = "";
        if (array->frames > 1) snprintf(where, sizeof where, ", at frame %" PRId64, frame);
        double size = sizes[frame];
        if (!isfinite(size))
            cli_fail(command, "%s %s has %s in sample %" PRId64 "%s", array->flag, array->text,
                     isnan(size) ? "NaN" : "an infinite or too large value", sample, where);
        bool target = frame >= rule.first && frame < rule.end;
        zeros = target && size <= (single ? least_single : 0) ? zeros + 1 : 0;
        bool vanishes = rule.span > 0 && zeros == rule.span;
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
}

static void check_array(cli_command *command, const fno_array *array, const fno_model *model,
                        zero_rule rule) {
    for (int64_t first = 0; first < array->shape.at[0]; first += model->settings->batch) {
        shg_step_begin(model->ctx);
        shg_tensor piece = read_piece(array, model, first);
        int64_t count = shg_size(piece, 0);
        shg_tensor sums =
            shg_sum_over(shg_square(piece), axes_from(2, 3 + array->grid.count), false);
        size_t bytes = (size_t)(count * array->frames) * sizeof(double);
        double *sizes = cli_allocate(command, bytes);
        shg_to_global(sums, sizes, bytes);
        if (shg_step_end(model->ctx) != SHG_OK)
            cli_fail(command, "%s: %s", array->flag, shg_error(model->ctx));
        for (int64_t i = 0; i < count; i++)
            check_sample(command, array, model->settings->dtype == SHG_F32, rule, first + i,
                         sizes + i * array->frames);
        free(sizes);
    }
}

void data_check(cli_command *command, const fno_data *data, const fno_model *model, int64_t span,
                int64_t frames) {
    if (data->y.source) {
        check_array(command, &data->x, model, (zero_rule){0});
        check_array(command, &data->y, model, (zero_rule){0, frames, span});
    } else {
        check_array(command, &data->x, model,
                    (zero_rule){data->frames, data->frames + frames, span});
    }
}

/* The mean over what shares statistics, as (1, channels or 1, grid or ones...). */
static shg_tensor shared_mean(const fno_model *model, shg_tensor piece) {
    int normalize = model->settings->normalize;
    shg_dims axes = {.count = 0};
    for (int64_t d = 0; d < shg_shape(piece).count; d++)
        if (d < 2 || normalize == NORMALIZE_GLOBAL || (d > 2 && normalize == NORMALIZE_CHANNEL))
            axes.at[axes.count++] = d;
    return shg_squeeze(shg_mean_over(piece, axes, true), 0);
}

/* What never varies gets a deviation of 1; or, as a point of a field, a small one. */
static shg_tensor usable_deviation(shg_tensor variance, shg_tensor mean) {
    shg_tensor deviation = shg_sqrt(shg_clamp(variance, 0, INFINITY));
    shg_tensor typical = shg_mean_over(deviation, axes_from(2, shg_shape(deviation).count), true);
    deviation = shg_maximum(deviation, shg_mul_scalar(typical, 1e-3));
    shg_tensor varies = shg_greater(deviation, shg_mul_scalar(shg_abs(mean), 1e-12));
    return shg_where(varies, deviation, shg_scalar_like(deviation, 1));
}

static void accumulate(shg_tensor total, shg_tensor term, double weight) {
    shg_copy(total, shg_add(total, shg_mul_scalar(term, weight)));
}

/* Sums are taken about the first piece's mean, so that a large offset costs no digits. */
static void measure(const fno_array *array, const fno_model *model, fno_scale scale) {
    shg_ctx *ctx = model->ctx;
    shg_scope_begin(ctx);
    shg_tensor centre = shared_mean(model, read_piece(array, model, 0));
    shg_tensor shift = shg_full_like(centre, 0), square = shg_full_like(centre, 0);
    for (int64_t first = 0; first < array->shape.at[0]; first += model->settings->batch) {
        shg_scope_begin(ctx);
        shg_tensor offset = shg_sub(read_piece(array, model, first), centre);
        double weight = (double)shg_size(offset, 0) / (double)array->shape.at[0];
        accumulate(shift, shared_mean(model, offset), weight);
        accumulate(square, shared_mean(model, shg_square(offset)), weight);
        shg_scope_end(ctx, SHG_NONE);
    }
    shg_tensor mean = shg_add(centre, shift);
    shg_tensor deviation = usable_deviation(shg_sub(square, shg_square(shift)), mean);
    shg_copy(scale.mean, shg_reshape(mean, shg_shape(scale.mean)));
    shg_copy(scale.deviation, shg_reshape(deviation, shg_shape(scale.deviation)));
    shg_scope_end(ctx, SHG_NONE);
}

void data_measure(const fno_data *data, const fno_model *model) {
    if (model->settings->normalize == NORMALIZE_NONE) return;
    measure(data->y.source ? &data->y : &data->x, model, model->out);
    if (!model->settings->frames) {
        measure(&data->x, model, model->in);
        return;
    }
    shg_copy(model->in.mean, model->out.mean);
    shg_copy(model->in.deviation, model->out.deviation);
}
