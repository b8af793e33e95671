/* Group, layer and batch norm, and running statistics. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "support/harness.h"

static void statistics_weigh_shards_by_size(void **state) {
    shg_ctx *ctx = *state;
    const shg_norm_opts *tiny = SHG_OPTS(shg_norm_opts, .eps = 1e-30);
    double low = -1 / sqrt(3), high = sqrt(3);
    for (int dim = 1; dim <= 2; dim++) {
        shg_tensor x = tensor_of(ctx, dim == 1 ? SHG_DIMS(1, 4, 1) : SHG_DIMS(1, 1, 4),
                                 split_as(ctx, dim, SHG_DIMS(3, 1)), VALUES(0, 0, 0, 4));
        assert_values(shg_group_norm(x, 1, SHG_NONE, SHG_NONE, tiny), low, low, low, high);
        assert_values(shg_layer_norm(x, 2, SHG_NONE, SHG_NONE, tiny), low, low, low, high);
    }
}

static shg_batch_norm_opts fresh_statistics(shg_params *params, int64_t channels) {
    shg_tensor zeros = shg_zeros(shg_params_ctx(params), SHG_F32, SHG_DIMS(channels), NULL);
    return *SHG_OPTS(shg_batch_norm_opts, .running_mean = shg_buffer_from(params, "mean", zeros),
                     .running_var = shg_buffer_from(params, "var", shg_full_like(zeros, 1)));
}

static void a_large_mean_does_not_spoil_the_variance(void **state) {
    shg_ctx *ctx = *state;
    shg_tensor x = tensor_of(ctx, SHG_DIMS(4, 1), split_as(ctx, 0, SHG_DIMS(3, 1)),
                             VALUES(10000, 10001, 10002, 10003));
    shg_batch_norm_opts opts = fresh_statistics(shg_params_new(ctx), 1);
    opts.momentum = 1;
    double unit = 0.5 / sqrt(1.25 + 1e-5);
    assert_values(shg_batch_norm(shg_cast(x, SHG_F32), SHG_NONE, SHG_NONE, &opts), -3 * unit, -unit,
                  unit, 3 * unit);
    assert_values(opts.running_var, 1.25 * 4 / 3);
    assert_values(shg_layer_norm(shg_add_scalar(x, 1e12), 2, SHG_NONE, SHG_NONE, NULL), -3 * unit,
                  -unit, unit, 3 * unit);
}

static void normed(const shg_tensor *inputs, shg_tensor *outputs, void *opts) {
    outputs[0] = shg_tanh(shg_batch_norm(inputs[0], SHG_NONE, SHG_NONE, opts));
}

static void running_statistics_move_once_a_step(void **state) {
    shg_ctx *ctx = *state;
    shg_batch_norm_opts opts = fresh_statistics(shg_params_new(ctx), 2);
    shg_tensor x = shg_require_grad(tensor_of(ctx, SHG_DIMS(3, 2), shg_split(ctx, SHG_DIMS(0, 1)),
                                              VALUES(1, 10, 2, 20, 3, 30)));
    shg_tensor y;
    shg_step_begin(ctx);
    shg_recompute(normed, &x, 1, &y, 1, &opts, sizeof opts);
    shg_backward(shg_sum(y));
    assert_int_equal(shg_step_end(ctx), SHG_OK);
    assert_values(opts.running_mean, 0.2, 2);
    assert_values(opts.running_var, 1, 10.9);

    shg_eval_begin(ctx);
    shg_tensor last = shg_select(shg_batch_norm(x, SHG_NONE, SHG_NONE, &opts), 0, 2);
    shg_eval_end(ctx);
    assert_values(shg_cast(last, SHG_F32), 2.8 / sqrt(1 + 1e-5), 28 / sqrt(10.9 + 1e-5));
    assert_values(opts.running_mean, 0.2, 2);
}

static void running_statistics_are_saved_with_the_parameters(void **state) {
    shg_ctx *ctx = *state;
    char path[] = "norm-XXXXXX";
    if (shg_rank(ctx) == 0) close(mkstemp(path));
    MPI_Bcast(path, sizeof path, MPI_CHAR, 0, MPI_COMM_WORLD);
    shg_params *trained = shg_params_new(ctx), *loaded = shg_params_new(ctx);
    shg_batch_norm_opts opts = fresh_statistics(trained, 1), restored = fresh_statistics(loaded, 1);
    shg_batch_norm(tensor_of(ctx, SHG_DIMS(2, 1), shg_split(ctx, SHG_DIMS(0)), VALUES(1, 5)),
                   SHG_NONE, SHG_NONE, &opts);
    shg_params_save(trained, path);
    shg_params_load(loaded, path, NULL);
    assert_values(restored.running_mean, 0.3);
    assert_values(restored.running_var, 1.7);
    if (shg_rank(ctx) == 0) remove(path);
}

enum { GROUP, LAYER, BATCH, EVALUATED, NORMS };

/* The inputs are x (batch, 6, rows, columns), a weight and a bias. */
static shg_tensor norm(const shg_tensor *in, void *user) {
    int kind = *(int *)user;
    if (kind == GROUP) return shg_group_norm(in[0], 2, in[1], in[2], NULL);
    if (kind == LAYER) return shg_layer_norm(in[0], 1, in[1], in[2], NULL);
    if (kind == BATCH) return shg_batch_norm(in[0], in[1], in[2], NULL);
    shg_ctx *ctx = shg_ctx_of(in[0]);
    shg_eval_begin(ctx);
    shg_tensor y =
        shg_batch_norm(in[0], in[1], in[2],
                       SHG_OPTS(shg_batch_norm_opts, .running_mean = shg_full_like(in[1], 0.5),
                                .running_var = shg_full_like(in[1], 4 - 1e-5)));
    shg_eval_end(ctx);
    return y;
}

