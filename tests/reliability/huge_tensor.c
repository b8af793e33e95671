/* More than 2^31 elements, in one block and in one message. It needs 12 GB of memory and 3 of disk.
 */
#include <stdio.h>

#include "support/harness.h"

static void it_goes_through_an_op_an_exchange_and_a_save(void **state) {
    shg_ctx *ctx = *state;
    int64_t count = (INT64_C(1) << 31) + 5;
    const shg_layout *on_first = split_as(ctx, 0, SHG_DIMS(count, 0));
    shg_scope_begin(ctx);
    shg_tensor x = shg_zeros(ctx, SHG_BOOL, SHG_DIMS(count), on_first);
    shg_block block;
    shg_edit(x, &block);
    if (block.shape[0] > 0) ((bool *)block.data)[count - 2] = true;
    shg_tensor negated = shg_equal(x, shg_zeros(ctx, SHG_BOOL, SHG_NO_DIMS, NULL));
    shg_release(x);
    shg_tensor moved = shg_redistribute(negated, split_as(ctx, 0, SHG_DIMS(0, count)));
    assert_int_equal(shg_count(ctx, SHG_BYTES_SENT), shg_rank(ctx) == 0 ? count : 0);
    assert_int_equal(shg_save(moved, "huge.npy"), SHG_OK);
    shg_scope_end(ctx, SHG_NONE);

    shg_tensor loaded = shg_load(ctx, "huge.npy", SHG_BOOL, on_first);
    assert_values(shg_slice(loaded, 0, -4, count, 1), 1, 1, 0, 1);
    assert_values(shg_slice(loaded, 0, 0, count, 1 << 30), 1, 1, 1);
    if (shg_rank(ctx) == 0) remove("huge.npy");
}

int main(void) {
    const struct CMUnitTest tests[] = {CTX_TEST(it_goes_through_an_op_an_exchange_and_a_save)};
    return RUN_MPI_TESTS(tests);
}
