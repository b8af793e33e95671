/* The FNO's head, whose hidden layer never leaves shared memory. */
#include "kernels/fno/fused.cuh"

struct head_plan {
    shg_runs runs;
    shg_corner corner;
    int inputs, hidden, outputs;
    float *x, *w1, *b1, *w2, *b2, *y, *gx;
    float *gw1, *gb1, *gw2, *gb2; /* a share for each thread block */
    struct {
        shg_tile x, w1, h, w2, y, gh, gx, gw1, gb1, gw2, gb2;
    } tiles;
};

/* Where a run starts in x and gx. */
static __device__ int64_t place_of(const head_plan &p, shg_run_of_points run) {
    return (p.corner.start(run.row) + run.first) * p.inputs;
}

static __device__ float hidden_at(const head_plan &p, int r, int c) {
    return p.tiles.h(r, c) + (p.b1 && c < p.hidden ? p.b1[c] : 0);
}

template <bool tf32>
static __global__ void __launch_bounds__(SHG_TILE_THREADS)
    forward(const __grid_constant__ head_plan p) {
    shg_tile_load(p.tiles.w1, p.w1, p.hidden, p.inputs);
    shg_tile_load(p.tiles.w2, p.w2, p.outputs, p.hidden);
    for (int64_t i = blockIdx.x; i < p.runs.count(); i += gridDim.x) {
        shg_run_of_points run = p.runs[i];
        shg_tile_load(p.tiles.x, p.x + place_of(p, run), run.count, p.inputs);
        __syncthreads();
        shg_tile_product<tf32, false, true>(p.tiles.h, p.tiles.x, p.tiles.w1, false);
        __syncthreads();
        shg_tile_each(p.tiles.h,
                      [&](int r, int c) { p.tiles.h(r, c) = shg_fused_gelu(hidden_at(p, r, c)); });
        __syncthreads();
        shg_tile_product<tf32, false, true>(p.tiles.y, p.tiles.h, p.tiles.w2, false);
        __syncthreads();
        shg_tile_each(p.tiles.y, [&](int r, int c) {
            if (r < run.count && c < p.outputs)
                p.y[(run.start + r) * p.outputs + c] = p.tiles.y(r, c) + (p.b2 ? p.b2[c] : 0);
        });
    }
}

/* Rows beyond a run's end have a gy of zero, so they add nothing to the sums. */
template <bool tf32>
static __global__ void __launch_bounds__(SHG_TILE_THREADS)
    backward(const __grid_constant__ head_plan p) {
    shg_tile_load(p.tiles.w1, p.w1, p.hidden, p.inputs);
    shg_tile_load(p.tiles.w2, p.w2, p.outputs, p.hidden);
    shg_tile_load(p.tiles.gw1, nullptr, 0, 0);
    shg_tile_load(p.tiles.gb1, nullptr, 0, 0);
    shg_tile_load(p.tiles.gw2, nullptr, 0, 0);
    shg_tile_load(p.tiles.gb2, nullptr, 0, 0);
    for (int64_t i = blockIdx.x; i < p.runs.count(); i += gridDim.x) {
        shg_run_of_points run = p.runs[i];
        shg_tile_load(p.tiles.x, p.x + place_of(p, run), run.count, p.inputs);
        shg_tile_load(p.tiles.y, p.y + run.start * p.outputs, run.count, p.outputs);
        __syncthreads();
        shg_tile_product<tf32, false, true>(p.tiles.h, p.tiles.x, p.tiles.w1, false);
        shg_tile_product<tf32, false, false>(p.tiles.gh, p.tiles.y, p.tiles.w2, false);
        __syncthreads();
        shg_tile_each(p.tiles.h, [&](int r, int c) {
            float h = hidden_at(p, r, c);
            p.tiles.gh(r, c) = shg_fused_gelu_grad(p.tiles.gh(r, c), h);
            p.tiles.h(r, c) = shg_fused_gelu(h);
        });
        __syncthreads();
        shg_tile_product<tf32, false, false>(p.tiles.gx, p.tiles.gh, p.tiles.w1, false);
        shg_tile_product<tf32, true, false>(p.tiles.gw1, p.tiles.gh, p.tiles.x, true);
        shg_tile_product<tf32, true, false>(p.tiles.gw2, p.tiles.y, p.tiles.h, true);
        shg_tile_sum_rows(p.tiles.gb1, p.tiles.gh);
        shg_tile_sum_rows(p.tiles.gb2, p.tiles.y);
        __syncthreads();
        shg_tile_store(p.tiles.gx, p.gx + place_of(p, run), run.count, p.inputs);
    }
    int64_t share = blockIdx.x;
    shg_tile_store(p.tiles.gw1, p.gw1 + share * p.hidden * p.inputs, p.hidden, p.inputs);
    shg_tile_store(p.tiles.gb1, p.gb1 + share * p.hidden, 1, p.hidden);
    shg_tile_store(p.tiles.gw2, p.gw2 + share * p.outputs * p.hidden, p.outputs, p.hidden);
    shg_tile_store(p.tiles.gb2, p.gb2 + share * p.outputs, 1, p.outputs);
}

