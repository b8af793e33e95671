/* Small float matrices in shared memory, and their products. The fused kernels are made of these.
 *
 * A whole thread block calls each device function. None waits for the other threads, so put
 * __syncthreads() between one that writes a tile and one that reads it. */
#ifndef SHG_KERNELS_CUDA_TILES_CUH
#define SHG_KERNELS_CUDA_TILES_CUH

#include <mma.h>

#include "kernels/cuda/launch.cuh"

enum { SHG_TILE_THREADS = 256, SHG_TILE_SIDE = 16 };

/* Both sizes are multiples of SHG_TILE_SIDE, and may be zero. Rows are padded against bank
 * conflicts. */
struct shg_tile {
    int start, rows, cols;

    __host__ __device__ int step() const {
        return cols + 4;
    }
    __device__ float &operator()(int row, int col) const {
        extern __shared__ __align__(32) float shg_tile_memory[];
        return shg_tile_memory[start + row * step() + col];
    }
};

/* Lays tiles out, on the host. */
struct shg_tile_space {
    int64_t floats = 0;

    shg_tile add(int64_t rows, int64_t cols) {
        rows = shg_round_up(rows, SHG_TILE_SIDE);
        cols = shg_round_up(cols, SHG_TILE_SIDE);
        shg_tile tile = {(int)floats, (int)rows, (int)cols};
        if (cols > 0) floats += rows * (cols + 4);
        return tile;
    }
    size_t bytes() const {
        return (size_t)floats * sizeof(float);
    }
};

/* Calls body(row, col) for each element. A given element always falls to the same thread. */
template <typename Body> static __device__ void shg_tile_each(shg_tile tile, Body body) {
    if (tile.cols == 0) return;
    int rows_apart = SHG_TILE_THREADS / tile.cols, cols_apart = SHG_TILE_THREADS % tile.cols;
    for (int row = threadIdx.x / tile.cols, col = threadIdx.x % tile.cols; row < tile.rows;) {
        body(row, col);
        row += rows_apart;
        col += cols_apart;
        if (col >= tile.cols) {
            col -= tile.cols;
            row++;
        }
    }
}

/* From a dense matrix, with zeros beyond it. A null one is all zeros. */
static __device__ void shg_tile_load(shg_tile tile, const float *__restrict__ from, int rows,
                                     int cols) {
    shg_tile_each(tile, [&](int r, int c) {
        tile(r, c) = from && r < rows && c < cols ? from[r * cols + c] : 0;
    });
}

static __device__ void shg_tile_store(shg_tile tile, float *to, int rows, int cols) {
    shg_tile_each(tile, [&](int r, int c) {
        if (r < rows && c < cols) to[r * cols + c] = tile(r, c);
    });
}

/* Adds the sum of the tile's rows to the first row of `sums`. */
static __device__ void shg_tile_sum_rows(shg_tile sums, shg_tile tile) {
    for (int c = threadIdx.x; c < sums.cols; c += SHG_TILE_THREADS) {
        float sum = 0;
        for (int r = 0; r < tile.rows; r++) sum += tile(r, c);
        sums(0, c) += sum;
    }
}

/* A thread's four lines of an operand: neighbours if the lines are the tile's columns, and else
 * spread apart. Either way its loads are 16 bytes wide and free of conflicts. */
template <bool columns> static __device__ int shg_tile_line(int group, int i, int groups) {
    return columns ? 4 * group + i : group + i * groups;
}

/* part[i][j] is element k + j of line i. */
template <bool columns>
static __device__ void shg_tile_fetch(float (&part)[4][4], shg_tile tile, int group, int groups,
                                      int k) {
#pragma unroll
    for (int i = 0; i < 4; i++) {
        float4 v = (const float4 &)(columns ? tile(k + i, 4 * group) : tile(group + i * groups, k));
        const float four[4] = {v.x, v.y, v.z, v.w};
#pragma unroll
        for (int j = 0; j < 4; j++) (columns ? part[j][i] : part[i][j]) = four[j];
    }
}

template <bool turn_a, bool turn_b>
static __device__ void shg_tile_exact(shg_tile out, shg_tile a, shg_tile b, bool add) {
    int down = out.rows / 4, across = out.cols / 4, depth = turn_a ? a.rows : a.cols;
    for (int task = threadIdx.x; task < down * across; task += SHG_TILE_THREADS) {
        int row = task / across, col = task % across;
        float sums[4][4] = {}, x[4][4], y[4][4];
        for (int k = 0; k < depth; k += 4) {
            shg_tile_fetch<turn_a>(x, a, row, down, k);
            shg_tile_fetch<!turn_b>(y, b, col, across, k);
#pragma unroll
            for (int n = 0; n < 64; n++)
                sums[n / 4 % 4][n % 4] += x[n / 4 % 4][n / 16] * y[n % 4][n / 16];
        }
#pragma unroll
        for (int n = 0; n < 16; n++) {
            float &to = out(shg_tile_line<turn_a>(row, n / 4, down),
                            shg_tile_line<!turn_b>(col, n % 4, across));
            to = add ? to + sums[n / 4][n % 4] : sums[n / 4][n % 4];
        }
    }
}

#if !defined(__CUDA_ARCH__) || __CUDA_ARCH__ >= 800
template <bool turned> struct shg_tile_order { using type = nvcuda::wmma::row_major; };
template <> struct shg_tile_order<true> { using type = nvcuda::wmma::col_major; };

template <bool turn_a, bool turn_b>
static __device__ void shg_tile_tf32(shg_tile out, shg_tile a, shg_tile b, bool add) {
    using namespace nvcuda::wmma;
    int across = out.cols / 16, depth = turn_a ? a.rows : a.cols;
    for (int task = threadIdx.x / 32; task < out.rows / 16 * across;
         task += SHG_TILE_THREADS / 32) {
        int row = task / across * 16, col = task % across * 16;
        fragment<matrix_a, 16, 16, 8, precision::tf32, typename shg_tile_order<turn_a>::type> x;
        fragment<matrix_b, 16, 16, 8, precision::tf32, typename shg_tile_order<turn_b>::type> y;
        fragment<accumulator, 16, 16, 8, float> sums;
        if (add)
            load_matrix_sync(sums, &out(row, col), out.step(), mem_row_major);
        else
            fill_fragment(sums, 0.0F);
        for (int k = 0; k < depth; k += 8) {
            load_matrix_sync(x, turn_a ? &a(k, row) : &a(row, k), a.step());
            load_matrix_sync(y, turn_b ? &b(col, k) : &b(k, col), b.step());
            for (int i = 0; i < x.num_elements; i++) x.x[i] = __float_to_tf32(x.x[i]);
            for (int i = 0; i < y.num_elements; i++) y.x[i] = __float_to_tf32(y.x[i]);
            mma_sync(sums, x, y, sums);
        }
        store_matrix_sync(&out(row, col), sums, out.step(), mem_row_major);
    }
}
#else
#define shg_tile_tf32 shg_tile_exact
#endif

/* out = a b, or out += a b, with either operand transposed. TF32 uses the tensor cores. */
template <bool tf32, bool turn_a, bool turn_b>
static __device__ void shg_tile_product(shg_tile out, shg_tile a, shg_tile b, bool add) {
    if (tf32)
        shg_tile_tf32<turn_a, turn_b>(out, a, b, add);
    else
        shg_tile_exact<turn_a, turn_b>(out, a, b, add);
}

#endif
