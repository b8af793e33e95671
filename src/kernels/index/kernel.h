/* Kernels that move rows of one axis between a table and a list, by an int64 index of one axis.
 *
 * Row k of the list goes with global row index[k] of the table, whose block starts at its offset.
 * An index outside that block is skipped. The two have one type, one shape but for the axis, and
 * any strides. */
#ifndef SHG_KERNELS_INDEX_KERNEL_H
#define SHG_KERNELS_INDEX_KERNEL_H

#include "device/device.h"
#include "kernels/axes.h"

SHG_BEGIN_DECLS

typedef struct {
    int dim;
} shg_rows_params;

/* Blocks: list, table, index. Copies each row to the list. */
extern const shg_kernel shg_kernel_take_rows;
/* Blocks: table, list, index, of any type but bool. Adds the list's rows in their order. Long
 * sums are taken in double precision. */
extern const shg_kernel shg_kernel_add_rows;

/* Blocks: index. Fails, naming the first, if a value is not from 0 up to `size`. */
extern const shg_kernel shg_kernel_check_index;
typedef struct {
    int dim;
    int64_t size;
} shg_check_index_params;

/* For the back ends: both blocks as (planes, rows, width), where the planes may have many axes. */
typedef struct {
    shg_loops planes; /* through the table, then the list */
    int64_t width, first_row, table_rows, list_rows;
    struct {
        int64_t row, column;
    } table, list; /* strides */
} shg_row_walk;

shg_row_walk shg_walk_rows(const shg_block *table, const shg_block *list, int dim);
shg_status shg_report_bad_index(shg_device *device, const shg_check_index_params *params,
                                int64_t position, int64_t value);

/* One pass of a stable merge sort: where key `k` goes when sorted runs of `run` keys, a power of
 * two, are merged in pairs. */
SHG_SHARED int64_t shg_merged_place(const uint64_t *keys, int64_t count, int64_t run, int64_t k) {
    int64_t other = (k & -run) ^ run, low = other, high = other + run < count ? other + run : count;
    while (low < high) {
        int64_t middle = low + (high - low) / 2;
        if (keys[middle] < keys[k] || (keys[middle] == keys[k] && middle < k))
            low = middle + 1;
        else
            high = middle;
    }
    return (k & ~run) + low - other;
}

SHG_END_DECLS

#endif
