/* Misuse gets one message, on every rank, and the next step works. */
#include <math.h>
#include <string.h>

#include "support/harness.h"

static shg_tensor ramp(shg_ctx *ctx, int64_t count) {
    return shg_arange(ctx, SHG_F64, count, shg_split(ctx, SHG_DIMS(0)));
}

static void the_first_error_stands_and_calls_nest(void **state) {
    shg_ctx *ctx = *state;
    shg_tensor w = shg_require_grad(ramp(ctx, 4));
    shg_step_begin(ctx);
    shg_backward(shg_sum(w));
    shg_tensor bad = shg_reshape(shg_add(w, ramp(ctx, 5)), SHG_DIMS(7));
    assert_false(shg_is_live(bad));
    assert_true(isnan(shg_item(shg_sum(w))));
    assert_int_equal(shg_step_end(ctx), SHG_ERR_ARGUMENT);
    assert_non_null(strstr(shg_error(ctx), "add: the shapes do not broadcast"));
    assert_non_null(strstr(shg_error(ctx), "float64 (5)"));
    assert_values(shg_grad_of(w), 0, 0, 0, 0);
    shg_neg(bad);
    assert_fails(ctx, "the result of a call that failed");
}

static void one_ranks_failure_reaches_all(void **state) {
    shg_ctx *ctx = *state;
    double data[4] = {0};
    bool last = shg_rank(ctx) == shg_ranks(ctx) - 1;
    for (int exchanges = 0; exchanges < 3; exchanges++) {
        shg_tensor x = shg_from_global(ctx, SHG_F64, SHG_DIMS(4), NULL, last ? NULL : data);
        for (int i = 0; i < exchanges; i++) x = shg_flip(shg_add(x, ramp(ctx, 4)), SHG_DIMS(0));
        assert_fails(ctx, shg_ranks(ctx) > 1 ? "is null (on rank " : "is null");
        assert_values(shg_sum(ramp(ctx, 4)), 6);
    }
}

static void ranks_that_differ_are_told(void **state) {
    shg_ctx *ctx = *state;
    if (shg_ranks(ctx) == 1) return;
    shg_tensor x = ramp(ctx, 6);
    shg_step_begin(ctx);
    if (shg_rank(ctx) == 0) shg_item(shg_sum(x));
    assert_int_equal(shg_step_end(ctx), SHG_ERR_USAGE);
    shg_item(shg_sum(ramp(ctx, 6 + shg_rank(ctx))));
    assert_fails(ctx, "every rank must call the same ops");
    shg_roll(x, SHG_DIMS(shg_rank(ctx)), SHG_DIMS(0));
    assert_fails(ctx, "every rank must call the same ops");
    assert_values(shg_sum(x), 15);
}

static void a_stale_handle_is_named(void **state) {
    shg_ctx *ctx = *state;
    shg_step_begin(ctx);
    shg_tensor x = ramp(ctx, 3);
    shg_step_end(ctx);
    shg_tensor reuses_the_slot = ramp(ctx, 3);
    shg_add(reuses_the_slot, x);
    assert_fails(ctx, "add: stale handle");
}

static void a_second_backward_is_refused(void **state) {
    shg_tensor loss = shg_sum(shg_square(shg_require_grad(ramp(*state, 3))));
    shg_backward(loss);
    shg_backward(loss);
    assert_fails(*state, "a second backward pass");
}

static void a_saved_tensor_must_not_be_written(void **state) {
    shg_ctx *ctx = *state;
    shg_tensor x = ramp(ctx, 3), y = shg_exp(shg_mul(shg_require_grad(ramp(ctx, 3)), x));
    shg_copy(y, x);
    assert_fails(ctx, "write to shg_detach() of it");
    shg_copy(x, shg_scalar_like(x, 1));
    shg_backward(shg_sum(y));
    assert_fails(ctx, "a tensor that mul saved");
}

static void contexts_do_not_mix(void **state) {
    shg_ctx *ctx = *state, *other = open_test_context(MPI_COMM_WORLD, NULL);
    shg_add(ramp(ctx, 3), ramp(other, 3));
    assert_fails(ctx, "different contexts or devices");
    shg_zeros(ctx, SHG_F32, SHG_DIMS(3), shg_split(other, SHG_DIMS(0)));
    assert_fails(ctx, "belongs to another context");
    shg_close(other);
}

static void bad_layouts_and_options_are_explained(void **state) {
    shg_ctx *ctx = *state;
    shg_split(ctx, SHG_DIMS(0, 1));
    assert_fails(ctx, "2 placements for a mesh of 1 axis");
    shg_zeros(ctx, SHG_F32, SHG_DIMS(3), shg_split(ctx, SHG_DIMS(1)));
    assert_fails(ctx, "splits axis 1, which shape (3) lacks");
    shg_pad(ramp(ctx, 3), SHG_DIMS(1), SHG_DIMS(1), &(shg_pad_opts){.value = 1});
    assert_fails(ctx, "make them with SHG_OPTS");
    shg_with_sizes(shg_split(ctx, SHG_DIMS(-1)), 0, (int64_t[]){1, 2}, 2);
    assert_fails(ctx, "does not split axis 0");
    shg_copy(SHG_NONE, ramp(ctx, 3));
    assert_fails(ctx, "copy: a tensor is SHG_NONE");
    shg_matmul(SHG_NONE, ramp(ctx, 3));
    assert_fails(ctx, "matmul: a tensor is SHG_NONE");

    shg_ctx *unfit = open_test_context(MPI_COMM_WORLD, SHG_OPTS(shg_ctx_opts, .mesh = {5, 2}));
    assert_false(shg_is_live(ramp(unfit, 3)));
    assert_fails(unfit, "mesh 5x2 does not fit");
    assert_int_equal(shg_check(unfit), SHG_ERR_ARGUMENT);
    shg_close(unfit);
}

