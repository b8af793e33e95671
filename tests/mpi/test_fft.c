/* Fourier transforms: known values, placements, what they send and keep, and their errors. */
#include <math.h>

#include "kernels/fft/kernel.h"
#include "support/harness.h"
#include "tensor/context.h"

static shg_tensor noise(shg_ctx *ctx, shg_dtype dtype, shg_dims shape, const shg_layout *layout) {
    return shg_normal(ctx, dtype, shape, layout, 5);
}

static const shg_fft_opts *with_lengths(shg_fft_opts *opts, shg_dims lengths) {
    *opts = (shg_fft_opts){.size = sizeof *opts, .lengths = lengths};
    return opts;
}

#define LENGTHS(...) with_lengths(&(shg_fft_opts){0}, SHG_DIMS(__VA_ARGS__))

static shg_block block_of(shg_tensor x) {
    shg_block block = {0};
    assert_int_equal(shg_block_of(x, &block), SHG_OK);
    return block;
}

static void assert_same_split(shg_tensor a, shg_tensor b) {
    shg_block x = block_of(a), y = block_of(b);
    for (int d = 0; d < x.ndim; d++) {
        assert_int_equal(x.shape[d], y.shape[d]);
        assert_int_equal(x.offset[d], y.offset[d]);
    }
}

static void the_gradient_is_the_adjoint_and_not_the_inverse(void **state) {
    shg_ctx *ctx = *state;
    shg_tensor x = shg_require_grad(noise(ctx, SHG_C128, SHG_DIMS(3), shg_split(ctx, SHG_DIMS(0))));
    assert_values(shg_grad(shg_slice(shg_irfftn(x, LENGTHS(4)), 0, 0, 1, 1), x), .25, 0, .5, 0, .25,
                  0);
    assert_values(shg_grad(shg_slice(shg_irfftn(x, LENGTHS(5)), 0, 0, 1, 1), x), .2, 0, .4, 0, .4,
                  0);
}

static void a_padded_transforms_gradient_has_the_inputs_length(void **state) {
    shg_ctx *ctx = *state;
    shg_tensor x = shg_require_grad(noise(ctx, SHG_F64, SHG_DIMS(4), shg_split(ctx, SHG_DIMS(0))));
    assert_values(shg_grad(shg_real(shg_rfftn(x, LENGTHS(6))), x), 4, 0, 1, 0);
}

static void an_imaginary_mean_is_ignored(void **state) {
    shg_ctx *ctx = *state;
    shg_tensor part = shg_full(ctx, SHG_F32, SHG_DIMS(1), NULL, 8192);
    shg_tensor x = shg_pad(shg_complex(part, part), SHG_DIMS(0), SHG_DIMS(4096), NULL);
    assert_close(shg_irfftn(x, NULL), shg_full(ctx, SHG_F32, SHG_DIMS(8192), NULL, 1), 1e-6);
}

/* A back end that has no memory, and only notes what the transform is asked for. */
static void *no_memory(shg_device *device, size_t bytes) {
    (void)bytes;
    return device;
}

static void no_free(shg_device *device, void *memory, size_t bytes) {
    (void)device, (void)memory, (void)bytes;
}

static shg_status note_scale(shg_device *device, const shg_kernel *kernel, const shg_block *blocks,
                             int count, const void *params) {
    (void)blocks, (void)count;
    if (kernel == &shg_kernel_fft)
        *(double *)device->state *= ((const shg_fft_params *)params)->scale;
    return SHG_OK;
}

static void the_scale_survives_four_billion_points(void **state) {
    (void)state;
    shg_backend planner = shg_cpu_backend;
    planner.allocate = no_memory;
    planner.free = no_free;
    planner.launch = note_scale;
    shg_ctx *ctx = shg_open_on(MPI_COMM_SELF, NULL, &planner);
    double scale = 1;
    ctx->device.state = &scale;
    ctx->check_nan = false;
    shg_tensor x = shg_zeros(ctx, SHG_C64, SHG_DIMS(2048, 2048, 513), NULL);
    assert_int_equal(shg_size(shg_irfftn(x, NULL), 2), 1024);
    assert_true(scale == 0x1p-32);
    shg_close(ctx);
}

