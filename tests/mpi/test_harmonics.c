/* The spectral convolution along one axis, and the transforms and the convolution on the sphere. */
#include <math.h>

#include "kernels/harmonics/functions.h"
#include "support/functions.h"

static shg_tensor along_by_fft(shg_tensor x, shg_tensor weight, int dim) {
    const shg_fft_opts *opts =
        SHG_OPTS(shg_fft_opts, .dims = SHG_DIMS(-1), .lengths = SHG_DIMS(shg_size(x, dim)));
    int64_t modes = shg_min_i64(shg_size(weight, 2), shg_size(x, dim) / 2 + 1);
    shg_tensor kept[] = {shg_slice(shg_rfftn(shg_transpose(x, dim, -1), opts), -1, 0, modes, 1),
                         shg_slice(weight, 2, 0, modes, 1)};
    return shg_transpose(shg_irfftn(shg_einsum("bi...m,iom->bo...m", kept, 2), opts), dim, -1);
}

static void test_along_equals_the_fft(void **state) {
    shg_ctx *ctx = *state;
    const struct {
        shg_dims shape;
        int dim;
        int64_t outs, modes;
    } cases[] = {{SHG_DIMS(2, 3, 1), 2, 2, 2},       {SHG_DIMS(2, 3, 2), 2, 2, 2},
                 {SHG_DIMS(3, 20, 12, 5), 2, 70, 7}, {SHG_DIMS(2, 1, 9, 14), -1, 3, 11},
                 {SHG_DIMS(1, 2, 3, 7, 4), 3, 1, 3}, {SHG_DIMS(2, 5, 230), 2, 2, 40},
                 {SHG_DIMS(2, 2, 231), 2, 2, 9},     {SHG_DIMS(2, 2, 601, 2), 2, 3, 290},
                 {SHG_DIMS(0, 2, 6), 2, 2, 2},       {SHG_DIMS(2, 0, 6), 2, 2, 2}};
    for (int i = 0; i < 2 * SHG_LENGTH(cases); i++) {
        shg_dims shape = cases[i / 2].shape;
        int dim = cases[i / 2].dim;
        shg_tensor in[] = {
            draw_leaf(ctx, i % 2 ? SHG_F64 : SHG_F32, shape, shg_split(ctx, SHG_DIMS(2, -1))),
            draw_leaf(ctx, i % 2 ? SHG_C128 : SHG_C64,
                      SHG_DIMS(shape.at[1], cases[i / 2].outs, cases[i / 2].modes),
                      i % 4 < 2 ? NULL : shg_split(ctx, SHG_DIMS(2)))};
        assert_same_function(shg_spectral_conv_along(in[0], in[1], dim),
                             along_by_fft(in[0], in[1], dim), in, 2, i % 2 ? 1e-13 : 2e-6);
    }
}

static void test_no_modes_give_zeros(void **state) {
    shg_ctx *ctx = *state;
    shg_tensor x = draw(ctx, SHG_F32, SHG_DIMS(1, 1, 2, 2), shg_split(ctx, SHG_DIMS(2))),
               weight = draw(ctx, SHG_C64, SHG_DIMS(1, 1, 0), NULL);
    assert_values(shg_spectral_conv_along(x, weight, 2), 0, 0, 0, 0);
    assert_values(shg_spherical_conv(x, weight, NULL), 0, 0, 0, 0);
}

/* 1 + 2 z + 3 y on the unit sphere, at the poles and on the equator. */
static void test_known_harmonics(void **state) {
    shg_ctx *ctx = *state;
    double mean = sqrt(4 * M_PI), z = 2 * sqrt(4 * M_PI / 3), y = 3 * sqrt(2 * M_PI / 3);
    shg_tensor x = tensor_of(ctx, SHG_DIMS(3, 4), split_as(ctx, 0, SHG_DIMS(1, 0, 2)),
                             VALUES(3, 3, 3, 3, 1, 4, 1, -2, -1, -1, -1, -1));
    shg_sphere_opts opts = {sizeof opts, .grid = SHG_SPHERE_EQUIANGULAR};
    assert_values(shg_sht(x, &opts), mean, 0, 0, 0, z, 0, 0, y);
    assert_close(shg_isht(shg_sht(x, &opts), &opts), x, 1e-14);
    opts.south_to_north = true;
    assert_values(shg_sht(x, &opts), mean, 0, 0, 0, -z, 0, 0, y);
}

/* Coefficients of a real field: none above its degree, and real ones at order 0. */
static shg_tensor draw_coefficients(shg_ctx *ctx, shg_dtype dtype, shg_dims shape) {
    shg_tensor z = draw(ctx, dtype, shape, shg_split(ctx, SHG_DIMS(-1))),
               zero = shg_scalar_like(z, 0);
    shg_tensor degree = shg_unsqueeze(shg_arange(ctx, SHG_I64, shg_size(z, -2), NULL), 1);
    shg_tensor order = shg_arange(ctx, SHG_I64, shg_size(z, -1), NULL);
    z = shg_where(shg_greater(order, shg_scalar_like(order, 0)), z, shg_real(z));
    return shg_where(shg_greater(order, degree), zero, z);
}

