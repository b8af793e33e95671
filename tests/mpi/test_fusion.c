/* What fusion promises beyond equal values: the memory that it saves, and that writes come first.
 */
#include <math.h>

#include "fusion/fusion.h"
#include "support/harness.h"

enum { POINTS = 6000, WIDTH = 8, HIDDEN = 128 };

static shg_tensor random_leaf(shg_ctx *ctx, shg_dims shape, int split, uint64_t key) {
    const shg_layout *layout = split < 0 ? NULL : shg_split(ctx, SHG_DIMS(split));
    return shg_require_grad(shg_normal(ctx, SHG_F32, shape, layout, key));
}

/* Products fuse on the CPU alone. */
static bool fuses_products(const shg_ctx *ctx) {
    return !ctx->fusion.maps_only && shg_worth_fusing(ctx, POINTS);
}

static void an_mlp_never_stores_its_hidden_layer(void **state) {
    shg_ctx *ctx = *state;
    if (!fuses_products(ctx)) skip();
    shg_tensor x = random_leaf(ctx, SHG_DIMS(POINTS, WIDTH), 0, 1);
    shg_tensor up = random_leaf(ctx, SHG_DIMS(HIDDEN, WIDTH), -1, 2);
    shg_tensor bias = random_leaf(ctx, SHG_DIMS(HIDDEN), -1, 3);
    shg_tensor down = random_leaf(ctx, SHG_DIMS(WIDTH, HIDDEN), -1, 4);
    shg_reset_counters(ctx);
    shg_tensor hidden =
        shg_gelu(shg_linear(shg_layer_norm(x, 1, SHG_NONE, SHG_NONE, NULL), up, bias));
    shg_backward(shg_mse(shg_add(x, shg_linear(hidden, down, SHG_NONE)), x));
    assert_ok(ctx);
    int64_t hidden_bytes = POINTS * HIDDEN * 4 / shg_ranks(ctx);
    assert_in_range(shg_count(ctx, SHG_BYTES_PEAK), 1,
                    hidden_bytes / 2 + shg_threads(ctx) * (192 << 10));
    /* The user's handle still gives it. */
    assert_true(shg_item(shg_max(hidden)) > 1);
}

static void convolutions_of_one_tap_fuse(void **state) {
    shg_ctx *ctx = *state;
    if (!fuses_products(ctx)) skip();
    shg_tensor x = random_leaf(ctx, SHG_DIMS(2, WIDTH, POINTS / 100, 50), 2, 1);
    shg_tensor up = random_leaf(ctx, SHG_DIMS(HIDDEN, WIDTH, 1, 1), -1, 2);
    shg_tensor down = random_leaf(ctx, SHG_DIMS(WIDTH, HIDDEN, 1, 1), -1, 3);
    shg_reset_counters(ctx);
    shg_tensor hidden = shg_conv(x, up, SHG_NONE, SHG_OPTS(shg_conv_opts, .gelu = true));
    shg_backward(shg_mse(shg_conv(hidden, down, SHG_NONE, NULL), x));
    assert_ok(ctx);
    int64_t hidden_bytes = POINTS * HIDDEN * 4 / shg_ranks(ctx);
    assert_in_range(shg_count(ctx, SHG_BYTES_PEAK), 1,
                    hidden_bytes / 2 + shg_threads(ctx) * (192 << 10));
}

/* Rows of these widths are packed, and these weights make the tiles longer. */
static void wide_layers_have_the_unfused_gradients(void **state) {
    shg_ctx *ctx = *state;
    if (!fuses_products(ctx)) skip();
    for (shg_dtype dtype = SHG_F32; dtype <= SHG_F64; dtype++) {
        shg_tensor x = shg_normal(ctx, dtype, SHG_DIMS(3, 70, 64), NULL, 1), grads[2];
        shg_tensor w = shg_mul_scalar(shg_normal(ctx, dtype, SHG_DIMS(64, 2048), NULL, 2), 0.1);
        for (int fused = 0; fused < 2; fused++) {
            ctx->fusion.min_elements = fused ? 1 : INT64_MAX;
            shg_tensor leaf = shg_require_grad(shg_detach(w));
            shg_tensor y = shg_linear(shg_gelu(shg_matmul(x, leaf)), leaf, SHG_NONE);
            shg_backward(shg_mse(y, x));
            grads[fused] = shg_grad_of(leaf);
        }
        assert_close(grads[1], grads[0], dtype == SHG_F32 ? 1e-5 : 1e-13);
    }
}

