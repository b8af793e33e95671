/* The GEMM microkernel: a matrix product on one thread, for operands that are in cache.
 *
 * Vectors run along the columns, so b's and out's rows are dense; shg_pack() makes them so. The
 * left operand is read a number at a time, with any strides. Any size will do, and no memory
 * outside the operands is touched. Each sum is taken in order, in shg_real_t, so cut a long depth
 * into a few hundred at a time and add them into a shg_accumulator. */
#ifndef SHG_KERNELS_CPU_GEMM_H
#define SHG_KERNELS_CPU_GEMM_H

#include "kernels/cpu/prefetch.h"

/* The tile of the result that stays in registers. Multiples of it are fastest. */
enum { SHG_GEMM_ROWS = 6, SHG_GEMM_COLUMNS = SHG_REGISTERS / 8 * SHG_LANES };

/* out (rows, columns) = (a (rows, depth) times b (depth, columns) + bias) * factor. Steps and
 * pitches count numbers. */
typedef struct {
    int64_t rows, columns, depth;
    shg_real_t *out;
    int64_t out_pitch;
    const shg_real_t *a;
    int64_t a_row_step, a_depth_step;
    const shg_real_t *b;
    int64_t b_pitch;

    /* The rest may be left zero. */
    const shg_real_t *bias;   /* one row, which is added to each */
    const shg_real_t *factor; /* (rows, columns), multiplied element by element; it may be `out` */
    int64_t factor_pitch;
    bool add; /* the result is added to what `out` holds */
    shg_prefetch *prefetch;
} shg_gemm_args;

#define shg_gemm SHG_THIS_REAL(shg_gemm)
void shg_gemm(const shg_gemm_args *args);

#endif
