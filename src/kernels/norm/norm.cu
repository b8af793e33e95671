/* Each sum is cut into slices, a thread each, and the slices are then added in order. */
#include "kernels/cuda/launch.cuh"
#include "kernels/norm/kernel.h"

SHG_BEGIN_DECLS
shg_kernel_fn shg_cuda_norm_sums, shg_cuda_norm_apply;
SHG_END_DECLS

enum { OUT = SHG_NORM_INPUTS, OPERANDS, MAX_SLICES = 4096, TERMS_A_SLICE = 16, WARP = 32 };

/* Some of the operands' axes, the innermost last. */
struct norm_axes {
    int ndim;
    int64_t count, shape[SHG_MAX_DIMS], strides[SHG_MAX_DIMS][OPERANDS];

    void add(const shg_norm_operands &o, int dim) {
        count *= shape[ndim] = o.in->shape[dim];
        for (int i = 0; i < OUT; i++) strides[ndim][i] = o.in[i].strides[dim];
        strides[ndim++][OUT] = o.out->strides[dim];
    }
    __device__ void advance(int64_t index, int64_t *at) const {
        for (int d = ndim - 1; d >= 0; d--) {
            int64_t rest = d > 0 ? index / shape[d] : 0;
            for (int i = 0; i < OPERANDS; i++) at[i] += (index - rest * shape[d]) * strides[d][i];
            index = rest;
        }
    }
};

struct norm_inputs {
    const void *data[SHG_NORM_INPUTS];
    bool wide[SHG_NORM_INPUTS];

    explicit norm_inputs(const shg_norm_operands &o) {
        for (int i = 0; i < SHG_NORM_INPUTS; i++) {
            data[i] = o.in[i].data;
            wide[i] = o.in[i].dtype == SHG_F64;
        }
    }
    __device__ double get(int i, const int64_t *at) const {
        if (!data[i]) return shg_norm_default(i);
        return wide[i] ? ((const double *)data[i])[at[i]] : ((const float *)data[i])[at[i]];
    }
    __device__ double z(const int64_t *at) const {
        return (get(SHG_NORM_X, at) - get(SHG_NORM_MEAN, at)) * get(SHG_NORM_SCALE, at);
    }
    __device__ double weighted_grad(const int64_t *at) const {
        return get(SHG_NORM_GRAD, at) * get(SHG_NORM_WEIGHT, at);
    }
};

/* A warp adds the slices of each sum. `parts` holds a pair for each sum and slice. */
static __global__ void add_slices(const __grid_constant__ norm_axes kept, const double2 *parts,
                                  int64_t slices, double *first, double *second) {
    int64_t warps = (int64_t)gridDim.x * blockDim.x / WARP;
    for (int64_t k = ((int64_t)blockIdx.x * blockDim.x + threadIdx.x) / WARP; k < kept.count;
         k += warps) {
        double sum = 0, moment = 0;
        for (int64_t s = threadIdx.x % WARP; s < slices; s += WARP) {
            sum += parts[k * slices + s].x;
            moment += parts[k * slices + s].y;
        }
        for (int apart = WARP / 2; apart > 0; apart /= 2) {
            sum += __shfl_xor_sync(~0U, sum, apart);
            moment += __shfl_xor_sync(~0U, moment, apart);
        }
        if (threadIdx.x % WARP != 0) continue;
        int64_t at[OPERANDS] = {};
        kept.advance(k, at);
        first[at[OUT]] = sum;
        second[at[OUT]] = moment;
    }
}

shg_status shg_cuda_norm_sums(shg_device *device, const shg_block *blocks, const void *) {
    if (shg_block_count(blocks) == 0) return SHG_OK;
    shg_norm_operands o = shg_norm_gather(blocks, 2);
    if (shg_block_count(o.in) == 0) {
        shg_fill_params zero = {0, 0};
        shg_cuda_fill(device, &blocks[0], &zero);
        return shg_cuda_fill(device, &blocks[1], &zero);
    }
    norm_axes kept = {0, 1, {}, {}}, summed = kept;
    for (int d = 0; d < o.in->ndim; d++) (o.out->strides[d] ? kept : summed).add(o, d);
    int64_t threads = (int64_t)shg_cuda_processors(device) * 2048;
    int64_t slices = shg_min_i64(shg_ceil_div(summed.count, TERMS_A_SLICE),
                                 shg_min_i64(shg_ceil_div(threads, kept.count), MAX_SLICES));
    shg_cuda_scratch scratch(device);
    double2 *parts = scratch.take<double2>(kept.count * slices);
    if (!parts) return SHG_ERR_MEMORY;

    /* Neighbouring threads follow the innermost axis, whether it is kept or summed. */
    bool inner_kept = o.out->strides[o.out->ndim - 1] != 0;
    norm_inputs in(o);
    shg_cuda_for_each(device, kept.count * slices, [=] __device__(int64_t i) {
        int64_t k = inner_kept ? i % kept.count : i / slices;
        int64_t slice = inner_kept ? i / kept.count : i % slices, start[OPERANDS] = {};
        kept.advance(k, start);
        double sum = 0, moment = 0;
        for (int64_t t = slice; t < summed.count; t += slices) {
            int64_t at[OPERANDS];
            for (int j = 0; j < OPERANDS; j++) at[j] = start[j];
            summed.advance(t, at);
            double z = in.z(at), u = in.data[SHG_NORM_GRAD] ? in.weighted_grad(at) : z;
            sum += u;
            moment += u * z;
        }
        parts[k * slices + slice] = make_double2(sum, moment);
    });
    add_slices<<<shg_cuda_blocks(kept.count * WARP), SHG_CUDA_THREADS, 0,
                 shg_cuda_stream(device)>>>(kept, parts, slices, (double *)blocks[0].data,
                                            (double *)blocks[1].data);
    return SHG_OK;
}

shg_status shg_cuda_norm_apply(shg_device *device, const shg_block *blocks, const void *) {
    shg_norm_operands o = shg_norm_gather(blocks, 1);
    norm_axes all = {0, 1, {}, {}};
    for (int d = 0; d < o.in->ndim; d++) all.add(o, d);
    norm_inputs in(o);
    void *out = blocks->data;
    bool wide = blocks->dtype == SHG_F64;
    shg_cuda_for_each(device, all.count, [=] __device__(int64_t i) {
        int64_t at[OPERANDS] = {};
        all.advance(i, at);
        double z = in.z(at), shift = in.get(SHG_NORM_SHIFT, at);
        double result =
            in.data[SHG_NORM_GRAD]
                ? shg_norm_input_grad(z, in.get(SHG_NORM_SCALE, at), in.weighted_grad(at), shift,
                                      in.get(SHG_NORM_PROJECTION, at))
                : z * in.get(SHG_NORM_WEIGHT, at) + shift;
        if (wide)
            ((double *)out)[at[OUT]] = result;
        else
            ((float *)out)[at[OUT]] = (float)result;
    });
    return SHG_OK;
}
