#include "kernels/index/kernel.h"

#include <inttypes.h>
#include <stdlib.h>

SHG_DECLARE_TUNED(shg_cpu_take_rows);
SHG_DECLARE_TUNED(shg_cpu_add_rows);
SHG_DECLARE_TUNED(shg_cpu_check_index);
shg_kernel_fn shg_cuda_take_rows, shg_cuda_add_rows, shg_cuda_check_index;

const shg_kernel shg_kernel_take_rows = {"take_rows", SHG_TUNED(shg_cpu_take_rows),
                                         SHG_IF_CUDA(shg_cuda_take_rows)};
const shg_kernel shg_kernel_add_rows = {"add_rows", SHG_TUNED(shg_cpu_add_rows),
                                        SHG_IF_CUDA(shg_cuda_add_rows)};
const shg_kernel shg_kernel_check_index = {"check_index", SHG_TUNED(shg_cpu_check_index),
                                           SHG_IF_CUDA(shg_cuda_check_index)};

shg_row_walk shg_walk_rows(const shg_block *table, const shg_block *list, int dim) {
    shg_row_walk walk = {.width = 1,
                         .first_row = table->offset[dim],
                         .table_rows = table->shape[dim],
                         .list_rows = list->shape[dim],
                         .table.row = table->strides[dim],
                         .list.row = list->strides[dim]};
    shg_block row[2] = {*table, *list};
    row[0].shape[dim] = row[1].shape[dim] = 1;
    shg_blocks_simplify(row, 2);
    int last = row->ndim - 1;
    for (int d = 0; d < last; d++) shg_loops_add(&walk.planes, row, 2, d);
    if (llabs(row[0].strides[last]) > llabs(walk.table.row)) {
        shg_loops_add(&walk.planes, row, 2, last);
    } else {
        walk.width = row->shape[last];
        walk.table.column = row[0].strides[last];
        walk.list.column = row[1].strides[last];
    }
    return walk;
}

shg_status shg_report_bad_index(shg_device *device, const shg_check_index_params *params,
                                int64_t position, int64_t value) {
    return shg_device_fail(device, SHG_ERR_ARGUMENT,
                           "index %" PRId64 ", at position %" PRId64
                           ", is out of range for axis %d, of size %" PRId64,
                           value, position, params->dim, params->size);
}
