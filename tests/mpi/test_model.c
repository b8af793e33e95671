/* shg_model: every network on every split, the data's own units, gaps, files and a solver's arrays.
 */
#include <math.h>
#include <stdlib.h>

#include "support/harness.h"
#include "support/scratch.h"

enum { FRAMES = 3, CHANNELS = 2, STEPS = 10 };

static const shg_network networks[] = {SHG_NETWORK_FNO,      SHG_NETWORK_FFNO,
                                       SHG_NETWORK_SFNO,     SHG_NETWORK_UNET,
                                       SHG_NETWORK_CONVNEXT, SHG_NETWORK_TRANSOLVER};

static shg_model_opts small(shg_network network, int64_t dims) {
    bool modes = network != SHG_NETWORK_UNET && network != SHG_NETWORK_CONVNEXT;
    return (shg_model_opts){.size = sizeof(shg_model_opts),
                            .network = network,
                            .dims = dims,
                            .in_channels = CHANNELS,
                            .width = dims == 3 ? 2 : 4,
                            .layers = dims == 3 ? 1 : 2,
                            .hidden = network <= SHG_NETWORK_FFNO ? 4 : 0,
                            .modes = modes ? SHG_DIMS(2) : SHG_NO_DIMS,
                            .dtype = SHG_F64};
}

static shg_tensor field(shg_ctx *ctx, shg_dims shape, uint64_t key) {
    shg_dims placements = {shg_mesh(ctx).count, {2, shape.count - 1}};
    return shg_normal(ctx, SHG_F64, shape, shg_split(ctx, placements), key);
}

static shg_tensor channels(shg_tensor x, int64_t first, int64_t count) {
    return shg_slice(x, 1, first, first + count, 1);
}

static shg_tensor named(const shg_model *model, const char *name) {
    return shg_params_get(shg_model_params(model), name);
}

/* A copy that has been through a file. */
static shg_model *reloaded(shg_ctx *ctx, const shg_model *model) {
    shg_text path = scratch_path("model.safetensors");
    shg_model_save(model, path.chars);
    shg_model *copy = shg_model_load(ctx, path.chars);
    assert_ok(ctx);
    assert_memory_equal(shg_model_options(copy), shg_model_options(model), sizeof(shg_model_opts));
    return copy;
}

static void check_network(shg_ctx *ctx, shg_network network, shg_dims shape) {
    shg_model_opts opts = small(network, shape.count - 2);
    shg_model *model = shg_model_new(ctx, &opts), *twin = reloaded(ctx, model);
    shg_step_begin(ctx);
    shg_tensor x = field(ctx, shape, 1), y = field(ctx, shape, 2);
    shg_tensor whole = shg_redistribute(x, NULL);
    shg_tensor before = shg_model_train(model, x, y, NULL);
    assert_close(shg_model_train(twin, whole, shg_redistribute(y, NULL), NULL), before, 1e-11);
    shg_tensor got = shg_model_predict(model, x, 1);
    assert_ptr_equal(shg_layout_of(got), shg_layout_of(x));
    assert_close(got, shg_model_predict(twin, whole, 1), 1e-7);
    assert_true(shg_item(shg_model_train(model, x, y, NULL)) < shg_item(before));
    assert_int_equal(shg_step_end(ctx), SHG_OK);
    shg_model_free(twin);
    shg_model_free(model);
}

static void every_network_trains_alike_on_any_grid_and_split(void **state) {
    const shg_dims shapes[] = {SHG_DIMS(2, CHANNELS, 11), SHG_DIMS(2, CHANNELS, 7, 5),
                               SHG_DIMS(1, CHANNELS, 3, 2, 5)};
    for (int n = 0; n < SHG_LENGTH(networks); n++)
        for (int s = 0; s < SHG_LENGTH(shapes); s++)
            if (networks[n] != SHG_NETWORK_SFNO || s == 1)
                check_network(*state, networks[n], shapes[s]);
}

