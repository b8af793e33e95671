/* The flow solver, against the equation in its usual form and the paper's own scheme. */
#include <math.h>

#include "support/harness.h"
#include "trainer/navier_stokes.h"

static const flow_problem small = {
    .grid = 16, .subsample = 1, .frames = 1, .interval = 0.25, .viscosity = 1e-3, .max_step = 0.01};

/* The solver keeps its values on the host, whatever device the tests use. */
static int open_on_cpu(void **state) {
    *state = shg_open(MPI_COMM_SELF, SHG_OPTS(shg_ctx_opts, .threads = 1));
    return 0;
}

/* Crank-Nicolson for the viscosity, and Euler's step for the rest. */
static shg_tensor by_the_papers_scheme(shg_ctx *ctx, shg_tensor start, int steps) {
    double n = (double)small.grid, step = small.interval / steps;
    shg_tensor w = shg_rfft2(shg_cast(start, SHG_F64), NULL), i = shg_complex_scalar_like(w, 0, 1);
    shg_tensor kx = shg_mul_scalar(shg_wavenumbers(w, 0), n);
    shg_tensor ky = shg_mul_scalar(shg_half_wavenumbers(w, 1, small.grid), n);
    shg_tensor dx = shg_mul(i, kx), dy = shg_mul(i, ky),
               square = shg_add(shg_square(kx), shg_square(ky));
    shg_tensor kept = shg_cast(
        shg_less(shg_maximum(shg_abs(kx), ky), shg_scalar_like(kx, 2 * M_PI * n / 3)), SHG_F64);
    shg_tensor line = shg_mul_scalar(shg_arange(ctx, SHG_F64, small.grid, NULL), 2 * M_PI / n);
    shg_tensor phase = shg_add(line, shg_unsqueeze(line, 1));
    shg_tensor force =
        shg_rfft2(shg_mul_scalar(shg_add(shg_sin(phase), shg_cos(phase)), 0.1), NULL);
    shg_tensor damping = shg_mul_scalar(square, step * small.viscosity / 2);
    for (int s = 0; s < steps; s++) {
        shg_scope_begin(ctx);
        shg_tensor psi = shg_div(w, shg_clamp(square, 1, INFINITY));
        shg_tensor along_x =
            shg_mul(shg_irfft2(shg_mul(dy, psi), NULL), shg_irfft2(shg_mul(dx, w), NULL));
        shg_tensor along_y =
            shg_mul(shg_irfft2(shg_mul(dx, psi), NULL), shg_irfft2(shg_mul(dy, w), NULL));
        shg_tensor advection = shg_mul(kept, shg_rfft2(shg_sub(along_x, along_y), NULL));
        shg_tensor next = shg_add(shg_mul_scalar(shg_sub(force, advection), step),
                                  shg_sub(w, shg_mul(damping, w)));
        shg_copy(w, shg_div(next, shg_add_scalar(damping, 1)));
        shg_scope_end(ctx, SHG_NONE);
    }
    return shg_irfft2(w, NULL);
}

/* The start is ten times the usual, so that advection changes it much. */
static void it_agrees_with_the_papers_scheme(void **state) {
    shg_ctx *ctx = *state;
    shg_tensor start = shg_mul_scalar(shg_slice(flow_start(ctx, &small, 0), 0, 0, 1, 1), 10);
    shg_tensor got = shg_cast(shg_reshape(flow_solve(&small, start), SHG_DIMS(16, 16)), SHG_F64);
    start = shg_squeeze(start, 0);
    /* That scheme is of first order, so two runs extrapolate to a better one. */
    shg_tensor want = shg_sub(shg_mul_scalar(by_the_papers_scheme(ctx, start, 400), 2),
                              by_the_papers_scheme(ctx, start, 200));
    assert_close(got, want, 2e-4);
    assert_true(shg_item(shg_mse(want, start)) > 0.1 * shg_item(shg_mean(shg_square(want))));
}

static void starts_have_the_papers_variance_on_every_grid(void **state) {
    shg_ctx *ctx = *state;
    double want = 0, got = 0;
    for (int m = -5; m <= 5; m++)
        for (int n = -5; n <= 5; n++)
            if (m || n) want += 2 * pow(7, 3) * pow(4 * M_PI * M_PI * (m * m + n * n) + 49, -2.5);
    for (int group = 0; group < 100; group++)
        got += shg_item(shg_mean(shg_square(flow_start(ctx, &small, group)))) / 100;
    assert_true(fabs(got / want - 1) < 0.05);

    flow_problem fine = small;
    fine.grid = 32;
    shg_tensor sampled = shg_slice(shg_slice(flow_start(ctx, &fine, 1), 1, 0, 32, 2), 2, 0, 32, 2);
    assert_true(shg_item(shg_mse(sampled, flow_start(ctx, &small, 1))) < 0.03 * want);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(it_agrees_with_the_papers_scheme, open_on_cpu,
                                        close_context),
        cmocka_unit_test_setup_teardown(starts_have_the_papers_variance_on_every_grid, open_on_cpu,
                                        close_context)};
    return RUN_MPI_TESTS(tests);
}
