/* The vector functions keep to their stated errors. The map kernel runs them for each CPU, and on
 * a GPU runs CUDA's, whose manual allows exp and erf twice the error. */
#include <float.h>
#include <math.h>

#include "kernels/elementwise/kernel.h"
#include "support/arrays.h"
#include "support/fake_device.h"
#include "support/testing.h"

enum { COUNT = 1 << 14 };

static void map(shg_map_fn fn, float *out, float *x, int64_t count) {
    shg_device device = {.backend = test_backend(), .threads = 1};
    assert_int_equal(shg_device_open(&device), SHG_OK);
    float one = 1;
    shg_block in = shg_dense_block(x, SHG_F32, 1, &count), ones = in;
    ones.data = &one;
    ones.strides[0] = 0;
    const shg_block blocks[] = {shg_dense_block(out, SHG_F32, 1, &count),
                                fn == SHG_MAP_GELU_GRAD ? ones : in, in};
    launch_from_host(&device, &shg_kernel_map, blocks, 3, &(shg_map_params){.fn = fn});
    shg_device_close(&device);
}

static double gelu(double x) {
    return x * erfc(-x * M_SQRT1_2) / 2;
}

static double gelu_slope(double x) {
    return erfc(-x * M_SQRT1_2) / 2 + x * exp(-x * x / 2) / sqrt(2 * M_PI);
}

/* The error is at most `bound` times the larger of the true value and `floor`. */
static void assert_within(shg_map_fn fn, double (*exact)(double), double range, double bound,
                          double floor) {
    static float x[COUNT], y[COUNT];
    for (int i = 0; i < COUNT; i++) x[i] = (float)(range * (2.0 * i / COUNT - 1));
    map(fn, y, x, COUNT);
    if (test_backend() == &shg_cuda_backend) bound *= 2;
    for (int i = 0; i < COUNT; i++) {
        double want = exact(x[i]);
        if (!(fabs(y[i] - want) <= bound * fmax(fabs(want), floor)))
            fail_msg("function %d at %.9g gives %.9g, not %.9g", fn, x[i], y[i], want);
    }
}

static void test_errors(void **state) {
    (void)state;
    const double ranges[] = {1e-3, 1, 7, 88};
    for (int i = 0; i < 4; i++) {
        assert_within(SHG_MAP_EXP, exp, ranges[i], 2e-7, FLT_MIN);
        assert_within(SHG_MAP_ERF, erf, ranges[i], 2e-7, 0);
        assert_within(SHG_MAP_GELU, gelu, ranges[i], 4e-7, 1);
        assert_within(SHG_MAP_GELU_GRAD, gelu_slope, ranges[i], 1e-6, 1);
    }
}

static void test_nan_and_infinity(void **state) {
    (void)state;
    const shg_map_fn fns[] = {SHG_MAP_EXP, SHG_MAP_ERF, SHG_MAP_GELU, SHG_MAP_GELU_GRAD};
    const float highs[] = {INFINITY, 1, INFINITY, 1}, lows[] = {0, -1, 0, 0};
    for (int i = 0; i < 4; i++) {
        float x[] = {NAN, -NAN, INFINITY, -FLT_MAX}, y[4];
        map(fns[i], y, x, 4);
        assert_true(isnan(y[0]) && isnan(y[1]));
        assert_true(y[2] == highs[i]);
        assert_true(fabsf(y[3] - lows[i]) < 1e-8F);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_errors),
                                       cmocka_unit_test(test_nan_and_infinity)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
