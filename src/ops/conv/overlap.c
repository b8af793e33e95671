/* Computes a convolution's interior while its halos travel.
 *
 * The boundary of the forward pass's result is what reads other ranks' cells, so it comes last. The
 * boundary of the backward-data pass's is what other ranks are sent, so it comes first. */
#include "dist/transport.h"
#include "ops/conv/conv.h"

enum {
    SLICES = 4, /* of the interior; MPI moves its messages along between them */
    GRAIN = 4   /* cells, so that a slice wastes none of the kernel's blocks */
};

typedef struct {
    shg_span at[2 + SHG_CONV_AXES]; /* by tensor axis; only the grid's are used */
} box;

typedef struct {
    shg_world *world;
    const shg_block *blocks;
    const shg_conv_params *params;
    box whole, interior;
    int sliced;   /* the axis that the interior is sliced on */
    int64_t done; /* where its next slice starts */
} work;

bool shg_conv_should_overlap(const shg_world *world, const shg_conv_plan *plan) {
    bool between_hosts = world->device->host_ranks < world->mesh.ranks, grid_is_split = false;
    for (int d = 2; d < plan->source.ndim; d++) grid_is_split |= plan->source.partitions[d] != NULL;
    shg_stencil stencil = shg_conv_stencil(plan);
    return between_hosts && grid_is_split && world->device->backend->host_memory &&
           !shg_reads_own_block(&stencil, &plan->source, &plan->shardings[SHG_CONV_Y]);
}

static void compute(const work *w, const box *part) {
    shg_block blocks[SHG_CONV_BLOCKS];
    memcpy(blocks, w->blocks, sizeof blocks);
    shg_conv_params params = *w->params;
    for (int d = 2; d < blocks[0].ndim; d++) {
        int64_t first = part->at[d].first, count = part->at[d].end - first;
        if (count == 0) return;
        for (int i = 0; i < 2 && blocks[i].ndim > 0; i++)
            shg_block_narrow(&blocks[i], d, first, count, 1);
        params.pad[d - 2] +=
            params.pass == SHG_CONV_BACKWARD_DATA ? first : -first * params.stride[d - 2];
    }
    shg_world_launch(w->world, &shg_kernel_conv, blocks, SHG_CONV_BLOCKS, &params);
}

static void compute_boundary(const work *w) {
    box rest = w->whole;
    for (int d = 2; d < w->blocks[0].ndim; d++) {
        box low = rest, high = rest;
        low.at[d].end = w->interior.at[d].first;
        high.at[d].first = w->interior.at[d].end;
        compute(w, &low);
        compute(w, &high);
        rest.at[d] = w->interior.at[d];
    }
}

static bool compute_slice(void *arg) {
    work *w = arg;
    box slice = w->interior;
    shg_span *span = &slice.at[w->sliced], all = *span;
    int64_t thickness = shg_round_up(shg_ceil_div(all.end - all.first, SLICES), GRAIN);
    *span = (shg_span){w->done, shg_min_i64(w->done + thickness, all.end)};
    w->done = span->end;
    compute(w, &slice);
    return w->done < all.end;
}

/* The range of the result's axis `d` that involves no other rank. */
static shg_span interior_span(const work *w, const shg_conv_plan *plan, int d, const shg_block *x,
                              const shg_block *receptive) {
    const shg_sharding *y_sharding = &plan->shardings[SHG_CONV_Y];
    shg_block y = shg_sharding_block(y_sharding, &w->world->mesh, plan->dtype);
    shg_slide slide = plan->slides[d];
    int64_t pad = w->params->pad[d - 2], size = w->blocks[0].shape[d];
    int64_t receptive_start = y.offset[d] * slide.stride - slide.pad + pad;
    shg_span own = {x->offset[d] - receptive_start, x->offset[d] + x->shape[d] - receptive_start};
    shg_span span = own;
    if (w->params->pass == SHG_CONV_FORWARD) {
        span.first = own.first <= 0 ? 0 : -shg_floor_div(-(own.first + pad), slide.stride);
        span.end = own.end >= receptive->shape[d]
                       ? size
                       : shg_floor_div(own.end + pad - slide.extent, slide.stride) + 1;
    }
    span.first = shg_min_i64(shg_round_up(shg_max_i64(span.first, 0), GRAIN), size);
    span.end = span.end >= size ? size : shg_max_i64(span.end / GRAIN * GRAIN, span.first);
    return span;
}

void shg_conv_overlap(shg_world *world, const shg_conv_plan *plan, const shg_conv_params *params,
                      const shg_block *blocks, const shg_block *x) {
    bool folds = params->pass == SHG_CONV_BACKWARD_DATA;
    const shg_block *receptive = &blocks[folds ? 0 : 2];
    work w = {.world = world, .blocks = blocks, .params = params};
    for (int d = x->ndim - 1; d >= 2; d--) {
        w.whole.at[d] = w.interior.at[d] = (shg_span){0, blocks[0].shape[d]};
        if (!plan->source.partitions[d]) continue;
        w.interior.at[d] = interior_span(&w, plan, d, x, receptive);
        w.sliced = d;
        w.done = w.interior.at[d].first;
    }
    shg_sharding source = plan->source, laid_out = plan->shardings[SHG_CONV_X];
    if (folds) source.partial = laid_out.partial = shg_conv_partial(plan, SHG_CONV_BACKWARD_DATA);
    shg_stencil stencil = shg_conv_stencil(plan);
    shg_index_map map = shg_receptive_map(world, &stencil, &source, &plan->shardings[SHG_CONV_Y]);
    shg_exchange exchange = {.from = folds ? &laid_out : &source,
                             .to = folds ? &source : &laid_out,
                             .map = &map,
                             .adjoint = folds,
                             .overlap = &(shg_overlap){compute_slice, &w}};
    if (folds) compute_boundary(&w);
    shg_run_exchange(world, &exchange, folds ? x : receptive, folds ? receptive : x);
    if (!folds) compute_boundary(&w);
    shg_map_free(&map);
}
