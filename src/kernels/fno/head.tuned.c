/* The FNO head and its gradients, a tile of points at a time. A tile's hidden values never leave
 * the cache. Their rows are padded to whole vectors, with weights of zero. */
#include "kernels/fno/panel.h"
#include "kernels/fno/scratch.h"

enum { TILE = 48 };

typedef struct {
    const shg_block *x, *y, *gx; /* backward, y is its gradient; forward, gx is null */
    int64_t width, hidden, pitch, outs, points;
    bool cropped;
    float *w1, *w1_transposed, *b1, *w2,
        *b2;                     /* w2 is transposed forward, if there are several outs */
    int64_t b1_at, w2_at, b2_at; /* in a tally, after w1's transposed gradient */
    int shares;
    struct worker *workers;
} head;

typedef struct worker {
    float *points, *hidden, *slope;
    shg_tally tally;
} worker;

/* The number of y's points, from `at` to at most `end`, that lie side by side in x too. */
static int64_t run_length(const head *h, int64_t at, int64_t end) {
    int64_t row = h->y->shape[h->y->ndim - 1];
    return shg_min_i64(row - at % row, end - at);
}

static const float *gather(const head *h, const worker *w, int64_t first, int64_t count) {
    const float *x = h->x->data;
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
    float *gx = h->gx->data;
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
static void first_layer(const head *h, const worker *w, const float *x, int64_t first,
                        int64_t count) {
    shg_lookahead look = {0};
    int64_t next = h->cropped ? shg_corner_point(h->y, h->x, first + count) : first + count;
    int64_t floats = count * h->width;
    shg_look_ahead(&look, h->x->data, next * h->width, floats);
    if (h->gx) shg_look_ahead(&look, h->gx->data, next * h->width, floats);
    shg_multiply(.rows = count, .columns = h->pitch, .depth = h->width, .out = w->hidden,
                 .out_pitch = h->pitch, .a = x, .a_row = h->width, .a_step = 1,
                 .b = h->w1_transposed, .b_pitch = h->pitch, .bias = h->b1, .look = &look);
    memset(w->hidden + count * h->pitch, 0,
           (size_t)((shg_round_up(count, SHG_GELU_BATCH) - count) * h->pitch) * sizeof(float));
}

static void forward_tile(const head *h, const worker *w, int64_t first, int64_t count) {
    float *y = (float *)h->y->data + first * h->outs;
    first_layer(h, w, gather(h, w, first, count), first, count);
    if (h->outs > 1) {
        shg_gelu_run(w->hidden, NULL, w->hidden, count * h->pitch);
        shg_multiply(.rows = count, .columns = h->outs, .depth = h->hidden, .out = y,
                     .out_pitch = h->outs, .a = w->hidden, .a_row = h->pitch, .a_step = 1,
                     .b = h->w2, .b_pitch = shg_pitch_of(h->outs), .bias = h->b2);
        return;
    }
    for (int64_t p = 0, pitch = h->pitch; p < count; p += SHG_GELU_BATCH) {
        shg_vec sums[SHG_GELU_BATCH] = {{0}}, values[SHG_GELU_BATCH];
        const float *hidden = w->hidden + p * pitch, *w2 = h->w2;
        for (int64_t i = 0; i < pitch; i += SHG_LANES) {
            SHG_UNROLL (j, SHG_GELU_BATCH) values[j] = shg_vload(hidden + j * pitch + i);
            shg_vgelu_many(values, NULL, SHG_GELU_BATCH);
            SHG_UNROLL (j, SHG_GELU_BATCH) sums[j] += values[j] * shg_vload(w2 + i);
        }
        SHG_UNROLL (j, SHG_GELU_BATCH)
            if (p + j < count) y[p + j] = shg_vsum(sums[j]) + h->b2[0];
    }
}

/* These two turn the hidden values into their gradients, and tally those of b1 and w2. */
static void through_one_output(const head *h, const worker *w, const float *gy, int64_t count) {
    float *gb1 = w->tally.recent + h->b1_at, *gw2 = w->tally.recent + h->w2_at, g[TILE] = {0};
    memcpy(g, gy, (size_t)count * sizeof *g);
    for (int64_t i = 0, pitch = h->pitch; i < pitch; i += SHG_LANES) {
        shg_vec bias_sum = {0}, weight_sum = {0}, values[SHG_GELU_BATCH], slopes[SHG_GELU_BATCH];
        float *hidden = w->hidden + i;
        const float *w2 = h->w2 + i;
        for (int64_t p = 0; p < count; p += SHG_GELU_BATCH, hidden += SHG_GELU_BATCH * pitch) {
            SHG_UNROLL (j, SHG_GELU_BATCH) values[j] = shg_vload(hidden + j * pitch);
            shg_vgelu_many(values, slopes, SHG_GELU_BATCH);
            SHG_UNROLL (j, SHG_GELU_BATCH) {
                shg_vec gradient = slopes[j] * g[p + j] * shg_vload(w2);
                shg_vstore(hidden + j * pitch, gradient);
                bias_sum += gradient;
                weight_sum += g[p + j] * values[j];
            }
        }
        shg_vstore(gb1 + i, shg_vload(gb1 + i) + bias_sum);
        shg_vstore(gw2 + i, shg_vload(gw2 + i) + weight_sum);
    }
}

static void through_outputs(const head *h, const worker *w, const float *gy, int64_t count) {
    int64_t floats = count * h->pitch;
    shg_gelu_run(w->hidden, w->slope, w->hidden, floats);
    shg_multiply(.rows = h->outs, .columns = h->pitch, .depth = count,
                 .out = w->tally.recent + h->w2_at, .out_pitch = h->pitch, .add = true, .a = gy,
                 .a_row = 1, .a_step = h->outs, .b = w->hidden, .b_pitch = h->pitch);
    shg_multiply(.rows = count, .columns = h->pitch, .depth = h->outs, .out = w->hidden,
                 .out_pitch = h->pitch, .a = gy, .a_row = h->outs, .a_step = 1, .b = h->w2,
                 .b_pitch = h->pitch);
    for (int64_t i = 0; i < floats; i += SHG_LANES)
        shg_vstore(w->hidden + i, shg_vload(w->hidden + i) * shg_vload(w->slope + i));
    shg_add_rows(w->tally.recent + h->b1_at, w->hidden, count, h->pitch);
}

static void backward_tile(const head *h, worker *w, int64_t first, int64_t count) {
    const float *x = gather(h, w, first, count), *gy = (const float *)h->y->data + first * h->outs;
    first_layer(h, w, x, first, count);
    (h->outs == 1 ? through_one_output : through_outputs)(h, w, gy, count);
    shg_add_rows(w->tally.recent + h->b2_at, gy, count, h->outs);
    shg_multiply(.rows = h->width, .columns = h->pitch, .depth = count, .out = w->tally.recent,
                 .out_pitch = h->pitch, .add = true, .a = x, .a_row = 1, .a_step = h->width,
                 .b = w->hidden, .b_pitch = h->pitch);
    shg_tally_note(&w->tally);
    shg_multiply(.rows = count, .columns = h->width, .depth = h->hidden,
                 .out = h->cropped ? w->points : (float *)h->gx->data + first * h->width,
                 .out_pitch = h->width, .a = w->hidden, .a_row = h->pitch, .a_step = 1, .b = h->w1,
                 .b_pitch = shg_pitch_of(h->width));
    if (h->cropped) scatter(h, w, first, count);
}

static void run_share(const head *h, int share) {
    worker w = h->workers[share];
    int64_t end = shg_even_offset(h->points, h->shares, share + 1);
    shg_tally_clear(&w.tally);
    for (int64_t first = shg_even_offset(h->points, h->shares, share); first < end; first += TILE) {
        if (h->gx)
            backward_tile(h, &w, first, shg_min_i64(TILE, end - first));
        else
            forward_tile(h, &w, first, shg_min_i64(TILE, end - first));
    }
}

/* `weights` is w1, b1 and w2, and forward also b2. */
static void carve_head(shg_carver *carver, head *h, const shg_block *weights) {
    h->w1_transposed = shg_carve_matrix(carver, weights[0].data, h->width, h->hidden, 1, h->width);
    h->b1 = shg_carve_matrix(carver, weights[1].data, 1, h->hidden, 0, 1);
    if (h->gx || h->outs == 1)
        h->w2 = shg_carve_matrix(carver, weights[2].data, h->outs, h->hidden, h->hidden, 1);
    else
        h->w2 = shg_carve_matrix(carver, weights[2].data, h->hidden, h->outs, 1, h->hidden);
    if (h->gx)
        h->w1 = shg_carve_matrix(carver, weights[0].data, h->hidden, h->width, h->width, 1);
    else
        h->b2 = shg_carve_matrix(carver, weights[3].data, 1, h->outs, 0, 1);
    h->workers = shg_carve(carver, h->shares * (int64_t)(sizeof(worker) / sizeof(float)));
    for (int share = 0; share < h->shares; share++) {
        worker w;
        w.points = shg_carve(carver, TILE * h->width);
        w.hidden = shg_carve(carver, TILE * h->pitch);
        w.slope = shg_carve(carver, TILE * h->pitch);
        w.tally = shg_carve_tally(carver, h->gx ? h->b2_at + shg_pitch_of(h->outs) : 0);
        if (h->workers) h->workers[share] = w;
    }
}

/* Runs the head whose fields are set, and gives its memory, or null after a failure. */
static shg_buffer *run_head(shg_device *device, head *h, const shg_block *weights) {
    h->width = h->x->shape[1];
    h->hidden = weights[0].shape[0];
    h->pitch = shg_pitch_of(h->hidden);
    h->outs = h->y->shape[1];
    h->points = h->y->shape[0] * shg_field_points(h->y);
    h->cropped = shg_field_points(h->y) != shg_field_points(h->x);
    h->b1_at = h->width * h->pitch;
    h->w2_at = h->b1_at + h->pitch;
    h->b2_at = h->w2_at + h->outs * h->pitch;
    h->shares = shg_shares_for(device, h->points, h->points * h->b2_at);
    shg_carver carver = {0};
    carve_head(&carver, h, weights);
    shg_buffer *memory = shg_device_allocate(device, (size_t)carver.used);
    if (!memory) return NULL;
    carve_head(&(shg_carver){memory->data, 0}, h, weights);
#pragma omp parallel for num_threads(device->threads) if (h->shares > 1) schedule(static)
    for (int share = 0; share < h->shares; share++) run_share(h, share);
    return memory;
}

shg_status SHG_THIS_ISA(shg_cpu_head)(shg_device *device, const shg_block *blocks,
                                      const void *params) {
    if (!shg_suits_tuned(blocks, 6)) return shg_reference_head(device, blocks, params);
    shg_buffer *memory = run_head(device, &(head){.y = &blocks[0], .x = &blocks[1]}, &blocks[2]);
    shg_device_free(device, memory);
    return memory ? SHG_OK : SHG_ERR_MEMORY;
}

shg_status SHG_THIS_ISA(shg_cpu_head_grad)(shg_device *device, const shg_block *blocks,
                                           const void *params) {
    if (!shg_suits_tuned(blocks, 10)) return shg_reference_head_grad(device, blocks, params);
    head h = {.gx = &blocks[0], .y = &blocks[5], .x = &blocks[6]};
    shg_buffer *memory = run_head(device, &h, &blocks[7]);
    if (!memory) return SHG_ERR_MEMORY;
    shg_tally *sums = &h.workers[0].tally;
    for (int share = 1; share < h.shares; share++) shg_tally_merge(sums, &h.workers[share].tally);
    shg_tally_write(sums, &blocks[1], 0, 1, h.pitch);
    shg_tally_write(sums, &blocks[2], h.b1_at, 1, 0);
    shg_tally_write(sums, &blocks[3], h.w2_at, h.pitch, 1);
    shg_tally_write(sums, &blocks[4], h.b2_at, 1, 0);
    shg_device_free(device, memory);
    return SHG_OK;
}
