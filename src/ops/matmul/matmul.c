/* Matrix products. The op takes operands with equal numbers of axes, and its attribute is the set
 * of leading axes that it sums over, which spares a broadcast operand's gradient a large temporary.
 */
#include "kernels/matmul/kernel.h"
#include "ops/elementwise/map.h"

static const shg_op matmul_op;

static bool matmul_rule(shg_call *call) {
    enum { INNER = SHG_MAX_DIMS };
    const shg_sharding *a = &call->in[0].sharding, *b = &call->in[1].sharding;
    int ndim = a->ndim, rows = ndim - 2, columns = rows + 1;
    if (a->shape[columns] != b->shape[rows])
        return shg_refuse(call, "the first's columns must be as many as the second's rows");
    shg_labels result = shg_aligned_labels(ndim, ndim);
    shg_term terms[] = {shg_term_of(&call->in[0], result), shg_term_of(&call->in[1], result)};
    terms[0].labels.at[columns] = terms[1].labels.at[rows] = INNER;
    shg_space space = {0};
    if (!shg_propagate(call->world, &space, terms, SHG_LENGTH(terms)))
        return shg_refuse(call, "the leading axes do not broadcast");
    for (int d = 0; d < rows; d++)
        if (*(const unsigned *)call->attrs >> d & 1) result.at[d] = SHG_NO_LABEL;
    call->out[0].sharding = shg_space_result(&space, ndim, result);
    call->out[0].dtype = shg_float_dtype(shg_promote(call->in[0].dtype, call->in[1].dtype));
    call->in[0].dtype = call->in[1].dtype = call->out[0].dtype;
    call->in[0].order = call->in[1].order = SHG_ORDER_ANY;
    call->saves =
        (call->tracked & 1 ? SHG_SAVE_INPUT(1) : 0) | (call->tracked & 2 ? SHG_SAVE_INPUT(0) : 0);
    return true;
}

static void matmul_forward(shg_call *call) {
    for (int i = 0; i < 2; i++) {
        shg_block *own = &call->blocks[1 + i];
        for (int d = 0; d < own->ndim - 2; d++) {
            if (call->in[i].sharding.shape[d] != 1 || call->in[1 - i].sharding.shape[d] == 1)
                continue;
            own->shape[d] = call->blocks[2 - i].shape[d];
            own->strides[d] = 0;
        }
    }
    shg_launch(call, &shg_kernel_matmul, NULL);
}

static void matmul_defer(const shg_call *call, shg_value *const *in, shg_value **out) {
    shg_result result = shg_result_of(call, 0);
    int ndim = result.sharding->ndim;
    shg_product_labels labels = {0};
    for (int d = 0; d < ndim; d++) labels.of[0][d] = labels.of[1][d] = labels.of[2][d] = d;
    labels.of[0][ndim - 1] = labels.of[1][ndim - 2] = SHG_MAX_DIMS;
    out[0] = shg_defer_product(&result, in[0], in[1], &labels);
}

static void matmul_vjp(shg_vjp *back) {
    shg_tensor g = shg_reduce_partial(back->gy[0]);
    for (int i = 0; i < 2; i++) {
        if (!back->needs[i]) continue;
        const shg_sharding *own = &back->in[i].sharding;
        unsigned summed = 0;
        for (int d = 0; d < own->ndim - 2; d++)
            if (own->shape[d] == 1 && back->in[1 - i].sharding.shape[d] != 1) summed |= 1U << d;
        shg_tensor adjoint = shg_transpose(shg_conjugated(back->x[1 - i]), -1, -2);
        shg_tensor factors[] = {i == 0 ? g : adjoint, i == 0 ? adjoint : g};
        back->gx[i] = shg_apply(&matmul_op, factors, 2, SHG_ATTRS(summed));
    }
}

static const shg_op matmul_op = {"matmul", matmul_rule, matmul_forward, .vjp = matmul_vjp,
                                 .defer = matmul_defer};

/* The product of a real and a complex operand, which have as many axes. It is an einsum, as that
 * does not promote the real one. None if the shapes do not fit, for the op to refuse. */
static shg_tensor mixed_product(shg_tensor a, shg_tensor b) {
    shg_dims a_shape = shg_shape(a), b_shape = shg_shape(b);
    int64_t rows = a_shape.count - 2;
    bool fits = !shg_failed(a.ctx) && a.ctx == b.ctx && a_shape.at[rows + 1] == b_shape.at[rows];
    for (int d = 0; fits && d < rows; d++)
        fits = a_shape.at[d] == b_shape.at[d] || a_shape.at[d] == 1 || b_shape.at[d] == 1;
    return fits ? shg_einsum("...ik,...kj->...ij", (shg_tensor[]){a, b}, 2) : SHG_NONE;
}

shg_tensor shg_matmul(shg_tensor a, shg_tensor b) {
    shg_ctx *ctx = a.ctx ? a.ctx : b.ctx;
    int64_t a_ndim = shg_shape(a).count, b_ndim = shg_shape(b).count;
    if (shg_is_none(a) || shg_is_none(b))
        return shg_fail(ctx, SHG_ERR_ARGUMENT,
                        "matmul: a tensor is SHG_NONE, but both are required");
    if (a_ndim == 0 || b_ndim == 0)
        return shg_fail(ctx, SHG_ERR_ARGUMENT,
                        "matmul: each operand needs at least one axis; shg_mul() takes scalars");
    shg_scope_begin(ctx);
    int64_t ndim = shg_max_i64(2, shg_max_i64(a_ndim, b_ndim));
    if (b_ndim == 1) b = shg_unsqueeze(b, 1);
    for (int64_t n = a_ndim; n < ndim; n++) a = shg_unsqueeze(a, 0);
    for (int64_t n = shg_max_i64(b_ndim, 2); n < ndim; n++) b = shg_unsqueeze(b, 0);
    unsigned summed = 0;
    bool mixed = shg_is_complex(shg_dtype_of(a)) != shg_is_complex(shg_dtype_of(b));
    shg_tensor product = mixed ? mixed_product(a, b) : SHG_NONE;
    if (shg_is_none(product))
        product = shg_apply(&matmul_op, (shg_tensor[]){a, b}, 2, SHG_ATTRS(summed));
    if (a_ndim == 1) product = shg_squeeze(product, -2);
    if (b_ndim == 1) product = shg_squeeze(product, -1);
    return shg_scope_end(ctx, product);
}
