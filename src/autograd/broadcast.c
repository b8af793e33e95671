/* Broadcasting and summing back, each the other's adjoint, and the sum of two gradients. */
#include "autograd/op.h"
#include "kernels/elementwise/kernel.h"
#include "kernels/reduce/kernel.h"

static bool expand_rule(shg_call *call) {
    shg_spec *in = &call->in[0], *out = &call->out[0];
    out->dtype = in->dtype;
    out->sharding = *(const shg_sharding *)call->attrs;
    if (!shg_broadcasts_to(&in->sharding, &out->sharding))
        return shg_refuse(call, "cannot broadcast to %s", shg_sharding_text(&out->sharding).chars);
    /* A pending sum is cheaper to take before the tensor grows. */
    shg_axes pending = shg_same_shape(&in->sharding, &out->sharding) ? in->sharding.partial : 0;
    int ndim = out->sharding.ndim;
    shg_term terms[] = {{&out->sharding, shg_aligned_labels(ndim, ndim), 0},
                        {&in->sharding, shg_aligned_labels(in->sharding.ndim, ndim), -1}};
    shg_space space = {0};
    shg_propagate(call->world, &space, terms, SHG_LENGTH(terms));
    in->sharding.partial = out->sharding.partial = pending & ~space.split;
    in->order = SHG_ORDER_ANY;
    return true;
}

static void expand_forward(shg_call *call) {
    call->blocks[0] = shg_block_broadcast(&call->blocks[1], &call->blocks[0]);
}

static const shg_op expand_op = {.name = "expand",
                                 .rule = expand_rule,
                                 .forward = expand_forward,
                                 .vjp = shg_identity_vjp,
                                 .view = true,
                                 .shardings = 1};

shg_tensor shg_broadcast_to(shg_tensor x, const shg_sharding *sharding) {
    shg_sharding wanted = *sharding;
    return shg_apply(&expand_op, &x, 1, SHG_ATTRS(wanted));
}

shg_tensor shg_expand(shg_tensor x, shg_dims shape) {
    const shg_value *value = shg_get(x, expand_op.name);
    if (!value) return shg_poison(x.ctx);
    const shg_sharding *own = &value->sharding;
    for (int64_t d = own->ndim - 1, at = shape.count - 1; d >= 0 && at >= 0; d--, at--)
        if (at < SHG_MAX_DIMS && shape.at[at] == -1) shape.at[at] = own->shape[d];
    if (!shg_check_shape(x.ctx, expand_op.name, shape.count, shape.at)) return shg_poison(x.ctx);
    shg_sharding sharding = shg_sharding_replicated((int)shape.count, shape.at);
    for (int d = own->ndim - 1, at = sharding.ndim - 1; d >= 0 && at >= 0; d--, at--)
        if (own->shape[d] == sharding.shape[at]) sharding.partitions[at] = own->partitions[d];
    return shg_broadcast_to(x, &sharding);
}

/* The attribute gives the result's shape. */
static bool sum_rule(shg_call *call) {
    shg_spec *in = &call->in[0], *out = &call->out[0];
    in->dtype = out->dtype = shg_promote(in->dtype, SHG_I64);
    in->order = SHG_ORDER_ANY;
    shg_sharding *sum = &out->sharding;
    *sum = *(const shg_sharding *)call->attrs;
    for (int d = 0, own = in->sharding.ndim - sum->ndim; d < sum->ndim; d++, own++)
        if (sum->shape[d] == in->sharding.shape[own])
            sum->partitions[d] = in->sharding.partitions[own];
    sum->partial =
        in->sharding.partial | (shg_sharding_sharded(&in->sharding) & ~shg_sharding_sharded(sum));
    return true;
}

/* The kernel's output keeps every axis, with size 1 where it sums. */
static void sum_forward(shg_call *call) {
    shg_block *out = &call->blocks[0];
    int64_t shape[SHG_MAX_DIMS];
    int ndim = call->blocks[1].ndim, added = ndim - out->ndim;
    for (int d = 0; d < ndim; d++) shape[d] = d < added ? 1 : out->shape[d - added];
    shg_block blocks[] = {shg_dense_block(out->data, out->dtype, ndim, shape), call->blocks[1]};
    shg_world_launch(call->world, &shg_kernel_reduce, blocks, 2, &(shg_reduce_params){.scale = 1});
}

static void sum_defer(const shg_call *call, shg_value *const *in, shg_value **out) {
    shg_result result = shg_result_of(call, 0);
    out[0] = shg_defer_sum(&result, in[0], 1);
}

static void sum_vjp(shg_vjp *back) {
    back->gx[0] = shg_broadcast_to(back->gy[0], &back->in[0].sharding);
}

shg_tensor shg_sum_to(shg_tensor x, const shg_sharding *sharding) {
    static const shg_op op = {"sum",   sum_rule,           sum_forward,
                              sum_vjp, .defer = sum_defer, .shardings = 1};
    const shg_value *value = shg_get(x, op.name);
    if (!value) return shg_poison(x.ctx);
    if (shg_same_shape(&value->sharding, sharding)) return x;
    if (!shg_broadcasts_to(sharding, &value->sharding))
        return shg_fail(x.ctx, SHG_ERR_ARGUMENT, "%s: a gradient of shape %s is no fit for %s",
                        x.ctx->tape.backward_of ? x.ctx->tape.backward_of : op.name,
                        shg_sharding_text(&value->sharding).chars,
                        shg_sharding_text(sharding).chars);
    shg_sharding shape = shg_sharding_replicated(sharding->ndim, sharding->shape);
    return shg_apply(&op, &x, 1, SHG_ATTRS(shape));
}

static bool add_rule(shg_call *call) {
    shg_spec *out = &call->out[0];
    shg_axes pending = call->in[0].sharding.partial | call->in[1].sharding.partial;
    if (!shg_broadcast_inputs(call, &out->sharding)) return false;
    out->sharding.partial = pending & ~shg_sharding_sharded(&out->sharding);
    out->dtype = call->in[0].dtype;
    out->order = SHG_ORDER_ANY;
    call->in[0] = call->in[1] = *out;
    return true;
}

static void add_forward(shg_call *call) {
    shg_launch(call, &shg_kernel_map, call->attrs);
}

shg_tensor shg_add_gradients(shg_tensor a, shg_tensor b) {
    static const shg_op op = {"add", add_rule, add_forward, .vjp = shg_identity_vjp,
                              .defer = shg_map_defer};
    shg_map_params params = {.fn = SHG_MAP_ADD};
    return shg_apply(&op, (shg_tensor[]){a, b}, 2, SHG_ATTRS(params));
}
