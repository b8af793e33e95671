/* Softmax attention. */
#ifndef SHARDGRAD_ATTENTION_H
#define SHARDGRAD_ATTENTION_H

#include "shardgrad/types.h"

SHG_BEGIN_DECLS

typedef struct {
    uint64_t size;
    double scale;   /* of the scores; default: 1 / sqrt(features of q) */
    int32_t causal; /* query i sees only keys 0 to i */
    int32_t reserved;
} shg_attention_opts;

/* softmax(scale q k^T) v, as PyTorch's scaled_dot_product_attention. `q` is (..., queries,
 * features), `k` is (..., keys, features) and `v` is (..., keys, any). All are real, and their
 * leading axes broadcast. The result is split as `q` is, and lies in memory as the largest does.
 *
 * The scores are never stored, so memory is linear in the tokens. If the keys are split, each rank
 * borrows one shard of them at a time. Only a backward pass that is itself recorded, for a higher
 * derivative, stores the scores. */
SHG_API shg_tensor shg_attention(shg_tensor q, shg_tensor k, shg_tensor v,
                                 const shg_attention_opts *opts);

SHG_END_DECLS

#endif
