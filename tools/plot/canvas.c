#include "plot/canvas.h"

#include <stddef.h>

void plot_fill(plot_canvas *canvas, plot_box box, plot_colour colour) {
    for (int y = box.y < 0 ? 0 : box.y; y < box.y + box.height && y < canvas->height; y++)
        for (int x = box.x < 0 ? 0 : box.x; x < box.x + box.width && x < canvas->width; x++)
            canvas->pixels[(size_t)y * (size_t)canvas->width + (size_t)x] = colour;
}

void plot_frame(plot_canvas *canvas, plot_box box, plot_colour colour) {
    plot_fill(canvas, (plot_box){box.x - 1, box.y - 1, box.width + 2, 1}, colour);
    plot_fill(canvas, (plot_box){box.x - 1, box.y + box.height, box.width + 2, 1}, colour);
    plot_fill(canvas, (plot_box){box.x - 1, box.y, 1, box.height}, colour);
    plot_fill(canvas, (plot_box){box.x + box.width, box.y, 1, box.height}, colour);
}
