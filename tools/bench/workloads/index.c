/* Gathering rows, and its backward pass. */
#include "bench/bench.h"

const bench_workload index_workloads[] = {
    {0},
};
