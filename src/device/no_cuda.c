/* Stands in for the CUDA back end in a build that lacks it. */
#include "device/device.h"

#ifndef SHG_WITH_CUDA
static shg_status refuse(shg_device *device) {
    return shg_device_fail(device, SHG_ERR_DEVICE,
                           "this build has no CUDA back end; use the CPU, or build with the CUDA "
                           "toolkit and -DSHG_CUDA=ON");
}

const shg_backend shg_cuda_backend = {.name = "GPU", .open = refuse};
#endif