static void periodic_networks_have_no_edges(void **state) {
    for (shg_network network = SHG_NETWORK_UNET; network <= SHG_NETWORK_CONVNEXT; network++) {
        shg_model_opts opts = small(network, 2);
        opts.periodic = opts.no_coords = true;
        shg_model *model = shg_model_new(*state, &opts);
        shg_tensor x = field(*state, SHG_DIMS(1, CHANNELS, 8, 12), 1);
        shg_dims shifts = SHG_DIMS(4, 8), axes = SHG_DIMS(2, 3);
        assert_close(shg_model_predict(model, shg_roll(x, shifts, axes), 1),
                     shg_roll(shg_model_predict(model, x, 1), shifts, axes), 1e-11);
    }
}

/* Weights of ordinary size, so that late frames still depend on early ones. */
static shg_model *lively_stepper(shg_ctx *ctx, bool change) {
    shg_model_opts opts = small(SHG_NETWORK_FNO, 2);
    opts.frames = FRAMES;
    opts.static_channels = 1;
    opts.padding = 0.25;
    opts.predict_change = change;
    shg_model *model = shg_model_new(ctx, &opts);
    shg_params *params = shg_model_params(model);
    for (int i = 0; i < shg_params_count(params); i++) {
        shg_tensor p = named(model, shg_params_name(params, i));
        shg_tensor noise = shg_normal(ctx, shg_dtype_of(p), shg_shape(p), NULL, shg_next_key(ctx));
        shg_copy(p, shg_add(p, shg_mul_scalar(noise, 0.3)));
    }
    return model;
}

static shg_tensor rollout(const shg_tensor *inputs, void *model) {
    return shg_model_predict(model, inputs[0], STEPS);
}

static void ten_steps_pass_the_gradient_checker(void **state) {
    shg_model *model = lively_stepper(*state, true);
    shg_params *params = shg_model_params(model);
    shg_tensor inputs[32] = {field(*state, SHG_DIMS(2, FRAMES * CHANNELS + 1, 7, 5), 1)};
    int count = 1, buffers = 6;
    for (int i = 0; i < shg_params_count(params) - buffers; i++)
        inputs[count++] = named(model, shg_params_name(params, i));
    shg_gradcheck(rollout, inputs, count, model, SHG_OPTS(shg_gradcheck_opts, .quick = 1));
    assert_ok(*state);
}

/* `x` with NaN in the first two columns. */
static shg_tensor with_land(shg_tensor x) {
    shg_tensor column = shg_arange(x.ctx, SHG_F64, shg_size(x, -1), NULL);
    return shg_where(shg_less(column, shg_scalar_like(x, 2)), shg_scalar_like(x, NAN), x);
}

static shg_tensor sea(shg_tensor x) {
    return shg_slice(x, -1, 2, shg_size(x, -1), 1);
}

static void each_frame_follows_from_those_before_and_land_stays_land(void **state) {
    for (int change = 0; change < 2; change++) {
        shg_model *model = lively_stepper(*state, change);
        shg_tensor x = with_land(field(*state, SHG_DIMS(2, FRAMES * CHANNELS + 1, 7, 5), 1));
        shg_tensor all = channels(x, 0, FRAMES * CHANNELS),
                   forcing = channels(x, FRAMES * CHANNELS, 1);
        for (int step = 0; step < STEPS; step++) {
            shg_tensor parts[] = {channels(all, step * CHANNELS, FRAMES * CHANNELS), forcing};
            shg_tensor next = shg_model_predict(model, shg_cat(parts, 2, 1), 1);
            all = shg_cat((shg_tensor[]){all, next}, 2, 1);
        }
        shg_tensor got = shg_model_predict(model, x, STEPS);
        assert_close(sea(got), sea(channels(all, FRAMES * CHANNELS, STEPS * CHANNELS)), 1e-12);
        assert_values(shg_cast(shg_sum(shg_isfinite(got)), SHG_F64), 2 * STEPS * CHANNELS * 7 * 3);
    }
}

