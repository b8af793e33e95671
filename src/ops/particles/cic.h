/* Cloud-in-cell ops on the ranks' ghosted blocks of a grid, which dist/exchange/ghosted.h
 * describes.
 *
 * Positions are split over at least the mesh axes that split the grid, but never on their last
 * axis. Values and ghosted blocks have the positions' type, and end in a whole axis of channels. */
#ifndef SHG_OPS_PARTICLES_CIC_H
#define SHG_OPS_PARTICLES_CIC_H

#include "autograd/op.h"
#include "dist/exchange/ghosted.h"

typedef struct {
    int64_t reach;
    int32_t travel;       /* whether some rank has a particle outside its ghosted block */
    unsigned derivatives; /* a bit for each axis along which the weights are differentiated */
} shg_cic_plan;

/* Surveys the positions. One that is not finite fails the context. */
shg_cic_plan shg_plan_cic(const char *name, shg_tensor positions, const shg_sharding *grid);

/* Each is the other's adjoint. `values` may be SHG_NONE for one channel of ones. */
shg_tensor shg_paint_ghosted(shg_tensor positions, shg_tensor values, const shg_sharding *ghosted,
                             shg_cic_plan plan);
shg_tensor shg_read_ghosted(shg_tensor positions, shg_tensor ghosted, shg_cic_plan plan);

#endif
