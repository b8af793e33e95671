/* The Darcy problem of the FNO paper: -div(a grad u) = 1 on the unit square, with u = 0 on its
 * boundary, where a is 12 or 3 according to the sign of a Gaussian random field. */
#ifndef SHG_TRAINER_DARCY_H
#define SHG_TRAINER_DARCY_H

#include <stdbool.h>
#include <stdint.h>

typedef struct darcy_solver darcy_solver;

/* A solver for nodes x nodes points, at least 3 x 3, for use by one thread. Null means that memory
 * ran out. Only one thread at a time may make or free solvers. */
darcy_solver *darcy_new(int nodes);
void darcy_free(darcy_solver *solver);

/* Solves sample `index` of the series that `seed` names, and keeps every `stride`th node of each
 * axis. A sample is the same field on every grid, with finer detail on a finer one. */
void darcy_sample(darcy_solver *solver, uint64_t seed, int64_t index, int stride, float *a,
                  float *u);

#endif
