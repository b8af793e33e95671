/* What the conformance cases leave out of the reductions, running sums, relative losses and
 * Jacobian-vector products: edge values, types, strides and traffic. */
#include <math.h>

#include "support/harness.h"

static const shg_layout *uneven(shg_ctx *ctx, int dim, int64_t size) {
    return split_as(ctx, dim, SHG_DIMS(1, 0, size - 1));
}

static void minima_share_ties_and_find_nan(void **state) {
    shg_ctx *ctx = *state;
    shg_tensor x =
        shg_require_grad(tensor_of(ctx, SHG_DIMS(4), uneven(ctx, 0, 4), VALUES(1, 3, 1, 2)));
    assert_values(shg_grad(shg_min(x), x), 0.5, 0, 0.5, 0);
    shg_tensor y = shg_require_grad(
        tensor_of(ctx, SHG_DIMS(4), uneven(ctx, 0, 4), VALUES(-INFINITY, NAN, INFINITY, NAN)));
    assert_values(shg_min(y), NAN);
    assert_values(shg_grad(shg_min(y), y), 0, 0.5, 0, 0.5);
    assert_values(shg_argmin(y), 1);
    assert_values(shg_argmax(y), 1);
    shg_min(shg_slice(x, 0, 0, 0, 1));
    assert_fails(ctx, "min: an axis of");
    shg_argmax(shg_complex(x, x));
    assert_fails(ctx, "argmax: complex numbers have no order");
    shg_argmin_over(x, SHG_DIMS(1), false);
    assert_fails(ctx, "argmin: there is no axis 1");
}

static void integers_and_bools_have_exact_extremes(void **state) {
    shg_ctx *ctx = *state;
    const int64_t values[] = {INT64_MAX - 1, INT64_MIN + 1, INT64_MAX, INT64_MIN};
    shg_tensor n = shg_from_global(ctx, SHG_I64, SHG_DIMS(4), uneven(ctx, 0, 4), values);
    int64_t least = 0;
    assert_int_equal(shg_to_global(shg_min(n), &least, sizeof least), SHG_OK);
    assert_true(least == INT64_MIN);
    assert_values(shg_argmax(n), 2);
    assert_values(shg_argmin(n), 3);
    shg_tensor positive = shg_greater(n, shg_scalar_like(n, 0));
    assert_int_equal(shg_dtype_of(shg_min(positive)), SHG_BOOL);
    assert_values(shg_min(positive), 0);
    assert_values(shg_argmin(positive), 1);
    assert_int_equal(shg_dtype_of(shg_cumsum(positive, 0)), SHG_I64);
    assert_values(shg_cumsum(positive, 0), 1, 1, 2, 2);
    assert_values(shg_slice(shg_cumsum(n, 0), 0, 1, 2, 1), -1);
}

static void the_first_of_equal_maxima_is_chosen(void **state) {
    shg_ctx *ctx = *state;
    for (int dim = 0; dim < 3; dim++) {
        shg_tensor x = tensor_of(ctx, SHG_DIMS(2, 2, 3), shg_split(ctx, SHG_DIMS(dim, 2)),
                                 VALUES(0, 1, 1, 0, 5, 2, 7, 1, 7, 3, 5, 7));
        assert_int_equal(shg_dtype_of(shg_argmax(x)), SHG_I64);
        assert_values(shg_argmax(x), 6);
        assert_values(shg_argmax_over(x, SHG_DIMS(-1), false), 1, 1, 0, 2);
        assert_values(shg_argmax_over(x, SHG_DIMS(2, 0), true), 3, 5);
        assert_values(shg_argmin_over(x, SHG_DIMS(1), false), 0, 0, 0, 1, 0, 0);
        assert_values(shg_argmax(shg_sum(x)), 0);
    }
}

static void a_variance_survives_a_large_mean(void **state) {
    shg_ctx *ctx = *state;
    shg_tensor steps = shg_arange(ctx, SHG_F32, 4, uneven(ctx, 0, 4));
    assert_values(shg_var(shg_add_scalar(steps, 1e4), 0), 1.25);
    /* Float32 cannot hold this mean. */
    assert_values(shg_var(shg_add_scalar(steps, 1e7), 1), 5.0 / 3);
    assert_values(shg_var(shg_cast(steps, SHG_I64), 0), 1.25);
    assert_values(shg_var(steps, 4), INFINITY);
    assert_values(shg_var(shg_slice(steps, 0, 0, 1, 1), 1), NAN);
    assert_values(shg_var(shg_slice(steps, 0, 0, 0, 1), 0), NAN);
    shg_var(steps, NAN);
    assert_fails(ctx, "must be finite");
}

