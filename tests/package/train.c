/* Fits a linear layer to a field that is split across ranks. It is both C and C++. */
#include <math.h>

#include <shardgrad/shardgrad.h>

int main(void) {
    shg_ctx *ctx = shg_open(MPI_COMM_WORLD, NULL);
    shg_tensor x = shg_normal(ctx, SHG_F32, SHG_DIMS(4, 3, 33), shg_split(ctx, SHG_DIMS(2)), 1);
    shg_tensor truth = shg_mul_scalar(shg_uniform(ctx, SHG_F32, SHG_DIMS(2, 3), NULL, 2), 0.1);
    shg_tensor y = shg_pointwise(x, truth, SHG_NONE);

    shg_params *params = shg_params_new(ctx);
    shg_tensor weight = shg_param_from(params, "weight", shg_full_like(truth, 0));
    shg_optim *adam = shg_adam(params, NULL);
    double first = NAN, last = NAN;
    for (int step = 0; step < 400; step++) {
        shg_step_begin(ctx);
        shg_tensor loss = shg_mse(shg_pointwise(x, weight, SHG_NONE), y);
        shg_backward(loss);
        shg_optim_step(adam);
        last = shg_item(loss);
        if (step == 0) first = last;
        if (shg_step_end(ctx) != SHG_OK) break;
    }
    if (shg_rank(ctx) == 0) printf("loss %.2g to %.2g %s\n", first, last, shg_error(ctx));
    shg_close(ctx);
    return last < 1e-3 * first ? 0 : 1;
}
