/* Plans for meshes and tensors far larger than any that the tests could run. */
#include <stdlib.h>

#include "dist/exchange/plan.h"
#include "support/testing.h"

enum { SIDE = 64, RANKS = SIDE * SIDE, GRID = 8192, SHARD = GRID / SIDE };

/* A world that only plans needs no MPI. */
static int open_world(void **state) {
    shg_world *world = calloc(1, sizeof *world);
    assert_non_null(world);
    shg_mesh_view mesh = {2, RANKS, 0, {SIDE, SIDE, 1, 1}, {0}};
    world->mesh = shg_mesh_seen_by(&mesh, 1000);
    *state = world;
    return 0;
}

static int close_world(void **state) {
    shg_sweep_partitions(*state);
    free(*state);
    return 0;
}

/* Returns the elements sent, and counts the messages. */
static int64_t plan_sends(const shg_world *world, shg_exchange exchange, int *messages) {
    shg_plan *plan = shg_plan_exchange(&exchange, &world->mesh);
    assert_non_null(plan);
    assert_true(plan->communicates);
    int64_t elements = 0;
    *messages = 0;
    for (const shg_peer_message *m = plan->messages; m < plan->messages + plan->message_count;
         m++) {
        *messages += m->send;
        elements += m->send ? shg_product(m->shape, exchange.from->ndim) : 0;
    }
    shg_plan_free(plan);
    return elements;
}

static shg_sharding cube(shg_world *world, shg_axes first, shg_axes second, shg_axes third) {
    shg_sharding sharding = shg_sharding_replicated(3, (int64_t[]){GRID, GRID, GRID});
    shg_axes axes[] = {first, second, third};
    for (int d = 0; d < 3; d++)
        sharding.partitions[d] = shg_partition_even(world, axes[d], GRID, 1);
    return sharding;
}

static void a_pencil_transpose_stays_in_its_row(void **state) {
    shg_sharding from = cube(*state, 1, 2, 0), to = cube(*state, 1, 0, 2);
    int messages = 0;
    int64_t sent = plan_sends(*state, (shg_exchange){.from = &from, .to = &to}, &messages);
    assert_int_equal(messages, SIDE - 1);
    assert_int_equal(sent, (int64_t)SHARD * SHARD * (GRID - SHARD));
}

static void a_slab_transpose_reaches_every_rank(void **state) {
    shg_sharding from = cube(*state, 3, 0, 0), to = cube(*state, 0, 3, 0);
    int messages = 0;
    int64_t sent = plan_sends(*state, (shg_exchange){.from = &from, .to = &to}, &messages);
    assert_int_equal(messages, RANKS - 1);
    assert_int_equal(sent, (int64_t)(RANKS - 1) * 2 * 2 * GRID);
}

static void a_halo_of_slabs_has_two_neighbours(void **state) {
    shg_sharding from = cube(*state, 3, 0, 0), to = from;
    shg_index_map map = {0};
    for (int64_t part = 0; part < RANKS; part++)
        shg_map_range(*state, &map, 0, 4 * part, 4, 2 * part - 1, GRID, SHG_EDGE_PERIODIC);
    to.shape[0] = 4 * (int64_t)RANKS;
    to.partitions[0] = shg_partition_even(*state, 3, to.shape[0], 1);
    int messages = 0;
    int64_t sent = plan_sends(*state, (shg_exchange){&from, &to, .map = &map}, &messages);
    assert_int_equal(messages, 2);
    assert_int_equal(sent, 2 * (int64_t)GRID * GRID);
    shg_map_free(&map);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_pencil_transpose_stays_in_its_row),
                                       cmocka_unit_test(a_slab_transpose_reaches_every_rank),
                                       cmocka_unit_test(a_halo_of_slabs_has_two_neighbours)};
    return cmocka_run_group_tests(tests, open_world, close_world);
}
