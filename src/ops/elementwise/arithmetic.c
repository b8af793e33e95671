/* Sums, products, quotients and remainders. */
#include "ops/elementwise/map.h"

shg_tensor shg_add(shg_tensor a, shg_tensor b) {
    static const shg_map_op op =
        SHG_MAP_OP("add", SHG_MAP_ADD, shg_identity_vjp, 0, .linear = true);
    return shg_map2(&op, a, b);
}

static void sub_vjp(shg_vjp *back) {
    back->gx[0] = back->gy[0];
    if (back->needs[1]) back->gx[1] = shg_neg(back->gy[0]);
}

shg_tensor shg_sub(shg_tensor a, shg_tensor b) {
    static const shg_map_op op = SHG_MAP_OP("sub", SHG_MAP_SUB, sub_vjp, 0, .linear = true);
    return shg_map2(&op, a, b);
}

static void neg_vjp(shg_vjp *back) {
    back->gx[0] = shg_neg(back->gy[0]);
}

shg_tensor shg_neg(shg_tensor x) {
    static const shg_map_op op = SHG_MAP_OP("neg", SHG_MAP_NEG, neg_vjp, 0, .linear = true);
    return shg_map1(&op, x);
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

/* A real factor goes second, where the kernel takes it as it is. */
shg_tensor shg_mul(shg_tensor a, shg_tensor b) {
    static const shg_map_op op = {
        {"mul", mul_rule, shg_map_forward, .vjp = mul_vjp, .defer = shg_map_defer},
        .fn = SHG_MAP_MUL};
    const shg_value *second = shg_peek(b);
    bool swap = second && shg_is_complex(second->dtype) && !shg_is_complex(shg_dtype_of(a));
    return swap ? shg_map2(&op, b, a) : shg_map2(&op, a, b);
}

static bool div_rule(shg_call *call) {
    call->saves = SHG_SAVE_INPUT(1) | (call->tracked & 2 ? SHG_SAVE_OUTPUT(0) : 0);
    return shg_map_rule(call);
}

/* It never squares the divisor, which could overflow. */
static void div_vjp(shg_vjp *back) {
    back->gx[0] = shg_div(back->gy[0], shg_conjugated(back->x[1]));
    if (back->needs[1]) back->gx[1] = shg_neg(shg_mul(back->gx[0], shg_conjugated(back->y[0])));
}

shg_tensor shg_div(shg_tensor a, shg_tensor b) {
    static const shg_map_op op = {
        {"div", div_rule, shg_map_forward, .vjp = div_vjp, .defer = shg_map_defer},
        .fn = SHG_MAP_DIV};
    return shg_map2(&op, a, b);
}

shg_tensor shg_add_scalar(shg_tensor x, double value) {
    static const shg_map_op op = SHG_MAP_OP("add_scalar", SHG_MAP_SHIFT, shg_identity_vjp, 0);
    return shg_map_with(&op, &x, value, 0);
}

static void scale_vjp(shg_vjp *back) {
    back->gx[0] = shg_mul_scalar(back->gy[0], shg_map_params_of(back)->a);
}

shg_tensor shg_mul_scalar(shg_tensor x, double value) {
    static const shg_map_op op =
        SHG_MAP_OP("mul_scalar", SHG_MAP_SCALE, scale_vjp, 0, .linear = true);
    return shg_map_with(&op, &x, value, 0);
}

shg_tensor shg_floor(shg_tensor x) {
    static const shg_map_op op = SHG_MAP_OP("floor", SHG_MAP_FLOOR, shg_zero_vjp, 0);
    return shg_map1(&op, x);
}

/* Only the divisor's gradient reads anything. */
static bool remainder_rule(shg_call *call) {
    call->saves = call->tracked & 2 ? SHG_SAVE_INPUTS | SHG_SAVE_OUTPUT(0) : 0;
    return shg_map_rule(call);
}

/* The quotient comes from the remainder, since floor(a / b) can round to another one. */
static void remainder_vjp(shg_vjp *back) {
    back->gx[0] = back->gy[0];
    if (!back->needs[1]) return;
    shg_tensor ratio = shg_div(shg_sub(back->y[0], back->x[0]), back->x[1]);
    shg_tensor nearest = shg_floor(shg_add_scalar(ratio, 0.5));
    back->gx[1] = shg_mul(back->gy[0], nearest);
}

static bool is_integer(shg_tensor x) {
    const shg_value *value = shg_peek(x);
    return value && !shg_is_float(value->dtype);
}

shg_tensor shg_remainder(shg_tensor a, shg_tensor b) {
    static const shg_map_op op = {{"remainder", remainder_rule, shg_map_forward,
                                   .vjp = remainder_vjp, .defer = shg_map_defer},
                                  .fn = SHG_MAP_REMAINDER};
    /* An integer has no NaN to show for a division by zero. */
    if (is_integer(a) && is_integer(b)) {
        shg_scope_begin(b.ctx);
        if (shg_item(shg_cast(shg_sum(shg_is_zero(b)), SHG_F64)) > 0)
            shg_fail(b.ctx, SHG_ERR_ARGUMENT, "remainder: an integer divisor is zero");
        shg_scope_end(b.ctx, SHG_NONE);
    }
    return shg_map2(&op, a, b);
}
