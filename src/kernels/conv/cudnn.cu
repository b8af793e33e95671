/* Plans for cuDNN's convolutions. Each is cached with its descriptors and its algorithm: the first
 * deterministic one that cuDNN's heuristics rank, or with timed_plans the fastest of all. */
#include "kernels/conv/cudnn.cuh"

#if __has_include(<cudnn.h>)

#include <cudnn.h>
#include <stdlib.h>

#include "kernels/cuda/launch.cuh"

/* Calls cuDNN, and returns from the caller if that fails. */
#define TRY(name, ...)                                                                             \
    do {                                                                                           \
        cudnnStatus_t tried = SHG_CUDA_API(name)(__VA_ARGS__);                                     \
        if (tried != CUDNN_STATUS_SUCCESS) return tried;                                           \
    } while (0)

enum { MAX_CANDIDATES = 32, LEAST_WORKSPACE_LIMIT = 256 << 20 };

struct conv_plan {
    cudnnTensorDescriptor_t x, y;
    cudnnFilterDescriptor_t w;
    cudnnConvolutionDescriptor_t conv;
    bool found;
    int algorithm;
    size_t workspace;
};

static void drop_plan(void *value) {
    conv_plan *plan = (conv_plan *)value;
    if (plan->x) SHG_CUDA_API(cudnnDestroyTensorDescriptor)(plan->x);
    if (plan->y) SHG_CUDA_API(cudnnDestroyTensorDescriptor)(plan->y);
    if (plan->w) SHG_CUDA_API(cudnnDestroyFilterDescriptor)(plan->w);
    if (plan->conv) SHG_CUDA_API(cudnnDestroyConvolutionDescriptor)(plan->conv);
    free(plan);
}

static void drop_handle(void *handle) {
    SHG_CUDA_API(cudnnDestroy)((cudnnHandle_t)handle);
}

static cudnnStatus_t get_handle(shg_device *device, cudnnHandle_t *handle) {
    shg_cuda_handle *kept = shg_cuda_handle_of(device, SHG_CUDNN);
    if (!kept->handle) {
        TRY(cudnnCreate, handle);
        *kept = {*handle, drop_handle};
        TRY(cudnnSetStream, *handle, shg_cuda_stream(device));
    }
    *handle = (cudnnHandle_t)kept->handle;
    return CUDNN_STATUS_SUCCESS;
}

/* cuDNN's default would round float32 products to TF32. */
static cudnnMathType_t math_for(const shg_device *device, const shg_classic_conv *c) {
    if (c->dtype == SHG_F64) return CUDNN_DEFAULT_MATH;
    return device->allow_tf32 ? CUDNN_TENSOR_OP_MATH : CUDNN_FMA_MATH;
}

static cudnnStatus_t describe(conv_plan *plan, const shg_classic_conv *c, cudnnMathType_t math) {
    cudnnDataType_t type = c->dtype == SHG_F64 ? CUDNN_DATA_DOUBLE : CUDNN_DATA_FLOAT;
    TRY(cudnnCreateTensorDescriptor, &plan->x);
    TRY(cudnnCreateTensorDescriptor, &plan->y);
    TRY(cudnnCreateFilterDescriptor, &plan->w);
    TRY(cudnnCreateConvolutionDescriptor, &plan->conv);
    TRY(cudnnSetTensorNdDescriptor, plan->x, type, c->ndim, c->size[SHG_CONV_X],
        c->step[SHG_CONV_X]);
    TRY(cudnnSetTensorNdDescriptor, plan->y, type, c->ndim, c->size[SHG_CONV_Y],
        c->step[SHG_CONV_Y]);
    TRY(cudnnSetFilterNdDescriptor, plan->w, type,
        c->channels_first ? CUDNN_TENSOR_NCHW : CUDNN_TENSOR_NHWC, c->ndim, c->size[SHG_CONV_W]);
    TRY(cudnnSetConvolutionNdDescriptor, plan->conv, c->ndim - 2, c->pad, c->stride, c->dilation,
        CUDNN_CROSS_CORRELATION, type);
    TRY(cudnnSetConvolutionGroupCount, plan->conv, c->groups);
    TRY(cudnnSetConvolutionMathType, plan->conv, math);
    return CUDNN_STATUS_SUCCESS;
}

