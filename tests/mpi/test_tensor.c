/* Making, reading, writing and keeping tensors. */
#include <stdlib.h>
#include <string.h>

#include "support/harness.h"

static void custom_shard_sizes_are_kept(void **state) {
    shg_ctx *ctx = *state;
    shg_tensor x =
        shg_require_grad(shg_arange(ctx, SHG_F64, 7, split_as(ctx, 0, SHG_DIMS(1, 4, 2))));
    shg_backward(shg_sum(shg_square(x)));
    shg_block block, gradient;
    shg_block_of(x, &block);
    shg_block_of(shg_grad_of(x), &gradient);
    assert_int_equal(block.offset[0], ((int[]){0, 1, 5, 7})[shg_rank(ctx)]);
    assert_int_equal(gradient.offset[0], block.offset[0]);
    assert_int_equal(gradient.shape[0], block.shape[0]);
    assert_ptr_equal(shg_layout_of(x), shg_layout_of(shg_grad_of(x)));
    assert_values(shg_grad_of(x), 0, 2, 4, 6, 8, 10, 12);
}

static void blocks_set_the_global_shape(void **state) {
    shg_ctx *ctx = *state;
    int64_t rank = shg_rank(ctx), ranks = shg_ranks(ctx), first = rank * (rank - 1) / 2;
    double own[8];
    for (int64_t i = 0; i < rank; i++) own[2 * i] = (double)(first + i);
    shg_tensor x = shg_from_block(ctx, SHG_F64, SHG_DIMS(rank), shg_split(ctx, SHG_DIMS(-1)), own,
                                  (int64_t[]){2});
    assert_close(x, shg_arange(ctx, SHG_F64, ranks * (ranks - 1) / 2, NULL), 0);
    if (ranks == 1) return;
    shg_from_block(ctx, SHG_F64, SHG_DIMS(rank), NULL, own, NULL);
    assert_fails(ctx, "rank 1's block has size 1");
}

static void wrapped_memory_is_used_in_place(void **state) {
    (void)state;
    shg_ctx *ctx = shg_open(MPI_COMM_WORLD, NULL);
    /* 2 x 3 in Fortran order, with a ghost at each end of a column. */
    double field[] = {-1, 1, 4, -1, -1, 2, 5, -1, -1, 3, 6, -1};
    shg_tensor x = shg_wrap(ctx, SHG_F64, SHG_DIMS(2, 3), NULL, field + 1, (int64_t[]){1, 4});
    assert_int_equal(shg_count(ctx, SHG_BYTES_PEAK), 0);
    shg_tensor earlier = shg_transpose(x, 0, 1);
    shg_copy(x, shg_mul_scalar(x, 10));
    assert_true(field[0] == -1 && field[1] == 10 && field[10] == 60);
    shg_edit(x, NULL);
    field[2] = 7;
    assert_values(x, 10, 20, 30, 7, 50, 60);
    assert_values(earlier, 1, 4, 2, 5, 3, 6);
    shg_close(ctx);
}

static void writing_to_one_tensor_changes_no_other(void **state) {
    shg_ctx *ctx = *state;
    shg_tensor x =
        tensor_of(ctx, SHG_DIMS(2, 2), split_as(ctx, 0, SHG_DIMS(1, 1)), VALUES(1, 2, 3, 4));
    shg_tensor flat = shg_reshape(x, SHG_DIMS(4)), wide = shg_expand(shg_sum(x), SHG_DIMS(3));
    shg_block before, after;
    shg_block_of(x, &before);
    shg_copy(x, shg_transpose(x, 0, 1));
    shg_block_of(x, &after);
    assert_ptr_equal(before.data, after.data);
    assert_values(x, 1, 3, 2, 4);
    assert_values(flat, 1, 2, 3, 4);
    shg_copy(wide, shg_arange(ctx, SHG_I64, 3, NULL));
    assert_values(wide, 0, 1, 2);
    shg_copy(x, shg_arange(ctx, SHG_I64, 2, NULL));
    assert_values(x, 0, 1, 0, 1);
    shg_copy(x, wide);
    assert_fails(ctx, "does not broadcast");
}

