/* A random chain of ops. Its seed alone decides what it computes; the splits have their own. */
#ifndef SHG_TESTS_PROPERTY_CHAIN_H
#define SHG_TESTS_PROPERTY_CHAIN_H

#include "base/text.h"
#include "support/harness.h"

enum { MAX_LEAVES = 64 };

typedef struct {
    shg_ctx *ctx;
    uint64_t program, splits; /* two streams of random numbers */
    double nudge;             /* each leaf moves this far along its direction */
    int leaf_count;
    shg_tensor leaves[MAX_LEAVES], directions[MAX_LEAVES];
    shg_text story; /* the links so far */
} chain;

/* Each takes and gives a float64 tensor (batch, channels, grid...), with 1 to 3 grid axes. */
typedef struct {
    const char *name;
    shg_tensor (*apply)(chain *run, shg_tensor x);
} chain_link;

extern const chain_link links[];
extern const int link_count;

/* From `low` to `high`, both included. */
int64_t pick(chain *run, int64_t low, int64_t high);
shg_dims pick_dims(chain *run, int64_t count, int64_t low, int64_t high);
/* Any placement, with any shard sizes. */
const shg_layout *any_layout(chain *run, shg_dims shape, bool may_be_partial);
/* A new leaf of normal values, in any placement. */
shg_tensor leaf(chain *run, shg_dtype dtype, shg_dims shape);

/* Starts with the link `first`, so that a run of seeds reaches each of them. */
shg_tensor run_chain(chain *run, int first);

#endif
