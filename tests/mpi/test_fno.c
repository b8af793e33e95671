/* The FNO model: its parameters, its values, what it sends and what it holds. */
#include <math.h>
#include <stdio.h>

#include "support/harness.h"

static shg_tensor named(shg_params *params, const char *format, int layer) {
    char name[32];
    snprintf(name, sizeof name, format, layer);
    return shg_params_get(params, name);
}

static void assert_shape(shg_tensor x, shg_dims shape) {
    shg_dims got = shg_shape(x);
    assert_int_equal(got.count, shape.count);
    assert_memory_equal(got.at, shape.at, (size_t)shape.count * sizeof *shape.at);
}

static void test_parameters(void **state) {
    shg_ctx *ctx = *state;
    shg_params *params = shg_params_new(ctx);
    shg_fno_new(params,
                SHG_OPTS(shg_fno_opts, .modes = SHG_DIMS(3, 5), .in_channels = 2, .width = 16));
    assert_int_equal(shg_params_count(params), 6 + 3 * 4);
    assert_shape(shg_params_get(params, "lift.w"), SHG_DIMS(16, 2));
    assert_shape(shg_params_get(params, "hidden.b"), SHG_DIMS(128));
    assert_shape(shg_params_get(params, "out.w"), SHG_DIMS(1, 128));
    shg_tensor spectral = shg_params_get(params, "spectral3");
    assert_shape(spectral, SHG_DIMS(16, 16, 6, 5));
    assert_true(fabs(shg_item(shg_mean(shg_imag(spectral))) * 16 * 16 - 0.5) < 0.02);
    assert_true(fabs(shg_item(shg_max(shg_params_get(params, "hidden.b"))) - 0.24) < 0.01);

    shg_fno_free(shg_fno_new(
        params, SHG_OPTS(shg_fno_opts, .modes = SHG_DIMS(2), .layers = 1, .prefix = "b.")));
    assert_shape(shg_params_get(params, "b.spectral0"), SHG_DIMS(32, 32, 2));
}

static shg_tensor layer(shg_params *params, const char *weight, const char *bias, int index,
                        shg_tensor x) {
    return shg_pointwise(x, named(params, weight, index), named(params, bias, index));
}

/* The network as the paper writes it, with a quarter of padding. */
static shg_tensor written_out(shg_params *params, int layers, shg_tensor x) {
    shg_dims shape = shg_shape(x), high = {.count = shape.count - 2};
    for (int a = 0; a < high.count; a++) high.at[a] = shape.at[a + 2] / 4;
    x = shg_pad(layer(params, "lift.w", "lift.b", 0, x), (shg_dims){.count = high.count}, high,
                NULL);
    for (int i = 0; i < layers; i++) {
        x = shg_add(shg_spectral_conv(x, named(params, "spectral%d", i)),
                    layer(params, "skip%d.w", "skip%d.b", i, x));
        if (i < layers - 1) x = shg_gelu(x);
    }
    for (int d = 2; d < shape.count; d++) x = shg_slice(x, d, 0, shape.at[d], 1);
    return layer(params, "out.w", "out.b", 0,
                 shg_gelu(layer(params, "hidden.w", "hidden.b", 0, x)));
}

