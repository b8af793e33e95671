/* The FNO model. It uses only the public ops of spectral.h. */
#include "nn/fno.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "tensor/value.h"

enum { MAX_AXES = 3, MAX_LAYERS = 4096, MAX_PADDING = 16 };

static bool complete_size(shg_ctx *ctx, const char *name, int64_t *size, int64_t usual,
                          int64_t most) {
    if (*size == 0) *size = usual;
    if (*size < 1 || *size > most)
        shg_fail(ctx, SHG_ERR_ARGUMENT, "fno: .%s is %" PRId64 ", but must be from 1 to %" PRId64,
                 name, *size, most);
    return !shg_failed(ctx);
}

static bool complete_opts(shg_ctx *ctx, shg_fno_opts *opts) {
    if (!opts->prefix) opts->prefix = "";
    if (opts->modes.count < 1 || opts->modes.count > MAX_AXES)
        shg_fail(ctx, SHG_ERR_ARGUMENT,
                 "fno: .modes needs a count for each of 1 to 3 grid axes, as in SHG_DIMS(12, 12)");
    else if (!(opts->padding >= 0 && opts->padding <= MAX_PADDING))
        shg_fail(ctx, SHG_ERR_ARGUMENT,
                 "fno: .padding is %g, but must be a share of the grid, from 0 to %d",
                 opts->padding, MAX_PADDING);
    else if (!shg_is_real(opts->dtype))
        shg_fail(ctx, SHG_ERR_ARGUMENT, "fno: .dtype is %s, but must be float32 or float64",
                 shg_dtype_name(opts->dtype));
    else if ((unsigned)opts->block > SHG_FNO_GATED)
        shg_fail(ctx, SHG_ERR_ARGUMENT, "fno: .block must be SHG_FNO_PAPER or SHG_FNO_GATED");
    else if (opts->block != SHG_FNO_GATED && (opts->lift_hidden || opts->mlp_hidden))
        shg_fail(ctx, SHG_ERR_ARGUMENT, "fno: .lift_hidden and .mlp_hidden need SHG_FNO_GATED");
    else if (opts->block != SHG_FNO_GATED && opts->neuraloperator)
        shg_fail(ctx, SHG_ERR_ARGUMENT, "fno: .neuraloperator needs SHG_FNO_GATED");
    else if (strlen(opts->prefix) > SHG_FNO_NAME_SIZE / 2)
        shg_fail(ctx, SHG_ERR_ARGUMENT, "fno: .prefix is longer than %d bytes",
                 SHG_FNO_NAME_SIZE / 2);
    for (int a = 0; !shg_failed(ctx) && a < opts->modes.count; a++)
        complete_size(ctx, "modes", &opts->modes.at[a], 0, INT32_MAX);
    return complete_size(ctx, "in_channels", &opts->in_channels, 1, INT32_MAX) &&
           complete_size(ctx, "out_channels", &opts->out_channels, 1, INT32_MAX) &&
           complete_size(ctx, "width", &opts->width, 32, INT32_MAX) &&
           complete_size(ctx, "hidden", &opts->hidden, 128, INT32_MAX) &&
           complete_size(ctx, "lift_hidden", &opts->lift_hidden, 2 * opts->width, UINT32_MAX) &&
           complete_size(ctx, "mlp_hidden", &opts->mlp_hidden, (opts->width + 1) / 2, INT32_MAX) &&
           complete_size(ctx, "layers", &opts->layers, 4, MAX_LAYERS);
}

shg_fno_linear shg_fno_add_linear(shg_params *params, const shg_fno_opts *opts, const char *stem,
                                  int64_t outs, int64_t ins) {
    const shg_param_opts *how = SHG_OPTS(shg_param_opts, .fan_in = ins, .dtype = opts->dtype);
    char name[SHG_FNO_NAME_SIZE];
    shg_fno_linear made;
    snprintf(name, sizeof name, "%s%s.w", opts->prefix, stem);
    made.weight = shg_param(params, name, SHG_DIMS(outs, ins), how);
    snprintf(name, sizeof name, "%s%s.b", opts->prefix, stem);
    made.bias = shg_param(params, name, SHG_DIMS(outs), how);
    return made;
}

/* Each mesh axis splits the first mode axis that has enough modes left, or else the longest. */
static const shg_layout *split_modes(shg_ctx *ctx, shg_dims shape) {
    shg_dims mesh = shg_mesh(ctx), placements = {.count = mesh.count};
    for (int a = 0; a < mesh.count; a++) {
        int chosen = 2;
        for (int d = 3; d < shape.count && shape.at[chosen] < mesh.at[a]; d++)
            if (shape.at[d] > shape.at[chosen]) chosen = d;
        placements.at[a] = chosen;
        shape.at[chosen] /= mesh.at[a];
    }
    return shg_split(ctx, placements);
}

static shg_tensor add_spectral(shg_params *params, const shg_fno_opts *opts, int index) {
    shg_ctx *ctx = shg_params_ctx(params);
    shg_dims shape = {opts->modes.count + 2, {opts->width, opts->width}};
    for (int d = 2; d < shape.count; d++)
        shape.at[d] = opts->modes.at[d - 2] * (d == shape.count - 1 ? 1 : 2);
    char name[SHG_FNO_NAME_SIZE];
    snprintf(name, sizeof name, "%sspectral%d", opts->prefix, index);
    shg_scope_begin(ctx);
    shg_tensor draw = shg_uniform(ctx, shg_complex_dtype(opts->dtype), shape,
                                  split_modes(ctx, shape), shg_next_key(ctx));
    shg_tensor spectral =
        shg_param_from(params, name, shg_mul_scalar(draw, 1 / pow((double)opts->width, 2)));
    shg_scope_end(ctx, SHG_NONE);
    return spectral;
}

