/* The lattice, and cloud-in-cell painting and reading. */
#include <math.h>

#include "support/harness.h"

static shg_tensor noise(shg_ctx *ctx, shg_dims shape, const shg_layout *layout, double scale) {
    return shg_mul_scalar(shg_normal(ctx, SHG_F64, shape, layout, shg_next_key(ctx)), scale);
}

static shg_tensor jittered(shg_ctx *ctx, shg_dims grid, const shg_layout *layout, double scale) {
    shg_tensor lattice = shg_lattice(ctx, SHG_F64, grid, layout);
    return computed(shg_add(lattice, noise(ctx, shg_shape(lattice), layout, scale)));
}

static void the_lattice_keeps_its_axes_in_order(void **state) {
    shg_ctx *ctx = *state;
    double want[2][3][4][3];
    for (int n = 0; n < 24; n++) {
        const int at[] = {n / 12, n / 4 % 3, n % 4};
        for (int a = 0; a < 3; a++) want[at[0]][at[1]][at[2]][a] = at[a];
    }
    shg_tensor q = shg_lattice(ctx, SHG_F32, SHG_DIMS(2, 3, 4), shg_split(ctx, SHG_DIMS(-1, 1)));
    assert_close(q, shg_from_global(ctx, SHG_F64, SHG_DIMS(2, 3, 4, 3), NULL, want), 0);
    if (shg_ranks(ctx) > 1) assert_int_equal(shg_placements(q).at[0], 2);
}

static void reading_has_no_seams(void **state) {
    shg_ctx *ctx = *state;
    shg_tensor field = shg_arange(ctx, SHG_F64, 16, split_as(ctx, 0, SHG_DIMS(8, 8)));
    assert_values(shg_cic_read(field, tensor_of(ctx, SHG_DIMS(1), NULL, VALUES(7.25))), 7.25);
    shg_tensor at = tensor_of(ctx, SHG_DIMS(5, 1), split_as(ctx, 0, SHG_DIMS(3, 2)),
                              VALUES(7.25, -0.5, 1600008.5, 7.25, 0x1p80));
    assert_values(shg_cic_read(field, at), 7.25, 7.5, 8.5, 7.25, 0);
}

static void no_mass_is_lost_beyond_the_halo(void **state) {
    shg_ctx *ctx = *state;
    shg_tensor at = tensor_of(ctx, SHG_DIMS(1, 1), split_as(ctx, 0, SHG_DIMS(1)), VALUES(12.5));
    assert_values(shg_cic_paint(at, SHG_NONE, SHG_DIMS(16), split_as(ctx, 0, SHG_DIMS(8, 8))), 0, 0,
                  0, 0, 0, 0, 0, 0, 0, 0, 0, 0, .5, .5, 0, 0);
}

static void mass_is_kept_however_far_particles_go(void **state) {
    shg_ctx *ctx = *state;
    shg_dims grid = SHG_DIMS(23, 10, 7);
    const shg_layout *layouts[] = {shg_split(ctx, SHG_DIMS(0, 1)), shg_split(ctx, SHG_DIMS(0, 0)),
                                   split_as(ctx, 0, SHG_DIMS(0, 22, 1)), NULL};
    const double scales[] = {0.3, 2, 100};
    for (int i = 0; i < 12; i++) {
        shg_step_begin(ctx);
        const shg_layout *layout = layouts[i % 4];
        shg_tensor at = jittered(ctx, grid, layouts[i % 2 * (i % 4)], scales[i / 4]);
        shg_tensor mass = shg_exp(noise(ctx, grid, layout, 1));
        shg_tensor field = shg_cic_paint(at, mass, grid, layout),
                   whole = shg_redistribute(at, NULL);
        assert_close(shg_sum(field), shg_sum(mass), 1e-12);
        assert_close(field, shg_cic_paint(whole, mass, grid, NULL), 1e-13);
        assert_close(field, shg_cic_paint(at, mass, grid, layout), 0);
        assert_close(shg_cic_read(field, at), shg_cic_read(shg_redistribute(field, NULL), whole),
                     1e-13);
        assert_int_equal(shg_step_end(ctx), SHG_OK);
    }
}

static void channels_act_as_separate_fields(void **state) {
    shg_ctx *ctx = *state;
    shg_dims grid = SHG_DIMS(5, 4, 6);
    const shg_layout *layout = shg_split(ctx, SHG_DIMS(0, 1));
    shg_tensor at = jittered(ctx, grid, layout, 2), mass[3], fields[3], values[3];
    for (int c = 0; c < 3; c++) {
        mass[c] = noise(ctx, grid, layout, 1);
        fields[c] = shg_cic_paint(at, mass[c], grid, layout);
        values[c] = shg_cic_read(fields[c], at);
    }
    for (int count = 1; count <= 3; count++) {
        shg_tensor painted = shg_cic_paint(at, shg_stack(mass, count, -1), grid, layout);
        assert_close(painted, shg_stack(fields, count, -1), 1e-13);
        shg_tensor planes = shg_permute(shg_stack(fields, count, 0), SHG_DIMS(1, 2, 3, 0));
        assert_close(shg_cic_read(planes, at), shg_stack(values, count, -1), 1e-13);
    }
    assert_close(shg_cic_paint(at, shg_scalar_like(at, 2), grid, layout),
                 shg_mul_scalar(shg_cic_paint(at, SHG_NONE, grid, layout), 2), 1e-13);
}

