/* The parts of the CPU's convolution. conv.real.c chooses among them. */
#ifndef SHG_KERNELS_CONV_CPU_H
#define SHG_KERNELS_CONV_CPU_H

#include "kernels/conv/cells.h"
#include "kernels/cpu/arena.h"

/* One or more terms of an implicit GEMM's sums, from these offsets on. */
typedef struct {
    int64_t a, b, length;
} shg_segment;

enum { SHG_SEGMENT_LENGTH = 128 }; /* at most; it keeps b in the first cache, and sums short */

/* A matrix product whose left operand is never formed. Row i of the result, at c + c_rows[i], is
 * the sum over the segments s and k below s.length of
 *
 *     a[a_rows[i] + s.a + k a_step] times the row at b + s.b + k b_pitch.
 *
 * With cells as rows and taps as terms this is the forward pass, and the other way round it is
 * backward weights. */
typedef struct {
    shg_real_t *c;
    const shg_real_t *a, *b;
    const shg_real_t *bias; /* or null */
    bool add;               /* to what c holds, instead of the bias */
    bool terms_pair;        /* a_step is 1, and each segment's length is even */
    bool rows_pair;         /* the rows are even in number, and a's lie side by side in twos */
    int64_t rows, width, a_step, b_pitch, segment_count;
    int64_t *a_rows, *c_rows;
    shg_segment *segments;
} shg_implicit_gemm_args;

#define shg_implicit_gemm SHG_THIS_REAL(shg_implicit_gemm)
void shg_implicit_gemm(const shg_implicit_gemm_args *args, shg_lookahead *ahead);

/* The planes of Winograd's transform: 6 for each level, `step` apart. In each, a cell stands for a
 * quad on the tiling's level axes, or for three taps. */
typedef struct {
    shg_cells first;
    int64_t step;
} shg_planes;

typedef enum {
    SHG_TRANSFORM_X,
    SHG_TRANSFORM_Y,
    SHG_TRANSFORM_W,
    SHG_TRANSFORM_BACK_Y, /* it adds `bias`, and writes only the cells that `cells` has */
    SHG_TRANSFORM_BACK_W
} shg_transform_kind;

/* A transform of `width` channels between cells and planes, which hold whole vectors. */
typedef struct {
    shg_transform_kind kind;
    const shg_tiling *tiling;
    shg_cells cells;
    shg_planes planes;
    int64_t width;
    const shg_real_t *bias;
} shg_winograd_args;

#define shg_winograd SHG_THIS_REAL(shg_winograd)
void shg_winograd(const shg_winograd_args *args, shg_lookahead *ahead);

/* The transforms mix neighbouring cells, so each output gets rounding errors from cells that it
 * does not read. This says whether those are safe: finite, and none far larger than the rest. The
 * box has no padding. Each of `groups` runs of `width` channels is judged alone, in pieces of
 * `piece` cells on each level axis. */
#define shg_suits_winograd SHG_THIS_REAL(shg_suits_winograd)
bool shg_suits_winograd(const shg_tiling *tiling, const shg_cells *box, int piece, int64_t groups,
                        int64_t width);

/* A forward or backward-weights pass that is depthwise, or has one input or few outputs. No tensor
 * but x may be empty. */
#define shg_conv_lanewise SHG_THIS_REAL(shg_conv_lanewise)
void shg_conv_lanewise(shg_arena *arena, const shg_conv_problem *p);

#endif
