/* Exponentials, logarithms and trigonometry. */
#include <math.h>

#include "ops/elementwise/map.h"

static void exp_vjp(shg_vjp *back) {
    back->gx[0] = shg_mul(back->gy[0], shg_conjugated(back->y[0]));
}

shg_tensor shg_exp(shg_tensor x) {
    static const shg_map_op row = {SHG_MAP_OP("exp", exp_vjp, SHG_SAVE_OUTPUT(0)), SHG_MAP_EXP,
                                   .kinds = SHG_ON_FLOAT};
    return shg_map1(&row, x);
}

static void log_vjp(shg_vjp *back) {
    back->gx[0] = shg_div(back->gy[0], back->x[0]);
}

shg_tensor shg_log(shg_tensor x) {
    static const shg_map_op row = {SHG_MAP_OP("log", log_vjp, SHG_SAVE_INPUTS), SHG_MAP_LOG,
                                   .kinds = SHG_ON_REAL};
    return shg_map1(&row, x);
}

static void sin_vjp(shg_vjp *back) {
    back->gx[0] = shg_mul(back->gy[0], shg_cos(back->x[0]));
}

shg_tensor shg_sin(shg_tensor x) {
    static const shg_map_op row = {SHG_MAP_OP("sin", sin_vjp, SHG_SAVE_INPUTS), SHG_MAP_SIN,
                                   .kinds = SHG_ON_REAL};
    return shg_map1(&row, x);
}

static void cos_vjp(shg_vjp *back) {
    back->gx[0] = shg_neg(shg_mul(back->gy[0], shg_sin(back->x[0])));
}

shg_tensor shg_cos(shg_tensor x) {
    static const shg_map_op row = {SHG_MAP_OP("cos", cos_vjp, SHG_SAVE_INPUTS), SHG_MAP_COS,
                                   .kinds = SHG_ON_REAL};
    return shg_map1(&row, x);
}

static void erf_vjp(shg_vjp *back) {
    shg_tensor bell = shg_exp(shg_neg(shg_square(back->x[0])));
    back->gx[0] = shg_mul(back->gy[0], shg_mul_scalar(bell, M_2_SQRTPI));
}

shg_tensor shg_erf(shg_tensor x) {
    static const shg_map_op row = {SHG_MAP_OP("erf", erf_vjp, SHG_SAVE_INPUTS), SHG_MAP_ERF,
                                   .kinds = SHG_ON_REAL};
    return shg_map1(&row, x);
}
