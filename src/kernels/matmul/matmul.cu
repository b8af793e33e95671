/* Batched matrix products, by cuBLAS. It is column-major, so it is given out^T = b^T a^T. */
#include <cublas_v2.h>
#include <stdlib.h>

#include "kernels/cuda/launch.cuh"
#include "kernels/reduce/kernel.h"

enum { WORKSPACE_BYTES = 32 << 20, MAX_UNSUMMED_BYTES = 256 << 20 };
enum { BLAS_TILE = 64, SHORTEST_PART = 512, FEWEST_PARTS = 4, MAX_PARTS_BYTES = 32 << 20 };

struct blas {
    cublasHandle_t handle;
    void *workspace; /* its own, or cuBLAS would allocate inside each recorded graph */
};

static void close_blas(void *opened) {
    blas *b = (blas *)opened;
    if (b->handle) SHG_CUDA_API(cublasDestroy)(b->handle);
    cudaFree(b->workspace);
    free(b);
}

static shg_status check(shg_device *device, cublasStatus_t result) {
    if (result == CUBLAS_STATUS_SUCCESS) return SHG_OK;
    return shg_device_fail(device,
                           result == CUBLAS_STATUS_ALLOC_FAILED ? SHG_ERR_MEMORY : SHG_ERR_DEVICE,
                           "cuBLAS failed: %s", SHG_CUDA_API(cublasGetStatusString)(result));
}

static shg_status open_blas(shg_device *device, shg_cuda_handle *kept) {
    shg_status status = shg_cuda_load(device, SHG_CUBLAS);
    if (status != SHG_OK) return status;
    blas *b = (blas *)calloc(1, sizeof *b);
    if (!b) return shg_device_fail(device, SHG_ERR_MEMORY, "out of memory starting cuBLAS");
    status = shg_cuda_check(device, cudaMalloc(&b->workspace, WORKSPACE_BYTES), "starting cuBLAS");
    if (!status) status = check(device, SHG_CUDA_API(cublasCreate)(&b->handle));
    if (!status)
        status = check(device, SHG_CUDA_API(cublasSetStream)(b->handle, shg_cuda_stream(device)));
    if (!status)
        status = check(device,
                       SHG_CUDA_API(cublasSetWorkspace)(b->handle, b->workspace, WORKSPACE_BYTES));
    if (status)
        close_blas(b);
    else
        *kept = {b, close_blas};
    return status;
}

/* The distance between a matrix's rows, or its columns, if those are dense and apart; else 0. */
static int64_t leading(const shg_block &block, bool columns) {
    int outer = block.ndim - (columns ? 1 : 2), inner = block.ndim - (columns ? 2 : 1);
    if (block.shape[inner] > 1 && block.strides[inner] != 1) return 0;
    if (block.shape[outer] == 1) return block.shape[inner];
    return block.strides[outer] >= block.shape[inner] ? block.strides[outer] : 0;
}

static bool suits_blas(const shg_block &block) {
    for (int d = 0; d < block.ndim - 2; d++)
        if (block.strides[d] < 0) return false;
    bool aligned = (uintptr_t)block.data % shg_dtype_size(block.dtype) == 0;
    return aligned && (leading(block, false) || leading(block, true));
}

/* One call of cuBLAS covers `inner`, and the host loops over the others. All go through a, b, out.
 */
struct batches {
    shg_loops inner, outer, summed;
};

static batches split_batches(const shg_block *operands) {
    shg_block heads[3] = {operands[0], operands[1], shg_block_broadcast(&operands[2], operands)};
    for (shg_block &head : heads) head.ndim -= 2;
    shg_blocks_simplify(heads, 3);
    int longest = -1;
    for (int d = 0; d < heads->ndim; d++)
        if (heads[2].strides[d] && (longest < 0 || heads->shape[d] > heads->shape[longest]))
            longest = d;
    batches loops = {};
    for (int d = 0; d < heads->ndim; d++)
        shg_loops_add(d == longest          ? &loops.inner
                      : heads[2].strides[d] ? &loops.outer
                                            : &loops.summed,
                      heads, 3, d);
    return loops;
}

