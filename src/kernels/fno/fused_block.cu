/* The FNO block in one pass over each field: GELU on load, and the skip and the last inverse
 * transform into one tile. */
#include "kernels/fno/fused.cuh"

/* `width` is twice the last axis's modes. Tiles of absent operands are empty. */
struct block_plan {
    shg_runs runs;
    int inputs, outputs, width;
    bool gelu;
    float *basis, *row_modes, *x, *weight, *bias, *y, *gx;
    shg_partials gweight, gbias;
    struct {
        shg_tile basis, row_modes, a, weight, y, gx;
    } tiles;
};

enum { WEIGHT_UNITS = 2 };

static __device__ void start_input(const block_plan &p, shg_run_of_points run, int buffer) {
    shg_tile_start_load(p.tiles.a.buffer(buffer), p.x + run.start * p.inputs, run.count, p.inputs);
}

static __device__ void start_basis(const block_plan &p, shg_run_of_points run, int buffer) {
    shg_tile_start_load(p.tiles.basis.buffer(buffer), p.basis + run.first * p.width, run.count,
                        p.width);
}

static __device__ void start_row_modes(const block_plan &p, int64_t row, int channels, int buffer) {
    shg_tile_start_load(p.tiles.row_modes.buffer(buffer), p.row_modes + row * channels * p.width,
                        channels, p.width);
}

static __device__ void activate(const block_plan &p, int buffer) {
    shg_tile a = p.tiles.a.buffer(buffer);
    if (p.gelu)
        shg_tile_each_four(a, [&](int r, int c) { a.four(r, c) = shg_fused_gelu(a.four(r, c)); });
}

/* The basis stays in its tile until a run starts elsewhere in its row. */
static __device__ void prepare(const block_plan &p, shg_run_of_points run, int buffer,
                               int64_t *basis_first) {
    if (run.first != *basis_first) start_basis(p, run, 0);
    *basis_first = run.first;
    activate(p, buffer);
    shg_tile_finish_loads();
}

template <bool tf32> SHG_FUSED_KERNEL row_dft(const __grid_constant__ block_plan p) {
    uint32_t per_row = (uint32_t)p.runs.per_row;
    shg_pipeline(
        shg_own_tasks(p.runs.rows) * per_row,
        [&](uint32_t i) {
            return p.runs[i % per_row * p.runs.rows + blockIdx.x + i / per_row * gridDim.x];
        },
        [&](shg_run_of_points run, int buffer) {
            start_input(p, run, buffer);
            start_basis(p, run, buffer);
        },
        [&](shg_run_of_points, int buffer) { activate(p, buffer); },
        [&](shg_run_of_points run, int buffer) {
            shg_tile_product<tf32, true, false>(p.tiles.row_modes, p.tiles.a.buffer(buffer),
                                                p.tiles.basis.buffer(buffer), run.first > 0);
            if (run.first + run.count < p.runs.points) return;
            __syncthreads();
            shg_tile_store(p.tiles.row_modes, p.row_modes + run.row * p.inputs * p.width, p.inputs,
                           p.width);
        });
}

template <bool tf32> SHG_FUSED_KERNEL forward(const __grid_constant__ block_plan p) {
    int64_t basis_first = -1;
    shg_tile_start_load(p.tiles.weight, p.weight, p.outputs, p.inputs);
    shg_each_run(
        p.runs,
        [&](shg_run_of_points run, int buffer) {
            start_input(p, run, buffer);
            start_row_modes(p, run.row, p.outputs, buffer);
        },
        [&](shg_run_of_points run, int buffer) { prepare(p, run, buffer, &basis_first); },
        [&](shg_run_of_points run, int buffer) {
            shg_tile y = p.tiles.y;
            /* Both products give each element of y to the same thread, or warp. */
            shg_tile_product<tf32, false, true>(y, p.tiles.a.buffer(buffer), p.tiles.weight, false);
            __syncwarp();
            shg_tile_product<tf32, false, true>(y, p.tiles.basis, p.tiles.row_modes.buffer(buffer),
                                                true);
            __syncthreads();
            shg_tile_store(y, p.y + run.start * p.outputs, run.count, p.outputs, [&](int r, int c) {
                return shg_add_four(y.four(r, c), shg_read_four(p.bias, p.outputs, 0, c));
            });
        });
}