static void statistics_merge_batches_and_skip_gaps(void **state) {
    shg_ctx *ctx = *state;
    shg_model *model =
        shg_model_new(ctx, SHG_OPTS(shg_model_opts, .dims = 1, .in_channels = 2, .frames = 1,
                                    .predict_change = true, .width = 2, .dtype = SHG_F64));
    const shg_layout *split = shg_split(ctx, SHG_DIMS(2));
    shg_tensor y =
        tensor_of(ctx, SHG_DIMS(2, 2, 3), split,
                  VALUES(1, NAN, 1, 1e9, 1e9, 1e9, 3, NAN, 3, 1e9 + 4, 1e9 + 4, 1e9 + 4));
    shg_tensor x = shg_sub(y, tensor_of(ctx, SHG_DIMS(2, 2, 1), NULL, VALUES(1, 0, 2, 0)));
    for (int i = 0; i < 2; i++)
        shg_model_measure(model, shg_slice(x, 0, i, i + 1, 1), shg_slice(y, 0, i, i + 1, 1));
    assert_values(named(model, "input.mean"), 2, 1e9 + 2);
    assert_values(named(model, "input.deviation"), 1, 2);
    assert_values(named(model, "output.mean"), 1.5, 0);
    assert_values(named(model, "output.deviation"), 0.5, 2e-4);

    shg_model *loaded = reloaded(ctx, model);
    shg_model_train(loaded, y, y, NULL);
    assert_values(named(loaded, "output.mean"), 1.5, 0);
}

static void the_loss_ignores_units_and_gaps(void **state) {
    shg_ctx *ctx = *state;
    shg_model_opts opts = small(SHG_NETWORK_UNET, 2);
    opts.dtype = SHG_F32;
    shg_model *model = shg_model_new(ctx, &opts), *twin = reloaded(ctx, model);
    shg_dims shape = SHG_DIMS(2, CHANNELS, 6, 7);
    shg_tensor x = with_land(field(ctx, shape, 1)), y = field(ctx, shape, 2);
    shg_tensor unit = tensor_of(ctx, SHG_DIMS(2, 1, 1), NULL, VALUES(1e-6, 1e3));
    shg_tensor big_x = shg_mul(shg_add_scalar(x, 100), unit);
    shg_tensor big_y = shg_mul(shg_add_scalar(with_land(y), 100), unit);
    shg_model_measure(model, x, with_land(y));
    for (int step = 0; step < 3; step++)
        assert_close(shg_model_train(twin, big_x, big_y, NULL), shg_model_train(model, x, y, NULL),
                     1e-4);

    for (opts.loss = SHG_LOSS_L2; opts.loss <= SHG_LOSS_MSE; opts.loss += 2) {
        opts.normalize = SHG_NORMALIZE_NONE;
        model = shg_model_new(ctx, &opts);
        shg_tensor want = (opts.loss == SHG_LOSS_L2 ? shg_relative_l2 : shg_mse)(
            sea(shg_model_predict(model, x, 1)), sea(y));
        assert_close(shg_model_train(model, x, y, NULL), want, 1e-6);
    }
}

/* Rank r holds r + 2 rows, except that rank 1 holds none. */
static void a_solver_uses_its_own_ghosted_blocks(void **state) {
    enum { COLUMNS = 5, PITCH = COLUMNS + 2, MAX_ROWS = 16, PLANE = MAX_ROWS * PITCH, GHOST = -77 };
    shg_ctx *ctx = *state;
    int rank = shg_rank(ctx), rows = rank == 1 ? 0 : rank + 2;
    float u[CHANNELS * PLANE], v[CHANNELS * PLANE];
    for (int i = 0; i < CHANNELS * PLANE; i++) u[i] = sinf((float)(i * (rank + 1))), v[i] = GHOST;
    shg_block x = {u + PITCH + 1,        SHG_F32, 4, {1, CHANNELS, rows, COLUMNS},
                   {0, PLANE, PITCH, 1}, {0}};
    shg_block y = x;
    y.data = v + PITCH + 1;
    const shg_layout *slabs = shg_split(ctx, SHG_DIMS(2));
    shg_dims local = SHG_DIMS(1, CHANNELS, rows, COLUMNS);
    shg_model_opts opts = small(SHG_NETWORK_CONVNEXT, 2);
    shg_model *model = shg_model_new(ctx, &opts), *twin = reloaded(ctx, model);

    double loss = 0;
    shg_tensor input = shg_from_block(ctx, SHG_F32, local, slabs, x.data, x.strides);
    assert_int_equal(shg_model_train_block(model, slabs, &x, &x, NULL, &loss), SHG_OK);
    assert_close(shg_model_train(twin, input, input, NULL),
                 shg_full(ctx, SHG_F64, SHG_NO_DIMS, NULL, loss), 1e-12);
    assert_int_equal(shg_model_predict_block(model, slabs, &x, &y), SHG_OK);
    assert_close(shg_from_block(ctx, SHG_F32, local, slabs, y.data, y.strides),
                 shg_model_predict(twin, shg_redistribute(input, NULL), 1), 1e-6);
    int written = 0;
    for (int i = 0; i < CHANNELS * PLANE; i++) written += v[i] != GHOST;
    assert_int_equal(written, CHANNELS * rows * COLUMNS);

    y.shape[3]--;
    assert_int_equal(shg_model_predict_block(model, slabs, &x, &y), SHG_ERR_ARGUMENT);
    assert_fails(ctx, "needs the batch and grid of x");
}

