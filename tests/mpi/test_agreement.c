/* Ranks that fail alone, or go different ways, neither hang nor drift apart. */
#include <string.h>

#include "dist/transport.h"
#include "support/harness.h"
#include "tensor/context.h"

static bool is_last(const shg_ctx *ctx) {
    return shg_rank(ctx) == shg_ranks(ctx) - 1;
}

static void fail_on_last_rank(shg_ctx *ctx) {
    shg_from_global(ctx, SHG_F64, SHG_NO_DIMS, NULL, is_last(ctx) ? NULL : &(double){0});
}

static void a_rank_that_stops_early_is_reported(void **state) {
    if (shg_ranks(*state) == 1) return;
    shg_ctx *ctx = open_test_context(MPI_COMM_WORLD, NULL);
    for (int step = 0; step < (is_last(ctx) ? 1 : 3); step++) {
        shg_step_begin(ctx);
        shg_item(shg_sum(shg_arange(ctx, SHG_F64, 4, shg_split(ctx, SHG_DIMS(0)))));
        assert_int_equal(shg_step_end(ctx), step == 0 ? SHG_OK : SHG_ERR_USAGE);
        if (step > 0) assert_non_null(strstr(shg_error(ctx), "has called shg_close()"));
    }
    shg_close(ctx);
}

static void reading_on_one_rank_alone_is_reported(void **state) {
    shg_ctx *ctx = *state;
    if (shg_ranks(ctx) == 1) return;
    shg_tensor x = shg_zeros(ctx, SHG_F64, SHG_NO_DIMS, NULL);
    if (is_last(ctx)) shg_item(x);
    assert_fails(ctx, "the ranks have made different calls");
    if (is_last(ctx)) shg_to_global(x, &(double){0}, sizeof(double));
    assert_fails(ctx, "the ranks have made different calls");
}

static void unlike_collectives_never_meet(void **state) {
    shg_ctx *ctx = *state;
    if (shg_ranks(ctx) == 1) return;
    int64_t number = 0;
    assert_false(is_last(ctx) ? shg_host_max(&ctx->world, &number, 1)
                              : shg_host_broadcast(&ctx->world, &number, sizeof number, 0));
    assert_fails(ctx, "the ranks have made different calls");
}

static void add_noise(const shg_tensor *in, shg_tensor *out, void *user) {
    (void)user;
    shg_ctx *ctx = shg_ctx_of(in[0]);
    out[0] = shg_add(in[0], shg_normal(ctx, SHG_F64, SHG_NO_DIMS, NULL, shg_next_key(ctx)));
}

static void keys_stay_in_step_after_a_failure(void **state) {
    shg_ctx *ctx = *state;
    shg_tensor x = shg_zeros(ctx, SHG_F64, SHG_NO_DIMS, NULL), y;
    for (int step = 0; step < 2; step++) {
        shg_step_begin(ctx);
        if (step == 0) fail_on_last_rank(ctx);
        shg_recompute(add_noise, &x, 1, &y, 1, NULL, 0);
        assert_int_equal(shg_step_end(ctx), step == 0 ? SHG_ERR_ARGUMENT : SHG_OK);
    }
}

static double own_value(shg_tensor x) {
    double value = 0;
    assert_int_equal(shg_to_global(x, &value, sizeof value), SHG_OK);
    return value;
}

static void a_copy_happens_everywhere_or_nowhere(void **state) {
    shg_ctx *ctx = *state;
    shg_tensor w = shg_full(ctx, SHG_F64, SHG_NO_DIMS, NULL, 1), next = shg_neg(w);
    fail_on_last_rank(ctx);
    assert_int_equal(shg_copy(w, next), SHG_ERR_ARGUMENT);
    assert_fails(ctx, "is null");
    assert_true(own_value(w) == 1);
}

static void gradients_accumulate_everywhere_or_nowhere(void **state) {
    shg_ctx *ctx = *state;
    shg_tensor w = shg_require_grad(shg_full(ctx, SHG_F64, SHG_NO_DIMS, NULL, 3));
    shg_backward(shg_square(w));
    shg_tensor loss = shg_square(w);
    fail_on_last_rank(ctx);
    assert_int_equal(shg_backward(loss), SHG_ERR_ARGUMENT);
    assert_fails(ctx, "is null");
    assert_true(own_value(shg_grad_of(w)) == 6);
    fail_on_last_rank(ctx);
    shg_zero_grad(w);
    assert_fails(ctx, "is null");
    assert_true(own_value(shg_grad_of(w)) == 0);
}

static void tapes_that_differ_are_reported(void **state) {
    shg_ctx *ctx = *state;
    if (shg_ranks(ctx) == 1) return;
    shg_tensor a = shg_require_grad(shg_full(ctx, SHG_F64, SHG_NO_DIMS, NULL, 1));
    shg_tensor b = shg_detach(a), x = shg_arange(ctx, SHG_F64, 4, shg_split(ctx, SHG_DIMS(0)));
    if (is_last(ctx)) shg_require_grad(b);
    shg_backward(shg_sum(shg_mul(shg_add(a, b), x)));
    assert_fails(ctx, "every rank must call the same ops");
}

/* Replicas differ like this when hosts differ in their cores or instruction sets. */
static void an_item_has_the_same_bits_everywhere(void **state) {
    shg_ctx *ctx = *state;
    double own = 1 + 0x1p-52 * shg_rank(ctx);
    assert_true(shg_item(shg_from_global(ctx, SHG_F64, SHG_NO_DIMS, NULL, &own)) == 1);
}

static void options_that_differ_are_settled_or_named(void **state) {
    int rank = shg_rank(*state);
    shg_ctx *ctx = open_test_context(MPI_COMM_WORLD, SHG_OPTS(shg_ctx_opts, .check_nan = !rank));
    shg_sqrt(shg_full(ctx, SHG_F64, SHG_NO_DIMS, NULL, 1));
    assert_ok(ctx);
    shg_close(ctx);
    ctx = open_test_context(MPI_COMM_WORLD, SHG_OPTS(shg_ctx_opts, .seed = rank));
    if (shg_ranks(ctx) > 1) assert_fails(ctx, "different seeds");
    shg_close(ctx);
}

static void an_intercommunicator_is_refused(void **state) {
    if (shg_ranks(*state) == 1) return;
    int side = shg_rank(*state) % 2;
    MPI_Comm half = MPI_COMM_NULL, across = MPI_COMM_NULL;
    MPI_Comm_split(MPI_COMM_WORLD, side, 0, &half);
    MPI_Intercomm_create(half, 0, MPI_COMM_WORLD, !side, 0, &across);
    assert_null(shg_open(across, NULL));
    assert_non_null(strstr(shg_error(NULL), "intercommunicator"));
    MPI_Comm_free(&across);
    MPI_Comm_free(&half);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CTX_TEST(a_rank_that_stops_early_is_reported),
        CTX_TEST(reading_on_one_rank_alone_is_reported),
        CTX_TEST(unlike_collectives_never_meet),
        CTX_TEST(keys_stay_in_step_after_a_failure),
        CTX_TEST(a_copy_happens_everywhere_or_nowhere),
        CTX_TEST(gradients_accumulate_everywhere_or_nowhere),
        CTX_TEST(tapes_that_differ_are_reported),
        CTX_TEST(an_item_has_the_same_bits_everywhere),
        CTX_TEST(options_that_differ_are_settled_or_named),
        CTX_TEST(an_intercommunicator_is_refused),
    };
    return RUN_MPI_TESTS(tests);
}