static shg_tensor plain_norm(const shg_tensor *in, int kind) {
    shg_dims shape = shg_shape(in[0]);
    shg_tensor x = kind == GROUP ? shg_reshape(in[0], SHG_DIMS(shape.at[0], 2, 1, -1)) : in[0];
    shg_dims over = kind == BATCH ? SHG_DIMS(0, 2, 3) : SHG_DIMS(3);
    shg_tensor centred = shg_sub(x, shg_mean_over(x, over, true));
    shg_tensor variance = shg_mean_over(shg_square(centred), over, true);
    shg_tensor z = shg_reshape(shg_div(centred, shg_sqrt(shg_add_scalar(variance, 1e-5))), shape);
    if (kind == EVALUATED) z = shg_mul_scalar(shg_add_scalar(x, -0.5), 0.5);
    shg_dims lined_up = kind == LAYER ? SHG_DIMS(-1) : SHG_DIMS(-1, 1, 1);
    return shg_add(shg_mul(z, shg_reshape(in[1], lined_up)), shg_reshape(in[2], lined_up));
}

static void draw_inputs(shg_tensor x, int kind, shg_tensor *inputs) {
    inputs[0] = shg_require_grad(x);
    shg_dims size = SHG_DIMS(shg_size(x, kind == LAYER ? 3 : 1));
    for (int i = 1; i < 3; i++)
        inputs[i] = shg_require_grad(shg_normal(shg_ctx_of(x), SHG_F64, size, NULL, i));
}

static void compare_with_plain_ops(shg_tensor x, int kind) {
    shg_tensor in[3], got[3], want[3];
    draw_inputs(x, kind, in);
    shg_tensor y = norm(in, &kind), plain = plain_norm(in, kind);
    assert_close(y, plain, 1e-12);
    const shg_grads_opts *opts = SHG_OPTS(shg_grads_opts, .cotangent = shg_sin(shg_detach(y)));
    shg_grads(y, in, 3, got, opts);
    shg_grads(plain, in, 3, want, opts);
    for (int i = 0; i < 3; i++) assert_close(got[i], want[i], 1e-11);

    shg_tensor narrow[3];
    for (int i = 0; i < 3; i++) narrow[i] = shg_cast(in[i], SHG_F32);
    y = norm(narrow, &kind);
    assert_close(y, plain, 1e-6);
    shg_grads(y, narrow, 3, got, opts);
    for (int i = 0; i < 3; i++) assert_close(got[i], want[i], 1e-5);
}

