/* Fields as coloured panels, each with its colour bar. */
#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "plot/page.h"

enum { SIDE = 320, BAR = 14, STOPS = 7, TICK_ROOM = 40, MISSING = 0x969696 };

/* Lightness rises steadily along the first, and peaks midway along the second. */
static const plot_colour sequential[STOPS] = {{45, 15, 85},   {60, 65, 135},  {45, 110, 145},
                                              {35, 150, 135}, {85, 190, 105}, {175, 215, 60},
                                              {252, 235, 70}};
static const plot_colour diverging[STOPS] = {{20, 60, 130},   {65, 130, 190},  {165, 200, 225},
                                             {248, 248, 248}, {245, 180, 150}, {210, 90, 70},
                                             {135, 15, 35}};

static uint32_t pixel_at(const plot_panel *panel, double fraction) {
    const plot_colour *stops = panel->diverging ? diverging : sequential;
    double place = fmin(fmax(fraction, 0), 1) * (STOPS - 1);
    int stop = (int)fmin(place, STOPS - 2);
    double weight = place - stop;
    plot_colour from = stops[stop], to = stops[stop + 1];
    return (uint32_t)(lround(from.red + weight * (to.red - from.red)) << 16 |
                      lround(from.green + weight * (to.green - from.green)) << 8 |
                      lround(from.blue + weight * (to.blue - from.blue)));
}

/* The mean of the finite cells under a pixel, or the one cell that it lies in. */
static double value_under(const plot_panel *panel, int width, int height, int x, int y) {
    int64_t top = y * panel->rows / height, left = x * panel->columns / width;
    int64_t bottom = (y + 1) * panel->rows / height, right = (x + 1) * panel->columns / width;
    bottom += bottom == top;
    right += right == left;
    double sum = 0, count = 0;
    for (int64_t row = top; row < bottom; row++)
        for (int64_t column = left; column < right; column++) {
            double value = panel->values[row * panel->columns + column];
            sum += isfinite(value) ? value : 0;
            count += isfinite(value) != 0;
        }
    return count > 0 ? sum / count : NAN;
}

/* Fills the box with the field, or with a null `scale`, with the range of colours. */
static void paint(cairo_t *cr, const plot_panel *panel, const plot_scale *scale, plot_box box) {
    int width = (int)box.width, height = (int)box.height;
    cairo_surface_t *image = cairo_image_surface_create(CAIRO_FORMAT_RGB24, width, height);
    cairo_surface_flush(image);
    unsigned char *data = cairo_image_surface_get_data(image);
    for (int y = 0; data && y < height; y++) {
        uint32_t *row = (uint32_t *)(data + y * cairo_image_surface_get_stride(image));
        for (int x = 0; x < width; x++) {
            double fraction = scale ? plot_fraction(scale, value_under(panel, width, height, x, y))
                                    : 1 - (double)y / (height - 1);
            row[x] = isnan(fraction) ? MISSING : pixel_at(panel, fraction);
        }
    }
    cairo_surface_mark_dirty(image);
    cairo_set_source_surface(cr, image, box.x, box.y);
    cairo_paint(cr);
    cairo_surface_destroy(image);
    plot_frame(cr, box);
}

/* Cells are square unless the field is very oblong. */
static plot_box field_box(const plot_panel *panel) {
    double aspect = fmin(fmax((double)panel->columns / (double)panel->rows, 1 / 3.0), 3);
    return (plot_box){0, 0, floor(SIDE * fmin(aspect, 1)), floor(SIDE / fmax(aspect, 1))};
}

static plot_scale scale_of(plot_panel panel) {
    if (panel.low == panel.high) plot_fit_scale(&panel);
    int limit =
        panel.rows > 1 ? (int)fmax(field_box(&panel).height / TICK_ROOM, 4) : PLOT_MAX_TICKS;
    return plot_scale_of(panel.low, panel.high, false, false, limit);
}

static void measure_cell(cairo_t *cr, const void *panels, int index, plot_box *cell) {
    const plot_panel *panel = (const plot_panel *)panels + index;
    plot_box box = panel->rows > 1 ? field_box(panel) : (plot_box){0, 0, SIDE, SIDE};
    plot_scale scale = scale_of(*panel);
    double width = box.width + 2 * PLOT_GAP + BAR + plot_widest_label(cr, &scale);
    cell->width =
        fmax(cell->width, fmax(width, fmin(plot_text_width(cr, PLOT_TITLE, panel->title), SIDE)));
    cell->height = fmax(cell->height, box.height + 2 * PLOT_LINE + PLOT_GAP);
}

static void draw_cell(cairo_t *cr, const void *panels, int index, plot_box cell) {
    const plot_panel *panel = (const plot_panel *)panels + index;
    plot_scale scale = scale_of(*panel);
    if (panel->rows == 1) {
        plot_line line = {.y = panel->values, .count = panel->columns};
        plot_draw_chart(cr, &(plot_chart){panel->title, "point", &line, 1, false}, &scale, cell);
        return;
    }
    plot_text(cr, PLOT_TITLE, (plot_box){cell.x, cell.y, cell.width, PLOT_LINE}, 0, panel->title);
    if (panel->rows < 1 || panel->columns < 1) return;
    plot_box box = field_box(panel);
    box.x = cell.x;
    box.y = cell.y + PLOT_LINE + PLOT_GAP;
    plot_box bar = {box.x + box.width + PLOT_GAP, box.y, BAR, box.height};
    paint(cr, panel, &scale, box);
    paint(cr, panel, NULL, bar);
    plot_side_ticks(cr, &scale, bar, true);
    char size[64];
    snprintf(size, sizeof size, "%" PRId64 " x %" PRId64, panel->rows, panel->columns);
    plot_text(cr, PLOT_NOTE, (plot_box){box.x, box.y + box.height + 2, box.width, PLOT_LINE}, 0,
              size);
}

const char *plot_write(const char *path, const char *heading, const plot_panel *panels, int count,
                       int across) {
    return plot_write_page(path, heading, &(plot_cells){measure_cell, draw_cell}, panels, count,
                           across);
}
