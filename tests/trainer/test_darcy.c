/* The Darcy solver of shg-fno. */
#include <math.h>

#include "support/testing.h"
#include "trainer/darcy.h"

enum { LARGEST = 41 };

static void satisfies_the_stencil(void **state) {
    (void)state;
    float a[LARGEST * LARGEST], u[LARGEST * LARGEST];
    const int sizes[] = {3, 4, 16, LARGEST};
    for (int s = 0; s < 4; s++) {
        int n = sizes[s];
        darcy_solver *solver = darcy_new(n);
        darcy_sample(solver, 1, s, 1, a, u);
        darcy_free(solver);
        for (int c = 0; c < n * n; c++) {
            assert_true(a[c] == 3 || a[c] == 12);
            if (c < n || c >= n * (n - 1) || c % n == 0 || c % n == n - 1) {
                assert_true(u[c] == 0);
                continue;
            }
            const int around[] = {c - 1, c + 1, c - n, c + n};
            double flux = 0;
            for (int k = 0; k < 4; k++) flux += (a[c] + a[around[k]]) / 2.0 * (u[c] - u[around[k]]);
            assert_true(fabs(flux * (n - 1) * (n - 1) - 1) < 2e-4);
        }
    }
}

static void has_the_papers_statistics(void **state) {
    (void)state;
    enum { SAMPLES = 200 };
    float a[LARGEST * LARGEST], u[LARGEST * LARGEST];
    double sum = 0, squares = 0, count = SAMPLES * LARGEST * LARGEST;
    darcy_solver *solver = darcy_new(LARGEST);
    for (int i = 0; i < SAMPLES; i++) {
        darcy_sample(solver, 0, i, 1, a, u);
        for (int c = 0; c < LARGEST * LARGEST; c++) {
            sum += u[c];
            squares += u[c] * u[c];
        }
    }
    darcy_free(solver);
    /* The boundary's zeros weigh more here than on the paper's grid. */
    assert_true(fabs(sum / count / 5.7e-3 - 0.95) < 0.05);
    assert_true(fabs(sqrt(squares / count - pow(sum / count, 2)) / 3.9e-3 - 1) < 0.06);
}

static void subsampling_keeps_nodes_of_the_same_solution(void **state) {
    (void)state;
    float a[LARGEST * LARGEST], u[LARGEST * LARGEST], few_a[9 * 9], few_u[9 * 9];
    darcy_solver *solver = darcy_new(LARGEST);
    darcy_sample(solver, 2, 7, 1, a, u);
    darcy_sample(solver, 2, 8, 5, few_a, few_u);
    darcy_sample(solver, 2, 7, 5, few_a, few_u);
    darcy_free(solver);
    for (int c = 0; c < 9 * 9; c++) {
        int node = c / 9 * 5 * LARGEST + c % 9 * 5;
        assert_true(few_a[c] == a[node] && few_u[c] == u[node]);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(satisfies_the_stencil), cmocka_unit_test(has_the_papers_statistics),
        cmocka_unit_test(subsampling_keeps_nodes_of_the_same_solution)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
