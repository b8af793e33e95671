/* Ticks and their labels, and pictures of awkward data. */
#include <float.h>
#include <math.h>
#include <stdlib.h>

#include "plot/plot.h"
#include "plot/scale.h"
#include "support/harness.h"
#include "support/scratch.h"

static void assert_labels(plot_scale scale, const char *want) {
    shg_text got = {""};
    for (int i = 0; i < scale.count; i++) shg_text_add(&got, "%s%s", i ? " " : "", scale.labels[i]);
    assert_string_equal(got.chars, want);
}

static void ticks_are_round_and_whole(void **state) {
    (void)state;
    assert_labels(plot_scale_of(99890, 100110, false, false, 6),
                  "99900 99950 100000 100050 100100");
    assert_labels(plot_scale_of(-0.31, 0.31, false, false, 4), "-0.2 0 0.2");
    assert_labels(plot_scale_of(1.0001e7, 1.0003e7, false, false, 3),
                  "1.0001e+07 1.0002e+07 1.0003e+07");
    assert_labels(plot_scale_of(1, 3, false, true, 8), "1 2 3");
    assert_labels(plot_scale_of(0.015, 0.6, true, false, 8), "0.02 0.05 0.1 0.2 0.5");
    assert_labels(plot_scale_of(1e-9, 1, true, false, 4), "1e-09 1e-06 1e-03 1e+00");
}

static void any_range_has_labels_that_differ(void **state) {
    (void)state;
    static const double ends[] = {-DBL_MAX, -1e5,      -1e-320,   0,    1e-300, 1e-3,
                                  1,        1 + 1e-15, 1 + 1e-12, 3e38, DBL_MAX};
    for (int i = 0; i < SHG_LENGTH(ends); i++)
        for (int j = i; j < SHG_LENGTH(ends); j++)
            for (int log = 0; log <= (ends[i] > 0); log++) {
                plot_scale scale = plot_scale_of(ends[i], ends[j], log, false, PLOT_MAX_TICKS);
                assert_in_range(scale.count, 2, PLOT_MAX_TICKS);
                for (int t = 1; t < scale.count; t++) {
                    assert_true(strtod(scale.labels[t - 1], NULL) < strtod(scale.labels[t], NULL));
                    assert_true(fabs(plot_fraction(&scale, scale.at[t]) - 0.5) < 0.51);
                }
            }
}

static void assert_picture(const char *cause, const char *path) {
    if (!plot_available()) {
        assert_non_null(strstr(cause, "Cairo"));
        return;
    }
    assert_null(cause);
    size_t size = 0;
    char *bytes = file_bytes(path, &size);
    assert_memory_equal(bytes, "\211PNG", 4);
    assert_true(size > 2000);
    free(bytes);
}

static void awkward_data_is_drawn(void **state) {
    (void)state;
    shg_text path = scratch_path("picture.png");
    const double values[] = {1e5, NAN, INFINITY, 0, -1, 1e300};
    const plot_panel panels[] = {{"température, \xff", values, 2, 3, .diverging = true},
                                 {.values = values, .rows = 1, .columns = 6},
                                 {.title = "empty"}};
    assert_picture(plot_write(path.chars, NULL, panels, SHG_LENGTH(panels), 2), path.chars);
    const plot_line lines[] = {
        {"gaps", NULL, values, 6}, {NULL, values, values, 1}, {.label = "none"}};
    const plot_chart charts[] = {
        {"log", "x", lines, 3, true}, {NULL, NULL, lines + 1, 2, false}, {0}};
    assert_picture(plot_write_charts(path.chars, "ü", charts, SHG_LENGTH(charts), 3), path.chars);
    assert_non_null(plot_write(scratch_path("no/folder.png").chars, NULL, panels, 1, 1));
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(ticks_are_round_and_whole),
                                       cmocka_unit_test(any_range_has_labels_that_differ),
                                       cmocka_unit_test(awkward_data_is_drawn)};
    return RUN_MPI_TESTS(tests);
}
