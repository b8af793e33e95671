/* Ops along each row of a tile: sums, layer norm and softmax; and GELU with its derivative. */
#include "kernels/norm/rows.h"

#include "kernels/cpu/rows.h"
#include "kernels/fused/step.h"

static void run_row_sum(shg_step *step, shg_points *points) {
    int64_t columns = shg_columns_of(step, 0);
    const shg_real_t *x = step->in[0]->data;
    shg_real_t *out = step->data;
    for (int64_t r = 0; r < points->count * step->rows; r++, x += columns) {
        double sum = 0;
#pragma omp simd reduction(+ : sum)
        for (int64_t c = 0; c < columns; c++) sum += x[c];
        out[r] = (shg_real_t)(sum * step->op->map.a);
    }
}

static void run_gelu(shg_step *step, shg_points *points) {
    shg_gelu_row(step->data, step->in[1]->data, step->in[0]->data, points->count * step->width);
}

static void run_norm(shg_step *step, shg_points *points) {
    int64_t columns = shg_columns_of(step, 0);
    shg_norm_rows tile = {.rows = points->count * step->rows,
                          .columns = columns,
                          .out = step->data,
                          .x = step->in[0]->data,
                          .grad = step->in[1] ? step->in[1]->data : NULL,
                          .out_pitch = columns,
                          .x_pitch = columns,
                          .grad_pitch = columns,
                          .eps = step->op->map.a};
    switch (step->op->code) {
    case SHG_FUSED_STANDARDIZE: shg_layer_norm_rows(&tile); break;
    case SHG_FUSED_STANDARDIZE_GRAD: shg_layer_norm_backward_rows(&tile); break;
    case SHG_FUSED_SOFTMAX: shg_softmax_rows(&tile); break;
    default: shg_softmax_backward_rows(&tile); break;
    }
}

void SHG_THIS_REAL(shg_open_rows)(shg_step *step, shg_arena *arena, int thread) {
    (void)arena, (void)thread;
    step->run = step->op->code == SHG_FUSED_ROW_SUM ? run_row_sum
                : step->op->code == SHG_FUSED_GELU  ? run_gelu
                                                    : run_norm;
}
