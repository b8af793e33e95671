#include "kernels/norm/kernel.h"

SHG_DECLARE_TUNED(shg_cpu_norm_sums);
SHG_DECLARE_TUNED(shg_cpu_norm_apply);
SHG_DECLARE_TUNED(shg_cpu_norm_lines);
shg_kernel_fn shg_cuda_norm_sums, shg_cuda_norm_apply, shg_cuda_norm_lines;

const shg_kernel shg_kernel_norm_sums = {"norm_sums", SHG_TUNED(shg_cpu_norm_sums),
                                         SHG_IF_CUDA(shg_cuda_norm_sums)};
const shg_kernel shg_kernel_norm_apply = {"norm_apply", SHG_TUNED(shg_cpu_norm_apply),
                                          SHG_IF_CUDA(shg_cuda_norm_apply)};
const shg_kernel shg_kernel_norm_lines = {"norm_lines", SHG_TUNED(shg_cpu_norm_lines),
                                          SHG_IF_CUDA(shg_cuda_norm_lines)};

shg_norm_operands shg_norm_gather(const shg_block *blocks, int outputs) {
    const shg_block *x = &blocks[outputs + SHG_NORM_X];
    /* The first block sets the axes' order: x for the sums, and otherwise the result. */
    shg_block all[SHG_NORM_INPUTS + 3] = {outputs == 2 ? *x : blocks[0],
                                          shg_block_broadcast(&blocks[0], x),
                                          shg_block_broadcast(&blocks[outputs - 1], x)};
    for (int i = 0; i < SHG_NORM_INPUTS; i++)
        all[3 + i] = shg_block_broadcast(&blocks[outputs + i], x);
    shg_blocks_simplify(all, SHG_LENGTH(all));
    shg_norm_operands operands;
    memcpy(operands.out, all + 1, sizeof operands.out);
    memcpy(operands.in, all + 3, sizeof operands.in);
    return operands;
}

shg_norm_lines shg_norm_lines_of(const shg_block *blocks, int dim) {
    const shg_block *grad = &blocks[blocks[SHG_LINES_GRAD].ndim ? SHG_LINES_GRAD : SHG_LINES_X];
    shg_block starts[] = {blocks[SHG_LINES_OUT], blocks[SHG_LINES_X], *grad};
    shg_norm_lines lines;
    for (int i = 0; i < SHG_LENGTH(starts); i++) {
        lines.steps[i] = starts[i].shape[dim] == 1 ? 1 : starts[i].strides[dim];
        starts[i].shape[dim] = 1;
    }
    lines.starts = shg_loops_over(starts, SHG_LENGTH(starts));
    return lines;
}
