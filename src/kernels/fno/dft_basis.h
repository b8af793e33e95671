/* The kept-modes transform in real arithmetic.
 *
 * Along each axis, a block of a field is projected on cosines and sines that are centred on the
 * block's own middle. Points that mirror each other then share their products, which halves the
 * work, and so do frequencies f and -f. The projections, (waves..., channels), are "amplitudes". A
 * few more products for each mode turn them into the complex modes of the global grid. */
#ifndef SHG_KERNELS_FNO_DFT_BASIS_H
#define SHG_KERNELS_FNO_DFT_BASIS_H

#include "kernels/fno/panel.h"
#include "kernels/fno/scratch.h"

enum { SHG_LAST_AXIS = SHG_MAX_GRID - 1 };

typedef struct {
    int64_t points, pairs;      /* the middle point of an odd number pairs with itself */
    int64_t slots, frequencies; /* the modes kept, and the values of |f| among them */
    int64_t waves;              /* cosines of 0, 1, 2... and then sines of 1, 2... */
    int64_t inner_points;       /* in one slice across the later axes */
    int64_t inner_amplitudes;   /* of that slice, with all its channels */
    int64_t group;              /* the pairs to take at a time */
    const float *basis;         /* (pairs, waves), at the low point of each pair */
    const float *phases;        /* a complex factor for each slot, with the mode's weight */
} shg_wave_axis;

/* A grid of fewer axes starts at `first`. Those before it have one point and one mode. */
typedef struct {
    shg_wave_axis axes[SHG_MAX_GRID];
    int first;
    int64_t samples, channels, sample_points, sample_amplitudes;
} shg_waves;

/* Plans the transform between `field` and `modes`. Without modes, the plan takes all the points as
 * one row. Rows are taken about `row_group` pairs at a time. The tables belong to the device. */
bool SHG_THIS_ISA(shg_plan_waves)(shg_device *device, shg_waves *plan, const shg_block *field,
                                  const shg_block *modes, const shg_spectral_params *params,
                                  int64_t row_group);

/* Each converts one share of all the samples. `scratch` has shg_waves_scratch() floats. */
void SHG_THIS_ISA(shg_amplitudes_to_modes)(const shg_waves *plan, float *modes,
                                           const float *amplitudes, float *scratch, int share,
                                           int shares);
void SHG_THIS_ISA(shg_modes_to_amplitudes)(const shg_waves *plan, float *amplitudes,
                                           const float *modes, float *scratch, int share,
                                           int shares);

/* The rows of modes, along the last axis, to convert at a time. */
static inline int64_t shg_waves_run(const shg_waves *plan) {
    return 1 + 128 / (1 + plan->axes[SHG_LAST_AXIS].slots);
}

static inline int64_t shg_waves_scratch(const shg_waves *plan) {
    return shg_waves_run(plan) * 2 * plan->axes[SHG_LAST_AXIS].slots * shg_pitch_of(plan->channels);
}

/* The pairs of the first axis, in all samples, are what threads share. */
static inline int64_t shg_waves_items(const shg_waves *plan) {
    return plan->samples * plan->axes[plan->first].pairs;
}

/* How far after a group of points lies the next that a thread will take: a row on if rows are
 * short, and else a group nearer the middle. `side` is 1 for low points, and -1 for high ones. */
static inline int64_t shg_points_ahead(const shg_waves *plan, int64_t pairs, int side) {
    enum { SHORT_ROW = 8192 };
    int64_t row = plan->axes[SHG_LAST_AXIS].points;
    return row * plan->channels <= SHORT_ROW ? row : side * pairs;
}

#endif
