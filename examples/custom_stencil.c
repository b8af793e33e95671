/* An op of your own, the five-point Laplacian on a periodic grid, under the gradient checker.
 * The kernel sees one rank's block and a ring of ghosts. Run it on any number of ranks. */
#include <stdio.h>

#include <shardgrad/shardgrad.h>

static shg_tensor laplacian(shg_tensor u, double spacing);

static shg_status laplacian_kernel(const shg_custom_args *args) {
    shg_block u = args->in[0], v = args->out[0];
    double h = *(const double *)args->attrs;
    for (int64_t i = 0; i < v.shape[0]; i++)
        for (int64_t j = 0; j < v.shape[1]; j++) {
            double around = SHG_AT(double, u, i - 1, j) + SHG_AT(double, u, i + 1, j) +
                            SHG_AT(double, u, i, j - 1) + SHG_AT(double, u, i, j + 1);
            SHG_AT(double, v, i, j) = (around - 4 * SHG_AT(double, u, i, j)) / (h * h);
        }
    return SHG_OK;
}

/* The Laplacian is its own adjoint. A rule in ops gives derivatives of every order. */
static void laplacian_backward(const shg_custom_grads *grads) {
    grads->grad_in[0] = laplacian(grads->grad_out[0], *(const double *)grads->attrs);
}

static shg_tensor laplacian(shg_tensor u, double spacing) {
    const shg_custom_op op = {
        .size = sizeof op,
        .name = "laplacian",
        .axes = "xy -> xy",
        .types = (shg_dtype[]){SHG_F64, SHG_F64},
        .halo_low = SHG_DIMS(1, 1),
        .halo_high = SHG_DIMS(1, 1),
        .edges = SHG_OPTS(shg_pad_opts, .edges = {SHG_EDGE_PERIODIC, SHG_EDGE_PERIODIC}),
        .attrs = &spacing,
        .attrs_size = sizeof spacing,
        .cpu = laplacian_kernel,
        .backward = laplacian_backward,
        .forget_inputs = 1,
    };
    return shg_custom(&u, 1, &op);
}

/* The right side of a reaction-diffusion equation. */
static shg_tensor allen_cahn(const shg_tensor *inputs, void *user) {
    (void)user;
    return shg_add(laplacian(inputs[0], 0.5), shg_sub(inputs[0], shg_pow(inputs[0], 3)));
}

int main(void) {
    shg_ctx *ctx = shg_open(MPI_COMM_WORLD, NULL);
    const shg_layout *rows = shg_split(ctx, SHG_DIMS(0));
    shg_tensor u = shg_normal(ctx, SHG_F64, SHG_DIMS(7, 5), rows, shg_next_key(ctx));

    shg_gradcheck(allen_cahn, &u, 1, NULL,
                  SHG_OPTS(shg_gradcheck_opts, .second_order = 1, .splits = 1));

    bool ok = shg_check(ctx) == SHG_OK;
    if (shg_rank(ctx) == 0)
        fprintf(ok ? stdout : stderr, "%s\n", ok ? "the gradients are right" : shg_error(ctx));
    shg_close(ctx);
    return !ok;
}
