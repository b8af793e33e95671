/* What the CPU's forward and backward attention share.
 *
 * Scores are held transposed, as (keys, queries), with vectors along the queries. So a query's
 * maximum and sum need no work across lanes, and keys and values are read a number at a time. A
 * span of queries stays packed in the second-level cache while chunks of the keys pass by it, so
 * scratch memory does not grow with the tokens. A head is one index of the leading axes. */
#ifndef SHG_KERNELS_ATTENTION_TILES_H
#define SHG_KERNELS_ATTENTION_TILES_H

#include "kernels/attention/kernel.h"
#include "kernels/cpu/arena.h"
#include "kernels/cpu/gemm.h"
#include "kernels/cpu/parallel.h"
#include "kernels/cpu/rows.h"
#include "kernels/cpu/vmath.h"

/* The queries in a tile, and the most tiles in a span. */
enum { TILE = 256 / SHG_REAL_BYTES, SPAN_TILES = 18 };

enum { WAYS = 4 }; /* vectors whose steps interleave, to hide their latency */

#define LOWEST SHG_BY_PRECISION(-FLT_MAX, -DBL_MAX)

typedef struct {
    int64_t heads, queries, keys, features, values;
    int64_t tiles, span; /* of a head's queries: in all, and in a span */
    shg_attention_params params;
} attention_shape;

static inline attention_shape shape_of(const shg_block *q, const shg_block *v, const void *params) {
    int tokens = q->ndim - 2;
    int64_t tiles = shg_ceil_div(q->shape[tokens], TILE);
    return (attention_shape){.heads = shg_product(q->shape, tokens),
                             .queries = q->shape[tokens],
                             .keys = v->shape[tokens],
                             .features = q->shape[tokens + 1],
                             .values = v->shape[tokens + 1],
                             .tiles = tiles,
                             .span = shg_min_i64(tiles, SPAN_TILES),
                             .params = *(const shg_attention_params *)params};
}

static inline int threads_for(const shg_device *device, const attention_shape *s) {
    double scores = (double)s->heads * (double)s->queries * (double)s->keys;
    return shg_threads_for(device, scores * (double)(s->features + s->values) / SHG_GEMM_SPEEDUP);
}

/* The tiles in the next span, so that those that are `left` make spans of about one length. */
static inline int64_t next_span(int64_t left) {
    return left == 0 ? 0 : shg_ceil_div(left, shg_ceil_div(left, SPAN_TILES));
}

/* Some tokens of one head, a row each. */
typedef struct {
    shg_real_t *data;
    int64_t rows, columns, row_step, column_step;
} matrix;

static inline matrix tokens_of(const shg_block *block, int64_t head, int64_t first, int64_t count) {
    int tokens = block->ndim - 2;
    int64_t at = first * block->strides[tokens];
    for (int d = tokens - 1; d >= 0; head /= block->shape[d--])
        at += head % block->shape[d] * block->strides[d];
    return (matrix){(shg_real_t *)block->data + at, count, block->shape[tokens + 1],
                    block->strides[tokens], block->strides[tokens + 1]};
}

/* Adds the tokens from `first` to `end`. A head's rows often lie far apart, where the processor
 * would not fetch them ahead by itself. */
static inline void prefetch_tokens(shg_prefetch *prefetch, const shg_block *block, int64_t head,
                                   int64_t first, int64_t end) {
    if (first >= end) return;
    matrix m = tokens_of(block, head, first, end - first);
    if (m.column_step != 1 || m.row_step <= 0) return;
    if (m.row_step == m.columns)
        shg_prefetch_range(prefetch, m.data, 0, m.rows * m.columns);
    else
        shg_prefetch_panel(prefetch, m.data, 0, m.row_step, m.rows, m.columns);
}

static inline void pack_rows(shg_real_t *to, matrix m) {
    shg_pack(to, m.columns, m.data, m.rows, m.columns, m.row_step, m.column_step);
}

/* Into a tile of (columns, TILE). The lanes beyond the last query are zero. */
static inline void pack_tile(shg_real_t *to, matrix m) {
    if (m.rows % SHG_LANES) memset(to, 0, (size_t)m.columns * TILE * sizeof *to);
    shg_pack(to, TILE, m.data, m.columns, m.rows, m.column_step, m.row_step);
}

static inline void scale_numbers(shg_real_t *x, int64_t count, shg_real_t scale) {
    for (int64_t i = 0; i < count; i++) x[i] *= scale;
}

