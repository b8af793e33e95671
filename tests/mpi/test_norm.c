/* Group, layer and batch norm, and running statistics. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "support/harness.h"
#include "tensor/context.h"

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

static void the_recorded_gradient_of_huge_values_is_the_plain_one(void **state) {
    shg_ctx *ctx = *state;
    for (int kind = 0; kind < EVALUATED; kind++) {
        shg_tensor x =
            shg_normal(ctx, SHG_F64, SHG_DIMS(2, 6, 5, 19), shg_split(ctx, SHG_DIMS(2)), 3);
        shg_tensor in[3], narrow[3], want, plain, recorded;
        draw_inputs(shg_mul_scalar(x, 1e20), kind, in);
        for (int i = 0; i < 3; i++)
            narrow[i] = shg_require_grad(shg_detach(shg_cast(in[i], SHG_F32)));
        shg_grads_opts opts = *SHG_OPTS(shg_grads_opts, .cotangent = shg_sin(x));
        shg_grads(plain_norm(in, kind), in, 1, &want, &opts);
        shg_grads(norm(narrow, &kind), narrow, 1, &plain, &opts);
        opts.record = 1;
        shg_grads(norm(narrow, &kind), narrow, 1, &recorded, &opts);
        assert_close(shg_mul_scalar(plain, 1e20), shg_mul_scalar(want, 1e20), 1e-5);
        assert_close(shg_mul_scalar(recorded, 1e20), shg_mul_scalar(want, 1e20), 1e-5);
    }
}

/* The values vary by a few units in their last place, or not at all. */
static void a_float32_line_keeps_its_digits(void **state) {
    shg_ctx *ctx = *state;
    shg_tensor noise =
        shg_normal(ctx, SHG_F32, SHG_DIMS(37, 4, 1, 301), shg_split(ctx, SHG_DIMS(0)), 1);
    shg_tensor ones = shg_full(ctx, SHG_F64, SHG_DIMS(301), NULL, 1),
               zeros = shg_full_like(ones, 0);
    const double means[] = {1e4, 1e7, 1e10};
    for (int i = 0; i < 3; i++) {
        shg_tensor x = shg_add_scalar(noise, means[i]), in[] = {shg_cast(x, SHG_F64), ones, zeros};
        assert_close(shg_layer_norm(x, 1, SHG_NONE, SHG_NONE, NULL), plain_norm(in, LAYER), 1e-5);
    }
}

static shg_tensor along_axis(const shg_tensor *in, int dim, bool softmax, bool plain) {
    shg_dims over = SHG_DIMS(dim), lined_up = {3 - dim, {-1, 1, 1}};
    if (!plain)
        return softmax ? shg_softmax(in[0], dim)
                       : shg_layer_norm_over(in[0], over, in[1], in[2], NULL);
    if (softmax) return shg_div(shg_exp(in[0]), shg_sum_over(shg_exp(in[0]), over, true));
    shg_tensor centred = shg_sub(in[0], shg_mean_over(in[0], over, true));
    shg_tensor variance = shg_mean_over(shg_square(centred), over, true);
    shg_tensor z = shg_div(centred, shg_sqrt(shg_add_scalar(variance, 1e-5)));
    return shg_add(shg_mul(z, shg_reshape(in[1], lined_up)), shg_reshape(in[2], lined_up));
}

