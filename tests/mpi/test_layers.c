/* Pooling, interpolation, softmax, dropout and the H1 loss. The conformance cases hold more values.
 */
#include <math.h>

#include "support/harness.h"

static void windows_cross_borders_and_empty_shards(void **state) {
    shg_ctx *ctx = *state;
    shg_tensor x =
        tensor_of(ctx, SHG_DIMS(6), split_as(ctx, 0, SHG_DIMS(3, 0, 3)), VALUES(1, 2, 3, 4, 5, 6));
    const shg_pool_opts *strided =
        SHG_OPTS(shg_pool_opts, .stride = SHG_DIMS(2), .padding = SHG_DIMS(1));
    assert_values(shg_avg_pool(x, SHG_DIMS(3), strided), 1, 3, 5);
    assert_values(shg_avg_pool(x, SHG_DIMS(2), NULL), 1.5, 3.5, 5.5);
    assert_values(shg_avg_pool(x, SHG_DIMS(6), NULL), 3.5);
    assert_values(shg_max_pool(shg_neg(x), SHG_DIMS(3), strided), -1, -2, -4);
    assert_values(shg_interpolate(x, SHG_DIMS(4), SHG_NEAREST), 1, 2, 4, 5);
    assert_values(shg_interpolate(x, SHG_DIMS(3), SHG_LINEAR_CORNERS), 1, 3.5, 6);
    assert_values(shg_interpolate(x, SHG_DIMS(1), SHG_LINEAR_CORNERS), 1);
    assert_values(shg_interpolate(x, SHG_DIMS(1), SHG_LINEAR), 3.5);
    assert_values(shg_interpolate(x, SHG_DIMS(6), SHG_LINEAR), 1, 2, 3, 4, 5, 6);
    shg_tensor one =
        shg_require_grad(tensor_of(ctx, SHG_DIMS(1), split_as(ctx, 0, SHG_DIMS(0, 1)), VALUES(7)));
    for (shg_interpolation mode = SHG_NEAREST; mode <= SHG_LINEAR_CORNERS; mode++) {
        assert_values(shg_interpolate(one, SHG_DIMS(3), mode), 7, 7, 7);
        assert_values(shg_grad(shg_interpolate(one, SHG_DIMS(3), mode), one), 3);
    }
}

static void a_maximum_takes_nan_and_the_first_of_a_tie(void **state) {
    shg_ctx *ctx = *state;
    shg_tensor x = shg_require_grad(tensor_of(ctx, SHG_DIMS(2, 6), shg_split(ctx, SHG_DIMS(1, 0)),
                                              VALUES(0, 5, 1, 9, -INFINITY, -INFINITY, //
                                                     5, 5, NAN, 2, -INFINITY, -INFINITY)));
    shg_tensor y = shg_max_pool(x, SHG_DIMS(2, 2), NULL);
    assert_values(y, 5, NAN, -INFINITY);
    assert_values(shg_grad(y, x), 0, 1, 0, 0, 1, 0, 0, 0, 1, 0, 0, 0);
}

enum { AVERAGE, MAXIMUM, NEAREST, LINEAR, CORNERS, SOFTMAX, DROPOUT, H1, PERIODIC_H1, LAYERS };

static shg_tensor layer(shg_tensor x, int kind) {
    const shg_pool_opts *pool =
        SHG_OPTS(shg_pool_opts, .stride = SHG_DIMS(2, 1), .padding = SHG_DIMS(1, 1));
    shg_dims sizes = SHG_DIMS(shg_size(x, 2) * 2 + 1, shg_size(x, 3) / 2 + 1);
    switch (kind) {
    case AVERAGE: return shg_avg_pool(x, SHG_DIMS(3, 2), pool);
    case MAXIMUM: return shg_max_pool(x, SHG_DIMS(3, 2), pool);
    case NEAREST: return shg_interpolate(x, sizes, SHG_NEAREST);
    case LINEAR: return shg_interpolate(x, sizes, SHG_LINEAR);
    case CORNERS: return shg_interpolate(x, sizes, SHG_LINEAR_CORNERS);
    case SOFTMAX: return shg_softmax(x, 2);
    case DROPOUT: return shg_dropout(x, 0.3, 11);
    case H1: return shg_relative_h1(x, shg_cos(x), NULL);
    default: return shg_relative_h1(x, shg_cos(x), SHG_OPTS(shg_h1_opts, .periodic = {1, 1}));
    }
}