static void logsumexp_takes_any_size_of_number(void **state) {
    shg_ctx *ctx = *state;
    shg_tensor x = shg_require_grad(
        tensor_of(ctx, SHG_DIMS(4, 2), uneven(ctx, 1, 2),
                  VALUES(1000, 1000, -1000, -INFINITY, -INFINITY, -INFINITY, INFINITY, 1)));
    shg_tensor y = shg_logsumexp_over(x, SHG_DIMS(1), false);
    assert_values(y, 1000 + M_LN2, -1000, -INFINITY, INFINITY);
    assert_values(shg_slice(shg_grad(y, x), 0, 0, 2, 1), 0.5, 0.5, 1, 0);
    assert_values(shg_logsumexp(shg_slice(x, 1, 0, 0, 1)), -INFINITY);
}

/* Each running sum is a row of a triangular matrix times the tensor. */
static void running_sums_take_any_strides_and_splits(void **state) {
    shg_ctx *ctx = *state;
    for (shg_dtype dtype = SHG_F32; dtype <= SHG_C128; dtype++)
        for (int dim = 0; dim < 3; dim++) {
            shg_tensor x = shg_normal(ctx, dtype, SHG_DIMS(3, 7, 600),
                                      shg_split(ctx, SHG_DIMS(dim, (dim + dtype) % 3)), 1);
            x = shg_slice(x, 2, 0, dim == 2 ? 40 : 600, 1 + dtype % 2);
            shg_tensor index = shg_arange(ctx, SHG_F64, shg_size(x, dim), NULL);
            shg_tensor upper = shg_cast(shg_less_equal(shg_unsqueeze(index, 1), index), SHG_F64);
            shg_tensor want = shg_transpose(shg_matmul(shg_transpose(x, dim, 2), upper), dim, 2);
            assert_close(shg_cumsum(x, dim), want,
                         shg_dtype_of(shg_real(x)) == SHG_F32 ? 1e-7 : 1e-14);
        }
}

static void running_sums_do_not_stall_or_spread_an_infinity_back(void **state) {
    shg_ctx *ctx = *state;
    shg_tensor x =
        tensor_of(ctx, SHG_DIMS(6), uneven(ctx, 0, 6), VALUES(0x1p24, 1, 1, 1, 1, INFINITY));
    x = shg_require_grad(shg_cast(x, SHG_F32));
    shg_tensor sums = shg_cumsum(x, 0);
    assert_values(shg_add_scalar(sums, -0x1p24), 0, 0, 2, 4, 4, INFINITY);
    assert_values(shg_grad(sums, x), 6, 5, 4, 3, 2, 1);
    assert_int_equal(shg_size(shg_cumsum(shg_slice(x, 0, 0, 0, 1), 0), 0), 0);
    shg_cumsum(x, 1);
    assert_fails(ctx, "cumsum: there is no axis 1");
}

static int64_t traffic_of_all(shg_ctx *ctx, int64_t length) {
    shg_tensor x = shg_normal(ctx, SHG_F32, SHG_DIMS(3, length), shg_split(ctx, SHG_DIMS(1)), 1);
    shg_dims last = SHG_DIMS(1);
    sent_by_all(ctx);
    shg_require_grad(x);
    shg_argmax_over(x, last, false);
    shg_argmin(x);
    shg_tensor sum = shg_add(shg_min_over(x, last, true), shg_logsumexp_over(x, last, true));
    sum = shg_add(shg_mul(sum, shg_var_over(x, last, true, 1)), shg_cumsum(x, 1));
    shg_backward(shg_sum(sum));
    return sent_by_all(ctx);
}

static void traffic_does_not_grow_with_the_split_axis(void **state) {
    assert_int_equal(traffic_of_all(*state, 24), traffic_of_all(*state, 2400));
}

static shg_tensor relative_loss(shg_tensor x, shg_tensor y, bool h1) {
    return h1 ? shg_relative_h1(x, y, NULL) : shg_relative_l2(x, y);
}

/* Scaling both by s leaves the loss as it is, and divides the gradients by s. */
static void relative_losses_ignore_the_scale(void **state) {
    shg_ctx *ctx = *state;
    static const double scales[] = {1e20, 1e-30, 1e33, 1e-21, 1e200, 1e-200, 1e135, 1e-136};
    for (int i = 0; i < 16; i++) {
        double scale = scales[i / 2];
        shg_dtype dtype = i < 8 ? SHG_F32 : SHG_F64;
        shg_tensor results[2][3];
        for (int scaled = 0; scaled < 2; scaled++) {
            shg_tensor xs[2];
            for (int k = 0; k < 2; k++) {
                xs[k] =
                    shg_normal(ctx, dtype, SHG_DIMS(2, 3, 5, 9), uneven(ctx, 2, 5), (uint64_t)k);
                xs[k] = shg_require_grad(shg_mul_scalar(xs[k], scaled ? scale : 1));
            }
            results[scaled][2] = relative_loss(xs[0], xs[1], i % 2);
            shg_grads(results[scaled][2], xs, 2, results[scaled], NULL);
        }
        assert_int_equal(shg_dtype_of(results[1][2]), dtype);
        for (int k = 0; k < 3; k++)
            assert_close(shg_mul_scalar(results[1][k], k < 2 ? scale : 1), results[0][k],
                         dtype == SHG_F32 ? 1e-6 : 1e-14);
    }
}

