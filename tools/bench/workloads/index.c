/* Gathering rows, and its backward pass. --batch is the number of rows. */
#include "bench/bench.h"

typedef struct {
    shg_tensor table, index, cotangent;
} lookup;

/* All three are split on their rows, over the whole mesh. */
static void prepare(bench *run) {
    shg_ctx *ctx = run->ctx;
    lookup *state = run->state;
    const shg_layout *rows = shg_split(ctx, SHG_DIMS(0, 0, 0));
    shg_dims shape = SHG_DIMS(run->sizes.batch, run->sizes.width);
    state->table = shg_require_grad(shg_normal(ctx, SHG_F32, shape, rows, shg_next_key(ctx)));
    state->cotangent = shg_normal(ctx, SHG_F32, shape, rows, shg_next_key(ctx));
    shg_scope_begin(ctx);
    shg_tensor draws = shg_uniform(ctx, SHG_F64, SHG_DIMS(shape.at[0]), rows, shg_next_key(ctx));
    state->index =
        shg_scope_end(ctx, shg_cast(shg_mul_scalar(draws, (double)shape.at[0]), SHG_I64));
}

static shg_tensor step(bench *run) {
    const lookup *state = run->state;
    shg_tensor grad;
    shg_grads(shg_index_select(state->table, 0, state->index), &state->table, 1, &grad,
              SHG_OPTS(shg_grads_opts, .cotangent = state->cotangent));
    return SHG_NONE;
}

static const bench_kind INDEX = {"index", false, sizeof(lookup), prepare, step};

const bench_workload index_workloads[] = {
    {"index-1m", &INDEX, {.batch = 1000000, .width = 32}},
    {0},
};
