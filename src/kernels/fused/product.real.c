/* A tile's rows times a matrix that stays in cache. */
#include "kernels/cpu/gemm.h"
#include "kernels/cpu/rows.h"
#include "kernels/fused/step.h"

enum { DEPTH = 256, DOT_COLUMNS = 2 };

/* The matrix is packed as panels of `panel` columns, one after another, or for dot products as its
 * transpose. */
typedef struct {
    int64_t depth, columns, panel;
    bool dots;
} shape;

static shape shape_of(const shg_step *step) {
    const int64_t *sizes = step->block->shape + step->block->ndim - 2;
    int64_t panels =
        sizes[1] <= SHG_GEMM_COLUMNS + SHG_LANES ? 1 : shg_ceil_div(sizes[1], SHG_GEMM_COLUMNS);
    return (shape){sizes[0], sizes[1], shg_padded(shg_ceil_div(sizes[1], panels)),
                   sizes[1] <= DOT_COLUMNS && sizes[0] >= 2 * SHG_LANES && sizes[0] <= 4 * DEPTH};
}

static void pack(shg_step *step, shape s, int64_t batch) {
    const shg_block *block = step->block;
    const int64_t *strides = block->strides + block->ndim - 2;
    const shg_real_t *from =
        (shg_real_t *)block->data + shg_offset_in(block, block->ndim - 2, batch);
    shg_real_t *to = step->cached;
    if (s.dots) shg_pack(to, s.depth, from, s.columns, s.depth, strides[1], strides[0]);
    for (int64_t c = 0; !s.dots && c < s.columns; c += s.panel)
        shg_pack(to + c * s.depth, s.panel, from + c * strides[1], s.depth,
                 shg_min_i64(s.panel, s.columns - c), strides[0], strides[1]);
    if (step->bias)
        shg_pack(step->cached_bias, 0, step->bias->data, 1, s.columns, 0,
                 step->bias->strides[step->bias->ndim - 1]);
    step->cached_batch = batch;
}

static void multiply_by_dots(const shg_step *step, shape s, shg_real_t *out, const shg_real_t *x,
                             int64_t rows) {
    const shg_real_t *matrix = step->cached, *bias = step->cached_bias;
    int64_t whole = s.depth / SHG_LANES * SHG_LANES;
    for (int64_t r = 0; r < rows; r++, x += s.depth)
        for (int64_t c = 0; c < s.columns; c++) {
            const shg_real_t *w = matrix + c * s.depth;
            shg_vec sum = shg_vload_part(x + whole, (int)(s.depth - whole)) *
                          shg_vload_part(w + whole, (int)(s.depth - whole));
            for (int64_t k = 0; k < whole; k += SHG_LANES)
                sum += shg_vload(x + k) * shg_vload(w + k);
            *out++ = shg_vsum(sum) + (bias ? bias[c] : 0);
        }
}

static void run_product(shg_step *step, shg_points *points) {
    shape s = shape_of(step);
    const shg_real_t *bias = step->cached_bias;
    for (shg_rows_in_batch part = {0}; shg_next_batch(&part, step, points);) {
        if (part.batch != step->cached_batch) pack(step, s, part.batch);
        const shg_real_t *x = (shg_real_t *)step->in[0]->data + part.skipped * s.depth;
        shg_real_t *out = (shg_real_t *)step->data + part.skipped * s.columns;
        if (s.dots) multiply_by_dots(step, s, out, x, part.rows);
        for (int64_t k = 0; !s.dots && k < s.depth; k += DEPTH)
            for (int64_t c = 0; c < s.columns; c += s.panel)
                shg_gemm(
                    &(shg_gemm_args){.rows = part.rows,
                                     .columns = shg_min_i64(s.panel, s.columns - c),
                                     .depth = shg_min_i64(DEPTH, s.depth - k),
                                     .out = out + c,
                                     .out_pitch = s.columns,
                                     .a = x + k,
                                     .a_row_step = s.depth,
                                     .a_depth_step = 1,
                                     .b = (shg_real_t *)step->cached + c * s.depth + k * s.panel,
                                     .b_pitch = s.panel,
                                     .bias = bias && k == 0 ? bias + c : NULL,
                                     .add = k > 0,
                                     .prefetch = &points->prefetch});
    }
}

void SHG_THIS_REAL(shg_open_product)(shg_step *step, shg_arena *arena, int thread) {
    (void)thread;
    shape s = shape_of(step);
    step->cached = SHG_ARENA_ARRAY(arena, shg_real_t, s.depth * shg_round_up(s.columns, s.panel));
    if (step->bias) step->cached_bias = SHG_ARENA_ARRAY(arena, shg_real_t, s.columns);
    step->run = run_product;
}
