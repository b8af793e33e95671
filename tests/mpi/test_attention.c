/* shg_attention(): against the softmax that it stands for, and what it sends and holds. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "support/functions.h"

static shg_tensor plain_attention(const shg_tensor *in, double scale, bool causal) {
    shg_ctx *ctx = shg_ctx_of(in[0]);
    shg_tensor scores = shg_mul_scalar(shg_matmul(in[0], shg_transpose(in[1], -1, -2)), scale);
    if (causal) {
        shg_tensor query = shg_unsqueeze(shg_arange(ctx, SHG_I64, shg_size(in[0], -2), NULL), 1);
        shg_tensor key = shg_arange(ctx, SHG_I64, shg_size(in[1], -2), NULL);
        scores = shg_where(shg_greater(key, query), shg_scalar_like(scores, -INFINITY), scores);
    }
    return shg_matmul(shg_softmax(scores, -1), in[2]);
}

static shg_tensor attention(const shg_tensor *in, void *opts) {
    return shg_attention(in[0], in[1], in[2], opts);
}

static void test_known_weights(void **state) {
    shg_ctx *ctx = *state;
    const shg_layout *split = split_as(ctx, 0, SHG_DIMS(1, 0, 2));
    shg_tensor in[] = {tensor_of(ctx, SHG_DIMS(3, 1), split, VALUES(0, 1, 1)),
                       shg_log(tensor_of(ctx, SHG_DIMS(3, 1), split, VALUES(1, 3, 4))),
                       tensor_of(ctx, SHG_DIMS(3, 1), split, VALUES(8, 16, 0))};
    assert_values(attention(in, NULL), 8, 7, 7);
    assert_values(attention(in, SHG_OPTS(shg_attention_opts, .causal = true)), 8, 14, 7);
    assert_values(attention(in, SHG_OPTS(shg_attention_opts, .scale = SHG_ZERO)), 8, 8, 8);
}

/* Sizes on both sides of the kernels' tiles, chunks and spans, on one thread and on three. */
static void test_equals_softmax(void **state) {
    (void)state;
    const struct {
        int64_t heads, queries, keys, features, values;
    } cases[] = {{2, 5, 3, 4, 7}, {1, 70, 101, 17, 33}, {2, 620, 50, 3, 2}, {1, 200, 263, 8, 1},
                 {2, 0, 4, 3, 2}, {0, 3, 4, 3, 2},      {1, 3, 4, 3, 0},    {1, 3, 4, 0, 2}};
    for (int threads = 1; threads <= 3; threads += 2) {
        shg_ctx *ctx =
            open_test_context(MPI_COMM_WORLD, SHG_OPTS(shg_ctx_opts, .threads = threads));
        for (int i = 0; i < 2 * (int)(sizeof cases / sizeof *cases); i++) {
            int64_t heads = cases[i / 2].heads, keys = cases[i / 2].keys;
            bool wide = i % 2, causal = (i / 2 + i + threads / 2) % 2;
            const shg_dims shapes[] = {SHG_DIMS(heads, cases[i / 2].queries, cases[i / 2].features),
                                       SHG_DIMS(heads, keys, cases[i / 2].features),
                                       SHG_DIMS(heads, keys, cases[i / 2].values)};
            shg_scope_begin(ctx);
            shg_tensor in[3];
            for (int j = 0; j < 3; j++)
                in[j] = draw_leaf(ctx, wide ? SHG_F64 : SHG_F32, shapes[j],
                                  shg_split(ctx, SHG_DIMS(1)));
            assert_same_function(
                attention(in, SHG_OPTS(shg_attention_opts, .scale = 1.5, .causal = causal)),
                plain_attention(in, 1.5, causal), in, 3, wide ? 1e-13 : 3e-6);
            shg_scope_end(ctx, SHG_NONE);
        }
        shg_close(ctx);
    }
}

static void test_no_keys_give_zeros(void **state) {
    shg_ctx *ctx = *state;
    shg_tensor q = draw_leaf(ctx, SHG_F64, SHG_DIMS(2, 1), NULL),
               none = draw(ctx, SHG_F64, SHG_DIMS(0, 1), shg_split(ctx, SHG_DIMS(0)));
    shg_tensor y = shg_attention(q, none, none, NULL);
    assert_values(y, 0, 0);
    assert_values(pull_back(y, q, shg_full_like(y, 1)), 0, 0);
}

static void test_huge_scores_pick_one_value(void **state) {
    shg_ctx *ctx = *state;
    const shg_layout *split = shg_split(ctx, SHG_DIMS(0));
    for (shg_dtype dtype = SHG_F32; dtype <= SHG_F64; dtype++) {
        shg_tensor q = shg_cast(tensor_of(ctx, SHG_DIMS(2, 1), split, VALUES(1e15, -1e15)), dtype);
        shg_tensor k = shg_cast(tensor_of(ctx, SHG_DIMS(4, 1), split, VALUES(2, 7, 1, 3)), dtype);
        shg_tensor v = shg_require_grad(shg_mul_scalar(k, 2));
        shg_tensor y = shg_attention(q, k, v, NULL);
        assert_values(y, 14, 2);
        assert_values(pull_back(y, v, shg_full_like(y, 1)), 0, 1, 1, 0);
        y = shg_attention(q, shg_sqrt(shg_add_scalar(k, -2)), v, NULL);
        assert_true(isnan(shg_item(shg_sum(y))));
    }
}

