#include "kernels/norm/kernel.h"

SHG_DECLARE_TUNED(shg_cpu_norm_sums);
SHG_DECLARE_TUNED(shg_cpu_norm_apply);
shg_kernel_fn shg_cuda_norm_sums, shg_cuda_norm_apply;

const shg_kernel shg_kernel_norm_sums = {"norm_sums", SHG_TUNED(shg_cpu_norm_sums),
                                         SHG_IF_CUDA(shg_cuda_norm_sums)};
const shg_kernel shg_kernel_norm_apply = {"norm_apply", SHG_TUNED(shg_cpu_norm_apply),
                                          SHG_IF_CUDA(shg_cuda_norm_apply)};

shg_norm_operands shg_norm_gather(const shg_block *blocks, int outputs) {
    const shg_block *x = &blocks[outputs + SHG_NORM_X];
    shg_block all[SHG_NORM_INPUTS + 2];
    for (int i = 0; i < SHG_NORM_INPUTS; i++) all[i] = shg_block_broadcast(&blocks[outputs + i], x);
    all[SHG_NORM_INPUTS] = shg_block_broadcast(&blocks[0], x);
    all[SHG_NORM_INPUTS + 1] = shg_block_broadcast(&blocks[outputs - 1], x);
    shg_blocks_simplify(all, SHG_LENGTH(all));
    shg_norm_operands operands;
    memcpy(operands.in, all, sizeof operands.in);
    memcpy(operands.out, all + SHG_NORM_INPUTS, sizeof operands.out);
    return operands;
}
