#include <math.h>

#include "support/scratch.h"
#include "support/toy.h"

static shg_tensor drawn(MPI_Comm comm, shg_dims split, shg_init init, shg_ctx *into) {
    float values[7 * 25 * 2];
    shg_ctx *ctx = open_test_context(comm, SHG_OPTS(shg_ctx_opts, .seed = 3));
    shg_tensor w = shg_param(
        shg_params_new(ctx), "w", SHG_DIMS(7, 25),
        SHG_OPTS(shg_param_opts, .dtype = SHG_C64, .init = init, .layout = shg_split(ctx, split)));
    shg_to_global(w, values, sizeof values);
    assert_ok(ctx);
    shg_close(ctx);
    return shg_from_global(into, SHG_F32, SHG_DIMS(7 * 25, 2), NULL, values);
}

static void random_values_have_their_scale_on_every_mesh(void **state) {
    for (shg_init init = SHG_INIT_UNIFORM; init <= SHG_INIT_NORMAL; init++) {
        shg_tensor alone = drawn(MPI_COMM_SELF, SHG_NO_DIMS, init, *state);
        for (int dim = 0; dim < 2; dim++)
            assert_close(drawn(MPI_COMM_WORLD, SHG_DIMS(dim), init, *state), alone, 0);
        double deviation = sqrt(shg_item(shg_mean(shg_square(alone))));
        assert_true(fabs(deviation / (init == SHG_INIT_NORMAL ? .2 : .2 / sqrt(3)) - 1) < .15);
        assert_true(shg_item(shg_max(shg_abs(shg_mean_over(alone, SHG_DIMS(0), false)))) < .05);
        if (init == SHG_INIT_UNIFORM) assert_true(shg_item(shg_max(shg_abs(alone))) <= .2 + 1e-7);
    }
}

static void parameters_are_copies_that_outlive_their_scope(void **state) {
    shg_ctx *ctx = *state;
    shg_params *params = shg_params_new(ctx);
    int64_t live = shg_count(ctx, SHG_BYTES_LIVE);
    shg_scope_begin(ctx);
    shg_tensor x =
        tensor_of(ctx, SHG_DIMS(3, 2), shg_split(ctx, SHG_DIMS(0)), VALUES(1, 2, 3, 4, 5, 6));
    shg_tensor sums = shg_param_from(params, "sums", shg_sum_over(x, SHG_DIMS(0), false));
    shg_param_from(params, "turned", shg_transpose(x, 0, 1));
    shg_copy(x, shg_full_like(x, 0));
    shg_scope_end(ctx, SHG_NONE);
    assert_values(sums, 9, 12);
    assert_values(shg_params_get(params, "turned"), 1, 3, 5, 2, 4, 6);
    assert_int_equal(shg_params_count(params), 2);
    assert_string_equal(shg_params_name(params, 1), "turned");
    assert_null(shg_params_name(params, 2));
    shg_params_free(params);
    assert_false(shg_is_live(sums));
    assert_int_equal(shg_count(ctx, SHG_BYTES_LIVE), live);
}

static void refuses_bad_names_and_types(void **state) {
    shg_ctx *ctx = *state;
    shg_params *params = toy_params(ctx, SHG_F32);
    shg_param(params, "w", SHG_DIMS(2), NULL);
    assert_fails(ctx, "already has \"w\"");
    shg_param(params, "shardgrad.version", SHG_DIMS(2), NULL);
    assert_fails(ctx, "kept for the library");
    shg_param(params, NULL, SHG_DIMS(2), NULL);
    assert_fails(ctx, "the name is empty");
    shg_param_from(params, "i", shg_arange(ctx, SHG_I64, 2, NULL));
    assert_fails(ctx, "has no gradient");
    shg_params_get(params, "v");
    assert_fails(ctx, "the set has w, z");
    shg_params_freeze(params, "x*", true);
    assert_fails(ctx, "no parameter matches");
    assert_int_equal(shg_params_count(params), 2);
}

static void saves_and_loads_by_name(void **state) {
    shg_ctx *ctx = *state;
    shg_text path = scratch_path("model.safetensors");
    shg_params *params = toy_params(ctx, SHG_F64), *other = shg_params_new(ctx);
    shg_buffer_from(params, "seen \"so far\"", shg_arange(ctx, SHG_I64, 2, NULL));
    shg_params_set_note(params, "title", "first");
    shg_params_set_note(params, "title", "caf\xc3\xa9\n");
    shg_params_save(params, path.chars);
    shg_file *file = shg_file_open(ctx, path.chars);
    assert_ok(ctx);
    assert_string_equal(shg_file_metadata(file, "title"), "caf\xc3\xa9\n");

    shg_tensor z = shg_param(other, "z", SHG_DIMS(2), SHG_OPTS(shg_param_opts, .dtype = SHG_C64));
    shg_tensor seen =
        shg_buffer_from(other, "seen \"so far\"", shg_zeros(ctx, SHG_I64, SHG_DIMS(2), NULL));
    shg_tensor extra =
        shg_param(other, "extra", SHG_DIMS(1), SHG_OPTS(shg_param_opts, .init = SHG_INIT_ONES));
    shg_params_load(other, path.chars, NULL);
    assert_fails(ctx, "extra");
    assert_values(seen, 0, 0);
    const shg_params_load_opts *lenient = SHG_OPTS(shg_params_load_opts, .allow_missing = 1);
    shg_params_load(other, path.chars, lenient);
    assert_values(z, 1, 1, -.5, 2);
    assert_values(seen, 0, 1);
    assert_values(extra, 1);
    shg_param(other, "w", SHG_DIMS(4), NULL);
    shg_params_load(other, path.chars, lenient);
    assert_fails(ctx, "\"w\" has shape (5");

    shg_params *real = shg_params_new(ctx);
    shg_param(real, "z", SHG_DIMS(2), NULL);
    shg_params_load(real, path.chars, NULL);
    assert_fails(ctx, "is complex");
    shg_save_many(ctx, path.chars, NULL, 0, &(shg_metadata){"shardgrad.version", "2"}, 1);
    shg_params_load(params, path.chars, NULL);
    assert_fails(ctx, "format version 2");
}

static void a_shared_leaf_is_trained_and_its_pinned_block_stays(void **state) {
    shg_ctx *ctx = *state;
    shg_params *params = shg_params_new(ctx);
    shg_tensor w = tensor_of(ctx, SHG_DIMS(2, 2), shg_split(ctx, SHG_DIMS(0)), VALUES(2, 4, 6, 8));
    w = shg_require_grad(shg_transpose(w, 0, 1));
    shg_param_share(params, "w", w);
    shg_tensor pinned = shg_pin(w);
    shg_block before, after;
    shg_block_of(pinned, &before);
    shg_backward(shg_sum(shg_square(w)));
    shg_optim_step(shg_sgd(params, SHG_OPTS(shg_optim_opts, .rate = .25)));
    assert_values(w, 1, 3, 2, 4);
    assert_values(pinned, 2, 6, 4, 8);
    shg_block_of(pinned, &after);
    assert_ptr_equal(after.data, before.data);
    shg_param_share(params, "result", shg_neg(w));
    assert_fails(ctx, "not a leaf");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CTX_TEST(random_values_have_their_scale_on_every_mesh),
        CTX_TEST(parameters_are_copies_that_outlive_their_scope),
        CTX_TEST(refuses_bad_names_and_types),
        CTX_TEST(a_shared_leaf_is_trained_and_its_pinned_block_stays),
        MESH_TEST(saves_and_loads_by_name),
    };
    return RUN_MPI_TESTS(tests);
}
