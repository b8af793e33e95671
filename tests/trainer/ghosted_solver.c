/* Usage: ghosted_solver MODEL X WANTED. Stands for a solver that keeps float64 fields in uneven
 * slabs with ghost cells, and checks that a model gives it WANTED. Both are (1, channels, rows,
 * columns). */
#include <math.h>
#include <stdlib.h>

#include "support/harness.h"

/* Each rank but the last holds three rows of `whole`. The ghosts are NaN. */
static shg_block slab_of(shg_tensor whole) {
    shg_ctx *ctx = shg_ctx_of(whole);
    int64_t channels = shg_size(whole, 1), all_rows = shg_size(whole, 2),
            columns = shg_size(whole, 3);
    int64_t first = 3 * shg_rank(ctx),
            rows = shg_rank(ctx) + 1 < shg_ranks(ctx) ? 3 : all_rows - first;
    int64_t pitch = columns + 2, plane = (rows + 2) * pitch;
    size_t bytes = (size_t)(channels * all_rows * columns) * sizeof(double);
    double *values = malloc(bytes), *cells = malloc((size_t)(channels * plane) * sizeof(double));
    assert_true(values && cells && shg_to_global(whole, values, bytes) == SHG_OK);
    for (int64_t i = 0; i < channels * plane; i++) {
        int64_t row = i % plane / pitch - 1, column = i % pitch - 1;
        bool ghost = row < 0 || row == rows || column < 0 || column == columns;
        cells[i] = ghost ? NAN : values[(i / plane * all_rows + first + row) * columns + column];
    }
    free(values);
    return (shg_block){cells + pitch + 1,
                       SHG_F64,
                       4,
                       {1, channels, rows, columns},
                       .strides = {0, plane, pitch, 1}};
}

static void free_slab(shg_block slab) {
    free((double *)slab.data - slab.strides[2] - 1);
}

int main(int argc, char **argv) {
    assert_int_equal(argc, 4);
    shg_ctx *ctx = shg_open(MPI_COMM_WORLD, NULL);
    const shg_layout *slabs = shg_split(ctx, SHG_DIMS(2));
    shg_model *model = shg_model_load(ctx, argv[1]);
    shg_tensor x = shg_load(ctx, argv[2], SHG_F64, NULL),
               wanted = shg_load(ctx, argv[3], SHG_F64, NULL);
    assert_ok(ctx);
    shg_block u = slab_of(x), v = slab_of(shg_full_like(wanted, 0));
    shg_model_predict_block(model, slabs, &u, &v);
    shg_dims local = SHG_DIMS(1, v.shape[1], v.shape[2], v.shape[3]);
    shg_tensor got = shg_from_block(ctx, SHG_F64, local, slabs, v.data, v.strides);
    for (int c = 0; c < v.shape[1]; c++)
        assert_close(shg_select(got, 1, c), shg_select(wanted, 1, c), 1e-4);
    free_slab(u);
    free_slab(v);
    shg_close(ctx);
    return 0;
}
