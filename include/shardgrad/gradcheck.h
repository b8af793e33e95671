/* Checking the gradients of a function of sharded tensors, such as your own op or model. */
#ifndef SHARDGRAD_GRADCHECK_H
#define SHARDGRAD_GRADCHECK_H

#include "shardgrad/types.h"

SHG_BEGIN_DECLS

/* Gives a real or complex tensor of any shape, and the same one each time for the same inputs. It
 * runs in a scope of its own, and shg_next_key() gives it the same keys each time. */
typedef shg_tensor (*shg_function)(const shg_tensor *inputs, void *user);

typedef struct {
    uint64_t size;
    uint64_t key;         /* of the random cotangent and directions */
    double step;          /* of the differences; default: 1e-6, or 1e-2 in single precision */
    double tolerance;     /* relative to the largest entry; default: 1e-6, or 1e-2 likewise */
    int32_t quick;        /* difference along random directions, not element by element */
    int32_t second_order; /* check the gradient's own gradient too */
    int32_t splits;       /* check that other placements give the same values and gradients */
    int32_t reserved;
} shg_gradcheck_opts;

/* Compares the tape's gradients of `function` with central differences, for each real or complex
 * input. That takes two calls an element, or a few calls an input with .quick. Prefer double
 * precision. With .splits, it also runs with all inputs replicated, and with each in turn partial
 * and split on each axis, evenly and with an empty shard.
 *
 * A mismatch fails the context with SHG_ERR_CHECK. The message names the input, the global index,
 * both values and the placement.
 *
 * An input that already requires a gradient is nudged in place and then restored, so `function` may
 * reach it by another route, as a model does its parameters. No gradient is accumulated. */
SHG_API shg_status shg_gradcheck(shg_function function, const shg_tensor *inputs, int count,
                                 void *user, const shg_gradcheck_opts *opts);

SHG_END_DECLS

#endif
