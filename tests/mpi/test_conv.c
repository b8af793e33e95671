/* The values, gradients and errors of convolutions. */
#include "support/harness.h"
#include "tensor/context.h"

#define CONV(...) SHG_OPTS(shg_conv_opts, __VA_ARGS__)

/* 1, 2, ..., count as (1, 1, count), split in these sizes. */
static shg_tensor ramp(shg_ctx *ctx, int64_t count, shg_dims sizes) {
    static const double values[] = {1, 2, 3, 4, 5, 6, 7, 8};
    return tensor_of(ctx, SHG_DIMS(1, 1, count), split_as(ctx, 2, sizes), values, count);
}

static shg_tensor ones(shg_ctx *ctx, shg_dims shape) {
    return shg_full(ctx, SHG_F64, shape, NULL, 1);
}

static shg_tensor box_sum(shg_tensor x, int64_t taps, const shg_conv_opts *opts) {
    return shg_conv(x, ones(shg_ctx_of(x), SHG_DIMS(1, 1, taps)), SHG_NONE, opts);
}

static shg_tensor normal(shg_ctx *ctx, shg_dims shape, const shg_layout *layout, uint64_t key) {
    return shg_require_grad(shg_normal(ctx, SHG_F64, shape, layout, key));
}

static void halos_cross_empty_and_narrow_shards(void **state) {
    assert_values(box_sum(ramp(*state, 3, SHG_DIMS(1, 0, 2)), 3, CONV(.padding = SHG_DIMS(1))), 3,
                  6, 5);
    assert_values(box_sum(ramp(*state, 6, SHG_DIMS(2, 2, 2)), 7, CONV(.padding = SHG_DIMS(3))), 10,
                  15, 21, 21, 20, 18);
}

static void strides_stay_in_phase(void **state) {
    shg_tensor x = ramp(*state, 6, SHG_DIMS(3, 3));
    assert_values(box_sum(x, 3, CONV(.stride = SHG_DIMS(2), .padding = SHG_DIMS(1))), 3, 9, 15);
    assert_values(box_sum(x, 2, CONV(.stride = SHG_DIMS(2))), 3, 7, 11);
}

static void padding_is_added_only_at_the_ends(void **state) {
    shg_tensor x = ramp(*state, 4, SHG_DIMS(2, 2));
    assert_values(box_sum(x, 1, CONV(.padding = SHG_DIMS(1))), 0, 1, 2, 3, 4, 0);
    assert_values(box_sum(x, 1, CONV(.padding_high = SHG_DIMS(2))), 1, 2, 3, 4, 0, 0);
    assert_values(box_sum(x, 1, CONV(.padding = SHG_DIMS(2), .edges = {SHG_EDGE_REFLECT})), 3, 2, 1,
                  2, 3, 4, 3, 2);
    assert_values(box_sum(ramp(*state, 6, SHG_DIMS(3, 3)), 4, CONV(.same = true)), 6, 10, 14, 18,
                  15, 11);
    assert_values(shg_conv_transpose(x, ones(*state, SHG_DIMS(1, 1, 3)), SHG_NONE,
                                     CONV(.stride = SHG_DIMS(2), .padding = SHG_DIMS(1),
                                          .output_padding = SHG_DIMS(1))),
                  1, 3, 2, 5, 3, 7, 4, 4);
}

static void a_bias_counts_once_in_a_sum_over_ranks(void **state) {
    shg_ctx *ctx = *state;
    shg_tensor x = shg_full(ctx, SHG_F64, SHG_DIMS(1, 2, 3), shg_split(ctx, SHG_DIMS(1)), 1);
    for (int transposed = 0; transposed < 2; transposed++) {
        shg_tensor bias = shg_require_grad(shg_full(ctx, SHG_F64, SHG_DIMS(1), NULL, 10));
        shg_tensor y = transposed ? shg_conv_transpose(x, ones(ctx, SHG_DIMS(2, 1, 1)), bias, NULL)
                                  : shg_conv(x, ones(ctx, SHG_DIMS(1, 2, 1)), bias, NULL);
        assert_values(y, 12, 12, 12);
        shg_backward(shg_sum(y));
        assert_values(shg_grad_of(bias), 3);
    }
}

