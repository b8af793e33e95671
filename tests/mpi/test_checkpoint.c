#include <signal.h>
#include <sys/resource.h>

#include "support/scratch.h"
#include "support/toy.h"

typedef struct {
    shg_ctx *ctx;
    shg_params *params;
    shg_optim *optim;
    shg_loader *loader;
} run;

static const shg_optim_opts saved_opts = {.size = sizeof saved_opts,
                                          .rate = .1,
                                          .weight_decay = .2,
                                          .schedule = SHG_SCHEDULE_COSINE,
                                          .period = 6};

static run start(shg_ctx *ctx, const shg_optim_opts *opts) {
    run r = {.ctx = ctx, .params = toy_params(ctx, SHG_F64)};
    r.optim = shg_adamw(r.params, opts);
    r.loader = shg_loader_new(ctx, 7, SHG_OPTS(shg_loader_opts, .batch = 4, .seed = 5));
    return r;
}

/* Each step depends on the loader and on the random stream. */
static void advance(const run *r, int steps) {
    for (int step = 0; step < steps; step++) {
        if (!shg_loader_next(r->loader)) shg_loader_next(r->loader);
        shg_step_begin(r->ctx);
        shg_tensor noise = shg_uniform(r->ctx, SHG_F64, SHG_NO_DIMS, NULL, shg_next_key(r->ctx));
        shg_tensor weight = shg_add_scalar(noise, (double)shg_loader_samples(r->loader)[0]);
        shg_backward(shg_mul(toy_loss(r->params), weight));
        shg_optim_step(r->optim);
        assert_ok(r->ctx);
        shg_step_end(r->ctx);
    }
}

/* Takes three steps with seed 9 on the first `ranks` ranks, and saves. */
static void save_after_three_steps(int ranks, const char *path) {
    int rank = 0;
    MPI_Comm some = MPI_COMM_NULL;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_split(MPI_COMM_WORLD, rank < ranks ? 0 : MPI_UNDEFINED, rank, &some);
    if (rank < ranks) {
        run r = start(open_test_context(some, SHG_OPTS(shg_ctx_opts, .seed = 9)), &saved_opts);
        advance(&r, 3);
        shg_checkpoint_save(r.optim, r.loader, path);
        assert_ok(r.ctx);
        shg_close(r.ctx);
        MPI_Comm_free(&some);
    }
    MPI_Barrier(MPI_COMM_WORLD);
}

static shg_tensor after_five_steps(shg_ctx *into) {
    double values[9];
    run r = start(open_test_context(MPI_COMM_SELF, SHG_OPTS(shg_ctx_opts, .seed = 9)), &saved_opts);
    advance(&r, 5);
    shg_to_global(toy_values(r.params), values, sizeof values);
    shg_close(r.ctx);
    return tensor_of(into, SHG_DIMS(9), NULL, values, 9);
}

static void resumes_on_another_mesh(void **state) {
    shg_ctx *ctx = *state;
    shg_text path = scratch_path("checkpoint.safetensors");
    save_after_three_steps(shg_ranks(ctx) > 1 ? shg_ranks(ctx) - 1 : 1, path.chars);
    run r = start(ctx, NULL);
    for (int round = 0; round < 2; round++) { /* into a new optimiser, and into a used one */
        shg_checkpoint_load(r.optim, r.loader, path.chars, NULL);
        assert_int_equal(shg_optim_steps(r.optim), 3);
        advance(&r, 2);
        assert_close(toy_values(r.params), after_five_steps(ctx), 1e-14);
    }
    run own = start(ctx, SHG_OPTS(shg_optim_opts, .rate = .5));
    shg_checkpoint_load(own.optim, NULL, path.chars,
                        SHG_OPTS(shg_checkpoint_opts, .keep_options = 1));
    assert_true(shg_optim_rate(own.optim) == .5 && shg_optim_steps(own.optim) == 3);
}

static void going_back_to_the_start_forgets_the_state(void **state) {
    shg_text path = scratch_path("start.safetensors");
    shg_params *params = toy_params(*state, SHG_F32);
    shg_optim *sgd = shg_sgd(params, SHG_OPTS(shg_optim_opts, .momentum = .9));
    shg_checkpoint_save(sgd, NULL, path.chars);
    toy_train(params, sgd, 2);
    shg_tensor first = toy_values(params);
    shg_checkpoint_load(sgd, NULL, path.chars, NULL);
    toy_train(params, sgd, 2);
    assert_close(toy_values(params), first, 0);
}

static void a_failed_load_changes_nothing(void **state) {
    shg_ctx *ctx = *state;
    shg_text path = scratch_path("refused.safetensors");
    save_after_three_steps(1, path.chars);
    run r = start(ctx, NULL);
    shg_tensor before = toy_values(r.params);
    shg_checkpoint_load(shg_sgd(r.params, NULL), NULL, path.chars, NULL);
    assert_fails(ctx, "state of adamw, not of sgd");
    shg_checkpoint_load(r.optim, shg_loader_new(ctx, 2, NULL), path.chars, NULL);
    assert_fails(ctx, "loader");
    shg_param(r.params, "added", SHG_DIMS(1), NULL);
    shg_checkpoint_load(r.optim, r.loader, path.chars, NULL);
    assert_fails(ctx, "added");
    shg_params_save(r.params, path.chars);
    shg_checkpoint_load(r.optim, r.loader, path.chars, NULL);
    assert_fails(ctx, "is not a checkpoint");
    assert_close(toy_values(r.params), before, 0);
    assert_int_equal(shg_optim_steps(r.optim) + shg_loader_tell(r.loader).taken, 0);
}

static void a_full_disk_leaves_the_last_checkpoint(void **state) {
    shg_ctx *ctx = *state;
    shg_text path = scratch_path("full.safetensors");
    save_after_three_steps(shg_ranks(ctx), path.chars);
    run r = start(ctx, NULL);
    struct rlimit limit;
    getrlimit(RLIMIT_FSIZE, &limit);
    signal(SIGXFSZ, SIG_IGN);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){100, limit.rlim_max});
    shg_checkpoint_save(r.optim, r.loader, path.chars);
    setrlimit(RLIMIT_FSIZE, &limit);
    assert_fails(ctx, "full.safetensors");
    shg_checkpoint_load(r.optim, r.loader, path.chars, NULL);
    assert_ok(ctx);
    assert_int_equal(shg_optim_steps(r.optim), 3);
}

/* Every release must open this file, which save_after_three_steps() wrote. Never write it again. */
static void opens_version_1(void **state) {
    run r = start(*state, NULL);
    shg_checkpoint_load(r.optim, r.loader, SHG_STORED_FILES "/checkpoint-v1.safetensors", NULL);
    advance(&r, 2);
    assert_close(toy_values(r.params), after_five_steps(*state), 1e-13);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        MESH_TEST(resumes_on_another_mesh),
        CTX_TEST(going_back_to_the_start_forgets_the_state),
        CTX_TEST(a_failed_load_changes_nothing),
        CTX_TEST(a_full_disk_leaves_the_last_checkpoint),
        MESH_TEST(opens_version_1),
    };
    return RUN_MPI_TESTS(tests);
}
