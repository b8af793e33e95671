/* Rows by index. Adding sorts the index first, so that one thread sums each row's terms in order.
 */
#include "kernels/cuda/launch.cuh"
#include "kernels/index/kernel.h"

SHG_BEGIN_DECLS
shg_kernel_fn shg_cuda_take_rows, shg_cuda_add_rows, shg_cuda_check_index;
SHG_END_DECLS

/* Splits the number of one of the list's elements into its row, and its offsets within a row of the
 * table and of the list. */
static __device__ int64_t locate(const shg_row_walk &walk, int64_t i, int64_t *at) {
    int64_t line = i / walk.width, column = i - line * walk.width, plane = line / walk.list_rows;
    at[0] = column * walk.table.column;
    at[1] = column * walk.list.column;
    shg_loops_locate(&walk.planes, plane, 2, at);
    return line - plane * walk.list_rows;
}

template <typename Part, int parts>
static void take(shg_device *device, const shg_block *blocks, int dim) {
    shg_row_walk walk = shg_walk_rows(&blocks[1], &blocks[0], dim);
    Part *list = (Part *)blocks[0].data;
    const Part *table = (const Part *)blocks[1].data;
    const int64_t *index = (const int64_t *)blocks[2].data;
    int64_t step = blocks[2].strides[0];
    shg_cuda_for_each(device, shg_block_count(blocks), [=] __device__(int64_t i) {
        int64_t at[2], k = locate(walk, i, at);
        uint64_t row = (uint64_t)index[k * step] - (uint64_t)walk.first_row;
        if (row >= (uint64_t)walk.table_rows) return;
        for (int p = 0; p < parts; p++)
            list[(at[1] + k * walk.list.row) * parts + p] =
                table[(at[0] + (int64_t)row * walk.table.row) * parts + p];
    });
}

shg_status shg_cuda_take_rows(shg_device *device, const shg_block *blocks, const void *params) {
    int dim = ((const shg_rows_params *)params)->dim;
    if (shg_block_count(&blocks[0]) == 0 || shg_block_count(&blocks[1]) == 0) return SHG_OK;
    switch (blocks->dtype) {
    case SHG_BOOL: take<uint8_t, 1>(device, blocks, dim); break;
    case SHG_F32: take<uint32_t, 1>(device, blocks, dim); break;
    case SHG_C64: take<uint32_t, 2>(device, blocks, dim); break;
    case SHG_C128: take<uint64_t, 2>(device, blocks, dim); break;
    default: take<uint64_t, 1>(device, blocks, dim); break;
    }
    return SHG_OK;
}

/* The list's positions, ordered by their local row and then by position. Skipped ones come last. */
struct sorted_index {
    uint64_t *rows, *positions;
};

/* A merge sort, since CUB's sorts need the C++ library. `memory` holds two sorted_index lists. */
static sorted_index sort_index(shg_device *device, const shg_block *index, const shg_row_walk &walk,
                               uint64_t *memory) {
    int64_t count = walk.list_rows, step = index->strides[0];
    uint64_t first = (uint64_t)walk.first_row, skipped = (uint64_t)walk.table_rows;
    sorted_index from = {memory, memory + count}, to = {memory + 2 * count, memory + 3 * count};
    const int64_t *values = (const int64_t *)index->data;
    shg_cuda_for_each(device, count, [=] __device__(int64_t k) {
        uint64_t row = (uint64_t)values[k * step] - first;
        from.rows[k] = row < skipped ? row : skipped;
        from.positions[k] = (uint64_t)k;
    });
    for (int64_t run = 1; run < count; run *= 2) {
        shg_cuda_for_each(device, count, [=] __device__(int64_t k) {
            int64_t place = shg_merged_place(from.rows, count, run, k);
            to.rows[place] = from.rows[k];
            to.positions[place] = from.positions[k];
        });
        sorted_index merged = to;
        to = from;
        from = merged;
    }
    return from;
}

template <typename Part, typename Sum, int parts>
static void add(shg_device *device, const shg_block *blocks, shg_row_walk walk,
                sorted_index sorted) {
    Part *table = (Part *)blocks[0].data;
    const Part *list = (const Part *)blocks[1].data;
    shg_cuda_for_each(device, shg_block_count(&blocks[1]), [=] __device__(int64_t i) {
        int64_t at[2], head = locate(walk, i, at);
        uint64_t row = sorted.rows[head];
        if (row == (uint64_t)walk.table_rows || (head > 0 && sorted.rows[head - 1] == row)) return;
        for (int p = 0; p < parts; p++) {
            Part *to = &table[(at[0] + (int64_t)row * walk.table.row) * parts + p];
            Sum sum = *to;
            for (int64_t j = head; j < walk.list_rows && sorted.rows[j] == row; j++)
                sum += list[(at[1] + (int64_t)sorted.positions[j] * walk.list.row) * parts + p];
            *to = (Part)sum;
        }
    });
}

shg_status shg_cuda_add_rows(shg_device *device, const shg_block *blocks, const void *params) {
    if (shg_block_count(&blocks[0]) == 0 || shg_block_count(&blocks[1]) == 0) return SHG_OK;
    shg_row_walk walk =
        shg_walk_rows(&blocks[0], &blocks[1], ((const shg_rows_params *)params)->dim);
    shg_cuda_scratch scratch(device);
    uint64_t *memory = scratch.take<uint64_t>(4 * walk.list_rows);
    if (!memory) return SHG_ERR_MEMORY;
    sorted_index sorted = sort_index(device, &blocks[2], walk, memory);
    switch (blocks->dtype) {
    case SHG_F32: add<float, double, 1>(device, blocks, walk, sorted); break;
    case SHG_F64: add<double, double, 1>(device, blocks, walk, sorted); break;
    case SHG_C64: add<float, double, 2>(device, blocks, walk, sorted); break;
    case SHG_C128: add<double, double, 2>(device, blocks, walk, sorted); break;
    default: add<uint64_t, uint64_t, 1>(device, blocks, walk, sorted); break;
    }
    return SHG_OK;
}

/* The host reads the verdict, so a step that checks an index is not replayed as a graph. */
shg_status shg_cuda_check_index(shg_device *device, const shg_block *blocks, const void *params) {
    const shg_check_index_params *check = (const shg_check_index_params *)params;
    int64_t count = blocks->shape[0], step = blocks->strides[0], size = check->size;
    if (count == 0) return SHG_OK;
    shg_cuda_scratch scratch(device);
    unsigned long long *first_bad = scratch.take<unsigned long long>(1);
    if (!first_bad) return SHG_ERR_MEMORY;
    const int64_t *index = (const int64_t *)blocks->data;
    shg_cuda_for_each(device, 1, [=] __device__(int64_t) { *first_bad = (uint64_t)count; });
    shg_cuda_for_each(device, count, [=] __device__(int64_t k) {
        if (index[k * step] < 0 || index[k * step] >= size) atomicMin(first_bad, (uint64_t)k);
    });
    int64_t position = count, value = 0;
    device->backend->download(device, &position, first_bad, sizeof position);
    if (position == count) return SHG_OK;
    device->backend->download(device, &value, index + position * step, sizeof value);
    return shg_report_bad_index(device, check, blocks->offset[0] + position, value);
}
