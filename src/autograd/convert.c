/* Ops that keep the global values: redistribute, cast and the identity. Their VJP passes
 * the gradient on, and the engine then converts it to suit the input. */
#include "autograd/op.h"
#include "dist/exchange/exchange.h"
#include "kernels/elementwise/kernel.h"

void shg_identity_vjp(shg_vjp *back) {
    for (int i = 0; i < back->input_count; i++) back->gx[i] = back->gy[0];
}

static bool identity_rule(shg_call *call) {
    call->in[0].order = SHG_ORDER_ANY;
    call->out[0] = call->in[0];
    return true;
}

static void identity_forward(shg_call *call) {
    call->blocks[0] = call->blocks[1];
}

static const shg_op identity_op = {"identity", identity_rule, identity_forward, shg_identity_vjp,
                                   .view = true};

shg_tensor shg_identity(shg_tensor x) {
    return shg_apply(&identity_op, &x, 1, NULL, 0);
}

static bool tie_rule(shg_call *call) {
    call->in[1].order = SHG_ORDER_ANY;
    return identity_rule(call);
}

static void tie_vjp(shg_vjp *back) {
    back->gx[0] = back->gy[0];
}

shg_tensor shg_tied(shg_tensor x, shg_tensor anchor) {
    static const shg_op op = {"identity", tie_rule, identity_forward, tie_vjp, .view = true};
    return shg_apply(&op, (shg_tensor[]){x, anchor}, 2, NULL, 0);
}

static bool redistribute_rule(shg_call *call) {
    const shg_sharding *sharding = call->attrs;
    if (!shg_same_shape(sharding, &call->in[0].sharding))
        return shg_refuse(call, "the shape must be %s", shg_sharding_text(sharding).chars);
    if (sharding->partial && call->in[0].dtype == SHG_BOOL)
        return shg_refuse(call, "bools cannot be a partial sum");
    identity_rule(call);
    call->out[0].sharding = *sharding;
    return true;
}

static void redistribute_forward(shg_call *call) {
    shg_exchange exchange = {.from = &call->in[0].sharding, .to = &call->out[0].sharding};
    shg_run_exchange(call->world, &exchange, &call->blocks[0], &call->blocks[1]);
}

static const shg_op redistribute_op = {.name = "redistribute",
                                       .rule = redistribute_rule,
                                       .forward = redistribute_forward,
                                       .vjp = shg_identity_vjp,
                                       .shardings = 1};

shg_tensor shg_to_sharding(shg_tensor x, const shg_sharding *sharding) {
    const shg_value *value = shg_get(x, redistribute_op.name);
    if (!value) return shg_poison(x.ctx);
    if (shg_sharding_equal(&value->sharding, sharding)) return x;
    shg_sharding wanted = *sharding;
    return shg_apply(&redistribute_op, &x, 1, SHG_ATTRS(wanted));
}

shg_tensor shg_reduce_partial(shg_tensor x) {
    const shg_value *value = shg_get(x, redistribute_op.name);
    if (!value) return shg_poison(x.ctx);
    shg_sharding sharding = value->sharding;
    sharding.partial = 0;
    return shg_to_sharding(x, &sharding);
}

shg_tensor shg_redistribute(shg_tensor x, const shg_layout *layout) {
    const shg_value *value = shg_get(x, redistribute_op.name);
    shg_sharding sharding;
    if (!value || !shg_place(x.ctx, redistribute_op.name, shg_shape(x), layout, &sharding))
        return shg_poison(x.ctx);
    return shg_sharding_equal(&value->sharding, &sharding) ? shg_identity(x)
                                                           : shg_to_sharding(x, &sharding);
}

typedef struct {
    shg_dtype dtype;
    int32_t term_by_term; /* a pending sum may be rounded so */
} cast_attrs;

static bool cast_rule(shg_call *call) {
    const cast_attrs *attrs = call->attrs;
    shg_dtype dtype = attrs->dtype;
    if (!shg_is_dtype(dtype)) return shg_refuse(call, "%d is not a type", (int)dtype);
    /* Rounding each term of a sum is not rounding the sum. */
    bool narrows = shg_is_double(call->in[0].dtype) && !shg_is_double(dtype);
    if (!shg_is_float(dtype) || (narrows && !attrs->term_by_term)) call->in[0].sharding.partial = 0;
    identity_rule(call);
    call->out[0].dtype = dtype;
    return true;
}

static void cast_forward(shg_call *call) {
    shg_launch(call, &shg_kernel_copy, NULL);
}

static void cast_defer(const shg_call *call, shg_value *const *in, shg_value **out) {
    shg_result result = shg_result_of(call, 0);
    out[0] = shg_defer_cast(&result, in[0]);
}

static const shg_op cast_op = {.name = "cast",
                               .rule = cast_rule,
                               .forward = cast_forward,
                               .vjp = shg_identity_vjp,
                               .defer = cast_defer};

static shg_tensor cast(shg_tensor x, cast_attrs attrs) {
    const shg_value *value = shg_get(x, cast_op.name);
    if (!value) return shg_poison(x.ctx);
    return value->dtype == attrs.dtype ? x : shg_apply(&cast_op, &x, 1, SHG_ATTRS(attrs));
}

shg_tensor shg_to_dtype(shg_tensor x, shg_dtype dtype) {
    return cast(x, (cast_attrs){dtype, false});
}

shg_tensor shg_cast_gradient(shg_tensor x, shg_dtype dtype) {
    return cast(x, (cast_attrs){dtype, true});
}

shg_tensor shg_cast(shg_tensor x, shg_dtype dtype) {
    return shg_dtype_of(x) == dtype ? shg_identity(x) : shg_to_dtype(x, dtype);
}
