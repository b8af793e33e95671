#include "support/functions.h"

shg_tensor draw(shg_ctx *ctx, shg_dtype dtype, shg_dims shape, const shg_layout *layout) {
    return computed(shg_mul_scalar(shg_normal(ctx, dtype, shape, layout, shg_next_key(ctx)), 0.5));
}

shg_tensor draw_leaf(shg_ctx *ctx, shg_dtype dtype, shg_dims shape, const shg_layout *layout) {
    return shg_require_grad(draw(ctx, dtype, shape, layout));
}

void assert_same_function(shg_tensor got, shg_tensor want, const shg_tensor *inputs, int count,
                          double tolerance) {
    assert_close(got, want, tolerance);
    shg_tensor got_grads[8], want_grads[8];
    const shg_grads_opts *opts =
        SHG_OPTS(shg_grads_opts,
                 .cotangent = draw(shg_ctx_of(got), shg_dtype_of(got), shg_shape(got), NULL));
    shg_grads(got, inputs, count, got_grads, opts);
    shg_grads(want, inputs, count, want_grads, opts);
    for (int i = 0; i < count; i++) assert_close(got_grads[i], want_grads[i], tolerance);
}

void assert_differentiable(shg_function function, const shg_tensor *inputs, int count, void *user) {
    shg_gradcheck(
        function, inputs, count, user,
        SHG_OPTS(shg_gradcheck_opts, .quick = true, .second_order = true, .splits = true));
    assert_ok(shg_ctx_of(inputs[0]));
}

int64_t peak_above(shg_ctx *ctx, int64_t before) {
    return shg_count(ctx, SHG_BYTES_PEAK) - before;
}
