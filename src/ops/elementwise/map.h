/* What elementwise ops share. Each one is a row of this type and a backward rule. */
#ifndef SHG_OPS_ELEMENTWISE_MAP_H
#define SHG_OPS_ELEMENTWISE_MAP_H

#include "autograd/op.h"
#include "kernels/elementwise/kernel.h"

/* The kinds of element that a function computes on. Another is promoted to the next one here. */
enum { SHG_ON_BOOL = 1, SHG_ON_INT = 2, SHG_ON_REAL = 4, SHG_ON_COMPLEX = 8 };
enum { SHG_ON_FLOAT = 12, SHG_ON_NUMBER = 14, SHG_ON_ORDERED = 7, SHG_ON_ANY = 15 };

typedef enum { SHG_GIVES_SAME = 0, SHG_GIVES_REAL, SHG_GIVES_COMPLEX, SHG_GIVES_BOOL } shg_gives;

typedef struct {
    shg_op op;
    shg_map_fn fn;
    unsigned kinds;
    shg_gives gives;
    bool linear;      /* in all inputs together, so a pending sum may stay pending */
    bool real_second; /* its kernel takes a complex first input with a real second */
} shg_map_op;

/* Their attributes are a shg_map_params. */
bool shg_map_rule(shg_call *call);
void shg_map_forward(shg_call *call);

/* The `op` of a row. */
#define SHG_MAP_OP(op_name, backward_rule, saved)                                                  \
    {                                                                                              \
        .name = (op_name), .rule = shg_map_rule, .forward = shg_map_forward,                       \
        .vjp = (backward_rule), .saves = (saved)                                                   \
    }

shg_tensor shg_map_with(const shg_map_op *row, const shg_tensor *inputs, double a, double b);

static inline shg_tensor shg_map1(const shg_map_op *row, shg_tensor x) {
    return shg_map_with(row, &x, 0, 0);
}

static inline shg_tensor shg_map2(const shg_map_op *row, shg_tensor x, shg_tensor y) {
    return shg_map_with(row, (shg_tensor[]){x, y}, 0, 0);
}

/* For backward rules: the conjugate, or `x` itself if it is real. */
static inline shg_tensor shg_conjugated(shg_tensor x) {
    return shg_is_complex(shg_dtype_of(x)) ? shg_conj(x) : x;
}

#endif
