/* The FNO head and its gradients, a tile of points at a time. A tile's hidden values never leave
 * the cache. Their rows are padded to whole vectors, with weights of zero. */
#include "kernels/cpu/accumulator.h"
#include "kernels/cpu/gemm.h"
#include "kernels/cpu/parallel.h"
#include "kernels/cpu/rows.h"
#include "kernels/cpu/vmath.h"
#include "kernels/fno/kernel.h"

enum { TILE = SHG_BY_PRECISION(48, 24) };

typedef struct {
    const shg_block *x, *y, *gx; /* backward, y is its gradient; forward, gx is null */
    int64_t width, hidden, pitch, outs, points;
    bool cropped;
    shg_real_t *w1, *w1_transposed, *b1, *b2;
    shg_real_t *w2;              /* transposed forward, unless there is one out */
    int64_t b1_at, w2_at, b2_at; /* among a worker's sums, after w1's transposed gradient */
    int threads;
    struct worker *workers;
} head;

typedef struct worker {
    shg_real_t *points, *hidden, *derivative;
    shg_accumulator sums;
} worker;

/* The number of y's points, from `at` to at most `end`, that lie side by side in x too. */
static int64_t run_length(const head *h, int64_t at, int64_t end) {
    int64_t row = h->y->shape[h->y->ndim - 1];
    return shg_min_i64(row - at % row, end - at);
}

static const shg_real_t *gather(const head *h, const worker *w, int64_t first, int64_t count) {
    const shg_real_t *x = h->x->data;
    if (!h->cropped) return x + first * h->width;
    for (int64_t at = first, run = 0; at < first + count; at += run) {
        run = run_length(h, at, first + count);
        memcpy(w->points + (at - first) * h->width, x + shg_corner_point(h->y, h->x, at) * h->width,
               (size_t)(run * h->width) * sizeof *x);
    }
    return w->points;
}

/* Puts a tile of the gradient in its corner of gx, with zeros in the gap after each run. */
static void scatter(const head *h, const worker *w, int64_t first, int64_t count) {
    shg_real_t *gx = h->gx->data;
    size_t bytes = (size_t)h->width * sizeof *gx;
    for (int64_t at = first, run = 0; at < first + count; at += run) {
        run = run_length(h, at, first + count);
        int64_t point = shg_corner_point(h->y, h->x, at),
                next = shg_corner_point(h->y, h->x, at + run);
        memcpy(gx + point * h->width, w->points + (at - first) * h->width, (size_t)run * bytes);
        memset(gx + (point + run) * h->width, 0, (size_t)(next - point - run) * bytes);
    }
}

/* Sets the hidden values before their activation, with rows of zeros to fill the last batch for
 * GELU. It fetches the next tile meanwhile. */
static void first_layer(const head *h, const worker *w, const shg_real_t *x, int64_t first,
                        int64_t count) {
    shg_prefetch prefetch = {0};
    int64_t next = h->cropped ? shg_corner_point(h->y, h->x, first + count) : first + count;
    int64_t reals = count * h->width;
    shg_prefetch_range(&prefetch, h->x->data, next * h->width, reals);
    if (h->gx) shg_prefetch_range(&prefetch, h->gx->data, next * h->width, reals);
    shg_gemm(&(shg_gemm_args){.rows = count,
                              .columns = h->pitch,
                              .depth = h->width,
                              .out = w->hidden,
                              .out_pitch = h->pitch,
                              .a = x,
                              .a_row_step = h->width,
                              .a_depth_step = 1,
                              .b = h->w1_transposed,
                              .b_pitch = h->pitch,
                              .bias = h->b1,
                              .prefetch = &prefetch});
    memset(w->hidden + count * h->pitch, 0,
           (size_t)((shg_round_up(count, SHG_GELU_BATCH) - count) * h->pitch) * sizeof(shg_real_t));
}

static void forward_tile(const head *h, const worker *w, int64_t first, int64_t count) {
    shg_real_t *y = (shg_real_t *)h->y->data + first * h->outs;
    first_layer(h, w, gather(h, w, first, count), first, count);
    if (h->outs != 1) {
        shg_gelu_row(w->hidden, NULL, w->hidden, count * h->pitch);
        shg_gemm(&(shg_gemm_args){.rows = count,
                                  .columns = h->outs,
                                  .depth = h->hidden,
                                  .out = y,
                                  .out_pitch = h->outs,
                                  .a = w->hidden,
                                  .a_row_step = h->pitch,
                                  .a_depth_step = 1,
                                  .b = h->w2,
                                  .b_pitch = shg_padded(h->outs),
                                  .bias = h->b2});
        return;
    }
    for (int64_t p = 0, pitch = h->pitch; p < count; p += SHG_GELU_BATCH) {
        shg_vec sums[SHG_GELU_BATCH] = {{0}}, values[SHG_GELU_BATCH];
        const shg_real_t *hidden = w->hidden + p * pitch, *w2 = h->w2;
        for (int64_t i = 0; i < pitch; i += SHG_LANES) {
            SHG_UNROLL (j, SHG_GELU_BATCH) values[j] = shg_vload(hidden + j * pitch + i);
            shg_vgelu_many(values, NULL, SHG_GELU_BATCH);
            SHG_UNROLL (j, SHG_GELU_BATCH) sums[j] += values[j] * shg_vload(w2 + i);
        }
        SHG_UNROLL (j, SHG_GELU_BATCH)
            if (p + j < count) y[p + j] = shg_vsum(sums[j]) + h->b2[0];
    }
}

