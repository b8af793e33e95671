#include "dist/propagate.h"

static uint64_t bit(int label) {
    return UINT64_C(1) << label;
}

static bool take_sizes(shg_space *space, const shg_term *input) {
    uint64_t own = 0;
    for (int d = 0; d < input->sharding->ndim; d++) {
        int label = input->labels.at[d];
        if (label == SHG_NO_LABEL) continue;
        int64_t size = input->sharding->shape[d], *known = &space->sizes[label];
        if (!(space->labelled & bit(label)) || *known == 1) *known = size;
        if (size != *known && size != 1) return false;
        space->whole |= own & bit(label);
        own |= bit(label);
        space->labelled |= own;
    }
    return true;
}

/* Whether the axis is labelled, and is not broadcast. */
static bool spans_label(const shg_space *space, const shg_term *input, int dim) {
    int label = input->labels.at[dim];
    return label != SHG_NO_LABEL && input->sharding->shape[dim] == space->sizes[label];
}

/* Takes on those splits of an input that do not clash with the ones already taken. */
static void take_splits(shg_world *world, shg_space *space, const shg_term *input) {
    shg_sharding own = *input->sharding;
    unsigned splittable = 0, whole = 0;
    for (int d = 0; d < own.ndim; d++)
        if (spans_label(space, input, d))
            *(space->whole & bit(input->labels.at[d]) ? &whole : &splittable) |= 1U << d;
    for (int d = 0; d < own.ndim; d++)
        if (own.partitions[d] && whole >> d & 1)
            shg_sharding_move_partition(world, &own, d, splittable);
    for (int d = 0; d < own.ndim; d++) {
        if (!own.partitions[d] || !(splittable >> d & 1)) continue;
        const shg_partition **taken = &space->partitions[input->labels.at[d]];
        if (*taken || own.partitions[d]->axes & space->split) continue;
        *taken = own.partitions[d];
        space->split |= own.partitions[d]->axes;
    }
}

static bool precedes(const shg_term *a, const shg_term *b) {
    return a->cost > b->cost || (a->cost == b->cost && a < b);
}

/* The next input that has a say, by falling cost. The first follows a null `after`. */
static const shg_term *next_by_cost(const shg_term *inputs, int count, const shg_term *after) {
    const shg_term *next = NULL;
    for (const shg_term *input = inputs; input < inputs + count; input++)
        if (input->sharding && input->cost >= 0 && (!after || precedes(after, input)) &&
            (!next || precedes(input, next)))
            next = input;
    return next;
}

static void follow(const shg_space *space, const shg_term *input) {
    input->sharding->partial = 0;
    for (int d = 0; d < input->sharding->ndim; d++)
        input->sharding->partitions[d] =
            spans_label(space, input, d) ? space->partitions[input->labels.at[d]] : NULL;
}

bool shg_propagate(shg_world *world, shg_space *space, const shg_term *inputs, int count) {
    for (int i = 0; i < count; i++)
        if (inputs[i].sharding && !take_sizes(space, &inputs[i])) return false;
    if (world->mesh.ranks == 1) return true;
    for (const shg_term *input = NULL; (input = next_by_cost(inputs, count, input));)
        take_splits(world, space, input);
    for (int i = 0; i < count; i++)
        if (inputs[i].sharding) follow(space, &inputs[i]);
    return true;
}

shg_sharding shg_space_result(const shg_space *space, int ndim, shg_labels labels) {
    shg_sharding result = {.ndim = ndim};
    for (int d = 0; d < ndim; d++) {
        int label = labels.at[d];
        result.shape[d] = label == SHG_NO_LABEL ? 1 : space->sizes[label];
        result.partitions[d] = label == SHG_NO_LABEL ? NULL : space->partitions[label];
    }
    result.partial = space->split & ~shg_sharding_sharded(&result);
    return result;
}

shg_labels shg_aligned_labels(int ndim, int widest) {
    shg_labels labels = {{0}};
    for (int d = 0; d < ndim; d++) labels.at[d] = widest - ndim + d;
    return labels;
}
