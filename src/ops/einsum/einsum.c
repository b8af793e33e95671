/* einsum: reduces each operand to the labels that others need, and then contracts them in pairs. */
#include <math.h>
#include <stdlib.h>

#include "ops/einsum/contract.h"

static const char name[] = "einsum";

typedef struct {
    int32_t kept, dropped; /* two axes of one size; the kept one comes first */
} diagonal;

/* A view: each rank reads the diagonal beside its own part of the kept axis. */
static bool diagonal_rule(shg_call *call) {
    const diagonal *axes = call->attrs;
    shg_sharding *in = &call->in[0].sharding;
    if (!in->partitions[axes->kept]) in->partitions[axes->kept] = in->partitions[axes->dropped];
    in->partitions[axes->dropped] = NULL;
    call->in[0].order = SHG_ORDER_ANY;
    call->out[0] = call->in[0];
    shg_sharding_remove_dim(&call->out[0].sharding, axes->dropped);
    return true;
}

static void diagonal_forward(shg_call *call) {
    const diagonal *axes = call->attrs;
    shg_block *out = &call->blocks[0], in = call->blocks[1];
    shg_block_narrow(&in, axes->dropped, in.offset[axes->kept], in.shape[axes->kept], 1);
    out->data = in.data;
    for (int d = 0; d < out->ndim; d++) out->strides[d] = in.strides[d + (d >= axes->dropped)];
    out->strides[axes->kept] += in.strides[axes->dropped];
}

/* The indices along one axis of a tensor placed as `sharding`, ready to broadcast against it. */
static shg_tensor indices_along(shg_ctx *ctx, const shg_sharding *sharding, int dim) {
    shg_sharding line = {.ndim = sharding->ndim};
    for (int d = 0; d < line.ndim; d++) line.shape[d] = d == dim ? sharding->shape[d] : 1;
    line.partitions[dim] = sharding->partitions[dim];
    shg_tensor indices = shg_arange(ctx, SHG_I64, line.shape[dim], NULL);
    return shg_to_sharding(shg_reshape(indices, shg_sharding_shape(&line)), &line);
}

static void diagonal_vjp(shg_vjp *back) {
    const diagonal *axes = back->attrs;
    const shg_sharding *in = &back->in[0].sharding;
    shg_tensor on_diagonal = shg_equal(indices_along(back->ctx, in, axes->kept),
                                       indices_along(back->ctx, in, axes->dropped));
    shg_tensor g = shg_unsqueeze(back->gy[0], axes->dropped);
    back->gx[0] = shg_where(on_diagonal, g, shg_scalar_like(g, 0));
}

static void remove_label(shg_dims *labels, int dim) {
    for (labels->count--; dim < labels->count; dim++) labels->at[dim] = labels->at[dim + 1];
}

/* Takes the diagonals of repeated labels, and drops the axes that only broadcast. */
static void make_labels_distinct(shg_labelled *x, const int64_t *sizes) {
    static const shg_op op = {.name = "diagonal",
                              .rule = diagonal_rule,
                              .forward = diagonal_forward,
                              .vjp = diagonal_vjp,
                              .view = true};
    shg_dims shape = shg_shape(x->tensor);
    for (int d = (int)shape.count - 1; d >= 0; d--) {
        diagonal axes = {shg_label_axis(&x->labels, x->labels.at[d]), d};
        if (shape.at[d] != sizes[x->labels.at[d]])
            x->tensor = shg_squeeze(x->tensor, d);
        else if (axes.kept < d)
            x->tensor = shg_apply(&op, &x->tensor, 1, SHG_ATTRS(axes));
        else
            continue;
        remove_label(&x->labels, d);
    }
}

/* The labels of the result, and of the operands other than `i` and `j`. */
static uint64_t needed_beyond(const shg_labelled *operands, int count, int i, int j,
                              const shg_dims *result) {
    uint64_t needed = shg_label_set(result);
    for (int other = 0; other < count; other++)
        if (other != i && other != j) needed |= shg_label_set(&operands[other].labels);
    return needed;
}

static void sum_unneeded(shg_labelled *x, uint64_t needed) {
    shg_dims summed = {0};
    for (int d = (int)x->labels.count - 1; d >= 0; d--) {
        if (needed >> x->labels.at[d] & 1) continue;
        summed.at[summed.count++] = d;
        remove_label(&x->labels, d);
    }
    if (summed.count > 0) x->tensor = shg_sum_over(x->tensor, summed, false);
}

static double elements_of(uint64_t labels, const int64_t *sizes) {
    double elements = 1;
    for (; labels; labels &= labels - 1) elements *= (double)sizes[__builtin_ctzll(labels)];
    return elements;
}

