/* Attention with a running maximum and sum for each query, as in FlashAttention. */
#include "kernels/attention/tiles.h"

enum { CHUNK = 96 };

/* One thread's. The first four hold a span's tiles, one after another. */
typedef struct {
    shg_real_t *q, *out;        /* (features, TILE) times the scale, and (values, TILE) */
    shg_real_t *top, *total;    /* the largest score, and the sum of exp(score - top) */
    shg_real_t *k, *v, *scores; /* for a chunk */
} scratch;

typedef struct {
    attention_shape s;
    const shg_block *blocks;
    const scratch *scratch;
} job;

static void start_tile(const job *j, const scratch *w, int64_t slot, int64_t head, int64_t tile) {
    const attention_shape *s = &j->s;
    pairing p = pair_up(s, tile, 0, 0);
    shg_real_t *q = w->q + slot * s->features * TILE, *out = w->out + slot * s->values * TILE;
    shg_real_t *top = w->top + slot * TILE, *total = w->total + slot * TILE;
    pack_tile(q, tokens_of(&j->blocks[SHG_ATTENTION_Q], head, p.query, p.queries));
    for (int64_t f = 0; f < s->features; f++)
        scale_numbers(q + f * TILE, p.lanes, (shg_real_t)s->params.scale);

    bool resumes = j->blocks[SHG_ATTENTION_EARLIER_LSE].ndim > 0;
    if (resumes) {
        pack_tile(out, tokens_of(&j->blocks[SHG_ATTENTION_EARLIER_OUT], head, p.query, p.queries));
        pack_tile(top, tokens_of(&j->blocks[SHG_ATTENTION_EARLIER_LSE], head, p.query, p.queries));
    } else {
        memset(out, 0, (size_t)s->values * TILE * sizeof *out);
    }
    for (int64_t i = 0; i < p.lanes; i++) {
        total[i] = resumes && top[i] != -INFINITY;
        if (total[i] == 0) top[i] = LOWEST;
    }
}

/* Turns one vector of queries' scores into exp(score - top), and rescales the sums so far if the
 * top has risen. */
static void exponentiate(shg_real_t *scores, int64_t keys, shg_real_t *top, shg_real_t *total,
                         shg_real_t *out, int64_t values) {
    shg_vec before = shg_vload(top), tops[WAYS] = {before, before, before, before};
    int64_t key = 0;
    for (; key + WAYS <= keys; key += WAYS)
        SHG_UNROLL (i, WAYS) tops[i] = shg_vmax(tops[i], shg_vload(scores + (key + i) * TILE));
    for (; key < keys; key++) tops[0] = shg_vmax(tops[0], shg_vload(scores + key * TILE));
    shg_vec now = shg_vmax(shg_vmax(tops[0], tops[1]), shg_vmax(tops[2], tops[3]));
    shg_vstore(top, now);

    shg_vec sum = exponentiate_rows(scores, keys, now);
    shg_vec fall = before - now;
    exp_of_negatives(&fall, 1);
    shg_vstore(total, shg_vload(total) * fall + sum);
    if (!shg_vany(now != before)) return;
    for (int64_t e = 0; e < values; e++)
        shg_vstore(out + e * TILE, shg_vload(out + e * TILE) * fall);
}

static void attend(const attention_shape *s, const scratch *w, int64_t slot, const pairing *p,
                   shg_prefetch *prefetch) {
    shg_real_t *out = w->out + slot * s->values * TILE;
    score(s, p, w->scores, w->k, w->q + slot * s->features * TILE, prefetch);
    for (int64_t i = 0; i < p->lanes; i += SHG_LANES)
        exponentiate(w->scores + i, p->keys, w->top + slot * TILE + i, w->total + slot * TILE + i,
                     out + i, s->values);
    shg_gemm(&(shg_gemm_args){s->values, p->lanes, p->keys, out, TILE, w->v, 1, s->values,
                              w->scores, TILE, .add = true});
}

