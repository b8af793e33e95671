/* Ghost cells. */
#include "support/harness.h"

#define PERIODIC SHG_OPTS(shg_pad_opts, .edges = {SHG_EDGE_PERIODIC, SHG_EDGE_PERIODIC})

static void a_periodic_halo_may_come_from_oneself_or_one_peer(void **state) {
    shg_ctx *ctx = *state;
    shg_tensor x = shg_require_grad(tensor_of(ctx, SHG_DIMS(4), NULL, VALUES(1, 2, 3, 4)));
    shg_tensor ghosted = shg_halo(x, SHG_DIMS(1), SHG_DIMS(1), PERIODIC);
    assert_values(ghosted, 4, 1, 2, 3, 4, 1);
    assert_values(shg_grad(ghosted, x), 2, 1, 1, 2);
    if (shg_ranks(ctx) != 2) return;
    ghosted = shg_halo(shg_redistribute(x, shg_split(ctx, SHG_DIMS(0))), SHG_DIMS(1), SHG_DIMS(1),
                       PERIODIC);
    assert_values(ghosted, 4, 1, 2, 3, 2, 3, 4, 1);
    assert_values(shg_grad(ghosted, x), 2, 2, 2, 2);
}

/* What this rank's ghosted block must hold on one axis: a stretch of the padded whole. */
static shg_tensor own_stretch(shg_tensor padded, const shg_block *own, int dim, int64_t low,
                              int64_t high, shg_edge edge) {
    int64_t shift = edge == SHG_EDGE_NONE ? 0 : low, start = own->offset[dim] - low + shift;
    return shg_slice(padded, dim, start < 0 ? 0 : start,
                     own->offset[dim] + own->shape[dim] + high + shift, 1);
}

/* Compares a rank's block with its part of the padded whole, worked out on that rank alone. */
static void check_block(shg_tensor x, shg_dims low, shg_dims high, const shg_pad_opts *opts) {
    shg_block own, block;
    shg_tensor ghosted = shg_halo(x, low, high, opts);
    shg_block_of(x, &own);
    shg_block_of(ghosted, &block);
    shg_ctx *alone = open_test_context(MPI_COMM_SELF, NULL);
    shg_tensor want = shg_pad(shg_normal(alone, SHG_F64, shg_shape(x), NULL, 5), low, high, opts);
    for (int d = 0; d < 2; d++)
        want = own_stretch(want, &own, d, low.at[d], high.at[d], opts->edges[d]);
    assert_close(shg_wrap(alone, SHG_F64, SHG_DIMS(block.shape[0], block.shape[1]), NULL,
                          block.data, block.strides),
                 want, 0);
    shg_close(alone);
}

static void check_adjoint(shg_tensor x, shg_dims low, shg_dims high, const shg_pad_opts *opts) {
    shg_pad_opts linear = *opts;
    linear.value = 0;
    shg_tensor ghosted = shg_halo(x, low, high, &linear);
    shg_tensor y = shg_require_grad(
        shg_normal(shg_ctx_of(x), SHG_F64, shg_shape(ghosted), shg_layout_of(ghosted), 6));
    shg_tensor folded = shg_fold(y, x, low, high, opts), product = shg_sum(shg_mul(x, folded));
    assert_ptr_equal(shg_layout_of(folded), shg_layout_of(x));
    assert_close(product, shg_sum(shg_mul(ghosted, y)), 1e-13);
    assert_close(shg_grad(product, y), ghosted, 1e-13);
    assert_close(shg_grad(shg_mul(ghosted, y), x), folded, 1e-13);
}

static void every_edge_and_width_matches_padding_and_has_its_adjoint(void **state) {
    shg_ctx *ctx = *state;
    const shg_layout *layouts[] = {shg_split(ctx, SHG_DIMS(0, 1)), shg_split(ctx, SHG_DIMS(1, 1)),
                                   split_as(ctx, 0, SHG_DIMS(1, 0, 4))};
    for (int trial = 0; trial < 15; trial++) {
        shg_step_begin(ctx);
        shg_tensor x =
            shg_require_grad(shg_normal(ctx, SHG_F64, SHG_DIMS(5, 3), layouts[trial % 3], 5));
        const shg_pad_opts *opts =
            SHG_OPTS(shg_pad_opts, .value = 9, .edges = {trial % 5, (trial + trial / 5) % 5});
        shg_dims low = SHG_DIMS(trial % 4, 1), high = SHG_DIMS(2, trial % 7);
        check_block(x, low, high, opts);
        check_adjoint(x, low, high, opts);
        assert_int_equal(shg_step_end(ctx), SHG_OK);
    }
}

static void only_the_ghosts_are_sent(void **state) {
    shg_ctx *ctx = *state;
    shg_tensor x =
        shg_require_grad(shg_full(ctx, SHG_F32, SHG_DIMS(24, 10), shg_split(ctx, SHG_DIMS(0)), 1));
    int64_t bytes = shg_ranks(ctx) > 1 ? (2 + 1) * 10 * 4 : 0;
    shg_tensor ghosted = shg_halo(x, SHG_DIMS(2, 0), SHG_DIMS(1, 0), PERIODIC);
    assert_int_equal(shg_count(ctx, SHG_BYTES_SENT), bytes);
    shg_backward(shg_sum(ghosted));
    assert_int_equal(shg_count(ctx, SHG_BYTES_SENT), 2 * bytes);
}

static void zero_ghosts_come_and_go_with_no_exchange(void **state) {
    shg_ctx *ctx = *state;
    shg_tensor x = shg_require_grad(
        tensor_of(ctx, SHG_DIMS(3), split_as(ctx, 0, SHG_DIMS(1, 0, 2)), VALUES(1, 2, 3)));
    shg_tensor ghosted = shg_add_ghosts(x, SHG_DIMS(2), SHG_DIMS(1));
    shg_tensor back = shg_crop_ghosts(shg_square(ghosted), SHG_DIMS(2), SHG_DIMS(1));
    shg_tensor gradient = shg_grad(back, x);
    assert_int_equal(shg_count(ctx, SHG_BYTES_SENT), 0);
    assert_int_equal(shg_size(ghosted, 0), 3 + 3 * shg_ranks(ctx));
    assert_values(shg_sum(ghosted), 6);
    assert_values(back, 1, 4, 9);
    assert_values(gradient, 2, 4, 6);
    shg_crop_ghosts(x, SHG_DIMS(2), SHG_DIMS(2));
    assert_fails(ctx, "smaller than its ghosts");
    shg_fold(x, x, SHG_DIMS(1), SHG_DIMS(1), NULL);
    assert_fails(ctx, "must have that shape");
    shg_halo(x, SHG_DIMS(-1), SHG_DIMS(1), NULL);
    assert_fails(ctx, "cannot have widths -1 and 1");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CTX_TEST(a_periodic_halo_may_come_from_oneself_or_one_peer),
        MESH_TEST(every_edge_and_width_matches_padding_and_has_its_adjoint),
        CTX_TEST(only_the_ghosts_are_sent),
        CTX_TEST(zero_ghosts_come_and_go_with_no_exchange),
    };
    return RUN_MPI_TESTS(tests);
}
