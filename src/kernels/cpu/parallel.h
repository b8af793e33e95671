/* The one way that a CPU kernel uses threads. */
#ifndef SHG_KERNELS_CPU_PARALLEL_H
#define SHG_KERNELS_CPU_PARALLEL_H

#include "device/device.h"

/* Work is counted in elements of a simple pass over memory, such as an addition of two tensors. A
 * matrix product does this many multiply-adds in the time of one. */
enum { SHG_GEMM_SPEEDUP = 4 };

/* The threads to use for this much work: one, or all the device's. No other number is given, since
 * OpenMP runtimes end and restart their threads whenever a team changes size. */
int shg_threads_for(const shg_device *device, double work);

/* Deals 0 to `count` into even ranges, in order, and calls run(first, end, thread, arg) for each on
 * a thread of its own. `threads` comes from shg_threads_for(). If there are fewer items than
 * threads, the last threads are not called. It returns when all have finished. */
typedef void shg_range_fn(int64_t first, int64_t end, int thread, const void *arg);
void shg_parallel_for(int threads, int64_t count, shg_range_fn *run, const void *arg);

#endif
