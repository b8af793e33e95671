/* A replayed step gives what calling it gives, whatever happens between the steps. */
#include "support/harness.h"
#include "tensor/context.h"

enum { STEPS = 8, UNREPLAYED = 3 };

typedef struct {
    shg_ctx *ctx;
    shg_params *params;
    shg_fno *fno;
    shg_optim *adam;
    shg_replay *replay; /* null to call the function directly */
    shg_tensor scale;
    double clip_norm;
    bool reads_loss, draws_noise, skips_update;
} model;

static shg_tensor train(const shg_tensor *inputs, void *user) {
    const model *m = user;
    shg_tensor x = shg_mul(inputs[0], m->scale);
    if (m->draws_noise)
        x = shg_add(x, shg_normal(m->ctx, SHG_F64, SHG_NO_DIMS, NULL, shg_next_key(m->ctx)));
    shg_tensor loss = shg_relative_l2(shg_fno_apply(m->fno, x), inputs[1]);
    if (m->reads_loss) assert_true(shg_item(loss) > 0);
    shg_backward(loss);
    if (!m->skips_update) shg_optim_step(m->adam);
    return loss;
}

/* Two equal models, of which the first is replayed. */
static void make_twins(shg_ctx *ctx, model *twins, model habits) {
    uint64_t keys = ctx->keys_drawn;
    for (model *m = twins; m < twins + 2; m++) {
        *m = habits;
        m->ctx = ctx;
        ctx->keys_drawn = keys;
        m->params = shg_params_new(ctx);
        m->fno = shg_fno_new(m->params, SHG_OPTS(shg_fno_opts, .modes = SHG_DIMS(2, 2), .width = 3,
                                                 .layers = 1, .hidden = 4, .dtype = SHG_F64));
        m->adam =
            shg_adam(m->params, SHG_OPTS(shg_optim_opts, .rate = 0.05, .clip_norm = m->clip_norm,
                                         .schedule = SHG_SCHEDULE_COSINE, .period = 40));
        m->scale = shg_keep(shg_full(ctx, SHG_F64, SHG_NO_DIMS, NULL, 2));
    }
    twins[0].replay = shg_replay_new(ctx, train, &twins[0]);
}

static shg_tensor random_field(shg_ctx *ctx, int64_t batch) {
    return shg_normal(ctx, SHG_F64, SHG_DIMS(batch, 1, 7, 5), shg_split(ctx, SHG_DIMS(2, 0)),
                      shg_next_key(ctx));
}

static void step_both(model *twins, int64_t batch, int steps) {
    shg_ctx *ctx = twins->ctx;
    for (int step = 0; step < steps; step++) {
        shg_step_begin(ctx);
        shg_tensor inputs[] = {random_field(ctx, batch), random_field(ctx, batch)};
        uint64_t keys = ctx->keys_drawn;
        shg_tensor got = shg_replay_run(twins[0].replay, inputs, 2);
        ctx->keys_drawn = keys;
        assert_close(got, train(inputs, &twins[1]), 1e-10);
        assert_int_equal(shg_step_end(ctx), SHG_OK);
    }
}

static shg_tensor first_param(const model *m) {
    return shg_params_get(m->params, shg_params_name(m->params, 0));
}

/* Staged traffic passes through the host, so it cannot be recorded. */
static void expect_replays(const model *m, int64_t count) {
    bool able = m->ctx->device.backend->accelerator &&
                (shg_ranks(m->ctx) == 1 || m->ctx->world.transport.nccl);
    assert_int_equal(shg_replay_count(m->replay), able ? count : 0);
}

static void replays_a_training_step(void **state) {
    shg_ctx *ctx = *state;
    model twins[2];
    make_twins(ctx, twins, (model){.clip_norm = 0.5});
    step_both(twins, 2, STEPS);
    expect_replays(twins, STEPS - UNREPLAYED);
    assert_int_equal(shg_optim_steps(twins[0].adam), STEPS);

    shg_tensor inputs[] = {random_field(ctx, 2), random_field(ctx, 2)};
    int64_t turns = ctx->device.host_turns, sent = shg_count(ctx, SHG_BYTES_SENT);
    shg_replay_run(twins[0].replay, inputs, 2);
    if (shg_replay_count(twins[0].replay) > 0) assert_int_equal(ctx->device.host_turns, turns);
    sent = shg_count(ctx, SHG_BYTES_SENT) - sent;
    shg_reset_counters(ctx);
    train(inputs, &twins[1]);
    assert_int_equal(shg_count(ctx, SHG_BYTES_SENT), sent);
}

static void a_short_batch_keeps_the_recording(void **state) {
    model twins[2];
    make_twins(*state, twins, (model){0});
    step_both(twins, 2, UNREPLAYED);
    step_both(twins, 1, 1);
    step_both(twins, 2, 2);
    expect_replays(twins, 2);
}

static void other_tensors_are_left_alone(void **state) {
    shg_ctx *ctx = *state;
    model twins[2];
    make_twins(ctx, twins, (model){0});
    step_both(twins, 2, UNREPLAYED);
    shg_tensor small[40];
    for (int i = 0; i < SHG_LENGTH(small); i++)
        small[i] = shg_full(ctx, SHG_F64, SHG_DIMS(1), NULL, i);
    shg_tensor before[] = {shg_detach(first_param(&twins[0])), shg_detach(first_param(&twins[1]))};
    step_both(twins, 2, 2);
    expect_replays(twins, 2);
    assert_close(before[0], before[1], 1e-10);
    for (int i = 0; i < SHG_LENGTH(small); i++) assert_values(small[i], i);
}

