/* Recipes for products. Of the two factors and the result, two stream through tiles and the third
 * stays in cache: a factor, as a linear layer's weight does, or the result, as its gradient does.
 */
#include <math.h>
#include <stdlib.h>

#include "fusion/recipe.h"

enum { A, B, OUT, TENSORS, LABELS = SHG_MAX_DIMS + 1 };
enum { IN_A = 1 << A, IN_B = 1 << B, IN_OUT = 1 << OUT, IN_ALL = 7 };
enum {
    THIN_MATRIX =
        128, /* one beyond SHG_RESIDENT_MATRIX must be this thin, as attention's keys are */
    WIDEST_ROW = 1 << 14,
    FEWEST_ROWS = 32, /* that stream past one matrix */
    COLUMN_GROUP = 16,
    TRANSPOSED_PENALTY = 4 /* a resident first factor gives the result in column-major order */
};

typedef struct {
    const shg_result *result;
    shg_value *values[2];
    shg_block blocks[TENSORS];
    int64_t sizes[LABELS];
    unsigned present[LABELS]; /* a bit for each tensor that has the label */
    int axis[TENSORS][LABELS];
} contraction;

/* Labels in the order that a recipe nests them. */
typedef struct {
    int count, at[LABELS];
} nest;

static bool read_labels(contraction *c, const shg_product_labels *labels) {
    for (int t = 0; t < TENSORS; t++)
        for (int d = 0; d < c->blocks[t].ndim; d++) {
            int label = labels->of[t][d];
            if (c->blocks[t].shape[d] == 0) return false;
            if (c->blocks[t].shape[d] == 1) continue;
            c->sizes[label] = c->blocks[t].shape[d];
            c->present[label] |= 1U << t;
            c->axis[t][label] = d;
        }
    for (int label = 0; label < LABELS; label++)
        if (__builtin_popcount(c->present[label]) == 1) return false;
    return true;
}

static int64_t stride_of(const contraction *c, int tensor, int label) {
    return c->blocks[tensor].strides[c->axis[tensor][label]];
}

/* Appends the labels that just these tensors have, nested as in `model`. Gives their elements. */
static int64_t append(const contraction *c, nest *n, unsigned tensors, int model) {
    int64_t size = 1;
    for (int label = 0, first = n->count; label < LABELS; label++) {
        if (c->present[label] != tensors) continue;
        int at = n->count++;
        for (; at > first &&
               llabs(stride_of(c, model, n->at[at - 1])) < llabs(stride_of(c, model, label));
             at--)
            n->at[at] = n->at[at - 1];
        n->at[at] = label;
        size *= c->sizes[label];
    }
    return size;
}

static shg_block nested(const contraction *c, int tensor, const nest *n) {
    shg_block block = {.dtype = c->blocks[tensor].dtype, .ndim = n->count};
    for (int i = 0; i < n->count; i++) {
        block.shape[i] = c->sizes[n->at[i]];
        block.strides[i] = stride_of(c, tensor, n->at[i]);
    }
    return block;
}

static shg_strided operand(const contraction *c, int tensor, const nest *n) {
    return shg_strided_of(c->values[tensor], nested(c, tensor, n));
}

/* One way to run the product, and the elements that it must keep in memory. */
typedef struct {
    shg_recipe draft;
    shg_block layout;
    double stored;
} candidate;

static bool suits_cache(const shg_ctx *ctx, int64_t rows, int64_t m, int64_t n) {
    return (rows >= FEWEST_ROWS || shg_worth_fusing(ctx, 1)) && shg_max_i64(m, n) <= WIDEST_ROW &&
           (m * n <= SHG_RESIDENT_MATRIX || shg_min_i64(m, n) <= THIN_MATRIX);
}

/* Transposing an input as it is loaded costs about half as much as storing it. */
static double stored_for(const contraction *c, const shg_strided *input) {
    bool interrupts = input->storage->deferred && !shg_streams(c->result->ctx, input);
    bool transposes = llabs(input->block.strides[input->block.ndim - 1]) > 1;
    return (double)shg_block_count(&input->block) * (interrupts + 0.5 * transposes);
}

/* Adds the labels of `n` to the weight as one axis, if they are evenly spaced. */
static bool add_weight_axis(const contraction *c, int w, const nest *n, shg_block *weight) {
    shg_block axis = operand(c, w, n).block;
    if (axis.ndim > 1 || weight->ndim == SHG_MAX_DIMS) return false;
    weight->shape[weight->ndim] = axis.shape[0];
    weight->strides[weight->ndim++] = axis.strides[0];
    return true;
}

