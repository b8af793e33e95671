#include "tensor/launcher.h"

#include <mpi.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { GRACE_SECONDS = 5 };

/* The library's only mutable globals, since MPI belongs to the process. */
static atomic_int open_contexts;
static pid_t starter;
static volatile sig_atomic_t exit_status;

bool shg_mpi_has_started(void) {
    int started = 0;
    MPI_Initialized(&started);
    return started;
}

bool shg_mpi_has_ended(void) {
    int ended = 0;
    MPI_Finalized(&ended);
    return ended;
}

static void give_up(int signal_number) {
    (void)signal_number;
    _exit(exit_status);
}

/* MPI_Finalize() waits for every rank, while a rank that exits without it ends the job. So only a
 * clean exit waits for as long as it takes. One that is half clean may be shared by all ranks, so
 * it waits a little, and lets rank 0 print its message. */
static void end_mpi(int status, void *unused) {
    (void)unused;
    bool failed = status != 0, in_mid_run = open_contexts > 0;
    if (getpid() != starter || shg_mpi_has_ended() || (failed && in_mid_run)) return;
    if (failed || in_mid_run) {
        fflush(NULL);
        exit_status = failed ? status : EXIT_FAILURE;
        signal(SIGALRM, give_up);
        alarm(GRACE_SECONDS);
    }
    MPI_Finalize();
    if (failed || in_mid_run) alarm(0);
}

void shg_start_mpi(void) {
    if (shg_mpi_has_started()) return;
    int provided = 0;
    MPI_Init_thread(NULL, NULL, MPI_THREAD_SERIALIZED, &provided);
    starter = getpid();
    on_exit(end_mpi, NULL);
}

void shg_count_contexts(int change) {
    open_contexts += change;
}
