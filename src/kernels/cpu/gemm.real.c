#include "kernels/cpu/gemm_tile.h"

SHG_INLINE void run_tile(const shg_gemm_args *g, int64_t row, int rows, shg_strip s) {
    shg_vec sums[SHG_GEMM_ROWS][SHG_TILE_VECTORS];
    const shg_real_t *a[SHG_GEMM_ROWS];
    SHG_UNROLL (v, s.vectors) {
        shg_vec bias = g->bias ? shg_strip_load(g->bias + s.column, s, v) : shg_splat(0);
        SHG_UNROLL (r, rows) sums[r][v] = bias;
    }
    SHG_UNROLL (r, rows) a[r] = g->a + (row + r) * g->a_row_step;
    shg_prefetch_cursor cursor = shg_prefetch_take(g->prefetch, g->depth * shg_strip_lines(s), g);
    shg_tile_accumulate(sums, rows, s, a, g->a_depth_step, g->b + s.column, g->b_pitch, g->depth,
                        &cursor);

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
        int rows = shg_next_tile(g->rows - row, shg_strip_rows(s));
        if (rows == 6 && shg_strip_rows(s) == 6)
            run_tile(g, row, 6, s);
        else if (rows == 5 && shg_strip_rows(s) == 6)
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
