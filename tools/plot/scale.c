#include "plot/scale.h"

#include <float.h>
#include <math.h>
#include <stdio.h>

#include "plot/plot.h"

void plot_fit_scale(plot_panel *panel) {
    bool unset = panel->low == panel->high;
    double low = unset ? INFINITY : panel->low, high = unset ? -INFINITY : panel->high;
    for (int64_t i = 0; i < panel->rows * panel->columns; i++) {
        if (!isfinite(panel->values[i])) continue;
        low = fmin(low, panel->values[i]);
        high = fmax(high, panel->values[i]);
    }
    if (low > high) low = high = 0;
    if (panel->diverging) {
        high = fmax(-low, high);
        low = -high;
    }
    plot_scale scale = plot_scale_of(low, high, false, false, PLOT_MAX_TICKS);
    panel->low = scale.low;
    panel->high = scale.high;
}

double plot_fraction(const plot_scale *scale, double value) {
    if (scale->log) return (log(value) - log(scale->low)) / (log(scale->high) - log(scale->low));
    return (value - scale->low) / (scale->high - scale->low);
}

/* `unit` is the power of ten of the last digit that counts. */
static void add_tick(plot_scale *scale, double value, int unit, bool scientific) {
    char *label = scale->labels[scale->count];
    int power = value == 0 ? unit : (int)floor(log10(fabs(value)) + 1e-12);
    if (value == 0)
        snprintf(label, sizeof *scale->labels, "0");
    else if (scientific)
        snprintf(label, sizeof *scale->labels, "%.*e", (int)fmin(power - unit, 16), value);
    else
        snprintf(label, sizeof *scale->labels, "%.*f", (int)fmin(fmax(-unit, 0), 20), value);
    scale->at[scale->count++] = value;
}

static bool needs_exponent(double size) {
    return size >= 1e6 || size < 1e-3;
}

static const int round_steps[] = {1, 2, 5};

/* The least step of 1, 2 or 5 times a power of ten that gives few enough. */
static void add_linear_ticks(plot_scale *scale, bool whole, int limit) {
    int unit = (int)floor(log10((scale->high - scale->low) / limit));
    for (unit = whole && unit < 0 ? 0 : unit;; unit++)
        for (int s = 0; s < 3; s++) {
            double step = round_steps[s] * pow(10, unit);
            double first = ceil(scale->low / step - 1e-9), last = floor(scale->high / step + 1e-9);
            if (last - first >= limit) continue;
            bool scientific = needs_exponent(fmax(fabs(scale->low), fabs(scale->high)));
            for (int i = 0; i <= last - first; i++)
                add_tick(scale, (first + i) * step, unit, scientific);
            return;
        }
}

/* Powers of ten, with 2 and 5 between them if there is room. */
static void add_log_ticks(plot_scale *scale, int limit) {
    double decades = log10(scale->high) - log10(scale->low);
    int between = 3 * decades + 1 <= limit ? 3 : 1, stride = (int)(decades / limit) + 1;
    bool scientific = scale->high >= 1e6 || scale->low < 1e-4;
    for (int unit = (int)floor(log10(scale->low)); unit <= log10(scale->high) + 1e-9; unit++)
        for (int s = 0; s < between && unit % stride == 0; s++) {
            double value = round_steps[s] * pow(10, unit);
            if (value >= scale->low * (1 - 1e-9) && value <= scale->high * (1 + 1e-9) &&
                scale->count < limit)
                add_tick(scale, value, unit, scientific);
        }
}

plot_scale plot_scale_of(double low, double high, bool log, bool whole, int limit) {
    const double huge = DBL_MAX / 100, tiny = DBL_MIN * 1e20;
    low = fmin(fmax(low, log ? tiny : -huge), huge);
    high = fmin(fmax(high, low), huge);
    double size = fmax(fabs(low), fabs(high));
    if (high - low <= 1e-13 * size || (!log && high - low < tiny)) {
        double room = whole || size < tiny ? 1 : size / 2;
        low -= room;
        high += room;
    }
    plot_scale scale = {.low = low, .high = high, .log = log};
    if (limit > PLOT_MAX_TICKS) limit = PLOT_MAX_TICKS;
    if (log && high >= 10 * low)
        add_log_ticks(&scale, limit);
    else
        add_linear_ticks(&scale, whole, log && limit > 5 ? 5 : limit);
    return scale;
}
