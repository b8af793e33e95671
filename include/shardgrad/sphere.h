/* Spherical harmonic transforms, as in torch-harmonics. All are differentiable, to any order.
 *
 * A field is real, and shaped (..., latitudes, longitudes). Longitude k of n is 2 pi k / n. Its
 * coefficients are complex, and shaped (..., degrees, orders), with zeros where the order exceeds
 * the degree. The harmonics are orthonormal, with the Condon-Shortley phase.
 *
 * Only the coefficients that are kept are computed, and only they cross ranks. */
#ifndef SHARDGRAD_SPHERE_H
#define SHARDGRAD_SPHERE_H

#include "shardgrad/types.h"

SHG_BEGIN_DECLS

/* Where the n latitudes lie. */
typedef enum {
    SHG_SPHERE_GAUSS = 0,  /* at the Gauss-Legendre nodes; it resolves n degrees */
    SHG_SPHERE_EQUIANGULAR /* evenly from pole to pole, poles included; it resolves (n + 1) / 2 */
} shg_sphere_grid;

typedef struct {
    uint64_t size;
    shg_sphere_grid grid;
    int32_t south_to_north; /* the first row is the southernmost, as in many netCDF files */
    /* How many to keep. Default: the degrees that the grid resolves, and as many orders as there
     * are degrees, up to longitudes / 2 + 1. shg_isht() uses all that it is given. */
    int64_t degrees, orders;
    /* The size of a field that is returned. For shg_spherical_conv() the default is that of `x`.
     * For shg_isht() it is the fewest latitudes that resolve the degrees, and longitudes as far
     * apart as those are: 2 n on a Gauss grid, and 2 (n - 1) on an equiangular one. */
    int64_t latitudes, longitudes;
} shg_sphere_opts;

/* A field's coefficients. What splits the grid splits their degrees. */
SHG_API shg_tensor shg_sht(shg_tensor x, const shg_sphere_opts *opts);
/* The field that has these coefficients. What splits the degrees or the orders, or holds a partial
 * sum, splits its latitudes. */
SHG_API shg_tensor shg_isht(shg_tensor coefficients, const shg_sphere_opts *opts);

/* The layer of a spherical FNO: mixes the channels of each harmonic by a weight that depends only
 * on its degree, and drops the higher degrees. `x` is (batch, in, latitudes, longitudes), and
 * `weight` is complex and (in, out, degrees), which sets .degrees. The result keeps the split of
 * `x`, and lies in memory with its channels innermost. */
SHG_API shg_tensor shg_spherical_conv(shg_tensor x, shg_tensor weight, const shg_sphere_opts *opts);

SHG_END_DECLS

#endif
