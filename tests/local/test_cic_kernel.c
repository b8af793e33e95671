/* The cloud-in-cell kernel: where particles lie, and sums that no order of work can change. */
#include <stdlib.h>

#include "kernels/particles/kernel.h"
#include "support/arrays.h"
#include "support/fake_device.h"

static void locates_any_position(void **state) {
    (void)state;
    const shg_cic_axis axis = {.period = 10, .start = 7, .cells = 5};
    const struct {
        double x, fraction;
        int64_t cell, distance;
    } cases[] = {{7.25, .25, 0, 0},  {1.5, .5, 4, 0},     {2, 0, 5, 1},    {6.75, .75, 9, 1},
                 {-0.25, .75, 2, 0}, {-1235.5, .5, 7, 3}, {1e19, 0, 3, 0}, {-0x1p70, 0, 9, 1},
                 {NAN, 0, 3, 0},     {-INFINITY, 0, 3, 0}};
    for (int i = 0; i < SHG_LENGTH(cases); i++) {
        double fraction = -1;
        assert_int_equal(shg_cic_locate(&axis, cases[i].x, &fraction), cases[i].cell);
        assert_true(fraction == cases[i].fraction);
        assert_int_equal(shg_cic_distance(&axis, cases[i].x), cases[i].distance);
    }
}

enum { SIDE = 11, CELLS = SIDE * SIDE * SIDE, PARTICLES = 20000 };

static void paint(int threads, float *field, float *positions) {
    shg_device device = {.backend = test_backend(), .threads = threads};
    assert_int_equal(shg_device_open(&device), SHG_OK);
    const shg_cic_axis axis = {.period = SIDE, .cells = SIDE, .whole = true};
    const shg_cic_params params = {.job = SHG_CIC_PAINT, .axes = {axis, axis, axis}};
    const shg_block blocks[3] = {
        shg_dense_block(field, SHG_F32, 4, (int64_t[]){SIDE, SIDE, SIDE, 1}),
        shg_dense_block(positions, SHG_F32, 2, (int64_t[]){PARTICLES, 3})};
    memset(field, 0, CELLS * sizeof *field);
    launch_from_host(&device, &shg_kernel_cic, blocks, 3, &params);
    shg_device_close(&device);
}

static void painting_gives_the_same_bits_for_any_threads(void **state) {
    static float positions[3 * PARTICLES], alone[CELLS], shared[CELLS];
    for (int i = 0; i < 3 * PARTICLES; i++)
        positions[i] = (float)(i * SIDE) / (3 * PARTICLES) + (float)random_below(*state, 999) / 777;
    paint(1, alone, positions);
    double mass = 0;
    for (int i = 0; i < CELLS; i++) mass += alone[i];
    assert_true(fabs(mass / PARTICLES - 1) < 1e-5);
    for (int threads = 2; threads <= 8; threads += 3) {
        paint(threads, shared, positions);
        assert_memory_equal(alone, shared, sizeof alone);
    }
}

static void fixed_point_sums_keep_double_precision(void **state) {
    const double sizes[] = {1e-280, 1, 3e290};
    for (int s = 0; s < SHG_LENGTH(sizes); s++) {
        shg_cic_fixed fixed = shg_cic_fixed_for(sizes[s], INT64_C(1) << 27);
        int64_t high = 0, low = 0, words[2];
        long double exact = 0;
        for (int i = 0; i < 1000; i++) {
            double term = sizes[s] * (double)(random_below(*state, 1500) - 500) / 1001;
            shg_cic_to_fixed(fixed, term, words);
            high += words[0];
            low += words[1];
            exact += term;
        }
        assert_true(fabsl(shg_cic_from_fixed(fixed, high, low) / exact - 1) < 1e-14);
        shg_cic_to_fixed(fixed, sizes[s], words);
        assert_true(words[0] <= INT64_MAX >> 27);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(locates_any_position),
        RIG_TEST(painting_gives_the_same_bits_for_any_threads),
        RIG_TEST(fixed_point_sums_keep_double_precision),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
