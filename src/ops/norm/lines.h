/* Layer norm and softmax along one axis that is not split: one op forward, and one backward. */
#ifndef SHG_OPS_NORM_LINES_H
#define SHG_OPS_NORM_LINES_H

#include "autograd/op.h"
#include "kernels/norm/kernel.h"

/* Their attributes are a shg_lines_params. Layer norm takes x, a weight and a bias; the last two
 * broadcast to x, have only the one axis, and may be SHG_NONE. Softmax takes x. */
extern const shg_op shg_layer_norm_op, shg_softmax_op;

/* The gradient of a softmax's input, in differentiable ops. `dim` may be split. */
shg_tensor shg_softmax_gradient(shg_tensor y, shg_tensor gy, int dim);

#endif
