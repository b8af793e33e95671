/* The index arithmetic by which CUDA kernels gather what the CPU's scatter. */
#include "kernels/index/kernel.h"
#include "kernels/stencil/kernel.h"
#include "support/testing.h"

enum { MAX_KEYS = 70 };

static void merging_sorts_stably(void **state) {
    (void)state;
    for (int64_t count = 1; count <= MAX_KEYS; count++) {
        uint64_t keys[2][MAX_KEYS], positions[2][MAX_KEYS];
        for (int64_t k = 0; k < count; k++) {
            keys[0][k] = shg_hash_word((uint64_t)count, (uint64_t)k) % 9;
            positions[0][k] = (uint64_t)k;
        }
        int now = 0;
        for (int64_t run = 1; run < count; run *= 2, now = !now) {
            memset(keys[!now], 0xff, sizeof keys[0]);
            for (int64_t k = 0; k < count; k++) {
                int64_t place = shg_merged_place(keys[now], count, run, k);
                assert_true(place >= 0 && place < count && keys[!now][place] == UINT64_MAX);
                keys[!now][place] = keys[now][k];
                positions[!now][place] = positions[now][k];
            }
        }
        for (int64_t k = 1; k < count; k++)
            assert_true(keys[now][k - 1] * MAX_KEYS + positions[now][k - 1] <
                        keys[now][k] * MAX_KEYS + positions[now][k]);
    }
}

static void an_inputs_readers_are_the_outputs_that_tap_it(void **state) {
    (void)state;
    shg_slab inputs = {.first = -1, .rows = 12}, outputs = {.first = 2, .rows = 7};
    for (int n = 0; n < 5 * 7 * 4 * 3; n++) {
        shg_taps taps = {
            .step = n % 5, .shift = n / 5 % 7 - 4, .divisor = n / 35 % 4 + 1, .count = n / 140 + 1};
        for (int64_t i = 0; i < inputs.rows; i++)
            for (int64_t o = 0; o < outputs.rows; o++) {
                shg_tap_range tapped = shg_taps_of(&taps, &inputs, outputs.first + o);
                shg_tap_range readers = shg_readers_of(&taps, &outputs, inputs.first + i);
                assert_int_equal(i >= tapped.begin && i < tapped.end,
                                 o >= readers.begin && o < readers.end);
            }
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(merging_sorts_stably),
        cmocka_unit_test(an_inputs_readers_are_the_outputs_that_tap_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
