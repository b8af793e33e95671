/* The ops of spectral.h: against their definitions, their unfused forms and finite differences. */
#include <math.h>

#include "support/functions.h"

static shg_dtype complex_of(shg_dtype real) {
    return real == SHG_F32 ? SHG_C64 : SHG_C128;
}

static void test_ones_stay_ones_on_an_odd_grid(void **state) {
    shg_ctx *ctx = *state;
    shg_tensor x =
        shg_full(ctx, SHG_F32, SHG_DIMS(1, 1, 5, 4), split_as(ctx, 2, SHG_DIMS(3, 0, 2)), 1);
    assert_close(shg_spectral_conv(x, shg_full(ctx, SHG_C64, SHG_DIMS(1, 1, 4, 3), NULL, 1)), x,
                 1e-6);
}

/* The mean is doubled, frequency 1 turned a quarter, and frequency 2 dropped. */
static void test_a_wave_is_turned_by_its_weight(void **state) {
    shg_ctx *ctx = *state;
    shg_tensor x =
        tensor_of(ctx, SHG_DIMS(1, 1, 4), split_as(ctx, 2, SHG_DIMS(1, 3)), VALUES(5, 2, 3, 2));
    shg_tensor weight =
        shg_from_global(ctx, SHG_C128, SHG_DIMS(1, 1, 2), NULL, (double[]){2, 7, 0, 1});
    assert_values(shg_spectral_conv(x, weight), 6, 5, 6, 7);
}

/* A weight that is padded with many modes of zero takes the FFT. */
static void test_many_modes_agree_with_few(void **state) {
    shg_ctx *ctx = *state;
    const shg_layout *split = shg_split(ctx, SHG_DIMS(2));
    shg_tensor line[] = {draw_leaf(ctx, SHG_F64, SHG_DIMS(2, 2, 400), split),
                         draw_leaf(ctx, SHG_C128, SHG_DIMS(2, 3, 5), NULL)};
    shg_tensor many = shg_pad(line[1], SHG_DIMS(0), SHG_DIMS(300), NULL);
    assert_same_function(shg_spectral_conv(line[0], many), shg_spectral_conv(line[0], line[1]),
                         line, 2, 1e-12);
    for (int64_t rows = 3; rows <= 6; rows++) {
        shg_tensor plane[] = {draw_leaf(ctx, SHG_F64, SHG_DIMS(1, 2, rows, 301), split),
                              draw_leaf(ctx, SHG_C128, SHG_DIMS(2, 1, 5, 3), split)};
        many = shg_pad(plane[1], SHG_DIMS(0), SHG_DIMS(140), NULL);
        assert_same_function(shg_spectral_conv(plane[0], many),
                             shg_spectral_conv(plane[0], plane[1]), plane, 2, 1e-12);
    }
}

static shg_tensor plain_layer(shg_tensor x, shg_tensor weight, shg_tensor bias) {
    return shg_transpose(
        shg_add(shg_matmul(shg_transpose(x, 1, -1), shg_transpose(weight, 0, 1)), bias), 1, -1);
}

static void test_pointwise_is_a_matrix_product(void **state) {
    shg_ctx *ctx = *state;
    const shg_dims shapes[] = {SHG_DIMS(7, 5), SHG_DIMS(2, 5, 9), SHG_DIMS(2, 5, 3, 1, 2, 3),
                               SHG_DIMS(0, 5, 4)};
    for (int i = 0; i < 4; i++) {
        shg_tensor in[] = {draw_leaf(ctx, SHG_F32, shapes[i], shg_split(ctx, SHG_DIMS(0, -1))),
                           draw_leaf(ctx, SHG_F32, SHG_DIMS(19, 5), NULL),
                           draw_leaf(ctx, SHG_F32, SHG_DIMS(19), NULL)};
        assert_same_function(shg_pointwise(in[0], in[1], in[2]), plain_layer(in[0], in[1], in[2]),
                             in, 3, 1e-5);
    }
}

/* The inputs are x, the spectral weight, the weight and bias, and the lift's weight and bias. */
typedef struct {
    shg_dims shape, modes, padding;
    int64_t width; /* after the lift; 0 for none */
    bool gelu;
} block_case;

static int draw_block(shg_ctx *ctx, const block_case *c, shg_dtype real, const shg_layout *layout,
                      shg_tensor *in) {
    int64_t width = c->width ? c->width : c->shape.at[1], outs = 3;
    shg_dims kept = {c->shape.count, {width, outs}};
    for (int a = 0; a < c->modes.count; a++) kept.at[a + 2] = c->modes.at[a];
    in[0] = draw_leaf(ctx, real, c->shape, layout);
    in[1] = draw_leaf(ctx, complex_of(real), kept, shg_split(ctx, SHG_DIMS(2)));
    in[2] = draw_leaf(ctx, real, SHG_DIMS(outs, width), NULL);
    in[3] = draw_leaf(ctx, real, SHG_DIMS(outs), NULL);
    in[4] = c->width ? draw_leaf(ctx, real, SHG_DIMS(width, c->shape.at[1]), NULL) : SHG_NONE;
    in[5] = c->width ? draw_leaf(ctx, real, SHG_DIMS(width), NULL) : SHG_NONE;
    return c->width ? 6 : 4;
}

