/* One backward pass over the tape. Passes may nest. */
#ifndef SHG_AUTOGRAD_PASS_H
#define SHG_AUTOGRAD_PASS_H

#include "autograd/node.h"

/* A tensor whose gradient is wanted. The gradient is a kept handle, or SHG_NONE for zero. */
typedef struct {
    shg_table_item item;
    shg_upstream source;
    shg_tensor gradient;
} shg_target;

typedef struct {
    const char *name; /* of the public call, for messages */
    bool record, keep_tape;
    bool all_leaves; /* make a target of each leaf that is reached */
    shg_target *targets;
    int target_count;
    shg_table by_source; /* of the targets */
} shg_pass;

/* Sends `cotangent` back from `root`, and leaves each target's gradient summed over ranks. */
void shg_run_pass(shg_ctx *ctx, shg_pass *pass, shg_value *root, shg_tensor cotangent);
/* Releases the gradients, and frees the targets. */
void shg_end_pass(shg_ctx *ctx, shg_pass *pass);

/* Takes the pending sums of the targets' gradients, the small ones together. */
void shg_reduce_gradients(shg_ctx *ctx, const shg_pass *pass);

#endif