/* These two turn the hidden values into their gradients, and add up those of b1 and w2. */
static void through_one_output(const head *h, const worker *w, const shg_real_t *gy,
                               int64_t count) {
    shg_real_t *gb1 = w->sums.recent + h->b1_at, *gw2 = w->sums.recent + h->w2_at, g[TILE] = {0};
    memcpy(g, gy, (size_t)count * sizeof *g);
    for (int64_t i = 0, pitch = h->pitch; i < pitch; i += SHG_LANES) {
        shg_vec bias_sum = {0}, weight_sum = {0}, values[SHG_GELU_BATCH],
                derivatives[SHG_GELU_BATCH];
        shg_real_t *hidden = w->hidden + i;
        const shg_real_t *w2 = h->w2 + i;
        for (int64_t p = 0; p < count; p += SHG_GELU_BATCH, hidden += SHG_GELU_BATCH * pitch) {
            SHG_UNROLL (j, SHG_GELU_BATCH) values[j] = shg_vload(hidden + j * pitch);
            shg_vgelu_many(values, derivatives, SHG_GELU_BATCH);
            SHG_UNROLL (j, SHG_GELU_BATCH) {
                shg_vec gradient = derivatives[j] * g[p + j] * shg_vload(w2);
                shg_vstore(hidden + j * pitch, gradient);
                bias_sum += gradient;
                weight_sum += g[p + j] * values[j];
            }
        }
        shg_vstore(gb1 + i, shg_vload(gb1 + i) + bias_sum);
        shg_vstore(gw2 + i, shg_vload(gw2 + i) + weight_sum);
    }
}

static void through_outputs(const head *h, const worker *w, const shg_real_t *gy, int64_t count) {
    int64_t reals = count * h->pitch;
    shg_gelu_row(w->hidden, w->derivative, w->hidden, reals);
    shg_gemm(&(shg_gemm_args){.rows = h->outs,
                              .columns = h->pitch,
                              .depth = count,
                              .out = w->sums.recent + h->w2_at,
                              .out_pitch = h->pitch,
                              .add = true,
                              .a = gy,
                              .a_row_step = 1,
                              .a_depth_step = h->outs,
                              .b = w->hidden,
                              .b_pitch = h->pitch});
    shg_gemm(&(shg_gemm_args){.rows = count,
                              .columns = h->pitch,
                              .depth = h->outs,
                              .out = w->hidden,
                              .out_pitch = h->pitch,
                              .a = gy,
                              .a_row_step = h->outs,
                              .a_depth_step = 1,
                              .b = h->w2,
                              .b_pitch = h->pitch,
                              .factor = w->derivative,
                              .factor_pitch = h->pitch});
    shg_add_rows(w->sums.recent + h->b1_at, w->hidden, h->pitch, count, h->pitch);
}

static void backward_tile(const head *h, worker *w, int64_t first, int64_t count) {
    const shg_real_t *x = gather(h, w, first, count),
                     *gy = (const shg_real_t *)h->y->data + first * h->outs;
    first_layer(h, w, x, first, count);
    (h->outs == 1 ? through_one_output : through_outputs)(h, w, gy, count);
    shg_add_rows(w->sums.recent + h->b2_at, gy, h->outs, count, h->outs);
    shg_gemm(&(shg_gemm_args){.rows = h->width,
                              .columns = h->pitch,
                              .depth = count,
                              .out = w->sums.recent,
                              .out_pitch = h->pitch,
                              .add = true,
                              .a = x,
                              .a_row_step = 1,
                              .a_depth_step = h->width,
                              .b = w->hidden,
                              .b_pitch = h->pitch});
    shg_accumulator_step(&w->sums);
    shg_gemm(&(shg_gemm_args){.rows = count,
                              .columns = h->width,
                              .depth = h->hidden,
                              .out = h->cropped ? w->points
                                                : (shg_real_t *)h->gx->data + first * h->width,
                              .out_pitch = h->width,
                              .a = w->hidden,
                              .a_row_step = h->pitch,
                              .a_depth_step = 1,
                              .b = h->w1,
                              .b_pitch = shg_padded(h->width)});
    if (h->cropped) scatter(h, w, first, count);
}