/* Large enough for threads, with rows longer and shorter than a kernel's run, in both orders. */
static void fused_kernels_equal_plain_ops(void **state) {
    (void)state;
    shg_ctx *ctx = open_test_context(MPI_COMM_WORLD, SHG_OPTS(shg_ctx_opts, .threads = 3));
    for (int kind = 0; kind < NORMS; kind++) {
        shg_step_begin(ctx);
        const shg_layout *layout = shg_split(ctx, SHG_DIMS(1 + kind % 3));
        compare_with_plain_ops(shg_normal(ctx, SHG_F64, SHG_DIMS(2, 6, 5, 601), layout, 3), kind);
        shg_tensor stored = shg_normal(ctx, SHG_F64, SHG_DIMS(1, 83, 71, 6), layout, 4);
        compare_with_plain_ops(shg_permute(stored, SHG_DIMS(0, 3, 1, 2)), kind);
        assert_int_equal(shg_step_end(ctx), SHG_OK);
    }
    shg_close(ctx);
}

static void each_has_second_derivatives(void **state) {
    shg_ctx *ctx = *state;
    for (int kind = 0; kind < NORMS; kind++) {
        shg_tensor in[3];
        draw_inputs(
            shg_normal(ctx, SHG_F64, SHG_DIMS(2, 6, 2, 3), shg_split(ctx, SHG_DIMS(3, 1)), 3), kind,
            in);
        shg_gradcheck(norm, in, 3, &kind,
                      SHG_OPTS(shg_gradcheck_opts, .quick = 1, .second_order = 1));
        assert_ok(ctx);
    }
}

static void layer_norm_takes_any_axes(void **state) {
    shg_ctx *ctx = *state;
    const shg_layout *layout = shg_split(ctx, SHG_DIMS(1, 2));
    shg_tensor in[] = {shg_normal(ctx, SHG_F64, SHG_DIMS(2, 5, 4, 3), layout, 1),
                       shg_normal(ctx, SHG_F64, SHG_DIMS(3, 5), NULL, 2),
                       shg_normal(ctx, SHG_F64, SHG_DIMS(3, 5), NULL, 3)};
    for (int i = 0; i < 3; i++) in[i] = shg_require_grad(in[i]);
    shg_tensor y = shg_layer_norm_over(in[0], SHG_DIMS(-1, 1), in[1], in[2], NULL), got[3], want[3];
    shg_tensor moved = shg_permute(in[0], SHG_DIMS(0, 2, 3, 1));
    shg_tensor plain =
        shg_permute(shg_layer_norm(moved, 2, in[1], in[2], NULL), SHG_DIMS(0, 3, 1, 2));
    assert_close(y, plain, 1e-12);
    const shg_grads_opts *opts = SHG_OPTS(shg_grads_opts, .cotangent = shg_sin(shg_detach(y)));
    shg_grads(y, in, 3, got, opts);
    shg_grads(plain, in, 3, want, opts);
    for (int i = 0; i < 3; i++) assert_close(got[i], want[i], 1e-11);

    shg_layer_norm_over(in[0], SHG_DIMS(1, 3), in[1], SHG_NONE, NULL);
    assert_fails(ctx, "needs (5, 3)");
    shg_layer_norm_over(in[0], SHG_DIMS(1, -3), SHG_NONE, SHG_NONE, NULL);
    assert_fails(ctx, "axis 1 is named twice");
    shg_layer_norm_over(in[0], SHG_NO_DIMS, SHG_NONE, SHG_NONE, NULL);
    assert_fails(ctx, "at least one axis");
}

static void an_empty_batch_gives_zero_gradients(void **state) {
    shg_ctx *ctx = *state;
    for (int kind = 0; kind < NORMS; kind++) {
        shg_tensor in[3], grads[3];
        draw_inputs(shg_zeros(ctx, SHG_F64, SHG_DIMS(0, 6, 2, 3), shg_split(ctx, SHG_DIMS(1))),
                    kind, in);
        shg_grads(norm(in, &kind), in, 3, grads, NULL);
        for (int i = 0; i < 3; i++) assert_close(grads[i], shg_full_like(in[i], 0), 0);
    }
}

