/* The ops of products.jsonl. */
#include "conformance/adapter.h"

static shg_tensor einsum(op_call *call) {
    const char *equation = json_string_value(json_object_get(call->args, "equation"));
    if (!equation) call->bad_arg = "equation";
    return shg_einsum(equation, call->x, call->count);
}

static shg_tensor attention(op_call *call) {
    shg_attention_opts opts = {.size = sizeof opts, .causal = bool_arg(call, "is_causal")};
    if (has_arg(call, "scale")) opts.scale = real_arg(call, "scale");
    return shg_attention(call->x[0], call->x[1], call->x[2], &opts);
}

const op_adapter product_ops[] = {
    {"einsum", .run = einsum},
    {"mixed_matmul", .binary = shg_matmul},
    {"attention", .run = attention},
    {0},
};
