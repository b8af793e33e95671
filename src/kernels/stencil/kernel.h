/* Kernels in which each output along one axis reads a short run of inputs, its taps: pooling,
 * interpolation and differences. A weighted sum on several axes runs one for each. */
#ifndef SHG_KERNELS_STENCIL_KERNEL_H
#define SHG_KERNELS_STENCIL_KERNEL_H

#include "device/device.h"
#include "kernels/shared.h"

SHG_BEGIN_DECLS

typedef enum {
    SHG_TAPS_FLAT,     /* each has the weight `scale` */
    SHG_TAPS_LINEAR,   /* the two around the position, which is clamped to the axis */
    SHG_TAPS_CENTRAL,  /* `scale` times the central difference */
    SHG_TAPS_ONE_SIDED /* the same, but one-sided at the axis's ends */
} shg_taps_kind;

/* Output o reads `count` inputs from the position (o * step + shift) / divisor on, rounded down. */
typedef struct {
    int64_t step, shift, divisor, count;
    int64_t inputs; /* the axis's global size */
    double scale;
    shg_taps_kind kind;
    int dim;
    int64_t adjoint; /* a flag: go from outputs to inputs */
} shg_taps;

/* Blocks: to, from, dense and of one real type. Parameters: shg_taps. Offsets on the axis are
 * global, and taps outside the inputs' block are left out. */
extern const shg_kernel shg_kernel_weigh_taps;
/* Blocks: to, from, keys, likewise, with `keys` shaped as the inputs. Each output takes the tap
 * that has the greatest key, or the first NaN; at a tie, the first in row-major order. */
extern const shg_kernel shg_kernel_pick_tap;
enum { SHG_PICK_AXES = 3 };
typedef struct {
    shg_taps axes[SHG_PICK_AXES]; /* `count` adjacent ones, in order, with a divisor of 1 */
    int64_t count;
} shg_pick_params;

/* A dense block as (planes, rows, width), on the taps' axis. */
typedef struct {
    int64_t planes, first, rows, width;
} shg_slab;

static inline shg_slab shg_slab_of(const shg_block *block, int dim) {
    shg_slab slab = {shg_product(block->shape, dim), block->offset[dim], block->shape[dim],
                     shg_product(block->shape + dim + 1, block->ndim - dim - 1)};
    return slab;
}

/* A pick as (planes, three axes, width). The axes that it lacks come first, and have one cell. */
typedef struct {
    shg_taps taps[SHG_PICK_AXES];
    shg_slab inputs[SHG_PICK_AXES], outputs[SHG_PICK_AXES];
    int64_t planes, width;
    bool adjoint;
} shg_pick;

shg_pick shg_pick_of(const shg_block *blocks, const shg_pick_params *params);

SHG_SHARED int64_t shg_taps_floor(int64_t a, int64_t b) {
    return b == 1 ? a : a / b - (a % b < 0);
}

SHG_SHARED int64_t shg_first_tap(const shg_taps *taps, int64_t output) {
    return shg_taps_floor(output * taps->step + taps->shift, taps->divisor);
}

/* The first output whose first tap is `input` or later. */
SHG_SHARED int64_t shg_first_reader(const shg_taps *taps, int64_t input) {
    int64_t ahead = taps->shift - input * taps->divisor;
    if (taps->step == 0) return ahead >= 0 ? 0 : INT64_MAX / 2;
    return -shg_taps_floor(ahead, taps->step);
}

typedef struct {
    int64_t begin, end;
} shg_tap_range;

SHG_SHARED shg_tap_range shg_rows_within(const shg_slab *slab, int64_t begin, int64_t end) {
    shg_tap_range range = {begin - slab->first, end - slab->first};
    if (range.begin < 0) range.begin = 0;
    if (range.end > slab->rows) range.end = slab->rows;
    if (range.end <= range.begin) range.begin = range.end = 0;
    return range;
}

/* The local rows of `inputs` that a global output reads, and the reverse. */
SHG_SHARED shg_tap_range shg_taps_of(const shg_taps *taps, const shg_slab *inputs, int64_t output) {
    int64_t first = shg_first_tap(taps, output);
    return shg_rows_within(inputs, first, first + taps->count);
}

SHG_SHARED shg_tap_range shg_readers_of(const shg_taps *taps, const shg_slab *outputs,
                                        int64_t input) {
    return shg_rows_within(outputs, shg_first_reader(taps, input - taps->count + 1),
                           shg_first_reader(taps, input + 1));
}

SHG_SHARED double shg_tap_weight(const shg_taps *taps, int64_t output, int64_t input) {
    if (taps->kind == SHG_TAPS_FLAT) return taps->scale;
    if (taps->kind == SHG_TAPS_LINEAR) {
        int64_t at = output * taps->step + taps->shift, last = (taps->inputs - 1) * taps->divisor;
        int64_t away = (at < 0 ? 0 : at > last ? last : at) - input * taps->divisor;
        return (double)(taps->divisor - (away < 0 ? -away : away)) / (double)taps->divisor;
    }
    bool ends = taps->kind == SHG_TAPS_ONE_SIDED;
    int64_t low = output - !(ends && output == 0);
    int64_t high = output + !(ends && output == taps->inputs - 1);
    return high > low ? ((input == high) - (input == low)) * taps->scale / (double)(high - low) : 0;
}

/* Whether `key` displaces the best so far. */
SHG_SHARED bool shg_key_wins(double key, double best) {
    return !(key <= best) & !isnan(best);
}

SHG_END_DECLS

#endif
