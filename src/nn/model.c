/* Making, loading and saving a model. */
#include "nn/model.h"

#include <inttypes.h>
#include <stdlib.h>

/* name, function, width, layers, modes, hidden, the most layers */
const shg_network_traits shg_networks[] = {
    [SHG_NETWORK_FNO] = {"fno", NULL, 32, 4, 12, 128, 4096, .fourier = true},
    [SHG_NETWORK_FFNO] = {"ffno", shg_net_ffno, 32, 4, 12, 128, 4096, .fourier = true},
    [SHG_NETWORK_SFNO] = {"sfno", shg_net_sfno, 32, 4, 32, 0, 4096, false},
    [SHG_NETWORK_UNET] = {"unet", shg_net_unet, 16, 3, 0, 0, 16, false},
    [SHG_NETWORK_CONVNEXT] = {"convnext", shg_net_convnext, 24, 2, 0, 0, 16, false},
    [SHG_NETWORK_TRANSOLVER] = {"transolver", shg_net_transolver, 32, 4, 16, 0, 4096, false},
};

static int64_t network_inputs(const shg_model_opts *opts) {
    int64_t coordinates = opts->network == SHG_NETWORK_SFNO ? 3 : opts->dims;
    return shg_model_frame_channels(opts) + opts->static_channels +
           (opts->no_coords ? 0 : coordinates);
}

static shg_tensor run_network(const shg_model *model, shg_tensor x, bool building) {
    shg_net net = {model->ctx, model->params, &model->opts, building, ""};
    shg_scope_begin(model->ctx);
    return shg_scope_end(model->ctx, shg_networks[model->opts.network].apply(net, x));
}

static void add_network(shg_model *model) {
    const shg_model_opts *opts = &model->opts;
    shg_ctx *ctx = model->ctx;
    if (opts->network == SHG_NETWORK_FNO) {
        model->fno = shg_fno_new(
            model->params,
            SHG_OPTS(shg_fno_opts, .modes = opts->modes, .in_channels = network_inputs(opts),
                     .out_channels = opts->out_channels, .width = opts->width,
                     .layers = opts->layers, .hidden = opts->hidden, .padding = opts->padding,
                     .dtype = opts->dtype, .block = opts->block, .lift_hidden = opts->lift_hidden,
                     .mlp_hidden = opts->mlp_hidden, .neuraloperator = opts->neuraloperator));
        return;
    }
    shg_dims tiny = {2 + opts->dims, {1, network_inputs(opts), 3, 3, 3}};
    shg_scope_begin(ctx);
    shg_no_grad_begin(ctx);
    run_network(model, shg_zeros(ctx, opts->dtype, tiny, NULL), true);
    shg_no_grad_end(ctx);
    shg_scope_end(ctx, SHG_NONE);
}

static void destroy(shg_owned *owned) {
    shg_model_free((shg_model *)owned);
}

static shg_model *make(shg_ctx *ctx, const char *op, shg_model_opts opts) {
    if (!shg_model_complete_opts(ctx, op, &opts)) return NULL;
    shg_note_name(&ctx->world, op);
    shg_note_bytes(&ctx->world, &opts, sizeof opts);
    shg_params *params = shg_params_new(ctx);
    shg_model *model = params ? shg_host_alloc(&ctx->world, sizeof *model) : NULL;
    if (!model) {
        shg_params_free(params);
        return NULL;
    }
    *model = (shg_model){.owned.destroy = destroy, .ctx = ctx, .opts = opts, .params = params};
    params->refs++;
    add_network(model);
    shg_model_add_scales(model);
    shg_model_store_opts(params, &opts);
    model->adam = shg_adam(params, NULL);
    shg_own(ctx, &model->owned); /* last, so that shg_close() frees it before its parts */
    return model;
}

/* The model on every rank, or on none. */
static shg_model *agreed(shg_ctx *ctx, shg_model *model) {
    if (ctx && shg_check(ctx) == SHG_OK) return model;
    shg_model_free(model);
    return NULL;
}

shg_model *shg_model_new(shg_ctx *ctx, const shg_model_opts *given) {
    shg_model_opts opts;
    bool read = !shg_failed(ctx) && shg_read_opts(ctx, "model_new", given, &opts, sizeof opts);
    return agreed(ctx, read ? make(ctx, "model_new", opts) : NULL);
}