/* The operands suit cuBLAS, and `out` has dense rows. */
static shg_status multiply(shg_device *device, cublasHandle_t handle, const shg_block &out,
                           const shg_block &a, const shg_block &b, bool add) {
    static const cudaDataType types[] = {CUDA_R_32F, CUDA_R_64F, CUDA_C_32F, CUDA_C_64F};
    static const float2 singles[] = {{0, 0}, {1, 0}};
    static const double2 doubles[] = {{0, 0}, {1, 0}};
    bool wide = shg_is_double(out.dtype), transpose_a = !leading(a, false),
         transpose_b = !leading(b, false);
    const void *zero = wide ? (const void *)&doubles[0] : &singles[0];
    const void *one = wide ? (const void *)&doubles[1] : &singles[1];
    cublasComputeType_t compute = wide                 ? CUBLAS_COMPUTE_64F
                                  : device->allow_tf32 ? CUBLAS_COMPUTE_32F_FAST_TF32
                                                       : CUBLAS_COMPUTE_32F;
    const shg_block operands[3] = {a, b, out};
    batches loops = split_batches(operands);
    int64_t size = shg_dtype_size(out.dtype), terms = shg_loops_count(&loops.summed);
    int last = out.ndim - 1;
    cudaDataType type = types[out.dtype];
    auto gemm = SHG_CUDA_API(cublasGemmStridedBatchedEx_64);
    cublasStatus_t result = CUBLAS_STATUS_SUCCESS;
    for (int64_t i = 0; i < shg_loops_count(&loops.outer) * terms && !result; i++) {
        int64_t at[3] = {};
        shg_loops_locate(&loops.outer, i / terms, 3, at);
        shg_loops_locate(&loops.summed, i % terms, 3, at);
        result = gemm(
            handle, transpose_b ? CUBLAS_OP_T : CUBLAS_OP_N,
            transpose_a ? CUBLAS_OP_T : CUBLAS_OP_N, out.shape[last], out.shape[last - 1],
            a.shape[last], one, (char *)b.data + at[1] * size, type, leading(b, transpose_b),
            loops.inner.strides[1][0], (char *)a.data + at[0] * size, type, leading(a, transpose_a),
            loops.inner.strides[0][0], add || i % terms ? one : zero,
            (char *)out.data + at[2] * size, type, leading(out, false), loops.inner.strides[2][0],
            shg_loops_count(&loops.inner), compute, CUBLAS_GEMM_DEFAULT);
    }
    return check(device, result);
}

/* Replaces an input by a dense copy if cuBLAS cannot take it. */
static bool make_suitable(shg_device *device, shg_block *block, shg_cuda_scratch *scratch) {
    if (suits_blas(*block)) return true;
    shg_block pair[2] = {*block, *block};
    if (!scratch->hold(&pair[0])) return false;
    shg_cuda_copy(device, pair, nullptr);
    *block = pair[0];
    return true;
}

/* The length of the parts that a long sum is split into, or 0 if the outputs alone fill the GPU.
 * cuBLAS does not promise to split it. `each` holds one result for each batch. */
static int64_t part_length(const shg_device *device, const shg_block &each, int64_t depth) {
    int64_t rows = each.shape[each.ndim - 2], cols = each.shape[each.ndim - 1];
    int64_t tiles = shg_product(each.shape, each.ndim - 2) * shg_ceil_div(rows, BLAS_TILE) *
                    shg_ceil_div(cols, BLAS_TILE);
    if (each.ndim == SHG_MAX_DIMS || tiles > shg_cuda_processors(device)) return 0;
    int64_t most_parts =
        1 + MAX_PARTS_BYTES / (shg_block_count(&each) * shg_dtype_size(each.dtype));
    int64_t length = shg_round_up(shg_ceil_div(depth, most_parts), SHORTEST_PART);
    return depth >= FEWEST_PARTS * length ? length : 0;
}

static shg_block with_first_axis(const shg_block &block, int64_t size, int64_t stride) {
    shg_block longer = block;
    longer.ndim++;
    longer.shape[0] = size;
    longer.strides[0] = stride;
    memcpy(longer.shape + 1, block.shape, (size_t)block.ndim * sizeof *block.shape);
    memcpy(longer.strides + 1, block.strides, (size_t)block.ndim * sizeof *block.strides);
    return longer;
}

