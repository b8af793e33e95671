#include "ops/elementwise/broadcast.h"

bool shg_widen(shg_sharding *shape, const shg_sharding *other) {
    while (shape->ndim < other->ndim) shg_sharding_insert_dim(shape, 0, 1);
    for (int d = 0, at = shape->ndim - other->ndim; d < other->ndim; d++, at++)
        if (shape->shape[at] == 1) shape->shape[at] = other->shape[d];
    return shg_broadcasts_to(other, shape);
}

void shg_adopt_partitions(shg_sharding *out, const shg_sharding *in) {
    for (int d = 0, at = out->ndim - in->ndim; d < in->ndim; d++, at++)
        if (in->partitions[d] && in->shape[d] == out->shape[at] && !out->partitions[at] &&
            !(in->partitions[d]->axes & (shg_sharding_sharded(out) | out->partial)))
            out->partitions[at] = in->partitions[d];
}

void shg_adopt_input_partitions(shg_sharding *out, const shg_call *call) {
    for (unsigned taken = 0; call->world->mesh.ranks > 1;) {
        int largest = -1;
        int64_t most = -1;
        for (int i = 0; i < call->input_count; i++) {
            const shg_spec *in = &call->in[i];
            int64_t bytes =
                shg_product(in->sharding.shape, in->sharding.ndim) * shg_dtype_size(in->dtype);
            if (taken >> i & 1 || bytes <= most) continue;
            largest = i;
            most = bytes;
        }
        if (largest < 0) return;
        taken |= 1U << largest;
        shg_adopt_partitions(out, &call->in[largest].sharding);
    }
}

void shg_follow_partitions(shg_sharding *in, const shg_sharding *out) {
    in->partial = 0;
    for (int d = 0, at = out->ndim - in->ndim; d < in->ndim; d++, at++)
        in->partitions[d] = in->shape[d] == out->shape[at] ? out->partitions[at] : NULL;
}

static bool expand_rule(shg_call *call) {
    shg_spec *in = &call->in[0], *out = &call->out[0];
    out->dtype = in->dtype;
    out->sharding = *(const shg_sharding *)call->attrs;
    if (!shg_broadcasts_to(&in->sharding, &out->sharding))
        return shg_refuse(call, "cannot broadcast to %s", shg_sharding_text(&out->sharding).chars);
    /* A pending sum is cheaper to take before the tensor grows. */
    shg_axes pending = shg_same_shape(&in->sharding, &out->sharding) ? in->sharding.partial : 0;
    shg_follow_partitions(&in->sharding, &out->sharding);
    in->sharding.partial = out->sharding.partial = pending & ~shg_sharding_sharded(&out->sharding);
    in->order = SHG_ORDER_ANY;
    return true;
}

static void expand_forward(shg_call *call) {
    call->blocks[0] = shg_block_broadcast(&call->blocks[1], &call->blocks[0]);
}

static const shg_op expand_op = {"expand", expand_rule, expand_forward, shg_identity_vjp,
                                 .view = true};

shg_tensor shg_broadcast_to(shg_tensor x, const shg_sharding *sharding) {
    shg_sharding wanted = *sharding;
    return shg_apply(&expand_op, &x, 1, &wanted, 0);
}

shg_tensor shg_expand(shg_tensor x, shg_dims shape) {
    const shg_value *value = shg_get(x, expand_op.name);
    if (!value) return shg_poison(x.ctx);
    const shg_sharding *own = &value->sharding;
    for (int64_t d = own->ndim - 1, at = shape.count - 1; d >= 0 && at >= 0; d--, at--)
        if (at < SHG_MAX_DIMS && shape.at[at] == -1) shape.at[at] = own->shape[d];
    if (!shg_check_shape(x.ctx, expand_op.name, shape.count, shape.at)) return shg_poison(x.ctx);
    shg_sharding sharding = shg_sharding_replicated((int)shape.count, shape.at);
    if (shg_broadcasts_to(own, &sharding)) shg_adopt_partitions(&sharding, own);
    return shg_broadcast_to(x, &sharding);
}
