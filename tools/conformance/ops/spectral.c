/* The ops of spectral.jsonl. */
#include "conformance/adapter.h"

const op_adapter spectral_ops[] = {
    {"spectral_conv", .binary = shg_spectral_conv},
    {0},
};
