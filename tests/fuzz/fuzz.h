/* libFuzzer's entry point. scripts/fuzz links a target with libFuzzer, and the tests with replay.c.
 */
#ifndef SHG_TESTS_FUZZ_H
#define SHG_TESTS_FUZZ_H

#include <stdlib.h>

#include "io/source/syntax.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* What the text after a path selects, to be freed; or null. */
static inline shg_view *parse_view(shg_reader *reader, const char *text) {
    shg_view *view = shg_parse_names(reader, &text);
    if (view && shg_parse_edits(reader, view, text)) return view;
    shg_view_free(view);
    return NULL;
}

/* Reads the last corner of a view, where a wrong size or offset shows first. */
static inline bool read_corner(const shg_view *view, shg_dtype dtype) {
    double values[2 << SHG_MAX_DIMS];
    shg_block block = {.data = values, .dtype = dtype, .ndim = (int)view->map.shape.count};
    for (int d = 0; d < block.ndim; d++) {
        block.shape[d] = shg_min_i64(view->map.shape.at[d], 2);
        block.offset[d] = view->map.shape.at[d] - block.shape[d];
    }
    shg_block_set_order(&block, SHG_ORDER_DENSE);
    return shg_view_read(view, &block, &(shg_reader *){NULL});
}

#endif
