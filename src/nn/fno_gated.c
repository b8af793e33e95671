/* The FNO as the neuraloperator package builds it by default. */
#include <math.h>
#include <stdio.h>

#include "nn/fno.h"

void shg_fno_add_gated(shg_fno *fno, shg_params *params, const shg_fno_opts *opts) {
    fno->lift_hidden =
        shg_fno_add_linear(params, opts, "lift_hidden", opts->lift_hidden, opts->in_channels);
    for (int i = 0; i < opts->layers; i++) {
        shg_fno_layer *layer = &fno->layers[i];
        char name[SHG_FNO_NAME_SIZE];
        snprintf(name, sizeof name, "mlp_hidden%d", i);
        layer->mlp_hidden = shg_fno_add_linear(params, opts, name, opts->mlp_hidden, opts->width);
        snprintf(name, sizeof name, "mlp_out%d", i);
        layer->mlp_out = shg_fno_add_linear(params, opts, name, opts->width, opts->mlp_hidden);
        snprintf(name, sizeof name, "%sgate%d", opts->prefix, i);
        layer->gate =
            shg_param(params, name, SHG_DIMS(opts->width),
                      SHG_OPTS(shg_param_opts, .dtype = opts->dtype, .init = SHG_INIT_ONES));
    }
}

static shg_tensor mlp(shg_tensor x, shg_fno_linear hidden, shg_fno_linear out) {
    return shg_pointwise(shg_gelu(shg_pointwise(x, hidden.weight, hidden.bias)), out.weight,
                         out.bias);
}

/* On a grid with fewer points than modes, neuraloperator takes the middle of its weights. If their
 * count is even, that is one place off when the grid's size and the kept count differ in parity. */
static shg_tensor centred_weight(const shg_fno *fno, shg_tensor weight, shg_dims shape) {
    for (int a = 0; a + 1 < fno->opts.modes.count; a++) {
        int64_t size = shape.at[2 + a], kept_odd = fno->opts.neuraloperator >> (1 + a) & 1;
        bool stored_odd = fno->opts.neuraloperator >> (3 + a) & 1;
        if (!stored_odd && size < 2 * fno->opts.modes.at[a] - kept_odd && size % 2 != kept_odd)
            weight = shg_roll(weight, SHG_DIMS(size % 2 - kept_odd), SHG_DIMS(2 + a));
    }
    return weight;
}

/* neuraloperator 2.0 undoes fftshift with fftshift, which on an odd axis lowers each frequency by
 * one. That multiplies its complex result by exp(-i phase), before the real part is taken. This is
 * that phase, or SHG_NONE if no axis but the last is odd. */
static shg_tensor shift_phase(shg_ctx *ctx, shg_dims shape) {
    shg_tensor phase = SHG_NONE;
    for (int64_t d = 2; d + 1 < shape.count; d++) {
        if (shape.at[d] % 2 == 0) continue;
        shg_tensor angles = shg_mul_scalar(shg_arange(ctx, SHG_F64, shape.at[d], NULL),
                                           2 * M_PI / (double)shape.at[d]);
        angles = shg_reshape(angles, (shg_dims){shape.count - d, {shape.at[d], 1, 1}});
        phase = phase.ctx ? shg_add(phase, angles) : angles;
    }
    return phase;
}

/* The spectral convolution, plus the skip. */
static shg_tensor mix(const shg_fno *fno, const shg_fno_layer *layer, shg_tensor x) {
    shg_tensor weight = layer->spectral, phase = SHG_NONE;
    if (fno->opts.neuraloperator) {
        weight = centred_weight(fno, weight, shg_shape(x));
        phase = shift_phase(fno->ctx, shg_shape(x));
    }
    if (!phase.ctx) return shg_fno_block(x, weight, layer->skip.weight, layer->skip.bias, NULL);
    shg_tensor real = shg_spectral_conv(x, weight);
    shg_tensor imag = shg_spectral_conv(x, shg_mul(weight, shg_complex_scalar_like(weight, 0, -1)));
    shg_tensor y = shg_add(shg_mul(real, shg_cast(shg_cos(phase), fno->opts.dtype)),
                           shg_mul(imag, shg_cast(shg_sin(phase), fno->opts.dtype)));
    return shg_add(y, shg_pointwise(x, layer->skip.weight, layer->skip.bias));
}

static shg_tensor apply_block(const shg_fno *fno, int index, shg_tensor x) {
    const shg_fno_layer *layer = &fno->layers[index];
    bool last = index == fno->opts.layers - 1;
    shg_dims over_grid = {fno->opts.modes.count + 1, {fno->opts.width, 1, 1, 1}};
    shg_scope_begin(fno->ctx);
    shg_tensor y = mix(fno, layer, x);
    y = mlp(last ? y : shg_gelu(y), layer->mlp_hidden, layer->mlp_out);
    y = shg_add(y, shg_mul(x, shg_reshape(layer->gate, over_grid)));
    return shg_scope_end(fno->ctx, last ? y : shg_gelu(y));
}

shg_tensor shg_fno_apply_gated(const shg_fno *fno, shg_tensor x) {
    shg_dims shape = shg_shape(x), padding = {.count = fno->opts.modes.count};
    bool padded = fno->opts.padding > 0;
    /* Halves round to even, as in Python. */
    for (int a = 0; a < padding.count; a++)
        padding.at[a] = llrint((double)shape.at[a + 2] * fno->opts.padding);

    shg_scope_begin(fno->ctx);
    x = mlp(x, fno->lift_hidden, fno->lift);
    if (padded) x = shg_pad(x, padding, padding, NULL);
    for (int i = 0; i < fno->opts.layers; i++) {
        shg_tensor y = apply_block(fno, i, x);
        shg_release(x);
        x = y;
    }
    /* The head acts on each point alone, and leaves fewer channels to crop. */
    x = mlp(x, fno->hidden, fno->out);
    for (int a = 0; padded && a < padding.count; a++)
        x = shg_slice(x, a + 2, padding.at[a], padding.at[a] + shape.at[a + 2], 1);
    return shg_scope_end(fno->ctx, x);
}
