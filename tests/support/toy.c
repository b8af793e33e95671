#include "support/toy.h"

shg_params *toy_params(shg_ctx *ctx, shg_dtype real) {
    shg_params *params = shg_params_new(ctx);
    shg_dims last = shg_mesh(ctx).count > 1 ? SHG_DIMS(SHG_REPLICATE, 0) : SHG_DIMS(0);
    shg_tensor w =
        tensor_of(ctx, SHG_DIMS(5), shg_split(ctx, SHG_DIMS(0)), VALUES(1, -2, .5, 3, .25));
    shg_tensor z =
        shg_from_global(ctx, SHG_C128, SHG_DIMS(2), shg_split(ctx, last), (double[]){1, 1, -.5, 2});
    shg_param_from(params, "w", shg_cast(w, real));
    shg_param_from(params, "z", shg_cast(z, real == SHG_F32 ? SHG_C64 : SHG_C128));
    return params;
}

static shg_tensor misfit(shg_tensor x, double target) {
    return shg_sum(shg_square(shg_abs(shg_add_scalar(shg_square(x), -target))));
}

shg_tensor toy_loss(const shg_params *params) {
    return shg_add(misfit(shg_params_get(params, "w"), 2), misfit(shg_params_get(params, "z"), 1));
}

void toy_train(const shg_params *params, shg_optim *optim, int steps) {
    shg_ctx *ctx = shg_params_ctx(params);
    for (int step = 0; step < steps; step++) {
        shg_step_begin(ctx);
        shg_backward(toy_loss(params));
        shg_optim_step(optim);
        assert_ok(ctx);
        shg_step_end(ctx);
    }
}

shg_tensor toy_values(const shg_params *params) {
    shg_tensor w = shg_detach(shg_params_get(params, "w"));
    shg_tensor z = shg_detach(shg_params_get(params, "z"));
    shg_tensor pairs = shg_stack((shg_tensor[]){shg_real(z), shg_imag(z)}, 2, 1);
    return shg_cast(shg_cat((shg_tensor[]){w, shg_reshape(pairs, SHG_DIMS(4))}, 2, 0), SHG_F64);
}
