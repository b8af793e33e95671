#include "support/arrays.h"

#include <float.h>
#include <stdlib.h>

#include "kernels/elementwise/scalar.h"
#include "support/fake_device.h"

enum { MAX_BLOCKS = 16 };

int open_rig(void **state) {
    rig *r = calloc(1, sizeof *r);
    assert_non_null(r);
    r->device.backend = test_backend();
    r->device.threads = 3;
    r->device.host_ranks = 1;
    if (shg_device_open(&r->device) != SHG_OK) fail_msg("%s", r->device.why);
    *state = r;
    return 0;
}

int close_rig(void **state) {
    rig *r = *state;
    assert_int_equal(r->device.pool.live, 0);
    shg_device_close(&r->device);
    free(r);
    return 0;
}

int64_t random_below(rig *r, int64_t bound) {
    return (int64_t)((shg_hash_word(shg_hash_word(1, ++r->draws), 0) >> 8) % (uint64_t)bound);
}

shg_dims random_shape(rig *r, int64_t elements) {
    shg_dims shape = {random_below(r, 20) ? 1 + random_below(r, 5) : 0, {0}};
    int64_t first = random_below(r, 5);
    for (int64_t left = shape.count; left > 0; left--) {
        double even = pow((double)elements, 1.0 / (double)left);
        int64_t size = left == 1
                           ? elements - random_below(r, elements / 2 + 1)
                           : 1 + random_below(r, random_below(r, 3) ? (int64_t)(2 * even) : 3);
        shape.at[(first + left) % shape.count] = random_below(r, 60) ? size : 0;
        elements = shg_max_i64(1, elements / size);
    }
    return shape;
}

/* Sets the strides, and returns the elements spanned. `*start` gets the first one's place. */
static int64_t scramble(rig *r, shg_block *block, bool may_broadcast, int64_t *start) {
    int axes[SHG_MAX_DIMS] = {0, 1, 2, 3, 4, 5, 6, 7};
    bool permute = random_below(r, 3) == 0, distort = random_below(r, 2);
    for (int d = block->ndim - 1; permute && d > 0; d--) {
        int other = (int)random_below(r, d + 1), kept = axes[d];
        axes[d] = axes[other];
        axes[other] = kept;
    }
    int64_t span = 1;
    for (int i = block->ndim - 1; i >= 0; i--) {
        int64_t size = shg_max_i64(block->shape[axes[i]], 1);
        int64_t twist = distort ? random_below(r, 8) : -1;
        if (twist == 0) span += 1 + random_below(r, 2);
        if (twist == 1) *start += (size - 1) * span;
        bool broadcast = may_broadcast && (twist == 2 || twist == 3);
        block->strides[axes[i]] = broadcast ? 0 : twist == 1 ? -span : span;
        if (!broadcast) span *= size;
    }
    return span;
}

array random_array(rig *r, shg_dtype dtype, shg_dims shape, bool may_broadcast) {
    array x = {.block = shg_dense_block(NULL, dtype, (int)shape.count, shape.at), .owner = r};
    int64_t start = 0, span = scramble(r, &x.block, may_broadcast, &start);
    x.bytes = (size_t)(span * shg_dtype_size(dtype));
    x.memory = malloc(x.bytes);
    assert_non_null(x.memory);
    x.block.data = x.memory + start * shg_dtype_size(dtype);
    for (int64_t i = 0; i < span; i++) {
        double re = (double)random_below(r, 1 << 30) * 0x1p-27 - 4;
        double im = (double)random_below(r, 1 << 30) * 0x1p-28 - 2;
        if (dtype == SHG_BOOL) re = im = re > 0;
        shg_store(x.memory, dtype, i, re, im);
    }
    return x;
}

void add_special_values(rig *r, array *x) {
    static const double specials[] = {0,     -0.0, 1,   -1,   INFINITY, -INFINITY, NAN, 1e-30,
                                      1e-41, 20,   -20, -100, 100,      1e5,       1e9, -1e30};
    int64_t count = (int64_t)x->bytes / shg_dtype_size(x->block.dtype);
    for (int64_t i = 0; i < count; i += 1 + random_below(r, 8))
        shg_store(x->memory, x->block.dtype, i, specials[random_below(r, SHG_LENGTH(specials))], 0);
}

void free_arrays(array *xs, int count) {
    for (int i = 0; i < count; i++) free(xs[i].memory);
}