/* Takes the first of the ranked candidates that can run. The three passes' functions differ only in
 * their types, and in the order of the descriptors `a`, `b` and `result`. */
template <typename Candidate, typename Rank, typename Measure, typename A, typename B, typename R>
static cudnnStatus_t choose(conv_plan *plan, const shg_device *device, const shg_classic_conv *c,
                            cudnnHandle_t handle, Rank rank, Measure measure, A a, B b, R result) {
    size_t limit = LEAST_WORKSPACE_LIMIT;
    for (int i = 0; i < 3; i++)
        limit += 2 * (size_t)c->size[i][0] * c->step[i][0] * shg_dtype_size((shg_dtype)c->dtype);
    Candidate candidates[MAX_CANDIDATES];
    int count = 0;
    cudnnStatus_t status =
        rank(handle, a, b, plan->conv, result, MAX_CANDIDATES, &count, candidates);
    if (status != CUDNN_STATUS_SUCCESS) return status;
    for (const Candidate *it = candidates; it < candidates + count && !plan->found; it++) {
        if (it->status != CUDNN_STATUS_SUCCESS) continue;
        if (!device->timed_plans && it->determinism != CUDNN_DETERMINISTIC) continue;
        cudnnMathType_t math = math_for(device, c);
        bool rounds = it->mathType != CUDNN_DEFAULT_MATH && it->mathType != CUDNN_FMA_MATH;
        if (math == CUDNN_FMA_MATH && rounds) continue;
        if (math == CUDNN_TENSOR_OP_MATH && it->mathType == CUDNN_DEFAULT_MATH) math = it->mathType;
        TRY(cudnnSetConvolutionMathType, plan->conv, math);
        plan->algorithm = it->algo;
        status = measure(handle, a, b, plan->conv, result, it->algo, &plan->workspace);
        plan->found = status == CUDNN_STATUS_SUCCESS && plan->workspace <= limit;
    }
    return CUDNN_STATUS_SUCCESS;
}

static cudnnStatus_t make_plan(conv_plan *plan, const shg_device *device, const shg_classic_conv *c,
                               cudnnHandle_t handle) {
    cudnnStatus_t status = describe(plan, c, math_for(device, c));
    if (status != CUDNN_STATUS_SUCCESS) return status;
    bool timed = device->timed_plans;
    if (c->pass == SHG_CONV_FORWARD)
        return choose<cudnnConvolutionFwdAlgoPerf_t>(
            plan, device, c, handle,
            timed ? SHG_CUDA_API(cudnnFindConvolutionForwardAlgorithm)
                  : SHG_CUDA_API(cudnnGetConvolutionForwardAlgorithm_v7),
            SHG_CUDA_API(cudnnGetConvolutionForwardWorkspaceSize), plan->x, plan->w, plan->y);
    if (c->pass == SHG_CONV_BACKWARD_DATA)
        return choose<cudnnConvolutionBwdDataAlgoPerf_t>(
            plan, device, c, handle,
            timed ? SHG_CUDA_API(cudnnFindConvolutionBackwardDataAlgorithm)
                  : SHG_CUDA_API(cudnnGetConvolutionBackwardDataAlgorithm_v7),
            SHG_CUDA_API(cudnnGetConvolutionBackwardDataWorkspaceSize), plan->w, plan->y, plan->x);
    return choose<cudnnConvolutionBwdFilterAlgoPerf_t>(
        plan, device, c, handle,
        timed ? SHG_CUDA_API(cudnnFindConvolutionBackwardFilterAlgorithm)
              : SHG_CUDA_API(cudnnGetConvolutionBackwardFilterAlgorithm_v7),
        SHG_CUDA_API(cudnnGetConvolutionBackwardFilterWorkspaceSize), plan->x, plan->y, plan->w);
}

