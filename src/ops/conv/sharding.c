/* The convolution's sharding rule. The input keeps its batch and grid splits, and the mesh axes
 * that remain split channels as the weight or the input already does. */
#include "ops/conv/conv.h"

/* Whether `cut` splits over just these mesh axes, between runs of `granule`. */
static bool suits(const shg_cut *cut, shg_axes axes, int64_t granule) {
    if (!cut || cut->axes != axes || granule == 0) return false;
    for (int part = 0; part < cut->parts; part++)
        if (cut->offsets[part] % granule != 0) return false;
    return true;
}

/* A cut of `count` runs over those of the cuts' mesh axes that are not taken. Runs have `a_run`
 * elements in cut `a`, which is preferred, and `b_run` in `b`. */
static const shg_cut *choose(shg_world *world, shg_axes taken, int64_t count, const shg_cut *a,
                             int64_t a_run, const shg_cut *b, int64_t b_run) {
    shg_axes axes = (shg_cut_axes(a) | shg_cut_axes(b)) & ~taken;
    if (suits(a, axes, a_run)) return shg_cut_scaled(world, a, 1, a_run);
    if (suits(b, axes, b_run)) return shg_cut_scaled(world, b, 1, b_run);
    return shg_cut_even(world, axes, count, 1);
}

typedef struct {
    const shg_cut *cut;
    shg_slide slide;
    int64_t size;
} spreading;

/* Each y is given the `stride` cells in the middle of its window. */
static int64_t spread_offset(const spreading *s, int part) {
    int64_t cells = s->cut->offsets[part];
    if (cells == 0 && part < s->cut->parts) return 0;
    if (cells == s->cut->offsets[s->cut->parts]) return s->size;
    int64_t margin = shg_floor_div(s->slide.extent - s->slide.stride + 1, 2);
    return shg_min_i64(shg_max_i64(cells * s->slide.stride - s->slide.pad + margin, 0), s->size);
}

static int64_t spread_size(int part, const void *arg) {
    return spread_offset(arg, part + 1) - spread_offset(arg, part);
}

/* The counterpart of shg_slide_cut(): x's cut, from y's. */
static const shg_cut *spread_cut(shg_world *world, const shg_cut *cut, int64_t cells,
                                 shg_slide slide, int64_t size) {
    if (!cut || cells == size) return cut;
    return shg_cut_by(world, cut->axes, spread_size, &(spreading){cut, slide, size});
}

shg_windows shg_conv_windows(const shg_conv_plan *plan) {
    shg_windows windows = {.reads = shg_slide_reads, .arg = plan->slides};
    for (int d = 2; d < plan->source.ndim; d++) {
        windows.dims |= 1U << d;
        windows.edges[d] = plan->edges[d - 2];
    }
    return windows;
}

void shg_conv_place(shg_world *world, shg_conv_plan *plan, const shg_dist *input,
                    const shg_dist *weight, bool transposed) {
    shg_dist *x = &plan->source, *y = &plan->dists[SHG_CONV_Y], *w = &plan->dists[SHG_CONV_W];
    shg_dist *in = transposed ? y : x, *out = transposed ? x : y;
    in->cuts[0] = out->cuts[0] = input->cuts[0];
    for (int d = 2; d < in->ndim; d++) {
        in->cuts[d] = input->cuts[d];
        out->cuts[d] = (transposed ? spread_cut : shg_slide_cut)(world, in->cuts[d], in->shape[d],
                                                                 plan->slides[d], out->shape[d]);
    }
    shg_axes taken = shg_dist_sharded(in);
    if (plan->groups == 1) {
        int from = transposed ? 0 : 1, to = 1 - from;
        out->cuts[1] = w->cuts[to] =
            choose(world, taken, w->shape[to], weight->cuts[to], 1, NULL, 1);
        taken |= shg_cut_axes(w->cuts[to]);
        in->cuts[1] = w->cuts[from] =
            choose(world, taken, w->shape[from], input->cuts[1], 1, weight->cuts[from], 1);
    } else {
        const shg_cut *groups =
            choose(world, taken, plan->groups, input->cuts[1], in->shape[1] / plan->groups,
                   weight->cuts[0], w->shape[0] / plan->groups);
        x->cuts[1] = shg_cut_scaled(world, groups, x->shape[1] / plan->groups, 1);
        y->cuts[1] = w->cuts[0] = shg_cut_scaled(world, groups, y->shape[1] / plan->groups, 1);
    }
    shg_windows windows = shg_conv_windows(plan);
    plan->dists[SHG_CONV_X] = shg_windows_dist(world, &windows, x, y);
}

shg_axes shg_conv_partial(const shg_conv_plan *plan, shg_conv_form form) {
    shg_axes split = 0;
    for (int i = 0; i < SHG_LENGTH(plan->dists); i++) split |= shg_dist_sharded(&plan->dists[i]);
    return split & ~shg_dist_sharded(&plan->dists[form]);
}
