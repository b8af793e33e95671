/* Float32 sums of very many terms keep their digits, and so agree on every number of ranks. A plain
 * running sum of ones stops at 2^24, and one of 0.1 is off by 1e-3 after a hundred thousand. */
#include "support/harness.h"

static const double tenth = (double)0.1F;

static shg_tensor filled(shg_ctx *ctx, shg_dims shape, int split, double value) {
    return shg_full(ctx, SHG_F32, shape, split < 0 ? NULL : shg_split(ctx, SHG_DIMS(split)), value);
}

#define assert_all(x, value) check_all(x, value, __LINE__)
static void check_all(shg_tensor x, double value, int line) {
    check_close(x, shg_full_like(shg_cast(x, SHG_F64), value), 1e-5, __FILE__, line);
}

static void index_add_counts_past_two_to_the_24(void **state) {
    shg_ctx *ctx = *state;
    int64_t count = 18000000;
    shg_tensor index = shg_zeros(ctx, SHG_I64, SHG_DIMS(count), shg_split(ctx, SHG_DIMS(0)));
    shg_tensor ones = shg_expand(filled(ctx, SHG_DIMS(1), -1, 1), SHG_DIMS(count));
    assert_values(shg_index_add(filled(ctx, SHG_DIMS(2), -1, 0), 0, index, ones), (double)count, 0);
}

/* A few rows have many terms and the others few, in each plane of a table that is split on them. */
static void index_add_mixes_long_sums_with_short_ones(void **state) {
    shg_ctx *ctx = *state;
    int64_t count = 100000;
    shg_tensor draws = shg_uniform(ctx, SHG_F64, SHG_DIMS(count), shg_split(ctx, SHG_DIMS(0)), 1);
    shg_tensor index = shg_cast(shg_mul_scalar(shg_pow(draws, 40), 500), SHG_I64);
    for (int parts = 1; parts <= 2; parts++) {
        shg_dtype narrow = parts == 1 ? SHG_F32 : SHG_C64, wide = parts == 1 ? SHG_F64 : SHG_C128;
        shg_tensor table =
            shg_normal(ctx, narrow, SHG_DIMS(2, 500, 3), shg_split(ctx, SHG_DIMS(1)), 2);
        shg_tensor row = shg_normal(ctx, narrow, SHG_DIMS(2, 1, 3), NULL, 3);
        shg_tensor rows = shg_expand(row, SHG_DIMS(2, count, 3));
        assert_close(shg_index_add(table, 1, index, rows),
                     shg_index_add(shg_cast(table, wide), 1, index, rows), 1e-6);
    }
}

/* With x of 0.1 and g of 1, the gradient of each weight is a tenth of the number of outputs. The
 * cases are lanewise, a plain GEMM, and Winograd's. */
static void a_convolutions_weight_gradient_sums_every_cell(void **state) {
    shg_ctx *ctx = *state;
    const int64_t cases[][3] = {
        {1, 1, 18000000}, {2, 9, 500000}, {8, 8, 500000}}; /* in, out, cells */
    for (int i = 0; i < 3; i++) {
        int64_t inputs = cases[i][0], cells = cases[i][2], rows = 1000;
        shg_step_begin(ctx);
        shg_tensor x = filled(ctx, SHG_DIMS(1, inputs, rows + 2, cells / rows), 2, tenth);
        shg_tensor w = shg_require_grad(filled(ctx, SHG_DIMS(cases[i][1], inputs, 3, 1), -1, 1));
        shg_tensor y = shg_conv(x, w, SHG_NONE, NULL);
        assert_all(pull_back(y, w, shg_full_like(y, 1)), tenth * (double)cells);
        assert_int_equal(shg_step_end(ctx), SHG_OK);
    }
}