static void a_failed_layout_never_replicates(void **state) {
    shg_ctx *ctx = *state;
    shg_tensor x = ramp(ctx, 3);
    const shg_layout *good = shg_split(ctx, SHG_DIMS(0)), *bad = shg_split(ctx, SHG_DIMS(0, 1));
    const shg_layout *failed[] = {bad,
                                  shg_split(ctx, SHG_DIMS(0)),
                                  shg_layout_of(x),
                                  shg_with_sizes(good, 0, (int64_t[]){3}, 1),
                                  shg_split_for_padding(ctx, good, SHG_DIMS(3), SHG_DIMS(1)),
                                  NULL};
    assert_fails(ctx, "2 placements");
    failed[5] = shg_with_sizes(bad, 0, (int64_t[]){3}, 1);
    for (int i = 0; i < 6; i++) {
        shg_zeros(ctx, SHG_F32, SHG_DIMS(3), failed[i]);
        assert_fails(ctx, "zeros: this layout is the result of a call that failed");
    }
    shg_redistribute(x, bad);
    assert_fails(ctx, "this layout is the result of a call that failed");
}

static void each_trap_has_an_explicit_alternative(void **state) {
    shg_ctx *ctx = *state;
    shg_params *params = shg_params_new(ctx);
    assert_true(shg_optim_rate(shg_sgd(params, SHG_OPTS(shg_optim_opts, .rate = 0))) == 1e-3);
    assert_true(shg_optim_rate(shg_sgd(params, SHG_OPTS(shg_optim_opts, .rate = SHG_ZERO))) == 0);

    shg_tensor x = shg_reshape(ramp(ctx, 4), SHG_DIMS(4, 1)), gradient;
    shg_tensor mean = shg_zeros(ctx, SHG_F64, SHG_DIMS(1), NULL), variance = shg_exp(mean);
    shg_batch_norm(x, SHG_NONE, SHG_NONE,
                   SHG_OPTS(shg_batch_norm_opts, .running_mean = mean, .running_var = variance,
                            .momentum = SHG_ZERO));
    assert_true(shg_item(mean) == 0);

    shg_tensor ones = shg_full(ctx, SHG_F64, SHG_DIMS(1, 1, 3, 3), NULL, 1);
    shg_tensor sums =
        shg_conv(ones, ones, SHG_NONE,
                 SHG_OPTS(shg_conv_opts, .same = true, .edges = SHG_EDGES(SHG_EDGE_PERIODIC)));
    assert_values(shg_sum(sums), 81);

    shg_tensor y = shg_square(shg_require_grad(x)), column = shg_select(x, 1, 0);
    assert_values(shg_grad(y, column), 0, 0, 0, 0);
    shg_grads(y, &column, 1, &gradient, SHG_OPTS(shg_grads_opts, .refuse_unused = true));
    assert_fails(ctx, "no gradient reaches tensor 1");
}

static void running_out_of_memory_is_an_ordinary_error(void **state) {
    shg_ctx *ctx = *state;
    int64_t huge = INT64_C(1) << 52;
    shg_zeros(ctx, SHG_F32, SHG_DIMS(huge), split_as(ctx, 0, SHG_DIMS(0, huge)));
    assert_fails(ctx, "18014398509481984 bytes wanted");
    assert_values(shg_sum(ramp(ctx, 4)), 6);
}

static void the_first_nan_is_traced_to_its_op(void **state) {
    (void)state;
    shg_ctx *ctx = open_test_context(MPI_COMM_WORLD, SHG_OPTS(shg_ctx_opts, .check_nan = true));
    shg_tensor x = shg_require_grad(ramp(ctx, 4));
    shg_exp(shg_log(shg_add_scalar(shg_neg(x), 2.5)));
    assert_int_equal(shg_check(ctx), SHG_ERR_NAN);
    assert_fails(ctx, "log: the result");
    shg_backward(shg_sum(shg_mul(x, shg_sqrt(x))));
    assert_fails(ctx, "in the backward pass of sqrt");
    shg_close(ctx);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CTX_TEST(the_first_error_stands_and_calls_nest),
        CTX_TEST(one_ranks_failure_reaches_all),
        CTX_TEST(ranks_that_differ_are_told),
        CTX_TEST(a_stale_handle_is_named),
        CTX_TEST(a_second_backward_is_refused),
        CTX_TEST(a_saved_tensor_must_not_be_written),
        CTX_TEST(contexts_do_not_mix),
        CTX_TEST(bad_layouts_and_options_are_explained),
        CTX_TEST(a_failed_layout_never_replicates),
        CTX_TEST(each_trap_has_an_explicit_alternative),
        CTX_TEST(running_out_of_memory_is_an_ordinary_error),
        cmocka_unit_test(the_first_nan_is_traced_to_its_op),
    };
    return RUN_MPI_TESTS(tests);
}
