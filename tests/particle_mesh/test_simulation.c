/* The example's simulation: its physics, its gradient and its memory. */
#include <math.h>

#include "jax_values.h"
#include "particle_mesh/simulation.h"
#include "support/harness.h"

static pm_mesh pencils(shg_ctx *ctx, shg_dtype dtype, shg_dims grid) {
    return pm_mesh_new(ctx, dtype, grid, shg_split(ctx, SHG_DIMS(0, 1)));
}

static shg_tensor random_field(const pm_mesh *mesh, double rms) {
    shg_tensor noise = shg_normal(mesh->ctx, mesh->dtype, mesh->grid, mesh->layout, 3);
    return pm_filter(mesh, noise, pm_power_law(mesh, -2, rms));
}

static void the_force_and_its_gradient_are_jaxs(void **state) {
    shg_ctx *ctx = *state;
    pm_mesh mesh = pencils(ctx, SHG_F32, JAX_GRID);
    shg_dims shape = mesh.grid;
    shape.at[shape.count++] = 3;
    shg_tensor x =
        shg_require_grad(shg_from_global(ctx, SHG_F32, shape, mesh.layout, JAX_POSITIONS));
    shg_tensor loss = shg_mean(shg_square(pm_force(&mesh, x)));
    assert_values(shg_mul_scalar(loss, 1 / JAX_LOSS[0]), 1);
    shg_backward(loss);
    shg_tensor want = shg_from_global(ctx, SHG_F32, shape, NULL, JAX_GRADIENT);
    assert_true(shg_item(shg_mse(shg_grad_of(x), want)) <
                1e-10 * shg_item(shg_mean(shg_square(want))));
}

static void a_plane_wave_grows_as_linear_theory_says(void **state) {
    shg_ctx *ctx = *state;
    pm_mesh mesh = pencils(ctx, SHG_F64, SHG_DIMS(64, 3, 2));
    shg_tensor q = shg_lattice(ctx, SHG_F64, mesh.grid, mesh.layout);
    shg_tensor wave = shg_cos(shg_mul_scalar(shg_squeeze(shg_slice(q, 3, 0, 1, 1), 3), M_PI / 32));
    const pm_history history = {.omega_m = 1, .a_start = 0.1, .steps = 40};
    shg_tensor density = pm_density(&mesh, pm_evolve(&mesh, &history, shg_mul_scalar(wave, 0.01)));
    double amplitude = 2 * shg_item(shg_mean(shg_mul(density, wave)));
    assert_true(fabs(amplitude / 0.01 - 1) < 0.02);
}

static void mass_is_kept_when_particles_cross_several_shards(void **state) {
    shg_ctx *ctx = *state;
    pm_mesh mesh = pencils(ctx, SHG_F64, SHG_DIMS(11, 7, 6));
    const pm_history history = {.omega_m = 1, .a_start = 0.1, .steps = 3};
    shg_tensor x = pm_evolve(&mesh, &history, random_field(&mesh, 40));
    shg_tensor q = shg_lattice(ctx, SHG_F64, mesh.grid, mesh.layout);
    assert_true(shg_item(shg_max(shg_abs(shg_sub(x, q)))) > 11);
    assert_true(fabs(shg_item(shg_mean(pm_density(&mesh, x))) - 1) < 1e-12);
}

typedef struct {
    pm_mesh mesh;
    pm_history history;
} simulation;

/* Neither 2 nor 3 divides a side of the grid. */
static simulation five_steps(shg_ctx *ctx, bool recompute) {
    return (simulation){pencils(ctx, SHG_F64, SHG_DIMS(7, 5, 7)),
                        {.omega_m = 1, .a_start = 0.1, .steps = 5, .recompute = recompute}};
}

static shg_tensor final_density(const shg_tensor *inputs, void *user) {
    const simulation *s = user;
    return pm_density(&s->mesh, pm_evolve(&s->mesh, &s->history, inputs[0]));
}

static void the_gradient_passes_the_checker(void **state) {
    simulation s = five_steps(*state, false);
    shg_tensor delta = random_field(&s.mesh, 1);
    bool alone = shg_ranks(*state) == 1;
    shg_gradcheck(final_density, &delta, 1, &s, SHG_OPTS(shg_gradcheck_opts, .quick = !alone));
}

static shg_tensor gradient_of(simulation *s) {
    shg_tensor delta = shg_require_grad(random_field(&s->mesh, 1));
    shg_backward(shg_sum(shg_square(final_density(&delta, s))));
    return shg_grad_of(delta);
}

static void the_gradient_is_the_same_on_every_mesh(void **state) {
    (void)state;
    double want[7 * 5 * 7];
    shg_ctx *alone = open_test_context(MPI_COMM_SELF, SHG_OPTS(shg_ctx_opts, .mesh = {1, 1}));
    simulation s = five_steps(alone, false);
    assert_int_equal(shg_to_global(gradient_of(&s), want, sizeof want), SHG_OK);
    shg_close(alone);

    int ranks = 0, mesh[2] = {0, 0};
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    MPI_Dims_create(ranks, 2, mesh);
    shg_ctx *ctx =
        open_test_context(MPI_COMM_WORLD, SHG_OPTS(shg_ctx_opts, .mesh = {mesh[0], mesh[1]}));
    for (int recompute = 0; recompute < 2; recompute++) {
        s = five_steps(ctx, recompute);
        assert_close(gradient_of(&s), shg_from_global(ctx, SHG_F64, s.mesh.grid, NULL, want),
                     1e-11);
    }
    shg_close(ctx);
}

/* Particles barely move, so that every step has the same halos. */
static int64_t peak_bytes(const pm_mesh *mesh, int steps, bool recompute) {
    shg_step_begin(mesh->ctx);
    simulation s = {*mesh, {.omega_m = 1, .a_start = 0.1, .steps = steps, .recompute = recompute}};
    shg_tensor delta = shg_require_grad(random_field(mesh, 0.01));
    shg_reset_counters(mesh->ctx);
    shg_backward(shg_sum(shg_square(final_density(&delta, &s))));
    assert_int_equal(shg_step_end(mesh->ctx), SHG_OK);
    return shg_count(mesh->ctx, SHG_BYTES_PEAK);
}

static void a_recomputed_step_costs_only_its_positions_and_momenta(void **state) {
    shg_ctx *ctx = *state;
    pm_mesh mesh = pencils(ctx, SHG_F32, SHG_DIMS(24, 24, 8));
    int64_t state_bytes = 2 * 24 * 24 * 8 * 3 * 4 / shg_ranks(ctx);
    int64_t step = (peak_bytes(&mesh, 6, true) - peak_bytes(&mesh, 2, true)) / 4;
    assert_int_equal(step, state_bytes);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        MESH_TEST(the_force_and_its_gradient_are_jaxs),
        MESH_TEST(a_plane_wave_grows_as_linear_theory_says),
        MESH_TEST(mass_is_kept_when_particles_cross_several_shards),
        MESH_TEST(the_gradient_passes_the_checker),
        cmocka_unit_test(the_gradient_is_the_same_on_every_mesh),
        MESH_TEST(a_recomputed_step_costs_only_its_positions_and_momenta),
    };
    return RUN_MPI_TESTS(tests);
}
