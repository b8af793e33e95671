/* Broadcasting, and the sharding rule of ops whose operands line up axis by axis. */
#ifndef SHG_OPS_ELEMENTWISE_BROADCAST_H
#define SHG_OPS_ELEMENTWISE_BROADCAST_H

#include "autograd/op.h"

/* Axes line up from the last, as in NumPy. */
bool shg_broadcasts_to(const shg_sharding *from, const shg_sharding *to);
/* Widens `shape` so that `other` broadcasts to it. False if their sizes clash. */
bool shg_widen(shg_sharding *shape, const shg_sharding *other);

/* Gives `out` the partitions of `in` on axes of equal size, where it has none and the mesh axes are
 * free.
 */
void shg_adopt_partitions(shg_sharding *out, const shg_sharding *in);
/* The same from all of the call's inputs, the largest first, so that the smaller ones move. */
void shg_adopt_input_partitions(shg_sharding *out, const shg_call *call);
/* Gives `in` the partitions of `out` on axes of equal size, no others, and no pending sum. */
void shg_follow_partitions(shg_sharding *in, const shg_sharding *out);

/* `x` broadcast to the shape and split of `sharding`, as a view. Differentiable. */
shg_tensor shg_broadcast_to(shg_tensor x, const shg_sharding *sharding);

/* The backward rule that gives every input the output's gradient. */
void shg_identity_vjp(shg_vjp *back);

#endif
