/* Models written from plain ops, and the cost of one op. */
#include "bench/bench.h"

const bench_workload plain_workloads[] = {
    {0},
};
