/* Broadcasting, and the sharding rule of ops whose operands line up axis by axis. */
#ifndef SHG_OPS_ELEMENTWISE_BROADCAST_H
#define SHG_OPS_ELEMENTWISE_BROADCAST_H

#include "autograd/op.h"

/* Axes line up from the last, as in NumPy. */
bool shg_broadcasts_to(const shg_dist *from, const shg_dist *to);
/* Widens `shape` so that `other` broadcasts to it. False if their sizes clash. */
bool shg_widen(shg_dist *shape, const shg_dist *other);

/* Gives `out` the cuts of `in` on axes of equal size, where it has none and the mesh axes are free.
 */
void shg_take_cuts(shg_dist *out, const shg_dist *in);
/* The same from all of the call's inputs, the largest first, so that the smaller ones move. */
void shg_take_input_cuts(shg_dist *out, const shg_call *call);
/* Gives `in` the cuts of `out` on axes of equal size, no others, and no pending sum. */
void shg_follow_cuts(shg_dist *in, const shg_dist *out);

/* `x` broadcast to the shape and split of `dist`, as a view. Differentiable. */
shg_tensor shg_spread(shg_tensor x, const shg_dist *dist);

/* The backward rule that gives every input the output's gradient. */
void shg_pass_gradient(shg_back *back);

#endif
