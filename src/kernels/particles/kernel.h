/* The cloud-in-cell kernel, on one rank's ghosted block of a periodic grid.
 *
 * Its blocks are positions (particles, axes) and values (particles, channels), both dense, and a
 * field (cells..., channels) with any strides, all of one real type. A particle's cell is the one
 * at or below it on each axis. The particle is near if the block holds that cell and the next. */
#ifndef SHG_KERNELS_PARTICLES_KERNEL_H
#define SHG_KERNELS_PARTICLES_KERNEL_H

#include "device/device.h"
#include "kernels/shared.h"

SHG_BEGIN_DECLS

enum { SHG_CIC_AXES = 3, SHG_CIC_REACH = 8 };

typedef struct {
    int64_t period; /* the whole grid's size */
    int64_t start;  /* the global index of the block's first cell, from 0 to period - 1 */
    int64_t cells;  /* particles in this many cells from there on are near */
    bool whole;     /* the block is the whole axis, so its first cell follows its last */
} shg_cic_axis;

/* What the kernel does, and its blocks. Absent values are all 1. */
typedef enum {
    /* field, positions, values. Adds each near particle into the field, which is dense. The sums
     * keep their accuracy however many terms they have, and do not depend on the number of threads.
     */
    SHG_CIC_PAINT,
    /* values, positions, field. A far particle reads zero. */
    SHG_CIC_READ,
    /* result (particles, axes), positions, field, values. The derivative, by each position, of the
     * sum of the values times what is read, with no `derivatives`. */
    SHG_CIC_POSITION_GRAD,
    /* a shg_cic_survey as int64, positions. */
    SHG_CIC_SURVEY,
    /* cells (particles) as int64, positions. A far particle's cell, as its row-major number in the
     * whole grid, and -1 for a near one. */
    SHG_CIC_CELLS
} shg_cic_job;

extern const shg_kernel shg_kernel_cic;
typedef struct {
    shg_cic_job job;
    unsigned derivatives; /* a bit for each axis along which the weights are differentiated */
    shg_cic_axis axes[SHG_CIC_AXES];
} shg_cic_params;

typedef struct {
    int64_t beyond[SHG_CIC_REACH + 1]; /* [w]: particles more than w cells outside the block */
    int64_t first_bad; /* the first element that is NaN or infinite, or the number of elements */
} shg_cic_survey;

/* A position's cell, counted round the axis from the block's start, and how far past it it lies.
 * What is not finite lies at cell 0 of the grid, so that it can never lead outside a block. */
SHG_SHARED int64_t shg_cic_locate(const shg_cic_axis *axis, double x, double *fraction) {
    int64_t cell = 0, period = axis->period;
    *fraction = 0;
    if (__builtin_expect(fabs(x) < 4e18, 1)) {
        cell = (int64_t)x;
        cell -= x < (double)cell;
        *fraction = x - (double)cell;
    } else if (isfinite(x)) {
        cell = (int64_t)fmod(x, (double)period);
    }
    cell -= axis->start;
    cell += cell < 0 ? period : 0;
    cell -= cell >= period ? period : 0;
    if (__builtin_expect((uint64_t)cell >= (uint64_t)period, 0))
        cell = (cell % period + period) % period;
    return cell;
}

SHG_SHARED int64_t shg_cic_next(const shg_cic_axis *axis, int64_t cell) {
    return axis->whole && cell + 1 == axis->period ? 0 : cell + 1;
}

/* By how many cells the block would have to grow, at both ends, for a position to be near. */
SHG_SHARED int64_t shg_cic_distance(const shg_cic_axis *axis, double x) {
    double fraction = 0;
    int64_t cell = shg_cic_locate(axis, x, &fraction);
    int64_t above = cell - axis->cells + 1, below = axis->period - cell;
    return above <= 0 ? 0 : above < below ? above : below;
}

/* A GPU's threads add in no fixed order, so they add integers. A term becomes two words, in units
 * of 1 / scale and of 2^-bits of that. Each is below 2^bits, so neither sum can overflow. */
typedef struct {
    double scale, fine; /* powers of two; fine is 2^bits */
} shg_cic_fixed;

/* For `terms` terms at most in one sum, none of them above `largest`. */
SHG_SHARED shg_cic_fixed shg_cic_fixed_for(double largest, int64_t terms) {
    int exponent = 0, bits = 62;
    for (; terms > 0; terms >>= 1) bits--;
    (void)frexp(largest, &exponent);
    int shift = bits - exponent;
    shg_cic_fixed fixed = {ldexp(1.0, shift < 1000 ? shift : 1000), ldexp(1.0, bits)};
    return fixed;
}

SHG_SHARED void shg_cic_to_fixed(shg_cic_fixed fixed, double term, int64_t *words) {
    double units = term * fixed.scale, whole = rint(units);
    words[0] = (int64_t)whole;
    words[1] = (int64_t)rint((units - whole) * fixed.fine);
}

SHG_SHARED double shg_cic_from_fixed(shg_cic_fixed fixed, int64_t high, int64_t low) {
    return ((double)high + (double)low / fixed.fine) / fixed.scale;
}

shg_kernel_fn shg_cuda_cic;

SHG_END_DECLS

#endif
