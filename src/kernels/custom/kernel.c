#include "kernels/custom/kernel.h"

#include <stdarg.h>
#include <stdio.h>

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
                      shg_custom_kernel *kernel, const char *kind) {
    if (!kernel)
        return shg_device_fail(device, SHG_ERR_DEVICE, "this device needs a .%s%s kernel", kind,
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
    return run(device, blocks, params, ((const shg_custom_params *)params)->cpu, "cpu");
}

static shg_status run_cuda(shg_device *device, const shg_block *blocks, const void *params) {
    return run(device, blocks, params, ((const shg_custom_params *)params)->cuda, "cuda");
}

const shg_kernel shg_kernel_custom = {"custom", SHG_PLAIN(run_cpu), run_cuda};