static void only_statistics_are_sent(void **state) {
    enum {
        BATCH_SIZE = 2,
        CHANNELS = 6,
        POINTS = 4096,
        SHARE = BATCH_SIZE * CHANNELS * POINTS * 4
    };
    shg_ctx *ctx = *state;
    shg_dims shape = SHG_DIMS(BATCH_SIZE, CHANNELS, shg_ranks(ctx) * POINTS);
    shg_tensor x =
        shg_require_grad(shg_normal(ctx, SHG_F32, shape, shg_split(ctx, SHG_DIMS(2)), 1));
    int64_t before = shg_count(ctx, SHG_BYTES_LIVE), two_sums = 2 * 2 * BATCH_SIZE * CHANNELS * 8;
    shg_reset_counters(ctx);
    shg_tensor y = shg_group_norm(x, 2, SHG_NONE, SHG_NONE, NULL), grad;
    assert_true(shg_count(ctx, SHG_BYTES_SENT) <= two_sums);
    assert_true(shg_count(ctx, SHG_BYTES_PEAK) - before < 1.1 * SHARE);
    shg_grads(y, &x, 1, &grad, SHG_OPTS(shg_grads_opts, .cotangent = shg_detach(y)));
    assert_true(shg_count(ctx, SHG_BYTES_SENT) <= 2 * two_sums);
    assert_true(shg_count(ctx, SHG_BYTES_PEAK) - before < 2.2 * SHARE);
}

static void bad_arguments_are_named(void **state) {
    shg_ctx *ctx = *state;
    shg_tensor x = shg_zeros(ctx, SHG_F32, SHG_DIMS(2, 6, 4), shg_split(ctx, SHG_DIMS(2)));
    shg_tensor five = shg_zeros(ctx, SHG_F32, SHG_DIMS(5), NULL);
    shg_group_norm(x, 4, SHG_NONE, SHG_NONE, NULL);
    assert_fails(ctx, "group_norm: 4 groups do not divide 6 channels");
    shg_group_norm(x, 2, five, SHG_NONE, NULL);
    assert_fails(ctx, "the weight has shape (5");
    shg_group_norm(five, 1, SHG_NONE, SHG_NONE, NULL);
    assert_fails(ctx, "needs at least 2 axes");
    shg_layer_norm(x, 2, SHG_NONE, five, NULL);
    assert_fails(ctx, "needs (6, 4)");
    shg_layer_norm(x, 1, SHG_NONE, SHG_NONE, SHG_OPTS(shg_norm_opts, .eps = -1));
    assert_fails(ctx, "eps is -1");
    shg_batch_norm(x, SHG_NONE, SHG_NONE, SHG_OPTS(shg_batch_norm_opts, .running_mean = five));
    assert_fails(ctx, "both running statistics");
    shg_batch_norm_opts opts = fresh_statistics(shg_params_new(ctx), 5);
    shg_batch_norm(x, SHG_NONE, SHG_NONE, &opts);
    assert_fails(ctx, "the running mean has shape (5");
    shg_batch_norm(shg_unsqueeze(five, 0), SHG_NONE, SHG_NONE, &opts);
    assert_fails(ctx, "needs two values a channel");
    assert_values(opts.running_var, 1, 1, 1, 1, 1);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CTX_TEST(statistics_weigh_shards_by_size),
        CTX_TEST(a_large_mean_does_not_spoil_the_variance),
        MESH_TEST(running_statistics_move_once_a_step),
        CTX_TEST(running_statistics_are_saved_with_the_parameters),
        cmocka_unit_test(fused_kernels_equal_plain_ops),
        MESH_TEST(each_has_second_derivatives),
        MESH_TEST(layer_norm_takes_any_axes),
        CTX_TEST(an_empty_batch_gives_zero_gradients),
        CTX_TEST(only_statistics_are_sent),
        CTX_TEST(bad_arguments_are_named),
    };
    return RUN_MPI_TESTS(tests);
}
