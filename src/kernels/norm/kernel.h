/* The kernels behind norms and softmax, forward and backward. Two serve norms over any axes, split
 * or not. The third does all of a layer norm or a softmax whose one axis is whole. */
#ifndef SHG_KERNELS_NORM_KERNEL_H
#define SHG_KERNELS_NORM_KERNEL_H

#include "device/device.h"
#include "kernels/axes.h"

SHG_BEGIN_DECLS

/* The inputs of the first two kernels, in order. They are real, have any strides, and broadcast to
 * the shape of x; the grad has x's type. Write z for (x - mean) * scale. Any but x may be absent,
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
/* Blocks: out, which has x's type and no gaps, then the inputs. It is z * weight + shift; or, if
 * there is a grad, (grad * weight - shift - z * projection) * scale. No parameters. */
extern const shg_kernel shg_kernel_norm_apply;

SHG_SHARED double shg_norm_default(int input) {
    return input == SHG_NORM_SCALE || input == SHG_NORM_WEIGHT;
}

SHG_SHARED double shg_norm_input_grad(double z, double scale, double weighted_grad, double shift,
                                      double projection) {
    return (weighted_grad - shift - z * projection) * scale;
}

/* For the back ends: a kernel's blocks, broadcast and merged into few axes, the innermost last.
 * The sums have stride 0 on the axes that they sum. */
typedef struct {
    shg_block in[SHG_NORM_INPUTS], out[2];
} shg_norm_operands;

shg_norm_operands shg_norm_gather(const shg_block *blocks, int outputs);

/* The blocks of shg_kernel_norm_lines, all of one real type. The result, x and the grad have one
 * shape; the result has no gaps, and the other two have any strides. The rest are dense, have an
 * element for each index of the axis, and may be absent. */
enum {
    SHG_LINES_OUT,
    SHG_LINES_WEIGHT_GRAD,
    SHG_LINES_BIAS_GRAD,
    SHG_LINES_X, /* for softmax's backward pass, the softmax itself */
    SHG_LINES_WEIGHT,
    SHG_LINES_BIAS,
    SHG_LINES_GRAD,
    SHG_LINES_BLOCKS
};

/* Layer norm or softmax along axis `dim`. Backward, the result is the gradient of its input. */
extern const shg_kernel shg_kernel_norm_lines;
typedef struct {
    double eps;
    int32_t dim;
    int16_t softmax, backward;
} shg_lines_params;

/* A layer norm's longest line. Its sums are taken in the tensor's own precision. */
enum { SHG_LAYER_NORM_LENGTH = 4096 };

/* For the back ends: the lines of the result, x and the grad, in that order. */
typedef struct {
    shg_loops starts;
    int64_t steps[3];
} shg_norm_lines;

shg_norm_lines shg_norm_lines_of(const shg_block *blocks, int dim);

SHG_END_DECLS

#endif
