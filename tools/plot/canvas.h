/* An image in memory, and what is drawn on it. Whatever falls outside it is dropped. */
#ifndef SHG_PLOT_CANVAS_H
#define SHG_PLOT_CANVAS_H

#include <stdint.h>

typedef struct {
    uint8_t red, green, blue;
} plot_colour;

typedef struct {
    int width, height;
    plot_colour *pixels;
} plot_canvas;

typedef struct {
    int x, y, width, height;
} plot_box;

/* A character's cell, in pixels. */
enum { PLOT_CHAR_WIDTH = 12, PLOT_CHAR_HEIGHT = 14 };

void plot_fill(plot_canvas *canvas, plot_box box, plot_colour colour);
/* A line just outside the box. */
void plot_frame(plot_canvas *canvas, plot_box box, plot_colour colour);
/* Draws as much as fits in `width` pixels. A character outside ASCII shows as '?'. */
void plot_text(plot_canvas *canvas, int x, int y, int width, const char *text, plot_colour colour);

/* Returns null, or the cause of a failure. */
const char *plot_save_png(const plot_canvas *canvas, const char *path);

#endif
