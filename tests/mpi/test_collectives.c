/* Regular exchanges go to one collective, which gives what the messages would. */
#include "support/harness.h"
#include "tensor/context.h"

static int64_t point_to_point(const shg_ctx *ctx) {
    return ctx->world.traffic.messages - ctx->world.traffic.collectives;
}

/* Whole numbers, so that every order of a sum gives the same bits. Axis 1 has empty shards. */
static shg_tensor numbered(shg_ctx *ctx, shg_dtype dtype) {
    shg_tensor x = shg_reshape(shg_arange(ctx, SHG_F64, 168, NULL), SHG_DIMS(7, 2, 12));
    if (dtype == SHG_BOOL) x = shg_less(shg_sin(x), shg_cos(x));
    return shg_cast(shg_is_complex(dtype) ? shg_complex(x, shg_neg(x)) : x, dtype);
}

/* `x` in this layout. Where that is partial, every rank has a term. */
static shg_tensor spread(shg_tensor x, shg_dims placements) {
    shg_ctx *ctx = shg_ctx_of(x);
    shg_dims first = placements;
    for (int a = 0; a < first.count; a++)
        if (first.at[a] == SHG_PARTIAL) first.at[a] = a;
    return shg_redistribute(shg_redistribute(x, shg_split(ctx, first)), shg_split(ctx, placements));
}

static void every_change_of_layout_keeps_the_values(void **state) {
    shg_ctx *ctx = *state;
    static const int choices[] = {0, 1, 2, SHG_REPLICATE, SHG_PARTIAL};
    static const shg_dtype types[] = {SHG_F32, SHG_C128, SHG_I64, SHG_F64,
                                      SHG_C64, SHG_BOOL, SHG_F32};
    int axes = (int)shg_mesh(ctx).count, count = axes == 1 ? 5 : 25;
    for (int trial = 0; trial < count * count; trial += axes == 1 ? 1 : 3) {
        shg_dims from = {axes, {choices[trial % 5], choices[trial / 25 % 5]}};
        shg_dims to = {axes, {choices[trial / 5 % 5], choices[trial / 125]}};
        shg_dtype dtype = types[trial % SHG_LENGTH(types)];
        for (int a = 0; a < axes; a++)
            if (dtype == SHG_BOOL && (from.at[a] == SHG_PARTIAL || to.at[a] == SHG_PARTIAL))
                dtype = SHG_I64;
        /* A crowded host takes the nonblocking forms, so try the others too. */
        if (shg_ranks(ctx) > 2) ctx->world.transport.crowded = trial % 4 < 2;
        shg_scope_begin(ctx);
        shg_tensor x = numbered(ctx, dtype), given = spread(x, from);
        if (trial % 2) {
            x = shg_transpose(x, 0, 2);
            given = shg_transpose(given, 0, 2);
        }
        shg_tensor moved = shg_redistribute(given, shg_split(ctx, to));
        shg_tensor wrong = shg_not_equal(shg_redistribute(moved, NULL), x);
        assert_true(shg_item(shg_sum(wrong)) == 0);
        shg_scope_end(ctx, SHG_NONE);
    }
}

static void expect(shg_tensor x, int to, bool native, int64_t elements) {
    shg_ctx *ctx = shg_ctx_of(x);
    shg_reset_counters(ctx);
    shg_redistribute(x, shg_split(ctx, SHG_DIMS(to)));
    assert_int_equal(ctx->world.traffic.collectives, native);
    assert_int_equal(point_to_point(ctx), native ? 0 : shg_ranks(ctx) - 1);
    assert_int_equal(shg_count(ctx, SHG_BYTES_SENT), 4 * elements * (shg_ranks(ctx) - 1));
}

static void each_pattern_is_one_call_and_sends_no_more(void **state) {
    shg_ctx *ctx = *state;
    int64_t ranks = shg_ranks(ctx);
    shg_tensor x = shg_zeros(ctx, SHG_F32, SHG_DIMS(2 * ranks, 3 * ranks), NULL);
    expect(spread(x, SHG_DIMS(0)), SHG_REPLICATE, ranks > 2, 6 * ranks);
    expect(spread(x, SHG_DIMS(SHG_PARTIAL)), 1, ranks > 2, 6 * ranks);
    expect(spread(x, SHG_DIMS(0)), 1, ranks > 4 && !ctx->world.transport.nccl, 6);
}

/* Returns the loss after two steps. */
static double train_fno(shg_ctx *ctx, int split) {
    shg_params *params = shg_params_new(ctx);
    shg_fno *fno = shg_fno_new(
        params, SHG_OPTS(shg_fno_opts, .modes = SHG_DIMS(4, 4), .width = 4, .hidden = 4));
    shg_optim *adam = shg_adam(params, NULL);
    shg_tensor x = shg_normal(ctx, SHG_F32, SHG_DIMS(split ? 2 : 16, 1, 32, 16),
                              shg_split(ctx, SHG_DIMS(split)), 1);
    double loss = 0;
    for (int step = 0; step < 2; step++) {
        shg_reset_counters(ctx);
        shg_step_begin(ctx);
        shg_tensor error = shg_relative_l2(shg_fno_apply(fno, x), x);
        shg_backward(error);
        shg_optim_step(adam);
        loss = shg_item(error);
        assert_int_equal(shg_step_end(ctx), SHG_OK);
    }
    return loss;
}

static void an_fno_step_makes_no_send_of_its_own_and_repeats_its_bits(void **state) {
    for (int split = 0; split <= 2; split += 2) {
        double losses[2];
        for (int run = 0; run < 2; run++) {
            shg_ctx *ctx = open_test_context(MPI_COMM_WORLD, NULL);
            losses[run] = train_fno(ctx, split);
            if (split ? shg_ranks(*state) > 2 : shg_ranks(ctx) > 4 && !ctx->world.transport.nccl)
                assert_int_equal(point_to_point(ctx), 0);
            shg_close(ctx);
        }
        assert_true(losses[0] == losses[1] && losses[0] > 0);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CTX_TEST(every_change_of_layout_keeps_the_values),
        MESH_TEST(every_change_of_layout_keeps_the_values),
        CTX_TEST(each_pattern_is_one_call_and_sends_no_more),
        CTX_TEST(an_fno_step_makes_no_send_of_its_own_and_repeats_its_bits)};
    return RUN_MPI_TESTS(tests);
}
