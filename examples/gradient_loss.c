/* A loss that contains a gradient. A small network u(x) learns to solve u' = cos x with u(0) = 0
 * from the equation alone, at points that are split among the ranks. */
#include <stdio.h>

#include <shardgrad/shardgrad.h>

enum { POINTS = 64, WIDTH = 16, STEPS = 400 };

typedef struct {
    shg_tensor slopes, offsets, weights;
} network;

/* x is (points, 1), and so is the result. It is zero at x = 0 by construction. */
static shg_tensor solution(const network *net, shg_tensor x) {
    shg_tensor hidden = shg_tanh(shg_add(shg_mul(x, net->slopes), net->offsets));
    return shg_matmul(shg_sub(hidden, shg_tanh(net->offsets)), net->weights);
}

int main(void) {
    shg_ctx *ctx = shg_open(MPI_COMM_WORLD, NULL);
    shg_params *params = shg_params_new(ctx);
    network net;
    net.slopes = shg_param(params, "slopes", SHG_DIMS(WIDTH), NULL);
    net.offsets = shg_param(params, "offsets", SHG_DIMS(WIDTH), NULL);
    net.weights =
        shg_param(params, "weights", SHG_DIMS(WIDTH, 1), SHG_OPTS(shg_param_opts, .fan_in = WIDTH));
    shg_optim *adam = shg_adam(params, SHG_OPTS(shg_optim_opts, .rate = 0.05,
                                                .schedule = SHG_SCHEDULE_COSINE, .period = STEPS));

    shg_tensor cells = shg_arange(ctx, SHG_F32, POINTS, shg_split(ctx, SHG_DIMS(0)));
    shg_tensor points = shg_unsqueeze(shg_mul_scalar(cells, 3.0 / POINTS), 1);

    for (int step = 0; step < STEPS; step++) {
        shg_step_begin(ctx);
        shg_tensor x = shg_require_grad(shg_detach(points));
        shg_tensor slope = shg_grad(solution(&net, x), x); /* recorded, as any op is */
        shg_backward(shg_mse(slope, shg_cos(points)));
        shg_optim_step(adam);
        if (shg_step_end(ctx) != SHG_OK) {
            if (shg_rank(ctx) == 0) fprintf(stderr, "%s\n", shg_error(ctx));
            shg_close(ctx);
            return 1;
        }
    }

    double error = shg_item(shg_max(shg_abs(shg_sub(solution(&net, points), shg_sin(points)))));
    if (shg_rank(ctx) == 0) printf("the largest difference from sin x is %.4f\n", error);
    shg_close(ctx);
    return !(error < 0.02);
}
