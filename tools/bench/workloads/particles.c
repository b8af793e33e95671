/* The particle-mesh force and its gradient, by the example's own code. */
#include "bench/bench.h"
#include "particle_mesh/simulation.h"

static void prepare(bench *run) {
    shg_ctx *ctx = run->ctx;
    shg_dims grid = run->sizes.grid;
    const shg_layout *layout = shg_split(ctx, SHG_DIMS(0, 0, grid.count > 2 ? 1 : 0));
    pm_mesh *mesh = run->state;
    *mesh = pm_mesh_new(ctx, SHG_F32, grid, layout);
    shg_scope_begin(ctx);
    shg_tensor lattice = shg_lattice(ctx, SHG_F32, grid, layout);
    shg_tensor jitter = shg_normal(ctx, SHG_F32, shg_shape(lattice), layout, shg_next_key(ctx));
    run->x = shg_require_grad(shg_scope_end(ctx, shg_add(lattice, jitter)));
}

static shg_tensor step(bench *run) {
    shg_tensor loss = shg_mean(shg_square(pm_force(run->state, run->x))), gradient = SHG_NONE;
    shg_grads(loss, &run->x, 1, &gradient, NULL);
    return loss;
}

static const bench_kind force = {
    .name = "pm", .state_size = sizeof(pm_mesh), .prepare = prepare, .step = step};

const bench_workload particle_workloads[] = {
    {"pm-64", &force, {.grid = {3, {64, 64, 64}}}},
    {"pm-256", &force, {.grid = {3, {256, 256, 256}}}},
    {0},
};