static shg_tensor squared_layer(const shg_tensor *inputs, void *kind) {
    return shg_square(layer(inputs[0], *(int *)kind));
}

static void each_has_second_derivatives(void **state) {
    shg_ctx *ctx = *state;
    shg_tensor x =
        shg_normal(ctx, SHG_F64, SHG_DIMS(2, 2, 5, 4), shg_split(ctx, SHG_DIMS(2, 3)), 1);
    for (int kind = 0; kind < LAYERS; kind++) {
        shg_gradcheck(squared_layer, &x, 1, &kind,
                      SHG_OPTS(shg_gradcheck_opts, .quick = 1, .second_order = 1));
        assert_ok(ctx);
    }
}

static void an_empty_batch_passes_through(void **state) {
    shg_ctx *ctx = *state;
    shg_tensor x = shg_require_grad(
        shg_zeros(ctx, SHG_F32, SHG_DIMS(0, 2, 5, 4), shg_split(ctx, SHG_DIMS(2))));
    for (int kind = 0; kind < H1; kind++) assert_close(shg_grad(layer(x, kind), x), x, 0);
}

/* Large enough for threads and for several runs of lanes. */
static void splits_orders_and_threads_change_nothing(void **state) {
    (void)state;
    shg_ctx *ctx = open_test_context(MPI_COMM_WORLD, SHG_OPTS(shg_ctx_opts, .threads = 3));
    shg_tensor stored = shg_normal(ctx, SHG_F64, SHG_DIMS(2, 37, 139, 5), NULL, 1);
    shg_tensor channels_last = shg_permute(stored, SHG_DIMS(0, 3, 1, 2));
    shg_tensor dense = shg_require_grad(shg_zeros(ctx, SHG_F64, shg_shape(channels_last), NULL));
    shg_copy(dense, channels_last);
    for (int kind = 0; kind < LAYERS; kind++) {
        shg_step_begin(ctx);
        shg_tensor want = layer(dense, kind), cotangent = shg_sin(shg_detach(want));
        const shg_layout *layout = shg_split(ctx, SHG_DIMS(1 + kind % 2));
        shg_tensor x =
            shg_require_grad(shg_permute(shg_redistribute(stored, layout), SHG_DIMS(0, 3, 1, 2)));
        shg_tensor got = layer(x, kind);
        assert_close(got, want, 1e-13);
        assert_close(pull_back(got, x, cotangent), pull_back(want, dense, cotangent), 1e-13);
        assert_int_equal(shg_step_end(ctx), SHG_OK);
    }
    shg_close(ctx);
}

/* A copy that is channels-last, or planar. Flattening stores it in the order of its axes. */
static shg_tensor in_order(shg_tensor x, bool channels_last) {
    if (channels_last) x = shg_permute(x, SHG_DIMS(0, 2, 3, 4, 1));
    x = shg_reshape(shg_reshape(x, SHG_DIMS(-1)), shg_shape(x));
    return channels_last ? shg_permute(x, SHG_DIMS(0, 4, 1, 2, 3)) : x;
}

