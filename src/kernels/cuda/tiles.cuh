/* Small float matrices in shared memory, and their products. The fused kernels are made of these.
 *
 * A whole thread block calls each device function. None waits for the other threads, so put
 * __syncthreads() between one that writes a tile and one that reads it. */
#ifndef SHG_KERNELS_CUDA_TILES_CUH
#define SHG_KERNELS_CUDA_TILES_CUH

#include <cuda_pipeline_primitives.h>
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
    __device__ float4 &four(int row, int col) const {
        return (float4 &)(*this)(row, col);
    }
    /* Buffer 0 or 1 of a pair. */
    __device__ shg_tile buffer(int which) const {
        return {start + which * rows * step(), rows, cols};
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
    /* Two buffers, so that one is filled while the other is read. */
    shg_tile add_pair(int64_t rows, int64_t cols) {
        shg_tile first = add(rows, cols);
        add(rows, cols);
        return first;
    }
    size_t bytes() const {
        return (size_t)floats * sizeof(float);
    }
};

/* Calls body(row, col) for each fourth column. A given element always falls to the same thread. */
template <typename Body> static __device__ void shg_tile_each_four(shg_tile tile, Body body) {
    if (tile.cols == 0) return;
    int across = tile.cols / 4;
    int rows_apart = SHG_TILE_THREADS / across, cols_apart = SHG_TILE_THREADS % across;
    for (int row = threadIdx.x / across, col = threadIdx.x % across; row < tile.rows;) {
        body(row, 4 * col);
        row += rows_apart;
        col += cols_apart;
        if (col >= across) {
            col -= across;
            row++;
        }
    }
}

/* Whether a dense matrix can be moved 16 bytes at a time. */
static inline __device__ bool shg_is_wide(const float *matrix, int cols) {
    return cols % 4 == 0 && (uintptr_t)matrix % 16 == 0;
}

/* Four elements of a row of a dense matrix, with zeros beyond its end. A null one is all zeros. */
static inline __device__ float4 shg_read_four(const float *matrix, int cols, int row, int col) {
    if (!matrix || col >= cols) return {0, 0, 0, 0};
    const float *at = matrix + row * cols + col;
    if (shg_is_wide(matrix, cols)) return *(const float4 *)at;
    return {at[0], col + 1 < cols ? at[1] : 0, col + 2 < cols ? at[2] : 0,
            col + 3 < cols ? at[3] : 0};
}

template <typename Function>
static __device__ float4 shg_map_four(float4 x, float4 y, Function function) {
    return {function(x.x, y.x), function(x.y, y.y), function(x.z, y.z), function(x.w, y.w)};
}

static inline __device__ float4 shg_add_four(float4 x, float4 y) {
    return {x.x + y.x, x.y + y.y, x.z + y.z, x.w + y.w};
}

/* Starts to copy a dense matrix, with zeros beyond it, and does not wait. */
static inline __device__ void shg_tile_start_load(shg_tile tile, const float *from, int rows,
                                                  int cols) {
    bool wide = shg_is_wide(from, cols);
    shg_tile_each_four(tile, [&](int r, int c) {
        if (r >= rows || c >= cols) {
            tile.four(r, c) = {0, 0, 0, 0};
        } else if (wide) {
            __pipeline_memcpy_async(&tile(r, c), from + r * cols + c, 16);
        } else {
            for (int i = c; i < c + 4; i++) {
                if (i < cols)
                    __pipeline_memcpy_async(&tile(r, i), from + r * cols + i, 4);
                else
                    tile(r, i) = 0;
            }
        }
    });
}

/* After this, a thread can read the elements that shg_tile_each_four() gives it. */
static inline __device__ void shg_tile_finish_loads() {
    __pipeline_commit();
    __pipeline_wait_prior(0);
}

/* Sets a dense matrix to values(row, col), four elements at a time. */
template <typename Values>
static __device__ void shg_tile_store(shg_tile tile, float *to, int rows, int cols, Values values) {
    bool wide = shg_is_wide(to, cols);
    shg_tile_each_four(tile, [&](int r, int c) {
        if (r >= rows || c >= cols) return;
        float4 four = values(r, c);
        float *at = to + r * cols + c;
        if (wide) {
            *(float4 *)at = four;
            return;
        }
        at[0] = four.x;
        if (c + 1 < cols) at[1] = four.y;
        if (c + 2 < cols) at[2] = four.z;
        if (c + 3 < cols) at[3] = four.w;
    });
}

