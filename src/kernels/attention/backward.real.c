/* Attention's gradients, from scores that are computed again. With weights w = exp(score - lse),
 *
 *     dscores = w (v . dout - out . dout),   dv = w dout,   dk = dscores q,   dq = dscores^T k
 *
 * Every score adds to one query's gradient and to one key's. If the heads do not divide among the
 * threads, each head's queries and keys are dealt into n parts. In round r of n, part i of the
 * queries meets part i + r of the keys, so no two threads add to the same row. */
#include "kernels/attention/tiles.h"

enum { CHUNK = 96 };

/* One thread's. */
typedef struct {
    /* A span's tiles, one after another. q is times the scale, and `shift` is -out . dout. */
    shg_real_t *q, *dout, *dq, *lse, *shift;
    shg_real_t *q_rows, *dout_rows;        /* the same two, not transposed */
    shg_real_t *k, *v, *dk, *dv, *weights; /* for a chunk */
} scratch;

typedef struct {
    attention_shape s;
    const shg_block *blocks;
    const scratch *scratch;
    int64_t parts, round;
} job;

/* Some tiles of a head's queries, and some of its keys. */
typedef struct {
    int64_t head, tile, tiles, key, end_key;
    bool adds_to_keys; /* their gradients have been started */
} span;

static void start_tile(const job *j, const scratch *w, const span *at, int64_t slot) {
    const attention_shape *s = &j->s;
    pairing p = pair_up(s, at->tile + slot, 0, 0);
    int64_t for_q = slot * s->features * TILE, for_dout = slot * s->values * TILE;
    shg_real_t *q_rows = w->q_rows + for_q, *dout_rows = w->dout_rows + for_dout;
    shg_real_t *lse = w->lse + slot * TILE, *out = w->dout_rows + for_dout;

    matrix dout = tokens_of(&j->blocks[SHG_ATTENTION_GRAD_DOUT], at->head, p.query, p.queries);
    pack_tile(w->dout + for_dout, dout);
    pack_tile(out, tokens_of(&j->blocks[SHG_ATTENTION_GRAD_OUT], at->head, p.query, p.queries));
    pack_tile(lse, tokens_of(&j->blocks[SHG_ATTENTION_GRAD_LSE], at->head, p.query, p.queries));
    for (int64_t i = 0; i < p.lanes; i += SHG_LANES) {
        shg_vec shift = {0};
        for (int64_t e = i; e < s->values * TILE; e += TILE)
            shift -= shg_vload(out + e) * shg_vload(w->dout + for_dout + e);
        shg_vstore(w->shift + slot * TILE + i, shift);
        shg_vstore(lse + i, shg_vmax(shg_splat(LOWEST), shg_vload(lse + i)));
    }
    pack_rows(dout_rows, dout);

    pack_rows(q_rows, tokens_of(&j->blocks[SHG_ATTENTION_GRAD_Q], at->head, p.query, p.queries));
    scale_numbers(q_rows, p.queries * s->features, (shg_real_t)s->params.scale);
    pack_tile(w->q + for_q, (matrix){q_rows, p.queries, s->features, s->features, 1});
    memset(w->dq + for_q, 0, (size_t)s->features * TILE * sizeof *w->dq);
}

static void differentiate(const attention_shape *s, const scratch *w, int64_t slot,
                          const pairing *p, shg_prefetch *prefetch) {
    int64_t features = s->features, values = s->values;
    int64_t for_q = slot * features * TILE, for_dout = slot * values * TILE;
    score(s, p, w->weights, w->k, w->q + for_q, prefetch);
    for (int64_t i = 0; i < p->lanes; i += SHG_LANES)
        exponentiate_rows(w->weights + i, p->keys, shg_vload(w->lse + slot * TILE + i));
    shg_gemm(&(shg_gemm_args){p->keys, values, p->queries, w->dv, values, w->weights, TILE, 1,
                              w->dout_rows + for_dout, values, .add = true});
    shg_gemm(&(shg_gemm_args){p->keys, p->lanes, values, w->weights, TILE, w->v, values, 1,
                              w->dout + for_dout, TILE, .bias = w->shift + slot * TILE,
                              .factor = w->weights, .factor_pitch = TILE});
    const shg_real_t *dscores = w->weights;
    shg_gemm(&(shg_gemm_args){p->keys, features, p->queries, w->dk, features, dscores, TILE, 1,
                              w->q_rows + for_q, features, .add = true});
    shg_gemm(&(shg_gemm_args){features, p->lanes, p->keys, w->dq + for_q, TILE, w->k, 1, features,
                              dscores, TILE, .add = true});
}

