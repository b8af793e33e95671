/* Starting and ending MPI, for a program that leaves that to the library. */
#ifndef SHG_TENSOR_LAUNCHER_H
#define SHG_TENSOR_LAUNCHER_H

#include <stdbool.h>

bool shg_mpi_has_started(void);
bool shg_mpi_has_ended(void);
/* Unless it has started. If this starts it, it also ends it when the program exits. */
void shg_start_mpi(void);
/* Adds to the number of open contexts, which tells an exit in mid-run from one at the end. */
void shg_count_contexts(int change);

#endif