static bool with_resident_factor(const contraction *c, int w, candidate *way) {
    int x = 1 - w;
    nest points = {0}, depth = {0}, columns = {0};
    int64_t k = append(c, &depth, IN_A | IN_B, x);
    /* Stored rows that fill cache lines can be gathered in any order. The result's own is then
     * best, since it puts the axes that later products take as batches, such as heads, outermost.
     */
    bool gathers = !c->values[x]->storage->deferred && k >= COLUMN_GROUP &&
                   stride_of(c, x, depth.at[depth.count - 1]) == 1;
    int lead = gathers ? OUT : x;
    int64_t batches = append(c, &points, IN_ALL, lead);
    shg_strided weight = operand(c, w, &points);
    int64_t rows = append(c, &points, 1U << x | IN_OUT, lead);
    int64_t n = append(c, &columns, 1U << w | IN_OUT, w);
    if (!suits_cache(c->result->ctx, rows, k, n) || !add_weight_axis(c, w, &depth, &weight.block) ||
        !add_weight_axis(c, w, &columns, &weight.block))
        return false;
    nest in = points, out = points;
    append(c, &in, IN_A | IN_B, x);
    append(c, &out, 1U << w | IN_OUT, w);
    way->draft = (shg_recipe){.op = {SHG_FUSED_PRODUCT, .rows = batches * rows, .batches = batches},
                              .operands = {operand(c, x, &in), [SHG_RECIPE_WEIGHT] = weight}};
    way->layout = c->blocks[OUT];
    for (int64_t i = out.count - 1, span = 1; i >= 0; span *= c->sizes[out.at[i--]])
        way->layout.strides[c->axis[OUT][out.at[i]]] = span;
    way->stored = (double)(batches * k * n) + stored_for(c, way->draft.operands);
    if (w == A) way->stored *= TRANSPOSED_PENALTY;
    return true;
}

static bool with_resident_result(const contraction *c, candidate *way) {
    const shg_storage *a = c->values[A]->storage, *b = c->values[B]->storage;
    bool larger = shg_block_count(&c->blocks[B]) > shg_block_count(&c->blocks[A]);
    int lead = !a->deferred == !b->deferred ? larger : b->deferred != NULL;
    nest in[2] = {{0}}, out = {0};
    int64_t batches = append(c, &out, IN_ALL, lead), widths[2];
    in[A] = out;
    int64_t rows = append(c, &in[A], IN_A | IN_B, lead);
    in[B] = in[A];
    for (int t = A; t <= B; t++) widths[t] = append(c, &in[t], 1U << t | IN_OUT, t);
    if (!suits_cache(c->result->ctx, rows, widths[A], widths[B])) return false;

    /* Vectors run along the second factor's rows, so that is the one that wastes fewer lanes, or
     * else the wider. */
    int64_t gain = widths[A] * shg_round_up(widths[B], COLUMN_GROUP) -
                   widths[B] * shg_round_up(widths[A], COLUMN_GROUP);
    int first = gain != 0 ? gain > 0 : widths[A] > widths[B];
    way->draft = (shg_recipe){.op = {SHG_FUSED_OUTER, .rows = batches * rows, .batches = batches}};
    way->stored = (double)(batches * widths[A] * widths[B]);
    for (int i = 0, t = first; i < 2; i++, t = 1 - t) {
        append(c, &out, 1U << t | IN_OUT, t);
        way->draft.operands[i] = operand(c, t, &in[t]);
        way->stored += stored_for(c, &way->draft.operands[i]);
    }
    way->layout = c->blocks[OUT];
    way->draft.scatter = nested(c, OUT, &out);
    return true;
}

shg_value *shg_defer_product(const shg_result *result, shg_value *a, shg_value *b,
                             const shg_product_labels *labels) {
    shg_ctx *ctx = result->ctx;
    if (ctx->fusion.maps_only || !shg_is_real(a->dtype) || !shg_is_real(b->dtype)) return NULL;
    contraction c = {
        .result = result,
        .values = {a, b},
        .blocks = {shg_value_layout(ctx, a), shg_value_layout(ctx, b),
                   shg_sharding_block(result->sharding, &ctx->world.mesh, result->dtype)}};
    int64_t largest = 0;
    for (int t = 0; t < TENSORS; t++) largest = shg_max_i64(largest, shg_block_count(&c.blocks[t]));
    if (!shg_worth_fusing(ctx, largest) || !shg_can_wait_on(ctx, a, largest) ||
        !shg_can_wait_on(ctx, b, largest) || !read_labels(&c, labels))
        return NULL;

    candidate best, way;
    best.stored = INFINITY;
    for (int resident = B, tried = 0; tried < TENSORS; tried++, resident = tried == 1 ? A : OUT) {
        if (labels->b_is_weight && resident != B) continue;
        bool runs = resident == OUT ? with_resident_result(&c, &way)
                                    : with_resident_factor(&c, resident, &way);
        if (runs && way.stored < best.stored) best = way;
    }
    return isinf(best.stored) ? NULL : shg_recipe_new(result, &best.layout, &best.draft);
}