static shg_tensor fused_block(const shg_tensor *in, void *user) {
    const block_case *c = user;
    return shg_fno_block(in[0], in[1], in[2], in[3],
                         SHG_OPTS(shg_fno_block_opts, .lift_weight = c->width ? in[4] : SHG_NONE,
                                  .lift_bias = c->width ? in[5] : SHG_NONE, .padding = c->padding,
                                  .gelu = c->gelu));
}

static shg_tensor unfused_block(const shg_tensor *in, const block_case *c) {
    shg_tensor a = c->width ? plain_layer(in[0], in[4], in[5]) : in[0];
    if (c->padding.count) a = shg_pad(a, (shg_dims){.count = c->padding.count}, c->padding, NULL);
    if (c->gelu) a = shg_gelu(a);
    return shg_add(shg_spectral_conv(a, in[1]), plain_layer(a, in[2], in[3]));
}

static void test_block_equals_its_parts(void **state) {
    shg_ctx *ctx = *state;
    block_case cases[] = {
        {SHG_DIMS(3, 5, 23), SHG_DIMS(6), .gelu = true},
        {SHG_DIMS(1, 2, 900), SHG_DIMS(450), .gelu = true},
        {SHG_DIMS(0, 2, 5, 4), SHG_DIMS(2, 2), .width = 4},
        {SHG_DIMS(2, 0, 5, 4), SHG_DIMS(2, 2), .gelu = true},
        {SHG_DIMS(2, 2, 5, 4), SHG_DIMS(0, 2), .width = 4},
        {SHG_DIMS(2, 20, 9, 12), SHG_DIMS(4, 3), .gelu = false},
        {SHG_DIMS(2, 2, 9, 7), SHG_DIMS(5, 9), SHG_DIMS(2, 1), .width = 8},
        {SHG_DIMS(2, 2, 9, 7), SHG_DIMS(4, 2), SHG_DIMS(0, 3), .width = 8, .gelu = true},
        {SHG_DIMS(1, 3, 5, 4, 6), SHG_DIMS(4, 4, 2), SHG_DIMS(1, 1, 1), .width = 6},
    };
    for (int i = 0; i < 2 * (int)(sizeof cases / sizeof *cases); i++) {
        shg_tensor in[6];
        int count = draw_block(ctx, &cases[i / 2], i % 2 ? SHG_F64 : SHG_F32,
                               shg_split(ctx, SHG_DIMS(2, i % 4 < 2 ? 0 : 1)), in);
        assert_same_function(fused_block(in, &cases[i / 2]), unfused_block(in, &cases[i / 2]), in,
                             count, i % 2 ? 1e-12 : 1e-5);
    }
}

static shg_tensor fused_head(const shg_tensor *in, void *padding) {
    return shg_fno_head(in[0], in[1], in[2], in[3], in[4],
                        SHG_OPTS(shg_fno_head_opts, .padding = *(shg_dims *)padding));
}

static void draw_head(shg_ctx *ctx, shg_dtype real, shg_dims shape, const shg_layout *layout,
                      int64_t outs, shg_tensor *in) {
    const shg_dims shapes[] = {shape, SHG_DIMS(21, shape.at[1]), SHG_DIMS(21), SHG_DIMS(outs, 21),
                               SHG_DIMS(outs)};
    for (int i = 0; i < 5; i++) in[i] = draw_leaf(ctx, real, shapes[i], i == 0 ? layout : NULL);
}

static void test_head_equals_its_parts(void **state) {
    shg_ctx *ctx = *state;
    for (int i = 0; i < 8; i++) {
        shg_tensor in[5];
        shg_dims padding = i & 4 ? SHG_DIMS(6, 2) : SHG_DIMS(0, 0);
        draw_head(ctx, i & 1 ? SHG_F64 : SHG_F32, SHG_DIMS(2, 5, 11, 9),
                  shg_split(ctx, SHG_DIMS(2, 3)), i & 2 ? 3 : 1, in);
        shg_tensor x =
            shg_slice(shg_slice(in[0], 2, 0, 11 - padding.at[0], 1), 3, 0, 9 - padding.at[1], 1);
        assert_same_function(fused_head(in, &padding),
                             plain_layer(shg_gelu(plain_layer(x, in[1], in[2])), in[3], in[4]), in,
                             5, i & 1 ? 1e-12 : 1e-5);
    }
}

static shg_tensor convolution(const shg_tensor *in, void *user) {
    (void)user;
    return shg_spectral_conv(in[0], in[1]);
}