static void forces_at(shg_tensor at, shg_tensor mass, shg_dims grid, shg_tensor *results) {
    const shg_tensor inputs[] = {shg_require_grad(shg_detach(at)), mass};
    results[2] = shg_cic_paint(inputs[0], mass, grid, shg_split(shg_ctx_of(at), SHG_DIMS(0, -1)));
    results[3] = shg_cic_read(results[2], inputs[0]);
    shg_grads(shg_square(results[3]), inputs, 2, results, SHG_OPTS(shg_grads_opts, .keep_tape = 1));
    results[4] = shg_grad(shg_square(results[3]), inputs[0]);
}

/* Particles many periods away take the CPU's plain loops, and the others its vector loops. */
static void whole_periods_change_nothing(void **state) {
    shg_ctx *ctx = *state;
    const shg_layout *split = shg_split(ctx, SHG_DIMS(0, 1));
    for (int trial = 0; trial < 12; trial++) {
        shg_step_begin(ctx);
        shg_dims grid = trial % 2 ? SHG_DIMS(24, 24) : SHG_DIMS(12, 8, 6), shape = grid;
        shape.at[shape.count++] = 1 + trial % 3;
        shg_dtype dtype = trial < 6 ? SHG_F32 : SHG_F64;
        shg_tensor at = shg_cast(shg_mul_scalar(jittered(ctx, grid, split, 1), 256), SHG_I64);
        at = shg_mul_scalar(shg_cast(at, dtype), 1.0 / 256);
        shg_tensor mass = shg_require_grad(shg_cast(noise(ctx, shape, split, 1), dtype));
        shg_tensor near[5], away[5];
        forces_at(at, mass, grid, near);
        forces_at(shg_add_scalar(at, -240), mass, grid, away);
        for (int i = 0; i < 5; i++) assert_close(near[i], away[i], trial < 6 ? 1e-5 : 1e-13);
        assert_int_equal(shg_step_end(ctx), SHG_OK);
    }
}

static shg_tensor paint_and_read(const shg_tensor *inputs, void *user) {
    shg_ctx *ctx = shg_ctx_of(inputs[0]);
    shg_tensor field =
        shg_cic_paint(inputs[0], inputs[1], *(shg_dims *)user, shg_split(ctx, SHG_DIMS(0, -1)));
    return shg_cic_read(shg_square(field), shg_add_scalar(inputs[0], 0.3));
}

static void second_derivatives_pass_the_checker(void **state) {
    shg_ctx *ctx = *state;
    for (int axes = 1; axes <= 3; axes++) {
        shg_dims grid = {axes, {5, 3, 4}}, mass = {1 + axes % 2, {9, 2}};
        const shg_tensor inputs[] = {noise(ctx, SHG_DIMS(9, axes), shg_split(ctx, SHG_DIMS(0)), 5),
                                     noise(ctx, mass, NULL, 1)};
        shg_gradcheck(
            paint_and_read, inputs, 2, &grid,
            SHG_OPTS(shg_gradcheck_opts, .quick = 1, .second_order = 1, .splits = axes == 2));
    }
}

static void only_far_particles_travel(void **state) {
    shg_ctx *ctx = *state;
    if (shg_ranks(ctx) == 1) return;
    enum { ROWS = 96, COLUMNS = 32, NUMBER = sizeof(double) };
    shg_dims grid = SHG_DIMS(ROWS, COLUMNS);
    const shg_layout *slabs = shg_split(ctx, SHG_DIMS(0));
    shg_tensor q = shg_lattice(ctx, SHG_F64, grid, slabs), near = shg_add_scalar(q, 0.5);
    shg_reset_counters(ctx);
    shg_tensor field = shg_cic_paint(near, SHG_NONE, grid, slabs);
    assert_int_equal(shg_count(ctx, SHG_BYTES_SENT), COLUMNS * NUMBER);

    /* A row of particles in the next block is dearer than the two rows of ghosts that hold it. */
    shg_tensor moved = shg_add(near, shg_mul_scalar(shg_less(q, shg_scalar_like(q, ROWS)), -1));
    shg_reset_counters(ctx);
    shg_cic_read(field, moved);
    assert_int_equal(shg_count(ctx, SHG_BYTES_SENT), 3 * COLUMNS * NUMBER);

    /* Rank 0's first particle goes to the middle of rank 1, which sends back what it reads. */
    shg_tensor first = shg_equal(shg_sum_over(q, SHG_DIMS(-1), true), shg_scalar_like(q, 0));
    shg_tensor leap = shg_mul_scalar(shg_cast(first, SHG_F64), 1.5 * ROWS / shg_ranks(ctx));
    shg_tensor far = shg_add(near, leap);
    int rank = shg_rank(ctx), travelling = rank == 0 ? 2 : rank == 1;
    shg_reset_counters(ctx);
    shg_cic_read(field, far);
    assert_int_equal(shg_count(ctx, SHG_BYTES_SENT), (COLUMNS + travelling) * NUMBER);
}