static char *address_of(const array *x, int64_t index) {
    int64_t at = 0;
    for (int d = x->block.ndim - 1; d >= 0; index /= x->block.shape[d--])
        at += index % x->block.shape[d] * x->block.strides[d];
    return (char *)x->block.data + at * shg_dtype_size(x->block.dtype);
}

static void take_result(array *x, const char *result) {
    for (int64_t i = shg_block_count(&x->block) - 1; i >= 0; i--) {
        char *to = address_of(x, i);
        memcpy(to, result + (to - x->memory), (size_t)shg_dtype_size(x->block.dtype));
    }
    assert_true(memcmp(x->memory, result, x->bytes) == 0);
}

void run_kernel(rig *r, const shg_kernel *kernel, array *xs, int count, const void *params) {
    shg_device *device = &r->device;
    shg_block blocks[MAX_BLOCKS] = {0};
    shg_buffer *buffers[MAX_BLOCKS] = {0};
    assert_in_range(count, 1, MAX_BLOCKS);
    for (int i = 0; i < count; i++) {
        buffers[i] = shg_device_allocate(device, xs[i].bytes);
        assert_non_null(buffers[i]);
        device->backend->upload(device, buffers[i]->data, xs[i].memory, xs[i].bytes);
        blocks[i] = xs[i].block;
        blocks[i].data = (char *)buffers[i]->data + ((char *)blocks[i].data - xs[i].memory);
    }
    if (device->backend->launch(device, kernel, blocks, count, params) != SHG_OK)
        fail_msg("%s", device->why);
    char *result = malloc(xs->bytes);
    assert_non_null(result);
    device->backend->download(device, result, buffers[0]->data, xs->bytes);
    take_result(xs, result);
    free(result);
    for (int i = 0; i < count; i++) shg_device_free(device, buffers[i]);
}

static size_t bytes_spanned(const shg_block *block) {
    int64_t span = 1;
    for (int d = 0; d < block->ndim; d++) span += (block->shape[d] - 1) * block->strides[d];
    return shg_block_count(block) ? (size_t)(span * shg_dtype_size(block->dtype)) : 0;
}

void launch_from_host(shg_device *device, const shg_kernel *kernel, const shg_block *blocks,
                      int count, const void *params) {
    shg_block moved[MAX_BLOCKS] = {0};
    shg_buffer *buffers[MAX_BLOCKS] = {0};
    size_t bytes[MAX_BLOCKS] = {0};
    for (int i = 0; i < count; i++) {
        moved[i] = blocks[i];
        if (device->backend->host_memory || !blocks[i].data) continue;
        bytes[i] = bytes_spanned(&blocks[i]);
        buffers[i] = shg_device_allocate(device, bytes[i]);
        assert_non_null(buffers[i]);
        moved[i].data = buffers[i]->data;
        device->backend->upload(device, moved[i].data, blocks[i].data, bytes[i]);
    }
    if (device->backend->launch(device, kernel, moved, count, params) != SHG_OK)
        fail_msg("%s", device->why);
    for (int i = 0; i < count; i++) {
        if (buffers[i]) device->backend->download(device, blocks[i].data, moved[i].data, bytes[i]);
        shg_device_free(device, buffers[i]);
    }
}

pair element(const array *x, int64_t index) {
    double parts[2] = {0};
    shg_convert(parts, SHG_C128, 0, address_of(x, index), x->block.dtype, 0);
    return (pair){parts[0], parts[1]};
}

static bool agrees(double got, double want, double allowed, bool single) {
    if (single && fabs(want) > FLT_MAX) want *= INFINITY;
    if (!isfinite(want)) return got == want || (isnan(got) && isnan(want));
    return fabs(got - want) <= allowed;
}

void expect_element(const array *x, int64_t index, pair want, double tolerance) {
    pair got = element(x, index);
    double size = fabs(want.re) + fabs(want.im);
    double allowed = isfinite(size) ? tolerance * (1 + size) : 0;
    bool single = !shg_is_double(x->block.dtype);
    if (agrees(got.re, want.re, allowed, single) && agrees(got.im, want.im, allowed, single))
        return;
    print_error("%s: element %ld of %s %s, strides %s, is (%.9g, %.9g), not (%.9g, %.9g)\n",
                x->owner->label, (long)index, shg_dtype_name(x->block.dtype),
                shg_shape_text(x->block.ndim, x->block.shape).chars,
                shg_shape_text(x->block.ndim, x->block.strides).chars, got.re, got.im, want.re,
                want.im);
    fail();
}
