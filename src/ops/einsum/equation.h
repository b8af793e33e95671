/* Reading an einsum's equation. */
#ifndef SHG_OPS_EINSUM_EQUATION_H
#define SHG_OPS_EINSUM_EQUATION_H

#include "autograd/op.h"

/* A label names an axis. The ellipsis has the first SHG_MAX_DIMS, and then come A to Z and a to z.
 */
enum { SHG_EINSUM_LABELS = SHG_MAX_DIMS + 2 * 26 };

/* A tensor, with a label for each of its axes. */
typedef struct {
    shg_tensor tensor;
    shg_dims labels;
} shg_labelled;

/* A bit for each label. */
static inline uint64_t shg_label_set(const shg_dims *labels) {
    uint64_t set = 0;
    for (int d = 0; d < labels->count; d++) set |= UINT64_C(1) << labels->at[d];
    return set;
}

/* The first axis that has the label, or -1. */
static inline int shg_label_axis(const shg_dims *labels, int64_t label) {
    for (int d = 0; d < labels->count; d++)
        if (labels->at[d] == label) return d;
    return -1;
}

/* Labels the operands, whose tensors are set, and the result. `sizes` gets the size of each label
 * after broadcasting. It fails the context if the equation and the shapes do not fit. */
bool shg_read_equation(shg_ctx *ctx, const char *equation, shg_labelled *operands, int count,
                       shg_dims *result, int64_t *sizes);

#endif
