/* A context: a mesh of ranks, a device, and the errors and tensors that belong to them.
 *
 * Every rank makes the same calls in the same order, except those marked "Local". One thread at a
 * time may use a context.
 *
 * Errors. A call that fails returns a poison handle or a status, and the context keeps the first
 * message. Later calls do nothing until the step ends or the error is cleared, so calls nest
 * unchecked. A call whose tensors are all SHG_NONE has no context to fail.
 *
 * A failure may start on one rank alone. A call marked "Agreed" fails on all ranks or on none, so a
 * program may branch on whether it failed, and on the value of shg_item(). No other status is safe
 * to branch on. Agreed calls also find ranks whose calls or arguments differ, and name the first
 * such call. After shg_step_end(), shg_check() or shg_clear_error(), the status and the message are
 * the same on every rank too. */
#ifndef SHARDGRAD_CONTEXT_H
#define SHARDGRAD_CONTEXT_H

#include <mpi.h>

#include "shardgrad/types.h"

SHG_BEGIN_DECLS

typedef enum { SHG_CPU = 0, SHG_CUDA } shg_device_kind;

typedef struct {
    uint64_t size;
    uint64_t seed;              /* starts the stream of shg_next_key() */
    int32_t mesh[SHG_MAX_MESH]; /* default: the communicator's Cartesian shape, or one axis */
    shg_device_kind device;
    int32_t threads;     /* default: OMP_NUM_THREADS, or a fair share of the host's cores */
    int32_t check_nan;   /* fail at the first op that yields a NaN; so does SHG_CHECK_NAN=1 */
    int32_t allow_tf32;  /* let a GPU round float32 products to TF32 */
    int32_t timed_plans; /* choose FFT and convolution plans by timing; runs then differ in bits */
    int32_t reserved;
} shg_ctx_opts;

/* Opens a context on a private copy of `comm`. Ranks fill the mesh in row-major order, as in
 * MPI_Cart_create. It starts MPI if the caller has not, and then ends it when the program exits; a
 * rank that exits early ends the job. The calling thread must be allowed to call MPI: the main one
 * needs MPI_THREAD_FUNNELED, and any other MPI_THREAD_SERIALIZED. If opening fails, shg_check()
 * says so, and the context can only be closed. */
SHG_API shg_ctx *shg_open(MPI_Comm comm, const shg_ctx_opts *opts);
/* The same, from a Fortran communicator handle. It does not start MPI, since a handle means nothing
 * before MPI_Init, and returns null if MPI is not running. */
SHG_API shg_ctx *shg_open_fortran(MPI_Fint comm, const shg_ctx_opts *opts);
/* Frees the context, and every tensor and object that it still owns. It may follow MPI_Finalize(),
 * but the profiler then prints nothing. */
SHG_API void shg_close(shg_ctx *ctx);

/* Local. This rank's number, the number of ranks, the mesh's shape and this rank's place in it. */
SHG_API int shg_rank(const shg_ctx *ctx);
SHG_API int shg_ranks(const shg_ctx *ctx);
SHG_API shg_dims shg_mesh(const shg_ctx *ctx);
SHG_API shg_dims shg_mesh_coords(const shg_ctx *ctx);
/* Local. The number of threads that this rank uses, for your own parallel loops to match. */
SHG_API int shg_threads(const shg_ctx *ctx);

/* Opens a step: a scope with its own part of the tape. Steps do not nest. */
SHG_API void shg_step_begin(shg_ctx *ctx);
/* Agreed. Frees the step's tensors and tape, and gives every rank the same verdict. After a
 * failure, the error and all accumulated gradients are dropped, so the next step starts clean. */
SHG_API shg_status shg_step_end(shg_ctx *ctx);

/* Agreed. Gives every rank the same verdict on the calls so far. An error stays in force. */
SHG_API shg_status shg_check(shg_ctx *ctx);
/* Agreed. As shg_check(), and then lets work go on. */
SHG_API shg_status shg_clear_error(shg_ctx *ctx);
/* Local. The latest failure's message, or "". After a verdict it is the same on every rank. */
SHG_API const char *shg_error(const shg_ctx *ctx);

/* Local. A new tensor belongs to the innermost scope. Ending the scope frees them all but
 * `result`, which passes to the enclosing scope and may be SHG_NONE. */
SHG_API void shg_scope_begin(shg_ctx *ctx);
SHG_API shg_tensor shg_scope_end(shg_ctx *ctx, shg_tensor result);

/* A fresh key for a random fill: a function of the seed and the number of keys drawn. */
SHG_API uint64_t shg_next_key(shg_ctx *ctx);
/* Starts those keys afresh, as if the context had been opened with this seed. */
SHG_API void shg_seed(shg_ctx *ctx, uint64_t seed);

typedef enum {
    SHG_BYTES_SENT = 0, /* tensor data given to other ranks, other than on its way to a file */
    SHG_MESSAGES_SENT,  /* point-to-point sends, and one for each collective */
    SHG_BYTES_LIVE,     /* tensor and scratch memory in use now */
    SHG_BYTES_PEAK,     /* the most that was in use at once */
    SHG_BYTES_HELD,     /* in use, or pooled for reuse */
    SHG_SYSTEM_ALLOCATIONS
} shg_counter;

/* Local. One of this rank's counters. */
SHG_API int64_t shg_count(const shg_ctx *ctx, shg_counter counter);
/* Local. Zeroes the totals, and lowers the peak to what is in use now. */
SHG_API void shg_reset_counters(shg_ctx *ctx);

SHG_END_DECLS

#endif
