/* Attention by cuBLAS, on one chunk of the keys at a time. A chunk's scores are kept transposed, as
 * (..., keys, queries), so that neighbouring threads take neighbouring queries. */
#include <float.h>

#include "kernels/attention/kernel.h"
#include "kernels/cuda/launch.cuh"

SHG_BEGIN_DECLS
shg_kernel_fn shg_cuda_attention, shg_cuda_attention_grad;
SHG_END_DECLS

enum { KEY_CHUNK = 256 };

/* The first of them is the status of the whole. */
struct first_failure {
    shg_status status = SHG_OK;
    bool ok(shg_status next) {
        if (status == SHG_OK) status = next;
        return status == SHG_OK;
    }
};

/* Makes `dense` a copy of `from`, or `fill` if that is absent, in the shape that it has. */
static bool hold_copy(shg_device *device, shg_cuda_scratch *scratch, shg_block *dense,
                      const shg_block &from, double fill) {
    if (!scratch->hold(dense)) return false;
    const shg_block pair[] = {*dense, from};
    const shg_fill_params value = {fill, 0};
    if (from.ndim > 0) return shg_cuda_copy(device, pair, nullptr) == SHG_OK;
    return shg_cuda_fill(device, pair, &value) == SHG_OK;
}

static shg_block keys_of(shg_block block, int64_t first) {
    int tokens = block.ndim - 2;
    shg_block_narrow(&block, tokens, first, shg_min_i64(KEY_CHUNK, block.shape[tokens] - first), 1);
    return block;
}

/* A dense block for the scores of the keys `k`. */
static shg_block scores_of(shg_block k, int64_t queries, void *data) {
    k.shape[k.ndim - 1] = queries;
    return shg_dense_block(data, k.dtype, k.ndim, k.shape);
}

/* How many of the `keys` from `first` on a query sees. */
static __device__ int64_t seen_by(const shg_attention_params &p, int64_t query, int64_t first,
                                  int64_t keys) {
    int64_t seen = query + p.diagonal + 1 - first;
    return p.causal && seen < keys ? seen : keys;
}

/* Between chunks, `out` and `lse` are the finished outputs for the keys so far. */
template <typename T>
static shg_status forward(shg_device *device, const shg_block *blocks, shg_attention_params p) {
    const shg_block &q = blocks[SHG_ATTENTION_Q], &k = blocks[SHG_ATTENTION_K];
    shg_block out = blocks[SHG_ATTENTION_OUT], lse = blocks[SHG_ATTENTION_LSE];
    int64_t rows = shg_block_count(&lse), queries = q.shape[q.ndim - 2],
            values = out.shape[out.ndim - 1], all_keys = k.shape[k.ndim - 2];
    if (rows == 0) return SHG_OK;
    shg_cuda_scratch for_out(device), for_lse(device), for_scores(device);
    T *scores = for_scores.take<T>(rows * shg_min_i64(all_keys, KEY_CHUNK));
    if (!scores || !hold_copy(device, &for_out, &out, blocks[SHG_ATTENTION_EARLIER_OUT], 0) ||
        !hold_copy(device, &for_lse, &lse, blocks[SHG_ATTENTION_EARLIER_LSE], -INFINITY))
        return SHG_ERR_MEMORY;
    T *sums = (T *)out.data, *logs = (T *)lse.data, scale = (T)p.scale;
    T lowest = (T)(sizeof(T) == sizeof(float) ? -FLT_MAX : -DBL_MAX);

    first_failure run;
    for (int64_t first = 0; first < all_keys; first += KEY_CHUNK) {
        shg_block chunk = keys_of(k, first), s = scores_of(chunk, queries, scores);
        int64_t keys = chunk.shape[chunk.ndim - 2];
        if (!run.ok(shg_cuda_product(device, s, chunk, shg_transposed(q), false))) break;
        shg_cuda_for_each(device, rows, [=] __device__(int64_t row) {
            T *own = scores + row / queries * keys * queries + row % queries;
            int64_t seen = seen_by(p, row % queries, first, keys);
            T top = logs[row] < lowest ? lowest : logs[row];
            for (int64_t j = 0; j < seen; j++) top = fmax(top, own[j * queries] *= scale);
            T earlier = exp(logs[row] - top), total = earlier;
            for (int64_t j = 0; j < keys; j++)
                total += own[j * queries] = j < seen ? exp(own[j * queries] - top) : 0;
            T share = total == 0 ? 0 : 1 / total;
            for (int64_t j = 0; j < seen; j++) own[j * queries] *= share;
            for (int64_t e = 0; e < values; e++) sums[row * values + e] *= earlier * share;
            logs[row] = top + log(total);
        });
        if (!run.ok(shg_cuda_product(device, out, shg_transposed(s),
                                     keys_of(blocks[SHG_ATTENTION_V], first), true)))
            break;
    }
    const shg_block copies[][2] = {{blocks[SHG_ATTENTION_OUT], out},
                                   {blocks[SHG_ATTENTION_LSE], lse}};
    for (const auto &pair : copies) run.ok(shg_cuda_copy(device, pair, nullptr));
    return run.status;
}

