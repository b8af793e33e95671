#include "plot/page.h"

#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MARGIN = 20, HEADING_HEIGHT = 36, MAX_TEXT = 512 };

static const plot_colour ink = {30, 30, 30}, grey = {110, 110, 110}, pale = {228, 228, 228};

bool plot_available(void) {
    return true;
}

void plot_use_colour(cairo_t *cr, plot_colour colour) {
    cairo_set_source_rgb(cr, colour.red / 255, colour.green / 255, colour.blue / 255);
}

/* On whole pixels, so that it is sharp. */
void plot_rule(cairo_t *cr, double x, double y, double across, double down, bool faint) {
    plot_use_colour(cr, faint ? pale : ink);
    cairo_rectangle(cr, floor(x), floor(y), fmax(round(across), 1), fmax(round(down), 1));
    cairo_fill(cr);
}

void plot_frame(cairo_t *cr, plot_box box) {
    plot_use_colour(cr, ink);
    cairo_set_line_width(cr, 1);
    cairo_rectangle(cr, floor(box.x) - 0.5, floor(box.y) - 0.5, round(box.width) + 1,
                    round(box.height) + 1);
    cairo_stroke(cr);
}

static cairo_t *new_context(int width, int height) {
    cairo_surface_t *surface = cairo_image_surface_create(CAIRO_FORMAT_RGB24, width, height);
    cairo_t *cr = cairo_create(surface);
    cairo_surface_destroy(surface);
    /* Unhinted widths are proportional to the font's size, which fitting relies on. */
    cairo_font_options_t *options = cairo_font_options_create();
    cairo_font_options_set_hint_metrics(options, CAIRO_HINT_METRICS_OFF);
    cairo_font_options_set_antialias(options, CAIRO_ANTIALIAS_GRAY);
    cairo_set_font_options(cr, options);
    cairo_font_options_destroy(options);
    return cr;
}

static double use_style(cairo_t *cr, plot_style style) {
    double size = style == PLOT_HEADING ? 17 : style == PLOT_TITLE ? 15 : 13;
    cairo_select_font_face(cr, "sans-serif", CAIRO_FONT_SLANT_NORMAL,
                           style == PLOT_HEADING ? CAIRO_FONT_WEIGHT_BOLD
                                                 : CAIRO_FONT_WEIGHT_NORMAL);
    cairo_set_font_size(cr, size);
    plot_use_colour(cr, style == PLOT_NOTE ? grey : ink);
    return size;
}

static double advance(cairo_t *cr, const char *text) {
    cairo_text_extents_t extents;
    cairo_text_extents(cr, text, &extents);
    return extents.x_advance;
}

/* Text that is not UTF-8 would spoil the whole context, so another one tries it first. */
static void make_drawable(char to[MAX_TEXT], const char *text) {
    snprintf(to, MAX_TEXT - sizeof "...", "%s", text ? text : "");
    cairo_t *trial = new_context(1, 1);
    advance(trial, to);
    bool valid = cairo_status(trial) == CAIRO_STATUS_SUCCESS;
    cairo_destroy(trial);
    for (; *to; to++)
        if ((unsigned char)*to < ' ' || (!valid && (unsigned char)*to > '~')) *to = '?';
}

double plot_text_width(cairo_t *cr, plot_style style, const char *text) {
    char drawable[MAX_TEXT];
    make_drawable(drawable, text);
    use_style(cr, style);
    return ceil(advance(cr, drawable));
}

void plot_text(cairo_t *cr, plot_style style, plot_box box, double align, const char *text) {
    const double least_size = 10;
    char drawable[MAX_TEXT];
    make_drawable(drawable, text);
    double size = use_style(cr, style), width = advance(cr, drawable);
    if (width > box.width) size = fmax(0.99 * size * box.width / width, least_size);
    cairo_set_font_size(cr, size);
    for (size_t end = strlen(drawable); end > 0 && advance(cr, drawable) > box.width;) {
        while ((drawable[--end] & 0xC0) == 0x80) continue; /* within a character */
        memcpy(drawable + end, "...", sizeof "...");
    }
    cairo_move_to(cr, round(box.x + align * (box.width - advance(cr, drawable))),
                  round(box.y + box.height / 2 + 0.36 * size));
    cairo_show_text(cr, drawable);
    cairo_new_path(cr);
}

double plot_widest_label(cairo_t *cr, const plot_scale *scale) {
    double widest = 0;
    for (int i = 0; i < scale->count; i++)
        widest = fmax(widest, plot_text_width(cr, PLOT_LABEL, scale->labels[i]));
    return widest;
}

void plot_side_ticks(cairo_t *cr, const plot_scale *scale, plot_box box, bool right) {
    double width = plot_widest_label(cr, scale);
    for (int i = 0; i < scale->count; i++) {
        double y = box.y + (box.height - 1) * (1 - plot_fraction(scale, scale->at[i]));
        plot_rule(cr, right ? box.x + box.width : box.x - PLOT_TICK - 1, y, PLOT_TICK + 1, 0,
                  false);
        plot_box label = {right ? box.x + box.width + PLOT_GAP : box.x - PLOT_GAP - width, y, width,
                          0};
        plot_text(cr, PLOT_LABEL, label, !right, scale->labels[i]);
    }
}

static cairo_status_t put_bytes(void *file, const unsigned char *bytes, unsigned count) {
    return fwrite(bytes, 1, count, file) == count ? CAIRO_STATUS_SUCCESS : CAIRO_STATUS_WRITE_ERROR;
}

/* Through a draft, so that a viewer never sees half a picture. */
static const char *save(cairo_t *cr, const char *path) {
    if (cairo_status(cr) != CAIRO_STATUS_SUCCESS) return cairo_status_to_string(cairo_status(cr));
    char *draft = NULL;
    if (asprintf(&draft, "%s.part", path) < 0) return strerror(ENOMEM);
    errno = 0;
    FILE *file = fopen(draft, "wbe");
    bool ok = file && cairo_surface_write_to_png_stream(cairo_get_target(cr), put_bytes, file) ==
                          CAIRO_STATUS_SUCCESS;
    ok = file && fclose(file) == 0 && ok && rename(draft, path) == 0;
    const char *cause = ok ? NULL : strerror(errno ? errno : EIO);
    if (!ok) remove(draft);
    free(draft);
    return cause;
}

const char *plot_write_page(const char *path, const char *heading, const plot_cells *kind,
                            const void *items, int count, int across) {
    if (count < 1 || across < 1) return "there is nothing to draw";
    if (across > count) across = count;
    plot_box cell = {0};
    cairo_t *cr = new_context(1, 1);
    for (int i = 0; i < count; i++) kind->measure(cr, items, i, &cell);
    cairo_destroy(cr);

    int top = MARGIN + (heading ? HEADING_HEIGHT : 0), down = (count + across - 1) / across;
    int pitch_x = (int)ceil(cell.width) + MARGIN, pitch_y = (int)ceil(cell.height) + MARGIN;
    cr = new_context(MARGIN + across * pitch_x, top + down * pitch_y);
    cairo_set_source_rgb(cr, 1, 1, 1);
    cairo_paint(cr);
    plot_text(cr, PLOT_HEADING, (plot_box){MARGIN, MARGIN, across * pitch_x - MARGIN, PLOT_LINE}, 0,
              heading);
    for (int i = 0; i < count; i++) {
        int row = i / across;
        cell.x = MARGIN + i % across * pitch_x;
        cell.y = top + row * pitch_y;
        kind->draw(cr, items, i, cell);
    }
    const char *cause = save(cr, path);
    cairo_destroy(cr);
    return cause;
}
