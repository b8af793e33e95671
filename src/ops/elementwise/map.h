/* What elementwise ops share. Each is a function from kernels/elementwise/functions.def and a VJP.
 * The types that it takes and gives follow from that function's row. */
#ifndef SHG_OPS_ELEMENTWISE_MAP_H
#define SHG_OPS_ELEMENTWISE_MAP_H

#include "autograd/op.h"
#include "kernels/elementwise/kernel.h"

typedef struct {
    shg_op op;
    shg_map_fn fn;
    bool linear; /* in all inputs together, so a pending sum may stay pending */
} shg_map_op;

/* Their attributes are a shg_map_params. */
bool shg_map_rule(shg_call *call);
void shg_map_forward(shg_call *call);

/* A shg_map_op. After the SHG_SAVE_ bits that its VJP needs, `.linear = true` may follow. */
#define SHG_MAP_OP(op_name, map_fn, op_vjp, ...)                                                   \
    {                                                                                              \
        .fn = (map_fn), .op.name = (op_name), .op.rule = shg_map_rule,                             \
        .op.forward = shg_map_forward, .op.defer = shg_map_defer, .op.vjp = (op_vjp),              \
        .op.saves = __VA_ARGS__                                                                    \
    }

/* Applies the op, with the scalar parameters a and b. */
shg_tensor shg_map_with(const shg_map_op *op, const shg_tensor *inputs, double a, double b);

static inline shg_tensor shg_map1(const shg_map_op *op, shg_tensor x) {
    return shg_map_with(op, &x, 0, 0);
}

static inline shg_tensor shg_map2(const shg_map_op *op, shg_tensor x, shg_tensor y) {
    return shg_map_with(op, (shg_tensor[]){x, y}, 0, 0);
}

/* The rest is for VJPs, whose scope frees what these make. */
static inline const shg_map_params *shg_map_params_of(const shg_vjp *back) {
    return back->attrs;
}

/* The VJP of a function that is constant between its jumps. */
void shg_zero_vjp(shg_vjp *back);

/* The conjugate, or `x` itself if it is real. */
static inline shg_tensor shg_conjugated(shg_tensor x) {
    return shg_is_complex(shg_dtype_of(x)) ? shg_conj(x) : x;
}

static inline shg_tensor shg_is_zero(shg_tensor x) {
    return shg_equal(x, shg_scalar_like(x, 0));
}

/* `x`, but `value` where `condition` holds. */
static inline shg_tensor shg_replaced(shg_tensor x, shg_tensor condition, double value) {
    return shg_where(condition, shg_scalar_like(x, value), x);
}

#endif
