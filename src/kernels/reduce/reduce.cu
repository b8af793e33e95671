/* Sums and maxima, in a fixed order. Where outputs are too few to fill the GPU, a first pass
 * reduces parts of each one's inputs, and a second pass reduces the parts. */
#include <stdlib.h>

#include "kernels/cuda/launch.cuh"
#include "kernels/elementwise/scalar.h"
#include "kernels/reduce/kernel.h"

enum { TERMS_PER_THREAD = 16, MAX_PARTS = 1024 };

/* `lanes` threads of a block share each output. Part p of output i goes to element
 * p * part_step of the place that `kept` gives. */
struct pass {
    shg_loops kept, reduced;
    int64_t outputs, terms, part_step;
    int lanes;
    bool lanes_inner, max; /* neighbouring threads share an output, rather than a term */
    double scale;
};

static __device__ double join(bool max, double a, double b) {
    return max ? shg_larger(a, b) : a + b;
}

static __device__ int64_t join(bool max, int64_t a, int64_t b) {
    return shg_map_integer(max ? SHG_MAP_MAXIMUM : SHG_MAP_ADD, a, b, 0, 0);
}

static __device__ double finish(double total, double scale) {
    return total * scale;
}

static __device__ int64_t finish(int64_t total, double) {
    return total;
}

template <typename Out, typename In, typename Total>
static __global__ void reduce(Out *out, const In *in, Total start, const __grid_constant__ pass p) {
    __shared__ Total totals[SHG_CUDA_THREADS];
    int group = SHG_CUDA_THREADS / p.lanes, apart = p.lanes_inner ? 1 : group;
    int lane = p.lanes_inner ? threadIdx.x % p.lanes : threadIdx.x / group;
    int member = p.lanes_inner ? threadIdx.x / p.lanes : threadIdx.x % group;
    for (int64_t first = (int64_t)blockIdx.x * group; first < p.outputs;
         first += (int64_t)gridDim.x * group) {
        bool present = first + member < p.outputs;
        int64_t at[2] = {};
        if (present) shg_loops_locate(&p.kept, first + member, 2, at);
        Total total = start;
        for (int64_t term = (int64_t)blockIdx.y * p.lanes + lane; present && term < p.terms;
             term += (int64_t)gridDim.y * p.lanes) {
            int64_t from = at[0];
            shg_loops_locate(&p.reduced, term, 1, &from);
            total = join(p.max, total, (Total)in[from]);
        }
        for (int half = p.lanes / 2; half > 0; half /= 2) {
            totals[threadIdx.x] = total;
            __syncthreads();
            if (lane < half) total = join(p.max, total, totals[threadIdx.x + half * apart]);
            __syncthreads();
        }
        if (present && lane == 0)
            out[at[1] + blockIdx.y * p.part_step] = (Out)finish(total, p.scale);
    }
}

static int power_of_two_from(int64_t count, int most) {
    int power = 1;
    while (power < count && power < most) power *= 2;
    return power;
}

/* Chooses the threads' arrangement so that neighbours read neighbours. Returns the blocks. */
static int64_t arrange(pass *p) {
    p->outputs = shg_loops_count(&p->kept);
    p->terms = shg_loops_count(&p->reduced);
    p->lanes_inner = p->outputs == 1 || llabs(p->reduced.strides[0][p->reduced.ndim - 1]) <
                                            llabs(p->kept.strides[0][p->kept.ndim - 1]);
    int most = SHG_CUDA_THREADS / (p->lanes_inner ? 1 : power_of_two_from(p->outputs, 32));
    p->lanes = power_of_two_from(p->terms / 4, most);
    return shg_min_i64(shg_ceil_div(p->outputs, SHG_CUDA_THREADS / p->lanes), SHG_CUDA_MAX_BLOCKS);
}

template <typename Out, typename In, typename Total>
static void launch(shg_device *device, Out *out, const In *in, Total start, pass p, int64_t parts) {
    dim3 grid((unsigned)arrange(&p), (unsigned)parts);
    reduce<Out, In, Total>
        <<<grid, SHG_CUDA_THREADS, 0, shg_cuda_stream(device)>>>(out, in, start, p);
}

template <typename T, typename Total>
static shg_status run(shg_device *device, const shg_block *blocks, pass p, Total lowest) {
    T *out = (T *)blocks[0].data;
    const T *in = (const T *)blocks[1].data;
    Total start = p.max ? lowest : 0;
    int64_t parts = shg_min_i64(8 * shg_cuda_processors(device) / arrange(&p), MAX_PARTS);
    parts = shg_min_i64(parts, p.terms / (p.lanes * TERMS_PER_THREAD));
    if (parts < 2) {
        launch(device, out, in, start, p, 1);
        return SHG_OK;
    }
    shg_cuda_scratch scratch(device);
    Total *partials = scratch.take<Total>(parts * p.outputs);
    if (!partials) return SHG_ERR_MEMORY;
    pass first = p, second = p;
    int64_t span = 1;
    for (int d = p.kept.ndim - 1; d >= 0; span *= p.kept.shape[d--])
        first.kept.strides[1][d] = second.kept.strides[0][d] = span;
    first.part_step = span;
    first.scale = 1;
    second.reduced = shg_loops{1, {parts}, {{span}}};
    launch(device, partials, in, start, first, parts);
    launch(device, out, (const Total *)partials, start, second, 1);
    return SHG_OK;
}

shg_status shg_cuda_reduce(shg_device *device, const shg_block *blocks, const void *params) {
    const shg_reduce_params *asked = (const shg_reduce_params *)params;
    if (shg_block_count(blocks) == 0) return SHG_OK;
    shg_reduction plan = {};
    shg_plan_reduction(&plan, blocks);
    pass p = {};
    p.kept = plan.kept;
    p.reduced = plan.reduced;
    p.max = asked->max;
    p.scale = asked->max ? 1 : asked->scale;
    switch (plan.dtype) {
    case SHG_F32: return run<float, double>(device, blocks, p, -INFINITY);
    case SHG_F64: return run<double, double>(device, blocks, p, -INFINITY);
    case SHG_I64: return run<int64_t, int64_t>(device, blocks, p, INT64_MIN);
    default: return run<uint8_t, int64_t>(device, blocks, p, 0);
    }
}
