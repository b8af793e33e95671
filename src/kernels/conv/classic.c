#include "kernels/conv/classic.h"

#include "kernels/elementwise/kernel.h"

/* One of x, y and w. Cell i of the caller's block is cell i + shift of the library's. */
typedef struct {
    shg_block given, packed;
    int64_t shift[SHG_MAX_DIMS];
    bool reshaped;
    shg_buffer *copy;
} operand;

/* Where the padding is unequal, x is copied into exactly the cells that y reads. */
static void even_padding(operand *x, const shg_block *y, const shg_block *w, shg_conv_params *p) {
    for (int d = 2; d < y->ndim; d++) {
        int64_t stride = p->stride[d - 2], pad = p->pad[d - 2];
        int64_t read = (y->shape[d] - 1) * stride + (w->shape[d] - 1) * p->dilation[d - 2] + 1;
        int64_t spare = x->given.shape[d] + 2 * pad - read;
        if (pad >= 0 && spare >= 0 && spare < stride) continue;
        x->packed.shape[d] = read;
        x->shift[d] = pad;
        x->reshaped = true;
        p->pad[d - 2] = 0;
    }
}

static bool describe(shg_classic_conv *conv, const operand *operands, const shg_conv_params *p,
                     shg_order order) {
    const shg_block *x = &operands[SHG_CONV_X].packed, *w = &operands[SHG_CONV_W].packed;
    int added = x->ndim == 3; /* a first grid axis of one cell */
    *conv = (shg_classic_conv){.pass = (int32_t)p->pass,
                               .dtype = (int32_t)x->dtype,
                               .ndim = x->ndim + added,
                               .groups = (int32_t)(x->shape[1] / w->shape[1]),
                               .channels_first = order == SHG_ORDER_DENSE};
    for (int i = 0; i < 3; i++) {
        const shg_block *block = &operands[i].packed;
        if (shg_block_count(block) > INT32_MAX) return false;
        int32_t *size = conv->size[i], *step = conv->step[i];
        size[2] = 1;
        for (int d = 0; d < block->ndim; d++)
            size[d < 2 ? d : d + added] = (int32_t)block->shape[d];
        step[0] = conv->channels_first ? 1 : size[1];
        for (int d = conv->ndim - 1; d >= 2; step[0] *= size[d--]) step[d] = step[0];
        step[1] = conv->channels_first ? step[0] : 1;
        if (conv->channels_first) step[0] *= size[1];
    }
    conv->stride[0] = conv->dilation[0] = 1;
    for (int a = 0; a < x->ndim - 2; a++) {
        if (x->shape[a + 2] + 2 * p->pad[a] > INT32_MAX) return false;
        conv->stride[a + added] = (int32_t)p->stride[a];
        conv->dilation[a + added] = (int32_t)p->dilation[a];
        conv->pad[a + added] = (int32_t)p->pad[a];
    }
    return true;
}

/* Copies the cells that the two blocks have in common, and zeroes the target's others. */
static shg_status transfer(shg_device *device, const operand *o, bool to_library) {
    shg_block given = o->given, packed = o->packed;
    if (o->reshaped) {
        shg_status status = device->backend->launch(
            device, &shg_kernel_fill, to_library ? &packed : &given, 1, &(shg_fill_params){0, 0});
        if (status != SHG_OK) return status;
    }
    for (int d = 2; d < given.ndim; d++) {
        int64_t first = shg_max_i64(0, -o->shift[d]);
        int64_t count = shg_min_i64(given.shape[d], packed.shape[d] - o->shift[d]) - first;
        if (count <= 0) return SHG_OK;
        shg_block_narrow(&given, d, first, count, 1);
        shg_block_narrow(&packed, d, first + o->shift[d], count, 1);
    }
    shg_block blocks[] = {to_library ? packed : given, to_library ? given : packed};
    return device->backend->launch(device, &shg_kernel_copy, blocks, 2, NULL);
}

static shg_status pack(shg_device *device, operand *o, shg_order order, bool is_result) {
    enum { ALIGNMENT = 16 };
    int64_t count = shg_block_set_order(&o->packed, order);
    if (!o->reshaped && shg_block_has_order(&o->given, order) &&
        (uintptr_t)o->given.data % ALIGNMENT == 0)
        return SHG_OK;
    o->copy = shg_device_allocate(device, (size_t)(count * shg_dtype_size(o->given.dtype)));
    if (!o->copy) return SHG_ERR_MEMORY;
    o->packed.data = o->copy->data;
    return is_result ? SHG_OK : transfer(device, o, true);
}

static shg_status run_in_order(shg_device *device, const shg_block *blocks,
                               const shg_conv_params *params, shg_order order,
                               shg_classic_fn *library, bool *declined) {
    operand operands[3];
    *declined = false;
    for (int i = 0, next = 2; i < 3; i++) {
        const shg_block *block = &blocks[i == (int)params->pass ? 0 : next++];
        operands[i] = (operand){.given = *block, .packed = *block};
        *declined |= shg_block_count(block) == 0;
    }
    if (*declined) return SHG_OK;
    shg_conv_params even = *params;
    even_padding(&operands[SHG_CONV_X], &operands[SHG_CONV_Y].given, &operands[SHG_CONV_W].given,
                 &even);
    shg_classic_conv conv;
    *declined = !describe(&conv, operands, &even, order);
    if (*declined) return SHG_OK;

    shg_status status = SHG_OK;
    void *data[3] = {NULL};
    for (int i = 0; i < 3 && status == SHG_OK; i++) {
        status = pack(device, &operands[i], order, i == (int)params->pass);
        data[i] = operands[i].packed.data;
    }
    if (status == SHG_OK) status = library(device, &conv, data, declined);
    if (status == SHG_OK && !*declined && operands[params->pass].copy)
        status = transfer(device, &operands[params->pass], false);
    for (int i = 0; i < 3; i++) shg_device_free(device, operands[i].copy);
    return status;
}

shg_status shg_run_classic(shg_device *device, const shg_block *blocks,
                           const shg_conv_params *params, shg_classic_fn *library, bool *declined) {
    shg_status status =
        run_in_order(device, blocks, params, SHG_ORDER_CHANNELS_LAST, library, declined);
    if (status != SHG_OK || !*declined) return status;
    return run_in_order(device, blocks, params, SHG_ORDER_DENSE, library, declined);
}
