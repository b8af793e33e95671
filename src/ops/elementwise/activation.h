/* For ops that fuse an activation. */
#ifndef SHG_OPS_ELEMENTWISE_ACTIVATION_H
#define SHG_OPS_ELEMENTWISE_ACTIVATION_H

#include "shardgrad/types.h"

/* gradient * gelu'(x), in one pass. Differentiable. */
shg_tensor shg_gelu_backward(shg_tensor gradient, shg_tensor x);

#endif