static void test_split_model_equals_the_network_on_one_rank(void **state) {
    enum { LAYERS = 2, COUNT = 6 + 3 * LAYERS };
    shg_ctx *ctx = *state;
    const shg_dims shapes[] = {SHG_DIMS(2, 2, 17), SHG_DIMS(3, 2, 9, 13), SHG_DIMS(1, 2, 4, 5, 3)};
    for (int i = 0; i < 3; i++) {
        shg_params *params = shg_params_new(ctx);
        shg_dtype dtype = i == 1 ? SHG_F64 : SHG_F32;
        shg_fno *net = shg_fno_new(params, SHG_OPTS(shg_fno_opts, .modes = {i + 1, {3, 2, 2}},
                                                    .in_channels = 2, .out_channels = i + 1,
                                                    .width = 5, .layers = LAYERS, .hidden = 9,
                                                    .padding = 0.25, .dtype = dtype));
        shg_tensor all[COUNT], got[COUNT], want[COUNT];
        for (int p = 0; p < COUNT; p++) {
            all[p] = shg_params_get(params, shg_params_name(params, p));
            shg_copy(all[p], shg_mul_scalar(shg_normal(ctx, shg_dtype_of(all[p]), shg_shape(all[p]),
                                                       NULL, shg_next_key(ctx)),
                                            0.4));
        }
        const shg_layout *layout =
            shg_fno_layout(net, shg_split(ctx, SHG_DIMS(i == 1 ? 0 : 2, -1)), shapes[i]);
        shg_tensor x = shg_normal(ctx, dtype, shapes[i], layout, 1), y = shg_fno_apply(net, x);
        shg_tensor plain = written_out(params, LAYERS, shg_redistribute(x, NULL));
        assert_ptr_equal(shg_layout_of(y), shg_layout_of(x));
        assert_close(y, plain, i == 1 ? 1e-12 : 1e-5);
        shg_grads(shg_square(y), all, COUNT, got, NULL);
        shg_grads(shg_square(plain), all, COUNT, want, NULL);
        for (int p = 0; p < COUNT; p++) assert_close(got[p], want[p], i == 1 ? 1e-12 : 1e-5);
        shg_params_free(params);
    }
}

/* One training step on a square grid, split by rows. It leaves its figures in the counters. */
static void take_step(shg_ctx *ctx, shg_fno *net, shg_optim *adam, int64_t side, bool balanced) {
    shg_dims shape = SHG_DIMS(2, 1, side, side);
    const shg_layout *rows = shg_split(ctx, SHG_DIMS(2));
    shg_step_begin(ctx);
    shg_tensor x =
        shg_full(ctx, SHG_F32, shape, balanced ? shg_fno_layout(net, rows, shape) : rows, 1);
    shg_reset_counters(ctx);
    shg_backward(shg_relative_l2(shg_fno_apply(net, x), x));
    shg_optim_step(adam);
    assert_int_equal(shg_step_end(ctx), SHG_OK);
}

static void test_bytes_sent_do_not_grow_with_the_grid(void **state) {
    shg_ctx *ctx = *state;
    for (int i = 0; i < 3; i++) {
        shg_params *params = shg_params_new(ctx);
        shg_fno *net =
            shg_fno_new(params, SHG_OPTS(shg_fno_opts, .modes = SHG_DIMS(4, 4), .width = 8,
                                         .layers = 2, .hidden = 8, .padding = i ? 0.5 : 0));
        shg_optim *adam = shg_adam(params, NULL);
        take_step(ctx, net, adam, 16, i == 2);
        int64_t coarse = shg_count(ctx, SHG_BYTES_SENT);
        take_step(ctx, net, adam, 67, i == 2);
        assert_int_equal(shg_count(ctx, SHG_BYTES_SENT), coarse);
    }
}

/* Of M modes, with P ranks, each sends 8 B (in + out) M (P - 1) / P bytes each way. */
static void test_only_kept_modes_are_sent(void **state) {
    shg_ctx *ctx = *state;
    const shg_layout *rows = shg_split(ctx, SHG_DIMS(2));
    shg_tensor x = shg_require_grad(shg_normal(ctx, SHG_F32, SHG_DIMS(2, 3, 40, 9), rows, 1));
    shg_tensor spectral =
        shg_require_grad(shg_normal(ctx, SHG_C64, SHG_DIMS(3, 5, 12, 4), rows, 2));
    shg_tensor weight = shg_normal(ctx, SHG_F32, SHG_DIMS(5, 3), NULL, 3), grads[2];
    int64_t bytes = 8 * 2 * (3 + 5) * 48 * (shg_ranks(ctx) - 1) / shg_ranks(ctx);
    for (int fused = 0; fused < 2; fused++) {
        shg_reset_counters(ctx);
        shg_tensor y = fused ? shg_fno_block(x, spectral, weight, SHG_NONE, NULL)
                             : shg_spectral_conv(x, spectral);
        assert_int_equal(shg_count(ctx, SHG_BYTES_SENT), bytes);
        shg_grads(y, (shg_tensor[]){x, spectral}, 2, grads, NULL);
        assert_int_equal(shg_count(ctx, SHG_BYTES_SENT), 2 * bytes);
    }
}

