/* Exponentials, logarithms and trigonometry. */
#include <math.h>

#include "ops/elementwise/map.h"

static void exp_vjp(shg_vjp *back) {
    back->gx[0] = shg_mul(back->gy[0], shg_conjugated(back->y[0]));
}

shg_tensor shg_exp(shg_tensor x) {
    static const shg_map_op op = SHG_MAP_OP("exp", SHG_MAP_EXP, exp_vjp, SHG_SAVE_OUTPUT(0));
    return shg_map1(&op, x);
}

/* The output plus one would lose the digits of a small derivative. */
static void expm1_vjp(shg_vjp *back) {
    back->gx[0] = shg_mul(back->gy[0], shg_exp(back->x[0]));
}

shg_tensor shg_expm1(shg_tensor x) {
    static const shg_map_op op = SHG_MAP_OP("expm1", SHG_MAP_EXPM1, expm1_vjp, SHG_SAVE_INPUTS);
    return shg_map1(&op, x);
}

static void log_vjp(shg_vjp *back) {
    back->gx[0] = shg_div(back->gy[0], shg_conjugated(back->x[0]));
}

shg_tensor shg_log(shg_tensor x) {
    static const shg_map_op op = SHG_MAP_OP("log", SHG_MAP_LOG, log_vjp, SHG_SAVE_INPUTS);
    return shg_map1(&op, x);
}

static void log1p_vjp(shg_vjp *back) {
    back->gx[0] = shg_div(back->gy[0], shg_add_scalar(back->x[0], 1));
}

shg_tensor shg_log1p(shg_tensor x) {
    static const shg_map_op op = SHG_MAP_OP("log1p", SHG_MAP_LOG1P, log1p_vjp, SHG_SAVE_INPUTS);
    return shg_map1(&op, x);
}

static void sin_vjp(shg_vjp *back) {
    back->gx[0] = shg_mul(back->gy[0], shg_cos(back->x[0]));
}

shg_tensor shg_sin(shg_tensor x) {
    static const shg_map_op op = SHG_MAP_OP("sin", SHG_MAP_SIN, sin_vjp, SHG_SAVE_INPUTS);
    return shg_map1(&op, x);
}

static void cos_vjp(shg_vjp *back) {
    back->gx[0] = shg_neg(shg_mul(back->gy[0], shg_sin(back->x[0])));
}

shg_tensor shg_cos(shg_tensor x) {
    static const shg_map_op op = SHG_MAP_OP("cos", SHG_MAP_COS, cos_vjp, SHG_SAVE_INPUTS);
    return shg_map1(&op, x);
}

/* The derivatives by y and by x are the parts of 1 / (x + i y), and complex division finds them
 * without x^2 + y^2, which could overflow. At the origin both are 0. */
static void atan2_vjp(shg_vjp *back) {
    shg_tensor z = shg_complex(back->x[1], back->x[0]);
    shg_tensor both = shg_div(back->gy[0], shg_replaced(z, shg_is_zero(z), INFINITY));
    back->gx[0] = shg_real(both);
    back->gx[1] = shg_imag(both);
}

shg_tensor shg_atan2(shg_tensor y, shg_tensor x) {
    static const shg_map_op op = SHG_MAP_OP("atan2", SHG_MAP_ATAN2, atan2_vjp, SHG_SAVE_INPUTS);
    return shg_map2(&op, y, x);
}
