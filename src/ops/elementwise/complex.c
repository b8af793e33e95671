/* The parts, size and direction of a complex number. A real tensor is one with no imaginary part.
 */
#include <math.h>

#include "ops/elementwise/map.h"

static void conj_vjp(shg_vjp *back) {
    back->gx[0] = shg_conj(back->gy[0]);
}

shg_tensor shg_conj(shg_tensor x) {
    static const shg_map_op op = SHG_MAP_OP("conj", SHG_MAP_CONJ, conj_vjp, 0, .linear = true);
    return shg_is_complex(shg_dtype_of(x)) ? shg_map1(&op, x) : shg_identity(x);
}

/* The attribute is 0 for the real part and 1 for the imaginary. */
static bool part_rule(shg_call *call) {
    call->in[0].order = SHG_ORDER_ANY;
    call->out[0] = call->in[0];
    call->out[0].dtype = shg_real_dtype(call->in[0].dtype);
    return true;
}

static void part_forward(shg_call *call) {
    shg_block *part = &call->blocks[0];
    part->data = (char *)part->data + *(const int *)call->attrs * shg_dtype_size(part->dtype);
    for (int d = 0; d < part->ndim; d++) part->strides[d] = 2 * call->blocks[1].strides[d];
}

static void imag_vjp(shg_vjp *back) {
    back->gx[0] = shg_complex(shg_scalar_like(back->gy[0], 0), back->gy[0]);
}

shg_tensor shg_real(shg_tensor x) {
    static const shg_op op = {"real", part_rule, part_forward, shg_identity_vjp, .view = true};
    int part = 0;
    return shg_is_complex(shg_dtype_of(x)) ? shg_apply(&op, &x, 1, SHG_ATTRS(part))
                                           : shg_identity(x);
}

shg_tensor shg_imag(shg_tensor x) {
    static const shg_op op = {"imag", part_rule, part_forward, imag_vjp, .view = true};
    int part = 1;
    if (shg_is_complex(shg_dtype_of(x))) return shg_apply(&op, &x, 1, SHG_ATTRS(part));
    shg_scope_begin(x.ctx);
    return shg_scope_end(x.ctx, shg_tied(shg_full_like(x, 0), x));
}

static void complex_vjp(shg_vjp *back) {
    back->gx[0] = shg_real(back->gy[0]);
    back->gx[1] = shg_imag(back->gy[0]);
}

shg_tensor shg_complex(shg_tensor real, shg_tensor imag) {
    static const shg_map_op op =
        SHG_MAP_OP("complex", SHG_MAP_COMPLEX, complex_vjp, 0, .linear = true);
    return shg_map2(&op, real, imag);
}

shg_tensor shg_complex_scalar_like(shg_tensor x, double real, double imag) {
    const shg_value *model = shg_get(x, "complex_scalar_like");
    if (!model) return shg_poison(x.ctx);
    shg_dtype dtype = shg_real_dtype(model->dtype);
    const shg_sharding scalar = {0};
    shg_scope_begin(x.ctx);
    shg_tensor real_part = shg_constant(x.ctx, dtype, &scalar, real);
    return shg_scope_end(x.ctx, shg_complex(real_part, shg_constant(x.ctx, dtype, &scalar, imag)));
}

/* A real number's sign has no derivative, so nothing is saved for it. */
static bool sign_rule(shg_call *call) {
    call->saves = shg_is_complex(call->in[0].dtype) ? SHG_SAVE_INPUTS | SHG_SAVE_OUTPUT(0) : 0;
    return shg_map_rule(call);
}

/* Only the part of the gradient at right angles to x counts. At 0, nothing does. */
static void sign_vjp(shg_vjp *back) {
    if (!shg_is_complex(back->in[0].dtype)) return;
    shg_tensor g = shg_reduce_partial(back->gy[0]), y = back->y[0], size = shg_abs(back->x[0]);
    shg_tensor across = shg_sub(g, shg_mul(y, shg_real(shg_mul(g, shg_conj(y)))));
    back->gx[0] = shg_div(across, shg_replaced(size, shg_is_zero(size), INFINITY));
}

shg_tensor shg_sign(shg_tensor x) {
    static const shg_map_op op = {
        {"sign", sign_rule, shg_map_forward, .vjp = sign_vjp, .defer = shg_map_defer},
        .fn = SHG_MAP_SIGN};
    return shg_map1(&op, x);
}

static void abs_vjp(shg_vjp *back) {
    back->gx[0] = shg_mul(shg_sign(back->x[0]), back->gy[0]);
}

shg_tensor shg_abs(shg_tensor x) {
    static const shg_map_op op = SHG_MAP_OP("abs", SHG_MAP_ABS, abs_vjp, SHG_SAVE_INPUTS);
    return shg_map1(&op, x);
}