static void attention_by_hand_never_stores_its_scores(void **state) {
    enum { TOKENS = 1500 };
    shg_ctx *ctx = *state;
    if (!fuses_products(ctx)) skip();
    shg_tensor qkv[3];
    for (int i = 0; i < 3; i++) qkv[i] = random_leaf(ctx, SHG_DIMS(4, TOKENS, 4), -1, (uint64_t)i);
    shg_reset_counters(ctx);
    shg_tensor scores = shg_mul_scalar(shg_matmul(qkv[0], shg_transpose(qkv[1], 1, 2)), 0.5);
    shg_backward(shg_sum(shg_square(shg_matmul(shg_softmax(scores, -1), qkv[2]))));
    assert_ok(ctx);
    assert_in_range(shg_count(ctx, SHG_BYTES_PEAK), 1, (1 + 2 * shg_threads(ctx)) << 20);
}

static void a_write_does_not_reach_what_waits(void **state) {
    shg_ctx *ctx = *state;
    shg_tensor x = shg_full(ctx, SHG_F64, SHG_DIMS(POINTS), NULL, 2);
    shg_tensor square = shg_square(x), waiting = shg_add(square, x);
    shg_copy(x, shg_mul_scalar(x, 10));
    shg_copy(square, x);
    assert_values(shg_mean(waiting), 6);
    assert_values(shg_mean(square), 20);
}

static void nothing_waits_on_wrapped_memory(void **state) {
    shg_ctx *ctx = *state;
    if (!ctx->device.backend->host_memory) skip();
    static float large[POINTS], small[2];
    for (int i = 0; i < POINTS; i++) large[i] = small[i % 2] = 3;
    shg_tensor field = shg_wrap(ctx, SHG_F32, SHG_DIMS(POINTS / 2, 2), NULL, large, NULL);
    shg_tensor gain = shg_wrap(ctx, SHG_F32, SHG_DIMS(2), NULL, small, NULL);
    shg_tensor y = shg_mul(shg_square(field), gain);
    for (int i = 0; i < POINTS; i++) large[i] = small[i % 2] = NAN;
    assert_values(shg_mean(y), 27);
}

static void a_long_loop_takes_bounded_memory(void **state) {
    shg_ctx *ctx = *state;
    shg_tensor total = shg_zeros(ctx, SHG_F64, SHG_DIMS(POINTS), NULL);
    for (int i = 1; i <= 500; i++) {
        shg_scope_begin(ctx);
        shg_tensor next = shg_add(total, shg_full_like(total, i));
        shg_release(total);
        total = shg_scope_end(ctx, shg_neg(shg_neg(next)));
    }
    assert_values(shg_mean(total), 500 * 501 / 2.0);
    assert_in_range(shg_count(ctx, SHG_BYTES_PEAK), 1, 10 * POINTS * 8 + (128 << 10));
}

static void a_kept_tensor_is_computed_by_the_end_of_its_step(void **state) {
    shg_ctx *ctx = *state;
    shg_step_begin(ctx);
    shg_tensor x = shg_full(ctx, SHG_F64, SHG_DIMS(POINTS), NULL, 2);
    shg_tensor kept = shg_keep(shg_add(shg_square(x), shg_full_like(x, 1)));
    assert_int_equal(shg_step_end(ctx), SHG_OK);
    assert_in_range(shg_count(ctx, SHG_BYTES_LIVE), POINTS * 8, POINTS * 9);
    assert_values(shg_mean(kept), 5);
}

/* Batches of these sizes start and end inside the threads' ranges. */
static void threads_share_batched_sums(void **state) {
    (void)state;
    shg_ctx *ctx = open_test_context(MPI_COMM_SELF, SHG_OPTS(shg_ctx_opts, .threads = 3));
    for (int64_t batch = 1; batch <= 7; batch += 1 + batch / 2) {
        shg_tensor x = shg_normal(ctx, SHG_F64, SHG_DIMS(batch, 40000 / batch + 1, 5), NULL, 1);
        shg_tensor results[2][2];
        for (int fused = 0; fused < 2; fused++) {
            ctx->fusion.min_elements = fused ? 1 : INT64_MAX;
            shg_tensor y = shg_tanh(x);
            results[fused][0] = shg_mean_over(y, SHG_DIMS(1), false);
            results[fused][1] = shg_matmul(shg_transpose(y, 1, 2), x);
        }
        for (int i = 0; i < 2; i++) assert_close(results[1][i], results[0][i], 1e-12);
    }
    shg_close(ctx);
}

static void assert_row_major(shg_tensor x) {
    shg_tensor before = shg_neg(x);
    shg_block block;
    assert_int_equal(shg_block_of(x, &block), SHG_OK);
    assert_true(shg_block_has_order(&block, SHG_ORDER_DENSE));
    assert_close(x, shg_neg(before), 0);
}

