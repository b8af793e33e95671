/* Moving bytes between ranks. Each function here is called by every rank of the world, agrees
 * first, and returns false if the world has failed. Sizes may exceed 2^31. */
#ifndef SHG_DIST_TRANSPORT_H
#define SHG_DIST_TRANSPORT_H

#include "device/accelerator.h"
#include "dist/world.h"

/* Sends and receives all of `messages`. Empty ones are skipped. */
bool shg_transfer(shg_world *world, const shg_message *messages, int count);

/* Local work, done in steps while messages travel. A step returns whether another is left. */
typedef struct shg_overlap {
    bool (*step)(void *arg);
    void *arg;
} shg_overlap;

/* As shg_transfer(). It also does all of `overlap`, which may be null, unless it returns false.
 */
bool shg_transfer_while(shg_world *world, const shg_message *messages, int count,
                        const shg_overlap *overlap);

/* Sums dense device memory, in place, over the ranks along `axes`. */
bool shg_all_reduce(shg_world *world, shg_axes axes, void *data, shg_dtype dtype, int64_t count);

/* Among the ranks along `axes`. */
bool shg_run_collective(shg_world *world, shg_axes axes, const shg_collective *call);

/* For sizes and other small facts in host memory. They are not counted as bytes sent. */
bool shg_host_all_gather(shg_world *world, const void *mine, int bytes, void *all);
bool shg_host_all_to_all(shg_world *world, const int64_t *for_each, int64_t *from_each);
bool shg_host_broadcast(shg_world *world, void *data, int bytes, int root);
bool shg_host_max(shg_world *world, int64_t *values, int count);
/* Modulo 2^64. */
bool shg_host_sum(shg_world *world, uint64_t *value);
/* As shg_transfer(), for the bytes of a file that is being written. */
bool shg_host_transfer(shg_world *world, const shg_message *messages, int count);
/* Overwrites rank 0's `data` with that of `sender`. */
bool shg_host_send_to_first(shg_world *world, int sender, void *data, int bytes);

/* Waits, yielding the core if the host is crowded. This one is local. */
void shg_wait(shg_world *world, MPI_Request *requests, int count);

#endif
