/* Sums, means and maxima. The ops keep reduced axes, with size 1; a view then drops them. */
#include "ops/reduce/reduce.h"

#include "dist/exchange/exchange.h"
#include "kernels/elementwise/kernel.h"
#include "kernels/reduce/kernel.h"

typedef struct {
    uint64_t dims;
    shg_reduce_params params;
} reduction;

/* Returns the mesh axes that split the reduced axes. */
static shg_axes collapse(shg_call *call) {
    const reduction *r = call->attrs;
    shg_sharding *out = &call->out[0].sharding;
    shg_axes axes = 0;
    call->out[0] = call->in[0];
    call->in[0].order = SHG_ORDER_ANY;
    for (int d = 0; d < out->ndim; d++) {
        if (!(r->dims >> d & 1)) continue;
        axes |= shg_partition_axes(out->partitions[d]);
        out->shape[d] = 1;
        out->partitions[d] = NULL;
    }
    return axes;
}

static bool sum_rule(shg_call *call) {
    call->in[0].dtype = shg_promote(call->in[0].dtype, SHG_I64);
    shg_axes axes = collapse(call);
    call->out[0].sharding.partial |= axes;
    return true;
}

/* Each rank divides its own sum by the global count. */
static bool mean_rule(shg_call *call) {
    reduction *r = call->attrs;
    const shg_sharding *in = &call->in[0].sharding;
    double count = 1;
    for (int d = 0; d < in->ndim; d++) count *= r->dims >> d & 1 ? (double)in->shape[d] : 1;
    r->params.scale = 1 / count;
    call->in[0].dtype = shg_float_dtype(call->in[0].dtype);
    return sum_rule(call);
}

static void sum_forward(shg_call *call) {
    shg_launch(call, &shg_kernel_reduce, &((const reduction *)call->attrs)->params);
}

static void sum_defer(const shg_call *call, shg_value *const *in, shg_value **out) {
    shg_result result = shg_result_of(call, 0);
    out[0] = shg_defer_sum(&result, in[0], ((const reduction *)call->attrs)->params.scale);
}

static void sum_vjp(shg_vjp *back) {
    double scale = ((const reduction *)back->attrs)->params.scale;
    shg_tensor g = scale == 1 ? back->gy[0] : shg_mul_scalar(back->gy[0], scale);
    back->gx[0] = shg_broadcast_to(g, &back->in[0].sharding);
}

static bool max_rule(shg_call *call) {
    reduction *r = call->attrs;
    shg_spec *in = &call->in[0];
    if (shg_is_complex(in->dtype)) return shg_refuse(call, "complex numbers have no order");
    for (int d = 0; d < in->sharding.ndim; d++)
        if (r->dims >> d & 1 && in->sharding.shape[d] == 0)
            return shg_refuse(call, "axis %d is empty, so it has no maximum", d);
    r->params.max = true;
    in->sharding.partial = 0;
    collapse(call);
    return true;
}

/* Each rank's maximum is one element of a small tensor, which is gathered and reduced again. */
static void max_forward(shg_call *call) {
    shg_ctx *ctx = call->ctx;
    const reduction *r = call->attrs;
    shg_sharding spread = call->out[0].sharding, gathered = spread;
    for (int d = 0; d < spread.ndim; d++) {
        const shg_partition *partition = call->in[0].sharding.partitions[d];
        if (!(r->dims >> d & 1) || !partition) continue;
        spread.shape[d] = gathered.shape[d] = partition->parts;
        spread.partitions[d] =
            shg_partition_even(call->world, partition->axes, partition->parts, 1);
    }
    if (shg_sharding_equal(&spread, &gathered)) {
        sum_forward(call);
        return;
    }
    shg_value *own = shg_value_new(ctx, call->out[0].dtype, &spread, SHG_ORDER_DENSE);
    shg_value *all = shg_value_new(ctx, call->out[0].dtype, &gathered, SHG_ORDER_DENSE);
    if (own && all) {
        shg_block first[] = {shg_value_block(ctx, own), call->blocks[1]};
        shg_block second[] = {call->blocks[0], shg_value_block(ctx, all)};
        shg_world_launch(call->world, &shg_kernel_reduce, first, 2, &r->params);
        shg_run_exchange(call->world, &(shg_exchange){.from = &spread, .to = &gathered}, &second[1],
                         &first[0]);
        shg_world_launch(call->world, &shg_kernel_reduce, second, 2, &r->params);
    }
    shg_value_unref(ctx, own);
    shg_value_unref(ctx, all);
}

