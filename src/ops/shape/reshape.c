/* Reshaping and permuting: views, unless a partition has to move or the strides do not allow it. */
#include "autograd/op.h"

static int64_t count_after(const shg_sharding *sharding, int dim) {
    return shg_product(sharding->shape + dim + 1, sharding->ndim - dim - 1);
}

/* The first axis of `out`, outside `used`, that can carry the partition of `in`'s axis `dim`: the
 * same number of elements precede it, and both or neither have size 1. Otherwise -1. */
static int counterpart(const shg_sharding *in, int dim, const shg_sharding *out, unsigned used) {
    for (int e = 0; e < out->ndim; e++)
        if (!(used >> e & 1) && (in->shape[dim] == 1) == (out->shape[e] == 1) &&
            shg_product(in->shape, dim) == shg_product(out->shape, e))
            return e;
    return -1;
}

/* Shards must hold whole rows of both shapes; if they do not, `in` is split afresh. */
static void carry_partition(shg_world *world, shg_sharding *in, int dim, shg_sharding *out,
                            int out_dim) {
    int64_t in_row = count_after(in, dim), out_row = count_after(out, out_dim);
    int64_t common = shg_gcd(in_row, out_row), granule = out_row / common;
    for (int p = 0; in->partitions[dim] && p < in->partitions[dim]->parts; p++)
        if (in->partitions[dim]->offsets[p] % granule != 0)
            in->partitions[dim] =
                shg_partition_even(world, in->partitions[dim]->axes, in->shape[dim], granule);
    out->partitions[out_dim] =
        shg_partition_scaled(world, in->partitions[dim], in_row / common, granule);
}

static void carry_partitions(shg_world *world, shg_sharding *in, shg_sharding *out) {
    bool empty = shg_product(in->shape, in->ndim) == 0;
    unsigned movable_to = 0, used = 0;
    for (int d = 0; d < in->ndim && !empty; d++)
        if (in->shape[d] > 1 && counterpart(in, d, out, 0) >= 0) movable_to |= 1U << d;
    for (int d = 0; d < in->ndim; d++) {
        if (!in->partitions[d] || movable_to >> d & 1) continue;
        int e = empty ? -1 : counterpart(in, d, out, used);
        if (e < 0) shg_sharding_move_partition(world, in, d, movable_to);
        if (e >= 0) out->partitions[e] = in->partitions[d];
        if (e >= 0) used |= 1U << e;
    }
    for (int d = 0; d < in->ndim; d++)
        if (in->partitions[d] && movable_to >> d & 1)
            carry_partition(world, in, d, out, counterpart(in, d, out, 0));
}

/* Whether every axis of `in` that is not of size 1 starts an axis of `out` too. */
static bool only_splits(const shg_sharding *in, const shg_sharding *out) {
    for (int d = 0; d < in->ndim; d++)
        if (in->shape[d] != 1 && counterpart(in, d, out, 0) < 0) return false;
    return true;
}

static bool reshape_rule(shg_call *call) {
    const shg_dims *shape = call->attrs;
    shg_spec *in = &call->in[0], *out = &call->out[0];
    out->dtype = in->dtype;
    out->sharding = shg_sharding_replicated((int)shape->count, shape->at);
    out->sharding.partial = in->sharding.partial;
    if (shg_sharding_sharded(&in->sharding))
        carry_partitions(call->world, &in->sharding, &out->sharding);
    return true;
}

static bool reshape_can_view(const shg_call *call) {
    shg_block view =
        shg_sharding_block(&call->out[0].sharding, &call->world->mesh, call->in[0].dtype);
    return shg_block_reshape(&view, &call->blocks[1]);
}

static void reshape_forward(shg_call *call) {
    shg_block_reshape(&call->blocks[0], &call->blocks[1]);
}

static void reshape_vjp(shg_vjp *back) {
    back->gx[0] = shg_reshape(back->gy[0], shg_sharding_shape(&back->in[0].sharding));
}

static const shg_op reshape_op = {"reshape",   reshape_rule, reshape_forward,
                                  reshape_vjp, .view = true, .can_view = reshape_can_view};

static bool complete_shape(shg_ctx *ctx, const shg_sharding *in, shg_dims *shape) {
    shg_dims given = *shape;
    int open = -1;
    for (int d = 0; d < shape->count && d < SHG_MAX_DIMS && open < 0; d++)
        if (shape->at[d] == -1) shape->at[open = d] = 1;
    if (!shg_check_shape(ctx, reshape_op.name, shape->count, shape->at)) return false;
    int64_t count = shg_product(in->shape, in->ndim);
    int64_t known = shg_product(shape->at, (int)shape->count);
    if (open >= 0 && known > 0) shape->at[open] = count / known;
    if (open >= 0 ? known > 0 && count % known == 0 : known == count) return true;
    shg_fail(ctx, SHG_ERR_ARGUMENT, "reshape: the %ld elements of %s do not fill shape %s",
             (long)count, shg_sharding_text(in).chars,
             shg_shape_text((int)given.count, given.at).chars);
    return false;
}

