/* compare_dump CASE DUMP: the dump holds the loss and every gradient that the case expects. */
#include <string.h>

#include "support/harness.h"

int main(int argc, char **argv) {
    assert_int_equal(argc, 3);
    shg_ctx *ctx = shg_open(MPI_COMM_WORLD, NULL);
    shg_file *expected = shg_file_open(ctx, argv[1]), *dump = shg_file_open(ctx, argv[2]);
    int compared = 0;
    for (int64_t i = 0; i < shg_file_count(expected); i++) {
        const char *name = shg_file_array(expected, i)->name;
        if (strcmp(name, "loss") != 0 && strncmp(name, "grad.", 5) != 0) continue;
        shg_tensor want = shg_file_read(expected, name, SHG_F64, NULL);
        shg_tensor norm = shg_sqrt(shg_sum(shg_square(want)));
        assert_close(shg_div(shg_file_read(dump, name, SHG_F64, NULL), norm), shg_div(want, norm),
                     1e-4);
        compared++;
    }
    assert_ok(ctx);
    assert_true(compared > 1);
    shg_close(ctx);
    return 0;
}
