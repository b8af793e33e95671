/* Squares, roots and other powers. */
#include "ops/elementwise/map.h"

static void square_vjp(shg_vjp *back) {
    back->gx[0] = shg_mul(shg_mul_scalar(back->gy[0], 2), shg_conjugated(back->x[0]));
}

shg_tensor shg_square(shg_tensor x) {
    static const shg_map_op op = SHG_MAP_OP("square", SHG_MAP_SQUARE, square_vjp, SHG_SAVE_INPUTS);
    return shg_map1(&op, x);
}

static void sqrt_vjp(shg_vjp *back) {
    back->gx[0] = shg_div(back->gy[0], shg_mul_scalar(shg_conjugated(back->y[0]), 2));
}

shg_tensor shg_sqrt(shg_tensor x) {
    static const shg_map_op op = SHG_MAP_OP("sqrt", SHG_MAP_SQRT, sqrt_vjp, SHG_SAVE_OUTPUT(0));
    return shg_map1(&op, x);
}

static void pow_vjp(shg_vjp *back) {
    double a = shg_map_params_of(back)->a;
    if (a == 0) return;
    shg_tensor derivative = shg_mul_scalar(shg_pow(back->x[0], a - 1), a);
    back->gx[0] = shg_mul(back->gy[0], shg_conjugated(derivative));
}

shg_tensor shg_pow(shg_tensor x, double exponent) {
    static const shg_map_op op = SHG_MAP_OP("pow", SHG_MAP_POW, pow_vjp, SHG_SAVE_INPUTS);
    return shg_map_with(&op, &x, exponent, 0);
}

/* At a base of zero, 0 times infinity stands for 0 in both derivatives. The infinite factor's
 * operand is replaced, and not the product, so that higher derivatives meet no NaN either. */
static void pow_tensor_vjp(shg_vjp *back) {
    shg_tensor base = back->x[0], exponent = back->x[1], g = shg_reduce_partial(back->gy[0]);
    shg_tensor at_zero = shg_is_zero(base);
    if (back->needs[0]) {
        shg_tensor is_constant = shg_logical_and(at_zero, shg_is_zero(exponent));
        shg_tensor lower = shg_replaced(shg_add_scalar(exponent, -1), is_constant, 0);
        back->gx[0] = shg_mul(g, shg_conjugated(shg_mul(exponent, shg_pow_tensor(base, lower))));
    }
    if (back->needs[1]) {
        shg_tensor real = shg_real(exponent);
        shg_tensor is_bounded = shg_greater_equal(real, shg_scalar_like(real, 0));
        shg_tensor log = shg_log(shg_replaced(base, shg_logical_and(at_zero, is_bounded), 1));
        back->gx[1] = shg_mul(g, shg_conjugated(shg_mul(back->y[0], log)));
    }
}

shg_tensor shg_pow_tensor(shg_tensor base, shg_tensor exponent) {
    static const shg_map_op op = SHG_MAP_OP("pow_tensor", SHG_MAP_POW_TENSOR, pow_tensor_vjp,
                                            SHG_SAVE_INPUTS | SHG_SAVE_OUTPUT(0));
    return shg_map2(&op, base, exponent);
}
