/* What the conformance cases leave out of the basic ops: edge values, placements and traffic. */
#include <math.h>

#include "support/harness.h"

static void a_mean_weighs_shards_by_size(void **state) {
    shg_ctx *ctx = *state;
    assert_values(shg_mean(tensor_of(ctx, SHG_DIMS(5), split_as(ctx, 0, SHG_DIMS(3, 2)),
                                     VALUES(1, 2, 3, 4, 5))),
                  3);
    assert_values(
        shg_mean(tensor_of(ctx, SHG_DIMS(1), split_as(ctx, 0, SHG_DIMS(1, 0)), VALUES(7))), 7);
}

static void ties_share_the_gradient_of_a_maximum(void **state) {
    shg_ctx *ctx = *state;
    const shg_layout *layout = split_as(ctx, 0, SHG_DIMS(1, 0, 3));
    shg_tensor x = shg_require_grad(tensor_of(ctx, SHG_DIMS(4), layout, VALUES(-1, -3, -1, -2)));
    assert_values(shg_grad(shg_max(x), x), 0.5, 0, 0.5, 0);
    assert_values(shg_grad(shg_maximum(x, shg_scalar_like(x, -2)), x), 1, 0, 1, 0.5);
    assert_values(shg_max(shg_sqrt(shg_add_scalar(x, 2))), NAN);
    shg_max(shg_slice(x, 0, 0, 0, 1));
    assert_fails(ctx, "no maximum");
}

static void infinities_stay_where_they_are(void **state) {
    shg_ctx *ctx = *state;
    shg_tensor x = shg_require_grad(
        tensor_of(ctx, SHG_DIMS(3), split_as(ctx, 0, SHG_DIMS(2, 1)), VALUES(1, INFINITY, 3)));
    shg_tensor finite = shg_where(shg_isfinite(x), x, shg_scalar_like(x, 0));
    assert_values(shg_grad(shg_square(finite), x), 2, 0, 6);
    shg_tensor pending =
        shg_full(ctx, SHG_F64, SHG_DIMS(1), shg_split(ctx, SHG_DIMS(SHG_PARTIAL)), 2);
    assert_values(shg_mul_scalar(pending, INFINITY), INFINITY);
    assert_values(shg_div(pending, shg_scalar_like(x, 0)), INFINITY);
}

static void an_exact_prediction_has_a_zero_gradient(void **state) {
    shg_ctx *ctx = *state;
    shg_tensor y = tensor_of(ctx, SHG_DIMS(2, 2), shg_split(ctx, SHG_DIMS(1)), VALUES(1, 2, 3, 4));
    shg_tensor x = shg_require_grad(tensor_of(ctx, SHG_DIMS(2, 2), NULL, VALUES(1, 2, 3, 5)));
    assert_values(shg_grad(shg_relative_l2(x, y), x), 0, 0, 0, 0.1);
    shg_mse(x, shg_sum(y));
    assert_fails(ctx, "shapes must be equal");
}

static void integers_and_bools_stay_exact(void **state) {
    shg_ctx *ctx = *state;
    shg_tensor n = shg_arange(ctx, SHG_I64, 4, shg_split(ctx, SHG_DIMS(0)));
    assert_values(shg_clamp(shg_add_scalar(n, 1e12), -INFINITY, 1e12 + 2), 1e12, 1e12 + 1, 1e12 + 2,
                  1e12 + 2);
    assert_int_equal(shg_dtype_of(shg_clamp(n, 1, INFINITY)), SHG_I64);
    assert_values(shg_clamp(n, 1, INFINITY), 1, 1, 2, 3);
    shg_tensor flags = shg_redistribute(shg_cast(n, SHG_BOOL), NULL);
    const shg_pad_opts *ring = SHG_OPTS(shg_pad_opts, .edges = {SHG_EDGE_PERIODIC});
    shg_dims one = SHG_DIMS(1);
    assert_values(shg_fold(shg_halo(flags, one, one, ring), flags, one, one, ring), 0, 1, 1, 2);
}

static void vectors_multiply_as_in_numpy(void **state) {
    shg_ctx *ctx = *state;
    shg_tensor v = shg_require_grad(shg_arange(ctx, SHG_F64, 3, shg_split(ctx, SHG_DIMS(0))));
    shg_tensor m = shg_reshape(shg_arange(ctx, SHG_F64, 6, NULL), SHG_DIMS(2, 3));
    assert_int_equal(shg_shape(shg_matmul(v, v)).count, 0);
    assert_values(shg_matmul(m, v), 5, 14);
    assert_values(shg_grad(shg_matmul(v, shg_transpose(m, 0, 1)), v), 3, 5, 7);
}

