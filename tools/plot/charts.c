/* Line charts. */
#include <math.h>

#include "plot/page.h"

enum { WIDTH = 440, HEIGHT = 330, SAMPLE = 22, MAX_MARKED = 30, COLOURS = 7 };

/* Okabe and Ito's colours, which colour-blind readers can tell apart. Later lines get dashes. */
static const plot_colour colours[COLOURS] = {{0, 114, 178},   {213, 94, 0},  {0, 158, 115},
                                             {204, 121, 167}, {230, 159, 0}, {86, 180, 233},
                                             {60, 60, 60}};

static double x_at(const plot_line *line, int64_t i) {
    return line->x ? line->x[i] : (double)(i + 1);
}

static bool is_shown(const plot_chart *chart, const plot_line *line, int64_t i) {
    return i >= 0 && i < line->count && isfinite(x_at(line, i)) && isfinite(line->y[i]) &&
           (!chart->log_y || line->y[i] > 0);
}

typedef struct {
    double left, right, low, high;
    bool whole; /* every x is */
} extent;

static extent extent_of(const plot_chart *chart) {
    extent e = {INFINITY, -INFINITY, INFINITY, -INFINITY, true};
    for (const plot_line *line = chart->lines; line && line < chart->lines + chart->count; line++)
        for (int64_t i = 0; i < line->count; i++) {
            if (!is_shown(chart, line, i)) continue;
            double x = x_at(line, i), y = line->y[i];
            e = (extent){fmin(e.left, x), fmax(e.right, x), fmin(e.low, y), fmax(e.high, y),
                         e.whole && x == floor(x)};
        }
    return e.left <= e.right ? e : (extent){1, 1, 1, 1, true};
}

/* The lines keep clear of the frame. */
static plot_scale y_scale_of(const plot_chart *chart, extent e) {
    const double room = 0.04;
    double factor = chart->log_y ? exp(room * (log(e.high) - log(e.low))) : 1;
    double margin = chart->log_y ? 0 : room * e.high - room * e.low;
    return plot_scale_of(e.low / factor - margin, e.high * factor + margin, chart->log_y, false,
                         PLOT_MAX_TICKS);
}

static void use_line_style(cairo_t *cr, int index) {
    static const double dashes[][2] = {{7, 4}, {2, 3}};
    int round = index / COLOURS % 3;
    plot_use_colour(cr, colours[index % COLOURS]);
    cairo_set_line_width(cr, 2);
    cairo_set_line_join(cr, CAIRO_LINE_JOIN_ROUND);
    cairo_set_dash(cr, round ? dashes[round - 1] : NULL, round ? 2 : 0, 0);
}

/* Flows the entries into rows under each other, and returns their height. */
static double lay_out_legend(cairo_t *cr, const plot_chart *chart, plot_box box, bool draw) {
    double x = box.width, height = 0;
    for (int i = 0; i < chart->count; i++) {
        const char *label = chart->lines[i].label;
        if (!label) continue;
        double width = fmin(SAMPLE + PLOT_GAP + plot_text_width(cr, PLOT_LABEL, label), box.width);
        if (x + width > box.width) {
            x = 0;
            height += PLOT_LINE;
        }
        double y = box.y + height - PLOT_LINE / 2.0;
        if (draw) {
            use_line_style(cr, i);
            cairo_move_to(cr, box.x + x, y);
            cairo_rel_line_to(cr, SAMPLE, 0);
            cairo_stroke(cr);
            cairo_set_dash(cr, NULL, 0, 0);
            plot_text(cr, PLOT_LABEL,
                      (plot_box){box.x + x + SAMPLE + PLOT_GAP, y, width - SAMPLE - PLOT_GAP, 0}, 0,
                      label);
        }
        x += width + 2 * PLOT_GAP;
    }
    return height;
}

