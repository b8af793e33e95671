/* The CUDA back end's use of the runtime, cuBLAS, cuDNN and NCCL, on the emulator's stand-ins. */
#include <math.h>
#include <stdlib.h>

#include "device/emulator/controls.h"
#include "support/harness.h"

/* The norm of a convolution plus those of its two gradients. */
static double convolve(shg_ctx *ctx, shg_dtype dtype, int64_t dilation) {
    shg_tensor x = shg_require_grad(shg_normal(ctx, dtype, SHG_DIMS(2, 4, 5, 12), NULL, 1));
    shg_tensor w = shg_require_grad(shg_normal(ctx, dtype, SHG_DIMS(6, 2, 3, 2), NULL, 2));
    shg_tensor loss = shg_sum(shg_square(shg_conv(
        x, w, SHG_NONE, SHG_OPTS(shg_conv_opts, .groups = 2, .dilation = SHG_DIMS(1, dilation)))));
    shg_backward(loss);
    return sqrt(shg_item(loss)) + sqrt(shg_item(shg_sum(shg_square(shg_grad_of(x))))) +
           sqrt(shg_item(shg_sum(shg_square(shg_grad_of(w)))));
}

static void expect_the_cpus_convolution(shg_ctx *ctx, shg_dtype dtype, int64_t dilation) {
    shg_ctx *cpu = shg_open(MPI_COMM_SELF, NULL);
    double ratio = convolve(ctx, dtype, dilation) / convolve(cpu, dtype, dilation);
    assert_ok(ctx);
    assert_true(fabs(ratio - 1) < (dtype == SHG_F32 ? 2e-6 : 1e-13));
    shg_close(cpu);
}

static void cudnn_serves_float64_and_true_float32(void **state) {
    setenv("SHG_CUDNN", "1", 1);
    expect_the_cpus_convolution(*state, SHG_F32, 2);
    expect_the_cpus_convolution(*state, SHG_F64, 2);
    unsetenv("SHG_CUDNN");
}

static void a_decline_can_be_an_error(void **state) {
    expect_the_cpus_convolution(*state, SHG_F32, EMULATOR_CUDNN_MAX_DILATION + 1);
    setenv("SHG_CUDNN", "1", 1);
    convolve(*state, SHG_F32, EMULATOR_CUDNN_MAX_DILATION + 1);
    unsetenv("SHG_CUDNN");
    assert_fails(*state, "cuDNN has no method for this 2-D float32 convolution");
}

/* The stand-in for cuBLAS adds terms one by one, which over this length drifts by 0.1%. */
static void a_long_product_is_split(void **state) {
    enum { DEPTH = 200003 };
    shg_tensor tenths = shg_full(*state, SHG_F32, SHG_DIMS(2, DEPTH), NULL, 0.1);
    shg_tensor ones = shg_full(*state, SHG_F32, SHG_DIMS(DEPTH, 1), NULL, 1);
    assert_values(shg_matmul(tenths, ones), 0.1 * DEPTH, 0.1 * DEPTH);
}

static void a_fault_reaches_every_rank_by_its_own_name(void **state) {
    (void)state;
    shg_ctx *ctx = open_test_context(MPI_COMM_WORLD, NULL);
    shg_tensor x = shg_arange(ctx, SHG_F64, 12, shg_split(ctx, SHG_DIMS(0)));
    shg_release(shg_flip(x, SHG_DIMS(0))); /* so that the next one allocates nothing */
    assert_values(shg_sum(x), 66);
    emulator_fault(shg_rank(ctx) == shg_ranks(ctx) - 1);
    shg_item(shg_sum(shg_flip(x, SHG_DIMS(0))));
    assert_int_equal(shg_check(ctx), SHG_ERR_DEVICE);
    assert_fails(ctx, "an illegal memory access");
    shg_close(ctx);
    emulator_reset();
}

static void an_allocation_reports_the_fault_before_it(void **state) {
    (void)state;
    shg_ctx *ctx = open_test_context(MPI_COMM_WORLD, NULL);
    emulator_fault(true);
    shg_zeros(ctx, SHG_F32, SHG_DIMS(1000), NULL);
    assert_int_equal(shg_check(ctx), SHG_ERR_DEVICE);
    assert_fails(ctx, "an illegal memory access");
    shg_close(ctx);
    emulator_reset();
}

int main(void) {
    const struct CMUnitTest tests[] = {CTX_TEST(cudnn_serves_float64_and_true_float32),
                                       CTX_TEST(a_decline_can_be_an_error),
                                       CTX_TEST(a_long_product_is_split),
                                       cmocka_unit_test(a_fault_reaches_every_rank_by_its_own_name),
                                       cmocka_unit_test(an_allocation_reports_the_fault_before_it)};
    return RUN_MPI_TESTS(tests);
}