static void finish_tile(const job *j, const scratch *w, int64_t slot, int64_t head, int64_t tile) {
    pairing p = pair_up(&j->s, tile, 0, 0);
    shg_real_t *out = w->out + slot * j->s.values * TILE, *top = w->top + slot * TILE;
    for (int64_t i = 0; i < p.lanes; i += SHG_LANES) {
        shg_vec total = shg_vload(w->total + slot * TILE + i);
        shg_vec share = shg_vselect(total == 0, total, 1 / total);
        for (shg_real_t *at = out + i; at < out + j->s.values * TILE; at += TILE)
            shg_vstore(at, shg_vload(at) * share);
        shg_vstore(top + i, shg_vload(top + i) + shg_vlog(total));
    }
    unpack(tokens_of(&j->blocks[SHG_ATTENTION_OUT], head, p.query, p.queries), out, 1, TILE, false);
    unpack(tokens_of(&j->blocks[SHG_ATTENTION_LSE], head, p.query, p.queries), top, 1, TILE, false);
}

static void run_span(const job *j, const scratch *w, int64_t head, int64_t first, int64_t tiles) {
    const attention_shape *s = &j->s;
    for (int64_t slot = 0; slot < tiles; slot++) start_tile(j, w, slot, head, first + slot);
    for (int64_t key = 0; key < s->keys; key += CHUNK) {
        int64_t keys = pair_up(s, first + tiles - 1, key, shg_min_i64(CHUNK, s->keys - key)).keys;
        if (keys <= 0) break;
        pack_rows(w->k, tokens_of(&j->blocks[SHG_ATTENTION_K], head, key, keys));
        pack_rows(w->v, tokens_of(&j->blocks[SHG_ATTENTION_V], head, key, keys));
        shg_prefetch ahead = {0};
        int64_t next = key + CHUNK, end = shg_min_i64(next + CHUNK, s->keys);
        prefetch_tokens(&ahead, &j->blocks[SHG_ATTENTION_K], head, next, end);
        prefetch_tokens(&ahead, &j->blocks[SHG_ATTENTION_V], head, next, end);
        for (int64_t slot = 0; slot < tiles; slot++) {
            pairing p = pair_up(s, first + slot, key, keys);
            if (p.keys > 0) attend(s, w, slot, &p, &ahead);
        }
    }
    for (int64_t slot = 0; slot < tiles; slot++) finish_tile(j, w, slot, head, first + slot);
}

/* An item is one tile of one head. */
static void run_items(int64_t first, int64_t end, int thread, const void *arg) {
    const job *j = arg;
    while (first < end) {
        int64_t tile = first % j->s.tiles, left = shg_min_i64(end - first, j->s.tiles - tile);
        int64_t tiles = next_span(left);
        run_span(j, &j->scratch[thread], first / j->s.tiles, tile, tiles);
        first += tiles;
    }
}

SHG_REAL_KERNEL(shg_cpu_attention, blocks[0].dtype)
(shg_device *device, const shg_block *blocks, const void *params) {
    attention_shape s = shape_of(&blocks[SHG_ATTENTION_Q], &blocks[SHG_ATTENTION_V], params);
    int threads = threads_for(device, &s);
    shg_arena arena = {.device = device};
    scratch *all = SHG_ARENA_ARRAY(&arena, scratch, threads);
    for (scratch *w = all; all && w < all + threads; w++) {
        w->q = SHG_ARENA_ARRAY(&arena, shg_real_t, s.span * s.features * TILE);
        w->out = SHG_ARENA_ARRAY(&arena, shg_real_t, s.span * s.values * TILE);
        w->top = SHG_ARENA_ARRAY(&arena, shg_real_t, s.span * TILE);
        w->total = SHG_ARENA_ARRAY(&arena, shg_real_t, s.span * TILE);
        w->k = SHG_ARENA_ARRAY(&arena, shg_real_t, s.features * CHUNK);
        w->v = SHG_ARENA_ARRAY(&arena, shg_real_t, s.values * CHUNK);
        w->scores = SHG_ARENA_ARRAY(&arena, shg_real_t, (int64_t)CHUNK * TILE);
    }
    if (!arena.failed)
        shg_parallel_for(threads, s.heads * s.tiles, run_items, &(job){s, blocks, all});
    return shg_arena_close(&arena);
}
