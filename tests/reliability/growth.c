/* Ten times the job takes about ten times the work. The engine's files are compiled again for this
 * program, with a call to the function below in each basic block, so the work is counted exactly.
 */
#include <stdio.h>
#include <stdlib.h>

#include "support/harness.h"
#include "tensor/context.h"

static int64_t blocks_run;

// NOLINTNEXTLINE(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the compiler's name
void __sanitizer_cov_trace_pc(void) {
    blocks_run++;
}

typedef void job(shg_ctx *ctx, int count);

static shg_tensor leaf(shg_ctx *ctx) {
    return shg_require_grad(shg_full(ctx, SHG_F32, SHG_DIMS(2), NULL, 1));
}

static shg_tensor *leaves(shg_ctx *ctx, int count) {
    shg_tensor *xs = calloc((size_t)count, sizeof *xs);
    assert_non_null(xs);
    for (int i = 0; i < count; i++) xs[i] = leaf(ctx);
    return xs;
}

/* Every gradient is a pending sum, so all go into the bucket. */
static shg_tensor loss_of(const shg_tensor *xs, int count) {
    shg_ctx *ctx = shg_ctx_of(xs[0]);
    shg_tensor y = shg_full(ctx, SHG_F32, SHG_DIMS(4, 2), shg_split(ctx, SHG_DIMS(0)), 1);
    for (int i = 0; i < count; i++) y = shg_mul(y, xs[i]);
    return shg_sum(y);
}

static void a_long_tape(shg_ctx *ctx, int count) {
    shg_tensor y = leaf(ctx);
    for (int i = 0; i < count; i++) y = shg_sin(y);
    shg_backward(shg_sum(y));
}

static void many_leaves(shg_ctx *ctx, int count) {
    shg_tensor *xs = leaves(ctx, count);
    shg_backward(loss_of(xs, count));
    free(xs);
}

static void many_targets(shg_ctx *ctx, int count) {
    shg_tensor *xs = leaves(ctx, count), *grads = leaves(ctx, count);
    shg_grads(loss_of(xs, count), xs, count, grads, NULL);
    free(xs);
    free(grads);
}

static void many_passes_to_an_old_node(shg_ctx *ctx, int count) {
    shg_tensor x = leaf(ctx), shared = shg_sin(x), gradient;
    for (int i = 0; i < count; i++)
        shg_grads(shg_cos(shared), &x, 1, &gradient, SHG_OPTS(shg_grads_opts, .keep_tape = true));
}

static void many_passes_along_a_chain(shg_ctx *ctx, int count) {
    shg_tensor y = leaf(ctx), grads[2];
    for (int i = 0; i < count; i++) {
        shg_tensor xs[] = {y = shg_sin(y), leaf(ctx)};
        y = shg_mul(y, xs[1]);
        shg_grads(y, xs, 2, grads, SHG_OPTS(shg_grads_opts, .keep_tape = true));
    }
}

static void many_parameters(shg_ctx *ctx, int count) {
    shg_params *params = shg_params_new(ctx);
    shg_optim *adam = shg_adam(params, SHG_OPTS(shg_optim_opts, .clip_norm = 1));
    shg_tensor *xs = leaves(ctx, count);
    for (int i = 0; i < count; i++) {
        char name[16];
        snprintf(name, sizeof name, "w%d", i);
        xs[i] = shg_param_from(params, name, xs[i]);
    }
    shg_backward(loss_of(xs, count));
    shg_optim_step(adam);
    free(xs);
}

static void many_layouts(shg_ctx *ctx, int count) {
    for (int i = 0; i < count; i++) {
        shg_step_begin(ctx);
        shg_layout_of(shg_zeros(ctx, SHG_BOOL, SHG_DIMS(i, 0), shg_split(ctx, SHG_DIMS(0))));
        shg_step_end(ctx);
    }
}

static void many_results_of_a_scope(shg_ctx *ctx, int count) {
    shg_scope_begin(ctx);
    shg_scope_begin(ctx);
    shg_tensor *xs = leaves(ctx, count);
    for (int i = 0; i < count; i++) shg_pass_out(xs[i]);
    shg_scope_end(ctx, SHG_NONE);
    assert_true(shg_is_live(xs[0]));
    shg_scope_end(ctx, SHG_NONE);
    assert_false(shg_is_live(xs[0]));
    free(xs);
}

/* When the step ends, each kept result waits on a recipe that has lost its handle. */
static void many_deferred_results(shg_ctx *ctx, int count) {
    ctx->fusion.min_elements = 1;
    shg_step_begin(ctx);
    shg_tensor *xs = leaves(ctx, count);
    for (int i = 0; i < count; i++) xs[i] = shg_neg(xs[i]);
    for (int i = 0; i < count; i++) shg_keep(shg_neg(xs[i]));
    assert_int_equal(shg_step_end(ctx), SHG_OK);
    free(xs);
}

