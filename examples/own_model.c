/* Defines a model from plain ops, and trains it to solve u'' = -pi^2 sin(pi x) with u(0) = u(1) =
 * 0. The loss holds the model's own second derivative. The points are split over the ranks.
 *
 *     mpirun -np 2 build/examples/own_model */
#include <shardgrad/shardgrad.h>

enum { POINTS = 64, WIDTH = 16, STEPS = 300 };
static const double pi = 3.14159265358979323846;

typedef struct {
    shg_tensor slopes, offsets, weights;
} model;

static model model_new(shg_params *params) {
    model m;
    m.slopes = shg_param(params, "slopes", SHG_DIMS(WIDTH), SHG_OPTS(shg_param_opts, .scale = 3));
    m.offsets = shg_param(params, "offsets", SHG_DIMS(WIDTH), NULL);
    m.weights =
        shg_param(params, "weights", SHG_DIMS(WIDTH, 1), SHG_OPTS(shg_param_opts, .fan_in = WIDTH));
    return m;
}

/* One hidden layer, times x (1 - x) to meet the boundary conditions. */
static shg_tensor model_apply(const model *m, shg_tensor x) {
    shg_tensor hidden = shg_tanh(shg_add(shg_mul(x, m->slopes), m->offsets));
    return shg_mul(shg_matmul(hidden, m->weights), shg_sub(x, shg_square(x)));
}

int main(void) {
    shg_ctx *ctx = shg_open(MPI_COMM_WORLD, NULL);
    const shg_layout *split = shg_split(ctx, SHG_DIMS(0));
    shg_params *params = shg_params_new(ctx);
    model m = model_new(params);
    shg_optim *adam = shg_adam(params, SHG_OPTS(shg_optim_opts, .rate = 0.05, .period = STEPS,
                                                .schedule = SHG_SCHEDULE_COSINE));

    shg_status status = SHG_OK;
    for (int step = 1; step <= STEPS && status == SHG_OK; step++) {
        shg_step_begin(ctx);
        shg_tensor x = shg_uniform(ctx, SHG_F32, SHG_DIMS(POINTS, 1), split, shg_next_key(ctx));
        shg_tensor exact = shg_sin(shg_mul_scalar(x, pi));

        shg_tensor u = model_apply(&m, shg_require_grad(x));
        shg_tensor curvature = shg_grad(shg_grad(u, x), x);
        shg_backward(shg_mse(curvature, shg_mul_scalar(exact, -pi * pi)));
        if (step % 50 == 0) {
            double error = shg_item(shg_max(shg_abs(shg_sub(u, exact))));
            if (shg_rank(ctx) == 0) printf("step %d: error %.4f\n", step, error);
        }
        shg_optim_step(adam);
        status = shg_step_end(ctx);
    }
    if (status != SHG_OK && shg_rank(ctx) == 0) fprintf(stderr, "%s\n", shg_error(ctx));
    shg_close(ctx);
    return status != SHG_OK;
}
