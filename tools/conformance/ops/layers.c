/* The ops of layers.jsonl. */
#include "conformance/adapter.h"

const op_adapter layer_ops[] = {
    {0},
};