shg_tensor shg_reaches_maximum(shg_tensor x, shg_tensor maximum) {
    shg_tensor equal = shg_equal(x, maximum);
    return shg_is_float(shg_dtype_of(x)) ? shg_logical_or(equal, shg_not_equal(x, x)) : equal;
}

static void max_vjp(shg_vjp *back) {
    shg_tensor wins = shg_reaches_maximum(back->x[0], back->y[0]);
    shg_tensor share = shg_div(back->gy[0], shg_sum_to(wins, &back->out[0].sharding));
    back->gx[0] = shg_where(wins, share, shg_scalar_like(share, 0));
}

static const shg_op sum_op = {"sum", sum_rule, sum_forward, .vjp = sum_vjp, .defer = sum_defer};
static const shg_op mean_op = {"mean", mean_rule, sum_forward, .vjp = sum_vjp, .defer = sum_defer};
static const shg_op max_op = {"max", max_rule, max_forward, max_vjp,
                              .saves = SHG_SAVE_INPUTS | SHG_SAVE_OUTPUT(0)};

/* Reduces the axes in `dims`, and then drops those in `dropped`. */
static shg_tensor reduce(const shg_op *op, shg_tensor x, unsigned dims, unsigned dropped) {
    reduction r = {dims, {.scale = 1}};
    shg_tensor kept = shg_apply(op, &x, 1, SHG_ATTRS(r));
    shg_dims shape = shg_shape(kept), rest = {0};
    for (int d = 0; d < shape.count; d++)
        if (!(dropped >> d & 1)) rest.at[rest.count++] = shape.at[d];
    if (rest.count == shape.count) return kept;
    shg_tensor result = shg_reshape(kept, rest);
    shg_release(kept);
    return result;
}

static shg_tensor reduce_over(const shg_op *op, shg_tensor x, shg_dims dims, bool keep_dims) {
    const shg_value *value = shg_get(x, op->name);
    unsigned set = 0;
    if (!value || !shg_check_dims(x.ctx, op->name, &dims, value->sharding.ndim, &set))
        return shg_poison(x.ctx);
    return reduce(op, x, set, keep_dims ? 0 : set);
}

shg_dims shg_all_dims(shg_tensor x) {
    shg_dims dims = {0};
    for (int64_t d = 0, ndim = shg_shape(x).count; d < ndim; d++) dims.at[dims.count++] = d;
    return dims;
}

int64_t shg_reduced_count(const char *name, shg_tensor x, shg_dims *dims) {
    const shg_value *value = shg_get(x, name);
    unsigned set = 0;
    if (!value || !shg_check_dims(x.ctx, name, dims, value->sharding.ndim, &set)) return -1;
    int64_t count = 1;
    for (int i = 0; i < dims->count; i++) count *= value->sharding.shape[dims->at[i]];
    return count;
}

shg_tensor shg_sum(shg_tensor x) {
    return reduce(&sum_op, x, ~0U, ~0U);
}

shg_tensor shg_mean(shg_tensor x) {
    return reduce(&mean_op, x, ~0U, ~0U);
}

shg_tensor shg_max(shg_tensor x) {
    return reduce(&max_op, x, ~0U, ~0U);
}

shg_tensor shg_sum_over(shg_tensor x, shg_dims dims, bool keep_dims) {
    return reduce_over(&sum_op, x, dims, keep_dims);
}

shg_tensor shg_mean_over(shg_tensor x, shg_dims dims, bool keep_dims) {
    return reduce_over(&mean_op, x, dims, keep_dims);
}

shg_tensor shg_max_over(shg_tensor x, shg_dims dims, bool keep_dims) {
    return reduce_over(&max_op, x, dims, keep_dims);
}
