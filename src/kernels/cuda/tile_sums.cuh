/* Sums over the rows of many tiles, such as a weight's gradient, which stay in registers until the
 * kernel ends. A small sum is dealt out in slices of the rows, so that every thread has work. Each
 * thread block adds its slices into one partial sum, and another kernel adds those in a fixed
 * order. */
#ifndef SHG_KERNELS_CUDA_TILE_SUMS_CUH
#define SHG_KERNELS_CUDA_TILE_SUMS_CUH

#include "kernels/cuda/tiles.cuh"
#include "kernels/reduce/kernel.h"

/* The elements that a block holds with 16 registers a thread. */
enum { SHG_SUM_UNIT = 16 * SHG_TILE_THREADS, SHG_MOST_SLICES = 8 };

/* Each thread block's term of a matrix or a vector, `total`. It has no slices if that is absent. */
struct shg_partials {
    float *data, *total;
    int slices, rows, cols; /* padded, as the tiles are */
    int total_rows, total_cols;

    /* For shg_outer_sum, and for shg_row_sum. */
    static shg_partials of_product(shg_tile a, shg_tile b, const shg_block &total) {
        if (total.ndim == 0) return {nullptr, nullptr, 0, a.cols, b.cols, 0, 0};
        int64_t slices = SHG_SUM_UNIT / shg_max_i64((int64_t)a.cols * b.cols, 1);
        slices = shg_min_i64(shg_max_i64(slices, 1), SHG_MOST_SLICES);
        return {nullptr, (float *)total.data, (int)slices,        a.cols,
                b.cols,  (int)total.shape[0], (int)total.shape[1]};
    }
    static shg_partials of_rows(shg_tile a, const shg_block &total) {
        if (total.ndim == 0) return {nullptr, nullptr, 0, 1, a.cols, 0, 0};
        int slices = (int)shg_max_i64(SHG_TILE_THREADS / a.cols, 1);
        return {nullptr, (float *)total.data, slices, 1, a.cols, 1, (int)total.shape[0]};
    }
    /* The floats that a thread block holds as it works, and that it leaves in `data`. */
    int64_t held() const {
        return (int64_t)slices * rows * cols;
    }
    __host__ __device__ int per_block() const {
        return total_rows * total_cols;
    }
    /* Slices meet in shared memory, over the tiles. */
    __device__ float *at(int slice, int row, int col) const {
        return &shg_tile{(slice * rows + row) * cols + col, 0, 0}(0, 0);
    }
    /* Calls place(), which puts each thread's totals at(), and then adds the slices. */
    template <typename Place> __device__ void store(Place place) const {
        if (slices == 0) return;
        __syncthreads();
        place();
        __syncthreads();
        for (int i = threadIdx.x; i < per_block(); i += SHG_TILE_THREADS) {
            float sum = 0;
            for (int slice = 0; slice < slices; slice++)
                sum += *at(slice, i / total_cols, i % total_cols);
            data[(int64_t)blockIdx.x * per_block() + i] = sum;
        }
    }
    bool add_up(shg_device *device, unsigned blocks) const {
        const int64_t one[] = {1, per_block()}, all[] = {blocks, per_block()};
        const shg_block pair[2] = {shg_dense_block(total, SHG_F32, 2, one),
                                   shg_dense_block(data, SHG_F32, 2, all)};
        const shg_reduce_params sum = {false, 1};
        return shg_cuda_reduce(device, pair, &sum) == SHG_OK;
    }
};

/* The sum of the rows of tiles with SHG_TILE_THREADS columns at most. */
struct shg_row_sum {
    float total = 0;

    __device__ void add(const shg_partials &p, shg_tile a) {
        int slice = threadIdx.x / p.cols, col = threadIdx.x % p.cols;
        if (slice >= p.slices) return;
        float sum = 0;
        for (int r = slice; r < a.rows; r += p.slices) sum += a(r, col);
        total += sum;
    }
    __device__ void store(const shg_partials &p) const {
        p.store([&] {
            if ((int)threadIdx.x < p.slices * p.cols) *p.at(0, 0, threadIdx.x) = total;
        });
    }
};

/* Calls body(slot, slice, row, col) for each `side` x `side` square of the partial sums that falls
 * to this thread, or to its warp if `team` is 32. */
template <int slots, int side, int team, typename Body>
static __device__ void shg_each_square(const shg_partials &p, Body body) {
    int across = p.cols / side, squares = p.rows / side * across;
#pragma unroll
    for (int slot = 0; slot < slots; slot++) {
        int task = (threadIdx.x + slot * SHG_TILE_THREADS) / team;
        if (task < squares * p.slices)
            body(slot, task / squares, task % squares / across * side, task % across * side);
    }
}

/* The sum of a^T b over pairs of tiles, with `units` times SHG_SUM_UNIT elements at most. */
template <bool tf32, int units> struct shg_outer_sum {
    float totals[units][4][4] = {};

    __device__ void add(const shg_partials &p, shg_tile a, shg_tile b) {
        shg_each_square<units, 4, 1>(p, [&](int slot, int slice, int row, int col) {
            float sums[4][4] = {};
#pragma unroll 2
            for (int k = slice; k < a.rows; k += p.slices) {
                float4 u = a.four(k, row), v = b.four(k, col);
                const float x[4] = {u.x, u.y, u.z, u.w}, y[4] = {v.x, v.y, v.z, v.w};
#pragma unroll
                for (int n = 0; n < 16; n++) sums[n / 4][n % 4] += x[n / 4] * y[n % 4];
            }
#pragma unroll
            for (int n = 0; n < 16; n++) totals[slot][n / 4][n % 4] += sums[n / 4][n % 4];
        });
    }
    __device__ void store(const shg_partials &p) const {
        p.store([&] {
            shg_each_square<units, 4, 1>(p, [&](int slot, int slice, int row, int col) {
#pragma unroll
                for (int i = 0; i < 4; i++) {
                    const float(&line)[4] = totals[slot][i];
                    *(float4 *)p.at(slice, row + i, col) = {line[0], line[1], line[2], line[3]};
                }
            });
        });
    }
};

#if !defined(__CUDA_ARCH__) || __CUDA_ARCH__ >= 800
template <int units> struct shg_outer_sum<true, units> {
    nvcuda::wmma::fragment<nvcuda::wmma::accumulator, 16, 16, 8, float> totals[2 * units];

    __device__ shg_outer_sum() {
#pragma unroll
        for (int slot = 0; slot < 2 * units; slot++)
            nvcuda::wmma::fill_fragment(totals[slot], 0.0F);
    }
    __device__ void add(const shg_partials &p, shg_tile a, shg_tile b) {
        shg_each_square<2 * units, 16, 32>(p, [&](int slot, int slice, int row, int col) {
            for (int k = 8 * slice; k < a.rows; k += 8 * p.slices)
                shg_tile_mma<true, false>(totals[slot], a, b, row, col, k);
        });
    }
    __device__ void store(const shg_partials &p) const {
        p.store([&] {
            shg_each_square<2 * units, 16, 32>(p, [&](int slot, int slice, int row, int col) {
                store_matrix_sync(p.at(slice, row, col), totals[slot], p.cols,
                                  nvcuda::wmma::mem_row_major);
            });
        });
    }
};
#endif

#endif
