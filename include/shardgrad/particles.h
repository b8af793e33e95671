/* Particles on a periodic grid of one to three axes.
 *
 * Positions have the shape (particles..., axes) and are in cell units, with cell i at position i.
 * A particle may be anywhere, whichever rank holds it, but it is fastest near that rank's part of
 * the grid. A NaN or infinite position is an error. */
#ifndef SHARDGRAD_PARTICLES_H
#define SHARDGRAD_PARTICLES_H

#include "shardgrad/layout.h"

SHG_BEGIN_DECLS

/* A particle on each cell: the shape is (grid..., axes), and entry [i, j, k] is i, j, k. `layout`
 * is the grid's, and the particles are split as its cells are. */
SHG_API shg_tensor shg_lattice(shg_ctx *ctx, shg_dtype dtype, shg_dims grid,
                               const shg_layout *layout);

/* Cloud-in-cell painting: shares each particle's mass linearly among the cells around it, on a grid
 * of zeros in `layout`. `mass` broadcasts to (particles...), or is SHG_NONE for 1 each. With the
 * shape (particles..., channels) it paints (grid..., channels). Differentiable in both. */
SHG_API shg_tensor shg_cic_paint(shg_tensor positions, shg_tensor mass, shg_dims grid,
                                 const shg_layout *layout);

/* Its adjoint: interpolates a real field linearly at the particles. A field of shape (grid...)
 * gives (particles...), and (grid..., channels) gives (particles..., channels). Differentiable in
 * both. */
SHG_API shg_tensor shg_cic_read(shg_tensor field, shg_tensor positions);

SHG_END_DECLS

#endif
