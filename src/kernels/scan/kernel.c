#include "kernels/scan/kernel.h"

#include "kernels/scan/lines.h"

SHG_DECLARE_TUNED(shg_cpu_scan);
shg_kernel_fn shg_cuda_scan;

const shg_kernel shg_kernel_scan = {"scan", SHG_TUNED(shg_cpu_scan), SHG_IF_CUDA(shg_cuda_scan)};

void shg_plan_scan(shg_scan_plan *plan, const shg_block *blocks, const shg_scan_params *params) {
    const shg_block *in = &blocks[SHG_SCAN_IN];
    int dim = params->dim, parts = shg_is_complex(in->dtype) ? 2 : 1;
    *plan = (shg_scan_plan){.dtype = parts == 2 ? shg_real_dtype(in->dtype) : in->dtype,
                            .length = in->shape[dim]};
    shg_block firsts[SHG_SCAN_BLOCKS]; /* the first element of each line */
    for (int i = 0; i < SHG_SCAN_BLOCKS; i++) {
        shg_block *block = &firsts[i];
        *block = blocks[i];
        if (params->reverse && block->shape[dim] > 1)
            shg_block_narrow(block, dim, plan->length - 1, plan->length, -1);
        plan->data[i] = block->data;
        plan->steps[i] = block->strides[dim] * parts;
        block->ndim = in->ndim;
        for (int d = 0; d < in->ndim; d++) {
            block->shape[d] = d == dim ? 1 : in->shape[d];
            block->strides[d] *= parts;
        }
    }
    /* The loops are nested as the first block's axes are. With no output, follow the input. */
    if (blocks[SHG_SCAN_OUT].ndim == 0) firsts[SHG_SCAN_OUT] = firsts[SHG_SCAN_IN];
    shg_loops *lines = &plan->lines;
    *lines = shg_loops_over(firsts, SHG_SCAN_BLOCKS);
    if (parts == 1) return;
    for (int i = 0; i < SHG_SCAN_BLOCKS; i++) lines->strides[i][lines->ndim] = 1;
    lines->shape[lines->ndim++] = 2;
}
