/* Turns the einsum-like rule of a user's op into a shape and a placement for each operand. */
#ifndef SHG_OPS_CUSTOM_SIGNATURE_H
#define SHG_OPS_CUSTOM_SIGNATURE_H

#include "autograd/op.h"

typedef struct {
    int input_count, output_count;
    shg_sharding in[SHG_CUSTOM_INPUTS], out[SHG_CUSTOM_OUTPUTS];
    uint64_t hash;  /* of the operands' letters */
    shg_axes split; /* the mesh axes that split some letter */
    unsigned sums;  /* a bit for each output that lacks a letter of the inputs */
} shg_signature;

/* The caller sets the counts, and `in` as the inputs are. A bad rule fails the context. */
bool shg_resolve_signature(shg_ctx *ctx, const shg_custom_op *op, shg_signature *signature);

#endif