/* So much padding leaves the last ranks with no points of the input. */
static void test_padded_grid_is_dealt_evenly(void **state) {
    shg_ctx *ctx = *state;
    shg_dims shape = SHG_DIMS(1, 1, 10), padding = SHG_DIMS(14);
    shg_tensor x =
        shg_full(ctx, SHG_F32, shape,
                 shg_split_for_padding(ctx, shg_split(ctx, SHG_DIMS(-1)), shape, padding), 1);
    shg_tensor one = shg_full(ctx, SHG_F32, SHG_DIMS(1, 1), NULL, 1),
               none = shg_zeros(ctx, SHG_C64, SHG_DIMS(1, 1, 1), NULL);
    shg_tensor y =
        shg_fno_block(x, none, one, SHG_NONE, SHG_OPTS(shg_fno_block_opts, .padding = padding));
    shg_block block;
    assert_int_equal(shg_block_of(y, &block), SHG_OK);
    assert_int_equal(block.shape[2], 24 / shg_ranks(ctx));
    assert_close(y, shg_pad(x, SHG_DIMS(0), padding, NULL), 1e-6);
    y = shg_fno_head(y, one, SHG_NONE, one, SHG_NONE,
                     SHG_OPTS(shg_fno_head_opts, .padding = padding));
    assert_ptr_equal(shg_layout_of(y), shg_layout_of(x));
}

/* Four layers keep a field each, and the backward pass adds one gradient. */
static void test_a_step_holds_under_six_fields(void **state) {
    shg_ctx *ctx = *state;
    shg_params *params = shg_params_new(ctx);
    shg_fno *net = shg_fno_new(
        params, SHG_OPTS(shg_fno_opts, .modes = SHG_DIMS(2, 2), .width = 16, .padding = 0.125));
    shg_optim *adam = shg_adam(params, NULL);
    int64_t peaks[2], sides[] = {32, 128};
    for (int i = -1; i < 2; i++) {
        take_step(ctx, net, adam, sides[i > 0], true);
        peaks[i > 0] = shg_count(ctx, SHG_BYTES_PEAK);
    }
    int64_t field = 2 * 16 * (144 * 144 - 36 * 36) * 4 / shg_ranks(ctx);
    assert_in_range(peaks[1] - peaks[0], 4 * field, 6 * field);
}

static void test_bad_options_and_inputs(void **state) {
    shg_ctx *ctx = *state;
    shg_params *params = shg_params_new(ctx);
    assert_null(shg_fno_new(params, NULL));
    assert_fails(ctx, ".modes needs a count");
    shg_fno_new(params, SHG_OPTS(shg_fno_opts, .modes = SHG_DIMS(4, 0)));
    assert_fails(ctx, ".modes is 0");
    shg_fno_new(params, SHG_OPTS(shg_fno_opts, .modes = SHG_DIMS(4), .width = -1));
    assert_fails(ctx, ".width is -1");
    shg_fno_new(params, SHG_OPTS(shg_fno_opts, .modes = SHG_DIMS(4), .padding = NAN));
    assert_fails(ctx, ".padding is nan");
    assert_int_equal(shg_params_count(params), 0);

    shg_fno *net = shg_fno_new(params, SHG_OPTS(shg_fno_opts, .modes = SHG_DIMS(4), .width = 4));
    shg_tensor x = shg_zeros(ctx, SHG_F32, SHG_DIMS(2, 1, 8), NULL);
    shg_fno_apply(net, shg_unsqueeze(x, -1));
    assert_fails(ctx, "takes (batch, 1, grid...) on a 1-D grid");
    shg_fno_apply(NULL, x);
    assert_fails(ctx, "the model is null");
    shg_params_free(params);
    shg_fno_apply(net, x);
    assert_fails(ctx, "fno");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        MESH_TEST(test_parameters),
        MESH_TEST(test_split_model_equals_the_network_on_one_rank),
        CTX_TEST(test_bytes_sent_do_not_grow_with_the_grid),
        CTX_TEST(test_only_kept_modes_are_sent),
        CTX_TEST(test_padded_grid_is_dealt_evenly),
        CTX_TEST(test_a_step_holds_under_six_fields),
        CTX_TEST(test_bad_options_and_inputs),
    };
    return RUN_MPI_TESTS(tests);
}
