/* The index-list twin of the exchange: send chosen rows to chosen ranks, and bring answers back.
 *
 * Rows arrive in order of their sender's rank, and then as the sender listed them, so sums over
 * them are the same on every run. A rank may send to itself, which counts as no bytes. One route
 * carries any number of blocks, either way. Every rank calls each function, but for the local ones.
 */
#ifndef SHG_DIST_EXCHANGE_ROUTE_H
#define SHG_DIST_EXCHANGE_ROUTE_H

#include "dist/transport.h"

typedef struct {
    shg_world *world;
    int64_t leaving, arriving; /* this rank's numbers of rows */
    int64_t *places;           /* on the host: each listed row's place in the order of leaving */
    shg_block rows;            /* on the device: the listed rows' numbers, in that order */

    shg_buffer *buffer;
    int64_t *to_each, *from_each;
    shg_message *messages;
} shg_route;

/* Plans to send row rows[k] to rank ranks[k], for k below `count`. Both lists are in host memory.
 * A row is named by its global index, and may be listed many times. Close it even if this fails. */
bool shg_route_open(shg_world *world, shg_route *route, const int64_t *rows, const int *ranks,
                    int64_t count);
/* Local. */
void shg_route_close(shg_route *route);

/* Fills `arrivals`, which has route->arriving rows on axis `dim`, with the rows that ranks chose
 * from their blocks `from`. Both may have any strides. */
bool shg_route_send(const shg_route *route, const shg_block *arrivals, const shg_block *from,
                    int dim);
/* The adjoint: adds each row of `arrivals` into the row of its sender's `to` that it stands for. */
bool shg_route_return(const shg_route *route, const shg_block *to, const shg_block *arrivals,
                      int dim);

/* For callers that pack rows themselves. A send buffer is dense, with the rows' axis outermost. */
typedef struct {
    shg_block block;
    shg_buffer *buffer;
} shg_send_buffer;

/* Local. Room for `count` rows like those of `model`. If memory runs out, the world is failed. */
shg_send_buffer shg_send_buffer_new(shg_world *world, const shg_block *model, int dim,
                                    int64_t count);
void shg_send_buffer_free(shg_world *world, shg_send_buffer *send_buffer);
/* Moves the blocks of send buffers: `leaving` rows into `arriving` ones, or backwards the other
 * way. */
bool shg_route_move(const shg_route *route, const shg_block *to, const shg_block *from, int dim,
                    bool backwards);

#endif
