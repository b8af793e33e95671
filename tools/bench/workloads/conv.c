/* The convolutional networks. */
#include "bench/bench.h"

const bench_workload conv_workloads[] = {
    {0},
};
