/* One axis of the inverse truncated DFT, as the GEMM's register tile with an epilogue of its own.
 */
#ifndef SHG_KERNELS_FNO_MIRRORED_H
#define SHG_KERNELS_FNO_MIRRORED_H

#include "kernels/cpu/prefetch.h"

/* Computes rows in pairs that mirror each other about the middle of an axis, and so have equal
 * cosines and opposite sines. Pair p is row p after `low`, and row p before `high`. The result is
 *
 *     (basis coefficients + a weight + bias) * factor
 *
 * A row of the basis, and a column of the coefficients, has the cosines of frequencies 0, 1, 2...
 * and then the sines of 1, 2... Only the weight has a pitch; all other rows are dense. */
typedef struct {
    int64_t pairs, columns, frequencies, depth;
    shg_real_t *low, *high;
    const shg_real_t *basis,
        *coefficients; /* the basis is the low rows'; unused without frequencies */
    const shg_real_t *a_low, *a_high, *weight; /* unused without depth */
    int64_t weight_pitch;
    const shg_real_t *bias, *factor_low, *factor_high; /* the first two may be null */
    shg_prefetch *prefetch;
} shg_mirrored;

#define shg_mirrored_product SHG_THIS_REAL(shg_mirrored_product)
void shg_mirrored_product(const shg_mirrored *mirrored);

#endif