shg_model *shg_model_load(shg_ctx *ctx, const char *path) {
    shg_model_opts opts;
    bool read = !shg_failed(ctx) && shg_model_read_opts(ctx, path, &opts);
    shg_model *model = read ? make(ctx, "model_load", opts) : NULL;
    if (model) shg_params_load(model->params, path, NULL);
    return agreed(ctx, model);
}

shg_status shg_model_save(const shg_model *model, const char *path) {
    return model ? shg_params_save(model->params, path) : SHG_ERR_USAGE;
}

void shg_model_free(shg_model *model) {
    if (!model) return;
    for (int i = 0; i < SHG_SCALES; i++)
        if (shg_is_live(model->scales[i].moments)) shg_release(model->scales[i].moments);
    shg_optim_free(model->adam);
    shg_fno_free(model->fno);
    if (!model->params->freed) shg_params_free(model->params);
    shg_params_unref(model->params);
    shg_disown(model->ctx, &model->owned);
    free(model);
}

const shg_model_opts *shg_model_options(const shg_model *model) {
    return model ? &model->opts : NULL;
}

shg_params *shg_model_params(const shg_model *model) {
    return model ? model->params : NULL;
}

const shg_layout *shg_model_layout(const shg_model *model, const shg_layout *layout,
                                   shg_dims shape) {
    return model && model->fno ? shg_fno_layout(model->fno, layout, shape) : layout;
}

/* The shape of a real field of the model's context and number of axes; or else it fails. */
static bool check_field(const shg_model *model, const char *op, const char *name, shg_tensor x,
                        shg_dims *shape) {
    if (!model) {
        if (x.ctx) shg_fail(x.ctx, SHG_ERR_USAGE, "%s: the model is null", op);
        return false;
    }
    shg_ctx *ctx = model->ctx;
    if (!shg_params_usable(model->params, op) || !shg_operand(ctx, op, name, x)) return false;
    *shape = shg_shape(x);
    if (!shg_is_real(shg_dtype_of(x)) || shape->count != model->opts.dims + 2)
        shg_fail(ctx, SHG_ERR_ARGUMENT,
                 "%s: %s is %s %s, but this model takes real (batch, channels, grid...) on a "
                 "%" PRId64 "-D grid",
                 op, name, shg_dtype_name(shg_dtype_of(x)),
                 shg_shape_text((int)shape->count, shape->at).chars, model->opts.dims);
    return !shg_failed(ctx);
}

bool shg_model_check(const shg_model *model, const char *op, shg_tensor x, const shg_tensor *y) {
    shg_dims in, out;
    if (!check_field(model, op, "x", x, &in)) return false;
    const shg_model_opts *opts = &model->opts;
    shg_text x_shape = shg_shape_text((int)in.count, in.at);
    int64_t channels = shg_model_frame_channels(opts) + opts->static_channels;
    if (in.at[1] != channels)
        shg_fail(model->ctx, SHG_ERR_ARGUMENT,
                 "%s: x is %s, but this model takes %" PRId64 " channel%s: %" PRId64
                 " frame%s of %" PRId64 ", and %" PRId64 " static",
                 op, x_shape.chars, channels, channels == 1 ? "" : "s", shg_model_frames(opts),
                 opts->frames > 1 ? "s" : "", opts->in_channels, opts->static_channels);
    if (!y || !check_field(model, op, "y", *y, &out)) return !shg_failed(model->ctx);
    bool fits = out.at[1] > 0 && out.at[1] % opts->out_channels == 0;
    for (int d = 0; d < in.count; d++) fits = fits && (d == 1 || in.at[d] == out.at[d]);
    if (!fits)
        shg_fail(model->ctx, SHG_ERR_ARGUMENT,
                 "%s: y is %s, but needs the batch and grid of x, %s, and frames of %" PRId64
                 " channel%s",
                 op, shg_shape_text((int)out.count, out.at).chars, x_shape.chars,
                 opts->out_channels, opts->out_channels == 1 ? "" : "s");
    return fits;
}

shg_tensor shg_model_apply(const shg_model *model, shg_tensor x) {
    shg_dims shape;
    if (!check_field(model, "model_apply", "x", x, &shape))
        return shg_poison(model ? model->ctx : x.ctx);
    if (shape.at[1] != network_inputs(&model->opts))
        return shg_fail(model->ctx, SHG_ERR_ARGUMENT,
                        "model_apply: x is %s, but the network takes %" PRId64
                        " channels, with any coordinates",
                        shg_shape_text((int)shape.count, shape.at).chars,
                        network_inputs(&model->opts));
    return model->fno ? shg_fno_apply(model->fno, x) : run_network(model, x, false);
}