static void the_second_derivative_reaches_the_weight(void **state) {
    shg_tensor x = shg_require_grad(ramp(*state, 8, SHG_DIMS(5, 3)));
    shg_tensor w = shg_require_grad(ones(*state, SHG_DIMS(1, 1, 3)));
    shg_tensor dx = shg_grad(shg_conv(x, w, SHG_NONE, CONV(.padding = SHG_DIMS(1))), x);
    shg_backward(shg_sum(shg_square(dx)));
    assert_values(shg_grad_of(w), 40, 44, 40);
}

static void a_result_of_the_same_size_keeps_the_split(void **state) {
    shg_tensor x = ramp(*state, 8, SHG_DIMS(1, 0, 7)), w = ones(*state, SHG_DIMS(1, 1, 5));
    const shg_conv_opts *causal = CONV(.padding = SHG_DIMS(4), .padding_high = SHG_DIMS(0));
    shg_tensor ys[] = {shg_conv(x, w, SHG_NONE, causal),
                       shg_conv_transpose(x, w, SHG_NONE, causal)};
    shg_block want, got;
    assert_int_equal(shg_block_of(x, &want), SHG_OK);
    for (int i = 0; i < 2; i++) {
        assert_int_equal(shg_block_of(ys[i], &got), SHG_OK);
        assert_int_equal(got.offset[2], want.offset[2]);
        assert_int_equal(got.shape[2], want.shape[2]);
    }
}

static void the_transpose_is_the_adjoint_for_every_edge(void **state) {
    shg_ctx *ctx = *state;
    shg_tensor x = normal(ctx, SHG_DIMS(2, 4, 6, 9), shg_split(ctx, SHG_DIMS(2, 3)), 1);
    shg_tensor y = normal(ctx, SHG_DIMS(2, 6, 3, 3), shg_split(ctx, SHG_DIMS(3, 2)), 2);
    shg_tensor w = normal(ctx, SHG_DIMS(6, 2, 4, 3), NULL, 3);
    for (shg_edge edge = 0; edge < SHG_EDGE_NONE; edge++) {
        const shg_conv_opts *opts =
            CONV(.stride = SHG_DIMS(2, 3), .dilation = SHG_DIMS(1, 2), .groups = 2, .same = true,
                 .edges = {edge, SHG_EDGE_PERIODIC});
        assert_close(shg_conv_transpose(y, w, SHG_NONE, opts),
                     shg_grad(shg_mul(shg_conv(x, w, SHG_NONE, opts), y), x), 1e-12);
    }
}

/* The result, its gradients by the three inputs, and the gradients of their squares. */
static void two_orders(shg_tensor y, const shg_tensor *inputs, shg_tensor *found) {
    found[0] = y;
    shg_grads(shg_square(y), inputs, 3, found + 1, SHG_OPTS(shg_grads_opts, .record = true));
    shg_tensor penalty = shg_sum(shg_square(found[1]));
    for (int i = 2; i < 4; i++) penalty = shg_add(penalty, shg_sum(shg_square(found[i])));
    shg_grads(penalty, inputs, 3, found + 4, NULL);
}

