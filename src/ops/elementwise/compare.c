/* Comparisons, and ops that choose between values. Their gradients choose too, and never mask by
 * multiplying, so that an infinity on the other side does no harm. */
#include "ops/elementwise/map.h"

#define TEST(name, map_fn, kinds)                                                                  \
    { SHG_MAP_OP(name, NULL, 0), map_fn, kinds, .gives = SHG_GIVES_BOOL }

shg_tensor shg_equal(shg_tensor a, shg_tensor b) {
    static const shg_map_op row = TEST("equal", SHG_MAP_EQUAL, SHG_ON_ANY);
    return shg_map2(&row, a, b);
}

shg_tensor shg_not_equal(shg_tensor a, shg_tensor b) {
    static const shg_map_op row = TEST("not_equal", SHG_MAP_NOT_EQUAL, SHG_ON_ANY);
    return shg_map2(&row, a, b);
}

shg_tensor shg_less(shg_tensor a, shg_tensor b) {
    static const shg_map_op row = TEST("less", SHG_MAP_LESS, SHG_ON_ORDERED);
    return shg_map2(&row, a, b);
}

shg_tensor shg_less_equal(shg_tensor a, shg_tensor b) {
    static const shg_map_op row = TEST("less_equal", SHG_MAP_LESS_EQUAL, SHG_ON_ORDERED);
    return shg_map2(&row, a, b);
}

shg_tensor shg_greater(shg_tensor a, shg_tensor b) {
    static const shg_map_op row = TEST("greater", SHG_MAP_LESS, SHG_ON_ORDERED);
    return shg_map2(&row, b, a);
}

shg_tensor shg_greater_equal(shg_tensor a, shg_tensor b) {
    static const shg_map_op row = TEST("greater_equal", SHG_MAP_LESS_EQUAL, SHG_ON_ORDERED);
    return shg_map2(&row, b, a);
}

shg_tensor shg_isfinite(shg_tensor x) {
    static const shg_map_op row = TEST("isfinite", SHG_MAP_ISFINITE, SHG_ON_ANY);
    return shg_map1(&row, x);
}

static void where_vjp(shg_vjp *back) {
    shg_tensor g = back->gy[0], zero = shg_scalar_like(g, 0);
    if (back->needs[1]) back->gx[1] = shg_where(back->x[0], g, zero);
    if (back->needs[2]) back->gx[2] = shg_where(back->x[0], zero, g);
}

shg_tensor shg_where(shg_tensor condition, shg_tensor a, shg_tensor b) {
    static const shg_map_op row = {SHG_MAP_OP("where", where_vjp, SHG_SAVE_INPUT(0)), SHG_MAP_WHERE,
                                   .kinds = SHG_ON_ANY};
    return shg_map_with(&row, (shg_tensor[]){condition, a, b}, 0, 0);
}

static void extreme_vjp(shg_vjp *back) {
    bool smallest = ((const shg_map_params *)back->attrs)->fn == SHG_MAP_MINIMUM;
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
    static const shg_map_op row = {SHG_MAP_OP("minimum", extreme_vjp, SHG_SAVE_INPUTS),
                                   SHG_MAP_MINIMUM, .kinds = SHG_ON_ORDERED};
    return shg_map2(&row, a, b);
}

shg_tensor shg_maximum(shg_tensor a, shg_tensor b) {
    static const shg_map_op row = {SHG_MAP_OP("maximum", extreme_vjp, SHG_SAVE_INPUTS),
                                   SHG_MAP_MAXIMUM, .kinds = SHG_ON_ORDERED};
    return shg_map2(&row, a, b);
}

static void clamp_vjp(shg_vjp *back) {
    shg_tensor g = back->gy[0];
    back->gx[0] = shg_where(shg_equal(back->x[0], back->y[0]), g, shg_scalar_like(g, 0));
}

shg_tensor shg_clamp(shg_tensor x, double min, double max) {
    static const shg_map_op row = {
        SHG_MAP_OP("clamp", clamp_vjp, SHG_SAVE_INPUTS | SHG_SAVE_OUTPUT(0)), SHG_MAP_CLAMP,
        .kinds = SHG_ON_INT | SHG_ON_REAL};
    return shg_map_with(&row, &x, min, max);
}
