/* Recipes for the ops that keep their operand's axes: maps, casts, sums, norms and softmax. */
#include <stdlib.h>

#include "fusion/recipe.h"

enum {
    LONGEST_GATHER = 512, /* a longer row with far-apart elements would thrash the cache */
    WIDEST_ROW = 1 << 14,
    FEWEST_ROWS = 16
};

/* The axes of a block in the order that a recipe walks them, outermost first. */
typedef struct {
    int ndim, axes[SHG_MAX_DIMS];
} axis_order;

static axis_order order_of(const shg_block *block) {
    axis_order order = {.ndim = block->ndim};
    shg_block_sort_axes(block, order.axes);
    return order;
}

static axis_order with_inner(axis_order order, int dim) {
    axis_order moved = {0};
    for (int i = 0; i < order.ndim; i++)
        if (order.axes[i] != dim) moved.axes[moved.ndim++] = order.axes[i];
    moved.axes[moved.ndim++] = dim;
    return moved;
}

static shg_block in_order(const shg_block *block, const axis_order *order) {
    shg_block ordered = *block;
    for (int i = 0; i < order->ndim; i++) {
        ordered.shape[i] = block->shape[order->axes[i]];
        ordered.strides[i] = block->strides[order->axes[i]];
    }
    return ordered;
}

static void set_strides(shg_block *block, const axis_order *order) {
    int64_t span = 1;
    for (int i = order->ndim - 1; i >= 0; i--) {
        block->strides[order->axes[i]] = span;
        span *= block->shape[order->axes[i]];
    }
}

static shg_block result_block(const shg_result *result) {
    return shg_sharding_block(result->sharding, &result->ctx->world.mesh, result->dtype);
}

static bool is_broadcast(const shg_block *block) {
    for (int d = 0; d < block->ndim; d++)
        if (block->strides[d] == 0 && block->shape[d] > 1) return true;
    return false;
}

static int64_t innermost_size(const shg_block *block) {
    axis_order order = order_of(block);
    for (int i = order.ndim - 1; i >= 0; i--)
        if (block->shape[order.axes[i]] > 1) return block->shape[order.axes[i]];
    return 1;
}

/* The inputs of an op that reads them all at one index, broadcast to its result's shape. */
typedef struct {
    int count;
    shg_value *const *values;
    shg_block blocks[SHG_FUSED_INPUTS];
} aligned;

static bool align(aligned *in, const shg_ctx *ctx, const shg_block *shape) {
    int64_t count = shg_block_count(shape);
    bool wanted = shg_worth_fusing(ctx, count);
    for (int i = 0; i < in->count; i++) wanted |= in->values[i]->storage->deferred != NULL;
    if (!wanted || count == 0) return false;
    for (int i = 0; i < in->count; i++) {
        if (!shg_can_wait_on(ctx, in->values[i], count)) return false;
        shg_block own = shg_value_layout(ctx, in->values[i]);
        in->blocks[i] = shg_block_broadcast(&own, shape);
    }
    return true;
}

/* Takes the order of a deferred input, so that it can stream. If all are stored, takes the order
 * with the shortest rows, into which the others are cheapest to transpose. */
static axis_order choose_order(const aligned *in, const shg_block *shape) {
    const shg_block *model = shape;
    int64_t best = INT64_MAX;
    for (int i = 0; i < in->count; i++) {
        if (is_broadcast(&in->blocks[i])) continue;
        int64_t rank = in->values[i]->storage->deferred ? 0 : innermost_size(&in->blocks[i]);
        if (rank < best) model = &in->blocks[i];
        best = shg_min_i64(best, rank);
    }
    return order_of(model);
}

static bool set_inputs(shg_recipe *draft, const aligned *in, const axis_order *order) {
    for (int i = 0; i < in->count; i++) {
        draft->operands[i] = shg_strided_of(in->values[i], in_order(&in->blocks[i], order));
        const shg_block *block = &draft->operands[i].block;
        int last = block->ndim - 1;
        if (last > 0 && llabs(block->strides[last]) > 2 && block->shape[last] > LONGEST_GATHER)
            return false;
    }
    return true;
}

/* Rewrites product + bias as one product with a bias, unless something else reads the product. */
static void absorb_bias(shg_recipe *draft) {
    for (int i = 0; i < 2; i++) {
        const shg_strided *term = &draft->operands[i];
        const shg_recipe *product = shg_is_dense(term) ? shg_recipe_of(term->storage) : NULL;
        if (!product || product->op.code != SHG_FUSED_PRODUCT || term->storage->readers > 0 ||
            product->deferred.expected > 0 || product->operands[SHG_RECIPE_BIAS].storage)
            continue;
        shg_strided bias = draft->operands[1 - i];
        const shg_block *row = &bias.block;
        if (row->ndim > 2 || row->strides[0] != 0 || row->shape[0] != product->op.rows) continue;
        bias.block.shape[0] = 1;
        draft->op = product->op;
        memcpy(draft->operands, product->operands, sizeof draft->operands);
        draft->operands[SHG_RECIPE_BIAS] = bias;
        draft->name = product->name;
        return;
    }
}

