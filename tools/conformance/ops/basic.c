/* The ops of basic.jsonl. */
#include "conformance/adapter.h"

static shg_tensor run_pow(op_call *call) {
    return shg_pow(call->x[0], real_arg(call, "exponent"));
}

static shg_tensor run_clamp(op_call *call) {
    return shg_clamp(call->x[0], real_arg(call, "min"), real_arg(call, "max"));
}

static shg_tensor run_where_greater(op_call *call) {
    return shg_where(shg_greater(call->x[0], call->x[1]), call->x[2], call->x[3]);
}

static shg_tensor run_sum(op_call *call) {
    return shg_sum_over(call->x[0], dims_arg(call, "dim"), bool_arg(call, "keepdim"));
}

static shg_tensor run_mean(op_call *call) {
    return shg_mean_over(call->x[0], dims_arg(call, "dim"), bool_arg(call, "keepdim"));
}

static shg_tensor run_max(op_call *call) {
    return shg_max_over(call->x[0], dims_arg(call, "dim"), bool_arg(call, "keepdim"));
}

static shg_tensor run_expand(op_call *call) {
    return shg_expand(call->x[0], dims_arg(call, "shape"));
}

static shg_tensor run_reshape(op_call *call) {
    return shg_reshape(call->x[0], dims_arg(call, "shape"));
}

static shg_tensor run_permute(op_call *call) {
    return shg_permute(call->x[0], dims_arg(call, "dims"));
}

static shg_tensor run_flip(op_call *call) {
    return shg_flip(call->x[0], dims_arg(call, "dims"));
}

static shg_tensor run_roll(op_call *call) {
    return shg_roll(call->x[0], dims_arg(call, "shifts"), dims_arg(call, "dims"));
}

static shg_tensor run_slice(op_call *call) {
    return shg_slice(call->x[0], (int)integer_arg(call, "dim"), integer_arg(call, "start"),
                     integer_arg(call, "stop"), integer_arg(call, "step"));
}

static shg_tensor run_cat(op_call *call) {
    return shg_cat(call->x, call->count, (int)integer_arg(call, "dim"));
}

static shg_tensor run_stack(op_call *call) {
    return shg_stack(call->x, call->count, (int)integer_arg(call, "dim"));
}

static shg_tensor run_pad(op_call *call) {
    shg_dims low, high;
    shg_pad_opts opts = {.size = sizeof opts};
    pairs_arg(call, "widths", &low, &high);
    if (has_arg(call, "mode")) edges_arg(call, "mode", low.count, opts.edges);
    return shg_pad(call->x[0], low, high, &opts);
}

const op_adapter basic_ops[] = {
    {"neg", .unary = shg_neg},
    {"exp", .unary = shg_exp},
    {"log", .unary = shg_log},
    {"sqrt", .unary = shg_sqrt},
    {"tanh", .unary = shg_tanh},
    {"sigmoid", .unary = shg_sigmoid},
    {"relu", .unary = shg_relu},
    {"sin", .unary = shg_sin},
    {"cos", .unary = shg_cos},
    {"abs", .unary = shg_abs},
    {"square", .unary = shg_square},
    {"gelu", .unary = shg_gelu},
    {"silu", .unary = shg_silu},
    {"real", .unary = shg_real},
    {"imag", .unary = shg_imag},
    {"conj", .unary = shg_conj},
    {"add", .binary = shg_add},
    {"sub", .binary = shg_sub},
    {"mul", .binary = shg_mul},
    {"div", .binary = shg_div},
    {"minimum", .binary = shg_minimum},
    {"maximum", .binary = shg_maximum},
    {"matmul", .binary = shg_matmul},
    {"complex", .binary = shg_complex},
    {"mse", .binary = shg_mse},
    {"relative_l2", .binary = shg_relative_l2},
    {"pow", .run = run_pow},
    {"clamp", .run = run_clamp},
    {"where_greater", .run = run_where_greater},
    {"sum", .run = run_sum},
    {"mean", .run = run_mean},
    {"max", .run = run_max},
    {"expand", .run = run_expand},
    {"reshape", .run = run_reshape},
    {"permute", .run = run_permute},
    {"flip", .run = run_flip},
    {"roll", .run = run_roll},
    {"slice", .run = run_slice},
    {"cat", .run = run_cat},
    {"stack", .run = run_stack},
    {"pad", .run = run_pad},
    {0},
};