/* A point gets a dot if its line has few, or if no segment would show it. */
static void draw_line(cairo_t *cr, const plot_chart *chart, int index, const plot_scale *xs,
                      const plot_scale *ys, plot_box area) {
    const plot_line *line = &chart->lines[index];
    use_line_style(cr, index);
    for (int dots = 0; dots < 2; dots++) {
        for (int64_t i = 0; i < line->count; i++) {
            if (!is_shown(chart, line, i)) continue;
            double x = area.x + (area.width - 1) * plot_fraction(xs, x_at(line, i)) + 0.5;
            double y = area.y +
                       (area.height - 1) * (1 - fmin(fmax(plot_fraction(ys, line->y[i]), 0), 1)) +
                       0.5;
            bool joined = is_shown(chart, line, i - 1);
            if (!dots) {
                (joined ? cairo_line_to : cairo_move_to)(cr, x, y);
            } else if (line->count <= MAX_MARKED || (!joined && !is_shown(chart, line, i + 1))) {
                cairo_new_sub_path(cr);
                cairo_arc(cr, x, y, 2.5, 0, 2 * M_PI);
            }
        }
        (dots ? cairo_fill : cairo_stroke)(cr);
    }
    cairo_set_dash(cr, NULL, 0, 0);
}

/* As many ticks as leave their labels apart. */
static plot_scale x_scale_of(cairo_t *cr, extent e, double width) {
    for (int limit = PLOT_MAX_TICKS;; limit--) {
        plot_scale scale = plot_scale_of(e.left, e.right, false, e.whole, limit);
        if (scale.count < 2 ||
            width * (plot_fraction(&scale, scale.at[1]) - plot_fraction(&scale, scale.at[0])) >
                plot_widest_label(cr, &scale) + 2 * PLOT_GAP)
            return scale;
    }
}

void plot_draw_chart(cairo_t *cr, const plot_chart *chart, const plot_scale *y_scale,
                     plot_box box) {
    extent e = extent_of(chart);
    plot_scale ys = y_scale ? *y_scale : y_scale_of(chart, e);
    double left = plot_widest_label(cr, &ys) + PLOT_GAP;
    plot_box area = {box.x + left, box.y + PLOT_LINE + PLOT_GAP, box.width - left - PLOT_GAP,
                     HEIGHT - 3 * PLOT_LINE - PLOT_GAP};
    double bottom = area.y + area.height;
    plot_scale xs = x_scale_of(cr, e, area.width / 1.5);
    plot_text(cr, PLOT_TITLE, (plot_box){area.x, box.y, area.width, PLOT_LINE}, 0, chart->title);
    for (int i = 0; i < ys.count; i++)
        plot_rule(cr, area.x, area.y + (area.height - 1) * (1 - plot_fraction(&ys, ys.at[i])),
                  area.width, 0, true);
    for (int i = 0; i < xs.count; i++) {
        double x = area.x + (area.width - 1) * plot_fraction(&xs, xs.at[i]);
        double width = plot_text_width(cr, PLOT_LABEL, xs.labels[i]);
        plot_rule(cr, x, area.y, 0, area.height, true);
        plot_rule(cr, x, bottom, 0, PLOT_TICK + 1, false);
        x = fmax(fmin(x - width / 2, box.x + box.width - width), box.x);
        plot_text(cr, PLOT_LABEL, (plot_box){x, bottom + PLOT_TICK, width, PLOT_LINE}, 0,
                  xs.labels[i]);
    }
    plot_frame(cr, area);
    plot_side_ticks(cr, &ys, area, false);
    for (int i = 0; i < chart->count; i++) draw_line(cr, chart, i, &xs, &ys, area);
    plot_text(cr, PLOT_NOTE, (plot_box){area.x, bottom + PLOT_LINE, area.width, PLOT_LINE}, 0.5,
              chart->x_label);
    lay_out_legend(cr, chart, (plot_box){box.x, box.y + HEIGHT, box.width, 0}, true);
}

static void measure_cell(cairo_t *cr, const void *charts, int index, plot_box *cell) {
    cell->width = WIDTH;
    cell->height =
        fmax(cell->height,
             HEIGHT + lay_out_legend(cr, (const plot_chart *)charts + index, *cell, false));
}

static void draw_cell(cairo_t *cr, const void *charts, int index, plot_box cell) {
    plot_draw_chart(cr, (const plot_chart *)charts + index, NULL, cell);
}

const char *plot_write_charts(const char *path, const char *heading, const plot_chart *charts,
                              int count, int across) {
    return plot_write_page(path, heading, &(plot_cells){measure_cell, draw_cell}, charts, count,
                           across);
}
