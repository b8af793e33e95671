/* The library inside a program that has its own use for MPI and FFTW. */
#include <fftw3.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "shardgrad/shardgrad.h"

static bool transforms_rightly(shg_ctx *ctx, int64_t length) {
    shg_tensor ones = shg_full(ctx, SHG_F64, SHG_DIMS(length), NULL, 1);
    double error = shg_item(shg_sum(shg_abs(shg_fftn(ones, NULL)))) - (double)length;
    return error * error < 1e-16;
}

static bool closes_after_finalize(void) {
    setenv("SHG_PROFILE", "1", 1);
    MPI_Init(NULL, NULL);
    shg_ctx *ctx = shg_open(MPI_COMM_WORLD, NULL);
    bool right = transforms_rightly(ctx, 8);
    MPI_Finalize();
    shg_close(ctx);
    return right;
}

/* Every rank returns, so MPI must still be ended for them. */
static bool leaves_a_context_open(void) {
    static shg_ctx *volatile ctx;
    shg_close(shg_open(MPI_COMM_WORLD, NULL));
    ctx = shg_open(MPI_COMM_WORLD, NULL);
    return transforms_rightly(ctx, 8);
}

static atomic_int plans_made, stopping;

static void *keep_planning(void *unused) {
    fftw_complex *data = fftw_alloc_complex(1024);
    for (int n = 0; !stopping; n++, plans_made++)
        fftw_destroy_plan(fftw_plan_dft_1d(500 + n % 500, data, data, FFTW_FORWARD, FFTW_ESTIMATE));
    fftw_free(data);
    return unused;
}

static bool shares_the_planner(void) {
    shg_ctx *ctx = shg_open(MPI_COMM_WORLD, NULL);
    pthread_t host_thread;
    bool right = pthread_create(&host_thread, NULL, keep_planning, NULL) == 0;
    while (right && plans_made == 0) sched_yield();
    for (int64_t length = 100; right && length < 140; length++)
        right = transforms_rightly(ctx, length);
    stopping = true;
    pthread_join(host_thread, NULL);
    shg_close(ctx);
    return right;
}

int main(int argc, char **argv) {
    if (argc != 2) return 2;
    if (strcmp(argv[1], "late_close") == 0) return !closes_after_finalize();
    if (strcmp(argv[1], "no_close") == 0) return !leaves_a_context_open();
    return !shares_the_planner();
}