template <typename T>
static shg_status backward(shg_device *device, const shg_block *blocks, shg_attention_params p) {
    const shg_block &q = blocks[SHG_ATTENTION_GRAD_Q], &k = blocks[SHG_ATTENTION_GRAD_K];
    shg_block dq = blocks[SHG_ATTENTION_GRAD_DQ], out = blocks[SHG_ATTENTION_GRAD_OUT],
              lse = blocks[SHG_ATTENTION_GRAD_LSE], dout = blocks[SHG_ATTENTION_GRAD_DOUT];
    int64_t rows = shg_block_count(&lse), queries = q.shape[q.ndim - 2],
            values = out.shape[out.ndim - 1], all_keys = k.shape[k.ndim - 2];
    int64_t tile = rows * shg_min_i64(all_keys, KEY_CHUNK);
    shg_cuda_scratch for_dq(device), for_out(device), for_lse(device), for_dout(device),
        for_scores(device);
    T *weights = for_scores.take<T>(2 * tile + rows);
    if (!weights || !hold_copy(device, &for_dq, &dq, shg_block{}, 0) ||
        !hold_copy(device, &for_out, &out, blocks[SHG_ATTENTION_GRAD_OUT], 0) ||
        !hold_copy(device, &for_lse, &lse, blocks[SHG_ATTENTION_GRAD_LSE], 0) ||
        !hold_copy(device, &for_dout, &dout, blocks[SHG_ATTENTION_GRAD_DOUT], 0))
        return SHG_ERR_MEMORY;
    T *dscores = weights + tile, *means = dscores + tile, scale = (T)p.scale;
    const T *logs = (T *)lse.data, *y = (T *)out.data, *dy = (T *)dout.data;
    shg_cuda_for_each(device, rows, [=] __device__(int64_t row) {
        T mean = 0;
        for (int64_t e = row * values; e < (row + 1) * values; e++) mean += y[e] * dy[e];
        means[row] = mean;
    });

    first_failure run;
    for (int64_t first = 0; first < all_keys; first += KEY_CHUNK) {
        shg_block chunk = keys_of(k, first), w = scores_of(chunk, queries, weights),
                  ds = scores_of(chunk, queries, dscores);
        int64_t keys = chunk.shape[chunk.ndim - 2];
        if (!run.ok(shg_cuda_product(device, w, chunk, shg_transposed(q), false)) ||
            !run.ok(shg_cuda_product(device, ds, keys_of(blocks[SHG_ATTENTION_GRAD_V], first),
                                     shg_transposed(dout), false)))
            break;
        shg_cuda_for_each(device, rows * keys, [=] __device__(int64_t i) {
            int64_t query = i % queries, row = i / (keys * queries) * queries + query;
            bool seen =
                i / queries % keys < seen_by(p, query, first, keys) && logs[row] != -INFINITY;
            weights[i] = seen ? exp(weights[i] * scale - logs[row]) : 0;
            dscores[i] = weights[i] * (dscores[i] - means[row]) * scale;
        });
        if (!run.ok(shg_cuda_product(device, keys_of(blocks[SHG_ATTENTION_GRAD_DV], first), w, dout,
                                     false)) ||
            !run.ok(shg_cuda_product(device, keys_of(blocks[SHG_ATTENTION_GRAD_DK], first), ds, q,
                                     false)) ||
            !run.ok(shg_cuda_product(device, dq, shg_transposed(ds), chunk, true)))
            break;
    }
    const shg_block pair[] = {blocks[SHG_ATTENTION_GRAD_DQ], dq};
    run.ok(shg_cuda_copy(device, pair, nullptr));
    return run.status;
}

shg_status shg_cuda_attention(shg_device *device, const shg_block *blocks, const void *params) {
    return (blocks->dtype == SHG_F64
                ? forward<double>
                : forward<float>)(device, blocks, *(const shg_attention_params *)params);
}

shg_status shg_cuda_attention_grad(shg_device *device, const shg_block *blocks,
                                   const void *params) {
    return (blocks->dtype == SHG_F64
                ? backward<double>
                : backward<float>)(device, blocks, *(const shg_attention_params *)params);
}
