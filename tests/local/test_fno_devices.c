/* The FNO's loss and gradients on the test device in float32, against the CPU's in float64. The
 * sizes reach several tiles of a GPU's fused kernels, and leave each one a ragged edge. */
#include <math.h>
#include <stdlib.h>

#include "base/block.h"
#include "support/harness.h"
#include "tensor/context.h"

typedef struct {
    shg_dims shape, modes; /* the input's shape */
    int64_t width, hidden, outputs;
    double padding;
} model;

typedef struct {
    shg_ctx *ctx;
    shg_params *params;
    shg_tensor x, loss;
} run;

/* Draws in float64, so that both types get the same values. */
static shg_tensor draw(shg_ctx *ctx, shg_dtype dtype, shg_dims shape, uint64_t key, double scale) {
    shg_dtype wide = shg_is_complex(dtype) ? SHG_C128 : SHG_F64;
    return shg_cast(shg_mul_scalar(shg_normal(ctx, wide, shape, NULL, key), scale), dtype);
}

static run differentiate(shg_ctx *ctx, shg_dtype dtype, const model *m) {
    run r = {ctx, shg_params_new(ctx), shg_require_grad(draw(ctx, dtype, m->shape, 1, 1)),
             SHG_NONE};
    shg_fno *fno = shg_fno_new(
        r.params, SHG_OPTS(shg_fno_opts, .modes = m->modes, .in_channels = m->shape.at[1],
                           .out_channels = m->outputs, .width = m->width, .layers = 2,
                           .hidden = m->hidden, .padding = m->padding, .dtype = dtype));
    for (int i = 0; i < shg_params_count(r.params); i++) {
        shg_tensor p = shg_params_get(r.params, shg_params_name(r.params, i));
        shg_copy(p, draw(ctx, shg_dtype_of(p), shg_shape(p), 3 + (uint64_t)i,
                         1 / sqrt((double)m->width)));
    }
    shg_tensor y = shg_fno_apply(fno, r.x);
    r.loss = shg_mse(y, draw(ctx, dtype, shg_shape(y), 2, 1));
    shg_backward(r.loss);
    assert_ok(ctx);
    return r;
}

/* By the relative error in the 2-norm. */
static void expect_close(shg_tensor got, shg_tensor want, double tolerance) {
    shg_dims shape = shg_shape(got);
    size_t bytes =
        (size_t)(shg_product(shape.at, (int)shape.count) * shg_dtype_size(shg_dtype_of(got)));
    void *data = malloc(bytes);
    assert_non_null(data);
    assert_int_equal(shg_to_global(got, data, bytes), SHG_OK);
    got = shg_from_global(shg_ctx_of(want), shg_dtype_of(got), shape, NULL, data);
    free(data);
    double scale = 1 / sqrt(shg_item(shg_sum(shg_square(shg_abs(want)))));
    assert_close(shg_mul_scalar(got, scale), shg_mul_scalar(want, scale), tolerance);
}

static void compare(const model *m, bool tf32) {
    double tolerance = tf32 ? 5e-3 : 2e-5;
    run want = differentiate(shg_open(MPI_COMM_SELF, NULL), SHG_F64, m);
    run got = differentiate(
        open_test_context(MPI_COMM_SELF, SHG_OPTS(shg_ctx_opts, .allow_tf32 = tf32)), SHG_F32, m);
    expect_close(got.loss, want.loss, tolerance);
    expect_close(shg_grad_of(got.x), shg_grad_of(want.x), tolerance);
    for (int i = 0; i < shg_params_count(got.params); i++) {
        const char *name = shg_params_name(got.params, i);
        expect_close(shg_grad_of(shg_params_get(got.params, name)),
                     shg_grad_of(shg_params_get(want.params, name)), tolerance);
    }
    shg_close(got.ctx);
    shg_close(want.ctx);
}

