/* The two things that the driver does with a workload. */
#ifndef SHG_BENCH_DRIVER_H
#define SHG_BENCH_DRIVER_H

#include "bench/bench.h"

typedef struct {
    double step_ms, best_ms;        /* the median and the best of the bursts */
    int64_t peak_bytes, bytes_sent; /* in one step, the largest rank's */
    double loss;                    /* of the fourth step, the first that a GPU can replay */
    bool replayed;
} bench_figures;

/* Times steps on random data, for about `seconds`; or only the first, if `once` is set. */
bench_figures bench_time(bench *run, const bench_kind *kind, double seconds, bool once);

/* Sets the sizes from the metadata of a --case file, or else from its shapes. */
void bench_case_sizes(bench *run, shg_file *given, const char *path);
/* Runs one step on the file's data and parameters, and writes the loss and the gradients. */
void bench_dump(bench *run, const bench_kind *kind, shg_file *given, const char *path);

#endif
