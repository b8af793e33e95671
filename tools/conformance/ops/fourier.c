/* The ops of fourier.jsonl. */
#include "conformance/adapter.h"

const op_adapter fourier_ops[] = {
    {0},
};
