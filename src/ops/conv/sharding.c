/* The convolution's sharding rule. The input keeps its batch and grid splits, and the mesh axes
 * that remain split channels as the weight or the input already does. */
#include "ops/conv/conv.h"

/* Whether `partition` splits over just these mesh axes, between runs of `granule`. */
static bool suits(const shg_partition *partition, shg_axes axes, int64_t granule) {
    if (!partition || partition->axes != axes || granule == 0) return false;
    for (int part = 0; part < partition->parts; part++)
        if (partition->offsets[part] % granule != 0) return false;
    return true;
}

/* A partition of `count` runs over those of the partitions' mesh axes that are not taken. Runs have
 * `a_run` elements in partition `a`, which is preferred, and `b_run` in `b`. */
static const shg_partition *choose(shg_world *world, shg_axes taken, int64_t count,
                                   const shg_partition *a, int64_t a_run, const shg_partition *b,
                                   int64_t b_run) {
    shg_axes axes = (shg_partition_axes(a) | shg_partition_axes(b)) & ~taken;
    if (suits(a, axes, a_run)) return shg_partition_scaled(world, a, 1, a_run);
    if (suits(b, axes, b_run)) return shg_partition_scaled(world, b, 1, b_run);
    return shg_partition_even(world, axes, count, 1);
}

typedef struct {
    const shg_partition *partition;
    shg_slide slide;
    int64_t size;
} spreading;

/* Each y is given the `stride` cells in the middle of what it reads. */
static int64_t spread_offset(const spreading *s, int part) {
    int64_t cells = s->partition->offsets[part];
    if (cells == 0 && part < s->partition->parts) return 0;
    if (cells == s->partition->offsets[s->partition->parts]) return s->size;
    int64_t margin = shg_floor_div(s->slide.extent - s->slide.stride + 1, 2);
    return shg_min_i64(shg_max_i64(cells * s->slide.stride - s->slide.pad + margin, 0), s->size);
}

static int64_t spread_size(int part, const void *arg) {
    return spread_offset(arg, part + 1) - spread_offset(arg, part);
}

/* The counterpart of shg_slide_partition(): x's partition, from y's. */
static const shg_partition *spread_partition(shg_world *world, const shg_partition *partition,
                                             int64_t cells, shg_slide slide, int64_t size) {
    if (!partition || cells == size) return partition;
    return shg_partition_by(world, partition->axes, spread_size,
                            &(spreading){partition, slide, size});
}

shg_stencil shg_conv_stencil(const shg_conv_plan *plan) {
    shg_stencil stencil = {.reads = shg_slide_reads, .arg = plan->slides};
    for (int d = 2; d < plan->source.ndim; d++) {
        stencil.dims |= 1U << d;
        stencil.edges[d] = plan->edges[d - 2];
    }
    return stencil;
}

void shg_conv_place(shg_world *world, shg_conv_plan *plan, const shg_sharding *input,
                    const shg_sharding *weight, bool transposed) {
    shg_sharding *x = &plan->source, *y = &plan->shardings[SHG_CONV_Y],
                 *w = &plan->shardings[SHG_CONV_W];
    shg_sharding *in = transposed ? y : x, *out = transposed ? x : y;
    in->partitions[0] = out->partitions[0] = input->partitions[0];
    for (int d = 2; d < in->ndim; d++) {
        in->partitions[d] = input->partitions[d];
        out->partitions[d] = (transposed ? spread_partition : shg_slide_partition)(
            world, in->partitions[d], in->shape[d], plan->slides[d], out->shape[d]);
    }
    shg_axes taken = shg_sharding_sharded(in);
    if (plan->groups == 1) {
        int from = transposed ? 0 : 1, to = 1 - from;
        out->partitions[1] = w->partitions[to] =
            choose(world, taken, w->shape[to], weight->partitions[to], 1, NULL, 1);
        taken |= shg_partition_axes(w->partitions[to]);
        in->partitions[1] = w->partitions[from] = choose(
            world, taken, w->shape[from], input->partitions[1], 1, weight->partitions[from], 1);
    } else {
        const shg_partition *groups =
            choose(world, taken, plan->groups, input->partitions[1], in->shape[1] / plan->groups,
                   weight->partitions[0], w->shape[0] / plan->groups);
        x->partitions[1] = shg_partition_scaled(world, groups, x->shape[1] / plan->groups, 1);
        y->partitions[1] = w->partitions[0] =
            shg_partition_scaled(world, groups, y->shape[1] / plan->groups, 1);
    }
    shg_stencil stencil = shg_conv_stencil(plan);
    plan->shardings[SHG_CONV_X] = shg_receptive_sharding(world, &stencil, x, y);
}

shg_axes shg_conv_partial(const shg_conv_plan *plan, shg_conv_pass pass) {
    shg_axes split = 0;
    for (int i = 0; i < SHG_LENGTH(plan->shardings); i++)
        split |= shg_sharding_sharded(&plan->shardings[i]);
    return split & ~shg_sharding_sharded(&plan->shardings[pass]);
}
