/* Softmax attention on local blocks, a tile of scores at a time.
 *
 * q is (..., queries, features), k is (..., keys, features), v is (..., keys, values), out is (...,
 * queries, values) and lse is (..., queries, 1). All have one real type, the same leading sizes and
 * any strides. Outputs are overwritten. With s[i, j] = scale q[i] . k[j], over the keys j that
 * query i sees:
 *
 *     lse[i] = log(sum of exp(s[i, j])),    out[i] = sum of exp(s[i, j] - lse[i]) v[j]
 *
 * A query that sees no key gets an lse of -infinity, and zeros. */
#ifndef SHG_KERNELS_ATTENTION_KERNEL_H
#define SHG_KERNELS_ATTENTION_KERNEL_H

#include "device/device.h"

SHG_BEGIN_DECLS

typedef struct {
    double scale;
    bool causal; /* local query i sees local key j only if j <= i + diagonal */
    int64_t diagonal;
} shg_attention_params;

/* The earlier blocks are the outputs for other keys, which the sums then include. Both may be
 * absent, with an ndim of 0. */
extern const shg_kernel shg_kernel_attention;
enum {
    SHG_ATTENTION_OUT,
    SHG_ATTENTION_LSE,
    SHG_ATTENTION_Q,
    SHG_ATTENTION_K,
    SHG_ATTENTION_V,
    SHG_ATTENTION_EARLIER_OUT,
    SHG_ATTENTION_EARLIER_LSE,
    SHG_ATTENTION_BLOCKS
};

/* The gradients, given that of `out`. If `out` and `lse` include other keys too, the gradient of q
 * is these keys' term of it. */
extern const shg_kernel shg_kernel_attention_grad;
enum {
    SHG_ATTENTION_GRAD_DQ,
    SHG_ATTENTION_GRAD_DK,
    SHG_ATTENTION_GRAD_DV,
    SHG_ATTENTION_GRAD_Q,
    SHG_ATTENTION_GRAD_K,
    SHG_ATTENTION_GRAD_V,
    SHG_ATTENTION_GRAD_OUT,
    SHG_ATTENTION_GRAD_LSE,
    SHG_ATTENTION_GRAD_DOUT,
    SHG_ATTENTION_GRAD_BLOCKS
};

SHG_END_DECLS

#endif
