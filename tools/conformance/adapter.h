/* Adapters turn a case's op and arguments into calls of the public API. Each file in ops/ serves
 * one family, and tests/conformance/generate.py defines each op. */
#ifndef SHG_CONFORMANCE_ADAPTER_H
#define SHG_CONFORMANCE_ADAPTER_H

#include <jansson.h>

#include "shardgrad/shardgrad.h"

enum { MAX_INPUTS = 16 };

typedef struct {
    shg_ctx *ctx;
    shg_tensor x[MAX_INPUTS]; /* SHG_NONE beyond `count` */
    int count;
    const json_t *args;
    const char *bad_arg; /* set by the readers below, if an argument is missing or malformed */
} op_call;

/* Set one of the three functions. A family's table ends with {0}. */
typedef struct {
    const char *op;
    shg_tensor (*run)(op_call *call);
    shg_tensor (*unary)(shg_tensor x);
    shg_tensor (*binary)(shg_tensor a, shg_tensor b);
} op_adapter;

extern const op_adapter basic_ops[], everyday_ops[], spectral_ops[], harmonic_ops[], product_ops[],
    convolution_ops[], indexing_ops[], fourier_ops[], particle_ops[], layer_ops[];

/* Null for an unknown op. */
const op_adapter *find_adapter(const char *op);
shg_tensor run_adapter(const op_adapter *adapter, op_call *call);

/* Whether the argument is there and not null, and whether it is this text. */
bool has_arg(const op_call *call, const char *name);
bool arg_is(const op_call *call, const char *name, const char *text);

int64_t integer_arg(op_call *call, const char *name);
double real_arg(op_call *call, const char *name);
bool bool_arg(op_call *call, const char *name);
/* The position of the argument's text in `choices`, which ends with null. */
int choice_arg(op_call *call, const char *name, const char *const *choices);
/* A list of integers, or one integer. */
shg_dims dims_arg(op_call *call, const char *name);
/* A list of [low, high] pairs. */
void pairs_arg(op_call *call, const char *name, shg_dims *low, shg_dims *high);
/* A padding mode for all of `count` axes, or a list with one for each. */
void edges_arg(op_call *call, const char *name, int64_t count, shg_edge *edges);

#endif