static void a_convolution_sums_a_long_kernel(void **state) {
    shg_ctx *ctx = *state;
    for (int64_t outputs = 1; outputs <= 9; outputs += 8) {
        shg_tensor x = filled(ctx, SHG_DIMS(1, 2, 100000), -1, tenth);
        assert_all(shg_conv(x, filled(ctx, SHG_DIMS(outputs, 2, 100000), -1, 1), SHG_NONE, NULL),
                   tenth * 200000);
    }
}

static void particles_may_crowd_into_one_cell(void **state) {
    shg_ctx *ctx = *state;
    int64_t count = 300000;
    for (int axes = 1; axes <= 3; axes++) {
        shg_tensor positions = filled(ctx, SHG_DIMS(count, axes), 0, 0.5);
        shg_tensor mass = filled(ctx, SHG_DIMS(count), 0, tenth);
        shg_tensor field = shg_cic_paint(positions, mass, (shg_dims){axes, {2, 2, 2}}, NULL);
        assert_all(field, tenth * (double)count / (1 << axes));
    }
}

static void a_huge_mass_spoils_no_other_cell(void **state) {
    shg_ctx *ctx = *state;
    shg_tensor positions = tensor_of(ctx, SHG_DIMS(2, 1), NULL, VALUES(0, 2.25));
    shg_tensor mass = tensor_of(ctx, SHG_DIMS(2), NULL, VALUES(1e20, 1));
    shg_tensor field =
        shg_cic_paint(shg_cast(positions, SHG_F32), shg_cast(mass, SHG_F32), SHG_DIMS(4), NULL);
    assert_values(shg_slice(field, 0, 1, 4, 1), 0, 0.75, 0.25);
}

static void resampling_adds_up_every_reader(void **state) {
    shg_ctx *ctx = *state;
    int64_t count = 300000;
    shg_tensor x = shg_require_grad(filled(ctx, SHG_DIMS(1, 1, 1), -1, 1));
    shg_tensor y = shg_interpolate(x, SHG_DIMS(count), SHG_NEAREST);
    assert_all(pull_back(y, x, shg_full_like(y, tenth)), tenth * (double)count);
    shg_tensor line = filled(ctx, SHG_DIMS(1, 1, count), 2, tenth);
    assert_all(shg_avg_pool(line, SHG_DIMS(count), NULL), tenth);
}

static void norms_and_softmax_sum_long_axes(void **state) {
    shg_ctx *ctx = *state;
    int64_t count = 300000;
    shg_tensor x = shg_normal(ctx, SHG_F32, SHG_DIMS(count, 2), shg_split(ctx, SHG_DIMS(0)), 1);
    shg_tensor bias = shg_require_grad(filled(ctx, SHG_DIMS(2), -1, 0));
    shg_tensor normed[] = {shg_layer_norm(x, 1, SHG_NONE, bias, NULL),
                           shg_batch_norm(x, SHG_NONE, bias, NULL)};
    for (int i = 0; i < 2; i++)
        assert_all(pull_back(normed[i], bias, shg_full_like(x, tenth)), tenth * (double)count);
    shg_tensor peak = tensor_of(ctx, SHG_DIMS(1), NULL, VALUES(2));
    shg_tensor line = shg_pad(shg_cast(peak, SHG_F32), SHG_DIMS(0), SHG_DIMS(count), NULL);
    assert_all(shg_sum(shg_softmax(line, 0)), 1);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CTX_TEST(index_add_counts_past_two_to_the_24),
        CTX_TEST(index_add_mixes_long_sums_with_short_ones),
        CTX_TEST(a_convolutions_weight_gradient_sums_every_cell),
        CTX_TEST(a_convolution_sums_a_long_kernel),
        CTX_TEST(particles_may_crowd_into_one_cell),
        CTX_TEST(a_huge_mass_spoils_no_other_cell),
        CTX_TEST(resampling_adds_up_every_reader),
        CTX_TEST(norms_and_softmax_sum_long_axes),
    };
    return RUN_MPI_TESTS(tests);
}
