/* The convolution of local blocks, in its three passes. With y[o] the sum over t of
 * w[t] x[o s + t d - p], and x zero beyond its block, each pass is the derivative of
 * <y, conv(x, w)> by one of the three tensors. */
#ifndef SHG_KERNELS_CONV_KERNEL_H
#define SHG_KERNELS_CONV_KERNEL_H

#include "device/device.h"

SHG_BEGIN_DECLS

enum { SHG_CONV_AXES = 3 };

enum { SHG_CONV_X, SHG_CONV_Y, SHG_CONV_W };

/* A pass has the number of the tensor that it computes. Its operands are the other two, in order.
 */
typedef enum {
    SHG_CONV_BACKWARD_DATA = SHG_CONV_X,
    SHG_CONV_FORWARD = SHG_CONV_Y,
    SHG_CONV_BACKWARD_WEIGHTS = SHG_CONV_W
} shg_conv_pass;

/* Blocks, all of one real type: the result; the result before GELU, or absent; the two operands;
 * a bias for the result's channels, or absent. Backward weights has no bias and no GELU.
 *
 * x and y are (batch, channels, grid...), and w is (y's channels, x's channels / groups, taps...).
 * Results are dense if w, else channels-last. Operands may have any strides. */
extern const shg_kernel shg_kernel_conv;
enum { SHG_CONV_BLOCKS = 5 };
typedef struct {
    shg_conv_pass pass;
    bool gelu;
    int64_t stride[SHG_CONV_AXES], dilation[SHG_CONV_AXES];
    int64_t pad[SHG_CONV_AXES]; /* of either sign */
} shg_conv_params;

/* A block with exactly three grid axes; those that it lacked come first. */
typedef struct {
    void *data;
    int64_t size[2 + SHG_CONV_AXES], step[2 + SHG_CONV_AXES];
} shg_conv_array;

/* The kernel's arguments, as its implementations read them. */
typedef struct {
    shg_conv_pass pass;
    shg_dtype dtype;
    bool gelu;
    shg_conv_array x, y;
    shg_conv_array w; /* the first group's; each of the others lies `group_step` further on */
    int64_t groups, group_step;
    int64_t stride[SHG_CONV_AXES], dilation[SHG_CONV_AXES], pad[SHG_CONV_AXES];
    void *before_gelu; /* with the result's steps, or null */
    const void *bias;  /* or null */
    int64_t bias_step;
} shg_conv_problem;

shg_conv_problem shg_conv_problem_of(const shg_block *blocks, const shg_conv_params *params);

SHG_END_DECLS

#endif
