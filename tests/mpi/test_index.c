/* index_select, index_add, select and select_backward, and the route that carries their rows. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "dist/exchange/route.h"
#include "support/harness.h"
#include "tensor/value.h"

#define INDEX(ctx, layout, ...) index_of(ctx, layout, VALUES(__VA_ARGS__))

static shg_tensor index_of(shg_ctx *ctx, const shg_layout *layout, const double *values,
                           int64_t count) {
    return shg_cast(tensor_of(ctx, SHG_DIMS(count), layout, values, count), SHG_I64);
}

static shg_tensor random_index(shg_ctx *ctx, int64_t count, int64_t size,
                               const shg_layout *layout) {
    shg_tensor draws = shg_uniform(ctx, SHG_F64, SHG_DIMS(count), layout, 5);
    return shg_cast(shg_mul_scalar(draws, (double)size), SHG_I64);
}

static void a_row_not_chosen_does_no_harm(void **state) {
    shg_ctx *ctx = *state;
    shg_tensor x = shg_require_grad(tensor_of(ctx, SHG_DIMS(5), split_as(ctx, 0, SHG_DIMS(3, 2)),
                                              VALUES(10, INFINITY, 30, 40, 50)));
    const shg_layout *layouts[] = {NULL, split_as(ctx, 0, SHG_DIMS(1, 0, 3))};
    for (int i = 0; i < 2; i++) {
        shg_tensor y = shg_index_select(x, 0, INDEX(ctx, layouts[i], 4, 0, 4, 2));
        assert_values(y, 50, 10, 50, 30);
        assert_values(shg_grad(y, x), 1, 0, 1, 0, 2);
    }
}

static void select_takes_a_negative_axis_that_is_split(void **state) {
    shg_ctx *ctx = *state;
    const shg_layout *columns = split_as(ctx, 1, SHG_DIMS(2, 1));
    shg_tensor x =
        shg_require_grad(tensor_of(ctx, SHG_DIMS(2, 3), columns, VALUES(1, 2, 3, 4, 5, 6)));
    assert_values(shg_select(x, 1, 2), 3, 6);
    assert_values(shg_select(x, -1, -1), 3, 6);
    assert_values(shg_grad(shg_select(x, -1, 1), x), 0, 1, 0, 0, 1, 0);

    shg_tensor row = shg_require_grad(tensor_of(ctx, SHG_DIMS(2), NULL, VALUES(7, 8)));
    shg_tensor spread = shg_select_backward(row, x, -1, -1);
    assert_values(spread, 0, 0, 7, 0, 0, 8);
    assert_int_equal(shg_placements(spread).at[0], shg_placements(x).at[0]);
    assert_values(pull_back(spread, row, x), 3, 6);
}

static void a_bad_index_on_one_rank_fails_on_all(void **state) {
    shg_ctx *ctx = *state;
    const shg_layout *rows = split_as(ctx, 0, SHG_DIMS(2, 2));
    shg_tensor bad = INDEX(ctx, rows, 0, 1, 99, 2), good = INDEX(ctx, rows, 3, 2, 1, 0);
    const shg_layout *layouts[] = {rows, NULL};
    for (int i = 0; i < 2; i++) {
        shg_tensor x =
            shg_require_grad(tensor_of(ctx, SHG_DIMS(4), layouts[i], VALUES(1, 2, 3, 4)));
        shg_step_begin(ctx);
        shg_backward(shg_sum(shg_index_select(x, 0, bad)));
        assert_int_equal(shg_step_end(ctx), SHG_ERR_ARGUMENT);
        assert_non_null(strstr(shg_error(ctx),
                               "index_select: index 99, at position 2, is out of range "
                               "for axis 0, of size 4"));
        shg_index_add(x, 0, bad, x);
        assert_fails(ctx, "index_add: index 99");
        shg_step_begin(ctx);
        assert_values(shg_index_select(x, 0, good), 4, 3, 2, 1);
        assert_int_equal(shg_step_end(ctx), SHG_OK);
    }
}

static void bad_arguments_are_named(void **state) {
    shg_ctx *ctx = *state;
    shg_tensor x = shg_zeros(ctx, SHG_F32, SHG_DIMS(4, 2), shg_split(ctx, SHG_DIMS(0)));
    shg_tensor index = INDEX(ctx, NULL, 0, 1, 2);
    shg_index_select(x, 0, x);
    assert_fails(ctx, "the index must be int64, with one axis");
    shg_index_select(x, 2, index);
    assert_fails(ctx, "index_select: ");
    shg_index_select(SHG_NONE, 0, index);
    assert_fails(ctx, "SHG_NONE");
    shg_index_select(x, 0, INDEX(ctx, NULL, -1));
    assert_fails(ctx, "index -1");
    shg_index_add(x, 0, index, x);
    assert_fails(ctx, "the source must have shape (3, 2)");
    shg_select(x, 1, -3);
    assert_fails(ctx, "select: index -3 is out of range for axis 1, of size 2");
    shg_select_backward(index, x, 0, 0);
    assert_fails(ctx, "the row has shape (3");
}

static void integers_and_bools_are_indexed_too(void **state) {
    shg_ctx *ctx = *state;
    const shg_layout *rows = shg_split(ctx, SHG_DIMS(0));
    shg_tensor x = INDEX(ctx, rows, 5, 0, 7), index = INDEX(ctx, rows, 2, 2, 1);
    assert_values(shg_index_select(x, 0, index), 7, 7, 0);
    assert_values(shg_index_select(shg_cast(x, SHG_BOOL), 0, index), 1, 1, 0);
    assert_values(shg_index_add(x, 0, index, x), 5, 7, 12);
    assert_values(shg_index_add(x, 0, index, shg_mul_scalar(x, 0.5)), 5, 3.5, 9.5);
}

static void the_result_follows_the_index(void **state) {
    shg_ctx *ctx = *state;
    shg_dims mesh = shg_mesh(ctx);
    shg_tensor x = shg_zeros(ctx, SHG_F32, SHG_DIMS(6, 4), shg_split(ctx, SHG_DIMS(0, 1)));
    shg_dims placed = shg_placements(shg_index_select(x, 0, random_index(ctx, 5, 6, NULL)));
    assert_int_equal(placed.at[0], SHG_REPLICATE);
    assert_int_equal(placed.at[1], mesh.at[1] > 1 ? 1 : SHG_REPLICATE);

    shg_tensor index = random_index(ctx, 5, 4, split_as(ctx, 0, SHG_DIMS(1, 4)));
    for (int dim = 0; dim < 2; dim++) {
        shg_block rows, asked;
        shg_block_of(shg_index_select(x, dim, index), &rows);
        shg_block_of(index, &asked);
        assert_ok(ctx);
        assert_int_equal(rows.offset[dim], asked.offset[0]);
        assert_int_equal(rows.shape[dim], asked.shape[0]);
    }
}

/* Each rank asks for one of its own rows, and for two of the next rank's, one of them twice. */
static void only_distinct_far_rows_are_sent(void **state) {
    enum { ROWS = 4000, WIDTH = 16 };
    shg_ctx *ctx = *state;
    int64_t ranks = shg_ranks(ctx), own = shg_rank(ctx) * ROWS,
            next = (own + ROWS) % (ranks * ROWS);
    const shg_layout *rows = shg_split(ctx, SHG_DIMS(0));
    shg_tensor x =
        shg_require_grad(shg_normal(ctx, SHG_F32, SHG_DIMS(ranks * ROWS, WIDTH), rows, 1));
    shg_tensor index = shg_from_block(ctx, SHG_I64, SHG_DIMS(4), rows,
                                      (int64_t[]){next + 3, own, next + 9, next + 3}, NULL);
    int64_t far = ranks > 1 ? 2 * ranks : 0, row_bytes = WIDTH * sizeof(float);
    int64_t before = shg_count(ctx, SHG_BYTES_LIVE);
    sent_by_all(ctx);
    shg_tensor y = shg_index_select(x, 0, index);
    assert_true(shg_count(ctx, SHG_BYTES_PEAK) - before < 4096);
    assert_int_equal(sent_by_all(ctx), far * (row_bytes + 8));
    pull_back(y, x, shg_detach(y));
    assert_true(shg_count(ctx, SHG_BYTES_PEAK) - before < 1.1 * ROWS * row_bytes);
    assert_int_equal(sent_by_all(ctx), far * (row_bytes + 8));

    y = shg_index_select(x, 0, INDEX(ctx, NULL, 1, 2, 1));
    assert_int_equal(sent_by_all(ctx), 2 * (ranks - 1) * (row_bytes + 8));
    pull_back(y, x, shg_detach(y));
    assert_int_equal(sent_by_all(ctx), 0);

    shg_index_select(x, 1, INDEX(ctx, NULL, 1, 2, 1));
    shg_select(x, 1, 3);
    assert_int_equal(sent_by_all(ctx), 0);
    shg_select(x, 0, -1);
    assert_int_equal(sent_by_all(ctx), (ranks - 1) * row_bytes);
}

