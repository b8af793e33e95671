/* FFT round trips. */
#include "bench/bench.h"

const bench_workload fft_workloads[] = {
    {0},
};
