/* The Navier-Stokes problem of the FNO paper: forced flow on the unit torus, in vorticity form.
 *
 *     dw/dt + u . grad w = viscosity lap w + 0.1 (sin 2 pi (x + y) + cos 2 pi (x + y))
 *
 * Axis 0 of a frame is x. docs/generate.md describes the start and the scheme. */
#ifndef SHG_TRAINER_NAVIER_STOKES_H
#define SHG_TRAINER_NAVIER_STOKES_H

#include "shardgrad/shardgrad.h"

typedef struct {
    int64_t grid;      /* points a side, at least 4 */
    int64_t subsample; /* a frame keeps every so many points; it divides the grid */
    int64_t frames;
    double interval; /* of time, before each frame */
    double viscosity;
    double max_step; /* of time; 0 leaves it to the flow's speed */
    uint64_t seed;
} flow_problem;

/* Samples are solved in groups that share their time steps. Group g starts at sample g times this.
 */
int64_t flow_group_size(const flow_problem *problem);

/* A group's vorticity at time 0, as float32 (samples, grid, grid). A sample is the same field on
 * every grid, with finer detail on a finer one. */
shg_tensor flow_start(shg_ctx *ctx, const flow_problem *problem, int64_t group);
/* The frames that follow a vorticity, as (samples, frames, x, y). If the flow overflows, they are
 * not finite from there on. */
shg_tensor flow_solve(const flow_problem *problem, shg_tensor start);

#endif
