/* Writing a canvas through libpng, if the build has it. */
#include "plot/canvas.h"
#include "plot/plot.h"

#ifdef SHG_WITH_PNG

#include <errno.h>
#include <png.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

bool plot_available(void) {
    return true;
}

static bool write_file(const plot_canvas *canvas, const char *path) {
    FILE *file = fopen(path, "wb");
    if (!file) return false;
    png_image image = {.version = PNG_IMAGE_VERSION,
                       .width = (png_uint_32)canvas->width,
                       .height = (png_uint_32)canvas->height,
                       .format = PNG_FORMAT_RGB};
    bool written = png_image_write_to_stdio(&image, file, 0, canvas->pixels, 0, NULL) != 0;
    return fclose(file) == 0 && written;
}

const char *plot_save_png(const plot_canvas *canvas, const char *path) {
    char *draft = NULL;
    if (asprintf(&draft, "%s.part", path) < 0) return strerror(ENOMEM);
    const char *cause = NULL;
    errno = 0;
    if (!write_file(canvas, draft) || rename(draft, path) != 0) {
        cause = strerror(errno ? errno : EIO);
        remove(draft);
    }
    free(draft);
    return cause;
}

#else

bool plot_available(void) {
    return false;
}

const char *plot_save_png(const plot_canvas *canvas, const char *path) {
    (void)canvas;
    (void)path;
    return "this build has no libpng";
}

#endif
