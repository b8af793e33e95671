/* The particle-mesh force and its gradient. */
#include "bench/bench.h"

const bench_workload particle_workloads[] = {
    {0},
};
