#include "kernels/custom/kernel.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

typedef struct {
    shg_custom_args args; /* first, so that shg_custom_fail() can find the rest */
    char *why;
} kernel_call;

shg_status shg_custom_fail(const shg_custom_args *args, const char *format, ...) {
    if (!args || !format) return SHG_ERR_ARGUMENT;
    va_list values;
    va_start(values, format);
#pragma omp critical(shg_custom_fail)
    vsnprintf(((const kernel_call *)args)->why, SHG_MESSAGE_SIZE, format, values);
    va_end(values);
    return SHG_ERR_ARGUMENT;
}

static shg_status run(shg_device *device, const shg_block *blocks, const shg_custom_params *params,
                      shg_custom_kernel *kernel) {
    if (!kernel)
        return shg_device_fail(device, SHG_ERR_DEVICE, "this device needs a .cpu%s kernel",
                               params->backward ? "_backward" : "");
    char why[SHG_MESSAGE_SIZE] = "its kernel failed";
    kernel_call call = {.args = {.in = blocks + SHG_CUSTOM_IN,
                                 .out = blocks + SHG_CUSTOM_OUT,
                                 .grad_in = blocks + SHG_CUSTOM_GRAD_IN,
                                 .grad_out = blocks + SHG_CUSTOM_GRAD_OUT,
                                 .in_shapes = params->in_shapes,
                                 .out_shapes = params->out_shapes,
                                 .attrs = params->attrs,
                                 .stream = device->stream,
                                 .threads = device->threads},
                        .why = why};
    shg_status status = kernel(&call.args);
    return status == SHG_OK ? status : shg_device_fail(device, status, "%s", why);
}

static shg_status run_cpu(shg_device *device, const shg_block *blocks, const void *params) {
    return run(device, blocks, params, ((const shg_custom_params *)params)->cpu);
}

/* A copy in host memory of the bytes that a block and its ghosts span, which start `before` bytes
 * below its pointer. */
typedef struct {
    char *memory;
    size_t before, bytes;
} host_copy;

static host_copy span_of(const shg_block *blocks, int index, const shg_custom_params *params) {
    const shg_block *block = &blocks[index];
    int input = index - (index < SHG_CUSTOM_GRAD_IN ? SHG_CUSTOM_IN : SHG_CUSTOM_GRAD_IN);
    bool ghosted = input < SHG_CUSTOM_INPUTS && params->halo_inputs >> input & 1;
    int64_t lowest = 0, highest = 0, size = shg_dtype_size(block->dtype);
    for (int d = 0; d < block->ndim; d++) {
        int64_t axis = ghosted ? d - block->ndim + params->halo_low.count : -1;
        int64_t first = axis < 0 ? 0 : -params->halo_low.at[axis];
        int64_t last = block->shape[d] - 1 + (axis < 0 ? 0 : params->halo_high.at[axis]);
        if (last < first) return (host_copy){0};
        lowest += shg_min_i64(first * block->strides[d], last * block->strides[d]);
        highest += shg_max_i64(first * block->strides[d], last * block->strides[d]);
    }
    return (host_copy){NULL, (size_t)(-lowest * size), (size_t)((highest - lowest + 1) * size)};
}

static shg_status run_on_host_copies(shg_device *device, const shg_block *blocks,
                                     const shg_custom_params *params) {
    shg_block moved[SHG_CUSTOM_BLOCKS];
    host_copy copies[SHG_CUSTOM_BLOCKS] = {0};
    shg_status status = SHG_OK;
    for (int i = 0; i < SHG_CUSTOM_BLOCKS && status == SHG_OK; i++) {
        host_copy *copy = &copies[i];
        moved[i] = blocks[i];
        if (blocks[i].data) *copy = span_of(blocks, i, params);
        if (copy->bytes == 0) continue;
        copy->memory = malloc(copy->bytes);
        if (!copy->memory) {
            status = shg_device_fail(device, SHG_ERR_MEMORY,
                                     "out of host memory for a block of %zu bytes", copy->bytes);
            break;
        }
        moved[i].data = copy->memory + copy->before;
        device->backend->download(device, copy->memory, (char *)blocks[i].data - copy->before,
                                  copy->bytes);
        if (device->broken) status = SHG_ERR_DEVICE;
    }
    if (status == SHG_OK) status = run(device, moved, params, params->cpu);
    int written = params->backward ? SHG_CUSTOM_GRAD_IN : SHG_CUSTOM_OUT;
    int end = params->backward ? SHG_CUSTOM_GRAD_OUT : SHG_CUSTOM_GRAD_IN;
    for (int i = written; i < end && status == SHG_OK; i++)
        if (copies[i].memory)
            device->backend->upload(device, (char *)blocks[i].data - copies[i].before,
                                    copies[i].memory, copies[i].bytes);
    for (int i = 0; i < SHG_CUSTOM_BLOCKS; i++) free(copies[i].memory);
    return status;
}

static shg_status run_cuda(shg_device *device, const shg_block *blocks, const void *params) {
    const shg_custom_params *custom = params;
    return custom->cuda ? run(device, blocks, custom, custom->cuda)
                        : run_on_host_copies(device, blocks, custom);
}

const shg_kernel shg_kernel_custom = {"custom", SHG_PLAIN(run_cpu), run_cuda};
