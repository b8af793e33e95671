/* Small jobs on rows of shg_real_t that are in cache. None touches memory outside its arrays. */
#ifndef SHG_KERNELS_CPU_ROWS_H
#define SHG_KERNELS_CPU_ROWS_H

#include "kernels/cpu/simd.h"

/* Copies a matrix that has any strides into dense rows, `pitch` apart. Swap `rows` with `columns`,
 * and the two steps, to transpose it. */
#define shg_pack SHG_THIS_REAL(shg_pack)
void shg_pack(shg_real_t *to, int64_t pitch, const shg_real_t *from, int64_t rows, int64_t columns,
              int64_t row_step, int64_t column_step);

/* Fills a block that has no gaps with zeros. It may be empty. */
static inline void shg_zero_dense(const shg_block *block) {
    int64_t bytes = shg_block_count(block) * shg_dtype_size(block->dtype);
    if (bytes > 0) memset(block->data, 0, (size_t)bytes);
}

/* Adds the rows, which are `pitch` apart, into the one row of `sums`. */
#define shg_add_rows SHG_THIS_REAL(shg_add_rows)
void shg_add_rows(shg_real_t *sums, const shg_real_t *from, int64_t pitch, int64_t rows,
                  int64_t columns);

/* The sum of the products of two dense runs. Its error does not grow with their length. */
#define shg_dot SHG_THIS_REAL(shg_dot)
double shg_dot(const shg_real_t *a, const shg_real_t *b, int64_t count);

/* GELU, and its derivative unless `derivatives` is null. `values` may be `x`. */
#define shg_gelu_row SHG_THIS_REAL(shg_gelu_row)
void shg_gelu_row(shg_real_t *values, shg_real_t *derivatives, const shg_real_t *x, int64_t count);

#endif