static void any_number_of_tensors_can_be_joined(void **state) {
    shg_ctx *ctx = *state;
    enum { COUNT = 30 };
    shg_tensor x = shg_require_grad(shg_arange(ctx, SHG_F64, COUNT, shg_split(ctx, SHG_DIMS(0))));
    shg_tensor parts[COUNT];
    for (int i = 0; i < COUNT; i++) parts[i] = shg_slice(x, 0, i, i + 1, 1);
    shg_tensor joined = shg_cat(parts, COUNT, -1);
    assert_close(joined, x, 0);
    assert_close(shg_grad(shg_square(joined), x), shg_add(x, x), 0);
    assert_close(shg_stack(parts, COUNT, 1), shg_unsqueeze(x, 0), 0);
}

static void local_ops_send_nothing(void **state) {
    shg_ctx *ctx = *state;
    shg_tensor x = shg_require_grad(
        shg_normal(ctx, SHG_F32, SHG_DIMS(5, 3, 7), shg_split(ctx, SHG_DIMS(0, 2)), 1));
    shg_tensor y = shg_pad(shg_gelu(x), SHG_DIMS(1, 0, 2), SHG_DIMS(0, 2, 3), NULL);
    y = shg_slice(shg_slice(y, -1, 1, -1, 2), 0, 1, 5, 1);
    y = shg_cat((shg_tensor[]){y, shg_roll(y, SHG_DIMS(1), SHG_DIMS(1))}, 2, 1);
    y = shg_permute(shg_reshape(y, SHG_DIMS(4, 2, 5, -1)), SHG_DIMS(3, 0, 2, 1));
    y = shg_add(shg_matmul(y, shg_full(ctx, SHG_F32, SHG_DIMS(2, 6), NULL, 1)),
                shg_arange(ctx, SHG_F32, 6, NULL));
    assert_int_equal(shg_backward(shg_mean(y)), SHG_OK);
    assert_int_equal(shg_count(ctx, SHG_BYTES_SENT), 0);
}

static int64_t bytes_to_reach(shg_tensor x, int placement) {
    shg_ctx *ctx = shg_ctx_of(x);
    shg_reset_counters(ctx);
    shg_tensor moved = shg_redistribute(x, shg_split(ctx, SHG_DIMS(placement)));
    int64_t bytes = shg_count(ctx, SHG_BYTES_SENT);
    assert_close(moved, x, 0);
    return bytes;
}

static void redistributing_sends_what_the_docs_say(void **state) {
    shg_ctx *ctx = *state;
    int64_t p = shg_ranks(ctx), n = 12 * 12 * 4;
    shg_tensor whole = shg_normal(ctx, SHG_F32, SHG_DIMS(12, 12), NULL, 2);
    shg_tensor rows = shg_redistribute(whole, shg_split(ctx, SHG_DIMS(0)));
    shg_tensor terms = shg_redistribute(rows, shg_split(ctx, SHG_DIMS(SHG_PARTIAL)));
    assert_int_equal(shg_count(ctx, SHG_BYTES_SENT), 0);
    assert_int_equal(bytes_to_reach(rows, 1), n * (p - 1) / (p * p));
    assert_int_equal(bytes_to_reach(rows, SHG_REPLICATE), n * (p - 1) / p);
    assert_int_equal(bytes_to_reach(terms, 0), n * (p - 1) / p);
    assert_int_equal(bytes_to_reach(terms, SHG_REPLICATE), 2 * n * (p - 1) / p);
}

static void an_awkward_reshape_stays_balanced(void **state) {
    shg_ctx *ctx = *state;
    shg_tensor flat = shg_arange(ctx, SHG_F64, 12 * 13, NULL);
    shg_tensor x =
        shg_redistribute(shg_reshape(flat, SHG_DIMS(13, 12)), shg_split(ctx, SHG_DIMS(1)));
    shg_tensor y = shg_reshape(x, SHG_DIMS(12, 13));
    shg_block block;
    shg_block_of(y, &block);
    assert_int_equal(block.shape[0], 12 / shg_ranks(ctx));
    assert_close(y, shg_reshape(flat, SHG_DIMS(12, 13)), 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CTX_TEST(a_mean_weighs_shards_by_size),
        CTX_TEST(ties_share_the_gradient_of_a_maximum),
        CTX_TEST(infinities_stay_where_they_are),
        CTX_TEST(an_exact_prediction_has_a_zero_gradient),
        CTX_TEST(integers_and_bools_stay_exact),
        CTX_TEST(vectors_multiply_as_in_numpy),
        CTX_TEST(any_number_of_tensors_can_be_joined),
        MESH_TEST(local_ops_send_nothing),
        CTX_TEST(redistributing_sends_what_the_docs_say),
        CTX_TEST(an_awkward_reshape_stays_balanced),
    };
    return RUN_MPI_TESTS(tests);
}
