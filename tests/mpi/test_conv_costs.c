/* What a convolution sends on each split, and the memory that it needs, as docs/ops.md gives them.
 */
#include "support/fake_device.h"
#include "support/harness.h"

/* Every size divides evenly among 1 to 4 ranks. */
enum { BATCH = 12, CHANNELS = 24, ROWS = 24, COLUMNS = 12, TAPS = 5, HALO = 2, BYTES = 4 };
enum { ACTIVATION = BATCH * CHANNELS * ROWS * COLUMNS };

typedef struct {
    shg_dims x, w, bias; /* placements */
    int64_t groups;
    bool transposed, periodic;
} split_case;

typedef struct {
    int64_t forward, backward; /* bytes sent */
    int64_t parameters;        /* elements in this rank's weight and bias */
    shg_dims placements;       /* the result's */
} costs;

static shg_tensor leaf(shg_ctx *ctx, shg_dims shape, shg_dims placements) {
    return shg_require_grad(shg_full(ctx, SHG_F32, shape, shg_split(ctx, placements), 0.5));
}

static int64_t local_count(shg_tensor x) {
    shg_block block;
    assert_int_equal(shg_block_of(x, &block), SHG_OK);
    int64_t count = 1;
    for (int d = 0; d < block.ndim; d++) count *= block.shape[d];
    return count;
}

static costs measure(shg_ctx *ctx, split_case c) {
    shg_step_begin(ctx);
    int64_t groups = c.groups ? c.groups : 1;
    shg_tensor x = leaf(ctx, SHG_DIMS(BATCH, CHANNELS, ROWS, COLUMNS), c.x);
    shg_tensor w = leaf(ctx, SHG_DIMS(CHANNELS, CHANNELS / groups, TAPS, TAPS), c.w);
    shg_tensor bias = leaf(ctx, SHG_DIMS(CHANNELS), c.bias);
    const shg_conv_opts *opts =
        SHG_OPTS(shg_conv_opts, .same = true, .groups = groups,
                 .edges = {c.periodic ? SHG_EDGE_PERIODIC : SHG_EDGE_CONSTANT});
    shg_reset_counters(ctx);
    shg_tensor y = (c.transposed ? shg_conv_transpose : shg_conv)(x, w, bias, opts);
    costs found = {.forward = shg_count(ctx, SHG_BYTES_SENT),
                   .parameters = local_count(w) + local_count(bias),
                   .placements = shg_placements(y)};
    shg_tensor loss = shg_sum(y);
    shg_reset_counters(ctx);
    shg_backward(loss);
    found.backward = shg_count(ctx, SHG_BYTES_SENT);
    assert_int_equal(shg_step_end(ctx), SHG_OK);
    return found;
}

static int64_t all_reduce(int64_t elements, int64_t ranks) {
    return 2 * elements * BYTES * (ranks - 1) / ranks;
}

static int64_t neighbours(shg_ctx *ctx, int axis) {
    int64_t at = shg_mesh_coords(ctx).at[axis];
    return (at > 0) + (at < shg_mesh(ctx).at[axis] - 1);
}

static void check(shg_ctx *ctx, costs got, shg_dims placements, int64_t forward, int64_t backward) {
    for (int axis = 0; axis < placements.count; axis++)
        if (shg_mesh(ctx).at[axis] > 1)
            assert_int_equal(got.placements.at[axis], placements.at[axis]);
    assert_int_equal(got.forward, forward);
    assert_int_equal(got.backward, backward);
}

static void a_batch_split_sends_only_the_parameters_gradients(void **state) {
    for (int transposed = 0; transposed < 2; transposed++) {
        costs got = measure(*state, (split_case){.x = SHG_DIMS(0), .transposed = transposed});
        check(*state, got, SHG_DIMS(0), 0, all_reduce(got.parameters, shg_ranks(*state)));
    }
}

static void a_grid_split_adds_halos(void **state) {
    shg_ctx *ctx = *state;
    for (int i = 0; i < 4; i++) {
        split_case c = {.x = SHG_DIMS(2), .transposed = i % 2, .periodic = i / 2};
        int64_t sides = c.periodic && shg_ranks(ctx) > 1 ? 2 : neighbours(ctx, 0);
        int64_t halos = sides * HALO * (ACTIVATION / ROWS) * BYTES;
        costs got = measure(ctx, c);
        check(ctx, got, SHG_DIMS(2), halos, halos + all_reduce(got.parameters, shg_ranks(ctx)));
    }
}

