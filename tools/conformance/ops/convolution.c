/* The ops of convolution.jsonl. */
#include "conformance/adapter.h"

const op_adapter convolution_ops[] = {
    {0},
};