static void compare_all(bool tf32) {
    const model models[] = {{SHG_DIMS(2, 1, 300), SHG_DIMS(9), 35, 20, 2, 0},
                            {SHG_DIMS(1, 3, 9, 37), SHG_DIMS(2, 5), 20, 70, 1, 0.125},
                            {SHG_DIMS(2, 2, 3, 4, 6), SHG_DIMS(1, 2, 3), 5, 7, 17, 0}};
    for (int i = 0; i < SHG_LENGTH(models); i++) compare(&models[i], tf32);
}

static void float32_matches_the_cpu(void **state) {
    (void)state;
    compare_all(false);
}

static void tf32_is_close_to_it(void **state) {
    (void)state;
    compare_all(true);
}

/* A card with 132 multiprocessors runs up to 264 thread blocks. With 810 rows, each takes several
 * runs of points, so it reuses both of its buffers, and the transform along the rows is fused too.
 */
static void every_thread_block_of_a_large_card_takes_several_runs(void **state) {
    (void)state;
    const model tall = {SHG_DIMS(9, 2, 80, 11), SHG_DIMS(2, 3), 6, 9, 1, 0.125};
    compare(&tall, false);
    compare(&tall, true);
}

static void lacking_modes_may_hold_anything(void **state) {
    shg_ctx *ctx = *state;
    shg_tensor x = draw(ctx, SHG_F32, SHG_DIMS(1, 2, 3, 4), 1, 1);
    shg_tensor weight = draw(ctx, SHG_C64, SHG_DIMS(2, 2, 3, 3), 2, 1);
    shg_tensor gap = shg_full(ctx, SHG_C64, SHG_DIMS(2, 2, 3, 3), NULL, NAN);
    shg_tensor rows[] = {shg_slice(weight, 2, 0, 2, 1), gap, shg_slice(weight, 2, 2, 3, 1)};
    shg_tensor spoiled = shg_pad(shg_cat(rows, 3, 2), SHG_DIMS(0), SHG_DIMS(2),
                                 SHG_OPTS(shg_pad_opts, .value = NAN));
    assert_close(shg_spectral_conv(x, spoiled), shg_spectral_conv(x, weight), 1e-6);
}

/* The head reads the unpadded corner in place. Its scratch is for a run of points. */
static void the_head_holds_no_copy_of_its_corner(void **state) {
    enum { WIDTH = 32, SIDE = 64, FIELD_BYTES = WIDTH * SIDE * SIDE * 4 };
    shg_ctx *ctx = *state;
    if (ctx->device.backend->host_memory) skip();
    shg_tensor x =
        computed(shg_require_grad(draw(ctx, SHG_F32, SHG_DIMS(1, SIDE, SIDE, WIDTH), 1, 1)));
    shg_tensor up = computed(draw(ctx, SHG_F32, SHG_DIMS(8, WIDTH), 2, 1));
    shg_tensor down = computed(draw(ctx, SHG_F32, SHG_DIMS(1, 8), 3, 1));
    x = shg_permute(x, SHG_DIMS(0, 3, 1, 2));
    shg_reset_counters(ctx);
    int64_t before = shg_count(ctx, SHG_BYTES_LIVE);
    shg_tensor y = shg_fno_head(x, up, SHG_NONE, down, SHG_NONE,
                                SHG_OPTS(shg_fno_head_opts, .padding = SHG_DIMS(2, 3)));
    pull_back(y, x, y);
    assert_ok(ctx);
    assert_in_range(shg_count(ctx, SHG_BYTES_PEAK) - before, FIELD_BYTES, 7 * FIELD_BYTES / 4);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(float32_matches_the_cpu), CTX_TEST(lacking_modes_may_hold_anything),
        CTX_TEST(the_head_holds_no_copy_of_its_corner), cmocka_unit_test(tf32_is_close_to_it),
        cmocka_unit_test(every_thread_block_of_a_large_card_takes_several_runs)};
    return RUN_MPI_TESTS(tests);
}