/* Values are drawn from few, so that ties abound. The windows tile, overlap, or leave gaps. */
static void a_maximum_on_several_axes_equals_one_on_each(void **state) {
    shg_ctx *ctx = *state;
    const int64_t cases[][3] = {{2, 2, 0}, {3, 2, 1}, {2, 3, 1}}; /* window, stride, padding */
    for (int i = 0; i < 6; i++) {
        const int64_t *c = cases[i / 2];
        shg_tensor draws = shg_uniform(ctx, SHG_F32, SHG_DIMS(2, 5, 7, 9, i == 1 ? 3 : 37),
                                       shg_split(ctx, SHG_DIMS(2)), i);
        shg_tensor x = shg_cast(shg_cast(shg_mul_scalar(draws, 4), SHG_I64), SHG_F32);
        x = shg_require_grad(i % 2 ? shg_permute(x, SHG_DIMS(0, 4, 1, 2, 3)) : x);
        shg_tensor y = shg_max_pool(x, SHG_DIMS(c[0], c[0], c[0]),
                                    SHG_OPTS(shg_pool_opts, .stride = SHG_DIMS(c[1]),
                                             .padding = SHG_DIMS(c[2]))),
                   want = in_order(x, i % 2 == 0);
        for (int axes = 1; axes <= 3; axes++)
            want = shg_max_pool(
                want, (shg_dims){axes, {c[0], 1, 1}},
                SHG_OPTS(shg_pool_opts, .stride = {axes, {c[1], 1, 1}}, .padding = {axes, {c[2]}}));
        assert_close(y, want, 0);
        shg_tensor g = shg_normal(ctx, SHG_F32, shg_shape(y), NULL, 9);
        assert_close(pull_back(y, x, g), pull_back(want, x, g), 1e-6);
    }
}

static void only_halos_and_lines_are_sent(void **state) {
    enum { ROWS = 64, WIDTH = 256, ROW_BYTES = WIDTH * sizeof(float), SHARE = ROWS * ROW_BYTES };
    shg_ctx *ctx = *state;
    int64_t ranks = shg_ranks(ctx), borders = ranks - 1, rows = ranks * ROWS;
    shg_tensor x =
        shg_normal(ctx, SHG_F32, SHG_DIMS(1, 1, rows, WIDTH), shg_split(ctx, SHG_DIMS(2)), 1);
    const shg_pool_opts *same =
        SHG_OPTS(shg_pool_opts, .stride = SHG_DIMS(1), .padding = SHG_DIMS(1));
    int64_t before = shg_count(ctx, SHG_BYTES_LIVE);
    sent_by_all(ctx);
    shg_release(shg_max_pool(x, SHG_DIMS(3, 3), same));
    assert_true(shg_count(ctx, SHG_BYTES_PEAK) - before < 3.25 * SHARE);
    assert_int_equal(sent_by_all(ctx), 2 * borders * ROW_BYTES);
    shg_avg_pool(x, SHG_DIMS(2, 2), NULL);
    shg_interpolate(x, SHG_DIMS(2 * rows, WIDTH), SHG_NEAREST);
    shg_dropout(x, 0.5, 1);
    shg_softmax(x, 3);
    assert_int_equal(sent_by_all(ctx), 0);
    shg_interpolate(x, SHG_DIMS(2 * rows, WIDTH), SHG_LINEAR);
    assert_int_equal(sent_by_all(ctx), 2 * borders * ROW_BYTES);
    shg_softmax(x, 2);
    assert_true(sent_by_all(ctx) <= 2 * ranks * borders * ROW_BYTES);
}

static void softmax_does_not_overflow(void **state) {
    shg_ctx *ctx = *state;
    const shg_layout *split = split_as(ctx, 0, SHG_DIMS(1, 0, 2));
    assert_values(shg_softmax(tensor_of(ctx, SHG_DIMS(3), split, VALUES(-INFINITY, 1e4, 1e4)), 0),
                  0, 0.5, 0.5);
    assert_int_equal(shg_size(shg_softmax(shg_zeros(ctx, SHG_F32, SHG_DIMS(2, 0), NULL), 1), 0), 2);
}

static void dropout_keeps_the_mean_and_rests_in_evaluation(void **state) {
    shg_ctx *ctx = *state;
    shg_tensor x = shg_require_grad(
        shg_full(ctx, SHG_F64, SHG_DIMS(200, 200), shg_split(ctx, SHG_DIMS(1)), 1));
    shg_tensor y = shg_dropout(x, 0.2, 7);
    assert_true(fabs(shg_item(shg_mean(y)) - 1) < 0.01);
    assert_values(shg_max(y), 1.25);
    assert_close(shg_grad(y, x), y, 0);
    assert_close(shg_dropout(shg_cast(x, SHG_F32), 0.2, 7), y, 0);
    assert_true(shg_item(shg_mse(shg_dropout(x, 0.2, 8), y)) > 0.4);
    assert_values(shg_max(shg_dropout(shg_full_like(x, INFINITY), 1, 7)), 0);
    shg_eval_begin(ctx);
    assert_close(shg_dropout(x, 0.2, 7), x, 0);
    shg_eval_end(ctx);
    assert_close(shg_dropout(x, 0.2, 7), y, 0);
}

