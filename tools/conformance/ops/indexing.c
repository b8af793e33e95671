/* The ops of indexing.jsonl. */
#include "conformance/adapter.h"

static shg_tensor run_index_select(op_call *call) {
    return shg_index_select(call->x[0], (int)integer_arg(call, "dim"), call->x[1]);
}

static shg_tensor run_index_add(op_call *call) {
    return shg_index_add(call->x[0], (int)integer_arg(call, "dim"), call->x[1], call->x[2]);
}

static shg_tensor run_select(op_call *call) {
    return shg_select(call->x[0], (int)integer_arg(call, "dim"), integer_arg(call, "index"));
}

const op_adapter indexing_ops[] = {
    {"index_select", .run = run_index_select},
    {"index_add", .run = run_index_add},
    {"select", .run = run_select},
    {0},
};