static shg_value *defer_elementwise(shg_result result, aligned *in, shg_fused_op op) {
    shg_block layout = result_block(&result);
    if (!align(in, result.ctx, &layout)) return NULL;
    axis_order order = choose_order(in, &layout);
    shg_recipe draft = {.op = op, .name = result.name};
    draft.op.rows = shg_block_count(&layout);
    if (!set_inputs(&draft, in, &order)) return NULL;
    if (op.code == SHG_FUSED_MAP && op.map.fn == SHG_MAP_ADD) absorb_bias(&draft);
    result.name = draft.name;
    set_strides(&layout, &order);
    return shg_recipe_new(&result, &layout, &draft);
}

shg_value *shg_defer_map(const shg_result *result, shg_value *const *inputs,
                         const shg_map_params *params) {
    if (result->ctx->fusion.maps_only &&
        (!shg_is_float(result->dtype) || shg_map_needs_double(params)))
        return NULL;
    aligned in;
    in.count = shg_map_arity(params->fn);
    in.values = inputs;
    return defer_elementwise(*result, &in, (shg_fused_op){SHG_FUSED_MAP, .map = *params});
}

shg_value *shg_defer_cast(const shg_result *result, shg_value *x) {
    aligned in = {.count = 1, .values = &x};
    if (result->ctx->fusion.maps_only) return NULL;
    return defer_elementwise(*result, &in, (shg_fused_op){.code = SHG_FUSED_CAST});
}

shg_value *shg_defer_copy(const shg_result *result, shg_value *x, shg_order order) {
    shg_block layout = result_block(result);
    aligned in = {.count = 1, .values = &x};
    if (result->ctx->fusion.maps_only || !align(&in, result->ctx, &layout)) return NULL;
    shg_recipe draft = {.op = {SHG_FUSED_CAST, .rows = shg_block_count(&layout)}};
    bool gapless = shg_block_set_order(&layout, order) == draft.op.rows;
    axis_order axes = order_of(&layout);
    return gapless && set_inputs(&draft, &in, &axes) ? shg_recipe_new(result, &layout, &draft)
                                                     : NULL;
}

shg_value *shg_defer_rows(const shg_result *result, shg_fused_code code, int dim, shg_value *x,
                          shg_value *y, double eps) {
    shg_block layout = result_block(result);
    aligned in = {.count = y ? 2 : 1, .values = (shg_value *[]){x, y}};
    if (result->ctx->fusion.maps_only || !align(&in, result->ctx, &layout)) return NULL;
    int64_t width = layout.shape[dim];
    axis_order order = with_inner(choose_order(&in, &layout), dim);
    shg_recipe draft = {.op = {code, .rows = shg_block_count(&layout) / width, .map.a = eps}};
    if (width > WIDEST_ROW || !set_inputs(&draft, &in, &order)) return NULL;
    set_strides(&layout, &order);
    return shg_recipe_new(result, &layout, &draft);
}

/* x must lie in memory as (batches, summed axes, columns), each a range of its axes. */
shg_value *shg_defer_sum(const shg_result *result, shg_value *x, double scale) {
    shg_ctx *ctx = result->ctx;
    /* The sum of a stored value gains only by sharing a pass, as a bias's gradient does. */
    if (ctx->fusion.maps_only || !shg_is_float(result->dtype) ||
        !(x->storage->deferred || ctx->tape.backward_of))
        return NULL;
    shg_block shape = shg_value_layout(ctx, x), layout = result_block(result);
    aligned in = {.count = 1, .values = &x};
    if (!align(&in, ctx, &shape) || is_broadcast(&shape)) return NULL;
    axis_order order = order_of(&shape), kept = {0};
    int64_t sizes[3] = {1, 1, 1};
    int skipped = shape.ndim - layout.ndim;
    for (int i = 0, range = 0; i < order.ndim; i++) {
        int d = order.axes[i];
        bool summed = d < skipped || layout.shape[d - skipped] == 1;
        if (d >= skipped) kept.axes[kept.ndim++] = d - skipped;
        if (shape.shape[d] == 1) continue;
        if (summed && range == 2) return NULL;
        if (summed != (range == 1)) range++;
        sizes[range] *= shape.shape[d];
    }
    bool by_rows = sizes[2] == 1 && sizes[0] >= FEWEST_ROWS && sizes[1] <= WIDEST_ROW &&
                   shg_is_real(result->dtype);
    shg_recipe draft = {.op = {by_rows ? SHG_FUSED_ROW_SUM : SHG_FUSED_SUM,
                               .rows = sizes[0] * (by_rows ? 1 : sizes[1]), .batches = sizes[0],
                               .map.a = scale}};
    bool few_terms = sizes[1] < FEWEST_ROWS && sizes[0] * sizes[2] > FEWEST_ROWS;
    if ((!by_rows && (few_terms || sizes[2] > WIDEST_ROW)) || !set_inputs(&draft, &in, &order))
        return NULL;
    set_strides(&layout, &kept);
    draft.scatter = shg_dense_block(NULL, layout.dtype, 1, (int64_t[]){sizes[0] * sizes[2]});
    return shg_recipe_new(result, &layout, &draft);
}