typedef struct {
    int left, right;
    uint64_t kept; /* the labels of their product */
} pair;

/* Greedy: the pair with the smallest product, and among those the least work. Outer products come
 * last. `left` is -1 if every product would have too many axes. */
static pair choose_pair(const shg_labelled *operands, int count, const shg_dims *result,
                        const int64_t *sizes) {
    pair best = {-1, -1, 0};
    double least[3] = {INFINITY};
    for (int i = 0; i < count; i++)
        for (int j = i + 1; j < count; j++) {
            uint64_t a = shg_label_set(&operands[i].labels), b = shg_label_set(&operands[j].labels);
            uint64_t kept = (a | b) & needed_beyond(operands, count, i, j, result);
            if (__builtin_popcountll(kept) > SHG_MAX_DIMS) continue;
            const double cost[3] = {a && b && !(a & b), elements_of(kept, sizes),
                                    elements_of(a | b, sizes)};
            int key = 0;
            while (key < 2 && cost[key] == least[key]) key++;
            if (cost[key] >= least[key]) continue;
            best = (pair){i, j, kept};
            memcpy(least, cost, sizeof least);
        }
    return best;
}

/* The labels in `kept`: first those that both operands have, and then each one's own. */
static shg_dims product_labels(const shg_dims *a, const shg_dims *b, uint64_t kept) {
    const shg_dims *sources[] = {a, a, b};
    shg_dims labels = {0};
    for (int pass = 0; pass < SHG_LENGTH(sources); pass++) {
        uint64_t wanted = kept & (pass == 0 ? shg_label_set(b) : ~shg_label_set(&labels));
        for (int d = 0; d < sources[pass]->count; d++)
            if (wanted >> sources[pass]->at[d] & 1)
                labels.at[labels.count++] = sources[pass]->at[d];
    }
    return labels;
}

static shg_tensor multiply_all(shg_ctx *ctx, shg_labelled *operands, int count,
                               const shg_dims *result, const int64_t *sizes) {
    for (int i = 0; i < count; i++) make_labels_distinct(&operands[i], sizes);
    for (int i = 0; i < count; i++)
        sum_unneeded(&operands[i], needed_beyond(operands, count, i, i, result));
    while (count > 1 && !shg_failed(ctx)) {
        pair p = choose_pair(operands, count, result, sizes);
        if (p.left < 0)
            return shg_fail(ctx, SHG_ERR_ARGUMENT,
                            "%s: the product of any two operands would have more than %d axes",
                            name, SHG_MAX_DIMS);
        shg_labelled *a = &operands[p.left], *b = &operands[p.right];
        shg_dims labels = count == 2 ? *result : product_labels(&a->labels, &b->labels, p.kept);
        *a = (shg_labelled){shg_contract(a, b, &labels), labels};
        *b = operands[--count];
    }
    return shg_identity(shg_arrange(operands, result));
}

/* Gives each operand the highest precision among them. Real ones stay real. */
static void promote(shg_labelled *operands, int count) {
    shg_dtype real = SHG_F32;
    for (int i = 0; i < count; i++)
        real = shg_real_dtype(shg_promote(real, shg_dtype_of(operands[i].tensor)));
    for (shg_labelled *x = operands; x < operands + count; x++)
        x->tensor = shg_to_dtype(
            x->tensor, shg_is_complex(shg_dtype_of(x->tensor)) ? shg_complex_dtype(real) : real);
}

shg_tensor shg_einsum(const char *equation, const shg_tensor *operands, int count) {
    shg_ctx *ctx = NULL;
    for (int i = 0; operands && i < count && !ctx; i++) ctx = operands[i].ctx;
    if (shg_failed(ctx)) return shg_poison(ctx);
    if (!equation) return shg_fail(ctx, SHG_ERR_ARGUMENT, "%s: the equation is null", name);
    shg_labelled *terms = shg_host_alloc(&ctx->world, (size_t)count * sizeof *terms);
    for (int i = 0; terms && i < count; i++)
        if (shg_operand(ctx, name, "operand", operands[i])) terms[i].tensor = operands[i];

    shg_dims result;
    int64_t sizes[SHG_EINSUM_LABELS];
    shg_tensor product = shg_poison(ctx);
    if (terms && !shg_failed(ctx) &&
        shg_read_equation(ctx, equation, terms, count, &result, sizes)) {
        shg_note_name(&ctx->world, name);
        shg_note_text(&ctx->world, equation);
        shg_scope_begin(ctx);
        promote(terms, count);
        product = shg_scope_end(ctx, multiply_all(ctx, terms, count, &result, sizes));
    }
    free(terms);
    return product;
}