static void test_round_trips(void **state) {
    shg_ctx *ctx = *state;
    const shg_dims shapes[] = {SHG_DIMS(1, 1), SHG_DIMS(3, 6, 6), SHG_DIMS(2, 9, 2, 7, 4),
                               SHG_DIMS(2, 1, 60, 60)};
    for (int i = 0; i < 4 * SHG_LENGTH(shapes); i++) {
        shg_tensor a = draw_coefficients(ctx, i % 2 ? SHG_C128 : SHG_C64, shapes[i / 4]);
        const shg_sphere_opts *opts =
            SHG_OPTS(shg_sphere_opts, .grid = i / 2 % 2, .south_to_north = i % 3 == 0,
                     .orders = shg_size(a, -1));
        assert_close(shg_sht(shg_isht(a, opts), opts), a, i % 2 ? 1e-13 : 2e-6);
    }
}

/* So many orders take the FFT. */
static void test_round_trip_at_a_high_degree(void **state) {
    shg_ctx *ctx = *state;
    shg_tensor a = draw_coefficients(ctx, SHG_C128, SHG_DIMS(260, 260));
    assert_close(shg_sht(shg_isht(a, NULL), NULL), a, 1e-13);
}

/* The addition theorem: the squares of one degree's functions sum to (2 l + 1) / (4 pi). At this
 * latitude and degree, the seeds of orders that matter are as small as 1e-520. */
static void test_the_recurrence_survives_a_seed_that_underflows(void **state) {
    (void)state;
    enum { DEGREE = 3300 };
    shg_latitude at = shg_latitude_at(asin(1 / M_E));
    at.weight = 1;
    double sum = 0;
    for (int64_t m = 0; m <= DEGREE / 2; m++) {
        shg_legendre p = shg_legendre_seed(m, shg_legendre_norm(m), at.sine);
        double value = 0;
        for (int64_t l = m; l <= DEGREE; l++)
            value = shg_legendre_next(&p, shg_legendre_step_to(l + 1, m), &at);
        sum += (m ? 2 : 1) * value * value;
    }
    assert_true(fabs(sum * 4 * M_PI / (2 * DEGREE + 1) - 1) < 1e-12);
}

static void test_spherical_conv_equals_its_parts(void **state) {
    shg_ctx *ctx = *state;
    for (int i = 0; i < 8; i++) {
        shg_tensor in[] = {draw_leaf(ctx, i & 1 ? SHG_F64 : SHG_F32, SHG_DIMS(2, 5, 9, 14),
                                     shg_split(ctx, SHG_DIMS(i & 4 ? 3 : 2, 2))),
                           draw_leaf(ctx, i & 1 ? SHG_C128 : SHG_C64, SHG_DIMS(5, 18, 6),
                                     i & 2 ? shg_split(ctx, SHG_DIMS(2)) : NULL)};
        shg_sphere_opts opts = {sizeof opts, .grid = i / 2 % 2, .orders = i & 4 ? 4 : 0};
        if (i & 4) opts.latitudes = 12, opts.longitudes = 7;
        shg_tensor got = shg_spherical_conv(in[0], in[1], &opts);
        opts.degrees = 6;
        opts.latitudes = shg_size(got, 2);
        opts.longitudes = shg_size(got, 3);
        assert_int_equal(opts.latitudes * opts.longitudes, i & 4 ? 12 * 7 : 9 * 14);
        shg_tensor mixed =
            shg_einsum("bilm,iol->bolm", (shg_tensor[]){shg_sht(in[0], &opts), in[1]}, 2);
        assert_same_function(got, shg_isht(mixed, &opts), in, 2, i & 1 ? 1e-13 : 2e-6);
    }
}

static shg_tensor all_four(const shg_tensor *in, void *user) {
    (void)user;
    shg_tensor x = shg_sin(shg_spectral_conv_along(in[0], in[1], 2));
    x = shg_spherical_conv(x, in[1], SHG_OPTS(shg_sphere_opts, .grid = SHG_SPHERE_EQUIANGULAR));
    return shg_isht(shg_mul(shg_sht(x, NULL), shg_sht(in[0], NULL)), NULL);
}

static void test_second_order_in_every_placement(void **state) {
    shg_ctx *ctx = *state;
    shg_tensor in[] = {draw_leaf(ctx, SHG_F64, SHG_DIMS(2, 2, 5, 6), NULL),
                       draw_leaf(ctx, SHG_C128, SHG_DIMS(2, 2, 3), NULL)};
    assert_differentiable(all_four, in, 2, NULL);
}