static void run_chunk(const job *j, const scratch *w, const span *at, int64_t key, int64_t keys) {
    const attention_shape *s = &j->s;
    pack_rows(w->k, tokens_of(&j->blocks[SHG_ATTENTION_GRAD_K], at->head, key, keys));
    pack_rows(w->v, tokens_of(&j->blocks[SHG_ATTENTION_GRAD_V], at->head, key, keys));
    memset(w->dk, 0, (size_t)(keys * s->features) * sizeof *w->dk);
    memset(w->dv, 0, (size_t)(keys * s->values) * sizeof *w->dv);
    shg_prefetch ahead = {0};
    int64_t next = key + keys, end = shg_min_i64(next + CHUNK, at->end_key);
    for (int b = SHG_ATTENTION_GRAD_DK; b <= SHG_ATTENTION_GRAD_DV; b++)
        prefetch_tokens(&ahead, &j->blocks[b], at->head, key, next);
    for (int b = SHG_ATTENTION_GRAD_K; b <= SHG_ATTENTION_GRAD_V; b++)
        prefetch_tokens(&ahead, &j->blocks[b], at->head, next, end);
    for (int64_t slot = 0; slot < at->tiles; slot++) {
        pairing p = pair_up(s, at->tile + slot, key, keys);
        if (p.keys > 0) differentiate(s, w, slot, &p, &ahead);
    }
    unpack(tokens_of(&j->blocks[SHG_ATTENTION_GRAD_DK], at->head, key, keys), w->dk, s->features, 1,
           at->adds_to_keys);
    unpack(tokens_of(&j->blocks[SHG_ATTENTION_GRAD_DV], at->head, key, keys), w->dv, s->values, 1,
           at->adds_to_keys);
}

static void run_span(const job *j, const scratch *w, const span *at) {
    const attention_shape *s = &j->s;
    for (int64_t slot = 0; slot < at->tiles; slot++) start_tile(j, w, at, slot);
    for (int64_t key = at->key; key < at->end_key; key += CHUNK)
        run_chunk(j, w, at, key, shg_min_i64(CHUNK, at->end_key - key));
    scale_numbers(w->dq, at->tiles * s->features * TILE, (shg_real_t)s->params.scale);
    for (int64_t slot = 0; slot < at->tiles; slot++) {
        pairing p = pair_up(s, at->tile + slot, 0, 0);
        unpack(tokens_of(&j->blocks[SHG_ATTENTION_GRAD_DQ], at->head, p.query, p.queries),
               w->dq + slot * s->features * TILE, 1, TILE, j->round > 0);
    }
}

/* An item is one part of one head. With no queries, it still sets its keys' gradients to zero. */
static void run_items(int64_t first, int64_t end, int thread, const void *arg) {
    const job *j = arg;
    for (int64_t item = first; item < end; item++) {
        int64_t part = item % j->parts, partner = (part + j->round) % j->parts;
        int64_t end_tile = shg_even_offset(j->s.tiles, j->parts, part + 1);
        span at = {.head = item / j->parts,
                   .tile = shg_even_offset(j->s.tiles, j->parts, part),
                   .key = shg_even_offset(j->s.keys, j->parts, partner),
                   .end_key = shg_even_offset(j->s.keys, j->parts, partner + 1),
                   .adds_to_keys = j->round > 0};
        do {
            at.tiles = next_span(end_tile - at.tile);
            run_span(j, &j->scratch[thread], &at);
            at.tile += at.tiles;
            at.adds_to_keys = true;
        } while (at.tile < end_tile);
    }
}

/* The parts of a head that let the slowest thread finish soonest. Each part packs its queries in
 * every round, which costs about as much as a few keys do. */
static int64_t choose_parts(const attention_shape *s, int threads) {
    enum { KEYS_A_ROUND = 16 };
    int64_t best = 1;
    double least = INFINITY;
    for (int64_t parts = 1; parts <= shg_min_i64(threads, s->tiles); parts++) {
        double time = (double)shg_ceil_div(s->heads * parts, threads) *
                      (double)shg_ceil_div(s->tiles, parts) *
                      (double)(s->keys + KEYS_A_ROUND * parts);
        if (time < least) least = time, best = parts;
    }
    return best;
}

SHG_REAL_KERNEL(shg_cpu_attention_grad, blocks[0].dtype)
(shg_device *device, const shg_block *blocks, const void *params) {
    attention_shape s =
        shape_of(&blocks[SHG_ATTENTION_GRAD_Q], &blocks[SHG_ATTENTION_GRAD_V], params);
    int threads = threads_for(device, &s);
    int64_t queries = s.span * TILE;
    shg_arena arena = {.device = device};
    scratch *all = SHG_ARENA_ARRAY(&arena, scratch, threads);
    for (scratch *w = all; all && w < all + threads; w++) {
        w->q = SHG_ARENA_ARRAY(&arena, shg_real_t, queries * s.features);
        w->dq = SHG_ARENA_ARRAY(&arena, shg_real_t, queries * s.features);
        w->q_rows = SHG_ARENA_ARRAY(&arena, shg_real_t, queries * s.features);
        w->dout = SHG_ARENA_ARRAY(&arena, shg_real_t, queries * s.values);
        w->dout_rows = SHG_ARENA_ARRAY(&arena, shg_real_t, queries * s.values);
        w->lse = SHG_ARENA_ARRAY(&arena, shg_real_t, queries);
        w->shift = SHG_ARENA_ARRAY(&arena, shg_real_t, queries);
        w->k = SHG_ARENA_ARRAY(&arena, shg_real_t, s.features * CHUNK);
        w->dk = SHG_ARENA_ARRAY(&arena, shg_real_t, s.features * CHUNK);
        w->v = SHG_ARENA_ARRAY(&arena, shg_real_t, s.values * CHUNK);
        w->dv = SHG_ARENA_ARRAY(&arena, shg_real_t, s.values * CHUNK);
        w->weights = SHG_ARENA_ARRAY(&arena, shg_real_t, (int64_t)CHUNK * TILE);
    }
    job j = {s, blocks, all, choose_parts(&s, threads), 0};
    for (; j.round < j.parts && !arena.failed; j.round++)
        shg_parallel_for(threads, s.heads * j.parts, run_items, &j);
    return shg_arena_close(&arena);
}