static shg_status do_nothing(const shg_custom_args *args) {
    (void)args;
    return SHG_OK;
}

static void many_objects(shg_ctx *ctx, int count) {
    shg_params **sets = calloc((size_t)count, sizeof(shg_params *));
    assert_non_null(sets);
    shg_tensor x = shg_zeros(ctx, SHG_F32, SHG_DIMS(0), NULL);
    for (int i = 0; i < count; i++) {
        char name[16];
        snprintf(name, sizeof name, "op%d", i);
        shg_custom(&x, 1, SHG_OPTS(shg_custom_op, .name = name, .cpu = do_nothing));
        sets[i] = shg_params_new(ctx);
    }
    for (int i = 0; i < count; i++) shg_params_free(sets[i]);
    free(sets);
}

static void a_wide_pad(shg_ctx *ctx, int count) {
    shg_tensor x = shg_zeros(ctx, SHG_F32, SHG_DIMS(4), shg_split(ctx, SHG_DIMS(0)));
    shg_dims width = SHG_DIMS(4 * (int64_t)count);
    shg_backward(shg_sum(shg_pad(shg_require_grad(x), width, width,
                                 SHG_OPTS(shg_pad_opts, .edges = {SHG_EDGE_PERIODIC}))));
}

/* Opening and closing count too, since the pool is trimmed then. */
static int64_t work_of(job *run, int count) {
    blocks_run = 0;
    shg_ctx *ctx = open_test_context(MPI_COMM_WORLD, SHG_OPTS(shg_ctx_opts, .threads = 1));
    run(ctx, count);
    assert_ok(ctx);
    shg_close(ctx);
    return blocks_run;
}

/* A sort and binary searches add a logarithm. */
static void it_grows_in_proportion(void **state) {
    enum { COUNT = 1000 };
    job *run = *(job **)*state;
    int64_t usual = work_of(run, COUNT);
    assert_in_range(work_of(run, 10 * COUNT), 5 * usual, 12 * usual);
}

static void what_cannot_fit_is_refused_before_it_is_planned(void **state) {
    shg_ctx *ctx = *state;
    const shg_pad_opts *periodic = SHG_OPTS(shg_pad_opts, .edges = SHG_EDGES(SHG_EDGE_PERIODIC));
    shg_tensor weight = shg_zeros(ctx, SHG_F64, SHG_DIMS(1, 1, 3, 3), NULL);
    for (int64_t width = 1 << 20; width < 1 << 27; width <<= 3) {
        shg_dims wide = SHG_DIMS(width, width);
        shg_tensor x = shg_zeros(ctx, SHG_F64, SHG_DIMS(1, 1, 8, 8), shg_split(ctx, SHG_DIMS(2)));
        blocks_run = 0;
        shg_pad(x, wide, wide, periodic);
        assert_fails(ctx, "memory");
        shg_halo(x, wide, wide, periodic);
        assert_fails(ctx, "memory");
        shg_conv(x, weight, SHG_NONE,
                 SHG_OPTS(shg_conv_opts, .dilation = wide, .same = true,
                          .edges = SHG_EDGES(SHG_EDGE_PERIODIC)));
        assert_fails(ctx, "memory");
        /* Only the last rank's block is too large. */
        shg_pad(shg_redistribute(x, split_as(ctx, 0, SHG_DIMS(0, 1))), wide, wide, periodic);
        assert_fails(ctx, "memory");
        assert_in_range(blocks_run, 1, 50000);
    }
}

#define GROWTH_TEST(name)                                                                          \
    {                                                                                              \
#name, it_grows_in_proportion, NULL, NULL, &(job *) {                                      \
            name                                                                                   \
        }                                                                                          \
    }

int main(void) {
    const struct CMUnitTest tests[] = {GROWTH_TEST(a_long_tape),
                                       GROWTH_TEST(many_leaves),
                                       GROWTH_TEST(many_targets),
                                       GROWTH_TEST(many_passes_to_an_old_node),
                                       GROWTH_TEST(many_passes_along_a_chain),
                                       GROWTH_TEST(many_parameters),
                                       GROWTH_TEST(many_layouts),
                                       GROWTH_TEST(many_results_of_a_scope),
                                       GROWTH_TEST(many_deferred_results),
                                       GROWTH_TEST(many_objects),
                                       GROWTH_TEST(a_wide_pad),
                                       CTX_TEST(what_cannot_fit_is_refused_before_it_is_planned)};
    return RUN_MPI_TESTS(tests);
}
