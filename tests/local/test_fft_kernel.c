/* The local Fourier transform against sums over single elements, and beside a host that uses FFTW.
 */
#include <complex.h>
#include <fftw3.h>
#include <stdlib.h>

#include "kernels/fft/staging.h"
#include "support/arrays.h"

static double complex turn(int sign, int64_t j, int64_t k, int64_t length) {
    return cexp(sign * 2 * M_PI * I * (double)(j * k % length) / (double)length);
}

static double weight_of(const shg_fft_axis *axis, shg_fft_half side, int64_t at) {
    if (at >= axis->length || (axis->half == side && 2 * at > axis->length)) return 0;
    return axis->half == side && axis->doubled && at > 0 && 2 * at < axis->length ? 2 : 1;
}

/* One pass over a dense array, which it frees. */
static double complex *pass_by_sums(double complex *x, shg_dims *shape, const shg_fft_axis *axis,
                                    int64_t size, int sign) {
    int dim = axis->dim;
    int64_t outer = shg_product(shape->at, dim), old = shape->at[dim];
    int64_t inner = shg_product(shape->at + dim + 1, (int)shape->count - dim - 1);
    double complex *y = calloc((size_t)(outer * size * inner + 1), sizeof *y);
    for (int64_t k = 0; k < size; k++) {
        for (int64_t j = 0; j < old; j++) {
            double complex factor = turn(sign, j, k, axis->length) *
                                    weight_of(axis, SHG_HALF_IN, j) *
                                    weight_of(axis, SHG_HALF_OUT, k);
            for (int64_t o = 0; o < outer; o++)
                for (int64_t i = 0; i < inner; i++)
                    y[(o * size + k) * inner + i] += factor * x[(o * old + j) * inner + i];
        }
    }
    shape->at[dim] = size;
    free(x);
    return y;
}

static void expect_transform(const array *xs, const shg_fft_params *params) {
    const shg_block *out = &xs[0].block, *in = &xs[1].block;
    shg_dims shape = {.count = in->ndim};
    memcpy(shape.at, in->shape, sizeof shape.at);
    double complex *x = calloc((size_t)shg_block_count(in) + 1, sizeof *x);
    for (int64_t i = 0; i < shg_block_count(in); i++) {
        pair value = element(&xs[1], i);
        x[i] = value.re + I * value.im;
    }
    for (const shg_fft_axis *axis = params->axes; axis < params->axes + params->count; axis++)
        x = pass_by_sums(x, &shape, axis, out->shape[axis->dim], params->sign);
    for (int64_t i = 0; i < shg_block_count(out); i++) {
        double complex want = x[i] * params->scale;
        expect_element(xs, i, (pair){creal(want), shg_is_real(out->dtype) ? 0 : cimag(want)},
                       shg_is_double(out->dtype) ? 1e-12 : 1e-4);
    }
    free(x);
}

static int64_t near_to(rig *r, int64_t size) {
    return random_below(r, 4) ? size : shg_max_i64(size + random_below(r, 7) - 3, 0);
}