/* A reduce-scatter and an all-gather of the kept modes, however fine the split axis is. */
static void test_only_the_kept_modes_move(void **state) {
    shg_ctx *ctx = *state;
    int64_t others = shg_ranks(ctx) - 1, mode_bytes = (int64_t)sizeof(float) * 2 * (3 + 5);
    shg_tensor weight = draw(ctx, SHG_C64, SHG_DIMS(3, 5, 4), NULL);
    for (int64_t rows = 24; rows <= 240; rows *= 10) {
        shg_tensor x = draw(ctx, SHG_F32, SHG_DIMS(1, 3, rows, 12), shg_split(ctx, SHG_DIMS(2)));
        sent_by_all(ctx);
        shg_spectral_conv_along(x, weight, 3);
        assert_int_equal(sent_by_all(ctx), 0);
        shg_spectral_conv_along(x, weight, 2);
        assert_int_equal(sent_by_all(ctx), others * 4 * 12 * mode_bytes);
        shg_tensor y = shg_spherical_conv(x, weight, NULL);
        assert_int_equal(sent_by_all(ctx), others * 4 * 4 * mode_bytes);
        assert_int_equal(shg_placements(y).at[0], shg_placements(x).at[0]);
    }
}

static void test_memory_is_the_result_and_the_modes(void **state) {
    shg_ctx *ctx = *state;
    shg_tensor weight = draw_leaf(ctx, SHG_C64, SHG_DIMS(8, 8, 4), NULL);
    shg_tensor x =
        shg_permute(draw(ctx, SHG_F32, SHG_DIMS(2, 192, 256, 8), shg_split(ctx, SHG_DIMS(1))),
                    SHG_DIMS(0, 3, 1, 2));
    int64_t field = (int64_t)sizeof(float) * 2 * 192 * 256 * 8 / shg_ranks(ctx);
    for (int i = 0; i < 2; i++) {
        int64_t before = shg_count(ctx, SHG_BYTES_LIVE);
        shg_reset_counters(ctx);
        shg_tensor y =
            i ? shg_spherical_conv(x, weight, NULL) : shg_spectral_conv_along(x, weight, 3);
        assert_in_range(peak_above(ctx, before), field, field + field / 4 + (64 << 10));
        shg_release(y);
    }
}

static void test_bad_arguments(void **state) {
    shg_ctx *ctx = *state;
    shg_tensor x = draw(ctx, SHG_F32, SHG_DIMS(2, 3, 1, 6), NULL),
               weight = draw(ctx, SHG_C64, SHG_DIMS(3, 2, 4), NULL);
    shg_spectral_conv_along(x, weight, 1);
    assert_fails(ctx, "is the channels; give an axis of the grid");
    shg_spectral_conv_along(x, weight, 4);
    assert_fails(ctx, "there is no axis 4");
    shg_spectral_conv_along(shg_slice(x, 2, 0, 0, 1), weight, 2);
    assert_fails(ctx, "is empty");
    shg_spectral_conv_along(x, shg_real(weight), 2);
    assert_fails(ctx, "needs a complex (3, out, modes)");
    shg_spherical_conv(SHG_NONE, weight, NULL);
    assert_fails(ctx, "field");
    shg_spherical_conv(shg_squeeze(x, 2), weight, NULL);
    assert_fails(ctx, "must be (batch, channels, latitudes, longitudes)");
    shg_spherical_conv(x, weight, SHG_OPTS(shg_sphere_opts, .degrees = 5));
    assert_fails(ctx, ".degrees is 5, but the weight has 4");
    shg_sht(x, SHG_OPTS(shg_sphere_opts, .grid = SHG_SPHERE_EQUIANGULAR));
    assert_fails(ctx, "the grid is 1 x 6, but needs a longitude and both poles");
    shg_sht(x, SHG_OPTS(shg_sphere_opts, .grid = 7));
    assert_fails(ctx, ".grid is 7");
    shg_sht(x, SHG_OPTS(shg_sphere_opts, .orders = -1));
    assert_fails(ctx, ".orders is -1");
    shg_sht(weight, NULL);
    assert_fails(ctx, "must be real and (..., latitudes, longitudes)");
    shg_isht(x, NULL);
    assert_fails(ctx, "must be complex and (..., degrees, orders)");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        MESH_TEST(test_along_equals_the_fft),
        CTX_TEST(test_no_modes_give_zeros),
        CTX_TEST(test_known_harmonics),
        MESH_TEST(test_round_trips),
        CTX_TEST(test_round_trip_at_a_high_degree),
        cmocka_unit_test(test_the_recurrence_survives_a_seed_that_underflows),
        MESH_TEST(test_spherical_conv_equals_its_parts),
        MESH_TEST(test_second_order_in_every_placement),
        CTX_TEST(test_only_the_kept_modes_move),
        CTX_TEST(test_memory_is_the_result_and_the_modes),
        CTX_TEST(test_bad_arguments),
    };
    return RUN_MPI_TESTS(tests);
}
