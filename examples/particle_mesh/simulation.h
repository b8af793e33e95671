/* A differentiable N-body simulation, in cell units and with a mean density of 1.
 * docs/particle-mesh.md gives the equations. */
#ifndef PM_SIMULATION_H
#define PM_SIMULATION_H

#include "shardgrad/shardgrad.h"

/* A periodic grid, and its constants. They belong to the scope in which it was made. */
typedef struct {
    shg_ctx *ctx;
    shg_dtype dtype;
    shg_dims grid;
    const shg_layout *layout;
    shg_tensor k2;      /* the squared wavenumber of each bin of the half spectrum */
    shg_tensor gravity; /* D G, of shape (axes, bins...): turns a density into a force */
} pm_mesh;

typedef struct {
    double omega_m, a_start; /* it ends at a = 1 */
    int steps;
    bool recompute; /* keep only each step's positions and momenta for the backward pass */
} pm_history;

pm_mesh pm_mesh_new(shg_ctx *ctx, shg_dtype dtype, shg_dims grid, const shg_layout *layout);

/* The filter that gives white noise the power spectrum k^slope, and an expected rms of `rms`. */
shg_tensor pm_power_law(const pm_mesh *mesh, double slope, double rms);
/* A field, with each bin of its half spectrum multiplied by `filter`. */
shg_tensor pm_filter(const pm_mesh *mesh, shg_tensor field, shg_tensor filter);

shg_tensor pm_density(const pm_mesh *mesh, shg_tensor positions);
/* The force on each particle, shaped as the positions are. */
shg_tensor pm_force(const pm_mesh *mesh, shg_tensor positions);
/* The positions at a = 1, from `delta`, the linear field at a = 1. */
shg_tensor pm_evolve(const pm_mesh *mesh, const pm_history *history, shg_tensor delta);

#endif
