/* Trains a Fourier neural operator to solve the heat equation on a periodic square, with the rows
 * of the grid split over the ranks.
 *
 *     mpirun -np 2 build/examples/train_fno */
#include <shardgrad/shardgrad.h>

enum { BATCH = 8, SIDE = 24, STEPS = 150 };

/* Explicit steps of the heat equation. Shifts cross ranks like any other op. */
static shg_tensor diffuse(shg_tensor u, int steps) {
    for (int step = 0; step < steps; step++) {
        shg_tensor sum = u;
        for (int side = 0; side < 4; side++)
            sum = shg_add(sum, shg_roll(u, SHG_DIMS(side % 2 ? 1 : -1), SHG_DIMS(2 + side / 2)));
        u = shg_mul_scalar(sum, 0.2);
    }
    return u;
}

int main(void) {
    shg_ctx *ctx = shg_open(MPI_COMM_WORLD, SHG_OPTS(shg_ctx_opts, .seed = 7));
    const shg_layout *rows = shg_split(ctx, SHG_DIMS(2));
    shg_params *params = shg_params_new(ctx);
    shg_fno *net = shg_fno_new(params, SHG_OPTS(shg_fno_opts, .modes = SHG_DIMS(6, 6), .width = 8,
                                                .layers = 2, .hidden = 16));
    shg_optim *adam = shg_adam(params, SHG_OPTS(shg_optim_opts, .rate = 0.02, .period = STEPS,
                                                .schedule = SHG_SCHEDULE_COSINE));

    shg_status status = SHG_OK;
    for (int step = 1; step <= STEPS && status == SHG_OK; step++) {
        shg_step_begin(ctx);
        shg_tensor noise =
            shg_normal(ctx, SHG_F32, SHG_DIMS(BATCH, 1, SIDE, SIDE), rows, shg_next_key(ctx));
        shg_tensor x = shg_mul_scalar(diffuse(noise, 2), 4), y = diffuse(x, 8);

        shg_tensor loss = shg_relative_l2(shg_fno_apply(net, x), y);
        shg_backward(loss);
        shg_optim_step(adam);

        double error = shg_item(loss);
        if (step % 25 == 0 && shg_rank(ctx) == 0) printf("step %d: error %.4f\n", step, error);
        status = shg_step_end(ctx);
    }
    if (status != SHG_OK && shg_rank(ctx) == 0) fprintf(stderr, "%s\n", shg_error(ctx));
    shg_close(ctx);
    return status != SHG_OK;
}
