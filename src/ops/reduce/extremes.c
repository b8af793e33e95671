/* Minima, and the positions of minima and maxima. All are found by shg_max_over(), so each sends
 * one value for each result. */
#include "kernels/elementwise/kernel.h"
#include "ops/reduce/reduce.h"

static bool check_ordered(const char *name, shg_tensor x, shg_dims *dims) {
    int64_t count = shg_reduced_count(name, x, dims);
    if (count >= 0 && shg_is_complex(shg_dtype_of(x)))
        shg_fail(x.ctx, SHG_ERR_ARGUMENT, "%s: complex numbers have no order", name);
    else if (count == 0)
        shg_fail(x.ctx, SHG_ERR_ARGUMENT, "%s: an axis of %s is empty, so there is none to choose",
                 name, shg_sharding_text(&shg_peek(x)->sharding).chars);
    return !shg_failed(x.ctx);
}

/* Reverses the order of the type's values, exactly, and is its own inverse. */
static shg_tensor mirrored(shg_tensor x) {
    if (shg_dtype_of(x) == SHG_BOOL) return shg_logical_not(x);
    return shg_dtype_of(x) == SHG_I64 ? shg_add_scalar(shg_neg(x), -1) : shg_neg(x);
}

shg_tensor shg_min_over(shg_tensor x, shg_dims dims, bool keep_dims) {
    if (!check_ordered("min", x, &dims)) return shg_poison(x.ctx);
    shg_scope_begin(x.ctx);
    return shg_scope_end(x.ctx, mirrored(shg_max_over(mirrored(x), dims, keep_dims)));
}

shg_tensor shg_min(shg_tensor x) {
    return shg_min_over(x, shg_all_dims(x), false);
}

typedef struct {
    int64_t dim, step;
} ramp;

static bool ramp_rule(shg_call *call) {
    const ramp *attrs = call->attrs;
    shg_sharding *out = &call->out[0].sharding;
    call->in[0].order = SHG_ORDER_ANY;
    call->out[0].dtype = SHG_I64;
    *out = call->in[0].sharding;
    out->partial = 0;
    for (int d = 0; d < out->ndim; d++) {
        if (d == attrs->dim) continue;
        out->shape[d] = 1;
        out->partitions[d] = NULL;
    }
    return true;
}

static void ramp_forward(shg_call *call) {
    const ramp *attrs = call->attrs;
    shg_block line = call->blocks[0];
    line.ndim = (int)attrs->dim + 1; /* the kernel counts along the last axis */
    shg_world_launch(call->world, &shg_kernel_fill, &line, 1,
                     &(shg_fill_params){.step = (double)attrs->step});
}

/* Minus each element's row-major position within the axes `dims`, split as `x` is. */
static shg_tensor negated_positions(shg_tensor x, shg_dims dims) {
    static const shg_op op = {"positions", ramp_rule, ramp_forward, .constant = true};
    shg_tensor sum = shg_constant(x.ctx, SHG_I64, &(shg_sharding){0}, 0);
    unsigned set = 0;
    for (int i = 0; i < dims.count; i++) set |= 1U << dims.at[i];
    for (ramp attrs = {SHG_MAX_DIMS - 1, -1}; attrs.dim >= 0; attrs.dim--) {
        if (!(set >> attrs.dim & 1)) continue;
        sum = shg_add(sum, shg_apply(&op, &x, 1, SHG_ATTRS(attrs)));
        attrs.step *= shg_size(x, (int)attrs.dim);
    }
    return sum;
}

static shg_tensor first_extreme(const char *name, shg_tensor x, shg_dims dims, bool keep_dims,
                                bool smallest) {
    shg_ctx *ctx = x.ctx;
    if (!check_ordered(name, x, &dims)) return shg_poison(ctx);
    shg_scope_begin(ctx);
    shg_no_grad_begin(ctx);
    x = shg_reduce_partial(smallest ? mirrored(x) : x);
    shg_tensor wins = shg_reaches_maximum(x, shg_max_over(x, dims, true));
    shg_tensor positions = negated_positions(x, dims);
    positions = shg_where(wins, positions, shg_scalar_like(positions, (double)-SHG_MAX_ELEMENTS));
    shg_tensor first = shg_neg(shg_max_over(positions, dims, keep_dims));
    shg_no_grad_end(ctx);
    return shg_scope_end(ctx, first);
}

shg_tensor shg_argmax_over(shg_tensor x, shg_dims dims, bool keep_dims) {
    return first_extreme("argmax", x, dims, keep_dims, false);
}

shg_tensor shg_argmin_over(shg_tensor x, shg_dims dims, bool keep_dims) {
    return first_extreme("argmin", x, dims, keep_dims, true);
}

shg_tensor shg_argmax(shg_tensor x) {
    return shg_argmax_over(x, shg_all_dims(x), false);
}

shg_tensor shg_argmin(shg_tensor x) {
    return shg_argmin_over(x, shg_all_dims(x), false);
}
