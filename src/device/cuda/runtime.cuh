/* What the CUDA runtime offers kernels: its stream, its limits and NVIDIA's libraries. */
#ifndef SHG_DEVICE_CUDA_RUNTIME_CUH
#define SHG_DEVICE_CUDA_RUNTIME_CUH

#include <cuda_runtime.h>

#include "device/device.h"

SHG_BEGIN_DECLS

/* SHG_OK, or a failure that names `what`. */
shg_status shg_cuda_check(shg_device *device, cudaError_t error, const char *what);
/* The number of multiprocessors, and the most shared memory that a block may ask for. */
int shg_cuda_processors(const shg_device *device);
size_t shg_cuda_shared_limit(const shg_device *device);
/* Whether SHG_CUDA_TUNED=1 asks for tuned kernels in place of the plain ones. */
bool shg_cuda_tuned(const shg_device *device);

/* Counts a convolution that cuDNN has no method for. The first, and the total, go to stderr. */
void shg_cuda_count_decline(shg_device *device);

/* NVIDIA's libraries are not linked. Load one, which is cheap after the first time, and then call
 * it as SHG_CUDA_API(cufftDestroy)(plan). It stays loaded. */
typedef enum { SHG_CUBLAS, SHG_CUFFT, SHG_CUDNN, SHG_NCCL, SHG_CUDA_LIBRARIES } shg_cuda_library;
shg_status shg_cuda_load(shg_device *device, shg_cuda_library library);
void *shg_cuda_symbol(const char *name);
#define SHG_CUDA_API(name) ((decltype(&name))shg_cuda_symbol(SHG_CUDA_NAME(name)))
#define SHG_CUDA_NAME(name) #name

/* Where a library's handle is kept. It starts null, and is destroyed when the device closes. */
typedef struct {
    void *handle;
    void (*destroy)(void *handle);
} shg_cuda_handle;
shg_cuda_handle *shg_cuda_handle_of(shg_device *device, shg_cuda_library library);

SHG_END_DECLS

static inline cudaStream_t shg_cuda_stream(const shg_device *device) {
    return (cudaStream_t)device->stream;
}

#endif