static void h1_weighs_in_the_differences(void **state) {
    shg_ctx *ctx = *state;
    const shg_layout *split = split_as(ctx, 2, SHG_DIMS(1, 0, 3));
    shg_tensor y = shg_full(ctx, SHG_F64, SHG_DIMS(1, 1, 4), split, 2);
    shg_tensor x = shg_add(y, tensor_of(ctx, SHG_DIMS(1, 1, 4), split, VALUES(0, 1, 4, 9)));
    /* The error's differences are 1, 2, 4, 5; or -4, 2, 4, -2 around a ring. */
    assert_values(shg_relative_h1(x, y, SHG_OPTS(shg_h1_opts, .spacing = {1})), sqrt(98 + 46) / 4);
    assert_values(shg_relative_h1(x, y, NULL), sqrt(98 + 16 * 46) / 4);
    assert_values(shg_relative_h1(x, y, SHG_OPTS(shg_h1_opts, .spacing = {1}, .periodic = {1})),
                  sqrt(98 + 40) / 4);
    x = shg_require_grad(shg_detach(y));
    assert_values(shg_grad(shg_relative_h1(x, y, NULL), x), 0, 0, 0, 0);
}

static void bad_arguments_are_named(void **state) {
    shg_ctx *ctx = *state;
    shg_tensor x = shg_zeros(ctx, SHG_F32, SHG_DIMS(2, 3, 4), shg_split(ctx, SHG_DIMS(2)));
    shg_avg_pool(x, SHG_DIMS(5), NULL);
    assert_fails(ctx, "avg_pool: a window of 5 does not fit axis 2, of size 4");
    shg_max_pool(x, SHG_DIMS(2), SHG_OPTS(shg_pool_opts, .padding = SHG_DIMS(2)));
    assert_fails(ctx, "half the window");
    shg_max_pool(x, SHG_DIMS(0), NULL);
    assert_fails(ctx, "must be positive");
    shg_max_pool(x, SHG_DIMS(2, 2, 2), SHG_OPTS(shg_pool_opts, .stride = SHG_DIMS(1, 1)));
    assert_fails(ctx, "the stride has 2");
    shg_max_pool(x, SHG_DIMS(1, 1, 1, 1), NULL);
    assert_fails(ctx, "needs at least 4 axes");
    shg_interpolate(x, SHG_DIMS(0), SHG_LINEAR);
    assert_fails(ctx, "cannot go from size 4 to 0");
    shg_interpolate(x, SHG_NO_DIMS, SHG_LINEAR);
    assert_fails(ctx, "give one for each axis");
    shg_softmax(shg_cast(x, SHG_C64), 0);
    assert_fails(ctx, "softmax: the tensor is complex64, but must be real");
    shg_softmax(x, 3);
    assert_fails(ctx, "softmax: ");
    shg_dropout(x, NAN, 0);
    assert_fails(ctx, "from 0 to 1");
    shg_relative_h1(x, shg_transpose(x, 1, 2), NULL);
    assert_fails(ctx, "(2, 3, 4) and (2, 4, 3) must be equal");
    shg_eval_end(ctx);
    assert_fails(ctx, "no shg_eval_begin()");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CTX_TEST(windows_cross_borders_and_empty_shards),
        MESH_TEST(a_maximum_takes_nan_and_the_first_of_a_tie),
        MESH_TEST(each_has_second_derivatives),
        cmocka_unit_test(splits_orders_and_threads_change_nothing),
        CTX_TEST(a_maximum_on_several_axes_equals_one_on_each),
        CTX_TEST(only_halos_and_lines_are_sent),
        CTX_TEST(an_empty_batch_passes_through),
        CTX_TEST(softmax_does_not_overflow),
        CTX_TEST(dropout_keeps_the_mean_and_rests_in_evaluation),
        CTX_TEST(h1_weighs_in_the_differences),
        CTX_TEST(bad_arguments_are_named),
    };
    return RUN_MPI_TESTS(tests);
}
