/* Copies between the host and a device's blocks. */
#include <stdlib.h>

#include "kernels/elementwise/kernel.h"
#include "tensor/value.h"

static void copy_on_host(shg_ctx *ctx, const shg_block *to, const shg_block *from) {
    shg_device host = {.backend = &shg_cpu_backend, .threads = ctx->device.threads};
    host.backend->launch(&host, &shg_kernel_copy, (shg_block[]){*to, *from}, 2, NULL);
}

/* Memory crosses in one dense piece, so each side that has gaps needs a dense twin. */
static bool cross(shg_ctx *ctx, const shg_block *device, const shg_block *host, bool up) {
    shg_world *world = &ctx->world;
    const shg_backend *backend = ctx->device.backend;
    size_t bytes = (size_t)(shg_block_count(host) * shg_dtype_size(host->dtype));
    if (shg_failed(ctx) || bytes == 0) return !shg_failed(ctx);
    if (backend->host_memory)
        return shg_world_launch(world, &shg_kernel_copy,
                                (shg_block[]){up ? *device : *host, up ? *host : *device}, 2, NULL);

    void *host_twin =
        shg_block_has_order(host, SHG_ORDER_DENSE) ? NULL : shg_host_alloc(world, bytes);
    shg_buffer *device_twin =
        shg_block_has_order(device, SHG_ORDER_DENSE) ? NULL : shg_world_allocate(world, bytes);
    shg_block near =
        shg_dense_block(host_twin ? host_twin : host->data, host->dtype, host->ndim, host->shape);
    shg_block far = near;
    far.data = device_twin ? device_twin->data : device->data;
    if (!shg_failed(ctx) && up) {
        if (host_twin) copy_on_host(ctx, &near, host);
        backend->upload(&ctx->device, far.data, near.data, bytes);
        if (device_twin)
            shg_world_launch(world, &shg_kernel_copy, (shg_block[]){*device, far}, 2, NULL);
    } else if (!shg_failed(ctx)) {
        if (device_twin)
            shg_world_launch(world, &shg_kernel_copy, (shg_block[]){far, *device}, 2, NULL);
        backend->download(&ctx->device, near.data, far.data, bytes);
        if (host_twin) copy_on_host(ctx, host, &near);
    }
    if (ctx->device.broken) shg_fail(ctx, SHG_ERR_DEVICE, "%s", ctx->device.why);
    shg_device_free(&ctx->device, device_twin);
    free(host_twin);
    return !shg_failed(ctx);
}

bool shg_upload(shg_ctx *ctx, const shg_block *device, const shg_block *host) {
    return cross(ctx, device, host, true);
}

bool shg_download(shg_ctx *ctx, const shg_block *host, const shg_block *device) {
    return cross(ctx, device, host, false);
}
