/* The model of shg-fno, stepping in time. */
#include "fno/model.h"
#include "support/harness.h"

enum { FRAMES = 3, CHANNELS = 2, STEPS = 10 };

static const fno_settings settings = {.width = 3,
                                      .layers = 2,
                                      .hidden = 4,
                                      .modes = {1, {2}},
                                      .padding = 0.25,
                                      .normalize = NORMALIZE_CHANNEL,
                                      .dtype = SHG_F64,
                                      .dims = 2,
                                      .frames = FRAMES,
                                      .in_channels = CHANNELS,
                                      .out_channels = CHANNELS};

/* Weights of ordinary size, so that late frames still depend on early ones. */
static fno_model lively_model(shg_ctx *ctx) {
    fno_model model = model_new(ctx, &settings);
    for (int i = 0; i < shg_params_count(model.params); i++) {
        shg_tensor p = shg_params_get(model.params, shg_params_name(model.params, i));
        shg_tensor noise = shg_normal(ctx, shg_dtype_of(p), shg_shape(p), NULL, shg_next_key(ctx));
        shg_copy(p, shg_add(p, shg_mul_scalar(noise, 0.3)));
    }
    return model;
}

static shg_tensor random_frames(const fno_grid *grid) {
    shg_dims shape = field_shape(2, FRAMES * CHANNELS, grid->sizes);
    return shg_normal(grid->model->ctx, SHG_F64, shape, model_layout(grid->model, shape, true), 1);
}

static shg_tensor rollout(const shg_tensor *inputs, void *grid) {
    return model_predict(grid, inputs[0], STEPS);
}

static void ten_steps_pass_the_gradient_checker(void **state) {
    fno_model model = lively_model(*state);
    fno_grid grid = model_on_grid(&model, SHG_DIMS(7, 5));
    shg_tensor inputs[32] = {random_frames(&grid)};
    int count = 1, buffers = 4;
    for (int i = 0; i < shg_params_count(model.params) - buffers; i++)
        inputs[count++] = shg_params_get(model.params, shg_params_name(model.params, i));
    shg_gradcheck(rollout, inputs, count, &grid, SHG_OPTS(shg_gradcheck_opts, .quick = 1));
    assert_ok(*state);
}

static void each_frame_follows_from_those_before(void **state) {
    fno_model model = lively_model(*state);
    fno_grid grid = model_on_grid(&model, SHG_DIMS(7, 5));
    shg_tensor start = random_frames(&grid), all = start;
    for (int step = 0; step < STEPS; step++) {
        shg_tensor next = model_predict(&grid, frames_of(all, CHANNELS, step, FRAMES), 1);
        all = shg_cat((shg_tensor[]){all, next}, 2, 1);
    }
    assert_close(model_predict(&grid, start, STEPS), frames_of(all, CHANNELS, FRAMES, STEPS),
                 1e-12);
}

static int open_grid_mesh(void **state) {
    int ranks = 0;
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    *state = open_test_context(MPI_COMM_WORLD, SHG_OPTS(shg_ctx_opts, .mesh = {1, ranks, 1}));
    return 0;
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(ten_steps_pass_the_gradient_checker, open_grid_mesh,
                                        close_context),
        cmocka_unit_test_setup_teardown(each_frame_follows_from_those_before, open_grid_mesh,
                                        close_context),
    };
    return RUN_MPI_TESTS(tests);
}
