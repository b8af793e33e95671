/* Reshaping and permuting: views, unless a cut has to move first. */
#include "autograd/op.h"

static int64_t gcd(int64_t a, int64_t b) {
    while (b) {
        int64_t rest = a % b;
        a = b;
        b = rest;
    }
    return a;
}

static int64_t count_after(const shg_dist *dist, int dim) {
    return shg_product(dist->shape + dim + 1, dist->ndim - dim - 1);
}

/* The first axis of `out`, outside `used`, that can carry the cut of `in`'s axis `dim`: the same
 * number of elements precede it, and both or neither have size 1. Otherwise -1. */
static int counterpart(const shg_dist *in, int dim, const shg_dist *out, unsigned used) {
    for (int e = 0; e < out->ndim; e++)
        if (!(used >> e & 1) && (in->shape[dim] == 1) == (out->shape[e] == 1) &&
            shg_product(in->shape, dim) == shg_product(out->shape, e))
            return e;
    return -1;
}

/* Shards must hold whole rows of both shapes; if they do not, `in` is cut afresh. */
static void carry_cut(shg_world *world, shg_dist *in, int dim, shg_dist *out, int out_dim) {
    int64_t in_row = count_after(in, dim), out_row = count_after(out, out_dim);
    int64_t common = gcd(in_row, out_row), granule = out_row / common;
    for (int p = 0; in->cuts[dim] && p < in->cuts[dim]->parts; p++)
        if (in->cuts[dim]->offsets[p] % granule != 0)
            in->cuts[dim] = shg_cut_even(world, in->cuts[dim]->axes, in->shape[dim], granule);
    out->cuts[out_dim] = shg_cut_scaled(world, in->cuts[dim], in_row / common, granule);
}

static void carry_cuts(shg_world *world, shg_dist *in, shg_dist *out) {
    bool empty = shg_product(in->shape, in->ndim) == 0;
    unsigned movable_to = 0, used = 0;
    for (int d = 0; d < in->ndim && !empty; d++)
        if (in->shape[d] > 1 && counterpart(in, d, out, 0) >= 0) movable_to |= 1U << d;
    for (int d = 0; d < in->ndim; d++) {
        if (!in->cuts[d] || movable_to >> d & 1) continue;
        int e = empty ? -1 : counterpart(in, d, out, used);
        if (e < 0) shg_dist_move_cut(world, in, d, movable_to);
        if (e >= 0) out->cuts[e] = in->cuts[d];
        if (e >= 0) used |= 1U << e;
    }
    for (int d = 0; d < in->ndim; d++)
        if (in->cuts[d] && movable_to >> d & 1)
            carry_cut(world, in, d, out, counterpart(in, d, out, 0));
}

/* Whether every axis of `in` that is not of size 1 starts an axis of `out` too. */
static bool only_splits(const shg_dist *in, const shg_dist *out) {
    for (int d = 0; d < in->ndim; d++)
        if (in->shape[d] != 1 && counterpart(in, d, out, 0) < 0) return false;
    return true;
}

static bool only_ones_differ(const shg_dist *in, const shg_dist *out) {
    return only_splits(in, out) && only_splits(out, in);
}

static bool reshape_rule(shg_call *call) {
    const shg_dims *shape = call->attrs;
    shg_spec *in = &call->in[0], *out = &call->out[0];
    out->dtype = in->dtype;
    out->dist = shg_dist_whole((int)shape->count, shape->at);
    out->dist.partial = in->dist.partial;
    if (shg_dist_sharded(&in->dist)) carry_cuts(call->world, &in->dist, &out->dist);
    if (only_ones_differ(&in->dist, &out->dist)) in->order = SHG_ORDER_ANY;
    return true;
}

static void reshape_forward(shg_call *call) {
    const shg_dist *in = &call->in[0].dist, *out = &call->out[0].dist;
    for (int d = 0; call->in[0].order == SHG_ORDER_ANY && d < in->ndim; d++)
        if (in->shape[d] != 1)
            call->blocks[0].strides[counterpart(in, d, out, 0)] = call->blocks[1].strides[d];
}

static void reshape_backward(shg_back *back) {
    back->gx[0] = shg_reshape(back->gy[0], shg_dist_shape(&back->in[0].dist));
}