static void a_shuffle_needs_a_few_shares_of_memory(void **state) {
    enum { ROWS = 2000, WIDTH = 32 };
    shg_ctx *ctx = *state;
    int64_t count = shg_ranks(ctx) * ROWS, share = ROWS * WIDTH * sizeof(float);
    const shg_layout *rows = shg_split(ctx, SHG_DIMS(0));
    shg_tensor x = shg_normal(ctx, SHG_F32, SHG_DIMS(count, WIDTH), rows, 1);
    shg_tensor index = random_index(ctx, count, count, rows);
    int64_t before = shg_count(ctx, SHG_BYTES_LIVE);
    shg_reset_counters(ctx);
    shg_index_select(x, 0, index);
    assert_true(shg_count(ctx, SHG_BYTES_PEAK) - before < 2.75 * share);
}

/* Large enough for threads. The plain loops here are the reference. */
static void many_repeats_add_alike_for_any_thread_count(void **state) {
    enum { ROWS = 37, ASKED = 9001, WIDTH = 19 };
    (void)state;
    static float source[ASKED][WIDTH], sums[2][ROWS][WIDTH], taken[ASKED][WIDTH];
    static int64_t asked[ASKED];
    for (int run = 0; run < 2; run++) {
        shg_ctx *ctx =
            open_test_context(MPI_COMM_WORLD, SHG_OPTS(shg_ctx_opts, .threads = 1 + 2 * run));
        const shg_layout *rows = shg_split(ctx, SHG_DIMS(0));
        shg_tensor index = random_index(ctx, ASKED, ROWS, rows);
        shg_tensor list = shg_normal(ctx, SHG_F32, SHG_DIMS(ASKED, WIDTH), rows, 2);
        shg_tensor table =
            shg_index_add(shg_zeros(ctx, SHG_F32, SHG_DIMS(ROWS, WIDTH), rows), 0, index, list);
        shg_to_global(index, asked, sizeof asked);
        shg_to_global(list, source, sizeof source);
        shg_to_global(table, sums[run], sizeof sums[run]);
        shg_to_global(shg_index_select(table, 0, index), taken, sizeof taken);
        assert_ok(ctx);
        shg_close(ctx);
    }
    assert_memory_equal(sums[0], sums[1], sizeof sums[0]);
    double wanted[ROWS][WIDTH] = {0};
    for (int k = 0; k < ASKED; k++) {
        assert_memory_equal(taken[k], sums[1][asked[k]], sizeof taken[k]);
        for (int j = 0; j < WIDTH; j++) wanted[asked[k]][j] += source[k][j];
    }
    for (int r = 0; r < ROWS; r++)
        for (int j = 0; j < WIDTH; j++) assert_true(fabs(sums[0][r][j] - wanted[r][j]) < 1e-3);
}