static void two_grid_splits_add_corners(void **state) {
    shg_ctx *ctx = *state;
    int64_t rows = ROWS / shg_mesh(ctx).at[0], columns = COLUMNS / shg_mesh(ctx).at[1];
    int64_t window = (rows + HALO * neighbours(ctx, 0)) * (columns + HALO * neighbours(ctx, 1));
    int64_t halos = (window - rows * columns) * BATCH * CHANNELS * BYTES;
    costs got = measure(ctx, (split_case){.x = SHG_DIMS(2, 3)});
    check(ctx, got, SHG_DIMS(2, 3), halos, halos + all_reduce(got.parameters, shg_ranks(ctx)));
}

static void split_output_channels_sum_the_inputs_gradient(void **state) {
    for (int transposed = 0; transposed < 2; transposed++) {
        split_case c = {.w = SHG_DIMS(transposed), .bias = SHG_DIMS(0), .transposed = transposed};
        check(*state, measure(*state, c), SHG_DIMS(1), 0,
              all_reduce(ACTIVATION, shg_ranks(*state)));
    }
}

static void split_input_channels_leave_the_sum_pending(void **state) {
    for (int transposed = 0; transposed < 2; transposed++) {
        split_case c = {.x = SHG_DIMS(1), .w = SHG_DIMS(!transposed), .transposed = transposed};
        check(*state, measure(*state, c), SHG_DIMS(SHG_PARTIAL), 0, 0);
    }
}

static void whole_groups_send_nothing(void **state) {
    for (int i = 0; i < 4; i++) {
        split_case c = {SHG_DIMS(1), SHG_DIMS(0), SHG_DIMS(0), i / 2 ? CHANNELS : 12,
                        .transposed = i % 2};
        check(*state, measure(*state, c), SHG_DIMS(1), 0, 0);
    }
}

static void a_grid_split_combines_with_split_channels(void **state) {
    shg_ctx *ctx = *state;
    int64_t along = shg_mesh(ctx).at[0], across = shg_mesh(ctx).at[1];
    int64_t halos = neighbours(ctx, 0) * HALO * (ACTIVATION / ROWS) * BYTES / across;
    for (int transposed = 0; transposed < 2; transposed++) {
        split_case c = {SHG_DIMS(2, 1), SHG_DIMS(SHG_REPLICATE, 0), SHG_DIMS(SHG_REPLICATE, 0), 12,
                        .transposed = transposed};
        costs got = measure(ctx, c);
        check(ctx, got, SHG_DIMS(2, 1), halos, halos + all_reduce(got.parameters, along));
    }
    costs got = measure(ctx, (split_case){.x = SHG_DIMS(2, 1), .w = SHG_DIMS(SHG_REPLICATE, 1)});
    check(ctx, got, SHG_DIMS(2, SHG_PARTIAL), halos, halos + all_reduce(got.parameters, along));
}

/* x and y, the gradients of both, and with a grid split x's window and its gradient. */
static void each_rank_holds_only_its_share(void **state) {
    shg_ctx *ctx = *state;
    const int64_t share = (int64_t)12 * 12 * 240 * 120 * BYTES / shg_ranks(ctx);
    for (int dim = 0; dim < 4; dim++) {
        shg_step_begin(ctx);
        shg_reset_counters(ctx);
        shg_tensor x = leaf(ctx, SHG_DIMS(12, 12, 240, 120), SHG_DIMS(dim));
        shg_tensor w = leaf(ctx, SHG_DIMS(12, 1, 3, 3), SHG_DIMS(dim == 1 ? 0 : SHG_REPLICATE));
        shg_tensor y =
            shg_conv(x, w, SHG_NONE, SHG_OPTS(shg_conv_opts, .same = true, .groups = 12));
        shg_tensor grads[2];
        shg_grads(y, (shg_tensor[]){x, w}, 2, grads,
                  SHG_OPTS(shg_grads_opts, .cotangent = shg_full_like(y, 1)));
        assert_in_range(shg_count(ctx, SHG_BYTES_PEAK), 4 * share, (dim < 2 ? 4.7 : 6.7) * share);
        assert_int_equal(shg_step_end(ctx), SHG_OK);
    }
}

static int open_one_thread(void **state) {
    *state = open_test_context(MPI_COMM_WORLD, SHG_OPTS(shg_ctx_opts, .threads = 1));
    return 0;
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CTX_TEST(a_batch_split_sends_only_the_parameters_gradients),
        CTX_TEST(a_grid_split_adds_halos),
        MESH_TEST(two_grid_splits_add_corners),
        CTX_TEST(split_output_channels_sum_the_inputs_gradient),
        CTX_TEST(split_input_channels_leave_the_sum_pending),
        CTX_TEST(whole_groups_send_nothing),
        MESH_TEST(a_grid_split_combines_with_split_channels),
        cmocka_unit_test_setup_teardown(each_rank_holds_only_its_share, open_one_thread,
                                        close_context),
    };
    keep_off_gpu(); /* cuDNN's workspaces have sizes of their own */
    return RUN_MPI_TESTS(tests);
}
