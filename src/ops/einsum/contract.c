#include "ops/einsum/contract.h"

#include "ops/elementwise/map.h"

typedef struct {
    shg_dims labels[SHG_FACTORS];
    int64_t real; /* of two complex operands, give the real part of left times conj(right) */
} contraction;

static shg_tensor contract(shg_tensor left, shg_tensor right, contraction c);

static shg_labels labels_of(const shg_dims *dims) {
    shg_labels labels = {{0}};
    for (int d = 0; d < dims->count; d++) labels.at[d] = (int)dims->at[d];
    return labels;
}

static bool contract_rule(shg_call *call) {
    const contraction *c = call->attrs;
    shg_term terms[] = {shg_term_of(&call->in[0], labels_of(&c->labels[SHG_LEFT])),
                        shg_term_of(&call->in[1], labels_of(&c->labels[SHG_RIGHT]))};
    shg_space space = {0};
    if (!shg_propagate(call->world, &space, terms, SHG_LENGTH(terms))) return false;
    const shg_dims *result = &c->labels[SHG_PRODUCT];
    call->out[0].sharding = shg_space_result(&space, (int)result->count, labels_of(result));

    shg_dtype dtype = shg_float_dtype(shg_promote(call->in[0].dtype, call->in[1].dtype));
    call->out[0].dtype = c->real ? shg_real_dtype(dtype) : dtype;
    for (shg_spec *in = call->in; in < call->in + 2; in++) {
        in->dtype = shg_is_complex(in->dtype) ? dtype : shg_real_dtype(dtype);
        in->order = SHG_ORDER_ANY;
    }
    call->saves =
        (call->tracked & 1 ? SHG_SAVE_INPUT(1) : 0) | (call->tracked & 2 ? SHG_SAVE_INPUT(0) : 0);
    return true;
}

static void contract_forward(shg_call *call) {
    shg_contract_blocks(call->world, call->blocks, ((const contraction *)call->attrs)->labels);
}

/* Fusion takes products of real tensors, with their labels numbered from 0. */
static void contract_defer(const shg_call *call, shg_value *const *in, shg_value **out) {
    const shg_dims *given = ((const contraction *)call->attrs)->labels;
    const shg_dims *sources[] = {&given[SHG_LEFT], &given[SHG_RIGHT], &given[SHG_PRODUCT]};
    uint64_t all = shg_label_set(sources[0]) | shg_label_set(sources[1]);
    if (!shg_is_real(call->in[0].dtype) || !shg_is_real(call->in[1].dtype) ||
        __builtin_popcountll(all) > SHG_MAX_DIMS + 1)
        return;
    shg_product_labels labels = {0};
    for (int i = 0; i < SHG_FACTORS; i++)
        for (int d = 0; d < sources[i]->count; d++)
            labels.of[i][d] = __builtin_popcountll(all & ((UINT64_C(1) << sources[i]->at[d]) - 1));
    shg_result result = shg_result_of(call, 0);
    out[0] = shg_defer_product(&result, in[0], in[1], &labels);
}

/* With one real operand among the three, the other two act as pairs of reals and need no conj. */
static void contract_vjp(shg_vjp *back) {
    const contraction *c = back->attrs;
    shg_tensor g = shg_reduce_partial(back->gy[0]);
    for (int i = 0; i < 2; i++) {
        if (!back->needs[i]) continue;
        bool real = !shg_is_complex(back->in[i].dtype),
             complex_g = shg_is_complex(back->out->dtype);
        shg_tensor other = !real && complex_g ? shg_conjugated(back->x[1 - i]) : back->x[1 - i];
        back->gx[i] = contract(g, other,
                               (contraction){{c->labels[SHG_LEFT + i], c->labels[SHG_PRODUCT],
                                              c->labels[SHG_RIGHT - i]},
                                             real && complex_g});
    }
}

shg_tensor shg_arrange(const shg_labelled *x, const shg_dims *labels) {
    shg_dims order = {0};
    bool permuted = false;
    for (int d = 0; d < labels->count; d++) {
        int axis = shg_label_axis(&x->labels, labels->at[d]);
        permuted |= axis >= 0 && axis != order.count;
        if (axis >= 0) order.at[order.count++] = axis;
    }
    shg_tensor y = permuted ? shg_permute(x->tensor, order) : x->tensor;
    for (int d = 0; d < labels->count; d++)
        if (shg_label_axis(&x->labels, labels->at[d]) < 0) y = shg_unsqueeze(y, d);
    return y;
}

/* How the labels of a product that have one role lie. Axes of size 1 do not count. */
typedef struct {
    int64_t size, longest_run;
} role_span;

/* The order of the product's axes in memory. It is the one asked for, if a matrix product can write
 * that well. The role `inner`, unless it is 0, must come last. */