/* The shape in which only the boundaries between axes that both shapes have remain. */
static shg_dims merged_shape(const shg_sharding *in, const shg_sharding *out) {
    shg_dims merged = {0};
    for (int d = 0; d < in->ndim; d++) {
        if (in->shape[d] == 1) continue;
        if (merged.count == 0 || counterpart(in, d, out, 0) >= 0) merged.at[merged.count++] = 1;
        merged.at[merged.count - 1] *= in->shape[d];
    }
    return merged;
}

shg_tensor shg_reshape(shg_tensor x, shg_dims shape) {
    const shg_value *value = shg_get(x, reshape_op.name);
    if (!value || !complete_shape(x.ctx, &value->sharding, &shape)) return shg_poison(x.ctx);
    const shg_sharding *in = &value->sharding,
                       out = shg_sharding_replicated((int)shape.count, shape.at);
    shape = shg_sharding_shape(&out); /* with zeros beyond its count */
    if (!shg_sharding_sharded(in) || only_splits(in, &out) || only_splits(&out, in))
        return shg_apply(&reshape_op, &x, 1, SHG_ATTRS(shape));
    /* Merging first and then splitting lets the shards stay even. */
    shg_dims merged = merged_shape(in, &out);
    shg_tensor flat = shg_apply(&reshape_op, &x, 1, SHG_ATTRS(merged));
    shg_tensor result = shg_apply(&reshape_op, &flat, 1, SHG_ATTRS(shape));
    shg_release(flat);
    return result;
}

shg_tensor shg_unsqueeze(shg_tensor x, int dim) {
    shg_dims shape = shg_shape(x);
    if (shape.count == SHG_MAX_DIMS)
        return shg_fail(x.ctx, SHG_ERR_ARGUMENT, "unsqueeze: a tensor has at most %d axes",
                        SHG_MAX_DIMS);
    if (!shg_check_dim(x.ctx, "unsqueeze", dim, (int)shape.count + 1, &dim))
        return shg_poison(x.ctx);
    shg_sharding sharding = shg_sharding_replicated((int)shape.count, shape.at);
    shg_sharding_insert_dim(&sharding, dim, 1);
    return shg_reshape(x, shg_sharding_shape(&sharding));
}

shg_tensor shg_squeeze(shg_tensor x, int dim) {
    shg_dims shape = shg_shape(x);
    if (!shg_check_dim(x.ctx, "squeeze", dim, (int)shape.count, &dim)) return shg_poison(x.ctx);
    shg_sharding sharding = shg_sharding_replicated((int)shape.count, shape.at);
    if (sharding.shape[dim] != 1)
        return shg_fail(x.ctx, SHG_ERR_ARGUMENT, "squeeze: axis %d of %s does not have size 1", dim,
                        shg_sharding_text(&sharding).chars);
    shg_sharding_remove_dim(&sharding, dim);
    return shg_reshape(x, shg_sharding_shape(&sharding));
}

static bool permute_rule(shg_call *call) {
    shg_dims *dims = call->attrs;
    const shg_sharding *in = &call->in[0].sharding;
    unsigned set = 0;
    if (dims->count != in->ndim) return shg_refuse(call, "name each of the %d axes once", in->ndim);
    if (!shg_check_dims(call->ctx, call->op->name, dims, in->ndim, &set)) return false;
    call->in[0].order = SHG_ORDER_ANY;
    call->out[0] = call->in[0];
    for (int d = 0; d < in->ndim; d++) {
        call->out[0].sharding.shape[d] = in->shape[dims->at[d]];
        call->out[0].sharding.partitions[d] = in->partitions[dims->at[d]];
    }
    return true;
}

static void permute_forward(shg_call *call) {
    const shg_dims *dims = call->attrs;
    for (int d = 0; d < dims->count; d++)
        call->blocks[0].strides[d] = call->blocks[1].strides[dims->at[d]];
}

static void permute_vjp(shg_vjp *back) {
    const shg_dims *dims = back->attrs;
    shg_dims inverse = *dims;
    for (int d = 0; d < dims->count; d++) inverse.at[dims->at[d]] = d;
    back->gx[0] = shg_permute(back->gy[0], inverse);
}

shg_tensor shg_permute(shg_tensor x, shg_dims dims) {
    static const shg_op op = {"permute", permute_rule, permute_forward, permute_vjp, .view = true};
    return shg_apply(&op, &x, 1, SHG_ATTRS(dims));
}

shg_tensor shg_transpose(shg_tensor x, int dim_a, int dim_b) {
    static const shg_op op = {"transpose", permute_rule, permute_forward, permute_vjp,
                              .view = true};
    shg_dims dims = shg_shape(x);
    if (!shg_check_dim(x.ctx, "transpose", dim_a, (int)dims.count, &dim_a) ||
        !shg_check_dim(x.ctx, "transpose", dim_b, (int)dims.count, &dim_b))
        return shg_poison(x.ctx);
    for (int d = 0; d < dims.count; d++) dims.at[d] = d == dim_a ? dim_b : d == dim_b ? dim_a : d;
    return shg_apply(&op, &x, 1, SHG_ATTRS(dims));
}