static void destroy(shg_owned *owned) {
    shg_fno_free((shg_fno *)owned);
}

shg_fno *shg_fno_new(shg_params *params, const shg_fno_opts *opts) {
    shg_ctx *ctx = shg_params_ctx(params);
    shg_fno_opts all;
    if (shg_failed(ctx) || !shg_read_opts(ctx, "fno", opts, &all, sizeof all) ||
        !complete_opts(ctx, &all))
        return NULL;
    shg_fno *fno =
        shg_host_alloc(&ctx->world, sizeof *fno + (size_t)all.layers * sizeof(shg_fno_layer));
    if (!fno) return NULL;
    *fno = (shg_fno){.owned.destroy = destroy, .ctx = ctx, .opts = all};
    fno->opts.prefix = NULL;
    shg_own(ctx, &fno->owned);

    bool gated = all.block == SHG_FNO_GATED;
    if (gated) shg_fno_add_gated(fno, params, &all);
    fno->lift = shg_fno_add_linear(params, &all, "lift", all.width,
                                   gated ? all.lift_hidden : all.in_channels);
    for (int i = 0; i < all.layers; i++) {
        char stem[sizeof "skip" + 16];
        snprintf(stem, sizeof stem, "skip%d", i);
        fno->layers[i].skip = shg_fno_add_linear(params, &all, stem, all.width, all.width);
        fno->layers[i].spectral = add_spectral(params, &all, i);
    }
    fno->hidden = shg_fno_add_linear(params, &all, "hidden", all.hidden, all.width);
    fno->out = shg_fno_add_linear(params, &all, "out", all.out_channels, all.hidden);
    if (!shg_failed(ctx)) return fno;
    shg_fno_free(fno);
    return NULL;
}

void shg_fno_free(shg_fno *fno) {
    if (!fno) return;
    shg_disown(fno->ctx, &fno->owned);
    free(fno);
}

static shg_dims padding_for(const shg_fno *fno, shg_dims shape) {
    shg_dims padding = {.count = fno->opts.modes.count};
    int64_t first = shape.count - padding.count;
    for (int a = 0; first >= 0 && shape.count <= SHG_MAX_DIMS && a < padding.count; a++)
        padding.at[a] =
            (int64_t)fmin(fmax((double)shape.at[first + a] * fno->opts.padding + 1e-9, 0),
                          (double)SHG_MAX_ELEMENTS);
    return padding;
}

const shg_layout *shg_fno_layout(const shg_fno *fno, const shg_layout *layout, shg_dims shape) {
    if (fno && fno->opts.block == SHG_FNO_GATED) return layout; /* it pads both ends alike */
    return fno ? shg_split_for_padding(fno->ctx, layout, shape, padding_for(fno, shape))
               : shg_failed_layout();
}

static bool check_input(const shg_fno *fno, shg_tensor x) {
    const shg_value *value = shg_operand(fno->ctx, "fno", "input", x);
    if (value && (value->sharding.ndim != fno->opts.modes.count + 2 ||
                  value->sharding.shape[1] != fno->opts.in_channels))
        shg_fail(fno->ctx, SHG_ERR_ARGUMENT,
                 "fno: x is %s, but this model takes (batch, %" PRId64 ", grid...) on a %" PRId64
                 "-D grid",
                 shg_sharding_text(&value->sharding).chars, fno->opts.in_channels,
                 fno->opts.modes.count);
    return !shg_failed(fno->ctx);
}

shg_tensor shg_fno_apply(const shg_fno *fno, shg_tensor x) {
    if (!fno) return x.ctx ? shg_fail(x.ctx, SHG_ERR_USAGE, "fno: the model is null") : SHG_NONE;
    if (!check_input(fno, x)) return shg_poison(fno->ctx);
    if (fno->opts.block == SHG_FNO_GATED) return shg_fno_apply_gated(fno, x);
    shg_dims padding = padding_for(fno, shg_shape(x));
    const shg_fno_block_opts *first = SHG_OPTS(shg_fno_block_opts, .lift_weight = fno->lift.weight,
                                               .lift_bias = fno->lift.bias, .padding = padding);
    const shg_fno_block_opts *later = SHG_OPTS(shg_fno_block_opts, .gelu = true);

    shg_scope_begin(fno->ctx);
    for (int i = 0; i < fno->opts.layers; i++) {
        const shg_fno_layer *at = &fno->layers[i];
        shg_tensor y =
            shg_fno_block(x, at->spectral, at->skip.weight, at->skip.bias, i == 0 ? first : later);
        if (i > 0) shg_release(x);
        x = y;
    }
    x = shg_fno_head(x, fno->hidden.weight, fno->hidden.bias, fno->out.weight, fno->out.bias,
                     SHG_OPTS(shg_fno_head_opts, .padding = padding));
    return shg_scope_end(fno->ctx, x);
}
