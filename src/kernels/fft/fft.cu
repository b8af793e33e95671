/* Fourier transforms by cuFFT, an axis at a time. Its work areas come from the pool. */
#include <cufft.h>

#include <cinttypes>
#include <cstdlib>

#include "kernels/cuda/launch.cuh"
#include "kernels/fft/staging.h"

namespace {

struct plan_key {
    int64_t length, lines, type;
    shg_fft_spacing in, out;
};

struct plan {
    cufftHandle handle;
    size_t work_bytes;
};

void drop_plan(void *value) {
    SHG_CUDA_API(cufftDestroy)(static_cast<plan *>(value)->handle);
    free(value);
}

shg_status report(shg_device *device, cufftResult result, int64_t length) {
    if (result == CUFFT_SUCCESS) return SHG_OK;
    return shg_device_fail(device, result == CUFFT_ALLOC_FAILED ? SHG_ERR_MEMORY : SHG_ERR_DEVICE,
                           "cuFFT gave error %d for a transform of length %" PRId64,
                           static_cast<int>(result), length);
}

cufftType type_of(const shg_fft_batch &batch, bool wide) {
    if (batch.real_in) return wide ? CUFFT_D2Z : CUFFT_R2C;
    if (batch.real_out) return wide ? CUFFT_Z2D : CUFFT_C2R;
    return wide ? CUFFT_Z2Z : CUFFT_C2C;
}

cufftResult find_plan(shg_device *device, const shg_fft_pass &pass, const shg_fft_batch &batch,
                      cufftType type, plan *found) {
    const plan_key key = {pass.length, pass.lines, type, batch.in, batch.out};
    if (void *known = shg_cache_find(&device->plans, drop_plan, &key, sizeof key)) {
        *found = *static_cast<plan *>(known);
        return CUFFT_SUCCESS;
    }
    device->backend->synchronize(device); /* this ends a recording, in which planning is illegal */
    cufftResult result = SHG_CUDA_API(cufftCreate)(&found->handle);
    if (result != CUFFT_SUCCESS) return result;
    long long length = pass.length, in_size = batch.in_size, out_size = batch.out_size;
    result = SHG_CUDA_API(cufftSetAutoAllocation)(found->handle, 0);
    if (result == CUFFT_SUCCESS)
        result = SHG_CUDA_API(cufftMakePlanMany64)(
            found->handle, 1, &length, &in_size, batch.in.stride, batch.in.distance, &out_size,
            batch.out.stride, batch.out.distance, type, pass.lines, &found->work_bytes);
    auto *kept = static_cast<plan *>(result == CUFFT_SUCCESS ? malloc(sizeof(plan)) : nullptr);
    if (!kept) {
        SHG_CUDA_API(cufftDestroy)(found->handle);
        return result == CUFFT_SUCCESS ? CUFFT_ALLOC_FAILED : result;
    }
    *kept = *found;
    return shg_cache_add(&device->plans, drop_plan, &key, sizeof key, kept) ? CUFFT_SUCCESS
                                                                            : CUFFT_ALLOC_FAILED;
}

template <typename From, typename To, typename... Rest>
cufftResult call(cufftResult (*exec)(cufftHandle, From *, To *, Rest...), cufftHandle handle,
                 void *to, void *from, Rest... rest) {
    return exec(handle, static_cast<From *>(from), static_cast<To *>(to), rest...);
}

cufftResult execute(cufftHandle handle, cufftType type, void *to, void *from, int sign) {
    int direction = sign < 0 ? CUFFT_FORWARD : CUFFT_INVERSE;
    switch (type) {
    case CUFFT_R2C: return call(SHG_CUDA_API(cufftExecR2C), handle, to, from);
    case CUFFT_C2R: return call(SHG_CUDA_API(cufftExecC2R), handle, to, from);
    case CUFFT_C2C: return call(SHG_CUDA_API(cufftExecC2C), handle, to, from, direction);
    case CUFFT_D2Z: return call(SHG_CUDA_API(cufftExecD2Z), handle, to, from);
    case CUFFT_Z2D: return call(SHG_CUDA_API(cufftExecZ2D), handle, to, from);
    default: return call(SHG_CUDA_API(cufftExecZ2Z), handle, to, from, direction);
    }
}

template <typename real> shg_status run_pass(shg_device *device, const shg_fft_pass *given) {
    const shg_fft_pass pass = *given;
    const shg_fft_batch batch = shg_fft_batch_of(given);
    cufftType type = type_of(batch, sizeof(real) == sizeof(double));
    plan fft{};
    cufftResult result = find_plan(device, pass, batch, type, &fft);
    if (result != CUFFT_SUCCESS) return report(device, result, pass.length);

    shg_cuda_scratch in(device), out(device), area(device);
    int64_t inputs = pass.lines * batch.in_size, outputs = pass.lines * batch.out_size;
    real *from = batch.gather ? in.take<real>(inputs * (batch.real_in ? 1 : 2))
                              : static_cast<real *>(pass.in.starts.data);
    real *to = batch.scatter ? out.take<real>(outputs * (batch.real_out ? 1 : 2))
                             : static_cast<real *>(pass.out.starts.data);
    char *work = area.take<char>(static_cast<int64_t>(fft.work_bytes));
    if (!from || !to || !work) return SHG_ERR_MEMORY;

    shg_cuda_for_each(device, batch.gather ? inputs : 0,
                      [=] __device__(int64_t i) { shg_fft_gather(&pass, &batch, from, i); });
    result = SHG_CUDA_API(cufftSetStream)(fft.handle, shg_cuda_stream(device));
    if (result == CUFFT_SUCCESS) result = SHG_CUDA_API(cufftSetWorkArea)(fft.handle, work);
    if (result == CUFFT_SUCCESS) result = execute(fft.handle, type, to, from, pass.sign);
    shg_cuda_for_each(device, batch.scatter ? pass.lines * pass.out.size : 0,
                      [=] __device__(int64_t i) { shg_fft_scatter(&pass, &batch, to, i); });
    return report(device, result, pass.length);
}

} // namespace

extern "C" shg_status shg_cuda_fft(shg_device *device, const shg_block *blocks,
                                   const void *params) {
    if (shg_status status = shg_cuda_load(device, SHG_CUFFT)) return status;
    return shg_fft_run(device, blocks, static_cast<const shg_fft_params *>(params),
                       shg_is_double(blocks->dtype) ? run_pass<double> : run_pass<float>);
}
