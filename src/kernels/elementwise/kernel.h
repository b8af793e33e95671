/* Copies, fills and maps. All take any strides, negative ones too.
 * An input may have zero strides; an output never overlaps itself. */
#ifndef SHG_KERNELS_ELEMENTWISE_KERNEL_H
#define SHG_KERNELS_ELEMENTWISE_KERNEL_H

#include "device/device.h"

SHG_BEGIN_DECLS

/* Blocks: to, from, of one shape. No parameters. Converts between any two types: complex to real
 * keeps the real part, anything to bool is `!= 0`, and real to int64 truncates and saturates, with
 * NaN as 0. It cannot fail. */
extern const shg_kernel shg_kernel_copy;

/* Blocks: to. Each element is first + step * (its global index on the last axis). Cannot fail. */
extern const shg_kernel shg_kernel_fill;
typedef struct {
    double first, step;
} shg_fill_params;

/* Blocks: to (real or complex). Each element is a function of the key and its row-major index in a
 * tensor of `global_shape`, with the same bits for every split and instruction set. */
extern const shg_kernel shg_kernel_random;
typedef struct {
    uint64_t key;
    int64_t global_shape[SHG_MAX_DIMS];
    bool normal; /* else uniform in [0, 1) */
} shg_random_params;

/* x, y and z are the inputs; a and b the parameters. All blocks share a type unless noted.
 * Types taken: R real, C complex, I int64, B bool. */
typedef enum {
    SHG_MAP_NEG,    /* RCI */
    SHG_MAP_ABS,    /* RCI; complex gives real */
    SHG_MAP_SIGN,   /* R: -1, 0 or 1 */
    SHG_MAP_SQUARE, /* RCI */
    SHG_MAP_EXP,    /* RC */
    SHG_MAP_CONJ,   /* C */
    SHG_MAP_LOG,    /* R, and so on to SHG_MAP_SILU */
    SHG_MAP_SQRT,
    SHG_MAP_SIN,
    SHG_MAP_COS,
    SHG_MAP_ERF,
    SHG_MAP_TANH,
    SHG_MAP_SIGMOID,
    SHG_MAP_RELU,
    SHG_MAP_GELU,
    SHG_MAP_SILU,
    SHG_MAP_SCALE,    /* RCI: a x */
    SHG_MAP_SHIFT,    /* RCI: x + a */
    SHG_MAP_POW,      /* R: x to the power a */
    SHG_MAP_CLAMP,    /* RI: min(max(x, a), b); NaN stays */
    SHG_MAP_ISFINITE, /* RCIB, gives bool */
    SHG_MAP_ADD,      /* RCI; the output may be x itself; cannot fail */
    SHG_MAP_SUB,      /* RCI */
    SHG_MAP_MUL,      /* RCI; a complex x may have a real y of its precision */
    SHG_MAP_DIV,      /* RC; likewise */
    SHG_MAP_MINIMUM,  /* RIB; NaN wins */
    SHG_MAP_MAXIMUM,
    SHG_MAP_COMPLEX, /* R, gives complex: x + i y */
    SHG_MAP_EQUAL,   /* RCIB, gives bool */
    SHG_MAP_NOT_EQUAL,
    SHG_MAP_LESS, /* RIB, gives bool */
    SHG_MAP_LESS_EQUAL,
    SHG_MAP_TANH_GRAD,    /* R: x (1 - y^2), with x the gradient and y the output */
    SHG_MAP_SIGMOID_GRAD, /* R: x y (1 - y) */
    SHG_MAP_RELU_GRAD,    /* R: y > 0 ? x : 0 */
    SHG_MAP_GELU_GRAD,    /* R: x gelu'(y), with y the input */
    SHG_MAP_SILU_GRAD,    /* R: x silu'(y) */
    SHG_MAP_WHERE,        /* RCIB: x ? y : z, with a bool x */
    SHG_MAP_COUNT
} shg_map_fn;

static inline int shg_map_arity(shg_map_fn fn) {
    return fn < SHG_MAP_ADD ? 1 : fn < SHG_MAP_WHERE ? 2 : 3;
}

/* Blocks: out, then the inputs, all of one shape. */
extern const shg_kernel shg_kernel_map;
typedef struct {
    shg_map_fn fn;
    int32_t reserved; /* so that ops' attributes have no padding */
    double a, b;
} shg_map_params;

SHG_END_DECLS

#endif