static void fused_gelu_matches_its_parts_on_every_split(void **state) {
    shg_ctx *ctx = *state;
    const shg_dims splits[][2] = {{SHG_DIMS(0, 2), SHG_NO_DIMS},
                                  {SHG_DIMS(2, 3), SHG_NO_DIMS},
                                  {SHG_DIMS(1, 2), SHG_DIMS(1)},
                                  {SHG_DIMS(SHG_REPLICATE, 1), SHG_DIMS(0, 1)},
                                  {SHG_DIMS(1, SHG_REPLICATE), SHG_DIMS(0, 1)}};
    for (int i = 0; i < 10; i++) {
        shg_tensor (*conv)(shg_tensor, shg_tensor, shg_tensor, const shg_conv_opts *) =
            i % 2 ? shg_conv_transpose : shg_conv;
        shg_tensor found[2][7];
        for (int fused = 0; fused < 2; fused++) {
            shg_tensor in[] = {normal(ctx, SHG_DIMS(2, 3, 5, 4),
                                      fused ? shg_split(ctx, splits[i / 2][0]) : NULL, 1),
                               normal(ctx, SHG_DIMS(3, 3, 3, 2),
                                      fused ? shg_split(ctx, splits[i / 2][1]) : NULL, 2),
                               normal(ctx, SHG_DIMS(3), NULL, 3)};
            shg_tensor y = conv(in[0], in[1], in[2], CONV(.same = true, .gelu = fused));
            two_orders(fused ? y : shg_gelu(y), in, found[fused]);
        }
        for (int k = 0; k < 7; k++) assert_close(found[1][k], found[0][k], 1e-11);
    }
}

/* Halos hide behind the interior only if the ranks are on several hosts, as they seem here. */
static void hiding_halos_changes_nothing(void **state) {
    shg_ctx *ctx = *state;
    const shg_conv_opts *options[] = {
        CONV(.same = true, .gelu = true),
        CONV(.stride = SHG_DIMS(2, 1), .padding = SHG_DIMS(3, 0), .edges = {SHG_EDGE_REFLECT}),
        CONV(.dilation = SHG_DIMS(5, 2), .same = true,
             .edges = {SHG_EDGE_PERIODIC, SHG_EDGE_PERIODIC})};
    const shg_layout *splits[][2] = {
        {shg_split(ctx, SHG_DIMS(2, 3)), NULL},
        {split_as(ctx, 2, SHG_DIMS(40, 0, 3)), NULL},
        {shg_split(ctx, SHG_DIMS(SHG_REPLICATE, 2)), shg_split(ctx, SHG_DIMS(0))}};
    for (int i = 0; i < 18; i++) {
        shg_step_begin(ctx);
        shg_tensor found[2][7];
        int64_t sent[2];
        for (int hidden = 0; hidden < 2; hidden++) {
            ctx->device.host_ranks = hidden ? 1 : shg_ranks(ctx);
            shg_tensor in[] = {normal(ctx, SHG_DIMS(1, 2, 43, 21), splits[i / 6][0], 1),
                               normal(ctx, SHG_DIMS(2, 2, 3, 4), splits[i / 6][1], 2),
                               normal(ctx, SHG_DIMS(2), NULL, 3)};
            shg_reset_counters(ctx);
            shg_tensor y =
                (i % 2 ? shg_conv_transpose : shg_conv)(in[0], in[1], in[2], options[i / 2 % 3]);
            sent[hidden] = shg_count(ctx, SHG_BYTES_SENT);
            two_orders(y, in, found[hidden]);
        }
        assert_int_equal(sent[1], sent[0]);
        for (int k = 0; k < 7; k++) assert_close(found[1][k], found[0][k], 1e-11);
        assert_int_equal(shg_step_end(ctx), SHG_OK);
    }
}

static int allocations_left;

static void *scarce_allocate(shg_device *device, size_t bytes) {
    return allocations_left-- > 0 ? shg_cpu_backend.allocate(device, bytes) : NULL;
}