static cudnnStatus_t run_plan(const conv_plan *plan, const shg_classic_conv *c,
                              cudnnHandle_t handle, void *const *data, void *workspace) {
    const float singles[] = {1, 0};
    const double doubles[] = {1, 0};
    const void *one = c->dtype == SHG_F64 ? (const void *)&doubles[0] : &singles[0];
    const void *zero = c->dtype == SHG_F64 ? (const void *)&doubles[1] : &singles[1];
    void *x = data[SHG_CONV_X], *y = data[SHG_CONV_Y], *w = data[SHG_CONV_W];
    if (c->pass == SHG_CONV_FORWARD)
        TRY(cudnnConvolutionForward, handle, one, plan->x, x, plan->w, w, plan->conv,
            (cudnnConvolutionFwdAlgo_t)plan->algorithm, workspace, plan->workspace, zero, plan->y,
            y);
    else if (c->pass == SHG_CONV_BACKWARD_DATA)
        TRY(cudnnConvolutionBackwardData, handle, one, plan->w, w, plan->y, y, plan->conv,
            (cudnnConvolutionBwdDataAlgo_t)plan->algorithm, workspace, plan->workspace, zero,
            plan->x, x);
    else
        TRY(cudnnConvolutionBackwardFilter, handle, one, plan->x, x, plan->y, y, plan->conv,
            (cudnnConvolutionBwdFilterAlgo_t)plan->algorithm, workspace, plan->workspace, zero,
            plan->w, w);
    return CUDNN_STATUS_SUCCESS;
}

/* cuDNN 9 numbers the kinds of "not supported" from 3000 to 3999. */
static bool unsupported(cudnnStatus_t status) {
    return status == CUDNN_STATUS_NOT_SUPPORTED ||
           (CUDNN_MAJOR >= 9 && status / 1000 == CUDNN_STATUS_NOT_SUPPORTED / 1000);
}

static shg_status fail(shg_device *device, cudnnStatus_t status) {
    return shg_device_fail(device, SHG_ERR_DEVICE,
                           "cuDNN failed with %s; SHG_CUDNN=0 does without it",
                           SHG_CUDA_API(cudnnGetErrorString)(status));
}

static shg_status find_plan(shg_device *device, const shg_classic_conv *c, cudnnHandle_t handle,
                            conv_plan **found) {
    *found = (conv_plan *)shg_cache_find(&device->plans, drop_plan, c, sizeof *c);
    if (*found) return SHG_OK;
    device->backend->synchronize(device); /* this ends a recording, in which planning is illegal */
    conv_plan *plan = (conv_plan *)calloc(1, sizeof *plan);
    cudnnStatus_t status = plan ? make_plan(plan, device, c, handle) : CUDNN_STATUS_SUCCESS;
    if (status != CUDNN_STATUS_SUCCESS && !unsupported(status)) {
        drop_plan(plan);
        return fail(device, status);
    }
    if (!plan || !shg_cache_add(&device->plans, drop_plan, c, sizeof *c, plan))
        return shg_device_fail(device, SHG_ERR_MEMORY, "out of host memory for a cuDNN plan");
    *found = plan;
    return SHG_OK;
}

extern "C" shg_status shg_cudnn_conv(shg_device *device, const shg_classic_conv *c,
                                     void *const *data, bool *declined) {
    shg_status status = shg_cuda_load(device, SHG_CUDNN);
    if (status != SHG_OK) return status;
    cudnnHandle_t handle = nullptr;
    cudnnStatus_t outcome = get_handle(device, &handle);
    if (outcome != CUDNN_STATUS_SUCCESS) return fail(device, outcome);
    conv_plan *plan = nullptr;
    status = find_plan(device, c, handle, &plan);
    if (status != SHG_OK) return status;
    if (plan->found) {
        shg_cuda_scratch scratch(device);
        void *workspace = scratch.take<char>((int64_t)plan->workspace);
        if (!workspace) return SHG_ERR_MEMORY;
        outcome = run_plan(plan, c, handle, data, workspace);
        if (unsupported(outcome))
            plan->found = false;
        else if (outcome != CUDNN_STATUS_SUCCESS)
            return fail(device, outcome);
    }
    *declined = !plan->found;
    return SHG_OK;
}

#else

extern "C" shg_status shg_cudnn_conv(shg_device *device, const shg_classic_conv *, void *const *,
                                     bool *) {
    return shg_device_fail(device, SHG_ERR_DEVICE,
                           "this build has no cuDNN; SHG_CUDNN=0 does without it, slowly");
}

#endif