static void the_first_release_s_file_predicts_as_it_did(void **state) {
    shg_model *model = shg_model_load(*state, SHG_STORED_FILES "/fno-v1.safetensors");
    const shg_layout *split = shg_split(*state, SHG_DIMS(1));
    shg_tensor x = shg_load(*state, SHG_STORED_FILES "/fno-v1_x.npy", SHG_F64, split);
    shg_tensor want = shg_load(*state, SHG_STORED_FILES "/fno-v1_prediction.npy", SHG_F64, split);
    shg_tensor got = shg_squeeze(shg_model_predict(model, shg_unsqueeze(x, 1), 1), 1);
    assert_true(shg_item(shg_relative_l2(got, want)) < 1e-5);
}

static void mistakes_are_named(void **state) {
    shg_ctx *ctx = *state;
    assert_null(
        shg_model_new(ctx, SHG_OPTS(shg_model_opts, .network = SHG_NETWORK_SFNO, .dims = 3)));
    assert_fails(ctx, "sfno takes 2 grid axes");
    assert_null(shg_model_new(
        ctx, SHG_OPTS(shg_model_opts, .network = SHG_NETWORK_UNET, .modes = SHG_DIMS(4))));
    assert_fails(ctx, "unet has no modes");
    assert_null(shg_model_new(ctx, SHG_OPTS(shg_model_opts, .width = -1)));
    assert_fails(ctx, "width is out of range");
    assert_null(shg_model_load(ctx, SHG_STORED_FILES "/checkpoint-v1.safetensors"));
    assert_fails(ctx, "is not a model");

    shg_model *model = shg_model_new(ctx, SHG_OPTS(shg_model_opts, .out_channels = 2, .width = 2));
    shg_tensor one = field(ctx, SHG_DIMS(1, 1, 4, 4), 1), two = field(ctx, SHG_DIMS(1, 2, 4, 4), 1);
    shg_model_predict(model, two, 1);
    assert_fails(ctx, "takes 1 channel");
    shg_model_predict(model, one, 2);
    assert_fails(ctx, "feed the model its own output");
    shg_model_train(model, one, one, NULL);
    assert_fails(ctx, "frames of 2 channels");
    shg_model_train(model, one, two, shg_sgd(shg_params_new(ctx), NULL));
    assert_fails(ctx, "the optimiser is not one of");
    shg_model_predict(NULL, one, 1);
    assert_fails(ctx, "the model is null");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        MESH_TEST(every_network_trains_alike_on_any_grid_and_split),
        MESH_TEST(periodic_networks_have_no_edges),
        CTX_TEST(ten_steps_pass_the_gradient_checker),
        MESH_TEST(each_frame_follows_from_those_before_and_land_stays_land),
        CTX_TEST(statistics_merge_batches_and_skip_gaps),
        MESH_TEST(the_loss_ignores_units_and_gaps),
        CTX_TEST(a_solver_uses_its_own_ghosted_blocks),
        CTX_TEST(the_first_release_s_file_predicts_as_it_did),
        CTX_TEST(mistakes_are_named),
    };
    return RUN_MPI_TESTS(tests);
}
