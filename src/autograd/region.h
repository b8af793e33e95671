/* A checkpointed region: a run of a user's function whose nodes drop what they saved. When it runs
 * again, each call must match its old node, and refills it. recompute.c decides when it runs. */
#ifndef SHG_AUTOGRAD_REGION_H
#define SHG_AUTOGRAD_REGION_H

#include "autograd/node.h"

/* One recorded call. */
typedef struct {
    shg_node *node;       /* null once it is of no more use */
    uint64_t call;        /* shg_call_hash() */
    uint64_t fingerprint; /* of that and its inputs */
} shg_region_entry;

struct shg_region {
    struct shg_loop *loop; /* which holds it, and to which each of its nodes holds a reference */
    uint64_t keys_drawn;   /* when it began */
    uint64_t first_recipe; /* the number of the first recipe of its latest run */
    shg_region_entry *entries, latest;
    struct shg_sketch *sketches; /* of what users' kernels gave */
    int entry_count, entry_capacity, sketch_count, sketch_capacity;
    int entries_matched, sketches_matched; /* so far in a second run */
};

/* Starts either run, and makes this the tape's current region. */
void shg_region_begin(shg_ctx *ctx, shg_region *region);
/* After a second run: fails the context unless every call came again. */
void shg_region_check_end(shg_ctx *ctx, const shg_region *region);
/* Frees what the nodes saved, until the region runs again. */
void shg_region_drop_saved(shg_ctx *ctx, const shg_region *region);
void shg_region_free(shg_region *region);

void shg_loop_ref(struct shg_loop *loop);
void shg_loop_unref(shg_ctx *ctx, struct shg_loop *loop);

#endif
