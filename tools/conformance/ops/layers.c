/* The ops of layers.jsonl. */
#include "conformance/adapter.h"

static shg_pool_opts pool_opts(op_call *call) {
    return (shg_pool_opts){sizeof(shg_pool_opts), dims_arg(call, "stride"),
                           dims_arg(call, "padding")};
}

static shg_tensor run_avg_pool(op_call *call) {
    shg_pool_opts opts = pool_opts(call);
    return shg_avg_pool(call->x[0], dims_arg(call, "kernel_size"), &opts);
}

static shg_tensor run_max_pool(op_call *call) {
    shg_pool_opts opts = pool_opts(call);
    return shg_max_pool(call->x[0], dims_arg(call, "kernel_size"), &opts);
}

static shg_tensor run_interpolate(op_call *call) {
    shg_interpolation mode = SHG_NEAREST;
    if (choice_arg(call, "mode", (const char *const[]){"nearest", "linear", NULL}) == 1)
        mode = bool_arg(call, "align_corners") ? SHG_LINEAR_CORNERS : SHG_LINEAR;
    return shg_interpolate(call->x[0], dims_arg(call, "size"), mode);
}

static shg_tensor run_softmax(op_call *call) {
    return shg_softmax(call->x[0], (int)integer_arg(call, "dim"));
}

static shg_tensor run_group_norm(op_call *call) {
    return shg_group_norm(call->x[0], integer_arg(call, "groups"), call->x[1], call->x[2],
                          SHG_OPTS(shg_norm_opts, .eps = real_arg(call, "eps")));
}

static shg_tensor run_layer_norm(op_call *call) {
    return shg_layer_norm(call->x[0], (int)shg_shape(call->x[1]).count, call->x[1], call->x[2],
                          SHG_OPTS(shg_norm_opts, .eps = real_arg(call, "eps")));
}

static shg_tensor run_batch_norm(op_call *call) {
    return shg_batch_norm(call->x[0], call->x[1], call->x[2],
                          SHG_OPTS(shg_batch_norm_opts, .eps = real_arg(call, "eps")));
}

const op_adapter layer_ops[] = {
    {"avg_pool", .run = run_avg_pool},       {"max_pool", .run = run_max_pool},
    {"interpolate", .run = run_interpolate}, {"softmax", .run = run_softmax},
    {"group_norm", .run = run_group_norm},   {"layer_norm", .run = run_layer_norm},
    {"batch_norm", .run = run_batch_norm},   {0},
};
