/* A fused run: a straight-line program of ops that act on each point alone.
 *
 * Every value in it is a flat array with an equal share of elements for each of the run's points,
 * so the kernel can take a tile of points through the whole program while the tile is in cache. A
 * value has the same bits whichever run computes it, since the tape relies on recomputing it. */
#ifndef SHG_KERNELS_FUSED_KERNEL_H
#define SHG_KERNELS_FUSED_KERNEL_H

#include "kernels/elementwise/kernel.h"

SHG_BEGIN_DECLS

/* x, y and z are the inputs, and are read as `rows` equal rows. */
typedef enum {
    SHG_FUSED_LOAD, /* the elements of `block`, in row-major order */
    SHG_FUSED_MAP,
    /* The rest run on the CPU alone. */
    SHG_FUSED_CAST,
    SHG_FUSED_VIEW,    /* as a load, but `block` gives strides into x, from `start` bytes on */
    SHG_FUSED_PRODUCT, /* x times the matrix of its batch in `block` (batch..., k, n), plus `bias`
                        */
    SHG_FUSED_ROW_SUM, /* `map.a` times each row's sum */
    SHG_FUSED_GELU_DERIVATIVE, /* at x; the op below computes it */
    SHG_FUSED_GELU,        /* of x. It also sets y, its derivative, which shares most of the work */
    SHG_FUSED_STANDARDIZE, /* (x - mean) / sqrt(variance + `map.a`), along each row */
    SHG_FUSED_STANDARDIZE_GRAD, /* the gradient of x, from y, that of the result */
    SHG_FUSED_SOFTMAX,
    SHG_FUSED_SOFTMAX_GRAD, /* the input's gradient, from the result x and its gradient y */
    /* Sums over the rows of each of `batches` equal ranges. No op of the same run may read them. */
    SHG_FUSED_SUM,  /* of x's rows, times `map.a` */
    SHG_FUSED_OUTER /* of the outer products of x's and y's rows */
} shg_fused_code;

enum { SHG_FUSED_INPUTS = 3, SHG_FUSED_NONE = -1 };

typedef struct {
    shg_fused_code code;
    shg_dtype dtype;          /* of the result */
    int in[SHG_FUSED_INPUTS]; /* earlier ops, or SHG_FUSED_NONE */
    int block, bias;          /* blocks that it reads, or SHG_FUSED_NONE */
    int out;                  /* the block that gets the result: dense, unless this is a sum */
    int64_t count;            /* the result's elements */
    int64_t rows, batches, start;
    shg_map_params map;
} shg_fused_op;

static inline bool shg_fused_is_sum(shg_fused_code code) {
    return code >= SHG_FUSED_SUM;
}

/* A GPU's program holds this many maps at most, and their loads. Each gives real or complex
 * numbers, all of one precision. */
enum { SHG_FUSED_DEVICE_MAPS = 8 };

/* Blocks: those that the ops name. None is empty. */
extern const shg_kernel shg_kernel_fused;
typedef struct {
    int64_t points; /* divides every op's rows, and every count but a sum's */
    int op_count;
    shg_fused_op ops[];
} shg_fused_params;

static inline size_t shg_fused_params_size(int op_count) {
    return offsetof(shg_fused_params, ops) + (size_t)op_count * sizeof(shg_fused_op);
}

SHG_END_DECLS

#endif
