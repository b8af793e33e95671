/* The FNO's head, whose hidden layer never leaves shared memory. */
#include "kernels/fno/fused.cuh"

struct head_plan {
    shg_runs runs;
    shg_corner corner;
    int inputs, hidden, outputs;
    float *x, *w1, *b1, *w2, *b2, *y, *gx;
    shg_partials gw1, gb1, gw2, gb2;
    struct {
        shg_tile x, w1, h, w2, y, gh, gx;
    } tiles;
};

enum { FIRST_UNITS = 2, SECOND_UNITS = 1 };

/* Where a run starts in x and gx. */
static __device__ int64_t place_of(const head_plan &p, shg_run_of_points run) {
    return (p.corner.start((uint32_t)run.row) + run.first) * p.inputs;
}

static __device__ float4 hidden_at(const head_plan &p, int r, int c) {
    return shg_add_four(p.tiles.h.four(r, c), shg_read_four(p.b1, p.hidden, 0, c));
}

static __device__ void start_weights(const head_plan &p) {
    shg_tile_start_load(p.tiles.w1, p.w1, p.hidden, p.inputs);
    shg_tile_start_load(p.tiles.w2, p.w2, p.outputs, p.hidden);
}

static __device__ void start_input(const head_plan &p, shg_run_of_points run, int buffer) {
    shg_tile_start_load(p.tiles.x.buffer(buffer), p.x + place_of(p, run), run.count, p.inputs);
}

template <bool tf32> SHG_FUSED_KERNEL forward(const __grid_constant__ head_plan p) {
    start_weights(p);
    shg_each_run(
        p.runs, [&](shg_run_of_points run, int buffer) { start_input(p, run, buffer); },
        [](shg_run_of_points, int) {},
        [&](shg_run_of_points run, int buffer) {
            shg_tile h = p.tiles.h, y = p.tiles.y;
            shg_tile_product<tf32, false, true>(h, p.tiles.x.buffer(buffer), p.tiles.w1, false);
            __syncthreads();
            shg_tile_each_four(
                h, [&](int r, int c) { h.four(r, c) = shg_fused_gelu(hidden_at(p, r, c)); });
            __syncthreads();
            shg_tile_product<tf32, false, true>(y, h, p.tiles.w2, false);
            __syncthreads();
            shg_tile_store(y, p.y + run.start * p.outputs, run.count, p.outputs, [&](int r, int c) {
                return shg_add_four(y.four(r, c), shg_read_four(p.b2, p.outputs, 0, c));
            });
        });
}

/* Rows beyond a run's end have a gy of zero, so they add nothing to the sums. */
template <bool tf32> SHG_FUSED_KERNEL backward(const __grid_constant__ head_plan p) {
    shg_outer_sum<tf32, FIRST_UNITS> gw1;
    shg_outer_sum<tf32, SECOND_UNITS> gw2;
    shg_row_sum gb1, gb2;
    start_weights(p);
    shg_each_run(
        p.runs,
        [&](shg_run_of_points run, int buffer) {
            start_input(p, run, buffer);
            shg_tile_start_load(p.tiles.y.buffer(buffer), p.y + run.start * p.outputs, run.count,
                                p.outputs);
        },
        [](shg_run_of_points, int) {},
        [&](shg_run_of_points run, int buffer) {
            shg_tile x = p.tiles.x.buffer(buffer), gy = p.tiles.y.buffer(buffer);
            shg_tile h = p.tiles.h, gh = p.tiles.gh;
            shg_tile_product<tf32, false, true>(h, x, p.tiles.w1, false);
            shg_tile_product<tf32, false, false>(gh, gy, p.tiles.w2, false);
            __syncthreads();
            shg_tile_each_four(h, [&](int r, int c) {
                float4 before = hidden_at(p, r, c);
                gh.four(r, c) = shg_fused_gelu_grad(gh.four(r, c), before);
                h.four(r, c) = shg_fused_gelu(before);
            });
            __syncthreads();
            shg_tile_product<tf32, false, false>(p.tiles.gx, gh, p.tiles.w1, false);
            gw1.add(p.gw1, gh, x);
            gw2.add(p.gw2, gy, h);
            gb1.add(p.gb1, gh);
            gb2.add(p.gb2, gy);
            __syncthreads();
            shg_tile_store(p.tiles.gx, p.gx + place_of(p, run), run.count, p.inputs);
        });
    gw1.store(p.gw1);
    gb1.store(p.gb1);
    gw2.store(p.gw2);
    gb2.store(p.gb2);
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
          {},
          {},
          {},
          {},
          {}};
    return shg_cut_runs(device, job.corner.rows, job.corner.points, &p->runs, [&](int length) {
        shg_tile_space space;
        p->tiles.x = space.add_pair(length, inputs);
        p->tiles.w1 = space.add(hidden, inputs);
        p->tiles.h = space.add(length, hidden);
        p->tiles.w2 = space.add(outputs, hidden);
        p->tiles.y = gradient ? space.add_pair(length, outputs) : space.add(length, outputs);
        if (!gradient) return space.bytes();
        p->tiles.gh = space.add(length, hidden);
        p->tiles.gx = space.add(length, inputs);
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
    p.gw1 = shg_partials::of_product(p.tiles.gh, p.tiles.x, job.gw1);
    p.gw2 = shg_partials::of_product(p.tiles.y, p.tiles.h, job.gw2);
    p.gb1 = shg_partials::of_rows(p.tiles.gh, job.gb1);
    p.gb2 = shg_partials::of_rows(p.tiles.y, job.gb2);
    bool fits = p.gw1.held() <= FIRST_UNITS * SHG_SUM_UNIT &&
                p.gw2.held() <= SECOND_UNITS * SHG_SUM_UNIT &&
                shg_max_i64(p.hidden, p.outputs) <= SHG_TILE_THREADS;
    return fits && shg_launch_and_add_up(device, backward<false>, backward<true>, &p,
                                         {&p.gw1, &p.gw2, &p.gb1, &p.gb2}, job.x);
}
