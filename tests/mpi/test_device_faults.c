/* What can go wrong on a GPU, played out on the fake device. */
#include <stdlib.h>

#include "support/fake_device.h"
#include "support/harness.h"
#include "support/scratch.h"
#include "tensor/context.h"

static int open_fake(void **state) {
    *state = shg_open_on(MPI_COMM_WORLD, NULL, &fake_linked_backend);
    return 0;
}

static int close_fake(void **state) {
    shg_close(*state);
    return 0;
}

static bool is_last(const shg_ctx *ctx) {
    return shg_rank(ctx) == shg_ranks(ctx) - 1;
}

static shg_tensor ramp(shg_ctx *ctx) {
    return shg_arange(ctx, SHG_F64, 12, shg_split(ctx, SHG_DIMS(0)));
}

static void an_allocation_reports_the_fault_before_it(void **state) {
    shg_ctx *ctx = *state;
    if (is_last(ctx)) fake_fault(&ctx->device);
    ramp(ctx);
    assert_int_equal(shg_check(ctx), SHG_ERR_DEVICE);
    assert_fails(ctx, "a kernel faulted");
}

static void a_fault_does_not_leave_its_peers_waiting(void **state) {
    shg_ctx *ctx = *state;
    shg_tensor x = ramp(ctx);
    shg_release(shg_flip(x, SHG_DIMS(0))); /* so that the next one allocates nothing */
    assert_ok(ctx);
    if (is_last(ctx)) fake_fault(&ctx->device);
    shg_tensor flipped = shg_flip(x, SHG_DIMS(0));
    ctx->device.backend->synchronize(&ctx->device);
    shg_neg(flipped);
    assert_int_equal(shg_check(ctx), SHG_ERR_DEVICE);
    assert_fails(ctx, "a kernel faulted");
}

typedef struct {
    int calls;
    bool reads_block, waits_alone;
} habits;

static shg_tensor flip_twice(const shg_tensor *inputs, void *user) {
    habits *own = user;
    shg_ctx *ctx = shg_ctx_of(inputs[0]);
    shg_tensor x = shg_flip(inputs[0], SHG_DIMS(0));
    if (own->reads_block) shg_block_of(x, &(shg_block){0});
    if (own->waits_alone && ctx->device.pool.pinned) {
        own->waits_alone = false;
        if (is_last(ctx)) ctx->device.backend->synchronize(&ctx->device);
    }
    own->calls++;
    return shg_flip(shg_neg(x), SHG_DIMS(0));
}

/* Returns how many of 8 runs were replayed. */
static int64_t replays_with(shg_ctx *ctx, habits own) {
    shg_replay *replay = shg_replay_new(ctx, flip_twice, &own);
    shg_tensor x = ramp(ctx);
    for (int run = 0; run < 8; run++) assert_close(shg_replay_run(replay, &x, 1), shg_neg(x), 0);
    assert_int_equal(own.calls + shg_replay_count(replay), 8);
    shg_replay_free(replay);
    return 8 - own.calls;
}

static void a_step_that_hands_out_memory_is_not_captured(void **state) {
    assert_true(replays_with(*state, (habits){0}) > 0);
    assert_int_equal(replays_with(*state, (habits){.reads_block = true}), 0);
}

static void graphs_can_be_switched_off_on_any_rank(void **state) {
    if (is_last(*state)) setenv("SHG_GRAPHS", "0", 1);
    assert_int_equal(replays_with(*state, (habits){0}), 0);
    unsetenv("SHG_GRAPHS");
}

static void a_capture_that_ends_on_one_rank_ends_on_all(void **state) {
    assert_true(replays_with(*state, (habits){.waits_alone = true}) > 0);
}

typedef struct {
    shg_tensor w;
    shg_optim *sgd;
} trainer;

static shg_tensor descend(const shg_tensor *inputs, void *user) {
    (void)inputs;
    const trainer *t = user;
    shg_backward(shg_sum(t->w));
    shg_optim_step(t->sgd);
    return SHG_NONE;
}

static void a_graph_forgets_options_that_a_checkpoint_replaces(void **state) {
    shg_ctx *ctx = *state;
    shg_params *params = shg_params_new(ctx);
    trainer t = {shg_param_from(params, "w", shg_full(ctx, SHG_F64, SHG_DIMS(1), NULL, 8)),
                 shg_sgd(params, SHG_OPTS(shg_optim_opts, .rate = 1))};
    shg_optim *other = shg_sgd(params, SHG_OPTS(shg_optim_opts, .rate = 1, .clip_norm = 0.25));
    shg_text path = scratch_path("options.safetensors");
    assert_int_equal(shg_checkpoint_save(other, NULL, path.chars), SHG_OK);
    shg_replay *replay = shg_replay_new(ctx, descend, &t);
    for (int run = 0; run < 5; run++) shg_replay_run(replay, NULL, 0);
    assert_true(shg_replay_count(replay) > 0);
    assert_int_equal(shg_checkpoint_load(t.sgd, NULL, path.chars, NULL), SHG_OK);
    shg_replay_run(replay, NULL, 0);
    assert_close(t.w, shg_full(ctx, SHG_F64, SHG_DIMS(1), NULL, 7.75), 1e-6);
}

static void the_pool_can_give_exact_sizes_and_reuse_nothing(void **state) {
    (void)state;
    setenv("SHG_POOL", "0", 1);
    shg_ctx *ctx = open_test_context(MPI_COMM_WORLD, NULL);
    unsetenv("SHG_POOL");
    for (int i = 1; i <= 3; i++) {
        shg_tensor x = shg_zeros(ctx, SHG_F32, SHG_DIMS(5), NULL);
        assert_int_equal(shg_count(ctx, SHG_BYTES_HELD), 5 * sizeof(float));
        shg_release(x);
        assert_int_equal(shg_count(ctx, SHG_BYTES_HELD), 0);
        assert_int_equal(shg_count(ctx, SHG_SYSTEM_ALLOCATIONS), i);
    }
    assert_values(shg_sum(shg_flip(ramp(ctx), SHG_DIMS(0))), 66);
    shg_close(ctx);
}

#define FAKE_TEST(name) cmocka_unit_test_setup_teardown(name, open_fake, close_fake)

int main(void) {
    const struct CMUnitTest tests[] = {
        FAKE_TEST(an_allocation_reports_the_fault_before_it),
        FAKE_TEST(a_fault_does_not_leave_its_peers_waiting),
        FAKE_TEST(a_step_that_hands_out_memory_is_not_captured),
        FAKE_TEST(graphs_can_be_switched_off_on_any_rank),
        FAKE_TEST(a_capture_that_ends_on_one_rank_ends_on_all),
        FAKE_TEST(a_graph_forgets_options_that_a_checkpoint_replaces),
        cmocka_unit_test(the_pool_can_give_exact_sizes_and_reuse_nothing)};
    return RUN_MPI_TESTS(tests);
}