static shg_tensor through_all_four(const shg_tensor *in, void *user) {
    (void)user;
    shg_tensor rows = shg_square(shg_index_select(shg_transpose(in[0], 0, 1), 0, in[1]));
    shg_tensor added = shg_square(shg_index_add(in[0], 1, in[1], shg_transpose(rows, 0, 1)));
    return shg_select_backward(shg_select(added, 1, 2), in[0], 1, 0);
}

static void all_four_have_second_derivatives(void **state) {
    shg_ctx *ctx = *state;
    shg_tensor inputs[] = {
        shg_normal(ctx, SHG_C128, SHG_DIMS(2, 3), shg_split(ctx, SHG_DIMS(1, 0)), 1),
        INDEX(ctx, shg_split(ctx, SHG_DIMS(0)), 2, 0, 2, 1)};
    shg_gradcheck(through_all_four, inputs, 2, NULL,
                  SHG_OPTS(shg_gradcheck_opts, .quick = 1, .second_order = 1, .splits = 1));
}

static shg_block block_of(shg_tensor x) {
    shg_block block;
    shg_edit(x, &block);
    return block;
}

/* Every rank sends its column 1 to the last rank, and then its column 0 to all. */
static void a_route_orders_arrivals_by_sender(void **state) {
    shg_ctx *ctx = *state;
    int ranks = shg_ranks(ctx), rank = shg_rank(ctx);
    const shg_layout *columns = shg_split(ctx, SHG_DIMS(1));
    shg_tensor x = shg_from_block(ctx, SHG_F64, SHG_DIMS(2, 2), columns,
                                  (double[]){rank, 10 + rank, -rank, -10 - rank}, NULL);
    int64_t *rows = calloc((size_t)ranks + 1, sizeof *rows);
    int *peers = calloc((size_t)ranks + 1, sizeof *peers);
    for (int k = 0; k <= ranks; k++) {
        rows[k] = 2 * rank + (k == 0);
        peers[k] = k == 0 ? ranks - 1 : k - 1;
    }
    shg_route route;
    assert_true(shg_route_open(&ctx->world, &route, rows, peers, ranks + 1));
    int64_t each = rank == ranks - 1 ? 2 : 1;
    assert_int_equal(route.arriving, each * ranks);

    double *found = calloc((size_t)route.arriving * 2, sizeof *found);
    shg_block host = shg_dense_block(found, SHG_F64, 2, (int64_t[]){2, route.arriving});
    shg_block own = block_of(x);
    shg_block arrivals =
        block_of(shg_from_block(ctx, SHG_F64, SHG_DIMS(2, route.arriving), columns, found, NULL));
    assert_true(shg_route_send(&route, &arrivals, &own, 1) && shg_download(ctx, &host, &arrivals));
    for (int64_t k = 0; k < route.arriving; k++) {
        int64_t wanted = k / each + (each == 2 && k % 2 == 0 ? 10 : 0);
        assert_true(found[k] == wanted && found[route.arriving + k] == -wanted);
    }
    host = shg_dense_block(found, SHG_F64, 2, own.shape);
    assert_true(shg_route_return(&route, &own, &arrivals, 1) && shg_download(ctx, &host, &own));
    assert_true(found[0] == (ranks + 1) * rank && found[3] == -2 * (10 + rank));
    shg_route_close(&route);
    free(rows);
    free(peers);
    free(found);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CTX_TEST(a_row_not_chosen_does_no_harm),
        CTX_TEST(select_takes_a_negative_axis_that_is_split),
        CTX_TEST(a_bad_index_on_one_rank_fails_on_all),
        CTX_TEST(bad_arguments_are_named),
        CTX_TEST(integers_and_bools_are_indexed_too),
        MESH_TEST(the_result_follows_the_index),
        CTX_TEST(only_distinct_far_rows_are_sent),
        CTX_TEST(a_shuffle_needs_a_few_shares_of_memory),
        cmocka_unit_test(many_repeats_add_alike_for_any_thread_count),
        MESH_TEST(all_four_have_second_derivatives),
        CTX_TEST(a_route_orders_arrivals_by_sender),
    };
    return RUN_MPI_TESTS(tests);
}
