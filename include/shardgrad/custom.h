/* Your own ops. Write a kernel for one rank's blocks, and name the operands' axes; the engine
 * places the inputs, fetches their halos, allocates the outputs and records the call.
 *
 *     static shg_status slope_kernel(const shg_custom_args *args) {
 *         shg_block u = args->in[0], v = args->out[0];
 *         for (int64_t i = 0; i < v.shape[0]; i++)
 *             SHG_AT(double, v, i) = SHG_AT(double, u, i + 1) - SHG_AT(double, u, i);
 *         return SHG_OK;
 *     }
 *
 *     shg_tensor slope(shg_tensor u) {
 *         return shg_custom(&u, 1, SHG_OPTS(shg_custom_op, .name = "slope", .axes = "x -> x",
 *                                           .types = (shg_dtype[]){SHG_F64, SHG_F64},
 *                                           .halo_high = SHG_DIMS(1), .cpu = slope_kernel));
 *     }
 */
#ifndef SHARDGRAD_CUSTOM_H
#define SHARDGRAD_CUSTOM_H

#include "shardgrad/shape.h"

SHG_BEGIN_DECLS

enum { SHG_CUSTOM_INPUTS = 8, SHG_CUSTOM_OUTPUTS = 4 }; /* the most that an op may have */

/* Element (i, j, ...) of a block, by local index. Ghosts lie below 0, and from the shape up. */
#define SHG_AT(type, block, ...) SHG_AT_PADDED(type, block, __VA_ARGS__, 0, 0, 0, 0, 0, 0, 0, 0)
#define SHG_AT_PADDED(type, b, i, j, k, l, m, n, o, p, ...)                                        \
    (((type *)(b).data)[(i) * (b).strides[0] + (j) * (b).strides[1] + (k) * (b).strides[2] +       \
                        (l) * (b).strides[3] + (m) * (b).strides[4] + (n) * (b).strides[5] +       \
                        (o) * (b).strides[6] + (p) * (b).strides[7]])

/* What a kernel gets. A block's shape and offset leave out its ghosts. */
typedef struct {
    const shg_block *in, *out; /* forward sets every element of `out`; a sum starts at zero */
    /* For a backward kernel, which adds into `grad_in`. That starts at zero, and has the ghosts
     * that its input has. One that belongs to an integer or bool input has no data. */
    const shg_block *grad_in, *grad_out;
    const shg_dims *in_shapes, *out_shapes; /* global */
    const void *attrs;
    void *stream;    /* launch CUDA kernels on this cudaStream_t */
    int32_t threads; /* this rank's share of the cores */
    int32_t reserved;
} shg_custom_args;

/* It calls nothing of the library but shg_custom_fail(), and is skipped if it has nothing to set.
 */
typedef shg_status shg_custom_kernel(const shg_custom_args *args);

/* Local. Return this from a kernel to fail with a printf-style message. */
SHG_API __attribute__((format(printf, 2, 3))) shg_status
shg_custom_fail(const shg_custom_args *args, const char *format, ...);

/* What an op's VJP gets. It sets `grad_in` with ops, in any placement; SHG_NONE means zero. */
typedef struct {
    const shg_tensor *in, *out, *grad_out;
    shg_tensor *grad_in;
    const bool *needed; /* for each input, whether its gradient is wanted */
    const void *attrs;
} shg_custom_grads;

typedef void shg_custom_backward(const shg_custom_grads *grads);

/* Describes one call. All that it points to is copied, so it may be built on the spot. */
typedef struct {
    uint64_t size;
    const char *name; /* for errors and the profiler */

    /* The shape and sharding rule: a letter for each axis of each operand, as in einsum, such as
     * "bix, oi -> box". "..." stands for the same run of axes wherever it appears. Axes with one
     * letter have one size and are split alike, as the earliest input that splits them is. An
     * output that lacks a letter is a sum over it, to which each rank adds its own blocks' share.
     * Default: one shape for all operands. */
    const char *axes;
    const char
        *whole;     /* letters never to split, since the kernel needs all of them; "." is "..." */
    shg_dims sizes; /* of the letters that only outputs have, as they first appear */
    /* For each input and then each output. Inputs are converted to theirs. Default: inputs come as
     * they are, and outputs have the type of the first. */
    const shg_dtype *types;

    /* Ghost cells that the kernel reads, on the last axes, as for shg_halo(). */
    shg_dims halo_low, halo_high;
    const shg_pad_opts *edges;
    uint32_t halo_inputs; /* bit i gives input i the halo; default: the first input alone */
    int32_t any_strides;  /* else each input, with any ghosts, is row-major with no gaps */

    const void *attrs; /* plain data for the kernels and the VJP; ranks may differ in it */
    uint64_t attrs_size;

    /* On a GPU, a `cpu` kernel with no `cuda` twin runs on copies of the blocks in host memory. */
    shg_custom_kernel *cpu, *cuda;

    /* A rule written in ops has derivatives of every order. Backward kernels serve where there is
     * no rule, and refuse a second derivative. With neither, a gradient is an error. */
    shg_custom_backward *backward;
    shg_custom_kernel *cpu_backward, *cuda_backward;
    int32_t forget_inputs; /* backward never reads `in`, so the tape need not hold it */
    int32_t save_outputs;  /* backward reads `out` */
} shg_custom_op;

/* Applies an op that has one output, or several. After a failure the outputs are poison. */
SHG_API shg_tensor shg_custom(const shg_tensor *inputs, int input_count, const shg_custom_op *op);
SHG_API shg_status shg_custom_many(const shg_tensor *inputs, int input_count, shg_tensor *outputs,
                                   int output_count, const shg_custom_op *op);

SHG_END_DECLS

#endif