static void test_second_order_in_every_placement(void **state) {
    shg_ctx *ctx = *state;
    const shg_layout *split = shg_split(ctx, SHG_DIMS(-2, 0));
    shg_tensor in[] = {draw_leaf(ctx, SHG_F64, SHG_DIMS(2, 2, 5, 3), split),
                       draw_leaf(ctx, SHG_F64, SHG_DIMS(2, 1, 6, 3), split),
                       draw_leaf(ctx, SHG_F64, SHG_DIMS(2, 6, 2), split)};
    assert_differentiable(attention, in, 3, SHG_OPTS(shg_attention_opts, .causal = true));
}

static void test_result_lies_as_the_queries_do(void **state) {
    shg_ctx *ctx = *state;
    shg_tensor heads = shg_transpose(draw(ctx, SHG_F32, SHG_DIMS(2, 9, 4, 3), NULL), 1, 2);
    shg_block block;
    shg_block_of(shg_attention(heads, heads, heads, NULL), &block);
    assert_ok(ctx);
    assert_memory_equal(block.strides, ((int64_t[]){108, 3, 12, 1}), 4 * sizeof(int64_t));
}

/* The scores would take 4 MiB, and all the keys and values take a quarter of one. */
static void test_bytes_sent_and_held(void **state) {
    shg_ctx *ctx = *state;
    int64_t ranks = shg_ranks(ctx), bytes = 16 * 256 * 8 * sizeof(float);
    for (int dim = 0; dim < 2; dim++) {
        shg_tensor in[3], grads[3];
        for (int i = 0; i < 3; i++)
            in[i] = draw_leaf(ctx, SHG_F32, SHG_DIMS(16, 256, 8), shg_split(ctx, SHG_DIMS(dim)));
        shg_tensor cotangent = shg_full_like(in[0], 1);
        int64_t before = shg_count(ctx, SHG_BYTES_LIVE), ring = dim ? 2 * bytes * (ranks - 1) : 0;
        sent_by_all(ctx);
        shg_tensor y = attention(in, NULL);
        int64_t forward_peak = peak_above(ctx, before);
        assert_int_equal(sent_by_all(ctx), ring);
        shg_grads(y, in, 3, grads, SHG_OPTS(shg_grads_opts, .cotangent = cotangent));
        int64_t backward_peak = peak_above(ctx, before);
        assert_int_equal(sent_by_all(ctx), 2 * ring);
        if (getenv("SHG_TEST_DEVICE") && strcmp(getenv("SHG_TEST_DEVICE"), "cuda") == 0) continue;
        assert_in_range(forward_peak, 0, 6 * bytes / ranks + (128 << 10));
        assert_in_range(backward_peak, 0, 12 * bytes / ranks + (128 << 10));
    }
}

static void test_bad_arguments(void **state) {
    shg_ctx *ctx = *state;
    shg_tensor x = draw(ctx, SHG_F32, SHG_DIMS(2, 5, 3), NULL);
    shg_attention(x, shg_slice(x, 2, 0, 2, 1), x, NULL);
    assert_fails(ctx, "as many features; got float32 (2, 5, 3), float32 (2, 5, 2)");
    shg_attention(x, x, shg_slice(x, 1, 0, 1, 1), NULL);
    assert_fails(ctx, "as many values as keys");
    shg_attention(x, draw(ctx, SHG_F32, SHG_DIMS(3, 5, 3), NULL), x, NULL);
    assert_fails(ctx, "do not broadcast");
    shg_attention(x, x, shg_cast(x, SHG_C64), NULL);
    assert_fails(ctx, "must be real");
    shg_attention(shg_reshape(x, SHG_DIMS(-1)), x, x, NULL);
    assert_fails(ctx, "(..., tokens, features)");
    shg_attention(SHG_NONE, x, x, NULL);
    assert_fails(ctx, "query");
    shg_attention(x, x, x, SHG_OPTS(shg_attention_opts, .scale = NAN));
    assert_fails(ctx, "must be finite");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CTX_TEST(test_known_weights),
        cmocka_unit_test(test_equals_softmax),
        CTX_TEST(test_no_keys_give_zeros),
        CTX_TEST(test_huge_scores_pick_one_value),
        MESH_TEST(test_second_order_in_every_placement),
        CTX_TEST(test_result_lies_as_the_queries_do),
        CTX_TEST(test_bytes_sent_and_held),
        CTX_TEST(test_bad_arguments),
    };
    return RUN_MPI_TESTS(tests);
}