static void run_points(int64_t first, int64_t end, int thread, const void *arg) {
    const head *h = arg;
    for (; first < end; first += TILE) {
        if (h->gx)
            backward_tile(h, &h->workers[thread], first, shg_min_i64(TILE, end - first));
        else
            forward_tile(h, &h->workers[thread], first, shg_min_i64(TILE, end - first));
    }
}

/* A copy of a weight, or of its transpose, in rows that are padded with zeros. An absent one is all
 * zeros. */
static shg_real_t *padded_copy(shg_arena *arena, const shg_block *weight, int64_t rows,
                               int64_t columns, bool transposed) {
    shg_real_t *to = SHG_ARENA_ZEROS(arena, shg_real_t, rows * shg_padded(columns));
    if (to && weight->data)
        shg_pack(to, shg_padded(columns), weight->data, rows, columns, transposed ? 1 : columns,
                 transposed ? rows : 1);
    return to;
}

static worker new_worker(shg_arena *arena, const head *h) {
    worker w = {.points = SHG_ARENA_ARRAY(arena, shg_real_t, TILE * h->width)};
    w.hidden = SHG_ARENA_ARRAY(arena, shg_real_t, TILE * h->pitch);
    if (!h->gx) return w;
    w.derivative = SHG_ARENA_ARRAY(arena, shg_real_t, TILE * h->pitch);
    w.sums = shg_accumulator_new(arena, h->b2_at + h->outs);
    return w;
}

/* Runs the head whose fields are set. `weights` is w1, b1 and w2, and forward also b2. */
static void run_head(shg_arena *arena, head *h, const shg_block *weights) {
    h->width = h->x->shape[1];
    h->hidden = weights[0].shape[0];
    h->pitch = shg_padded(h->hidden);
    h->outs = h->y->shape[1];
    h->points = h->y->shape[0] * shg_field_points(h->y);
    h->cropped = h->width > 0 && shg_field_points(h->y) != shg_field_points(h->x);
    h->b1_at = h->width * h->pitch;
    h->w2_at = h->b1_at + h->pitch;
    h->b2_at = h->w2_at + h->outs * h->pitch;
    h->threads =
        shg_threads_for(arena->device, (double)h->points * (double)h->b2_at / SHG_GEMM_SPEEDUP);

    h->w1_transposed = padded_copy(arena, &weights[0], h->width, h->hidden, true);
    h->b1 = padded_copy(arena, &weights[1], 1, h->hidden, false);
    if (h->gx || h->outs == 1)
        h->w2 = padded_copy(arena, &weights[2], h->outs, h->hidden, false);
    else
        h->w2 = padded_copy(arena, &weights[2], h->hidden, h->outs, true);
    if (h->gx)
        h->w1 = padded_copy(arena, &weights[0], h->hidden, h->width, false);
    else
        h->b2 = padded_copy(arena, &weights[3], 1, h->outs, false);
    h->workers = SHG_ARENA_ARRAY(arena, worker, h->threads);
    for (int t = 0; t < h->threads && !arena->failed; t++) h->workers[t] = new_worker(arena, h);
    if (!arena->failed) shg_parallel_for(h->threads, h->points, run_points, h);
}

SHG_REAL_KERNEL(shg_cpu_head, blocks[0].dtype)
(shg_device *device, const shg_block *blocks, const void *params) {
    (void)params;
    shg_arena arena = {.device = device};
    run_head(&arena, &(head){.y = &blocks[0], .x = &blocks[1]}, &blocks[2]);
    return shg_arena_close(&arena);
}

SHG_REAL_KERNEL(shg_cpu_head_grad, blocks[0].dtype)
(shg_device *device, const shg_block *blocks, const void *params) {
    (void)params;
    head h = {.gx = &blocks[0], .y = &blocks[5], .x = &blocks[6]};
    shg_arena arena = {.device = device};
    run_head(&arena, &h, &blocks[7]);
    if (arena.failed) return shg_arena_close(&arena);
    if (h.points == 0) shg_zero_dense(h.gx);
    shg_accumulator *sums = &h.workers[0].sums;
    for (int t = 1; t < h.threads; t++) shg_accumulator_merge(sums, &h.workers[t].sums);
    shg_accumulator_write(sums, &blocks[1], 0, 1, h.pitch);
    shg_accumulator_write(sums, &blocks[2], h.b1_at, 1, 0);
    shg_accumulator_write(sums, &blocks[3], h.w2_at, h.pitch, 1);
    shg_accumulator_write(sums, &blocks[4], h.b2_at, 1, 0);
    return shg_arena_close(&arena);
}
