/* Gradients. An op is recorded when one of its inputs requires a gradient.
 *
 * A gradient has its tensor's type, shape and split. A complex one is dL/dRe + i dL/dIm. */
#ifndef SHARDGRAD_TAPE_H
#define SHARDGRAD_TAPE_H

#include "shardgrad/types.h"

SHG_BEGIN_DECLS

/* Asks for gradients with respect to `x`, a real or complex tensor. Returns `x`. */
SHG_API shg_tensor shg_require_grad(shg_tensor x);
/* Stops asking, and forgets the gradient so far. `x` must be a leaf. Returns `x`. */
SHG_API shg_tensor shg_freeze(shg_tensor x);
/* Local. Whether gradients flow to `x`; whether it is a leaf, which no op on the tape has made; and
 * whether shg_backward() has accumulated a gradient for it. */
SHG_API bool shg_requires_grad(shg_tensor x);
SHG_API bool shg_is_leaf(shg_tensor x);
SHG_API bool shg_has_grad(shg_tensor x);
/* The values of `x`, cut off from the tape. */
SHG_API shg_tensor shg_detach(shg_tensor x);
/* Nothing is recorded between these two. They nest. */
SHG_API void shg_no_grad_begin(shg_ctx *ctx);
SHG_API void shg_no_grad_end(shg_ctx *ctx);

/* Agreed. Adds the gradient of `loss`, a real tensor of one element, to each tensor that requires
 * one, summed over ranks. It frees the tape as it goes, so it runs once for each loss. */
SHG_API shg_status shg_backward(shg_tensor loss);
/* The gradient that shg_backward() has accumulated for `x`, which requires one, or zeros. */
SHG_API shg_tensor shg_grad_of(shg_tensor x);
/* Forgets that gradient. */
SHG_API void shg_zero_grad(shg_tensor x);

/* The gradient of sum(y) with respect to `x`. It is recorded, so a loss may contain it. It is
 * zero if `y` does not depend on `x`, as when `x` is a slice of an input, made after `y`. For an
 * error there, as in PyTorch, use shg_grads() with .refuse_unused. */
SHG_API shg_tensor shg_grad(shg_tensor y, shg_tensor x);

typedef struct {
    uint64_t size;
    shg_tensor cotangent;  /* the gradient that arrives at y; default: ones */
    int32_t record;        /* make the results differentiable; implies keep_tape */
    int32_t keep_tape;     /* allow another backward pass through y */
    int32_t refuse_unused; /* fail if no gradient reaches a tensor, and do not give it zeros */
    int32_t reserved;
} shg_grads_opts;

/* Agreed. shg_backward() from a tensor of any shape, with these options but .record. */
SHG_API shg_status shg_backward_with(shg_tensor y, const shg_grads_opts *opts);

/* The gradients of `y` with respect to `count` tensors, which accumulate nothing. One that `y`
 * does not depend on gets zeros. It is an error if `y` was not recorded. */
SHG_API shg_status shg_grads(shg_tensor y, const shg_tensor *xs, int count, shg_tensor *grads,
                             const shg_grads_opts *opts);

/* The Jacobian-vector product: how `y` changes when each of the `count` tensors xs[i] moves along
 * tangents[i], which has its shape. It is recorded, and leaves the tape as it was. It costs two
 * backward passes, and needs ops that have second derivatives. */
SHG_API shg_tensor shg_jvp(shg_tensor y, const shg_tensor *xs, const shg_tensor *tangents,
                           int count);

/* A stretch of a program. It reads `inputs`, at least one, sets `outputs`, and does the same each
 * time. */
typedef void (*shg_stretch)(const shg_tensor *inputs, shg_tensor *outputs, void *user);

/* Runs `stretch`, keeping only its inputs, and again when the backward pass reaches it, with the
 * same random keys. It may also use tensors that outlive that pass, such as parameters. The
 * `user_size` bytes at `user` are copied; with a size of 0, the pointer itself is kept.
 *
 * The backward pass fails if the second run differs: in a call, in an argument, or in a tensor or
 * host data that it reads. On a GPU, the .attrs of a shg_custom() op are not compared. */
SHG_API shg_status shg_recompute(shg_stretch stretch, const shg_tensor *inputs, int input_count,
                                 shg_tensor *outputs, int output_count, void *user,
                                 size_t user_size);

/* One step of a loop, counted from 0. It reads `state` and sets `next`, which have the same length.
 */
typedef void (*shg_loop_body)(const shg_tensor *state, shg_tensor *next, int64_t step, void *user);

/* Runs `steps` steps of `body` from `state`, which is `count` tensors, and sets `result`, which may
 * be the same array. Each step is recomputed as by shg_recompute(), and few states are kept: at
 * most 15 for each factor of 16 in `steps`, and 27 for 1,000 steps. Each such factor also costs one
 * more run of every step. For a loss on every step, make its running sum part of the state. A
 * recorded gradient, such as that of shg_grad(), holds every step's values, and so does a loop
 * inside another recomputed function. */
SHG_API shg_status shg_recompute_loop(shg_loop_body body, int64_t steps, const shg_tensor *state,
                                      shg_tensor *result, int count, void *user, size_t user_size);

SHG_END_DECLS

#endif
