/* The ops of particles.jsonl. */
#include "conformance/adapter.h"

const op_adapter particle_ops[] = {
    {0},
};
