/* A recipe: one op of a fused run, and the strided views that it reads.
 *
 * Its cone is itself and the recipes that it depends on, back to the stored values. An operand
 * streams if the run that reads it can also compute it, a tile at a time. */
#ifndef SHG_FUSION_RECIPE_H
#define SHG_FUSION_RECIPE_H

#include "fusion/fusion.h"

enum {
    SHG_MAX_CONE = 96, /* recipes */
    SHG_MAX_RUN = 256, /* recipes in one run */
    SHG_MAX_PENDING_SUMS = 64
};

/* Elements of a storage. The block has no data, and lists them in the order that they are read. */
typedef struct {
    shg_storage *storage;
    int64_t start; /* bytes */
    shg_block block;
} shg_strided;

/* A recipe's operands: its inputs, which stream through tiles, then those that every tile reads. */
enum { SHG_RECIPE_WEIGHT = SHG_FUSED_INPUTS, SHG_RECIPE_BIAS, SHG_RECIPE_OPERANDS };

typedef struct shg_recipe {
    shg_deferred deferred;
    shg_storage *storage; /* that it fills, which owns it */
    int64_t bytes;        /* of that */
    struct shg_recipe *older, *newer;
    uint64_t number;
    const char *name;
    shg_fused_op op; /* without its inputs and blocks */
    int64_t points;  /* a run that holds it has a divisor of this many */
    shg_strided operands[SHG_RECIPE_OPERANDS];
    shg_block scatter; /* a sum's result, in the order of its op */
    bool in_backward;  /* a VJP made it, so it is sure to be read */
    bool awaits_sum;   /* it depends on a deferred sum, which needs an earlier run */
    bool failed;       /* memory ran out for it at a step's end, so only a reader tries again */
    bool computed;     /* a run has computed it once, and did not store it */

    /* Scratch, good only for the walk or the run whose number is `mark`. */
    uint64_t mark;
    int slot;                       /* its index in the run, and then in the kernel's program */
    int run_readers, run_expecters; /* the run's recipes that read it; those of them from VJPs */
    bool stored, feeds_only_maps;
    double cost, marginal_cost;
} shg_recipe;

static inline shg_recipe *shg_recipe_of(const shg_storage *storage) {
    return storage ? (shg_recipe *)storage->deferred : NULL;
}

/* Whether only recipes refer to this memory, so that computing them would free it. */
static inline bool shg_is_orphan(const shg_storage *storage) {
    return storage->buffer && storage->refs == storage->readers;
}

/* Whether an op may wait on this value. The user may rewrite wrapped memory at any time, so a
 * recipe takes a copy of that, if it is small beside the op's `count` elements. */
bool shg_can_wait_on(const shg_ctx *ctx, const shg_value *value, int64_t count);
/* The elements of `value` that `block`, some view of its own, lists. No reference is taken. */
shg_strided shg_strided_of(shg_value *value, shg_block block);
/* Whether it lists a whole storage in order. */
bool shg_is_dense(const shg_strided *strided);
/* Whether a run can compute this view of a deferred storage along with its reader. */
bool shg_streams(const shg_ctx *ctx, const shg_strided *strided);

/* A value with the strides of `layout`, which `draft` will fill. The draft has its op, its operands
 * and, if it is a sum, `scatter`. Deferred operands that cannot join its run are computed now. */
shg_value *shg_recipe_new(const shg_result *result, const shg_block *layout,
                          const shg_recipe *draft);

/* Moves the first recipe of a list that is not empty to its end, and returns it. */
shg_recipe *shg_rotate_recipes(shg_recipe_list *list);

/* Computes those of the storages that are deferred. */
void shg_compute_storages(shg_ctx *ctx, shg_storage *const *storages, int count);

#endif
