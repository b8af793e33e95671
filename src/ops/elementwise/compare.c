/* Comparisons, logic, and ops that choose between values. Their gradients choose too, and never
 * mask by multiplying, so that an infinity on the other side does no harm. */
#include "ops/elementwise/map.h"

shg_tensor shg_equal(shg_tensor a, shg_tensor b) {
    static const shg_map_op op = SHG_MAP_OP("equal", SHG_MAP_EQUAL, NULL, 0);
    return shg_map2(&op, a, b);
}

shg_tensor shg_not_equal(shg_tensor a, shg_tensor b) {
    static const shg_map_op op = SHG_MAP_OP("not_equal", SHG_MAP_NOT_EQUAL, NULL, 0);
    return shg_map2(&op, a, b);
}

shg_tensor shg_less(shg_tensor a, shg_tensor b) {
    static const shg_map_op op = SHG_MAP_OP("less", SHG_MAP_LESS, NULL, 0);
    return shg_map2(&op, a, b);
}

shg_tensor shg_less_equal(shg_tensor a, shg_tensor b) {
    static const shg_map_op op = SHG_MAP_OP("less_equal", SHG_MAP_LESS_EQUAL, NULL, 0);
    return shg_map2(&op, a, b);
}

shg_tensor shg_greater(shg_tensor a, shg_tensor b) {
    static const shg_map_op op = SHG_MAP_OP("greater", SHG_MAP_LESS, NULL, 0);
    return shg_map2(&op, b, a);
}

shg_tensor shg_greater_equal(shg_tensor a, shg_tensor b) {
    static const shg_map_op op = SHG_MAP_OP("greater_equal", SHG_MAP_LESS_EQUAL, NULL, 0);
    return shg_map2(&op, b, a);
}

shg_tensor shg_isfinite(shg_tensor x) {
    static const shg_map_op op = SHG_MAP_OP("isfinite", SHG_MAP_ISFINITE, NULL, 0);
    return shg_map1(&op, x);
}

shg_tensor shg_logical_and(shg_tensor a, shg_tensor b) {
    static const shg_map_op op = SHG_MAP_OP("logical_and", SHG_MAP_LOGICAL_AND, NULL, 0);
    return shg_map2(&op, a, b);
}

shg_tensor shg_logical_or(shg_tensor a, shg_tensor b) {
    static const shg_map_op op = SHG_MAP_OP("logical_or", SHG_MAP_LOGICAL_OR, NULL, 0);
    return shg_map2(&op, a, b);
}

shg_tensor shg_logical_xor(shg_tensor a, shg_tensor b) {
    static const shg_map_op op = SHG_MAP_OP("logical_xor", SHG_MAP_LOGICAL_XOR, NULL, 0);
    return shg_map2(&op, a, b);
}

shg_tensor shg_logical_not(shg_tensor x) {
    static const shg_map_op op = SHG_MAP_OP("logical_not", SHG_MAP_LOGICAL_NOT, NULL, 0);
    return shg_map1(&op, x);
}

static void where_vjp(shg_vjp *back) {
    shg_tensor g = back->gy[0], zero = shg_scalar_like(g, 0);
    if (back->needs[1]) back->gx[1] = shg_where(back->x[0], g, zero);
    if (back->needs[2]) back->gx[2] = shg_where(back->x[0], zero, g);
}

shg_tensor shg_where(shg_tensor condition, shg_tensor a, shg_tensor b) {
    static const shg_map_op op = SHG_MAP_OP("where", SHG_MAP_WHERE, where_vjp, SHG_SAVE_INPUT(0));
    return shg_map_with(&op, (shg_tensor[]){condition, a, b}, 0, 0);
}

static void extreme_vjp(shg_vjp *back) {
    bool smallest = shg_map_params_of(back)->fn == SHG_MAP_MINIMUM;
    shg_tensor g = shg_reduce_partial(back->gy[0]), zero = shg_scalar_like(g, 0);
    shg_tensor share = shg_where(shg_equal(back->x[0], back->x[1]), shg_mul_scalar(g, 0.5), g);
    for (int i = 0; i < 2; i++) {
        if (!back->needs[i]) continue;
        shg_tensor own = back->x[i], other = back->x[1 - i];
        shg_tensor loses = smallest ? shg_less(other, own) : shg_less(own, other);
        back->gx[i] = shg_where(loses, zero, share);
    }
}

shg_tensor shg_minimum(shg_tensor a, shg_tensor b) {
    static const shg_map_op op =
        SHG_MAP_OP("minimum", SHG_MAP_MINIMUM, extreme_vjp, SHG_SAVE_INPUTS);
    return shg_map2(&op, a, b);
}

shg_tensor shg_maximum(shg_tensor a, shg_tensor b) {
    static const shg_map_op op =
        SHG_MAP_OP("maximum", SHG_MAP_MAXIMUM, extreme_vjp, SHG_SAVE_INPUTS);
    return shg_map2(&op, a, b);
}

static void clamp_vjp(shg_vjp *back) {
    shg_tensor g = back->gy[0];
    back->gx[0] = shg_where(shg_equal(back->x[0], back->y[0]), g, shg_scalar_like(g, 0));
}

shg_tensor shg_clamp(shg_tensor x, double min, double max) {
    static const shg_map_op op =
        SHG_MAP_OP("clamp", SHG_MAP_CLAMP, clamp_vjp, SHG_SAVE_INPUTS | SHG_SAVE_OUTPUT(0));
    return shg_map_with(&op, &x, min, max);
}
