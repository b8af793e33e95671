/* Memory stays flat, and runs repeat to the bit. */
#include <malloc.h>

#include "support/harness.h"

enum { SLACK = 256 << 10 };

static int64_t heap_in_use(void) {
    struct mallinfo2 heap = mallinfo2();
    return (int64_t)(heap.uordblks + heap.hblkhd);
}

typedef struct {
    shg_ctx *ctx;
    shg_fno *fno;
    shg_optim *adam;
} trainer;

static trainer start(shg_ctx *ctx, int64_t width) {
    shg_params *params = shg_params_new(ctx);
    shg_fno *fno = shg_fno_new(params, SHG_OPTS(shg_fno_opts, .modes = SHG_DIMS(2, 2),
                                                .width = width, .layers = 1, .hidden = width));
    return (trainer){ctx, fno, shg_adam(params, NULL)};
}

static double step(const trainer *t, int64_t rows, int64_t columns) {
    shg_ctx *ctx = t->ctx;
    shg_step_begin(ctx);
    shg_tensor x = shg_normal(ctx, SHG_F32, SHG_DIMS(2, 1, rows, columns),
                              shg_split(ctx, SHG_DIMS(2)), shg_next_key(ctx));
    shg_tensor loss = shg_mse(shg_fno_apply(t->fno, x), shg_roll(x, SHG_DIMS(1), SHG_DIMS(2)));
    shg_backward(loss);
    shg_optim_step(t->adam);
    double value = shg_item(loss);
    assert_int_equal(shg_step_end(ctx), SHG_OK);
    return value;
}

static void twenty_thousand_steps_take_no_more_memory(void **state) {
    trainer t = start(*state, 2);
    for (int i = 0; i < 100; i++) step(&t, 5, 4);
    int64_t warm = heap_in_use();
    shg_reset_counters(t.ctx);
    for (int i = 0; i < 20000; i++) step(&t, 5, 4);
    assert_int_equal(shg_count(t.ctx, SHG_SYSTEM_ALLOCATIONS), 0);
    assert_in_range(heap_in_use(), 0, warm + SLACK);
}

/* No two of these steps share a partition or a plan. */
static int64_t most_heap_over(shg_ctx *ctx, int first, int steps) {
    int64_t most = 0;
    for (int i = first; i < first + steps; i++) {
        shg_step_begin(ctx);
        shg_tensor x = shg_zeros(ctx, SHG_F32, SHG_DIMS(i, 0), shg_split(ctx, SHG_DIMS(0)));
        shg_flip(shg_pad(x, SHG_DIMS(i, 0), SHG_DIMS(0, 0), NULL), SHG_DIMS(0));
        assert_int_equal(shg_step_end(ctx), SHG_OK);
        int64_t now = i % 50 ? 0 : heap_in_use();
        most = now > most ? now : most;
    }
    return most;
}

static void partitions_and_plans_do_not_pile_up(void **state) {
    shg_ctx *ctx = *state;
    shg_tensor kept = shg_arange(ctx, SHG_F32, 7, split_as(ctx, 0, SHG_DIMS(2, 5)));
    int64_t early = most_heap_over(ctx, 1, 3000);
    assert_in_range(most_heap_over(ctx, 3001, 12000), 0, early + SLACK);
    assert_values(shg_flip(kept, SHG_DIMS(0)), 6, 5, 4, 3, 2, 1, 0);
}

static void changing_grids_take_no_more_memory(void **state) {
    trainer t = start(*state, 2);
    int64_t early = 0;
    for (int i = 0; i < 1600; i++) {
        step(&t, 4 + (i * 7) % 40, 4 + (i / 40 * 11) % 40);
        if (i == 800) early = heap_in_use();
    }
    assert_in_range(heap_in_use(), 0, early + 4 * SLACK);
}

static void the_pool_lets_go_of_old_sizes(void **state) {
    shg_ctx *ctx = *state;
    int64_t largest = 8 << 20;
    for (int64_t bytes = largest / 8; bytes <= largest; bytes += bytes / 16)
        shg_release(shg_zeros(ctx, SHG_BOOL, SHG_DIMS(bytes), NULL));
    assert_in_range(shg_count(ctx, SHG_BYTES_HELD), 0, 3 * largest + (32 << 20));
}

static void two_runs_give_the_same_bits(void **state) {
    (void)state;
    double losses[2] = {0, 1};
    for (int run = 0; run < 2; run++) {
        shg_ctx *ctx = shg_open(MPI_COMM_WORLD, SHG_OPTS(shg_ctx_opts, .seed = 3, .threads = 3));
        trainer t = start(ctx, 24);
        for (int i = 0; i < 5; i++) losses[run] = step(&t, 97, 131);
        shg_close(ctx);
    }
    assert_memory_equal(&losses[0], &losses[1], sizeof(double));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CTX_TEST(twenty_thousand_steps_take_no_more_memory),
        CTX_TEST(partitions_and_plans_do_not_pile_up), CTX_TEST(changing_grids_take_no_more_memory),
        CTX_TEST(the_pool_lets_go_of_old_sizes), cmocka_unit_test(two_runs_give_the_same_bits)};
    return RUN_MPI_TESTS(tests);
}
