/* The profiler's table and trace. */
#include <jansson.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "support/harness.h"

static void run_profiled(const char *setting) {
    setenv("SHG_PROFILE", setting, 1);
    shg_ctx *ctx = open_test_context(MPI_COMM_WORLD, NULL);
    unsetenv("SHG_PROFILE");
    shg_tensor x = shg_require_grad(shg_arange(ctx, SHG_F32, 120, shg_split(ctx, SHG_DIMS(0))));
    shg_backward(shg_sum(shg_redistribute(shg_sin(shg_sin(x)), NULL)));
    assert_ok(ctx);
    shg_close(ctx);
}

static void the_table_counts_calls_and_bytes(void **state) {
    FILE *table = tmpfile();
    int saved = dup(STDERR_FILENO);
    dup2(fileno(table), STDERR_FILENO);
    run_profiled("1");
    dup2(saved, STDERR_FILENO);
    close(saved);
    rewind(table);
    long calls = 0, bytes = 0, ranks = shg_ranks(*state);
    for (char line[200]; fgets(line, sizeof line, table);) {
        const char *backward = strstr(line, "backward");
        if (strncmp(line, "sin ", 4) == 0 && backward) calls = strtol(backward + 8, NULL, 10);
        if (strncmp(line, "redistribute", 12) == 0) bytes += strtol(strrchr(line, ' '), NULL, 10);
    }
    fclose(table);
    bool prints = shg_rank(*state) == 0;
    assert_int_equal(calls, prints ? 2 : 0);
    assert_int_equal(bytes, prints ? 480 * (ranks - 1) / ranks : 0);
}

static void the_trace_has_a_track_for_each_rank(void **state) {
    char path[] = "/tmp/shg-trace-XXXXXX";
    close(mkstemp(path));
    run_profiled(path);
    json_t *trace = json_load_file(path, 0, NULL);
    unlink(path);
    if (shg_rank(*state) > 0) return;
    assert_true(json_is_array(trace));
    json_int_t spans = 0, tracks = 0;
    for (size_t i = 0; i < json_array_size(trace); i++) {
        json_t *event = json_array_get(trace, i);
        if (strcmp(json_string_value(json_object_get(event, "name")), "sin") != 0) continue;
        spans++;
        tracks |= 1 << json_integer_value(json_object_get(event, "pid"));
    }
    assert_int_equal(spans, 4 * shg_ranks(*state));
    assert_int_equal(tracks, (1 << shg_ranks(*state)) - 1);
    json_decref(trace);
}

int main(void) {
    const struct CMUnitTest tests[] = {CTX_TEST(the_table_counts_calls_and_bytes),
                                       CTX_TEST(the_trace_has_a_track_for_each_rank)};
    return RUN_MPI_TESTS(tests);
}
