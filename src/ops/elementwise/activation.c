/* Activations. Each one's gradient is a single fused op, gradient times slope(at), where `at` is
 * the activation's input or its output. That op has a backward rule of its own. */
#include "ops/elementwise/activation.h"

#include <math.h>

#include "ops/elementwise/map.h"

typedef struct {
    shg_map_op row;
    shg_tensor (*curvature)(shg_tensor at); /* the slope's derivative by `at`; null for zero */
} slope_op;

typedef struct {
    shg_map_op row;
    const slope_op *slope;
} activation_op;

static void slope_vjp(shg_vjp *back) {
    const slope_op *slope = (const slope_op *)back->op;
    if (back->needs[0]) back->gx[0] = shg_map2(&slope->row, back->gy[0], back->x[1]);
    if (back->needs[1] && slope->curvature)
        back->gx[1] = shg_mul(shg_mul(back->gy[0], back->x[0]), slope->curvature(back->x[1]));
}

static void activation_vjp(shg_vjp *back) {
    const activation_op *activation = (const activation_op *)back->op;
    shg_tensor at = shg_is_none(back->x[0]) ? back->y[0] : back->x[0];
    back->gx[0] = shg_map2(&activation->slope->row, back->gy[0], at);
}

#define SLOPE(name, map_fn)                                                                        \
    { SHG_MAP_OP(name, slope_vjp, SHG_SAVE_INPUTS), map_fn, .kinds = SHG_ON_REAL }
#define ACTIVATION(name, map_fn, saved)                                                            \
    { SHG_MAP_OP(name, activation_vjp, saved), map_fn, .kinds = SHG_ON_REAL }

/* a + b x */
static shg_tensor affine(double a, double b, shg_tensor x) {
    return shg_add_scalar(shg_mul_scalar(x, b), a);
}

static shg_tensor tanh_curvature(shg_tensor y) {
    return shg_mul_scalar(y, -2);
}

static shg_tensor sigmoid_curvature(shg_tensor y) {
    return affine(1, -2, y);
}

static shg_tensor gelu_curvature(shg_tensor x) {
    shg_tensor square = shg_square(x);
    double peak = M_2_SQRTPI * M_SQRT1_2 / 2;
    return shg_mul(shg_exp(shg_mul_scalar(square, -0.5)), affine(2 * peak, -peak, square));
}

static shg_tensor silu_curvature(shg_tensor x) {
    shg_tensor s = shg_sigmoid(x);
    return shg_mul(shg_mul(s, affine(1, -1, s)), shg_add_scalar(shg_mul(x, affine(1, -2, s)), 2));
}

shg_tensor shg_tanh(shg_tensor x) {
    static const slope_op slope = {SLOPE("tanh slope", SHG_MAP_TANH_GRAD), tanh_curvature};
    static const activation_op op = {ACTIVATION("tanh", SHG_MAP_TANH, SHG_SAVE_OUTPUT(0)), &slope};
    return shg_map1(&op.row, x);
}

shg_tensor shg_sigmoid(shg_tensor x) {
    static const slope_op slope = {SLOPE("sigmoid slope", SHG_MAP_SIGMOID_GRAD), sigmoid_curvature};
    static const activation_op op = {ACTIVATION("sigmoid", SHG_MAP_SIGMOID, SHG_SAVE_OUTPUT(0)),
                                     &slope};
    return shg_map1(&op.row, x);
}

shg_tensor shg_relu(shg_tensor x) {
    static const slope_op slope = {SLOPE("relu slope", SHG_MAP_RELU_GRAD), NULL};
    static const activation_op op = {ACTIVATION("relu", SHG_MAP_RELU, SHG_SAVE_OUTPUT(0)), &slope};
    return shg_map1(&op.row, x);
}

static const slope_op gelu_slope = {SLOPE("gelu slope", SHG_MAP_GELU_GRAD), gelu_curvature};

shg_tensor shg_gelu_backward(shg_tensor gradient, shg_tensor x) {
    return shg_map2(&gelu_slope.row, gradient, x);
}

shg_tensor shg_gelu(shg_tensor x) {
    static const activation_op op = {ACTIVATION("gelu", SHG_MAP_GELU, SHG_SAVE_INPUTS),
                                     &gelu_slope};
    return shg_map1(&op.row, x);
}

shg_tensor shg_silu(shg_tensor x) {
    static const slope_op slope = {SLOPE("silu slope", SHG_MAP_SILU_GRAD), silu_curvature};
    static const activation_op op = {ACTIVATION("silu", SHG_MAP_SILU, SHG_SAVE_INPUTS), &slope};
    return shg_map1(&op.row, x);
}
