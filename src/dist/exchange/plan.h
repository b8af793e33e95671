/* One rank's part of an exchange. Making it needs no communication. */
#ifndef SHG_DIST_EXCHANGE_PLAN_H
#define SHG_DIST_EXCHANGE_PLAN_H

#include "device/accelerator.h"
#include "dist/exchange/exchange.h"

/* On one axis, `count` elements of the sender's block that go to the receiver's. Indices are local.
 */
typedef struct {
    int64_t count, from, from_step, to, to_step;
    int64_t packed; /* where they start in the message */
} shg_piece;

typedef struct {
    int first, count; /* a range of the plan's pieces */
} shg_pieces;

/* What one rank sends another: every combination of one piece from each axis. It travels as a dense
 * array of `shape`, in which each axis's pieces lie end to end. */
typedef struct {
    int peer;
    bool send; /* a rank's message to itself counts as received */
    shg_pieces pieces[SHG_MAX_DIMS];
    int64_t shape[SHG_MAX_DIMS];
} shg_peer_message;

typedef struct {
    /* These three are the same on all ranks. */
    bool communicates;   /* some rank does */
    shg_axes axes;       /* along which they do */
    shg_pattern pattern; /* the collective that suits it, if any */

    bool adds; /* an element may get more than one term */
    int message_count, piece_count, piece_capacity;
    shg_peer_message *messages; /* by rising peer */
    shg_piece *pieces;
    shg_pieces gaps[SHG_MAX_DIMS]; /* the `to` ranges that may get nothing */
} shg_plan;

/* The plan of the mesh's rank, or null if memory runs out. */
shg_plan *shg_plan_exchange(const shg_exchange *exchange, const shg_mesh_view *mesh);
void shg_plan_free(void *plan);

/* Runs a plan that has a pattern. It reports failure by failing the world. */
void shg_exchange_by_collective(shg_world *world, const shg_plan *plan, const shg_block *to,
                                const shg_block *from);

#endif
