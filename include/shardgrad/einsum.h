/* Sums of products, in Einstein's notation. */
#ifndef SHARDGRAD_EINSUM_H
#define SHARDGRAD_EINSUM_H

#include "shardgrad/types.h"

SHG_BEGIN_DECLS

/* PyTorch's einsum, such as "bixy,ioxy->boxy". Each operand has a letter for each axis, and letters
 * that the result lacks are summed over. Without "->", the result has the letters that appear once,
 * in ASCII order. "..." stands for the other axes. Axes of size 1 broadcast, and a letter that an
 * operand repeats takes its diagonal.
 *
 * Operands are real or complex; integers become real. They are multiplied in pairs, the smallest
 * product first. Where a summed letter is split, the result is a partial sum. */
SHG_API shg_tensor shg_einsum(const char *equation, const shg_tensor *operands, int count);

SHG_END_DECLS

#endif
