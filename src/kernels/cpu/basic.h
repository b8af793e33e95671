/* What the basic kernels of one instruction set offer each other. */
#ifndef SHG_KERNELS_CPU_BASIC_H
#define SHG_KERNELS_CPU_BASIC_H

#include "kernels/cpu/simd.h"
#include "kernels/cpu/walk.h"
#include "kernels/elementwise/kernel.h"

shg_kernel_fn SHG_THIS_ISA(shg_cpu_copy), SHG_THIS_ISA(shg_cpu_fill), SHG_THIS_ISA(shg_cpu_random),
    SHG_THIS_ISA(shg_cpu_map), SHG_THIS_ISA(shg_cpu_reduce), SHG_THIS_ISA(shg_cpu_matmul);

/* Copies a matrix of any size, converting its type and transposing as need be. */
void SHG_THIS_ISA(shg_copy_matrix)(shg_matrix to, shg_matrix from, int64_t rows, int64_t cols);

#endif
