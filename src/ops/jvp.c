/* The Jacobian-vector product, from two VJPs. A backward pass maps a cotangent u to J^T u, which is
 * linear in u, so the gradient of <J^T u, t> by u is J t, whatever u is. */
#include <stdlib.h>

#include "ops/elementwise/map.h"

static const char name[] = "jvp";

static void check_tangent(shg_ctx *ctx, shg_tensor x, shg_tensor tangent, int number) {
    const shg_value *of_x = shg_operand(ctx, name, "a tensor in xs", x);
    const shg_value *of_tangent = shg_operand(ctx, name, "a tangent", tangent);
    if (!of_x || !of_tangent) return;
    if (!shg_same_shape(&of_x->sharding, &of_tangent->sharding) ||
        (shg_is_complex(of_tangent->dtype) && !shg_is_complex(of_x->dtype)))
        shg_fail(ctx, SHG_ERR_ARGUMENT, "%s: tangent %d is %s %s, but its tensor is %s %s", name,
                 number, shg_dtype_name(of_tangent->dtype),
                 shg_sharding_text(&of_tangent->sharding).chars, shg_dtype_name(of_x->dtype),
                 shg_sharding_text(&of_x->sharding).chars);
}

shg_tensor shg_jvp(shg_tensor y, const shg_tensor *xs, const shg_tensor *tangents, int count) {
    shg_ctx *ctx = y.ctx || !xs || count < 1 ? y.ctx : xs[0].ctx;
    if (count < 1 || !xs || !tangents)
        return shg_fail(ctx, SHG_ERR_ARGUMENT, "%s: give at least one tensor and its tangent",
                        name);
    if (!shg_operand(ctx, name, "y", y)) return shg_poison(ctx);
    for (int i = 0; i < count; i++) check_tangent(ctx, xs[i], tangents[i], i + 1);
    shg_tensor *pulled = shg_host_alloc(&ctx->world, (size_t)count * sizeof *pulled);
    if (!pulled) return shg_poison(ctx);

    shg_scope_begin(ctx);
    shg_tensor u = shg_require_grad(shg_full_like(y, 0)), product = SHG_NONE;
    shg_grads(y, xs, count, pulled, SHG_OPTS(shg_grads_opts, .cotangent = u, .record = true));
    for (int i = 0; i < count; i++) {
        shg_tensor term = shg_sum(shg_real(shg_mul(pulled[i], shg_conjugated(tangents[i]))));
        product = i ? shg_add(product, term) : term;
    }
    free(pulled);
    shg_tensor result = shg_grad(product, u);
    /* If J is constant, this still puts the result on the tape, with a zero derivative. */
    return shg_scope_end(ctx, shg_tied(result, xs[0]));
}
