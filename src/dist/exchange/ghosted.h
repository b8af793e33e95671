/* Particles and the ranks' ghosted blocks of a grid: which are near, and where the far ones go.
 *
 * A ghosted block is a rank's block of the grid, with `reach` ghosts below and reach + 1 above on
 * each split axis. `ghosted` is the sharding of them all, laid end to end, with a last axis of
 * channels. Blocks are as kernels/particles/kernel.h has them. */
#ifndef SHG_DIST_EXCHANGE_GHOSTED_H
#define SHG_DIST_EXCHANGE_GHOSTED_H

#include "dist/exchange/route.h"
#include "dist/sharding.h"
#include "kernels/particles/kernel.h"

shg_sharding shg_ghosted_sharding(shg_world *world, const shg_sharding *grid, int64_t reach);
/* Where this rank's ghosted block lies in the grid. */
shg_cic_params shg_ghosted_params(const shg_world *world, const shg_sharding *ghosted,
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
bool shg_route_far_particles(shg_world *world, shg_route *route, const shg_sharding *ghosted,
                             int64_t reach, const shg_block *positions);

#endif