static inline __device__ void shg_tile_store(shg_tile tile, float *to, int rows, int cols) {
    shg_tile_store(tile, to, rows, cols, [&](int r, int c) { return tile.four(r, c); });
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

template <bool transpose_a, bool transpose_b>
static __device__ void shg_tile_exact(shg_tile out, shg_tile a, shg_tile b, bool add) {
    int down = out.rows / 4, across = out.cols / 4, depth = transpose_a ? a.rows : a.cols;
    for (int task = threadIdx.x; task < down * across; task += SHG_TILE_THREADS) {
        int row = task / across, col = task % across;
        float sums[4][4] = {}, x[4][4], y[4][4];
        for (int k = 0; k < depth; k += 4) {
            shg_tile_fetch<transpose_a>(x, a, row, down, k);
            shg_tile_fetch<!transpose_b>(y, b, col, across, k);
#pragma unroll
            for (int n = 0; n < 64; n++)
                sums[n / 4 % 4][n % 4] += x[n / 4 % 4][n / 16] * y[n % 4][n / 16];
        }
#pragma unroll
        for (int n = 0; n < 16; n++) {
            float &to = out(shg_tile_line<transpose_a>(row, n / 4, down),
                            shg_tile_line<!transpose_b>(col, n % 4, across));
            to = add ? to + sums[n / 4][n % 4] : sums[n / 4][n % 4];
        }
    }
}

#if !defined(__CUDA_ARCH__) || __CUDA_ARCH__ >= 800
template <bool transposed> struct shg_tile_order { using type = nvcuda::wmma::row_major; };
template <> struct shg_tile_order<true> { using type = nvcuda::wmma::col_major; };

/* Adds terms k to k + 8 of the 16 x 16 square of a b that starts at (row, col). */
template <bool transpose_a, bool transpose_b, typename Sums>
static __device__ void shg_tile_mma(Sums &sums, shg_tile a, shg_tile b, int row, int col, int k) {
    using namespace nvcuda::wmma;
    fragment<matrix_a, 16, 16, 8, precision::tf32, typename shg_tile_order<transpose_a>::type> x;
    fragment<matrix_b, 16, 16, 8, precision::tf32, typename shg_tile_order<transpose_b>::type> y;
    load_matrix_sync(x, transpose_a ? &a(k, row) : &a(row, k), a.step());
    load_matrix_sync(y, transpose_b ? &b(col, k) : &b(k, col), b.step());
    for (int i = 0; i < x.num_elements; i++) x.x[i] = __float_to_tf32(x.x[i]);
    for (int i = 0; i < y.num_elements; i++) y.x[i] = __float_to_tf32(y.x[i]);
    mma_sync(sums, x, y, sums);
}

template <bool transpose_a, bool transpose_b>
static __device__ void shg_tile_tf32(shg_tile out, shg_tile a, shg_tile b, bool add) {
    using namespace nvcuda::wmma;
    int across = out.cols / 16, depth = transpose_a ? a.rows : a.cols;
    for (int task = threadIdx.x / 32; task < out.rows / 16 * across;
         task += SHG_TILE_THREADS / 32) {
        int row = task / across * 16, col = task % across * 16;
        fragment<accumulator, 16, 16, 8, float> sums;
        if (add)
            load_matrix_sync(sums, &out(row, col), out.step(), mem_row_major);
        else
            fill_fragment(sums, 0.0F);
        for (int k = 0; k < depth; k += 8)
            shg_tile_mma<transpose_a, transpose_b>(sums, a, b, row, col, k);
        store_matrix_sync(&out(row, col), sums, out.step(), mem_row_major);
    }
}
#else
#define shg_tile_tf32 shg_tile_exact
#endif

/* out = a b, or out += a b, with either operand transposed. TF32 uses the tensor cores. */
template <bool tf32, bool transpose_a, bool transpose_b>
static __device__ void shg_tile_product(shg_tile out, shg_tile a, shg_tile b, bool add) {
    if (tf32)
        shg_tile_tf32<transpose_a, transpose_b>(out, a, b, add);
    else
        shg_tile_exact<transpose_a, transpose_b>(out, a, b, add);
}

#endif
