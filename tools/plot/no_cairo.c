/* Stands in for the drawing in a build without Cairo. */
#include "plot/plot.h"

static const char cause[] = "this build has no Cairo";

bool plot_available(void) {
    return false;
}

const char *plot_write(const char *path, const char *heading, const plot_panel *panels, int count,
                       int across) {
    (void)path, (void)heading, (void)panels, (void)count, (void)across;
    return cause;
}

const char *plot_write_charts(const char *path, const char *heading, const plot_chart *charts,
                              int count, int across) {
    (void)path, (void)heading, (void)charts, (void)count, (void)across;
    return cause;
}
