/* Loading NVIDIA's libraries, at the major versions that this build was compiled against. */
#include <cublas_v2.h>
#include <cufft.h>
#include <dlfcn.h>
#include <stdio.h>

#include "device/cuda/state.cuh"

#if __has_include(<cudnn_version.h>)
#include <cudnn_version.h>
#else
#define CUDNN_MAJOR 9
#endif

#ifndef SHG_CUDA_LIBRARY_DIR
#define SHG_CUDA_LIBRARY_DIR "/usr/local/cuda/lib64"
#endif

shg_status shg_cuda_load(shg_device *device, shg_cuda_library library) {
    static const struct {
        const char *name;
        int version;
    } files[SHG_CUDA_LIBRARIES] = {{"cublas", CUBLAS_VER_MAJOR},
                                   {"cufft", CUFFT_VER_MAJOR},
                                   {"cudnn", CUDNN_MAJOR},
                                   {"nccl", 2}};
    shg_cuda_state *state = (shg_cuda_state *)device->state;
    if (state->loaded[library]) return SHG_OK;
    char path[sizeof SHG_CUDA_LIBRARY_DIR + 32];
    snprintf(path, sizeof path, "%s/lib%s.so.%d", SHG_CUDA_LIBRARY_DIR, files[library].name,
             files[library].version);
    const char *name = strrchr(path, '/') + 1;
    state->loaded[library] =
        dlopen(name, RTLD_LAZY | RTLD_GLOBAL) || dlopen(path, RTLD_LAZY | RTLD_GLOBAL);
    if (state->loaded[library]) return SHG_OK;
    return shg_device_fail(device, SHG_ERR_DEVICE,
                           "cannot load %s (%s); install it, or add its folder to LD_LIBRARY_PATH",
                           name, dlerror());
}

void *shg_cuda_symbol(const char *name) {
    return dlsym(RTLD_DEFAULT, name);
}