static void wavenumbers_follow_the_transposes(void **state) {
    (void)state;
    int ranks = 0;
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    for (int rows = 1; rows <= ranks; rows++) {
        if (ranks % rows) continue;
        shg_ctx *ctx =
            open_test_context(MPI_COMM_WORLD, SHG_OPTS(shg_ctx_opts, .mesh = {rows, ranks / rows}));
        shg_tensor q = shg_lattice(ctx, SHG_F64, SHG_DIMS(4, 6, 8), shg_split(ctx, SHG_DIMS(0, 1)));
        const double wave[] = {M_PI / 2, 2 * M_PI / 3, 3 * M_PI / 4};
        shg_tensor phase = shg_matmul(q, tensor_of(ctx, SHG_DIMS(3), NULL, wave, 3));
        shg_tensor power = shg_abs(shg_fftn(shg_complex(shg_cos(phase), shg_sin(phase)), NULL));
        assert_values(shg_max(power), 192);
        assert_values(shg_sum(power), 192);
        for (int d = 0; d < 3; d++) {
            shg_reset_counters(ctx);
            shg_tensor weighted = shg_mul(power, shg_wavenumbers(power, d));
            assert_int_equal(shg_count(ctx, SHG_BYTES_SENT), 0);
            assert_values(shg_sum(weighted), 192 * wave[d]);
        }
        shg_close(ctx);
    }
}

static void wavenumbers_are_numpys(void **state) {
    shg_ctx *ctx = *state;
    shg_tensor x = shg_zeros(ctx, SHG_C128, SHG_DIMS(5, 4), split_as(ctx, 0, SHG_DIMS(1, 0, 4)));
    assert_values(shg_mul_scalar(shg_wavenumbers(x, 0), 5 / (2 * M_PI)), 0, 1, 2, -2, -1);
    assert_values(shg_mul_scalar(shg_wavenumbers(x, -1), 4 / (2 * M_PI)), 0, 1, -2, -1);
    assert_values(shg_mul_scalar(shg_half_wavenumbers(x, 0, 8), 8 / (2 * M_PI)), 0, 1, 2, 3, 4);
    assert_values(shg_mul_scalar(shg_half_wavenumbers(x, 1, 7), 7 / (2 * M_PI)), 0, 1, 2, 3);
    assert_int_equal(shg_size(shg_wavenumbers(x, 0), 1), 1);
    shg_half_wavenumbers(x, 1, 8);
    assert_fails(ctx, "has 4 bins");
}

static void round_trip(shg_ctx *ctx, shg_dims shape, const shg_layout *layout) {
    shg_scope_begin(ctx);
    shg_tensor x = noise(ctx, SHG_F64, shape, layout), whole = shg_redistribute(x, NULL);
    shg_tensor half = shg_rfftn(x, NULL), full = shg_fftn(x, NULL);
    assert_close(half, shg_rfftn(whole, NULL), 1e-13);
    assert_close(full, shg_fftn(whole, NULL), 1e-13);
    shg_tensor filtered = shg_mul(shg_cos(shg_mul_scalar(shg_wavenumbers(half, 0), 0)), half);
    shg_tensor back[] = {shg_irfftn(filtered, with_lengths(&(shg_fft_opts){0}, shape)),
                         shg_real(shg_ifftn(full, NULL)),
                         shg_real(shg_fftn(shg_ifftn(x, NULL), NULL))};
    for (int i = 0; i < 3; i++) {
        assert_close(back[i], x, 1e-13);
        assert_same_split(back[i], x);
    }
    shg_scope_end(ctx, SHG_NONE);
}

static void round_trips_return_to_uneven_slabs(void **state) {
    shg_ctx *ctx = *state;
    const shg_dims shapes[] = {SHG_DIMS(7), SHG_DIMS(7, 7), SHG_DIMS(7, 7, 7)};
    for (int s = 0; s < 3; s++)
        for (int dim = 0; dim <= s; dim++) {
            round_trip(ctx, shapes[s], shg_split(ctx, SHG_DIMS(dim)));
            round_trip(ctx, shapes[s], split_as(ctx, dim, SHG_DIMS(1, 4, 2)));
            round_trip(ctx, shapes[s], split_as(ctx, dim, SHG_DIMS(0, 7)));
        }
}