static void a_block_does_not_show_the_order_that_fusion_chose(void **state) {
    shg_ctx *ctx = *state;
    shg_tensor x = random_leaf(ctx, SHG_DIMS(2, WIDTH, POINTS), 2, 1);
    shg_tensor weight = random_leaf(ctx, SHG_DIMS(WIDTH, WIDTH), -1, 2);
    assert_row_major(shg_matmul(weight, x));
    assert_row_major(shg_detach(shg_tanh(shg_matmul(weight, x))));
    assert_row_major(shg_redistribute(shg_matmul(weight, x), NULL));
    assert_row_major(shg_softmax(x, 1));
    assert_row_major(shg_reshape(shg_transpose(weight, 0, 1), SHG_DIMS(2, WIDTH / 2, WIDTH)));
    shg_tensor edited = shg_detach(shg_matmul(weight, x));
    shg_block block;
    assert_int_equal(shg_edit(edited, &block), SHG_OK);
    assert_true(shg_block_has_order(&block, SHG_ORDER_DENSE));
}

static void a_step_ends_with_many_results_waiting(void **state) {
    enum { RESULTS = 300 };
    shg_ctx *ctx = *state;
    ctx->fusion.min_elements = 1;
    shg_tensor x = shg_full(ctx, SHG_F64, SHG_DIMS(4), NULL, 2), results[RESULTS];
    shg_step_begin(ctx);
    for (int i = 0; i < RESULTS; i++) results[i] = shg_add_scalar(x, i);
    for (int i = RESULTS - 1; i >= 0; i--) results[i] = shg_keep(shg_neg(results[i]));
    assert_int_equal(shg_step_end(ctx), SHG_OK);
    assert_int_equal(ctx->fusion.others.count, 0);
    for (int i = 0; i < RESULTS; i += 100) assert_values(shg_mean(results[i]), -2 - i);
}

/* Tiles start inside samples and inside rows, so what they broadcast keeps changing. */
static void broadcasts_follow_the_tiles(void **state) {
    shg_ctx *ctx = *state;
    shg_tensor x = shg_normal(ctx, SHG_F32, SHG_DIMS(3, 7, 1201, 5), NULL, 1);
    for (unsigned axes = 0; axes < 16; axes++) {
        shg_dims shape = shg_shape(x);
        for (int d = 0; d < 4; d++) shape.at[d] = axes >> d & 1 ? shape.at[d] : 1;
        shg_tensor other = shg_normal(ctx, SHG_F32, shape, NULL, axes), results[2];
        for (int fused = 1; fused >= 0; fused--) {
            ctx->fusion.min_elements = fused ? 1 : INT64_MAX;
            results[fused] = shg_mul(shg_add(x, other), other);
        }
        assert_close(results[1], results[0], 0);
    }
}

static void linear_checks_its_operands(void **state) {
    shg_ctx *ctx = *state;
    shg_tensor x =
        tensor_of(ctx, SHG_DIMS(2, 2), split_as(ctx, 1, SHG_DIMS(1, 1)), VALUES(1, 2, 3, 4));
    shg_tensor weight = tensor_of(ctx, SHG_DIMS(3, 2), NULL, VALUES(1, 0, 0, 1, 1, 1));
    shg_tensor bias = tensor_of(ctx, SHG_DIMS(3), NULL, VALUES(10, 20, 30));
    assert_values(shg_linear(x, weight, bias), 11, 22, 33, 13, 24, 37);
    assert_values(shg_linear(shg_select(x, 0, 1), weight, SHG_NONE), 3, 4, 7);
    shg_linear(x, shg_transpose(weight, 0, 1), SHG_NONE);
    assert_fails(ctx, "linear: the weight");
    shg_linear(x, weight, x);
    assert_fails(ctx, "linear: the bias");
}

int main(void) {
    const struct CMUnitTest tests[] = {CTX_TEST(an_mlp_never_stores_its_hidden_layer),
                                       CTX_TEST(convolutions_of_one_tap_fuse),
                                       CTX_TEST(wide_layers_have_the_unfused_gradients),
                                       CTX_TEST(attention_by_hand_never_stores_its_scores),
                                       CTX_TEST(a_write_does_not_reach_what_waits),
                                       CTX_TEST(nothing_waits_on_wrapped_memory),
                                       CTX_TEST(a_long_loop_takes_bounded_memory),
                                       CTX_TEST(a_kept_tensor_is_computed_by_the_end_of_its_step),
                                       cmocka_unit_test(threads_share_batched_sums),
                                       CTX_TEST(a_block_does_not_show_the_order_that_fusion_chose),
                                       CTX_TEST(a_step_ends_with_many_results_waiting),
                                       CTX_TEST(broadcasts_follow_the_tiles),
                                       CTX_TEST(linear_checks_its_operands)};
    return RUN_MPI_TESTS(tests);
}
