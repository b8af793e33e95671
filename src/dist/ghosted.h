/* Particles and the ranks' windows of a grid: which are near, and where the far ones go.
 *
 * A rank's window is its block of the grid, with `reach` ghosts below and reach + 1 above on each
 * split axis. `windows` is the placement of them all, laid end to end, with a last axis of
 * channels. Blocks are as kernels/particles/kernel.h has them. */
#ifndef SHG_DIST_GHOSTED_H
#define SHG_DIST_GHOSTED_H

#include "dist/route.h"
#include "dist/sharding.h"
#include "kernels/particles/kernel.h"

shg_sharding shg_windows_of(shg_world *world, const shg_sharding *grid, int64_t reach);
/* This rank's window. */
shg_cic_params shg_window_params(const shg_world *world, const shg_sharding *windows,
                                 int64_t reach);

typedef struct {
    int64_t reach;     /* that sends the fewest bytes */
    bool travel;       /* with it, some rank still has a far particle */
    int64_t first_bad; /* this rank's first element that is not finite, or -1 */
} shg_survey;

/* Every rank calls these two. A rank that finds a bad position returns at once, and must fail. */
shg_survey shg_survey_particles(shg_world *world, const shg_sharding *grid,
                                const shg_block *positions);
/* Routes each far particle to the rank that owns its cell. Close the route even if this fails. */
bool shg_route_far_particles(shg_world *world, shg_route *route, const shg_sharding *windows,
                             int64_t reach, const shg_block *positions);

#endif