/* Draws one to three passes, and the arrays for them. */
static shg_fft_params random_transform(rig *r, array *xs, shg_dtype real, int64_t longest) {
    shg_dims in = {.count = 1 + random_below(r, 3)};
    for (int d = 0; d < in.count; d++) in.at[d] = 1 + random_below(r, d ? 21 : longest);
    shg_dims out = in;
    shg_fft_params params = {.count = 1 + (int)random_below(r, in.count),
                             .sign = random_below(r, 2) ? 1 : -1,
                             .scale = random_below(r, 2) ? 1 : 0.125};
    shg_fft_half half = (shg_fft_half)random_below(r, 3);
    int64_t first = random_below(r, in.count);
    for (int i = 0; i < params.count; i++) {
        int dim = (int)((first + i) % in.count);
        shg_fft_axis *axis = &params.axes[i];
        *axis = (shg_fft_axis){.length = in.at[dim], .dim = dim};
        if (i == (half == SHG_HALF_IN ? params.count - 1 : 0)) axis->half = half;
        axis->doubled = axis->half && random_below(r, 2);
        in.at[dim] = near_to(r, axis->half == SHG_HALF_IN ? axis->length / 2 + 1 : axis->length);
        out.at[dim] = near_to(r, axis->half == SHG_HALF_OUT ? axis->length / 2 + 1 : axis->length);
    }
    bool real_in = random_below(r, 4) < (half == SHG_HALF_OUT ? 3 : 1);
    bool real_out = random_below(r, 4) < (half == SHG_HALF_IN ? 3 : 1);
    xs[0] = random_array(r, real_out ? real : shg_complex_dtype(real), out, false);
    xs[1] = random_array(r, real_in ? real : shg_complex_dtype(real), in, true);
    return params;
}

static void transforms_any_lines(void **state) {
    rig *r = *state;
    for (int trial = 0; trial < 200; trial++) {
        array xs[2];
        shg_fft_params params =
            random_transform(r, xs, trial % 2 ? SHG_F32 : SHG_F64, trial % 25 ? 24 : 100);
        run_kernel(r, &shg_kernel_fft, xs, 2, &params);
        expect_transform(xs, &params);
        free_arrays(xs, 2);
    }
}

/* Every radix, tiles that outgrow the first cache, and the lengths that are left to FFTW. */
static void transforms_many_lines_of_each_length(void **state) {
    static const int64_t lengths[] = {1, 2, 6, 16, 32, 45, 77, 128, 131, 160, 262, 520};
    rig *r = *state;
    for (int trial = 0; trial < 4 * SHG_LENGTH(lengths); trial++) {
        int dim = trial % 2;
        int64_t length = lengths[trial / 4];
        shg_fft_half half = (shg_fft_half)random_below(r, 3);
        shg_fft_params params = {.axes = {{.length = length, .dim = dim, .half = half}},
                                 .count = 1,
                                 .sign = random_below(r, 2) ? 1 : -1,
                                 .scale = 0.125};
        params.axes->doubled = half && random_below(r, 2);
        shg_dtype real = trial & 2 ? SHG_F64 : SHG_F32;
        array xs[2];
        for (int i = 0; i < 2; i++) {
            bool halved = half == (i ? SHG_HALF_IN : SHG_HALF_OUT);
            shg_dims shape = SHG_DIMS(19, 19);
            shape.at[dim] = halved ? length / 2 + 1 : length;
            xs[i] = random_array(r, half && !halved ? real : shg_complex_dtype(real), shape, false);
            if (trial % 3) shg_block_set_order(&xs[i].block, SHG_ORDER_DENSE);
            if (trial % 3) xs[i].block.data = xs[i].memory;
        }
        run_kernel(r, &shg_kernel_fft, xs, 2, &params);
        expect_transform(xs, &params);
        free_arrays(xs, 2);
    }
}

/* What cuFFT does with a batch. As it may, it lets a stray imaginary part spoil a real result. */
static void run_batch(const shg_fft_pass *pass, const shg_fft_batch *batch, double *to,
                      const double *from) {
    double complex *line = calloc((size_t)batch->in_size, sizeof *line);
    for (int64_t l = 0; l < pass->lines; l++) {
        for (int64_t j = 0; j < batch->in_size; j++) {
            int64_t at = l * batch->in.distance + j * batch->in.stride;
            line[j] = batch->real_in ? from[at] : from[2 * at] + I * from[2 * at + 1];
            if (batch->real_out)
                line[j] = shg_fft_is_own_mirror(pass, j) ? line[j] + cimag(line[j]) : 2 * line[j];
        }
        int sign = batch->real_in ? -1 : batch->real_out ? 1 : pass->sign;
        for (int64_t k = 0; k < batch->out_size; k++) {
            double complex sum = 0;
            for (int64_t j = 0; j < batch->in_size; j++)
                sum += line[j] * turn(sign, j, k, pass->length);
            int64_t at = l * batch->out.distance + k * batch->out.stride;
            to[batch->real_out ? at : 2 * at] = creal(sum);
            if (!batch->real_out) to[2 * at + 1] = cimag(sum);
        }
    }
    free(line);
}

