/* Activations. Each one's gradient is a single fused op, gradient times derivative(at), where `at`
 * is the activation's input or its output. That op has a VJP of its own. */
#include "ops/elementwise/activation.h"

#include <math.h>

#include "ops/elementwise/map.h"

typedef struct {
    shg_map_op map;
    /* The derivative's own derivative by `at`; null for zero. */
    shg_tensor (*second_derivative)(shg_tensor at, const shg_map_params *params);
} gradient_op;

typedef struct {
    shg_map_op map;
    gradient_op gradient;
} activation_op;

static shg_tensor times_derivative(const gradient_op *op, shg_tensor gradient, shg_tensor at,
                                   const shg_map_params *params) {
    return shg_map_with(&op->map, (shg_tensor[]){gradient, at}, params->a, params->b);
}

static void gradient_vjp(shg_vjp *back) {
    const gradient_op *op = (const gradient_op *)back->op;
    const shg_map_params *params = shg_map_params_of(back);
    if (back->needs[0]) back->gx[0] = times_derivative(op, back->gy[0], back->x[1], params);
    /* The bounded factor goes first, or two large gradients could overflow before they meet it. */
    if (back->needs[1] && op->second_derivative)
        back->gx[1] =
            shg_mul(back->gy[0], shg_mul(back->x[0], op->second_derivative(back->x[1], params)));
}

static void activation_vjp(shg_vjp *back) {
    const activation_op *op = (const activation_op *)back->op;
    shg_tensor at = shg_is_none(back->x[0]) ? back->y[0] : back->x[0];
    back->gx[0] = times_derivative(&op->gradient, back->gy[0], at, shg_map_params_of(back));
}

/* `at` is the SHG_SAVE_ bit of the tensor that `gradient_fn` reads. */
#define ACTIVATION(name, fn, at, gradient_fn, second_derivative)                                   \
    {                                                                                              \
        SHG_MAP_OP(name, fn, activation_vjp, at), {                                                \
            SHG_MAP_OP(name " derivative", gradient_fn, gradient_vjp, SHG_SAVE_INPUTS),            \
                second_derivative                                                                  \
        }                                                                                          \
    }

/* a + b x */
static shg_tensor affine(double a, double b, shg_tensor x) {
    return shg_add_scalar(shg_mul_scalar(x, b), a);
}

/* For a polynomial times a factor that has underflowed to zero by `limit`, in either precision.
 * Further out, the polynomial could overflow, and the product would be NaN. */
static shg_tensor within(shg_tensor x, double limit) {
    return shg_clamp(x, -limit, limit);
}

static shg_tensor tanh_second_derivative(shg_tensor y, const shg_map_params *params) {
    (void)params;
    return shg_mul_scalar(y, -2);
}

shg_tensor shg_tanh(shg_tensor x) {
    static const activation_op op = ACTIVATION("tanh", SHG_MAP_TANH, SHG_SAVE_OUTPUT(0),
                                               SHG_MAP_TANH_GRAD, tanh_second_derivative);
    return shg_map1(&op.map, x);
}

static shg_tensor sigmoid_second_derivative(shg_tensor y, const shg_map_params *params) {
    (void)params;
    return affine(1, -2, y);
}

shg_tensor shg_sigmoid(shg_tensor x) {
    static const activation_op op = ACTIVATION("sigmoid", SHG_MAP_SIGMOID, SHG_SAVE_OUTPUT(0),
                                               SHG_MAP_SIGMOID_GRAD, sigmoid_second_derivative);
    return shg_map1(&op.map, x);
}

shg_tensor shg_relu(shg_tensor x) {
    static const activation_op op =
        ACTIVATION("relu", SHG_MAP_RELU, SHG_SAVE_OUTPUT(0), SHG_MAP_RELU_GRAD, NULL);
    return shg_map1(&op.map, x);
}

shg_tensor shg_leaky_relu(shg_tensor x, double slope) {
    static const activation_op op = ACTIVATION("leaky_relu", SHG_MAP_LEAKY_RELU, SHG_SAVE_INPUTS,
                                               SHG_MAP_LEAKY_RELU_GRAD, NULL);
    return shg_map_with(&op.map, &x, slope, 0);
}

static shg_tensor gelu_second_derivative(shg_tensor x, const shg_map_params *params) {
    (void)params;
    shg_tensor square = shg_square(within(x, 40));
    double peak = M_2_SQRTPI * M_SQRT1_2 / 2;
    return shg_mul(shg_exp(shg_mul_scalar(square, -0.5)), affine(2 * peak, -peak, square));
}

static const activation_op gelu_op =
    ACTIVATION("gelu", SHG_MAP_GELU, SHG_SAVE_INPUTS, SHG_MAP_GELU_GRAD, gelu_second_derivative);

shg_tensor shg_gelu(shg_tensor x) {
    return shg_map1(&gelu_op.map, x);
}

shg_tensor shg_gelu_backward(shg_tensor gradient, shg_tensor x) {
    return shg_map2(&gelu_op.gradient.map, gradient, x);
}

/* s (1 - s), for s = sigmoid(x). */
static shg_tensor logistic_density(shg_tensor s) {
    return shg_mul(s, affine(1, -1, s));
}

static shg_tensor silu_second_derivative(shg_tensor x, const shg_map_params *params) {
    (void)params;
    x = within(x, 750);
    shg_tensor s = shg_sigmoid(x);
    return shg_mul(logistic_density(s), shg_add_scalar(shg_mul(x, affine(1, -2, s)), 2));
}

shg_tensor shg_silu(shg_tensor x) {
    static const activation_op op = ACTIVATION("silu", SHG_MAP_SILU, SHG_SAVE_INPUTS,
                                               SHG_MAP_SILU_GRAD, silu_second_derivative);
    return shg_map1(&op.map, x);
}

static shg_tensor softplus_second_derivative(shg_tensor x, const shg_map_params *params) {
    shg_tensor scaled = shg_mul_scalar(x, params->a);
    shg_tensor is_linear = shg_greater_equal(scaled, shg_scalar_like(scaled, params->b));
    return shg_replaced(shg_mul_scalar(logistic_density(shg_sigmoid(scaled)), params->a), is_linear,
                        0);
}

shg_tensor shg_softplus(shg_tensor x, double beta, double threshold) {
    static const activation_op op = ACTIVATION("softplus", SHG_MAP_SOFTPLUS, SHG_SAVE_INPUTS,
                                               SHG_MAP_SOFTPLUS_GRAD, softplus_second_derivative);
    return shg_map_with(&op.map, &x, beta, threshold);
}

static shg_tensor erf_second_derivative(shg_tensor x, const shg_map_params *params) {
    (void)params;
    x = within(x, 30);
    return shg_mul(shg_exp(shg_neg(shg_square(x))), shg_mul_scalar(x, -2 * M_2_SQRTPI));
}

shg_tensor shg_erf(shg_tensor x) {
    static const activation_op op =
        ACTIVATION("erf", SHG_MAP_ERF, SHG_SAVE_INPUTS, SHG_MAP_ERF_GRAD, erf_second_derivative);
    return shg_map1(&op.map, x);
}
