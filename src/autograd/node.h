/* The tape: a node for each recorded op, alive for as long as something refers to it. */
#ifndef SHG_AUTOGRAD_NODE_H
#define SHG_AUTOGRAD_NODE_H

#include "autograd/op.h"

typedef struct shg_node shg_node;
typedef struct shg_region shg_region;

/* Where a gradient goes: to an output of a node, to a leaf, or nowhere. */
typedef struct {
    shg_node *node;
    int output;
    shg_value *leaf;
} shg_upstream;

/* An input is saved as it is. An output is saved as an alias, or it would keep its node alive. */
typedef struct {
    shg_value *value;
    uint64_t version;
} shg_saved;

struct shg_node {
    shg_origin origin;
    shg_node *older, *newer;
    uint64_t number;
    const shg_op *op;
    int input_count, output_count;
    unsigned saves;
    bool spent;   /* a backward pass has freed what it saved */
    bool reached; /* a mark and a list, used only while a pass is being set up */
    shg_node *next_reached;
    shg_region *region; /* if set, it can bring back what the node has dropped */
    int place;          /* in that region */
    shg_upstream *sources;
    shg_spec *specs;  /* inputs, then outputs */
    shg_saved *saved; /* likewise */
    void *attrs;
};

/* No references are taken. */
shg_upstream shg_upstream_of(shg_value *value);

/* Puts a finished call on the tape. Absent inputs and outputs are null. */
void shg_record(const shg_call *call, shg_value *const *inputs, shg_value *const *outputs);
/* Whether the op's VJP reads this operand, counting inputs and then outputs. */
bool shg_node_saves(const shg_node *node, int operand);
void shg_drop_saved(shg_ctx *ctx, shg_saved *saved);
/* Frees what the node saved, for good. */
void shg_node_spend(shg_ctx *ctx, shg_node *node);
/* Takes off the tape all nodes from `number` on. Their results become constants. */
void shg_expire_nodes(shg_ctx *ctx, uint64_t number);

/* Before each call in a checkpointed region: computes the inputs that were deferred outside it. */
void shg_region_compute_inputs(const shg_call *call, shg_value *const *inputs);
/* After each such call, recorded or not: gives its outputs their fingerprints. */
void shg_region_trace(const shg_call *call, shg_value *const *inputs, shg_value *const *outputs);
/* While the region runs the first time: notes the new node of the call just traced. */
void shg_region_join(shg_ctx *ctx, shg_node *node);
/* While it runs again: the node that this call made the first time, if that is still of use. A call
 * that differs from the first fails the context. */
shg_node *shg_region_match(const shg_call *call, shg_value *const *inputs);
void shg_region_leave(shg_ctx *ctx, shg_node *node);
/* Brings back what the region's nodes saved. */
void shg_region_recompute(shg_ctx *ctx, shg_region *region);

#endif