static void round_trips_return_to_pencils(void **state) {
    shg_ctx *ctx = *state;
    for (int a = 0; a < 3; a++)
        for (int b = 0; b < 3; b++) {
            round_trip(ctx, SHG_DIMS(5, 7, 6), shg_split(ctx, SHG_DIMS(a, b)));
            if (a < 2 && b < 2) round_trip(ctx, SHG_DIMS(11, 6), shg_split(ctx, SHG_DIMS(a, b)));
        }
}

/* Sizes that 1 to 4 ranks divide. A transpose among p ranks sends (p - 1) / p of a block. */
enum { SIDE = 48, LAST = 46, BINS = 24, PAIR = 16 };

static int64_t transposed_bytes(int64_t elements, int64_t group, int64_t ranks) {
    return elements * PAIR / ranks * (group - 1) / group;
}

static void expect_traffic(shg_ctx *ctx, shg_dims shape, shg_dims placements, int64_t bytes,
                           int64_t messages) {
    shg_step_begin(ctx);
    shg_tensor x = shg_require_grad(noise(ctx, SHG_F64, shape, shg_split(ctx, placements)));
    shg_reset_counters(ctx);
    shg_tensor y = shg_irfftn(shg_rfftn(x, NULL), NULL), gradient = SHG_NONE;
    assert_int_equal(shg_count(ctx, SHG_BYTES_SENT), 2 * bytes);
    assert_int_equal(shg_count(ctx, SHG_MESSAGES_SENT), 2 * messages);
    shg_grads(y, &x, 1, &gradient, SHG_OPTS(shg_grads_opts, .cotangent = shg_detach(x)));
    assert_int_equal(shg_count(ctx, SHG_BYTES_SENT), 4 * bytes);
    assert_close(gradient, x, 1e-13);
    assert_int_equal(shg_step_end(ctx), SHG_OK);
}

static void slabs_cost_one_transpose_each_way(void **state) {
    shg_ctx *ctx = *state;
    int p = shg_ranks(ctx);
    expect_traffic(ctx, SHG_DIMS(SIDE, LAST), SHG_DIMS(0), transposed_bytes(SIDE * BINS, p, p),
                   p - 1);
    for (int dim = 0; dim < 2; dim++)
        expect_traffic(ctx, SHG_DIMS(12, 12, LAST), SHG_DIMS(dim),
                       transposed_bytes(12 * 12 * BINS, p, p), p - 1);
    /* Split on the halved axis, the transpose comes before the halving. */
    expect_traffic(ctx, SHG_DIMS(SIDE, SIDE), SHG_DIMS(1), transposed_bytes(SIDE * SIDE, p, p),
                   p - 1);

    shg_reset_counters(ctx);
    shg_irfft2(shg_rfft2(noise(ctx, SHG_F32, SHG_DIMS(5, 6, 7), shg_split(ctx, SHG_DIMS(0))), NULL),
               NULL);
    assert_int_equal(shg_count(ctx, SHG_BYTES_SENT), 0);
}

static void pencils_cost_two_transposes_each_way(void **state) {
    shg_ctx *ctx = *state;
    int64_t a = shg_mesh(ctx).at[0], b = shg_mesh(ctx).at[1], bins = 12 * 12 * BINS;
    expect_traffic(ctx, SHG_DIMS(12, 12, LAST), SHG_DIMS(0, 1),
                   transposed_bytes(bins, a, a * b) + transposed_bytes(bins, b, a * b), a + b - 2);
}

static void a_rank_holds_about_its_share(void **state) {
    shg_ctx *ctx = *state;
    shg_tensor x = noise(ctx, SHG_F64, SHG_DIMS(SIDE, SIDE, LAST), shg_split(ctx, SHG_DIMS(0, 1)));
    int64_t share = SIDE * SIDE * BINS * PAIR / shg_ranks(ctx);
    int64_t tiles = ctx->device.threads * (32 << 10), before = shg_count(ctx, SHG_BYTES_LIVE);
    shg_reset_counters(ctx);
    shg_rfftn(shg_require_grad(x), NULL);
    assert_in_range(shg_count(ctx, SHG_BYTES_LIVE) - before, share, share * 11 / 10);
    assert_in_range(shg_count(ctx, SHG_BYTES_PEAK) - before, share, share * 7 / 2 + tiles);
}

