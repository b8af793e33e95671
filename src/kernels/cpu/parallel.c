#include "kernels/cpu/parallel.h"

enum { WORTH_THREADS = 1 << 16 };

int shg_threads_for(const shg_device *device, double work) {
    return work < WORTH_THREADS || device->threads < 1 ? 1 : device->threads;
}

void shg_parallel_for(int threads, int64_t count, shg_range_fn *run, const void *arg) {
    if (threads == 1 || count <= 1) {
        if (count > 0) run(0, count, 0, arg);
        return;
    }
    /* A loop, so that all the ranges are run even where OpenMP grants fewer threads. */
#pragma omp parallel for num_threads(threads) schedule(static)
    for (int thread = 0; thread < threads; thread++) {
        int64_t first = shg_even_offset(count, threads, thread);
        int64_t end = shg_even_offset(count, threads, thread + 1);
        if (first < end) run(first, end, thread, arg);
    }
}
