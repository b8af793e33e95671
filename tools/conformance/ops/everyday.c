/* The ops of everyday.jsonl. */
#include "conformance/adapter.h"

static shg_tensor run_softplus(op_call *call) {
    return shg_softplus(call->x[0], real_arg(call, "beta"), real_arg(call, "threshold"));
}

static shg_tensor run_leaky_relu(op_call *call) {
    return shg_leaky_relu(call->x[0], real_arg(call, "negative_slope"));
}

static shg_tensor run_mul_complex(op_call *call) {
    shg_tensor x = call->x[0];
    return shg_mul(x, shg_complex_scalar_like(x, real_arg(call, "real"), real_arg(call, "imag")));
}

static shg_tensor run_where_logical(op_call *call) {
    static shg_tensor (*const joins[])(shg_tensor, shg_tensor) = {shg_logical_and, shg_logical_or,
                                                                  shg_logical_xor};
    int join = choice_arg(call, "join", (const char *[]){"and", "or", "xor", NULL});
    shg_tensor a = call->x[0], b = call->x[1];
    return shg_where(joins[join](shg_relu(a), shg_logical_not(shg_relu(b))), a, b);
}

static shg_tensor run_min(op_call *call) {
    return shg_min_over(call->x[0], dims_arg(call, "dim"), bool_arg(call, "keepdim"));
}

static shg_tensor run_logsumexp(op_call *call) {
    return shg_logsumexp_over(call->x[0], dims_arg(call, "dim"), bool_arg(call, "keepdim"));
}

static shg_tensor run_var(op_call *call) {
    return shg_var_over(call->x[0], dims_arg(call, "dim"), bool_arg(call, "keepdim"),
                        real_arg(call, "correction"));
}

static shg_tensor run_times_argmax(op_call *call) {
    return shg_mul(call->x[0], shg_argmax_over(call->x[0], dims_arg(call, "dim"), true));
}

static shg_tensor run_times_argmin(op_call *call) {
    return shg_mul(call->x[0], shg_argmin_over(call->x[0], dims_arg(call, "dim"), true));
}

static shg_tensor run_cumsum(op_call *call) {
    return shg_cumsum(call->x[0], (int)integer_arg(call, "dim"));
}

static shg_tensor run_jvp(op_call *call) {
    shg_tensor y =
        shg_mul(shg_square(shg_matmul(call->x[0], call->x[1])), shg_abs(shg_sum(call->x[0])));
    return shg_jvp(y, call->x, call->x + 2, 2);
}

const op_adapter everyday_ops[] = {
    {"floor", .unary = shg_floor},
    {"sign", .unary = shg_sign},
    {"log1p", .unary = shg_log1p},
    {"expm1", .unary = shg_expm1},
    {"erf", .unary = shg_erf},
    {"remainder", .binary = shg_remainder},
    {"atan2", .binary = shg_atan2},
    {"pow_tensor", .binary = shg_pow_tensor},
    {"softplus", .run = run_softplus},
    {"leaky_relu", .run = run_leaky_relu},
    {"mul_complex", .run = run_mul_complex},
    {"where_logical", .run = run_where_logical},
    {"min", .run = run_min},
    {"logsumexp", .run = run_logsumexp},
    {"var", .run = run_var},
    {"times_argmax", .run = run_times_argmax},
    {"times_argmin", .run = run_times_argmin},
    {"cumsum", .run = run_cumsum},
    {"jvp", .run = run_jvp},
    {0},
};
