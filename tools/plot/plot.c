/* Laying out panels, and drawing fields, curves and their scales. */
#include "plot/plot.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "plot/canvas.h"

enum {
    SIDE = 320,
    MARGIN = 20,
    LINE = PLOT_CHAR_HEIGHT + 12,
    GAP = 10,
    BAR = 14,
    TICKS = 5,
    LABEL = 9 * PLOT_CHAR_WIDTH,
    CELL_WIDTH = SIDE + GAP + BAR + GAP + LABEL + GAP,
    CELL_HEIGHT = LINE + SIDE + LINE + MARGIN,
    STOPS = 7
};

static const plot_colour paper = {255, 255, 255}, ink = {30, 30, 30}, grey = {150, 150, 150},
                         faint = {225, 225, 225};
/* Lightness rises steadily along the first, and peaks midway along the second. */
static const plot_colour sequential[STOPS] = {{45, 15, 85},   {60, 65, 135},  {45, 110, 145},
                                              {35, 150, 135}, {85, 190, 105}, {175, 215, 60},
                                              {252, 235, 70}};
static const plot_colour diverging[STOPS] = {{20, 60, 130},   {65, 130, 190},  {165, 200, 225},
                                             {248, 248, 248}, {245, 180, 150}, {210, 90, 70},
                                             {135, 15, 35}};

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
    double room = low < high ? 0 : fmax(fabs(low), 1) / 2;
    panel->low = low - room;
    panel->high = high + room;
}

/* Where a value lies on the panel's scale, from 0 to 1. */
static double fraction_of(const plot_panel *panel, double value) {
    return fmin(fmax((value - panel->low) / (panel->high - panel->low), 0), 1);
}

static uint8_t blend(uint8_t from, uint8_t to, double weight) {
    return (uint8_t)lround(from + weight * (to - from));
}

static plot_colour colour_at(const plot_panel *panel, double fraction) {
    const plot_colour *stops = panel->diverging ? diverging : sequential;
    int stop = (int)fmin(fraction * (STOPS - 1), STOPS - 2);
    double weight = fraction * (STOPS - 1) - stop;
    plot_colour from = stops[stop], to = stops[stop + 1];
    return (plot_colour){blend(from.red, to.red, weight), blend(from.green, to.green, weight),
                         blend(from.blue, to.blue, weight)};
}

/* The mean of the cells under a pixel, or the one cell that it lies in. */
static double value_under(const plot_panel *panel, plot_box box, int x, int y) {
    int64_t top = y * panel->rows / box.height, left = x * panel->columns / box.width;
    int64_t bottom = (y + 1) * panel->rows / box.height;
    int64_t right = (x + 1) * panel->columns / box.width;
    bottom += bottom == top;
    right += right == left;
    double sum = 0;
    for (int64_t row = top; row < bottom; row++)
        for (int64_t column = left; column < right; column++)
            sum += panel->values[row * panel->columns + column];
    return sum / (double)((bottom - top) * (right - left));
}

static void draw_field(plot_canvas *canvas, const plot_panel *panel, plot_box box) {
    for (int y = 0; y < box.height; y++) {
        for (int x = 0; x < box.width; x++) {
            double value = value_under(panel, box, x, y);
            plot_fill(canvas, (plot_box){box.x + x, box.y + y, 1, 1},
                      isfinite(value) ? colour_at(panel, fraction_of(panel, value)) : grey);
        }
    }
}

static int tick_y(plot_box box, int tick) {
    return box.y + (box.height - 1) * (TICKS - 1 - tick) / (TICKS - 1);
}

/* The curve at pixel column `x`, joining its points with straight lines. */
static double curve_at(const plot_panel *panel, plot_box box, int x) {
    double place = (double)(panel->columns - 1) * x / (box.width - 1);
    int64_t before = (int64_t)place;
    if (before >= panel->columns - 1) return panel->values[panel->columns - 1];
    const double *pair = panel->values + before;
    return pair[0] + (place - (double)before) * (pair[1] - pair[0]);
}

