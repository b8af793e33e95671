/* The parts of a complex number. A real tensor is one with no imaginary part. */
#include "ops/elementwise/map.h"

static void conj_vjp(shg_vjp *back) {
    back->gx[0] = shg_conj(back->gy[0]);
}

shg_tensor shg_conj(shg_tensor x) {
    static const shg_map_op row = {SHG_MAP_OP("conj", conj_vjp, 0), SHG_MAP_CONJ, SHG_ON_COMPLEX,
                                   .linear = true};
    return shg_is_complex(shg_dtype_of(x)) ? shg_map1(&row, x) : shg_identity(x);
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
    static const shg_map_op row = {SHG_MAP_OP("complex", complex_vjp, 0), SHG_MAP_COMPLEX,
                                   SHG_ON_REAL, SHG_GIVES_COMPLEX, .linear = true};
    return shg_map2(&row, real, imag);
}

/* x / |x|, and 0 at 0. */
static shg_tensor direction(shg_tensor x) {
    static const shg_map_op sign = {{"sign", shg_map_rule, shg_map_forward, .constant = true},
                                    SHG_MAP_SIGN,
                                    .kinds = SHG_ON_REAL};
    if (!shg_is_complex(shg_dtype_of(x))) return shg_map1(&sign, x);
    shg_tensor size = shg_abs(x), is_zero = shg_equal(size, shg_scalar_like(size, 0));
    return shg_div(x, shg_where(is_zero, shg_scalar_like(size, 1), size));
}

static void abs_vjp(shg_vjp *back) {
    back->gx[0] = shg_mul(direction(back->x[0]), back->gy[0]);
}

shg_tensor shg_abs(shg_tensor x) {
    static const shg_map_op row = {SHG_MAP_OP("abs", abs_vjp, SHG_SAVE_INPUTS), SHG_MAP_ABS,
                                   SHG_ON_NUMBER, .gives = SHG_GIVES_REAL};
    return shg_map1(&row, x);
}
