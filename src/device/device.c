/* Opening and closing a device, and noting its failures. */
#include "device/device.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

shg_status shg_device_fail(shg_device *device, shg_status status, const char *format, ...) {
    if (device->broken) return SHG_ERR_DEVICE;
    va_list args;
    va_start(args, format);
    vsnprintf(device->why, sizeof device->why, format, args);
    va_end(args);
    return status;
}

shg_status shg_device_open(shg_device *device) {
    device->pool.exact = shg_switched_off("SHG_POOL");
    return device->backend->open(device);
}

void shg_device_close(shg_device *device) {
    shg_cache_clear(&device->plans);
    device->pool.pinned = false;
    shg_device_trim(device, 0);
    device->backend->close(device);
}

bool shg_switched_off(const char *variable) {
    const char *setting = getenv(variable);
    return setting && strcmp(setting, "0") == 0;
}
