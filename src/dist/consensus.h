/* How ranks agree that none has failed, and that all have made the same calls.
 *
 * Whatever communicates first allocates, then calls shg_agree(), then communicates, and cannot fail
 * in between. Only global facts may decide whether it does, so that empty shards take part. */
#ifndef SHG_DIST_CONSENSUS_H
#define SHG_DIST_CONSENSUS_H

#include <mpi.h>

#include "base/text.h"
#include "dist/call_log.h"

typedef struct {
    int32_t status;
    int32_t rank, count; /* the first rank that failed, and how many did */
    char message[SHG_MESSAGE_SIZE];
} shg_failure;

/* An agreement is an all-reduce of `state`. If that shows a failure, one of `report` follows. */
typedef struct {
    shg_failure failure; /* the latest one */
    int64_t state[5];
    shg_failure report;
    MPI_Request requests[2];
    bool posted;
    MPI_Datatype report_type;
    MPI_Op merge_reports;
} shg_consensus;

/* Fails on this rank, whether or not the others do. The first failure stands. Returns it. */
SHG_PRINTF(3) shg_status shg_world_fail(shg_world *, shg_status status, const char *format, ...);
/* Whether all ranks are well and have made the same calls. If not, all of them are now failed. */
bool shg_agree(shg_world *world);
/* As shg_agree(), but a rank that has failed also waits for the others, and takes their message. */
shg_status shg_consensus_wait(shg_world *world);

/* As shg_consensus_wait(), and then lifts the failure. Its message stays. */
shg_status shg_recover(shg_world *world);
/* Answers the agreements of ranks that still work, and fails them, until all have come here. */
void shg_consensus_finalize(shg_world *world);
void shg_consensus_open(shg_consensus *consensus);
void shg_consensus_close(shg_consensus *consensus);

#endif
