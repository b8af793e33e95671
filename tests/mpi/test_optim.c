#include <float.h>
#include <math.h>

#include "support/toy.h"
#include "tensor/context.h"

/* Five steps of the toy problem in PyTorch, in float64. */
static const struct {
    shg_optim *(*make)(shg_params *params, const shg_optim_opts *opts);
    shg_optim_opts opts;
    double want[9];
} recorded[] = {
    {shg_sgd,
     {.rate = .01, .weight_decay = .1},
     {1.17473365904722, -1.57059519939732, 0.687603789188235, 1.64043756594318, 0.359869408827715,
      0.890950352145892, 0.58125015005365, -0.375314267520352, 0.963784287266887}},
    {shg_sgd,
     {.rate = .01, .momentum = .9, .schedule = SHG_SCHEDULE_STEP, .period = 2},
     {1.25800696344113, -1.29529214228741, 0.759862135752856, 0.222583047239556, 0.399614700045289,
      0.820977816943158, 0.354983296578709, -0.261567847971038, 0.210278183512593}},
    {shg_adam,
     {.rate = .1, .beta1 = .8, .beta2 = .9, .epsilon = 1e-3, .weight_decay = .1},
     {1.46386883398219, -1.53203225806, 1.00181733706554, 2.50942210289781, 0.750897950813995,
      0.606018236690189, 0.52338626684656, -0.0525562798018616, 1.51155794214867}},
    {shg_adamw,
     {.rate = .1,
      .weight_decay = .2,
      .clip_norm = 1.5,
      .schedule = SHG_SCHEDULE_COSINE,
      .period = 6,
      .final_rate = .01},
     {1.27992837763914, -1.52122475491936, 0.812992837224611, 2.44134613937784, 0.575846007798222,
      0.633856154931292, 0.583409123114207, -0.130134013959582, 1.51111764641111}},
};

static void matches_pytorch(void **state) {
    shg_ctx *ctx = *state;
    for (int i = 0; i < 2 * SHG_LENGTH(recorded); i++) {
        bool single = i % 2;
        shg_optim_opts opts = recorded[i / 2].opts;
        opts.size = sizeof opts;
        shg_params *params = toy_params(ctx, single ? SHG_F32 : SHG_F64);
        shg_optim *optim = recorded[i / 2].make(params, &opts);
        toy_train(params, optim, 5);
        assert_close(toy_values(params), tensor_of(ctx, SHG_DIMS(9), NULL, recorded[i / 2].want, 9),
                     single ? 1e-6 : 1e-13);
        assert_int_equal(shg_optim_steps(optim), 5);
    }
}

static void step_on_sum(shg_params *params, shg_optim *optim) {
    shg_ctx *ctx = shg_params_ctx(params);
    shg_step_begin(ctx);
    shg_tensor loss = shg_zeros(ctx, SHG_F32, SHG_NO_DIMS, NULL);
    for (int i = 0; i < shg_params_count(params); i++)
        loss = shg_add(loss, shg_sum(shg_params_get(params, shg_params_name(params, i))));
    shg_backward(loss);
    shg_optim_step(optim);
    assert_ok(ctx);
    shg_step_end(ctx);
}

/* More tensors than one launch takes, and one that is long enough for several threads. */
static void clips_by_the_norm_of_all_tensors(void **state) {
    enum { SMALL = 60, LONG = 400 * 400 - 3 * SMALL };
    shg_ctx *ctx = *state;
    ctx->device.threads = 3;
    shg_params *params = shg_params_new(ctx);
    shg_optim *sgd = shg_sgd(params, SHG_OPTS(shg_optim_opts, .rate = 200, .clip_norm = 2));
    for (int i = 0; i <= SMALL; i++) {
        char name[16];
        snprintf(name, sizeof name, "p%d", i);
        const shg_layout *layouts[] = {shg_split(ctx, SHG_DIMS(0)), NULL,
                                       shg_split(ctx, SHG_DIMS(0, 0))};
        shg_param(params, name, SHG_DIMS(i < SMALL ? 3 : LONG),
                  SHG_OPTS(shg_param_opts, .init = SHG_INIT_ZEROS, .layout = layouts[i % 3]));
    }
    step_on_sum(params, sgd);
    for (int i = 0; i <= SMALL; i++) {
        shg_tensor p = shg_params_get(params, shg_params_name(params, i));
        assert_close(p, shg_full_like(p, -1), 1e-6);
    }
}

static void follows_schedules(void **state) {
    shg_params *params = shg_params_new(*state);
    shg_tensor p =
        shg_param(params, "p", SHG_NO_DIMS, SHG_OPTS(shg_param_opts, .init = SHG_INIT_ZEROS));
    shg_optim *sgd = shg_sgd(params, SHG_OPTS(shg_optim_opts, .rate = 8, .warmup = 2, .period = 2,
                                              .schedule = SHG_SCHEDULE_COSINE));
    const double rates[] = {4, 4, 0, 0};
    for (int t = 0; t < SHG_LENGTH(rates); t++) {
        assert_true(fabs(shg_optim_rate(sgd) - rates[t]) < 1e-12);
        step_on_sum(params, sgd);
    }
    assert_values(p, -8);
    shg_optim *own = shg_sgd(params, NULL);
    shg_optim_set_rate(own, 0);
    step_on_sum(params, own);
    shg_optim_set_rate(own, 3);
    step_on_sum(params, own);
    assert_values(p, -11);
}

