/* The kernels of kernels/fno/kernel.h in plain loops, with sums in double precision. */
#ifndef SHG_TESTS_FNO_REFERENCE_H
#define SHG_TESTS_FNO_REFERENCE_H

#include "kernels/fno/kernel.h"

shg_kernel_fn shg_reference_truncated_dft, shg_reference_block, shg_reference_block_grad,
    shg_reference_head, shg_reference_head_grad, shg_reference_mix;

#endif
