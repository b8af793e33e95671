#include "base/block.h"

#include <stdlib.h>

enum { CACHE_LINE = 64, SMALL_PLANE = 1024 };

shg_block shg_dense_block(void *data, shg_dtype dtype, int ndim, const int64_t *shape) {
    shg_block block = {.data = data, .dtype = dtype, .ndim = ndim};
    for (int d = 0; d < ndim; d++) block.shape[d] = shape[d];
    shg_block_set_order(&block, SHG_ORDER_DENSE);
    return block;
}

/* An odd number of cache lines, so that channels fall in different cache sets. */
static int64_t padded_plane(int64_t elements, shg_dtype dtype) {
    int64_t size = shg_dtype_size(dtype);
    if (elements * size < SMALL_PLANE) return elements;
    return (shg_ceil_div(elements * size, CACHE_LINE) | 1) * CACHE_LINE / size;
}

int64_t shg_block_set_order(shg_block *block, shg_order order) {
    bool channels_last = order == SHG_ORDER_CHANNELS_LAST && block->ndim > 2;
    int64_t span = 1;
    if (channels_last) {
        block->strides[1] = 1;
        span = block->shape[1];
    }
    for (int d = block->ndim - 1; d >= 0; d--) {
        if (d == 1 && channels_last) continue;
        if (d == 1 && order == SHG_ORDER_PLANES && block->shape[1] > 1)
            span = padded_plane(span, block->dtype);
        block->strides[d] = span;
        span *= block->shape[d];
    }
    return span;
}

void shg_block_sort_axes(const shg_block *block, int *axes) {
    for (int d = 0; d < block->ndim; d++) {
        int at = d;
        for (; at > 0 && llabs(block->strides[axes[at - 1]]) < llabs(block->strides[d]); at--)
            axes[at] = axes[at - 1];
        axes[at] = d;
    }
}

int64_t shg_block_set_order_like(shg_block *block, const shg_block *model) {
    int axes[SHG_MAX_DIMS] = {0};
    shg_block_sort_axes(model, axes);
    int64_t span = 1;
    for (int i = model->ndim - 1; i >= 0; i--) {
        block->strides[axes[i]] = span;
        span *= block->shape[axes[i]];
    }
    return span;
}

bool shg_block_has_order(const shg_block *block, shg_order order) {
    if (order == SHG_ORDER_ANY || shg_block_count(block) == 0) return true;
    shg_block wanted = *block;
    shg_block_set_order(&wanted, order);
    for (int d = order == SHG_ORDER_PLANES ? 2 : 0; d < block->ndim; d++)
        if (block->shape[d] > 1 && block->strides[d] != wanted.strides[d]) return false;
    return true;
}

bool shg_block_reshape(shg_block *view, const shg_block *block) {
    if (shg_block_count(block) == 0) return true;
    /* `left` elements of the current range of nested axes remain, `stride` apart. */
    int64_t left = 1, stride = 1;
    for (int e = view->ndim - 1, d = block->ndim - 1; e >= 0; e--) {
        for (; left % view->shape[e] != 0; d--) {
            if (block->shape[d] == 1) continue;
            if (left == 1) stride = block->strides[d];
            if (block->strides[d] != left * stride) return false;
            left *= block->shape[d];
        }
        view->strides[e] = stride;
        left /= view->shape[e];
        stride *= view->shape[e];
    }
    return true;
}

void shg_block_narrow(shg_block *block, int dim, int64_t start, int64_t count, int64_t step) {
    if (count > 0 && block->data)
        block->data =
            (char *)block->data + start * block->strides[dim] * shg_dtype_size(block->dtype);
    block->shape[dim] = count;
    block->strides[dim] *= step;
    block->offset[dim] += start;
}

shg_block shg_block_broadcast(const shg_block *block, const shg_block *model) {
    shg_block wide = *model;
    wide.data = block->data;
    wide.dtype = block->dtype;
    for (int d = 0, own = block->ndim - model->ndim; d < model->ndim; d++, own++)
        wide.strides[d] = own >= 0 && block->shape[own] != 1 ? block->strides[own] : 0;
    return wide;
}

static bool nests(const shg_block *blocks, int count, int outer, int inner) {
    for (int i = 0; i < count; i++)
        if (blocks[i].strides[outer] != blocks[i].strides[inner] * blocks[i].shape[inner])
            return false;
    return true;
}

void shg_blocks_simplify(shg_block *blocks, int count) {
    int axes[SHG_MAX_DIMS] = {0}, kept[SHG_MAX_DIMS], ndim = 0;
    int64_t shape[SHG_MAX_DIMS] = {1};
    shg_block_sort_axes(blocks, axes);
    for (int i = 0; i < blocks->ndim; i++) {
        int d = axes[i];
        if (blocks->shape[d] == 1) continue;
        if (ndim == 0 || !nests(blocks, count, kept[ndim - 1], d)) shape[ndim++] = 1;
        shape[ndim - 1] *= blocks->shape[d];
        kept[ndim - 1] = d;
    }
    for (int i = 0; i < count; i++) {
        int64_t strides[SHG_MAX_DIMS] = {1};
        for (int d = 0; d < ndim; d++) strides[d] = blocks[i].strides[kept[d]];
        memcpy(blocks[i].strides, strides, sizeof strides);
        memcpy(blocks[i].shape, shape, sizeof shape);
        blocks[i].ndim = ndim ? ndim : 1;
    }
}