static shg_tensor filtered_square(const shg_tensor *inputs, void *user) {
    (void)user;
    shg_tensor spectrum = shg_rfft2(inputs[0], SHG_OPTS(shg_fft_opts, .norm = SHG_FFT_ORTHO));
    shg_tensor mixed = shg_ifftn(shg_mul(shg_square(spectrum), inputs[1]), LENGTHS(4, -1));
    return shg_irfft2(shg_square(shg_fftn(mixed, NULL)), LENGTHS(3, 5));
}

static void second_derivatives_pass_the_checker(void **state) {
    shg_ctx *ctx = *state;
    const shg_tensor inputs[] = {
        noise(ctx, SHG_F64, SHG_DIMS(3, 4), shg_split(ctx, SHG_DIMS(1, 0))),
        noise(ctx, SHG_C128, SHG_DIMS(3, 3), NULL)};
    shg_gradcheck(filtered_square, inputs, 2, NULL,
                  SHG_OPTS(shg_gradcheck_opts, .quick = 1, .second_order = 1, .splits = 1));
}

static void takes_integers_and_empty_batches(void **state) {
    shg_ctx *ctx = *state;
    const shg_layout *split = shg_split(ctx, SHG_DIMS(0));
    assert_values(shg_rfftn(shg_arange(ctx, SHG_I64, 4, split), NULL), 6, 0, -2, 2, -2, 0);
    assert_int_equal(
        shg_size(shg_rfft2(shg_zeros(ctx, SHG_F32, SHG_DIMS(0, 3, 4), split), NULL), 2), 3);
    assert_values(shg_fftn(shg_zeros(ctx, SHG_F32, SHG_DIMS(0), split), LENGTHS(2)), 0, 0, 0, 0);
}

static void refuses_bad_arguments(void **state) {
    shg_ctx *ctx = *state;
    shg_tensor x = noise(ctx, SHG_C64, SHG_DIMS(4, 1), shg_split(ctx, SHG_DIMS(0)));
    shg_rfftn(x, NULL);
    assert_fails(ctx, "rfftn: the input is complex64");
    shg_irfftn(x, NULL);
    assert_fails(ctx, "would have the length 0");
    shg_fftn(x, LENGTHS(0));
    assert_fails(ctx, "would have the length 0");
    shg_fftn(x, LENGTHS(2, 2, 2));
    assert_fails(ctx, "fewer than 3 axes");
    shg_rfft2(shg_arange(ctx, SHG_F32, 4, NULL), NULL);
    assert_fails(ctx, "fewer than 2 axes");
    shg_fftn(x, SHG_OPTS(shg_fft_opts, .dims = SHG_DIMS(0, 1), .lengths = SHG_DIMS(3)));
    assert_fails(ctx, "1 lengths for 2 axes");
    shg_fftn(x, SHG_OPTS(shg_fft_opts, .dims = SHG_DIMS(1, -1)));
    assert_fails(ctx, "fftn");
    shg_fftn(x, LENGTHS(INT64_MAX, INT64_MAX));
    assert_fails(ctx, "fftn");
    shg_fftn(x, SHG_OPTS(shg_fft_opts, .norm = (shg_fft_norm)3));
    assert_fails(ctx, "not a shg_fft_norm");
    assert_close(shg_ifftn(shg_fftn(x, NULL), NULL), x, 1e-6);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CTX_TEST(the_gradient_is_the_adjoint_and_not_the_inverse),
        CTX_TEST(a_padded_transforms_gradient_has_the_inputs_length),
        CTX_TEST(an_imaginary_mean_is_ignored),
        cmocka_unit_test(the_scale_survives_four_billion_points),
        cmocka_unit_test(wavenumbers_follow_the_transposes),
        CTX_TEST(wavenumbers_are_numpys),
        CTX_TEST(round_trips_return_to_uneven_slabs),
        MESH_TEST(round_trips_return_to_pencils),
        CTX_TEST(slabs_cost_one_transpose_each_way),
        MESH_TEST(pencils_cost_two_transposes_each_way),
        MESH_TEST(a_rank_holds_about_its_share),
        MESH_TEST(second_derivatives_pass_the_checker),
        CTX_TEST(takes_integers_and_empty_batches),
        CTX_TEST(refuses_bad_arguments),
    };
    return RUN_MPI_TESTS(tests);
}
