/* The product of two labelled tensors: the one op that every einsum comes down to. */
#ifndef SHG_OPS_EINSUM_CONTRACT_H
#define SHG_OPS_EINSUM_CONTRACT_H

#include "ops/einsum/equation.h"

/* The product of `a` and `b`, summed over the labels that `result` lacks. Each label is in at least
 * two of the three, once in each, and has one size. A real operand is not promoted to complex. */
shg_tensor shg_contract(const shg_labelled *a, const shg_labelled *b, const shg_dims *result);

/* The tensor with its axes in the order of `labels`, and one of size 1 for each that it lacks. */
shg_tensor shg_arrange(const shg_labelled *x, const shg_dims *labels);

/* A contraction has three operands. Which of them have an axis is its role in a matrix product. */
enum { SHG_PRODUCT, SHG_LEFT, SHG_RIGHT, SHG_FACTORS };
enum {
    SHG_ROLE_ROWS = 1 << SHG_PRODUCT | 1 << SHG_LEFT,
    SHG_ROLE_COLUMNS = 1 << SHG_PRODUCT | 1 << SHG_RIGHT,
    SHG_ROLE_DEPTH = 1 << SHG_LEFT | 1 << SHG_RIGHT,
    SHG_ROLE_BATCH = SHG_ROLE_ROWS | SHG_ROLE_COLUMNS
};

static inline int shg_label_role(const shg_dims *labels, int64_t label) {
    int role = 0;
    for (int i = 0; i < SHG_FACTORS; i++) role |= (shg_label_axis(&labels[i], label) >= 0) << i;
    return role;
}

/* A side of a matrix that is shorter than this is worth a copy, if that would lengthen it. */
enum { SHG_LONG_SIDE = 64 };

/* Contracts this rank's blocks by one batched matrix product. The result's block is dense, in an
 * order that shg_contract() chose. If two blocks are complex and one is real, the complex ones are
 * read as real, with one more axis in common for their two parts. */
void shg_contract_blocks(shg_world *world, const shg_block *blocks, const shg_dims *labels);

#endif