template <bool tf32> SHG_FUSED_KERNEL backward(const __grid_constant__ block_plan p) {
    shg_outer_sum<tf32, WEIGHT_UNITS> gweight;
    shg_row_sum gbias;
    int64_t basis_first = -1;
    shg_tile_start_load(p.tiles.weight, p.weight, p.outputs, p.inputs);
    shg_each_run(
        p.runs,
        [&](shg_run_of_points run, int buffer) {
            shg_tile_start_load(p.tiles.y.buffer(buffer), p.y + run.start * p.outputs, run.count,
                                p.outputs);
            start_input(p, run, buffer);
            start_row_modes(p, run.row, p.inputs, buffer);
        },
        [&](shg_run_of_points run, int buffer) { prepare(p, run, buffer, &basis_first); },
        [&](shg_run_of_points run, int buffer) {
            shg_tile gy = p.tiles.y.buffer(buffer), gx = p.tiles.gx;
            shg_tile_product<tf32, false, false>(gx, gy, p.tiles.weight, false);
            gweight.add(p.gweight, gy, p.tiles.a.buffer(buffer));
            gbias.add(p.gbias, gy);
            __syncthreads();
            shg_tile_product<tf32, false, true>(gx, p.tiles.basis, p.tiles.row_modes.buffer(buffer),
                                                true);
            __syncthreads();
            int64_t at = run.start * p.inputs;
            shg_tile_store(gx, p.gx + at, run.count, p.inputs, [&](int r, int c) {
                float4 g = gx.four(r, c);
                return p.gelu ? shg_fused_gelu_grad(g, shg_read_four(p.x + at, p.inputs, r, c)) : g;
            });
        });
    gweight.store(p.gweight);
    gbias.store(p.gbias);
}

static int channels_of(const shg_block &rows) {
    return shg_present(rows) ? (int)shg_min_i64(rows.shape[2], 1 << 20) : 0;
}

/* `field` is one of the job's that is present. */
static bool plan_block(shg_device *device, const shg_rows_job &job, const shg_block &field,
                       bool gradient, block_plan *p) {
    if (!shg_may_fuse(device, field)) return false;
    *p = {{},
          channels_of(shg_present(job.x) ? job.x : job.gx),
          channels_of(job.y),
          channels_of(job.basis),
          job.gelu,
          shg_floats(job.basis),
          shg_floats(job.row_modes),
          shg_floats(job.x),
          shg_floats(job.weight),
          shg_floats(job.bias),
          shg_floats(job.y),
          shg_floats(job.gx),
          {},
          {},
          {}};
    return shg_cut_runs(device, field.shape[0], field.shape[1], &p->runs, [&](int length) {
        shg_tile_space space;
        bool to_modes = !shg_present(job.y);
        int64_t channels = channels_of(job.row_modes) ? job.row_modes.shape[1] : 0;
        p->tiles.basis = to_modes ? space.add_pair(length, p->width) : space.add(length, p->width);
        p->tiles.row_modes =
            to_modes ? space.add(channels, p->width) : space.add_pair(channels, p->width);
        p->tiles.a = space.add_pair(length, !gradient || shg_present(job.gweight) ? p->inputs : 0);
        p->tiles.weight = space.add(p->outputs, p->weight ? p->inputs : 0);
        p->tiles.y = gradient ? space.add_pair(length, p->outputs) : space.add(length, p->outputs);
        p->tiles.gx = space.add(length, channels_of(job.gx));
        return space.bytes();
    });
}

/* A thread block takes whole rows, so a few long ones are better left to cuBLAS. */
bool shg_cuda_fused_dft(shg_device *device, const shg_rows_job &job) {
    block_plan p;
    if (job.x.shape[0] < shg_cuda_processors(device) ||
        !plan_block(device, job, job.x, false, &p) || p.runs.per_row > SHG_MOST_SUMMED_RUNS)
        return false;
    shg_launch_fused(device, row_dft<false>, row_dft<true>,
                     shg_fused_blocks(device, p.runs, p.runs.rows), p);
    return true;
}

bool shg_cuda_fused_block(shg_device *device, const shg_rows_job &job) {
    block_plan p;
    if (!plan_block(device, job, job.y, false, &p)) return false;
    shg_launch_fused(device, forward<false>, forward<true>,
                     shg_fused_blocks(device, p.runs, p.runs.count()), p);
    return true;
}

bool shg_cuda_fused_block_grad(shg_device *device, const shg_rows_job &job) {
    block_plan p;
    if (!plan_block(device, job, job.y, true, &p)) return false;
    p.gweight = shg_partials::of_product(p.tiles.y, p.tiles.a, job.gweight);
    p.gbias = shg_partials::of_rows(p.tiles.y, job.gbias);
    return p.gweight.held() <= WEIGHT_UNITS * SHG_SUM_UNIT && p.gbias.held() <= SHG_TILE_THREADS &&
           shg_launch_and_add_up(device, backward<false>, backward<true>, &p,
                                 {&p.gweight, &p.gbias}, job.y);
}