static shg_status staged_pass(shg_device *device, const shg_fft_pass *pass) {
    (void)device;
    shg_fft_batch batch = shg_fft_batch_of(pass);
    size_t room = 2 * (size_t)(pass->lines * pass->length);
    double *scratch = calloc(2 * room, sizeof *scratch);
    double *from = batch.gather ? scratch : pass->in.starts.data;
    double *to = batch.scatter ? scratch + room : pass->out.starts.data;
    for (int64_t i = 0; batch.gather && i < pass->lines * batch.in_size; i++)
        shg_fft_gather(pass, &batch, from, i);
    run_batch(pass, &batch, to, from);
    for (int64_t i = 0; batch.scatter && i < pass->lines * pass->out.size; i++)
        shg_fft_scatter(pass, &batch, to, i);
    free(scratch);
    return SHG_OK;
}

static void the_staging_for_a_gpu_is_right(void **state) {
    rig *r = *state;
    shg_device host = {.backend = &shg_cpu_backend};
    for (int trial = 0; trial < 300; trial++) {
        array xs[2];
        shg_fft_params params = random_transform(r, xs, SHG_F64, 8);
        const shg_block blocks[] = {xs[0].block, xs[1].block};
        assert_int_equal(shg_fft_run(&host, blocks, &params, staged_pass), SHG_OK);
        expect_transform(xs, &params);
        free_arrays(xs, 2);
    }
    shg_device_close(&host);
}

enum { LENGTH = 360 };

static void transform_afresh(double complex *to, double complex *from) {
    shg_device device = {.backend = &shg_cpu_backend, .threads = 1};
    assert_int_equal(shg_device_open(&device), SHG_OK);
    const int64_t shape[] = {1, LENGTH};
    const shg_block blocks[] = {shg_dense_block(to, SHG_C128, 2, shape),
                                shg_dense_block(from, SHG_C128, 2, shape)};
    const shg_fft_params params = {{{.length = LENGTH, .dim = 1}}, 1, -1, 1};
    assert_int_equal(shg_kernel_fft.cpu[device.isa](&device, blocks, &params), SHG_OK);
    shg_device_close(&device);
}

static void a_hosts_own_plans_change_no_bit(void **state) {
    (void)state;
    static double complex x[LENGTH], before[LENGTH], after[LENGTH];
    for (int i = 0; i < LENGTH; i++) x[i] = cexp(I * i * i);
    assert_true(fftw_init_threads());
    transform_afresh(before, x);

    fftw_complex *a = fftw_alloc_complex(LENGTH), *b = fftw_alloc_complex(LENGTH);
    fftw_plan own = fftw_plan_dft_1d(LENGTH, a, b, -1, FFTW_MEASURE | FFTW_DESTROY_INPUT);
    fftw_plan_with_nthreads(3);
    transform_afresh(after, x);
    assert_memory_equal(before, after, sizeof before);
    assert_int_equal(fftw_planner_nthreads(), 3);

    for (int i = 0; i < LENGTH; i++) a[i] = 1;
    fftw_execute(own);
    assert_true(cabs(b[0] - LENGTH) < 1e-9);
    fftw_destroy_plan(own);
    fftw_free(a);
    fftw_free(b);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_hosts_own_plans_change_no_bit),
        RIG_TEST(transforms_any_lines),
        RIG_TEST(transforms_many_lines_of_each_length),
        RIG_TEST(the_staging_for_a_gpu_is_right),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
