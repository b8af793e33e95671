/* The ranks of a context, arranged on a grid of up to SHG_MAX_MESH axes. */
#ifndef SHG_DIST_MESH_H
#define SHG_DIST_MESH_H

#include "shardgrad/types.h"

/* A set of mesh axes, a bit each. */
typedef unsigned shg_axes;

typedef struct {
    int ndim, ranks, rank;
    int shape[SHG_MAX_MESH], coords[SHG_MAX_MESH]; /* 1 and 0 beyond ndim */
} shg_mesh_view;

shg_mesh_view shg_mesh_seen_by(const shg_mesh_view *mesh, int rank);
/* The axes that have more than one rank. The others never appear in a placement. */
shg_axes shg_mesh_axes(const shg_mesh_view *mesh);
/* The number of ranks along `axes`, and whether this rank is the first of them. */
int shg_mesh_count(const shg_mesh_view *mesh, shg_axes axes);
bool shg_mesh_is_first(const shg_mesh_view *mesh, shg_axes axes);
/* This rank's place among them, in row-major order. */
int shg_mesh_index(const shg_mesh_view *mesh, shg_axes axes);

#endif
