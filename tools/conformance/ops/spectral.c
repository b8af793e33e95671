/* The ops of spectral.jsonl. */
#include "conformance/adapter.h"

const op_adapter spectral_ops[] = {
    {0},
};
