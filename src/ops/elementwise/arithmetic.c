/* Sums, products and powers. */
#include "ops/elementwise/map.h"

static void sub_vjp(shg_vjp *back) {
    back->gx[0] = back->gy[0];
    if (back->needs[1]) back->gx[1] = shg_neg(back->gy[0]);
}

static void neg_vjp(shg_vjp *back) {
    back->gx[0] = shg_neg(back->gy[0]);
}

/* Each factor is needed only for the other's gradient. */
static bool mul_rule(shg_call *call) {
    call->saves =
        (call->tracked & 1 ? SHG_SAVE_INPUT(1) : 0) | (call->tracked & 2 ? SHG_SAVE_INPUT(0) : 0);
    return shg_map_rule(call);
}

static void mul_vjp(shg_vjp *back) {
    for (int i = 0; i < 2; i++)
        if (back->needs[i]) back->gx[i] = shg_mul(back->gy[0], shg_conjugated(back->x[1 - i]));
}

static bool div_rule(shg_call *call) {
    call->saves = SHG_SAVE_INPUT(1) | (call->tracked & 2 ? SHG_SAVE_OUTPUT(0) : 0);
    return shg_map_rule(call);
}

static void div_vjp(shg_vjp *back) {
    back->gx[0] = shg_div(back->gy[0], shg_conjugated(back->x[1]));
    if (back->needs[1]) back->gx[1] = shg_neg(shg_mul(back->gx[0], shg_conjugated(back->y[0])));
}

static double scalar_of(const shg_vjp *back) {
    return ((const shg_map_params *)back->attrs)->a;
}

static void scale_vjp(shg_vjp *back) {
    back->gx[0] = shg_mul_scalar(back->gy[0], scalar_of(back));
}

static void square_vjp(shg_vjp *back) {
    back->gx[0] = shg_mul(shg_mul_scalar(back->gy[0], 2), shg_conjugated(back->x[0]));
}

static void pow_vjp(shg_vjp *back) {
    double a = scalar_of(back);
    if (a != 0) back->gx[0] = shg_mul(back->gy[0], shg_mul_scalar(shg_pow(back->x[0], a - 1), a));
}

static void sqrt_vjp(shg_vjp *back) {
    back->gx[0] = shg_div(back->gy[0], shg_mul_scalar(back->y[0], 2));
}

shg_tensor shg_add(shg_tensor a, shg_tensor b) {
    static const shg_map_op row = {SHG_MAP_OP("add", shg_identity_vjp, 0), SHG_MAP_ADD,
                                   SHG_ON_NUMBER, .linear = true};
    return shg_map2(&row, a, b);
}

shg_tensor shg_sub(shg_tensor a, shg_tensor b) {
    static const shg_map_op row = {SHG_MAP_OP("sub", sub_vjp, 0), SHG_MAP_SUB, SHG_ON_NUMBER,
                                   .linear = true};
    return shg_map2(&row, a, b);
}

shg_tensor shg_neg(shg_tensor x) {
    static const shg_map_op row = {SHG_MAP_OP("neg", neg_vjp, 0), SHG_MAP_NEG, SHG_ON_NUMBER,
                                   .linear = true};
    return shg_map1(&row, x);
}

shg_tensor shg_mul(shg_tensor a, shg_tensor b) {
    static const shg_map_op row = {{"mul", mul_rule, shg_map_forward, .vjp = mul_vjp},
                                   SHG_MAP_MUL,
                                   SHG_ON_NUMBER,
                                   .real_second = true};
    const shg_value *second = shg_peek(b);
    bool swap = second && shg_is_complex(second->dtype) && !shg_is_complex(shg_dtype_of(a));
    return swap ? shg_map2(&row, b, a) : shg_map2(&row, a, b);
}

shg_tensor shg_div(shg_tensor a, shg_tensor b) {
    static const shg_map_op row = {{"div", div_rule, shg_map_forward, .vjp = div_vjp},
                                   SHG_MAP_DIV,
                                   SHG_ON_FLOAT,
                                   .real_second = true};
    return shg_map2(&row, a, b);
}

shg_tensor shg_add_scalar(shg_tensor x, double value) {
    static const shg_map_op row = {SHG_MAP_OP("add_scalar", shg_identity_vjp, 0), SHG_MAP_SHIFT,
                                   .kinds = SHG_ON_NUMBER};
    return shg_map_with(&row, &x, value, 0);
}

shg_tensor shg_mul_scalar(shg_tensor x, double value) {
    static const shg_map_op row = {SHG_MAP_OP("mul_scalar", scale_vjp, 0), SHG_MAP_SCALE,
                                   SHG_ON_NUMBER, .linear = true};
    return shg_map_with(&row, &x, value, 0);
}

shg_tensor shg_square(shg_tensor x) {
    static const shg_map_op row = {SHG_MAP_OP("square", square_vjp, SHG_SAVE_INPUTS),
                                   SHG_MAP_SQUARE, .kinds = SHG_ON_NUMBER};
    return shg_map1(&row, x);
}

shg_tensor shg_pow(shg_tensor x, double exponent) {
    static const shg_map_op row = {SHG_MAP_OP("pow", pow_vjp, SHG_SAVE_INPUTS), SHG_MAP_POW,
                                   .kinds = SHG_ON_REAL};
    return shg_map_with(&row, &x, exponent, 0);
}

shg_tensor shg_sqrt(shg_tensor x) {
    static const shg_map_op row = {SHG_MAP_OP("sqrt", sqrt_vjp, SHG_SAVE_OUTPUT(0)), SHG_MAP_SQRT,
                                   .kinds = SHG_ON_REAL};
    return shg_map1(&row, x);
}