static void random_bits_ignore_the_split(void **state) {
    shg_ctx *ctx = *state;
    shg_dims shape = SHG_DIMS(6, 5, 4);
    for (shg_dtype dtype = SHG_F32; dtype <= SHG_C128; dtype++) {
        for (int dim = 0; dim < 3; dim++) {
            const shg_layout *layout = shg_split(ctx, SHG_DIMS(dim, (dim + 2 * dtype) % 3));
            assert_close(shg_normal(ctx, dtype, shape, layout, 9),
                         shg_normal(ctx, dtype, shape, NULL, 9), 0);
            assert_close(shg_uniform(ctx, dtype, shape, layout, 9),
                         shg_uniform(ctx, dtype, shape, NULL, 9), 0);
        }
    }
    uint64_t key = shg_next_key(ctx);
    assert_int_not_equal(key, shg_next_key(ctx));
}

static void types_are_promoted_by_the_stated_rule(void **state) {
    shg_ctx *ctx = *state;
    static const shg_dtype sums[][3] = {
        {SHG_BOOL, SHG_BOOL, SHG_I64}, {SHG_I64, SHG_F32, SHG_F32}, {SHG_F32, SHG_F64, SHG_F64},
        {SHG_F64, SHG_C64, SHG_C128},  {SHG_I64, SHG_C64, SHG_C64}, {SHG_BOOL, SHG_F64, SHG_F64}};
    for (size_t i = 0; i < sizeof sums / sizeof *sums; i++) {
        shg_tensor a = shg_full(ctx, sums[i][0], SHG_DIMS(2), NULL, 1);
        shg_tensor b = shg_full(ctx, sums[i][1], SHG_NO_DIMS, NULL, 1);
        assert_int_equal(shg_dtype_of(shg_add(a, b)), sums[i][2]);
        assert_int_equal(shg_dtype_of(shg_mul(b, a)), sums[i][2]);
        assert_values(shg_real(shg_add(a, b)), 2, 2);
    }
    shg_tensor n = shg_arange(ctx, SHG_I64, 3, shg_split(ctx, SHG_DIMS(0)));
    assert_int_equal(shg_dtype_of(shg_add_scalar(n, 2)), SHG_I64);
    assert_values(shg_mul_scalar(n, 0.5), 0, 0.5, 1);
    assert_values(shg_div(n, shg_scalar_like(n, 2)), 0, 0.5, 1);
    assert_values(shg_sum(shg_greater_equal(n, shg_scalar_like(n, 1))), 2);
    assert_values(shg_isfinite(shg_log(n)), 0, 1, 1);
    assert_values(shg_cast(shg_sum(shg_mul_scalar(n, 0.9)), SHG_I64), 2);
}

static void eight_axes_and_empty_tensors_work(void **state) {
    shg_ctx *ctx = *state;
    shg_tensor x =
        shg_full(ctx, SHG_F32, SHG_DIMS(1, 2, 1, 2, 1, 2, 1, 3), shg_split(ctx, SHG_DIMS(7, 0)), 2);
    assert_values(shg_sum(shg_flip(x, SHG_DIMS(-1))), 48);
    shg_unsqueeze(x, 0);
    assert_fails(ctx, "at most 8 axes");
    shg_tensor empty = shg_zeros(ctx, SHG_F64, SHG_DIMS(3, 0), shg_split(ctx, SHG_DIMS(0, 1)));
    assert_values(shg_matmul(empty, shg_reshape(empty, SHG_DIMS(0, 1))), 0, 0, 0);
    shg_zeros(ctx, SHG_F32, SHG_DIMS(1 << 30, 1 << 30), NULL);
    assert_fails(ctx, "more than 2^56 elements");
}

static void scopes_free_all_but_what_leaves(void **state) {
    shg_ctx *ctx = *state;
    shg_scope_begin(ctx);
    shg_scope_begin(ctx);
    shg_tensor dropped = shg_arange(ctx, SHG_F32, 3, NULL), passed = shg_pass_out(shg_neg(dropped));
    shg_tensor kept = shg_keep(shg_square(dropped));
    shg_tensor result = shg_scope_end(ctx, shg_add(passed, kept));
    assert_false(shg_is_live(dropped));
    assert_values(shg_add(passed, result), 0, -1, 0);
    shg_scope_end(ctx, SHG_NONE);
    assert_false(shg_is_live(passed) || shg_is_live(result));
    assert_values(kept, 0, 1, 4);
    shg_release(kept);
    assert_int_equal(shg_count(ctx, SHG_BYTES_LIVE), 0);
    shg_scope_end(ctx, SHG_NONE);
    assert_fails(ctx, "no scope is open");
}