static bool plan_head(shg_device *device, const shg_head_job &job, bool gradient, head_plan *p) {
    if (!shg_may_fuse(device, job.x) || !shg_may_fuse(device, job.y) ||
        !shg_may_fuse(device, job.w2))
        return false;
    int64_t inputs = job.x.shape[1], hidden = job.w1.shape[0], outputs = job.y.shape[1];
    *p = {{},
          job.corner,
          (int)inputs,
          (int)hidden,
          (int)outputs,
          shg_floats(job.x),
          shg_floats(job.w1),
          shg_floats(job.b1),
          shg_floats(job.w2),
          shg_floats(job.b2),
          shg_floats(job.y),
          shg_floats(job.gx),
          nullptr,
          nullptr,
          nullptr,
          nullptr,
          {}};
    return shg_cut_runs(device, job.corner.rows, job.corner.points, &p->runs, [&](int length) {
        shg_tile_space space;
        p->tiles.x = space.add(length, inputs);
        p->tiles.w1 = space.add(hidden, inputs);
        p->tiles.h = space.add(length, hidden);
        p->tiles.w2 = space.add(outputs, hidden);
        p->tiles.y = space.add(length, outputs);
        if (!gradient) return space.bytes();
        p->tiles.gh = space.add(length, hidden);
        p->tiles.gx = space.add(length, inputs);
        p->tiles.gw1 = space.add(hidden, inputs);
        p->tiles.gb1 = space.add(1, hidden);
        p->tiles.gw2 = space.add(outputs, hidden);
        p->tiles.gb2 = space.add(1, outputs);
        return space.bytes();
    });
}

bool shg_cuda_fused_head(shg_device *device, const shg_head_job &job) {
    head_plan p;
    if (!plan_head(device, job, false, &p)) return false;
    shg_launch_fused(device, forward<false>, forward<true>,
                     shg_fused_blocks(device, p.runs, p.runs.count()), p);
    return true;
}

bool shg_cuda_fused_head_grad(shg_device *device, const shg_head_job &job) {
    head_plan p;
    if (!plan_head(device, job, true, &p)) return false;
    unsigned blocks = shg_fused_blocks(device, p.runs, p.runs.count());
    int64_t hidden = (int64_t)blocks * p.hidden, outputs = (int64_t)blocks * p.outputs;
    shg_cuda_scratch scratch(device);
    p.gw1 = scratch.take<float>(hidden * (p.inputs + 1) + outputs * (p.hidden + 1));
    if (!p.gw1) return false;
    p.gb1 = p.gw1 + hidden * p.inputs;
    p.gw2 = p.gb1 + hidden;
    p.gb2 = p.gw2 + outputs * p.hidden;
    shg_launch_fused(device, backward<false>, backward<true>, blocks, p);
    return shg_sum_shares(device, job.gw1, p.gw1, blocks) &&
           shg_sum_shares(device, job.gb1, p.gb1, blocks) &&
           shg_sum_shares(device, job.gw2, p.gw2, blocks) &&
           shg_sum_shares(device, job.gb2, p.gb2, blocks);
}