/* Sets `to`, or adds to it, from scratch memory that has the given steps. */
static inline void unpack(matrix to, const shg_real_t *restrict from, int64_t row_step,
                          int64_t column_step, bool add) {
    if (!add && to.column_step == 1) {
        shg_pack(to.data, to.row_step, from, to.rows, to.columns, row_step, column_step);
        return;
    }
    for (int64_t r = 0; r < to.rows; r++, from += row_step) {
        shg_real_t *row = to.data + r * to.row_step;
        if (to.column_step == 1 && column_step == 1)
            for (int64_t c = 0; c < to.columns; c++) row[c] += from[c];
        else
            for (int64_t c = 0; c < to.columns; c++, row += to.column_step)
                *row = (add ? *row : 0) + from[c * column_step];
    }
}

/* A tile of queries against a chunk of keys. */
typedef struct {
    int64_t query, queries, key, keys;
    int64_t lanes; /* the queries, in whole vectors */
} pairing;

/* It leaves out the keys that none of the queries sees, which may be all of them. */
static inline pairing pair_up(const attention_shape *s, int64_t tile, int64_t key, int64_t keys) {
    int64_t query = tile * TILE, queries = shg_min_i64(TILE, s->queries - query);
    if (s->params.causal) keys = shg_min_i64(keys, query + queries + s->params.diagonal - key);
    return (pairing){query, queries, key, keys, shg_padded(queries)};
}

/* scores (keys, TILE) = k (keys, features) q (features, TILE), and -infinity where it is unseen. */
static inline void score(const attention_shape *s, const pairing *p, shg_real_t *scores,
                         const shg_real_t *k, const shg_real_t *q, shg_prefetch *prefetch) {
    shg_gemm(&(shg_gemm_args){p->keys, p->lanes, s->features, scores, TILE, k, s->features, 1, q,
                              .b_pitch = TILE, .prefetch = prefetch});
    for (int64_t j = 0; s->params.causal && j < p->keys; j++) {
        int64_t unseen = shg_min_i64(p->key + j - s->params.diagonal - p->query, p->lanes);
        for (int64_t i = 0; i < unseen; i++) scores[j * TILE + i] = -INFINITY;
    }
}

/* Replaces up to WAYS vectors by their exponentials. They are not above about 0, and give 0 in
 * place of a subnormal. In float32 it is within 3e-7 + 1e-7 |x| relative, in two thirds of the
 * steps of shg_vexp(). */
SHG_INLINE void exp_of_negatives(shg_vec *x, int many) {
#ifdef SHG_BUILD_F64
    SHG_UNROLL (i, many) x[i] = shg_vexp(x[i]);
#else
    static const float power_of_two[] = {
        1, 0.693147004F, 0.240222424F, 0.055507336F, 0.00967151299F, 0.00132647274F};
    typedef uint32_t bits __attribute__((vector_size(sizeof *x)));
    const float rounder = SHG_ROUNDER + SHG_EXPONENT_BIAS;
    shg_vec rounded[WAYS], fraction[WAYS];
    SHG_UNROLL (i, many) {
        shg_vec clamped = shg_vmax(shg_splat(-88), x[i]);
        rounded[i] = clamped * (float)M_LOG2E + rounder;
        fraction[i] = clamped * (float)M_LOG2E + (rounder - rounded[i]);
    }
    shg_vpolynomials(x, fraction, many, power_of_two, SHG_LENGTH(power_of_two));
    SHG_UNROLL (i, many) x[i] *= (shg_vec)((bits)rounded[i] << SHG_MANTISSA_BITS);
#endif
}

SHG_INLINE shg_vec exponentiate_some(shg_real_t *scores, int keys, shg_vec shift, shg_vec sum) {
    shg_vec weights[WAYS];
    SHG_UNROLL (i, keys) weights[i] = shg_vload(scores + i * TILE) - shift;
    exp_of_negatives(weights, keys);
    SHG_UNROLL (i, keys) {
        shg_vstore(scores + i * TILE, weights[i]);
        sum += weights[i];
    }
    return sum;
}

/* Replaces one vector of queries' scores by exp(score - shift), and gives their sum. */
SHG_INLINE shg_vec exponentiate_rows(shg_real_t *scores, int64_t keys, shg_vec shift) {
    shg_vec sum = {0};
    int64_t key = 0;
    for (; key + WAYS <= keys; key += WAYS)
        sum = exponentiate_some(scores + key * TILE, WAYS, shift, sum);
    for (; key < keys; key++) sum = exponentiate_some(scores + key * TILE, 1, shift, sum);
    return sum;
}

#endif
