/* The truncated DFT in real arithmetic.
 *
 * Along each axis, a block of a field is projected on a basis of cosines and sines that are centred
 * on the block's own middle. Points that mirror each other then need one product between them,
 * which halves the work, and so do frequencies f and -f. The result is an array of real
 * coefficients, (basis functions..., channels). A few more products for each mode turn them into
 * the complex modes of the global grid. */
#ifndef SHG_KERNELS_FNO_DFT_BASIS_H
#define SHG_KERNELS_FNO_DFT_BASIS_H

#include "kernels/cpu/simd.h"
#include "kernels/fno/kernel.h"

enum { SHG_LAST_AXIS = SHG_MAX_GRID - 1 };

typedef struct {
    int64_t points, pairs;      /* the middle point of an odd number pairs with itself */
    int64_t slots, frequencies; /* the modes kept, and the values of |f| among them */
    int64_t basis_size;         /* cosines of 0, 1, 2... and then sines of 1, 2... */
    int64_t inner_points;       /* in one slice across the later axes */
    int64_t inner_coefficients; /* of that slice, with all its channels */
    int64_t group;              /* the pairs to take at a time */
    const shg_real_t *basis;    /* (pairs, basis_size), at the low point of each pair */
    const shg_real_t *phases;   /* a complex factor for each slot, with the mode's weight */
} shg_dft_axis;

/* A grid of fewer axes starts at `first`. Those before it have one point and one mode. */
typedef struct {
    shg_dft_axis axes[SHG_MAX_GRID];
    int first;
    int64_t samples, channels, sample_points, sample_coefficients;
} shg_dft_plan;

/* Plans the transform between `field` and `modes`. If the modes are absent or empty, it takes all
 * the points as one row. Rows are taken about `row_group` pairs at a time. The tables belong to the
 * device. */
#define shg_plan_dft SHG_THIS_REAL(shg_plan_dft)
bool shg_plan_dft(shg_device *device, shg_dft_plan *plan, const shg_block *field,
                  const shg_block *modes, const shg_spectral_params *params, int64_t row_group);

/* Each converts all the samples, on `threads` threads. `scratch` has shg_dft_scratch() numbers for
 * each thread. */
#define shg_coefficients_to_modes SHG_THIS_REAL(shg_coefficients_to_modes)
#define shg_modes_to_coefficients SHG_THIS_REAL(shg_modes_to_coefficients)
void shg_coefficients_to_modes(const shg_dft_plan *plan, shg_real_t *modes,
                               const shg_real_t *coefficients, shg_real_t *scratch, int threads);
void shg_modes_to_coefficients(const shg_dft_plan *plan, shg_real_t *coefficients,
                               const shg_real_t *modes, shg_real_t *scratch, int threads);

/* The rows of modes, along the last axis, to convert at a time. */
static inline int64_t shg_dft_run(const shg_dft_plan *plan) {
    return 1 + 512 / SHG_REAL_BYTES / (1 + plan->axes[SHG_LAST_AXIS].slots);
}

static inline int64_t shg_dft_scratch(const shg_dft_plan *plan) {
    return shg_dft_run(plan) * 2 * plan->axes[SHG_LAST_AXIS].slots * shg_padded(plan->channels);
}

/* The pairs of the first axis, in all samples, are dealt to the threads. */
static inline int64_t shg_dft_pairs(const shg_dft_plan *plan) {
    return plan->samples * plan->axes[plan->first].pairs;
}

/* How far after a group of points lies the next that a thread will take: a row on if rows are
 * short, and else a group nearer the middle. `side` is 1 for low points, and -1 for high ones. */
static inline int64_t shg_points_ahead(const shg_dft_plan *plan, int64_t pairs, int side) {
    enum { SHORT_ROW = 32768 / SHG_REAL_BYTES };
    int64_t row = plan->axes[SHG_LAST_AXIS].points;
    return row * plan->channels <= SHORT_ROW ? row : side * pairs;
}

#endif
