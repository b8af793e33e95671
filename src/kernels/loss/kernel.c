#include "kernels/loss/kernel.h"

#include "kernels/loss/squares.h"

SHG_DECLARE_TUNED(shg_cpu_squares);
shg_kernel_fn shg_cuda_squares, shg_cuda_root_of_squares;

static shg_status root_of_squares(shg_device *device, const shg_block *blocks, const void *params) {
    (void)device, (void)params;
    double *norms = blocks[0].data;
    const double *sums = blocks[1].data;
    for (int64_t i = 0; i < blocks[0].shape[0]; i++)
        norms[i] = shg_root_of_squares(sums + i * SHG_SQUARES_COUNT);
    return SHG_OK;
}

const shg_kernel shg_kernel_squares = {"squares", SHG_TUNED(shg_cpu_squares),
                                       SHG_IF_CUDA(shg_cuda_squares)};
const shg_kernel shg_kernel_root_of_squares = {"root of squares", SHG_PLAIN(root_of_squares),
                                               SHG_IF_CUDA(shg_cuda_root_of_squares)};