static void draw_curve(plot_canvas *canvas, const plot_panel *panel, plot_box box) {
    for (int tick = 0; tick < TICKS; tick++)
        plot_fill(canvas, (plot_box){box.x, tick_y(box, tick), box.width, 1}, faint);
    for (int x = 0; x + 1 < box.width; x++) {
        double here = curve_at(panel, box, x), next = curve_at(panel, box, x + 1);
        if (!isfinite(here) || !isfinite(next)) continue;
        int top = (int)lround((1 - fraction_of(panel, fmax(here, next))) * (box.height - 2));
        int bottom = (int)lround((1 - fraction_of(panel, fmin(here, next))) * (box.height - 2));
        plot_fill(canvas, (plot_box){box.x + x, box.y + top, 2, bottom - top + 2}, diverging[0]);
    }
}

static void draw_bar(plot_canvas *canvas, const plot_panel *panel, plot_box bar) {
    for (int y = 0; y < bar.height; y++)
        plot_fill(canvas, (plot_box){bar.x, bar.y + y, bar.width, 1},
                  colour_at(panel, 1 - (double)y / (bar.height - 1)));
    plot_frame(canvas, bar, ink);
}

/* Labels the scale at the right of `box`, with the digits that it takes to tell ticks apart. */
static void draw_ticks(plot_canvas *canvas, const plot_panel *panel, plot_box box) {
    double span = panel->high - panel->low, size = fmax(fabs(panel->low), fabs(panel->high));
    int digits = (int)fmin(3 + fmax(floor(log10(size / fabs(span))), 0), 6);
    for (int tick = 0; tick < TICKS; tick++) {
        double value = panel->low + span * tick / (TICKS - 1);
        char label[32];
        snprintf(label, sizeof label, "%.*g", digits, fabs(value) < 1e-3 * span ? 0 : value);
        int x = box.x + box.width, y = tick_y(box, tick);
        plot_fill(canvas, (plot_box){x, y, GAP / 2, 1}, ink);
        plot_text(canvas, x + GAP, y - PLOT_CHAR_HEIGHT / 2, LABEL, label, ink);
    }
}

static void draw_panel(plot_canvas *canvas, plot_panel panel, int x, int y) {
    plot_text(canvas, x, y, CELL_WIDTH, panel.title, ink);
    if (panel.rows < 1 || panel.columns < 1) return;
    if (panel.low == panel.high) plot_fit_scale(&panel);
    plot_box box = {x, y + LINE, SIDE, SIDE}, scale = box;
    char size[64];
    if (panel.rows == 1) {
        draw_curve(canvas, &panel, box);
        snprintf(size, sizeof size, "%lld points", (long long)panel.columns);
    } else {
        /* Cells are square unless the field is very oblong. */
        double aspect = fmin(fmax((double)panel.columns / (double)panel.rows, 1 / 3.0), 3);
        box.width = (int)(SIDE * fmin(aspect, 1));
        box.height = (int)(SIDE / fmax(aspect, 1));
        scale = (plot_box){x + box.width + GAP, box.y, BAR, box.height};
        draw_field(canvas, &panel, box);
        draw_bar(canvas, &panel, scale);
        snprintf(size, sizeof size, "%lld x %lld", (long long)panel.rows, (long long)panel.columns);
    }
    plot_frame(canvas, box, ink);
    draw_ticks(canvas, &panel, scale);
    plot_text(canvas, x, box.y + box.height + GAP, CELL_WIDTH, size, grey);
}

const char *plot_write(const char *path, const char *heading, const plot_panel *panels, int count,
                       int across) {
    if (count < 1 || across < 1) return "there are no panels to draw";
    if (across > count) across = count;
    int top = MARGIN + (heading ? LINE + GAP : 0);
    plot_canvas canvas = {.width = 2 * MARGIN + across * CELL_WIDTH,
                          .height = top + (count + across - 1) / across * CELL_HEIGHT};
    canvas.pixels = calloc((size_t)canvas.width * (size_t)canvas.height, sizeof *canvas.pixels);
    if (!canvas.pixels) return "out of memory";
    plot_fill(&canvas, (plot_box){0, 0, canvas.width, canvas.height}, paper);
    plot_text(&canvas, MARGIN, MARGIN, canvas.width - MARGIN, heading, ink);
    for (int i = 0; i < count; i++)
        draw_panel(&canvas, panels[i], MARGIN + i % across * CELL_WIDTH,
                   top + i / across * CELL_HEIGHT);
    const char *cause = plot_save_png(&canvas, path);
    free(canvas.pixels);
    return cause;
}
