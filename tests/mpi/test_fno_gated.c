/* The gated FNO's gradients and options. neuraloperator.sh checks its values against PyTorch's. */
#include "base/text.h"
#include "support/harness.h"

static shg_fno *small_model(shg_params *params) {
    return shg_fno_new(params, SHG_OPTS(shg_fno_opts, .modes = SHG_DIMS(2, 2), .width = 3,
                                        .layers = 2, .hidden = 4, .padding = 0.25, .dtype = SHG_F64,
                                        .block = SHG_FNO_GATED));
}

static void gradients_match_differences(void **state) {
    shg_ctx *ctx = *state;
    shg_params *params = shg_params_new(ctx);
    shg_fno *net = small_model(params);
    shg_tensor x =
        shg_normal(ctx, SHG_F64, SHG_DIMS(2, 1, 5, 6), shg_split(ctx, SHG_DIMS(2, 3)), 1);
    shg_tensor y = shg_fno_apply(net, x);
    shg_dims got = shg_placements(y), want = shg_placements(x);
    assert_memory_equal(&got, &want, sizeof got);
    shg_backward(shg_mse(y, x));

    static const char *const names[] = {"lift_hidden.w", "gate0", "mlp_hidden0.w", "mlp_out1.b"};
    for (size_t i = 0; i < sizeof names / sizeof *names; i++) {
        shg_tensor weight = shg_params_get(params, names[i]);
        shg_tensor step =
            shg_mul_scalar(shg_normal(ctx, SHG_F64, shg_shape(weight), NULL, i), 1e-5);
        shg_no_grad_begin(ctx);
        shg_tensor slope = shg_sum(shg_mul(shg_grad_of(weight), step));
        shg_copy(weight, shg_add(weight, step));
        shg_tensor above = shg_mse(shg_fno_apply(net, x), x);
        shg_copy(weight, shg_sub(weight, shg_mul_scalar(step, 2)));
        shg_tensor below = shg_mse(shg_fno_apply(net, x), x);
        shg_copy(weight, shg_add(weight, step));
        assert_close(shg_div(shg_sub(above, below), slope), shg_scalar_like(slope, 2), 1e-5);
        shg_no_grad_end(ctx);
    }
}

static shg_text fixture(const char *name, const char *ending) {
    shg_text path = {""};
    shg_text_add(&path, TEST_DATA "/neuraloperator/%s%s", name, ending);
    return path;
}

static double error_of(const shg_model *model, const char *name, shg_ctx *ctx) {
    const shg_layout *split = shg_split(ctx, SHG_DIMS(2, 3));
    shg_tensor x = shg_load(ctx, fixture(name, "_x.npy").chars, SHG_F32, split);
    shg_tensor y = shg_load(ctx, fixture(name, "_y.npy").chars, SHG_F32, split);
    double error = shg_item(shg_relative_l2(shg_model_predict(model, x, 1), y));
    assert_ok(ctx);
    return error;
}

static void only_imported_models_move_their_modes_on_odd_grids(void **state) {
    shg_ctx *ctx = *state;
    static const char *const names[] = {"odd", "odd_coarse", "odd_kept"};
    for (size_t i = 0; i < sizeof names / sizeof *names; i++) {
        shg_text path = fixture(names[i], ".safetensors");
        shg_model *imported = shg_model_load(ctx, path.chars);
        assert_true(error_of(imported, names[i], ctx) < 1e-4);
        shg_model_opts opts = *shg_model_options(imported);
        opts.neuraloperator = 0;
        shg_model *own = shg_model_new(ctx, &opts);
        shg_params_load(shg_model_params(own), path.chars, NULL);
        assert_true(error_of(own, names[i], ctx) > 1e-2);
    }
    /* The first release wrote this export, with no mark. */
    shg_model *unmarked = shg_model_load(ctx, fixture("default", ".safetensors").chars);
    assert_int_equal(shg_model_options(unmarked)->neuraloperator, 1);
}

static void options_of_the_other_kind_are_refused(void **state) {
    shg_params *params = shg_params_new(*state);
    assert_null(shg_fno_new(params, SHG_OPTS(shg_fno_opts, .modes = SHG_DIMS(2), .mlp_hidden = 4)));
    assert_fails(*state, "need SHG_FNO_GATED");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        MESH_TEST(gradients_match_differences),
        MESH_TEST(only_imported_models_move_their_modes_on_odd_grids),
        CTX_TEST(options_of_the_other_kind_are_refused),
    };
    return RUN_MPI_TESTS(tests);
}
