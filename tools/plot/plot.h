/* Fields with colour scales, and line charts, written as PNG files. Call it from one rank. */
#ifndef SHG_PLOT_H
#define SHG_PLOT_H

#include <stdbool.h>
#include <stdint.h>

typedef struct {
    const char *title;
    const double *values;  /* row-major, with row 0 at the top; grey where not finite */
    int64_t rows, columns; /* a single row is drawn as a curve */
    double low, high;      /* the ends of the scale; if they are equal, the values' own */
    bool diverging;        /* blue, white and red, with the values' own scale centred on zero */
} plot_panel;

/* Sets the panel's scale to span its finite values, and any scale that it already has. */
void plot_fit_scale(plot_panel *panel);

/* Draws the panels, `across` to a row, under a heading that may be null. Returns null, or the cause
 * of a failure, which leaves any earlier file as it was. */
const char *plot_write(const char *path, const char *heading, const plot_panel *panels, int count,
                       int across);

typedef struct {
    const char *label;   /* in the legend; may be null */
    const double *x, *y; /* a null x is 1, 2, 3...; a y that cannot be drawn leaves a gap */
    int64_t count;
} plot_line;

typedef struct {
    const char *title, *x_label;
    const plot_line *lines;
    int count;
    bool log_y;
} plot_chart;

/* As plot_write(), for charts. */
const char *plot_write_charts(const char *path, const char *heading, const plot_chart *charts,
                              int count, int across);

/* Whether this build can write pictures, which takes Cairo. */
bool plot_available(void);

#endif