static void printing_shows_placement_and_ends(void **state) {
    shg_ctx *ctx = *state;
    char *text = NULL;
    size_t size = 0;
    FILE *stream = open_memstream(&text, &size);
    shg_print(shg_arange(ctx, SHG_I64, 1000, split_as(ctx, 0, SHG_DIMS(1, 999))), stream);
    shg_print(tensor_of(ctx, SHG_DIMS(2, 2), NULL, VALUES(1, 2.5, 3, 4)), stream);
    shg_print(shg_zeros(ctx, SHG_F32, SHG_DIMS(INT64_C(1) << 40, 0), NULL), stream);
    fclose(stream);
    assert_in_range(size, 0, 400);
    if (shg_rank(ctx) > 0) assert_int_equal(size, 0);
    if (shg_rank(ctx) == 0) {
        assert_non_null(
            strstr(text, shg_ranks(ctx) > 1 ? "int64 (1000) [axis 0 as 1|999" : "int64 (1000)\n"));
        assert_non_null(
            strstr(text, "[0, 1, 2, ..., 997, 998, 999]\nfloat64 (2, 2)\n[[1, 2.5],\n [3, 4]]\n"));
    }
    free(text);
}

static void a_cartesian_communicator_sets_the_mesh(void **state) {
    int dims[2] = {0, 0}, coords[2], rank = 0;
    MPI_Comm grid = MPI_COMM_NULL;
    MPI_Dims_create(shg_ranks(*state), 2, dims);
    MPI_Cart_create(MPI_COMM_WORLD, 2, dims, (int[]){1, 0}, 1, &grid);
    MPI_Comm_rank(grid, &rank);
    MPI_Cart_coords(grid, rank, 2, coords);
    shg_ctx *ctx = shg_open_fortran(MPI_Comm_c2f(grid), SHG_OPTS(shg_ctx_opts, .threads = 1));
    MPI_Comm_free(&grid);
    for (int a = 0; a < 2; a++) {
        assert_int_equal(shg_mesh(ctx).at[a], dims[a]);
        assert_int_equal(shg_mesh_coords(ctx).at[a], coords[a]);
    }
    assert_values(
        shg_sum(shg_full(ctx, SHG_F32, SHG_DIMS(3, 5), shg_split(ctx, SHG_DIMS(0, 1)), 1)), 15);
    shg_close(ctx);
}

static void a_block_comes_back_between_its_ghosts(void **state) {
    shg_ctx *ctx = *state;
    int rank = shg_rank(ctx), ranks = shg_ranks(ctx), first = rank * (rank - 1) / 2;
    float cells[2 * 8] = {0};
    assert_true(ranks <= 8);
    const shg_layout *rows = shg_split(ctx, SHG_DIMS(0));
    shg_block block = {cells, SHG_F32, 1, .shape = {rank}, .strides = {2}};
    shg_tensor x = shg_add_scalar(shg_arange(ctx, SHG_I64, ranks * (ranks - 1) / 2, rows), 1);
    assert_int_equal(shg_to_block(x, rows, &block), SHG_OK);
    for (int i = 0; i < 2 * 8; i++)
        assert_int_equal((int)cells[i], i % 2 || i / 2 >= rank ? 0 : first + i / 2 + 1);
    assert_int_equal(shg_to_block(shg_sum(x), rows, &block), SHG_ERR_ARGUMENT);
    assert_fails(ctx, "the blocks make up");
    shg_to_block(x, rows, rank == ranks - 1 ? NULL : &block);
    assert_fails(ctx, "a block is null");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CTX_TEST(a_block_comes_back_between_its_ghosts),
        CTX_TEST(custom_shard_sizes_are_kept),
        CTX_TEST(blocks_set_the_global_shape),
        cmocka_unit_test(wrapped_memory_is_used_in_place),
        CTX_TEST(writing_to_one_tensor_changes_no_other),
        MESH_TEST(random_bits_ignore_the_split),
        CTX_TEST(types_are_promoted_by_the_stated_rule),
        MESH_TEST(eight_axes_and_empty_tensors_work),
        CTX_TEST(scopes_free_all_but_what_leaves),
        CTX_TEST(printing_shows_placement_and_ends),
        CTX_TEST(a_cartesian_communicator_sets_the_mesh),
    };
    return RUN_MPI_TESTS(tests);
}