static void norms_take_any_strides_and_mixed_sizes(void **state) {
    shg_ctx *ctx = *state;
    for (shg_dtype dtype = SHG_F32; dtype <= SHG_C128; dtype++) {
        shg_tensor y = shg_normal(ctx, dtype, SHG_DIMS(2, 3, 6001), uneven(ctx, 1, 3), 1);
        y = shg_slice(y, 2, 1, 6001, dtype == SHG_F32 || dtype == SHG_C128 ? 2 : 1);
        shg_dims rest = SHG_DIMS(1, 2);
        shg_tensor sizes = shg_sqrt(shg_sum_over(shg_square(shg_abs(y)), rest, false));
        double error = sqrt(3.0 * (double)shg_size(y, 2));
        assert_close(shg_relative_l2(shg_add_scalar(y, 1), y),
                     shg_mul_scalar(shg_mean(shg_pow(sizes, -1)), error), 1e-6);
    }
    shg_tensor y =
        tensor_of(ctx, SHG_DIMS(1, 4), uneven(ctx, 1, 4), VALUES(3e300, 1, 1e-300, 4e300));
    shg_tensor x = tensor_of(ctx, SHG_DIMS(1, 4), NULL, VALUES(0, 1, 0, 4e300));
    assert_values(shg_relative_l2(x, y), 0.6);
    assert_values(shg_relative_l2(shg_mul_scalar(x, NAN), y), NAN);
    assert_values(shg_relative_l2(shg_scalar_like(x, 3), shg_scalar_like(x, -2)), 2.5);
}

static void a_jvp_is_the_directional_derivative(void **state) {
    shg_ctx *ctx = *state;
    shg_tensor x =
        shg_require_grad(tensor_of(ctx, SHG_DIMS(3), uneven(ctx, 0, 3), VALUES(1, 2, 3)));
    shg_tensor w = shg_require_grad(shg_scalar_like(x, 2)),
               unused = shg_require_grad(shg_full_like(x, 1));
    shg_tensor t = tensor_of(ctx, SHG_DIMS(3), NULL, VALUES(1, 0, -1));
    shg_tensor y = shg_cumsum(shg_mul(shg_square(x), w), 0);
    shg_tensor moved = shg_jvp(y, &x, &t, 1);
    assert_values(moved, 4, 4, -8);
    assert_values(shg_jvp(y, (shg_tensor[]){x, w}, (shg_tensor[]){t, w}, 2), 6, 14, 20);
    assert_values(shg_jvp(moved, &x, &t, 1), 4, 4, 8);
    assert_values(shg_jvp(y, &unused, &t, 1), 0, 0, 0);
    assert_values(shg_jvp(shg_jvp(shg_neg(x), &x, &t, 1), &x, &t, 1), 0, 0, 0);
    assert_values(shg_jvp(shg_complex(x, shg_square(x)), &x, &t, 1), 1, 2, 0, 0, -1, -6);
    assert_int_equal(shg_backward(shg_sum(shg_add(moved, y))), SHG_OK);
    assert_values(shg_grad_of(w), 20);
    shg_jvp(shg_square(x), &x, &w, 1);
    assert_fails(ctx, "jvp: tangent 1 is");
    shg_jvp(shg_square(x), NULL, NULL, 0);
    assert_fails(ctx, "at least one");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CTX_TEST(minima_share_ties_and_find_nan),
        CTX_TEST(integers_and_bools_have_exact_extremes),
        MESH_TEST(the_first_of_equal_maxima_is_chosen),
        CTX_TEST(a_variance_survives_a_large_mean),
        CTX_TEST(logsumexp_takes_any_size_of_number),
        MESH_TEST(running_sums_take_any_strides_and_splits),
        CTX_TEST(running_sums_do_not_stall_or_spread_an_infinity_back),
        CTX_TEST(traffic_does_not_grow_with_the_split_axis),
        CTX_TEST(relative_losses_ignore_the_scale),
        CTX_TEST(norms_take_any_strides_and_mixed_sizes),
        CTX_TEST(a_jvp_is_the_directional_derivative),
    };
    return RUN_MPI_TESTS(tests);
}
