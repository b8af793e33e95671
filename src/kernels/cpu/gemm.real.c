#include "kernels/cpu/gemm_tile.h"

SHG_INLINE void run_tile(const shg_gemm_args *g, int64_t row, int rows, shg_strip s) {
    shg_vec sums[SHG_TILE_ROWS][SHG_TILE_VECTORS];
    SHG_UNROLL (v, s.vectors) {
        shg_vec bias = g->bias ? shg_strip_load(g->bias + s.column, s, v) : shg_splat(0);
        SHG_UNROLL (r, rows) sums[r][v] = bias;
    }
    const shg_real_t *first = g->a + row * g->a_row_step;
    shg_tile_left a = {
        {first, first + (rows + 1) / 2 * g->a_row_step}, g->a_row_step, g->a_depth_step};
    shg_prefetch_cursor cursor = shg_prefetch_take(g->prefetch, g->depth * shg_strip_lines(s), g);
    shg_tile_accumulate(sums, rows, s, a, g->b + s.column, g->b_pitch, g->depth, &cursor);

    if (g->factor) {
        const shg_real_t *factor = g->factor + row * g->factor_pitch + s.column;
        SHG_UNROLL (r, rows)
            SHG_UNROLL (v, s.vectors)
                sums[r][v] *= shg_strip_load(factor + r * g->factor_pitch, s, v);
    }
    int64_t pitch = g->out_pitch;
    shg_real_t *out = g->out + row * pitch + s.column;
    if (g->add)
        SHG_UNROLL (r, rows)
            SHG_UNROLL (v, s.vectors) sums[r][v] += shg_strip_load(out + r * pitch, s, v);
    SHG_UNROLL (r, rows)
        SHG_UNROLL (v, s.vectors) shg_strip_store(out + r * pitch, sums[r][v], s, v);
}

SHG_INLINE void run_strip(const shg_gemm_args *g, shg_strip s) {
    for (int64_t row = 0; row < g->rows;) {
        int rows = shg_next_rows(g->rows - row, s);
        if (rows == 12 && shg_strip_rows(s) >= 12)
            run_tile(g, row, 12, s);
        else if (rows == 8 && shg_strip_rows(s) >= 12)
            run_tile(g, row, 8, s);
        else if (rows == 6 && shg_strip_rows(s) >= 6)
            run_tile(g, row, 6, s);
        else if (rows == 5 && shg_strip_rows(s) >= 6)
            run_tile(g, row, 5, s);
        else if (rows == 4)
            run_tile(g, row, 4, s);
        else if (rows == 3)
            run_tile(g, row, 3, s);
        else if (rows == 2)
            run_tile(g, row, 2, s);
        else
            run_tile(g, row, 1, s);
        row += rows;
    }
}

void shg_gemm(const shg_gemm_args *args) {
    SHG_FOR_EACH_STRIP(run_strip, args, args->columns)
}