static void changes_between_steps_take_effect(void **state) {
    shg_ctx *ctx = *state;
    model twins[2];
    make_twins(ctx, twins, (model){0});
    step_both(twins, 2, UNREPLAYED);
    for (int change = 0; change < 4; change++) {
        for (model *m = twins; m < twins + 2; m++) {
            if (change == 0) shg_optim_set_rate(m->adam, 0.01);
            if (change == 0) shg_copy(m->scale, shg_full_like(m->scale, 3));
            if (change == 1) shg_release(m->scale);
            if (change == 1) m->scale = shg_keep(shg_full(ctx, SHG_F64, SHG_NO_DIMS, NULL, -1));
            if (change == 2) shg_backward(shg_sum(first_param(m)));
            if (change == 3) shg_params_freeze(m->params, shg_params_name(m->params, 0), true);
        }
        step_both(twins, 2, 4);
    }
    assert_close(first_param(&twins[0]), first_param(&twins[1]), 1e-10);
    expect_replays(twins, 4 + 2 + 1 + 2);
}

static void steps_that_need_the_host_are_called(void **state) {
    const model habits[] = {{.reads_loss = true}, {.draws_noise = true}, {.skips_update = true}};
    for (int i = 0; i < SHG_LENGTH(habits); i++) {
        model twins[2];
        make_twins(*state, twins, habits[i]);
        step_both(twins, 2, UNREPLAYED + 1);
        assert_close(shg_grad_of(first_param(&twins[0])), shg_grad_of(first_param(&twins[1])),
                     1e-10);
        expect_replays(twins, 0);
    }
}

static void a_failure_on_one_rank_stops_the_update(void **state) {
    shg_ctx *ctx = *state;
    model twins[2];
    make_twins(ctx, twins, (model){0});
    step_both(twins, 2, UNREPLAYED + 1);
    shg_tensor inputs[] = {random_field(ctx, 2), random_field(ctx, 2)};
    if (shg_rank(ctx) == shg_ranks(ctx) - 1) shg_fail(ctx, SHG_ERR_FILE, "a bad batch");
    assert_false(shg_is_live(shg_replay_run(twins[0].replay, inputs, 2)));
    assert_fails(ctx, "a bad batch");
    step_both(twins, 2, 1);
}

static shg_tensor transform(const shg_tensor *inputs, void *user) {
    (void)user;
    return shg_fftn(inputs[0], NULL);
}

/* A recording works on a dense copy, for which a transform needs another plan. */
static void a_transposed_input_can_be_recorded(void **state) {
    shg_ctx *ctx = *state;
    shg_replay *replay = shg_replay_new(ctx, transform, NULL);
    for (int step = 0; step < STEPS; step++) {
        shg_tensor x = shg_normal(ctx, SHG_C128, SHG_DIMS(5, 6), NULL, shg_next_key(ctx));
        x = shg_transpose(x, 0, 1);
        shg_tensor got = shg_replay_run(replay, &x, 1);
        assert_close(got, transform(&x, NULL), 1e-12);
    }
    assert_int_equal(shg_replay_count(replay) > 0, ctx->device.backend->accelerator != NULL);
}

static shg_tensor run_itself(const shg_tensor *inputs, void *user) {
    return shg_replay_run(*(shg_replay **)user, inputs, 0);
}

static void misuse_is_an_error(void **state) {
    shg_ctx *ctx = *state;
    int64_t live = shg_count(ctx, SHG_BYTES_LIVE);
    assert_null(shg_replay_new(ctx, NULL, NULL));
    assert_fails(ctx, "the function is null");
    shg_replay *replay = NULL;
    replay = shg_replay_new(ctx, run_itself, &replay);
    shg_replay_run(replay, NULL, 1);
    assert_fails(ctx, "give an array");
    shg_replay_run(replay, &SHG_NONE, 1);
    assert_fails(ctx, "input 0 is not a tensor");
    shg_replay_run(replay, NULL, 0);
    assert_fails(ctx, "cannot run it again");
    shg_replay_free(replay);
    assert_int_equal(shg_count(ctx, SHG_BYTES_LIVE), live);
}

static void a_broken_device_fails_every_rank(void **state) {
    shg_ctx *ctx = *state;
    shg_device_fail(&ctx->device, SHG_ERR_DEVICE, "it fell off the bus");
    ctx->device.broken = shg_rank(ctx) == 0;
    assert_fails(ctx, "it fell off the bus");
    ctx->device.broken = false;
}

int main(void) {
    const struct CMUnitTest tests[] = {
        MESH_TEST(replays_a_training_step),
        MESH_TEST(a_short_batch_keeps_the_recording),
        MESH_TEST(other_tensors_are_left_alone),
        MESH_TEST(changes_between_steps_take_effect),
        MESH_TEST(steps_that_need_the_host_are_called),
        MESH_TEST(a_failure_on_one_rank_stops_the_update),
        CTX_TEST(a_transposed_input_can_be_recorded),
        CTX_TEST(misuse_is_an_error),
        CTX_TEST(a_broken_device_fails_every_rank),
    };
    return RUN_MPI_TESTS(tests);
}