/* Lines that are dense or strided, short or long, with a gradient in another order in memory. */
static void layer_norm_and_softmax_take_any_whole_axis(void **state) {
    (void)state;
    shg_ctx *ctx = open_test_context(MPI_COMM_WORLD, SHG_OPTS(shg_ctx_opts, .threads = 3));
    const shg_dims shapes[] = {SHG_DIMS(5, 24, 150), SHG_DIMS(5, 4, 1100), SHG_DIMS(40, 19, 7)};
    for (int trial = 0; trial < 18; trial++) {
        shg_step_begin(ctx);
        int dim = trial % 3, inputs = trial < 9 ? 3 : 1;
        shg_dims shape = shapes[trial / 3 % 3];
        const shg_layout *layout = shg_split(ctx, SHG_DIMS((dim + 1) % 3));
        shg_tensor in[3], narrow[3], got[3], want[3];
        for (int i = 0; i < 3; i++) {
            in[i] = shg_require_grad(shg_normal(ctx, SHG_F64, i ? SHG_DIMS(shape.at[dim]) : shape,
                                                i ? NULL : layout, i));
            narrow[i] = trial % 2 ? shg_cast(in[i], SHG_F32) : in[i];
        }
        shg_tensor y = along_axis(narrow, dim, inputs == 1, false);
        shg_tensor plain = along_axis(in, dim, inputs == 1, true);
        double tolerance = trial % 2 ? 1e-5 : 1e-11;
        assert_close(y, plain, tolerance);
        shg_tensor g =
            shg_normal(ctx, SHG_F64, SHG_DIMS(shape.at[0], shape.at[2], shape.at[1]), NULL, 7);
        const shg_grads_opts *opts = SHG_OPTS(shg_grads_opts, .cotangent = shg_transpose(g, 1, 2));
        shg_grads(y, narrow, inputs, got, opts);
        shg_grads(plain, in, inputs, want, opts);
        for (int i = 0; i < inputs; i++) assert_close(got[i], want[i], tolerance);
        assert_int_equal(shg_step_end(ctx), SHG_OK);
    }
    shg_close(ctx);
}

static void parameters_gradients_share_one_all_reduce(void **state) {
    shg_ctx *ctx = *state;
    shg_tensor y = shg_normal(ctx, SHG_F32, SHG_DIMS(8, 6, 2, 6), shg_split(ctx, SHG_DIMS(0)), 1);
    shg_tensor parameters[8], grads[8];
    for (int i = 0; i < 8; i++)
        parameters[i] = shg_require_grad(shg_normal(ctx, SHG_F32, SHG_DIMS(6), NULL, i));
    for (int i = 0; i < 8; i += 2) {
        int kind = i % 4 ? GROUP : LAYER;
        y = norm((shg_tensor[]){y, parameters[i], parameters[i + 1]}, &kind);
    }
    shg_reset_counters(ctx);
    shg_grads(y, parameters, 8, grads, SHG_OPTS(shg_grads_opts, .cotangent = shg_detach(y)));
    assert_ok(ctx);
    assert_int_equal(ctx->world.traffic.collectives, shg_ranks(ctx) > 1);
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

/* The scale is 316 here, and the gradient's terms must cancel before it. */
static void a_lone_element_has_no_gradient(void **state) {
    shg_ctx *ctx = *state;
    shg_tensor x = shg_require_grad(shg_full(ctx, SHG_F32, SHG_DIMS(1, 1, 1), NULL, 2));
    shg_tensor weight = shg_full(ctx, SHG_F32, SHG_DIMS(1), NULL, 7);
    shg_tensor y = shg_group_norm(x, 1, weight, SHG_NONE, NULL);
    assert_values(pull_back(y, x, shg_full_like(y, 5)), 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CTX_TEST(a_lone_element_has_no_gradient),
        CTX_TEST(statistics_weigh_shards_by_size),
        CTX_TEST(a_large_mean_does_not_spoil_the_variance),
        MESH_TEST(running_statistics_move_once_a_step),
        CTX_TEST(running_statistics_are_saved_with_the_parameters),
        cmocka_unit_test(fused_kernels_equal_plain_ops),
        MESH_TEST(each_has_second_derivatives),
        MESH_TEST(layer_norm_takes_any_axes),
        CTX_TEST(the_recorded_gradient_of_huge_values_is_the_plain_one),
        CTX_TEST(a_float32_line_keeps_its_digits),
        cmocka_unit_test(layer_norm_and_softmax_take_any_whole_axis),
        CTX_TEST(parameters_gradients_share_one_all_reduce),
        CTX_TEST(an_empty_batch_gives_zero_gradients),
        CTX_TEST(only_statistics_are_sent),
        CTX_TEST(bad_arguments_are_named),
    };
    return RUN_MPI_TESTS(tests);
}