static void a_rank_holds_about_its_share(void **state) {
    shg_ctx *ctx = *state;
    shg_dims grid = SHG_DIMS(96, 96);
    const shg_layout *layout = shg_split(ctx, SHG_DIMS(0, 1));
    shg_tensor at = jittered(ctx, grid, layout, 0.5), mass = shg_scalar_like(at, 2);
    int64_t share = 96 * 96 * 8 / shg_ranks(ctx), before = shg_count(ctx, SHG_BYTES_LIVE);
    shg_reset_counters(ctx);
    shg_cic_read(shg_cic_paint(at, mass, grid, layout), at);
    assert_in_range(shg_count(ctx, SHG_BYTES_PEAK) - before, 2 * share, 5 * share);
}

static void a_bad_position_is_an_error_on_every_rank(void **state) {
    shg_ctx *ctx = *state;
    const shg_layout *split = shg_split(ctx, SHG_DIMS(0));
    shg_tensor at = tensor_of(ctx, SHG_DIMS(4, 2), split, VALUES(0, 1, 2, 3, 4, 5, 6, NAN));
    shg_cic_paint(at, SHG_NONE, SHG_DIMS(4, 4), split);
    assert_fails(ctx, "cic_paint: the position at index (3, 1) is NaN or infinite");
    at = tensor_of(ctx, SHG_DIMS(2, 1), split, VALUES(-INFINITY, 1));
    shg_cic_read(shg_arange(ctx, SHG_F32, 4, NULL), at);
    assert_fails(ctx, "cic_read: the position at index (0, 0)");
    at = shg_lattice(ctx, SHG_I64, SHG_DIMS(3), split);
    assert_values(shg_cic_paint(at, SHG_NONE, SHG_DIMS(2), split), 2, 1);
}

static void refuses_bad_arguments(void **state) {
    shg_ctx *ctx = *state;
    shg_tensor at = shg_zeros(ctx, SHG_F32, SHG_DIMS(5, 2), shg_split(ctx, SHG_DIMS(0)));
    shg_cic_paint(at, SHG_NONE, SHG_DIMS(4, 4, 4), NULL);
    assert_fails(ctx, "need 2 axes");
    shg_cic_paint(at, SHG_NONE, SHG_DIMS(4, 0), NULL);
    assert_fails(ctx, "none empty");
    shg_cic_paint(at, shg_zeros(ctx, SHG_F32, SHG_DIMS(4), NULL), SHG_DIMS(4, 4), NULL);
    assert_fails(ctx, "does not broadcast");
    shg_cic_paint(shg_transpose(at, 0, 1), SHG_NONE, SHG_DIMS(4, 4), NULL);
    assert_fails(ctx, "last axis of size 1, 2 or 3");
    shg_cic_read(shg_zeros(ctx, SHG_C64, SHG_DIMS(4, 4), NULL), at);
    assert_fails(ctx, "not real");
    shg_cic_read(SHG_NONE, at);
    assert_fails(ctx, "both a field and positions");
    shg_lattice(ctx, SHG_BOOL, SHG_DIMS(3), NULL);
    assert_fails(ctx, "use a real type");
    assert_values(shg_cic_paint(shg_slice(at, 0, 0, 0, 1), SHG_NONE, SHG_DIMS(2, 1),
                                shg_split(ctx, SHG_DIMS(0))),
                  0, 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        MESH_TEST(the_lattice_keeps_its_axes_in_order),
        CTX_TEST(reading_has_no_seams),
        CTX_TEST(no_mass_is_lost_beyond_the_halo),
        MESH_TEST(mass_is_kept_however_far_particles_go),
        MESH_TEST(channels_act_as_separate_fields),
        MESH_TEST(whole_periods_change_nothing),
        MESH_TEST(second_derivatives_pass_the_checker),
        CTX_TEST(only_far_particles_travel),
        MESH_TEST(a_rank_holds_about_its_share),
        CTX_TEST(a_bad_position_is_an_error_on_every_rank),
        CTX_TEST(refuses_bad_arguments),
    };
    return RUN_MPI_TESTS(tests);
}
