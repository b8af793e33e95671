/* A page of cells, drawn with Cairo. Every text is measured, and gets room or is made to fit. */
#ifndef SHG_PLOT_PAGE_H
#define SHG_PLOT_PAGE_H

#include <cairo.h>
#include <stddef.h>

#include "plot/plot.h"
#include "plot/scale.h"

enum { PLOT_LINE = 22, PLOT_GAP = 8, PLOT_TICK = 4 };

typedef struct {
    double x, y, width, height;
} plot_box;

typedef struct {
    double red, green, blue; /* 0 to 255 */
} plot_colour;

typedef enum { PLOT_LABEL, PLOT_NOTE, PLOT_TITLE, PLOT_HEADING } plot_style;

/* One kind of cell. `measure` raises the size of `cell` to what item `index` needs. */
typedef struct {
    void (*measure)(cairo_t *cr, const void *items, int index, plot_box *cell);
    void (*draw)(cairo_t *cr, const void *items, int index, plot_box cell);
} plot_cells;

const char *plot_write_page(const char *path, const char *heading, const plot_cells *kind,
                            const void *items, int count, int across);

void plot_use_colour(cairo_t *cr, plot_colour colour);
void plot_rule(cairo_t *cr, double x, double y, double across, double down, bool faint);
void plot_frame(cairo_t *cr, plot_box box);

/* A text may be null. */
double plot_text_width(cairo_t *cr, plot_style style, const char *text);
/* Draws it midway down the box, and `align` of the way across: 0, 0.5 or 1. One that is too wide is
 * set smaller, and if that is not enough, ends in dots. */
void plot_text(cairo_t *cr, plot_style style, plot_box box, double align, const char *text);
double plot_widest_label(cairo_t *cr, const plot_scale *scale);
/* Labels a vertical scale, on the right or the left of `box`. */
void plot_side_ticks(cairo_t *cr, const plot_scale *scale, plot_box box, bool right);

/* Draws a chart in a box, with its labels and legend inside that. */
void plot_draw_chart(cairo_t *cr, const plot_chart *chart, const plot_scale *y_scale, plot_box box);

#endif
