/* The two kernels behind every normalisation, forward and backward.
 *
 * Blocks are real, of either precision, and have any strides. They broadcast to the shape of x,
 * and the arithmetic is in double precision. */
#ifndef SHG_KERNELS_NORM_KERNEL_H
#define SHG_KERNELS_NORM_KERNEL_H

#include "device/device.h"
#include "kernels/shared.h"

SHG_BEGIN_DECLS

/* The inputs of both kernels, in order. Write z for (x - mean) * scale. Any but x may be absent,
 * and is then 1 if it is a scale or a weight, and otherwise 0. */
enum {
    SHG_NORM_X,
    SHG_NORM_MEAN,
    SHG_NORM_SCALE,
    SHG_NORM_WEIGHT,
    SHG_NORM_GRAD,
    SHG_NORM_SHIFT,
    SHG_NORM_PROJECTION,
    SHG_NORM_INPUTS
};

/* Blocks: the sum of u, the sum of u z, then the inputs. u is grad * weight, or z if there is no
 * grad. The sums are dense float64, over the axes where they have size 1. No parameters. */
extern const shg_kernel shg_kernel_norm_sums;
/* Blocks: out, then the inputs. It is z * weight + shift; or, if there is a grad,
 * (grad * weight - shift - z * projection) * scale. No parameters. */
extern const shg_kernel shg_kernel_norm_apply;

SHG_SHARED double shg_norm_default(int input) {
    return input == SHG_NORM_SCALE || input == SHG_NORM_WEIGHT;
}

SHG_SHARED double shg_norm_input_grad(double z, double scale, double weighted_grad, double shift,
                                      double projection) {
    return (weighted_grad - shift - z * projection) * scale;
}

/* For the back ends: a kernel's blocks, broadcast and merged into few axes, x's innermost last.
 * The sums have stride 0 on the axes that they sum. */
typedef struct {
    shg_block in[SHG_NORM_INPUTS], out[2];
} shg_norm_operands;

shg_norm_operands shg_norm_gather(const shg_block *blocks, int outputs);

SHG_END_DECLS

#endif
