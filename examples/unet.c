/* A U-Net that learns to remove noise from smooth fields, on a grid whose rows are split among the
 * ranks. Nothing in the model mentions the split. */
#include <stdio.h>

#include <shardgrad/shardgrad.h>

enum { BATCH = 4, ROWS = 30, COLUMNS = 26, WIDTH = 8, LEVELS = 3, STEPS = 60, NAME_SIZE = 32 };

/* A convolution, batch norm and GELU. */
typedef struct {
    shg_conv_layer *conv;
    shg_tensor weight, bias;
    shg_batch_norm_opts norm;
} block;

typedef struct {
    block down[LEVELS], up[LEVELS - 1];
    shg_conv_layer *out;
} unet;

static block new_block(shg_params *params, const char *side, int level, int inputs, int outputs) {
    const char *const parts[] = {"conv", "weight", "bias", "mean", "var"};
    char names[5][NAME_SIZE];
    for (int i = 0; i < 5; i++) snprintf(names[i], NAME_SIZE, "%s%d.%s", side, level, parts[i]);
    shg_tensor zeros = shg_zeros(shg_params_ctx(params), SHG_F32, SHG_DIMS(outputs), NULL);
    shg_tensor ones = shg_full_like(zeros, 1);

    block b = {.norm = {.size = sizeof b.norm}};
    b.conv = shg_conv_layer_new(
        params, names[0], inputs, outputs, SHG_DIMS(3, 3),
        SHG_OPTS(shg_conv_layer_opts, .conv = SHG_OPTS(shg_conv_opts, .same = 1), .no_bias = 1));
    b.weight = shg_param_from(params, names[1], ones);
    b.bias = shg_param_from(params, names[2], zeros);
    b.norm.running_mean = shg_buffer_from(params, names[3], zeros);
    b.norm.running_var = shg_buffer_from(params, names[4], ones);
    return b;
}

static unet new_unet(shg_params *params) {
    unet net;
    for (int i = 0; i < LEVELS; i++)
        net.down[i] = new_block(params, "down", i, i == 0 ? 1 : WIDTH, WIDTH);
    for (int i = 0; i < LEVELS - 1; i++) net.up[i] = new_block(params, "up", i, 2 * WIDTH, WIDTH);
    net.out = shg_conv_layer_new(params, "out", WIDTH, 1, SHG_DIMS(1, 1), NULL);
    return net;
}

static shg_tensor apply_block(const block *b, shg_tensor x) {
    return shg_gelu(shg_batch_norm(shg_conv_layer_apply(b->conv, x), b->weight, b->bias, &b->norm));
}

static shg_tensor apply_unet(const unet *net, shg_tensor x) {
    shg_tensor skips[LEVELS];
    for (int i = 0; i < LEVELS; i++)
        x = skips[i] =
            apply_block(&net->down[i], i == 0 ? x : shg_max_pool(x, SHG_DIMS(2, 2), NULL));
    x = shg_dropout(x, 0.1, shg_next_key(shg_ctx_of(x)));
    for (int i = LEVELS - 2; i >= 0; i--) {
        x = shg_interpolate(x, SHG_DIMS(shg_size(skips[i], 2), shg_size(skips[i], 3)), SHG_LINEAR);
        x = apply_block(&net->up[i], shg_cat((shg_tensor[]){skips[i], x}, 2, 1));
    }
    return shg_conv_layer_apply(net->out, x);
}

/* The error on fresh fields. Their noise alone would give about 0.75. */
static shg_tensor denoising_error(shg_ctx *ctx, const unet *net, const shg_layout *rows) {
    shg_tensor coarse = shg_normal(ctx, SHG_F32, SHG_DIMS(BATCH, 1, 4, 4), rows, shg_next_key(ctx));
    shg_tensor clean = shg_interpolate(coarse, SHG_DIMS(ROWS, COLUMNS), SHG_LINEAR_CORNERS);
    shg_tensor noise = shg_normal(ctx, SHG_F32, shg_shape(clean), rows, shg_next_key(ctx));
    return shg_relative_l2(apply_unet(net, shg_add(shg_mul_scalar(noise, 0.5), clean)), clean);
}

int main(void) {
    shg_ctx *ctx = shg_open(MPI_COMM_WORLD, NULL);
    const shg_layout *rows = shg_split(ctx, SHG_DIMS(2));
    shg_params *params = shg_params_new(ctx);
    unet net = new_unet(params);
    shg_optim *adam = shg_adam(params, SHG_OPTS(shg_optim_opts, .rate = 0.02,
                                                .schedule = SHG_SCHEDULE_COSINE, .period = STEPS));

    for (int step = 0; step < STEPS; step++) {
        shg_step_begin(ctx);
        shg_backward(denoising_error(ctx, &net, rows));
        shg_optim_step(adam);
        if (shg_step_end(ctx) != SHG_OK) {
            if (shg_rank(ctx) == 0) fprintf(stderr, "%s\n", shg_error(ctx));
            shg_close(ctx);
            return 1;
        }
    }

    shg_eval_begin(ctx); /* no dropout, and the running statistics */
    double error = shg_item(denoising_error(ctx, &net, rows));
    shg_eval_end(ctx);
    if (shg_rank(ctx) == 0) printf("relative error on new fields: %.3f\n", error);
    shg_close(ctx);
    return !(error < 0.35);
}
