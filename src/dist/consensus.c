/* How ranks learn that one of them has failed.
 *
 * Every agreement is the same small all-reduce. A rank that fails posts its state and its report at
 * once, without waiting, and they match whichever agreement the others reach next. From then on no
 * rank posts anything until all have recovered, so the collectives stay in step. */
#include "dist/consensus.h"

#include <stdarg.h>
#include <stdio.h>

#include "dist/nccl.h"
#include "dist/transport.h"

/* The largest hash and the largest complement agree only if all hashes are equal. */
enum { FAILED, HASH, COMPLEMENT, WORKING, CLOSING };

// NOLINTNEXTLINE(readability-non-const-parameter): MPI fixes the signature
static void merge_reports(void *in, void *inout, int *count, MPI_Datatype *type) {
    (void)type;
    const shg_failure *a = in;
    shg_failure *b = inout;
    for (int i = 0; i < *count; i++) {
        int failures = a[i].count + b[i].count;
        if (a[i].count > 0 && (b[i].count == 0 || a[i].rank < b[i].rank)) b[i] = a[i];
        b[i].count = failures;
    }
}

void shg_consensus_open(shg_consensus *consensus) {
    MPI_Type_contiguous(sizeof(shg_failure), MPI_BYTE, &consensus->report_type);
    MPI_Type_commit(&consensus->report_type);
    MPI_Op_create(merge_reports, 1, &consensus->merge_reports);
}

void shg_consensus_close(shg_consensus *consensus) {
    MPI_Op_free(&consensus->merge_reports);
    MPI_Type_free(&consensus->report_type);
}

static void post_state(shg_world *world, bool closing) {
    shg_consensus *consensus = &world->consensus;
    consensus->state[FAILED] = world->status != SHG_OK;
    consensus->state[HASH] = (int64_t)(world->log.hash >> 1);
    consensus->state[COMPLEMENT] = ~consensus->state[HASH];
    consensus->state[WORKING] = !closing;
    consensus->state[CLOSING] = closing;
    world->traffic.agreements++;
    MPI_Iallreduce(MPI_IN_PLACE, consensus->state, SHG_LENGTH(consensus->state), MPI_INT64_T,
                   MPI_MAX, world->comm, &consensus->requests[0]);
}

static void post_report(shg_world *world) {
    shg_consensus *consensus = &world->consensus;
    consensus->report = world->consensus.failure;
    consensus->report.count = world->status != SHG_OK;
    MPI_Iallreduce(MPI_IN_PLACE, &consensus->report, 1, consensus->report_type,
                   consensus->merge_reports, world->comm, &consensus->requests[1]);
    consensus->posted = true;
}

static void wait_for_report(shg_world *world) {
    shg_consensus *consensus = &world->consensus;
    shg_wait(world, consensus->requests, 2);
    consensus->posted = false;
    shg_failure *failure = &world->consensus.failure;
    *failure = consensus->report;
    world->status = (shg_status)failure->status;
    size_t used = strlen(failure->message);
    if (failure->count < world->mesh.ranks)
        snprintf(failure->message + used, sizeof failure->message - used, " (on rank %d)",
                 failure->rank);
}

shg_status shg_world_fail(shg_world *world, shg_status status, const char *format, ...) {
    shg_nccl_give_notice(world);
    if (world->status != SHG_OK) return world->status;
    shg_failure failure = {.status = (int32_t)status, .rank = world->mesh.rank};
    va_list args;
    va_start(args, format);
    vsnprintf(failure.message, sizeof failure.message, format, args);
    va_end(args);
    world->consensus.failure = failure;
    world->status = status;
    if (world->mesh.ranks > 1) {
        post_state(world, false);
        post_report(world);
    }
    return status;
}

/* Returns whether no rank has failed. Otherwise this one takes on the failure. */
static bool reach_consensus(shg_world *world, bool closing) {
    post_state(world, closing);
    shg_wait(world, world->consensus.requests, 1);
    if (!world->consensus.state[FAILED]) return true;
    post_report(world);
    wait_for_report(world);
    return false;
}

/* Every rank comes here together, so nothing needs to be posted. */
static void fail_as_unlike(shg_world *world, bool one_has_closed) {
    shg_failure *failure = &world->consensus.failure;
    world->status = SHG_ERR_USAGE;
    *failure = (shg_failure){.status = SHG_ERR_USAGE};
    snprintf(failure->message, sizeof failure->message,
             "%s%s; every rank must call the same ops, with the same shapes and arguments, in the "
             "same order",
             one_has_closed ? "another rank has called shg_close() already"
                            : "the ranks have made different calls: ",
             one_has_closed ? "" : shg_first_difference(world).chars);
}

bool shg_agree(shg_world *world) {
    if (world->device->broken) shg_world_fail(world, SHG_ERR_DEVICE, "%s", world->device->why);
    if (world->status != SHG_OK || world->mesh.ranks == 1) return world->status == SHG_OK;
    const int64_t *state = world->consensus.state;
    if (reach_consensus(world, false) && (state[CLOSING] || state[HASH] != ~state[COMPLEMENT]))
        fail_as_unlike(world, state[CLOSING]);
    shg_call_log_restart(&world->log);
    return world->status == SHG_OK;
}

shg_status shg_consensus_wait(shg_world *world) {
    if (world->consensus.posted) wait_for_report(world);
    shg_agree(world);
    if (world->consensus.posted) wait_for_report(world); /* it found the device broken */
    return world->status;
}

shg_status shg_recover(shg_world *world) {
    shg_status status = shg_consensus_wait(world);
    world->status = SHG_OK;
    shg_call_log_restart(&world->log);
    return status;
}

void shg_consensus_finalize(shg_world *world) {
    if (world->consensus.posted) wait_for_report(world);
    for (bool others = world->mesh.ranks > 1; others; others = world->consensus.state[WORKING]) {
        world->status = SHG_OK;
        reach_consensus(world, true);
    }
}
