/* The Fourier neural operators. */
#include "bench/bench.h"

const bench_workload fno_workloads[] = {
    {0},
};
