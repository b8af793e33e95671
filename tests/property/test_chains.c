/* Random chains of ops on random splits give the values and gradients of one rank. */
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/block.h"
#include "base/dtype.h"
#include "property/chain.h"

static int64_t first_seed = 0, seed_count = 290;

typedef struct {
    chain run;
    int64_t seed;
    shg_tensor output, loss, grads[MAX_LEAVES];
} outcome;

static void report(const outcome *at, const char *problem) {
    fprintf(stderr, "seed %" PRId64 ",%s: %s\n", at->seed, at->run.story.chars, problem);
    fail();
}

static void require_ok(const outcome *at) {
    if (shg_check(at->run.ctx) != SHG_OK) report(at, shg_error(at->run.ctx));
}

static shg_tensor inner_product(shg_tensor a, shg_tensor b) {
    return shg_sum(shg_real(shg_mul(shg_conj(a), b)));
}

static shg_tensor slope_along_directions(const chain *run, const shg_tensor *grads) {
    shg_tensor slope = inner_product(run->directions[0], grads[0]);
    for (int i = 1; i < run->leaf_count; i++)
        slope = shg_add(slope, inner_product(run->directions[i], grads[i]));
    return slope;
}

/* Opens a step. One loss in three is itself a gradient. */
static void evaluate(outcome *at, shg_ctx *ctx, int64_t seed, double nudge) {
    uint64_t stream = shg_hash_word(1, (uint64_t)seed);
    *at = (outcome){{ctx, stream, ~stream, .nudge = nudge}, .seed = seed};
    chain *run = &at->run;
    shg_step_begin(ctx);
    at->output = run_chain(run, (int)(seed % link_count));
    at->loss = inner_product(shg_sin(at->output),
                             shg_normal(ctx, SHG_F64, shg_shape(at->output), NULL, stream));
    if (seed % 3 == 0) {
        shg_grads(at->loss, run->leaves, run->leaf_count, at->grads,
                  SHG_OPTS(shg_grads_opts, .record = true));
        at->loss = slope_along_directions(run, at->grads);
    }
    shg_backward(at->loss);
    for (int i = 0; i < run->leaf_count; i++) at->grads[i] = shg_grad_of(run->leaves[i]);
    require_ok(at);
}

static double *values_of(shg_tensor x, int64_t count) {
    double *values = calloc((size_t)count, sizeof *values);
    assert_int_equal(shg_to_global(x, values, (size_t)count * sizeof *values), SHG_OK);
    return values;
}

static void compare(const outcome *at, const char *what, shg_tensor got, shg_tensor want) {
    shg_dims shape = shg_shape(got), wanted = shg_shape(want);
    if (memcmp(&shape, &wanted, sizeof shape) != 0) report(at, "the shapes differ");
    int64_t count = shg_product(shape.at, (int)shape.count) << shg_is_complex(shg_dtype_of(got));
    double *a = values_of(got, count), *b = values_of(want, count), error = 0, norm = 0;
    for (int64_t i = 0; i < count; i++) {
        error = hypot(error, a[i] - b[i]);
        norm = hypot(norm, b[i]);
    }
    free(a);
    free(b);
    shg_text problem = {""};
    shg_text_add(&problem, "%s is off by %g against a norm of %g", what, error, norm);
    if (!(error <= 1e-9 * fmax(norm, 1))) report(at, problem.chars);
}

static void compare_with_one_rank(shg_ctx *ctx) {
    shg_ctx *alone = open_test_context(MPI_COMM_SELF, SHG_OPTS(shg_ctx_opts, .threads = 1));
    for (int64_t seed = first_seed; seed < first_seed + seed_count; seed++) {
        outcome got, want;
        evaluate(&want, alone, seed, 0);
        evaluate(&got, ctx, seed, 0);
        compare(&got, "the output", got.output, want.output);
        for (int i = got.run.leaf_count - 1; i >= 0; i--) {
            shg_text what = {""};
            shg_text_add(&what, "the gradient of leaf %d", i);
            compare(&got, what.chars, got.grads[i], want.grads[i]);
        }
        assert_int_equal(shg_step_end(ctx), SHG_OK);
        assert_int_equal(shg_step_end(alone), SHG_OK);
    }
    assert_int_equal(shg_count(ctx, SHG_BYTES_LIVE), 0);
    shg_close(alone);
}

static void chains_on_a_line_match_one_rank(void **state) {
    compare_with_one_rank(*state);
}

static void chains_on_a_mesh_match_one_rank(void **state) {
    compare_with_one_rank(*state);
}

static double loss_at(shg_ctx *ctx, int64_t seed, double nudge) {
    outcome at;
    evaluate(&at, ctx, seed, nudge);
    double loss = shg_item(at.loss);
    assert_int_equal(shg_step_end(ctx), SHG_OK);
    return loss;
}

static bool matches_differences(shg_ctx *ctx, int64_t seed, double slope, double step) {
    double ahead = loss_at(ctx, seed, step), behind = loss_at(ctx, seed, -step);
    return fabs((ahead - behind) / (2 * step) - slope) <= 1e-5 * (1 + fabs(slope) + fabs(ahead));
}

/* One rank is the reference for the others, so it answers to differences. The smaller step serves
 * where the larger one crosses a kink. */
static void chains_match_finite_differences(void **state) {
    shg_ctx *ctx = *state;
    for (int64_t seed = first_seed; seed < first_seed + seed_count; seed++) {
        outcome at;
        evaluate(&at, ctx, seed, 0);
        double slope = shg_item(slope_along_directions(&at.run, at.grads));
        assert_int_equal(shg_step_end(ctx), SHG_OK);
        if (!matches_differences(ctx, seed, slope, 1e-7) &&
            !matches_differences(ctx, seed, slope, 1e-9))
            report(&at, "the gradient is not the slope");
    }
}

int main(int argc, char **argv) {
    if (argc == 3) {
        first_seed = strtoll(argv[1], NULL, 10);
        seed_count = strtoll(argv[2], NULL, 10);
    }
    const struct CMUnitTest one[] = {CTX_TEST(chains_match_finite_differences)};
    const struct CMUnitTest line[] = {CTX_TEST(chains_on_a_line_match_one_rank)};
    const struct CMUnitTest mesh[] = {MESH_TEST(chains_on_a_mesh_match_one_rank)};
    int ranks = 0;
    start_mpi();
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    if (ranks == 1) return finish_mpi(cmocka_run_group_tests(one, NULL, NULL));
    if (ranks == 2 || ranks % 2) return finish_mpi(cmocka_run_group_tests(line, NULL, NULL));
    return finish_mpi(cmocka_run_group_tests(mesh, NULL, NULL));
}