/* A failed allocation empties the pool, so each step gets one allocation further. */
static void memory_may_run_out_on_one_rank_at_any_point(void **state) {
    (void)state;
    for (int hidden = 0; hidden < 2; hidden++) {
        shg_backend scarce = shg_cpu_backend;
        shg_ctx *ctx = shg_open_on(MPI_COMM_WORLD, NULL, &scarce);
        if (shg_rank(ctx) == shg_ranks(ctx) - 1) scarce.allocate = scarce_allocate;
        if (hidden) ctx->device.host_ranks = 1;
        int allowed = 0;
        for (shg_status status = SHG_ERR_MEMORY; status != SHG_OK; allowed++) {
            allocations_left = allowed;
            shg_step_begin(ctx);
            shg_tensor x = normal(ctx, SHG_DIMS(1, 3, 40, 9), shg_split(ctx, SHG_DIMS(2)), 1);
            shg_tensor w = normal(ctx, SHG_DIMS(5, 3, 3, 3), NULL, 2);
            shg_backward(shg_sum(shg_conv(x, w, SHG_NONE, CONV(.same = true, .gelu = true))));
            status = shg_step_end(ctx);
            assert_true(status == SHG_OK || status == SHG_ERR_MEMORY);
            assert_int_equal(shg_count(ctx, SHG_BYTES_LIVE), 0);
            assert_in_range(allowed, 0, 60);
        }
        assert_true(allowed > 5);
        shg_close(ctx);
    }
}

static void types_are_promoted_and_an_empty_batch_works(void **state) {
    shg_ctx *ctx = *state;
    shg_tensor y = box_sum(shg_cast(ramp(ctx, 4, SHG_DIMS(1, 3)), SHG_I64), 2, NULL);
    assert_int_equal(shg_dtype_of(y), SHG_F64);
    assert_values(y, 3, 5, 7);
    shg_tensor w = shg_require_grad(ones(ctx, SHG_DIMS(1, 1, 2)));
    y = shg_conv(shg_zeros(ctx, SHG_F32, SHG_DIMS(0, 1, 4), shg_split(ctx, SHG_DIMS(2))), w,
                 SHG_NONE, NULL);
    assert_int_equal(shg_size(y, 2), 3);
    assert_values(shg_grad(y, w), 0, 0);
}

static void bad_arguments_are_named(void **state) {
    shg_ctx *ctx = *state;
    const struct {
        const shg_conv_opts *opts;
        const char *cause;
    } rows[] = {
        {CONV(.stride = SHG_DIMS(0)), "stride is 0"},
        {CONV(.dilation = SHG_DIMS(1, 1)), "dilation has 2 values"},
        {CONV(.padding = SHG_DIMS(-1)), "padding is -1"},
        {CONV(.padding = SHG_DIMS(INT64_MAX)), "2^31"},
        {CONV(.dilation = SHG_DIMS(2)), "the kernel spans 5 cells on axis 2, which has 4"},
        {CONV(.groups = 2), "does not divide into 2 groups"},
        {CONV(.same = true, .padding = SHG_DIMS(1)), "`same`"},
        {CONV(.output_padding = SHG_DIMS(1)), "only a transposed"},
        {CONV(.edges = {SHG_EDGE_NONE}), "an edge must be"},
    };
    shg_tensor x = ramp(ctx, 4, SHG_DIMS(2, 2)), w = ones(ctx, SHG_DIMS(1, 1, 3));
    for (size_t i = 0; i < sizeof rows / sizeof *rows; i++) {
        shg_conv(x, w, SHG_NONE, rows[i].opts);
        assert_fails(ctx, rows[i].cause);
    }
    shg_conv(x, ones(ctx, SHG_DIMS(1, 2, 3)), SHG_NONE, NULL);
    assert_fails(ctx, "takes 2 input channels, not 1");
    shg_conv(x, w, ones(ctx, SHG_DIMS(2)), NULL);
    assert_fails(ctx, "the bias is (2");
    shg_conv(ones(ctx, SHG_DIMS(1, 4)), w, SHG_NONE, NULL);
    assert_fails(ctx, "1 to 3 grid axes");
    shg_conv(x, shg_cast(w, SHG_C64), SHG_NONE, NULL);
    assert_fails(ctx, "real tensors");
    shg_conv(x, SHG_NONE, SHG_NONE, NULL);
    assert_fails(ctx, "a weight");
    shg_conv_transpose(x, w, SHG_NONE, CONV(.output_padding = SHG_DIMS(1)));
    assert_fails(ctx, "below the stride");
    shg_conv_transpose(x, w, SHG_NONE, CONV(.padding = SHG_DIMS(3)));
    assert_fails(ctx, "leaves no outputs");
    assert_values(shg_conv(x, w, SHG_NONE, NULL), 6, 9);
}

