/* Random graphs give the same values and gradients with fusion on and off. */
#include <stdlib.h>

#include "property/graph.h"
#include "tensor/context.h"

static int64_t first_seed = 0, seed_count = 120;

/* The loss, then each leaf's gradient. One loss in three holds a gradient. */
static int evaluate(shg_ctx *ctx, int64_t seed, shg_tensor *results) {
    uint64_t stream = shg_hash_word(2, (uint64_t)seed);
    chain run = {.ctx = ctx, .program = stream, .splits = ~stream};
    shg_tensor loss = run_graph(&run, seed % 8 ? 12 : 150);
    if (seed % 3 == 0) loss = shg_add(loss, shg_sum(shg_square(shg_grad(loss, run.leaves[0]))));
    shg_backward(loss);
    results[0] = loss;
    for (int i = 0; i < run.leaf_count; i++) results[1 + i] = shg_grad_of(run.leaves[i]);
    return 1 + run.leaf_count;
}

/* A failure names the seed, and the result's number as its line. */
static void fused_graphs_match_plain_ones(void **state) {
    shg_ctx *ctx = *state;
    for (int64_t seed = first_seed; seed < first_seed + seed_count; seed++) {
        shg_tensor fused[1 + MAX_LEAVES], plain[1 + MAX_LEAVES];
        char where[32];
        shg_step_begin(ctx);
        ctx->fusion.min_elements = INT64_MAX;
        int count = evaluate(ctx, seed, plain);
        uint64_t before = ctx->fusion.recipes;
        ctx->fusion.min_elements = 1;
        evaluate(ctx, seed, fused);
        assert_true(ctx->fusion.recipes > before || shg_ranks(ctx) > 1);
        ctx->fusion.min_elements = INT64_MAX;
        snprintf(where, sizeof where, "seed %ld", (long)seed);
        for (int i = 0; i < count; i++) check_close(fused[i], plain[i], 1e-9, where, i);
        assert_int_equal(shg_step_end(ctx), SHG_OK);
        assert_int_equal(shg_count(ctx, SHG_BYTES_LIVE), 0);
    }
}

int main(int argc, char **argv) {
    if (argc == 3) {
        first_seed = strtoll(argv[1], NULL, 10);
        seed_count = strtoll(argv[2], NULL, 10);
    }
    const struct CMUnitTest tests[] = {CTX_TEST(fused_graphs_match_plain_ones)};
    return RUN_MPI_TESTS(tests);
}