/* The whole parts of axis `dim` along a new first axis. `block` keeps what is left over. */
static shg_block take_parts(shg_block *block, int dim, int64_t length) {
    int64_t parts = block->shape[dim] / length;
    shg_block taken = with_first_axis(*block, parts, length * block->strides[dim]);
    taken.shape[dim + 1] = length;
    shg_block_narrow(block, dim, parts * length, block->shape[dim] % length, 1);
    return taken;
}

/* Multiplies the parts side by side, and sums them in a fixed order. */
static shg_status multiply_in_parts(shg_device *device, cublasHandle_t handle, const shg_block &out,
                                    shg_block each, shg_block a, shg_block b, int64_t length,
                                    bool add) {
    shg_block a_parts = take_parts(&a, a.ndim - 1, length);
    shg_block b_parts = take_parts(&b, b.ndim - 2, length);
    shg_block products = with_first_axis(each, a_parts.shape[0], 0), sums = out;
    shg_cuda_scratch for_products(device), for_sums(device);
    if (!for_products.hold(&products) || (add && !for_sums.hold(&sums))) return SHG_ERR_MEMORY;
    SHG_TRY(multiply(device, handle, products, a_parts, b_parts, false));
    each = shg_dense_block(products.data, each.dtype, each.ndim, each.shape);
    if (shg_block_count(&a) > 0) SHG_TRY(multiply(device, handle, each, a, b, true));
    const shg_block pair[2] = {with_first_axis(sums, 1, 0), products}, terms[3] = {out, out, sums};
    const shg_reduce_params sum = {false, 1};
    const shg_map_params plus = {SHG_MAP_ADD, 0, 0, 0};
    SHG_TRY(shg_cuda_reduce(device, pair, &sum));
    return add ? shg_cuda_map(device, terms, &plus) : SHG_OK;
}

shg_status shg_cuda_product(shg_device *device, shg_block out, shg_block a, shg_block b, bool add) {
    const shg_fill_params zeros = {0, 0};
    if (shg_block_count(&out) == 0) return SHG_OK;
    if (shg_block_count(&a) == 0) return add ? SHG_OK : shg_cuda_fill(device, &out, &zeros);
    shg_cuda_handle *kept = shg_cuda_handle_of(device, SHG_CUBLAS);
    shg_status status = kept->handle ? SHG_OK : open_blas(device, kept);
    if (status != SHG_OK) return status;
    cublasHandle_t handle = ((blas *)kept->handle)->handle;

    shg_cuda_scratch for_a(device), for_b(device), for_out(device);
    if (!make_suitable(device, &a, &for_a) || !make_suitable(device, &b, &for_b))
        return SHG_ERR_MEMORY;
    shg_block pair[2] = {out, out};
    memcpy(pair[1].shape, a.shape, (size_t)(a.ndim - 2) * sizeof *a.shape);
    if (int64_t length = part_length(device, pair[1], a.shape[a.ndim - 1]))
        return multiply_in_parts(device, handle, out, pair[1], a, b, length, add);
    /* Products that are to be summed run side by side, if there is room for them all. */
    if (add || shg_block_count(&pair[1]) * shg_dtype_size(out.dtype) > MAX_UNSUMMED_BYTES)
        pair[1] = out;
    if (shg_block_count(&pair[1]) == shg_block_count(&out) && suits_blas(out))
        return leading(out, false) ? multiply(device, handle, out, a, b, add)
                                   : multiply(device, handle, shg_transposed(out),
                                              shg_transposed(b), shg_transposed(a), add);
    if (!for_out.hold(&pair[1])) return SHG_ERR_MEMORY;
    status = multiply(device, handle, pair[1], a, b, false);
    const shg_reduce_params sum = {false, 1};
    return status != SHG_OK ? status : shg_cuda_reduce(device, pair, &sum);
}

shg_status shg_cuda_matmul(shg_device *device, const shg_block *blocks, const void *) {
    return shg_cuda_product(device, blocks[0], blocks[1], blocks[2], false);
}
