/* The ticks of an axis or a colour bar. */
#ifndef SHG_PLOT_SCALE_H
#define SHG_PLOT_SCALE_H

#include <stdbool.h>

enum { PLOT_MAX_TICKS = 8 };

typedef struct {
    double low, high; /* finite, and in order; positive if `log` */
    bool log;
    int count;
    double at[PLOT_MAX_TICKS];
    char labels[PLOT_MAX_TICKS][32]; /* with the digits that it takes to tell them apart */
} plot_scale;

/* Round ticks, at most `limit` of them, and whole numbers if `whole`. Equal ends are moved apart.
 */
plot_scale plot_scale_of(double low, double high, bool log, bool whole, int limit);
/* Where a value lies: 0 at the low end, and 1 at the high. */
double plot_fraction(const plot_scale *scale, double value);

#endif
