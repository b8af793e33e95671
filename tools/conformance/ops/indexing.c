/* The ops of indexing.jsonl. */
#include "conformance/adapter.h"

const op_adapter indexing_ops[] = {
    {0},
};