static shg_dims storage_order(const contraction *c, const shg_dims *shapes, int inner) {
    const shg_dims *wanted = &c->labels[SHG_PRODUCT];
    role_span spans[SHG_ROLE_BATCH + 1] = {{0}};
    int last = 0, runs = 0;
    for (int64_t d = 0, run = 1; d < wanted->count; d++) {
        int role = shg_label_role(c->labels, wanted->at[d]);
        int owner = role == SHG_ROLE_COLUMNS ? SHG_RIGHT : SHG_LEFT;
        int64_t size = shapes[owner].at[shg_label_axis(&c->labels[owner], wanted->at[d])];
        if (size <= 1) continue;
        runs += role != last;
        run = shg_min_i64(SHG_LONG_SIDE, (role == last ? run : 1) * size);
        spans[role].size = shg_min_i64(SHG_LONG_SIDE, shg_max_i64(spans[role].size, 1) * size);
        spans[role].longest_run = shg_max_i64(spans[role].longest_run, run);
        last = role;
    }
    const role_span *rows = &spans[SHG_ROLE_ROWS], *columns = &spans[SHG_ROLE_COLUMNS];
    if (!inner || !spans[inner].size) inner = last == SHG_ROLE_ROWS ? last : SHG_ROLE_COLUMNS;
    if (last == inner && runs + 2 <= SHG_MAX_DIMS && rows->longest_run == rows->size &&
        columns->longest_run == columns->size)
        return *wanted;

    const int roles[] = {SHG_ROLE_BATCH, SHG_ROLE_ROWS + SHG_ROLE_COLUMNS - inner, inner};
    shg_dims order = {0};
    for (int r = 0; r < SHG_LENGTH(roles); r++)
        for (int d = 0; d < wanted->count; d++)
            if (shg_label_role(c->labels, wanted->at[d]) == roles[r])
                order.at[order.count++] = wanted->at[d];
    return order;
}

static shg_tensor contract(shg_tensor left, shg_tensor right, contraction c) {
    static const shg_op op = {"einsum", contract_rule, contract_forward, .vjp = contract_vjp,
                              .defer = contract_defer};
    const shg_dims wanted = c.labels[SHG_PRODUCT],
                   shapes[SHG_FACTORS] = {{0}, shg_shape(left), shg_shape(right)};
    bool complex_left = shg_is_complex(shg_dtype_of(left));
    int inner = complex_left == shg_is_complex(shg_dtype_of(right)) ? 0
                : complex_left                                      ? SHG_ROLE_ROWS
                                                                    : SHG_ROLE_COLUMNS;
    c.labels[SHG_PRODUCT] = storage_order(&c, shapes, inner);
    for (shg_dims *labels = c.labels; labels < c.labels + SHG_FACTORS; labels++)
        for (int64_t d = labels->count; d < SHG_MAX_DIMS; d++) labels->at[d] = 0;
    shg_labelled product = {shg_apply(&op, (shg_tensor[]){left, right}, 2, SHG_ATTRS(c)),
                            c.labels[SHG_PRODUCT]};
    return shg_arrange(&product, &wanted);
}

/* The product of the sizes of those axes that have these labels. */
static int64_t size_of(const shg_labelled *x, uint64_t labels) {
    int64_t size = 1;
    for (int d = 0; d < x->labels.count; d++)
        if (labels >> x->labels.at[d] & 1) size *= shg_size(x->tensor, d);
    return size;
}

/* Whether it is a tiny matrix product at each point of a grid, with the grid's axes last. */
static bool is_pointwise(const shg_labelled *a, const shg_labelled *b, const shg_dims *result) {
    enum { TINY = 4 };
    uint64_t left = shg_label_set(&a->labels), right = shg_label_set(&b->labels);
    return result->count > 0 && (left & right) >> result->at[result->count - 1] & 1 &&
           __builtin_popcountll(left | right) <= SHG_MAX_DIMS && size_of(a, ~right) <= TINY &&
           size_of(b, ~left) <= TINY && size_of(a, ~shg_label_set(result)) <= TINY;
}

/* Where the matrices would be too thin or small to pay, it multiplies elementwise and sums. */
shg_tensor shg_contract(const shg_labelled *a, const shg_labelled *b, const shg_dims *result) {
    if (shg_failed(a->tensor.ctx)) return shg_poison(a->tensor.ctx);
    uint64_t left = shg_label_set(&a->labels), right = shg_label_set(&b->labels);
    uint64_t summed = left & right & ~shg_label_set(result);
    if (summed && left != right && !is_pointwise(a, b, result))
        return contract(a->tensor, b->tensor,
                        (contraction){{*result, a->labels, b->labels}, false});

    shg_dims all = *result, summed_dims = {0};
    for (int d = 0; d < a->labels.count; d++) {
        if (!(summed >> a->labels.at[d] & 1)) continue;
        summed_dims.at[summed_dims.count++] = all.count;
        all.at[all.count++] = a->labels.at[d];
    }
    shg_tensor factor = shg_arrange(a, &all), product = shg_mul(factor, shg_arrange(b, &all));
    return summed ? shg_sum_over(product, summed_dims, false) : product;
}
