/* Trains a 3-D convolutional network to denoise a periodic field, on a 2-D mesh of ranks.
 *
 *     mpirun -np 4 conv3d
 *
 * The mesh splits two of the three grid axes. Every rank count prints the same losses. */
#include <shardgrad/shardgrad.h>

enum { SIDE = 16, WIDTH = 8, STEPS = 60 };

/* A smooth random field: white noise, averaged over 5 x 5 x 5 cells. */
static shg_tensor smooth_field(shg_ctx *ctx, const shg_layout *split, const shg_conv_opts *opts) {
    shg_dims shape = SHG_DIMS(2, 1, SIDE, SIDE, SIDE);
    shg_tensor white = shg_normal(ctx, SHG_F32, shape, split, shg_next_key(ctx));
    shg_tensor box = shg_full(ctx, SHG_F32, SHG_DIMS(1, 1, 5, 5, 5), NULL, 0.09);
    return shg_conv(white, box, SHG_NONE, opts);
}

int main(int argc, char **argv) {
    int ranks = 0, mesh[2] = {0, 0};
    MPI_Init(&argc, &argv);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    MPI_Dims_create(ranks, 2, mesh);
    shg_ctx *ctx = shg_open(MPI_COMM_WORLD, SHG_OPTS(shg_ctx_opts, .mesh = {mesh[0], mesh[1]}));
    const shg_layout *split = shg_split(ctx, SHG_DIMS(2, 3));

    shg_conv_opts linear = {.size = sizeof linear,
                            .same = true,
                            .edges = {SHG_EDGE_PERIODIC, SHG_EDGE_PERIODIC, SHG_EDGE_PERIODIC}};
    shg_conv_opts gelu = linear;
    gelu.gelu = true;
    shg_params *params = shg_params_new(ctx);
    shg_conv_layer *first = shg_conv_layer_new(params, "first", 1, WIDTH, SHG_DIMS(3, 3, 3),
                                               SHG_OPTS(shg_conv_layer_opts, .conv = &gelu));
    shg_conv_layer *last = shg_conv_layer_new(params, "last", WIDTH, 1, SHG_DIMS(3, 3, 3),
                                              SHG_OPTS(shg_conv_layer_opts, .conv = &linear));
    shg_optim *adam = shg_adam(params, SHG_OPTS(shg_optim_opts, .rate = 0.01));

    for (int step = 1; step <= STEPS; step++) {
        shg_step_begin(ctx);
        shg_tensor clean = smooth_field(ctx, split, &linear);
        shg_tensor noise = shg_normal(ctx, SHG_F32, shg_shape(clean), split, shg_next_key(ctx));
        shg_tensor hidden = shg_conv_layer_apply(first, shg_add(clean, noise));
        shg_tensor loss = shg_mse(shg_conv_layer_apply(last, hidden), clean);
        shg_backward(loss);
        shg_optim_step(adam);
        double value = shg_item(loss);
        if (shg_step_end(ctx) != SHG_OK) break;
        if (shg_rank(ctx) == 0 && step % 20 == 0) printf("step %d: loss %.3f\n", step, value);
    }

    bool failed = *shg_error(ctx) != '\0';
    if (failed && shg_rank(ctx) == 0) fprintf(stderr, "%s\n", shg_error(ctx));
    shg_close(ctx);
    MPI_Finalize();
    return failed;
}
