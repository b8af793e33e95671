/* The one sharding rule. Each axis of each operand has a label, as in einsum. Axes with one label
 * have one size and are split alike, and a result that lacks a split label is a partial sum.
 *
 *     shg_term terms[] = {shg_term_of(&call->in[0], (shg_labels){{I, K}}),
 *                         shg_term_of(&call->in[1], (shg_labels){{K, J}})};
 *     shg_space space = {0};
 *     if (!shg_propagate(call->world, &space, terms, 2)) return shg_refuse(call, "...");
 *     call->out[0].sharding = shg_space_result(&space, 2, (shg_labels){{I, J}});
 */
#ifndef SHG_DIST_PROPAGATE_H
#define SHG_DIST_PROPAGATE_H

#include "dist/sharding.h"

/* Labels count from 0. An input's axis with none is not split, and a result's has size 1. */
enum { SHG_MAX_LABELS = 64, SHG_NO_LABEL = -1 };

typedef struct {
    int at[SHG_MAX_DIMS];
} shg_labels;

/* One input. An axis of size 1 broadcasts against its label's other axes, and is then not split. */
typedef struct {
    shg_sharding *sharding; /* null if it is absent */
    shg_labels labels;
    /* What it costs to move. Where splits clash, the costliest input keeps its own, and the
     * earliest among equals. With a negative cost, an input only follows the others. */
    int64_t cost;
} shg_term;

/* The op's iteration space, with an axis for each label. Start it zeroed, but for `whole`. */
typedef struct {
    /* A bit for each label that must not be split. An input that splits one hands those ranks to
     * its longest other axis. A label that one input has twice is added. */
    uint64_t whole;
    uint64_t labelled;             /* a bit for each label that an input has */
    shg_axes split;                /* the mesh axes that split some label */
    int64_t sizes[SHG_MAX_LABELS]; /* the caller sets those of labels that only results have */
    const shg_partition *partitions[SHG_MAX_LABELS];
} shg_space;

/* Sizes and splits the space, and rewrites each input's sharding to follow it, with no partial sum.
 * If a label has two sizes other than 1, it returns false and rewrites nothing. */
bool shg_propagate(shg_world *world, shg_space *space, const shg_term *inputs, int count);
/* The sharding of a result. It is partial along the mesh axes that split the labels it lacks. */
shg_sharding shg_space_result(const shg_space *space, int ndim, shg_labels labels);

/* Labels for operands that line up from their last axes, as in NumPy's broadcasting: those of one
 * with `ndim` axes, where the widest has `widest` and is labelled 0, 1, ... */
shg_labels shg_aligned_labels(int ndim, int widest);

#endif
