/* The FNO block in one pass over each field: GELU on load, and the skip and the last inverse
 * transform into one tile. */
#include "kernels/fno/fused.cuh"

/* `width` is twice the last axis's modes. Tiles of absent operands are empty. */
struct block_plan {
    shg_runs runs;
    int inputs, outputs, width;
    bool gelu;
    float *basis, *row_modes, *x, *weight, *bias, *y, *gx;
    float *gweight, *gbias; /* a share for each thread block */
    struct {
        shg_tile basis, row_modes, a, weight, y, gx, gweight, gbias;
    } tiles;
};

static __device__ void load_input(const block_plan &p, shg_run_of_points run) {
    const float *__restrict__ x = p.x + run.start * p.inputs;
    shg_tile_each(p.tiles.a, [&](int r, int c) {
        float value = r < run.count && c < p.inputs ? x[r * p.inputs + c] : 0;
        p.tiles.a(r, c) = p.gelu ? shg_fused_gelu(value) : value;
    });
}

static __device__ void load_basis(const block_plan &p, shg_run_of_points run) {
    shg_tile_load(p.tiles.basis, p.basis + run.first * p.width, run.count, p.width);
}

static __device__ void load_row_modes(const block_plan &p, int64_t row, int channels) {
    shg_tile_load(p.tiles.row_modes, p.row_modes + row * channels * p.width, channels, p.width);
}

template <bool tf32>
static __global__ void __launch_bounds__(SHG_TILE_THREADS)
    analyse(const __grid_constant__ block_plan p) {
    for (int64_t row = blockIdx.x; row < p.runs.rows; row += gridDim.x) {
        for (int64_t i = 0; i < p.runs.per_row; i++) {
            shg_run_of_points run = p.runs[row * p.runs.per_row + i];
            load_input(p, run);
            load_basis(p, run);
            __syncthreads();
            shg_tile_product<tf32, true, false>(p.tiles.row_modes, p.tiles.a, p.tiles.basis, i > 0);
            __syncthreads();
        }
        shg_tile_store(p.tiles.row_modes, p.row_modes + row * p.inputs * p.width, p.inputs,
                       p.width);
    }
}

template <bool tf32>
static __global__ void __launch_bounds__(SHG_TILE_THREADS)
    forward(const __grid_constant__ block_plan p) {
    shg_tile_load(p.tiles.weight, p.weight, p.outputs, p.inputs);
    for (int64_t i = blockIdx.x; i < p.runs.count(); i += gridDim.x) {
        shg_run_of_points run = p.runs[i];
        load_input(p, run);
        load_basis(p, run);
        load_row_modes(p, run.row, p.outputs);
        __syncthreads();
        /* Both products give each element of y to the same thread, or warp. */
        shg_tile_product<tf32, false, true>(p.tiles.y, p.tiles.a, p.tiles.weight, false);
        __syncwarp();
        shg_tile_product<tf32, false, true>(p.tiles.y, p.tiles.basis, p.tiles.row_modes, true);
        __syncthreads();
        float *y = p.y + run.start * p.outputs;
        shg_tile_each(p.tiles.y, [&](int r, int c) {
            if (r < run.count && c < p.outputs)
                y[r * p.outputs + c] = p.tiles.y(r, c) + (p.bias ? p.bias[c] : 0);
        });
    }
}

template <bool tf32>
static __global__ void __launch_bounds__(SHG_TILE_THREADS)
    backward(const __grid_constant__ block_plan p) {
    shg_tile_load(p.tiles.weight, p.weight, p.outputs, p.inputs);
    shg_tile_load(p.tiles.gweight, nullptr, 0, 0);
    shg_tile_load(p.tiles.gbias, nullptr, 0, 0);
    for (int64_t i = blockIdx.x; i < p.runs.count(); i += gridDim.x) {
        shg_run_of_points run = p.runs[i];
        shg_tile_load(p.tiles.y, p.y + run.start * p.outputs, run.count, p.outputs);
        load_input(p, run);
        load_basis(p, run);
        load_row_modes(p, run.row, p.inputs);
        __syncthreads();
        shg_tile_product<tf32, false, false>(p.tiles.gx, p.tiles.y, p.tiles.weight, false);
        shg_tile_product<tf32, true, false>(p.tiles.gweight, p.tiles.y, p.tiles.a, true);
        shg_tile_sum_rows(p.tiles.gbias, p.tiles.y);
        __syncthreads();
        shg_tile_product<tf32, false, true>(p.tiles.gx, p.tiles.basis, p.tiles.row_modes, true);
        __syncthreads();
        shg_tile_each(p.tiles.gx, [&](int r, int c) {
            if (r >= run.count || c >= p.inputs) return;
            int64_t at = (run.start + r) * p.inputs + c;
            p.gx[at] = p.gelu ? shg_fused_gelu_grad(p.tiles.gx(r, c), p.x[at]) : p.tiles.gx(r, c);
        });
    }
    shg_tile_store(p.tiles.gweight, p.gweight + (int64_t)blockIdx.x * p.outputs * p.inputs,
                   p.outputs, p.inputs);
    shg_tile_store(p.tiles.gbias, p.gbias + (int64_t)blockIdx.x * p.outputs, 1, p.outputs);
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
          nullptr,
          nullptr,
          {}};
    return shg_cut_runs(device, field.shape[0], field.shape[1], &p->runs, [&](int length) {
        shg_tile_space space;
        p->tiles.basis = space.add(length, p->width);
        p->tiles.row_modes =
            space.add(channels_of(job.row_modes) ? job.row_modes.shape[1] : 0, p->width);
        p->tiles.a = space.add(length, !gradient || shg_present(job.gweight) ? p->inputs : 0);
        p->tiles.weight = space.add(p->outputs, p->weight ? p->inputs : 0);
        p->tiles.y = space.add(length, p->outputs);
        p->tiles.gx = space.add(length, channels_of(job.gx));
        p->tiles.gweight = space.add(p->outputs, shg_present(job.gweight) ? p->inputs : 0);
        p->tiles.gbias = space.add(1, shg_present(job.gbias) ? p->outputs : 0);
        return space.bytes();
    });
}

/* A thread block takes whole rows, so a few long ones are better left to cuBLAS. */
bool shg_cuda_fused_analyse(shg_device *device, const shg_rows_job &job) {
    block_plan p;
    if (job.x.shape[0] < shg_cuda_processors(device) || !plan_block(device, job, job.x, false, &p))
        return false;
    shg_launch_fused(device, analyse<false>, analyse<true>,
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
    unsigned blocks = shg_fused_blocks(device, p.runs, p.runs.count());
    shg_cuda_scratch scratch(device);
    p.gbias = scratch.take<float>((int64_t)blocks * p.outputs * (1 + p.inputs));
    if (!p.gbias) return false;
    p.gweight = p.gbias + (int64_t)blocks * p.outputs;
    shg_launch_fused(device, backward<false>, backward<true>, blocks, p);
    return shg_sum_shares(device, job.gweight, p.gweight, blocks) &&
           shg_sum_shares(device, job.gbias, p.gbias, blocks);
}
