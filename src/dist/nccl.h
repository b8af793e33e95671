/* How device memory travels: by NCCL if every rank has a device to itself, and else
 * through pinned host memory. */
#ifndef SHG_DIST_NCCL_H
#define SHG_DIST_NCCL_H

#include "device/accelerator.h"
#include "dist/world.h"

/* Collective, once the device is open on every rank. SHG_NCCL=0 forbids NCCL, and 1 forces it. */
void shg_nccl_open(shg_world *world);
void shg_nccl_close(shg_world *world);

/* Local. If the device has broken, tells the ranks that may be waiting for its traffic. */
void shg_nccl_give_notice(shg_world *world);
/* Once every rank is closing: receives those that none has read, as MPI requires. */
void shg_nccl_drain_notices(shg_world *world);

/* The communicator of `group`, the ranks along `axes`, made when first used. Every rank of the
 * world calls it, after an agreement. Null means that the world has failed. */
void *shg_nccl_along(shg_world *world, shg_axes axes, MPI_Comm group);

/* Room on the host for device memory that MPI cannot read, until the next call. Null if none is
 * needed, or if it ran out, which fails the world. */
char *shg_staging_for(shg_world *world, int64_t bytes);

#endif