static void test_second_order_in_every_placement(void **state) {
    shg_ctx *ctx = *state;
    const shg_gradcheck_opts *opts =
        SHG_OPTS(shg_gradcheck_opts, .quick = true, .second_order = true, .splits = true);
    block_case cases[] = {{SHG_DIMS(2, 2, 5, 4), SHG_DIMS(3, 3), .gelu = true},
                          {SHG_DIMS(2, 1, 5), SHG_DIMS(3), SHG_DIMS(2), .width = 3}};
    shg_tensor in[6];
    for (int i = 0; i < 2; i++) {
        int count = draw_block(ctx, &cases[i], SHG_F64, shg_split(ctx, SHG_DIMS(2)), in);
        shg_gradcheck(fused_block, in, count, &cases[i], opts);
        if (i == 0) shg_gradcheck(convolution, in, 2, NULL, opts);
        assert_ok(ctx);
    }
    draw_head(ctx, SHG_F64, SHG_DIMS(2, 3, 6), shg_split(ctx, SHG_DIMS(2)), 2, in);
    shg_gradcheck(fused_head, in, 5, &SHG_DIMS(2), opts);
    assert_ok(ctx);
}

static void test_frozen_inputs_leave_the_other_gradients_alone(void **state) {
    shg_ctx *ctx = *state;
    block_case c = {SHG_DIMS(2, 4, 7, 6), SHG_DIMS(4, 2), .gelu = true};
    shg_tensor in[6], only[6] = {{0}};
    draw_block(ctx, &c, SHG_F32, shg_split(ctx, SHG_DIMS(2)), in);
    for (int i = 0; i < 4; i++) {
        for (int j = 0; j < 4; j++) only[j] = j == i ? in[j] : shg_detach(in[j]);
        assert_same_function(fused_block(only, &c), unfused_block(in, &c), &in[i], 1, 1e-5);
    }
}

static void test_modes_that_the_grid_lacks_are_never_read(void **state) {
    shg_ctx *ctx = *state;
    for (shg_dtype real = SHG_F32; real <= SHG_F64; real++) {
        shg_tensor x = draw(ctx, real, SHG_DIMS(1, 2, 4), shg_split(ctx, SHG_DIMS(2))),
                   weight = draw(ctx, complex_of(real), SHG_DIMS(2, 2, 3), NULL);
        shg_tensor spoiled =
            shg_pad(weight, SHG_DIMS(0), SHG_DIMS(2), SHG_OPTS(shg_pad_opts, .value = NAN));
        assert_close(shg_spectral_conv(x, spoiled), shg_spectral_conv(x, weight), 1e-6);
    }
}

static void test_bad_arguments(void **state) {
    shg_ctx *ctx = *state;
    shg_tensor in[6];
    draw_block(ctx, &(block_case){SHG_DIMS(2, 4, 7, 6), SHG_DIMS(4, 2), .width = 5}, SHG_F32, NULL,
               in);
    shg_tensor x = in[0], lifted = shg_pointwise(x, in[4], in[5]);
    shg_spectral_conv(x, in[1]);
    assert_fails(ctx, "needs a complex (4, out, modes...) of 4 axes");
    shg_spectral_conv(lifted, shg_real(in[1]));
    assert_fails(ctx, "the spectral weight is float32");
    shg_spectral_conv(shg_cast(lifted, SHG_C64), in[1]);
    assert_fails(ctx, "must be real");
    shg_spectral_conv(shg_slice(lifted, 2, 0, 0, 1), in[1]);
    assert_fails(ctx, "none of them empty");
    shg_spectral_conv(SHG_NONE, in[1]);
    assert_fails(ctx, "the field is absent");
    shg_pointwise(x, in[2], SHG_NONE);
    assert_fails(ctx, "4 channels need a real (out, 4)");
    shg_pointwise(x, in[4], in[3]);
    assert_fails(ctx, "the bias is float32 (3)");
    shg_fno_block(lifted, in[1], shg_slice(in[2], 0, 0, 2, 1), SHG_NONE, NULL);
    assert_fails(ctx, "the weight gives 2 channels");
    shg_fno_block(lifted, in[1], in[2], in[3],
                  SHG_OPTS(shg_fno_block_opts, .padding = SHG_DIMS(1)));
    assert_fails(ctx, "one for each grid axis");
    shg_fno_block(x, in[1], in[2], in[3], SHG_OPTS(shg_fno_block_opts, .lift_bias = in[5]));
    assert_fails(ctx, "weight is absent");
    shg_fno_head(x, in[4], in[5], in[2], in[3],
                 SHG_OPTS(shg_fno_head_opts, .padding = SHG_DIMS(8, 0)));
    assert_fails(ctx, "cannot have a padding of 8");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CTX_TEST(test_ones_stay_ones_on_an_odd_grid),
        CTX_TEST(test_a_wave_is_turned_by_its_weight),
        CTX_TEST(test_many_modes_agree_with_few),
        MESH_TEST(test_pointwise_is_a_matrix_product),
        MESH_TEST(test_block_equals_its_parts),
        MESH_TEST(test_head_equals_its_parts),
        MESH_TEST(test_second_order_in_every_placement),
        CTX_TEST(test_frozen_inputs_leave_the_other_gradients_alone),
        CTX_TEST(test_modes_that_the_grid_lacks_are_never_read),
        CTX_TEST(test_bad_arguments),
    };
    return RUN_MPI_TESTS(tests);
}