/* Adam's first update of a parameter is the rate, however late it comes. */
static void frozen_parameters_wait_with_their_own_count(void **state) {
    shg_params *params = shg_params_new(*state);
    const shg_param_opts *ones = SHG_OPTS(shg_param_opts, .init = SHG_INIT_ONES, .dtype = SHG_F64);
    shg_tensor early = shg_param(params, "head.w", SHG_DIMS(1), ones);
    shg_tensor late = shg_param(params, "body.w", SHG_DIMS(1), ones);
    shg_tensor buffer = shg_buffer_from(params, "body.mean", late);
    shg_optim *adam = shg_adam(params, SHG_OPTS(shg_optim_opts, .rate = .25, .epsilon = DBL_MIN));
    shg_params_freeze(params, "body.*", true);
    for (int t = 0; t < 3; t++) step_on_sum(params, adam);
    assert_values(late, 1);
    shg_params_freeze(params, "*", false);
    step_on_sum(params, adam);
    assert_values(early, 0);
    assert_values(late, .75);
    assert_values(buffer, 1);
}

static void consumes_gradients_and_leaves_copies_alone(void **state) {
    shg_params *params = toy_params(*state, SHG_F64);
    shg_optim *adamw = shg_adamw(params, SHG_OPTS(shg_optim_opts, .weight_decay = .5));
    shg_tensor w = shg_params_get(params, "w"), before = shg_detach(w);
    toy_train(params, adamw, 1);
    assert_values(before, 1, -2, .5, 3, .25);
    assert_values(shg_grad_of(w), 0, 0, 0, 0, 0);
    shg_tensor after = toy_values(params);
    shg_optim_step(adamw);
    assert_close(toy_values(params), after, 0);
}

static void one_ranks_failure_changes_nothing(void **state) {
    shg_ctx *ctx = *state;
    const shg_optim_opts *opts = SHG_OPTS(shg_optim_opts, .rate = .1, .clip_norm = 1);
    shg_params *params = toy_params(ctx, SHG_F64), *twin = toy_params(ctx, SHG_F64);
    shg_optim *adam = shg_adam(params, opts);
    for (int attempt = 0; attempt < 2; attempt++) {
        shg_step_begin(ctx);
        shg_backward(toy_loss(params));
        if (shg_rank(ctx) == shg_ranks(ctx) - 1) shg_fail(ctx, SHG_ERR_MEMORY, "out of luck");
        assert_int_not_equal(shg_optim_step(adam), SHG_OK);
        assert_int_equal(shg_step_end(ctx), SHG_ERR_MEMORY);
        toy_train(params, adam, 1);
    }
    toy_train(twin, shg_adam(twin, opts), 2);
    assert_close(toy_values(params), toy_values(twin), 0);
}

static void a_warm_step_allocates_nothing(void **state) {
    shg_params *params = toy_params(*state, SHG_F32);
    shg_optim *adam = shg_adam(params, SHG_OPTS(shg_optim_opts, .clip_norm = 1));
    toy_train(params, adam, 2);
    shg_reset_counters(*state);
    toy_train(params, adam, 2);
    assert_int_equal(shg_count(*state, SHG_SYSTEM_ALLOCATIONS), 0);
    volatile float smallest = FLT_MIN;
    assert_true(smallest / 2 > 0); /* the caller still has denormals */
}

static void refuses_bad_options_and_freed_sets(void **state) {
    shg_ctx *ctx = *state;
    shg_params *params = toy_params(ctx, SHG_F32);
    assert_null(shg_adam(params, SHG_OPTS(shg_optim_opts, .rate = NAN)));
    assert_fails(ctx, ".rate is nan");
    assert_null(shg_adamw(params, SHG_OPTS(shg_optim_opts, .beta2 = 1)));
    assert_fails(ctx, "adamw: .beta2 is 1");
    assert_null(shg_adam(params, SHG_OPTS(shg_optim_opts, .momentum = .9)));
    assert_fails(ctx, "is for SGD");
    assert_null(shg_sgd(params, SHG_OPTS(shg_optim_opts, .schedule = SHG_SCHEDULE_COSINE)));
    assert_fails(ctx, ".period is 0");
    assert_int_not_equal(shg_optim_step(NULL), SHG_OK);
    shg_optim *sgd = shg_sgd(params, NULL);
    shg_params_free(params);
    shg_optim_step(sgd);
    assert_fails(ctx, "parameters were freed");
    shg_optim_free(sgd);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        MESH_TEST(matches_pytorch),
        MESH_TEST(clips_by_the_norm_of_all_tensors),
        CTX_TEST(follows_schedules),
        CTX_TEST(frozen_parameters_wait_with_their_own_count),
        CTX_TEST(consumes_gradients_and_leaves_copies_alone),
        MESH_TEST(one_ranks_failure_changes_nothing),
        CTX_TEST(a_warm_step_allocates_nothing),
        CTX_TEST(refuses_bad_options_and_freed_sets),
    };
    return RUN_MPI_TESTS(tests);
}
