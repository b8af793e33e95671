/* The rule of elementwise ops: promote, broadcast, and split as the largest operand is. */
#include "ops/elementwise/map.h"

#include <math.h>

static bool is_whole(double value) {
    return value == floor(value) && fabs(value) < 0x1p63;
}

/* An infinite bound is no bound, so it suits integers too. */
static bool suits_integers(shg_map_fn fn, double scalar) {
    return fn == SHG_MAP_CLAMP ? scalar == floor(scalar) : is_whole(scalar);
}

/* The type that the inputs from `first` on are converted to: their promotion, or else the next kind
 * that the function takes. Logic takes every type as bool. */
static shg_dtype common_dtype(const shg_call *call, int first) {
    const shg_map_params *params = call->attrs;
    shg_map_fn fn = params->fn;
    if (!shg_map_has(fn, SHG_ON_ANY & ~SHG_ON_BOOL)) return SHG_BOOL;
    shg_dtype dtype = call->in[first].dtype;
    for (int i = first + 1; i < call->input_count; i++)
        dtype = shg_promote(dtype, call->in[i].dtype);
    if (dtype == SHG_BOOL && !shg_map_takes(fn, dtype)) dtype = SHG_I64;
    bool whole = suits_integers(fn, params->a) && suits_integers(fn, params->b);
    return dtype == SHG_I64 && !(shg_map_takes(fn, dtype) && whole) ? SHG_F32 : dtype;
}

/* The sums that stay pending through a linear op. `pending` has each input's. */
static shg_axes partial_axes(const shg_call *call, const shg_axes *pending) {
    const shg_map_params *params = call->attrs;
    const shg_sharding *out = &call->out[0].sharding;
    shg_axes partial = 0;
    if (!((const shg_map_op *)call->op)->linear || !isfinite(params->a)) return 0;
    for (int i = 0; i < call->input_count; i++) {
        if (call->in[i].dtype == SHG_BOOL) return 0;
        if (shg_same_shape(&call->in[i].sharding, out)) partial |= pending[i];
    }
    return partial & ~shg_sharding_sharded(out);
}

bool shg_map_rule(shg_call *call) {
    shg_map_fn fn = ((const shg_map_params *)call->attrs)->fn;
    int first = fn == SHG_MAP_WHERE; /* the first input that is promoted */
    if (first && call->in[0].dtype != SHG_BOOL)
        return shg_refuse(call, "the condition must be bool, as a comparison gives");
    shg_dtype dtype = common_dtype(call, first);
    if (!shg_map_takes(fn, dtype))
        return shg_refuse(call, "complex numbers are not supported; take shg_real() or shg_abs()");

    shg_spec *out = &call->out[0];
    shg_axes pending[SHG_MAX_INPUTS] = {0};
    for (int i = 0; i < call->input_count; i++) pending[i] = call->in[i].sharding.partial;
    if (!shg_broadcast_inputs(call, &out->sharding)) return false;
    out->sharding.partial = partial_axes(call, pending);
    out->dtype = shg_map_result_dtype(fn, dtype);
    out->order = SHG_ORDER_ANY;
    for (int i = 0; i < call->input_count; i++) {
        shg_spec *in = &call->in[i];
        bool stays_real = i == 1 && shg_is_complex(dtype) && !shg_is_complex(in->dtype) &&
                          shg_map_has(fn, SHG_ON_COMPLEX_BY_REAL);
        if (i >= first) in->dtype = stays_real ? shg_real_dtype(dtype) : dtype;
        in->order = SHG_ORDER_ANY;
        in->sharding.partial = out->sharding.partial;
    }
    return true;
}

void shg_map_forward(shg_call *call) {
    for (int i = 1; i <= call->input_count; i++)
        call->blocks[i] = shg_block_broadcast(&call->blocks[i], &call->blocks[0]);
    shg_launch(call, &shg_kernel_map, call->attrs);
}

shg_tensor shg_map_with(const shg_map_op *op, const shg_tensor *inputs, double a, double b) {
    shg_map_params params = {.fn = op->fn, .a = a, .b = b};
    return shg_apply(&op->op, inputs, shg_map_arity(op->fn), SHG_ATTRS(params));
}

void shg_zero_vjp(shg_vjp *back) {
    (void)back;
}

shg_tensor shg_scalar_like(shg_tensor x, double value) {
    const shg_value *model = shg_get(x, "scalar_like");
    if (!model) return shg_poison(x.ctx);
    shg_dtype dtype = shg_promote(model->dtype, is_whole(value) ? SHG_I64 : SHG_F32);
    return shg_constant(x.ctx, dtype, &(shg_sharding){0}, value);
}