static void a_layer_applies_its_own_parameters(void **state) {
    shg_ctx *ctx = *state;
    shg_params *params = shg_params_new(ctx);
    const shg_conv_opts *opts = CONV(.stride = SHG_DIMS(2), .groups = 2, .same = true);
    shg_conv_layer *down = shg_conv_layer_new(
        params, "down", 4, 6, SHG_DIMS(3, 2),
        SHG_OPTS(shg_conv_layer_opts, .conv = opts, .layout = shg_split(ctx, SHG_DIMS(0))));
    shg_conv_layer *up = shg_conv_layer_new(
        params, "up", 6, 4, SHG_DIMS(2, 2),
        SHG_OPTS(shg_conv_layer_opts, .conv = opts, .transposed = true, .no_bias = true));
    assert_int_equal(shg_params_count(params), 3);
    shg_tensor weight = shg_params_get(params, "down.weight"),
               bias = shg_params_get(params, "down.bias");
    assert_int_equal(shg_placements(bias).at[0], shg_placements(weight).at[0]);
    double largest = shg_item(shg_max(shg_abs(weight))); /* 1 / sqrt(2 x 3 x 2) is 0.2887 */
    assert_true(largest > 0.25 && largest < 0.2887);

    shg_tensor x = shg_normal(ctx, SHG_F32, SHG_DIMS(1, 4, 6, 4), shg_split(ctx, SHG_DIMS(2)), 1);
    shg_tensor y = shg_conv_layer_apply(down, x);
    assert_close(y, shg_conv(x, weight, bias, opts), 0);
    assert_close(shg_conv_layer_apply(up, y),
                 shg_conv_transpose(y, shg_params_get(params, "up.weight"), SHG_NONE, opts), 0);
    shg_conv_layer_free(up);

    assert_null(shg_conv_layer_new(params, "odd", 3, 4, SHG_DIMS(3),
                                   SHG_OPTS(shg_conv_layer_opts, .conv = opts)));
    assert_fails(ctx, "multiples of the 2 groups");
    assert_null(shg_conv_layer_new(params, "flat", 2, 2, SHG_NO_DIMS, NULL));
    assert_fails(ctx, "1 to 3 positive sizes");
    shg_conv_layer_apply(NULL, x);
    assert_fails(ctx, "the layer is null");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CTX_TEST(halos_cross_empty_and_narrow_shards),
        CTX_TEST(strides_stay_in_phase),
        CTX_TEST(padding_is_added_only_at_the_ends),
        CTX_TEST(a_bias_counts_once_in_a_sum_over_ranks),
        CTX_TEST(the_second_derivative_reaches_the_weight),
        CTX_TEST(a_result_of_the_same_size_keeps_the_split),
        MESH_TEST(the_transpose_is_the_adjoint_for_every_edge),
        MESH_TEST(fused_gelu_matches_its_parts_on_every_split),
        MESH_TEST(hiding_halos_changes_nothing),
        cmocka_unit_test(memory_may_run_out_on_one_rank_at_any_point),
        CTX_TEST(types_are_promoted_and_an_empty_batch_works),
        CTX_TEST(bad_arguments_are_named),
        CTX_TEST(a_layer_applies_its_own_parameters),
    };
    return RUN_MPI_TESTS(tests);
}