static const shg_op reshape_op = {"reshape", reshape_rule, reshape_forward, reshape_backward,
                                  .view = true};

static bool complete_shape(shg_ctx *ctx, const shg_dist *in, shg_dims *shape) {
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
             (long)count, shg_dist_text(in).chars,
             shg_shape_text((int)given.count, given.at).chars);
    return false;
}

/* The shape in which only the boundaries between axes that both shapes have remain. */
static shg_dims merged_shape(const shg_dist *in, const shg_dist *out) {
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
    if (!value || !complete_shape(x.ctx, &value->dist, &shape)) return shg_poison(x.ctx);
    const shg_dist *in = &value->dist, out = shg_dist_whole((int)shape.count, shape.at);
    if (!shg_dist_sharded(in) || only_splits(in, &out) || only_splits(&out, in))
        return shg_apply(&reshape_op, &x, 1, &shape, 0);
    /* Merging first and then splitting lets the shards stay even. */
    shg_dims merged = merged_shape(in, &out);
    shg_tensor flat = shg_apply(&reshape_op, &x, 1, &merged, 0);
    shg_tensor result = shg_apply(&reshape_op, &flat, 1, &shape, 0);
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
    shg_dist dist = shg_dist_whole((int)shape.count, shape.at);
    shg_dist_insert_dim(&dist, dim, 1);
    return shg_reshape(x, shg_dist_shape(&dist));
}

shg_tensor shg_squeeze(shg_tensor x, int dim) {
    shg_dims shape = shg_shape(x);
    if (!shg_check_dim(x.ctx, "squeeze", dim, (int)shape.count, &dim)) return shg_poison(x.ctx);
    shg_dist dist = shg_dist_whole((int)shape.count, shape.at);
    if (dist.shape[dim] != 1)
        return shg_fail(x.ctx, SHG_ERR_ARGUMENT, "squeeze: axis %d of %s does not have size 1", dim,
                        shg_dist_text(&dist).chars);
    shg_dist_remove_dim(&dist, dim);
    return shg_reshape(x, shg_dist_shape(&dist));
}

static bool permute_rule(shg_call *call) {
    shg_dims *dims = call->attrs;
    const shg_dist *in = &call->in[0].dist;
    unsigned set = 0;
    if (dims->count != in->ndim) return shg_refuse(call, "name each of the %d axes once", in->ndim);
    if (!shg_check_dims(call->ctx, call->op->name, dims, in->ndim, &set)) return false;
    call->in[0].order = SHG_ORDER_ANY;
    call->out[0] = call->in[0];
    for (int d = 0; d < in->ndim; d++) {
        call->out[0].dist.shape[d] = in->shape[dims->at[d]];
        call->out[0].dist.cuts[d] = in->cuts[dims->at[d]];
    }
    return true;
}

static void permute_forward(shg_call *call) {
    const shg_dims *dims = call->attrs;
    for (int d = 0; d < dims->count; d++)
        call->blocks[0].strides[d] = call->blocks[1].strides[dims->at[d]];
}

static void permute_backward(shg_back *back) {
    const shg_dims *dims = back->attrs;
    shg_dims inverse = *dims;
    for (int d = 0; d < dims->count; d++) inverse.at[dims->at[d]] = d;
    back->gx[0] = shg_permute(back->gy[0], inverse);
}

shg_tensor shg_permute(shg_tensor x, shg_dims dims) {
    static const shg_op op = {"permute", permute_rule, permute_forward, permute_backward,
                              .view = true};
    return shg_apply(&op, &x, 1, &dims, sizeof dims);
}

shg_tensor shg_transpose(shg_tensor x, int dim_a, int dim_b) {
    shg_dims dims = shg_shape(x);
    if (!shg_check_dim(x.ctx, "transpose", dim_a, (int)dims.count, &dim_a) ||
        !shg_check_dim(x.ctx, "transpose", dim_b, (int)dims.count, &dim_b))
        return shg_poison(x.ctx);
    for (int d = 0; d < dims.count; d++) dims.at[d] = d == dim_a ? dim_b : d == dim_b ? dim_a : d;
    return shg_permute(x, dims);
}
