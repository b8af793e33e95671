/* The rule of elementwise ops: promote, broadcast, and split as the largest operand is. */
#include "ops/elementwise/map.h"

#include <math.h>

static bool is_whole(double value) {
    return value == floor(value) && fabs(value) < 0x1p63;
}

static bool suits_integers(const shg_map_op *row, double scalar) {
    return row->fn == SHG_MAP_CLAMP ? scalar == floor(scalar) : is_whole(scalar);
}

static bool choose_type(shg_call *call, const shg_map_op *row, int first, shg_dtype *dtype) {
    const shg_map_params *params = call->attrs;
    *dtype = call->in[first].dtype;
    for (int i = first + 1; i < call->input_count; i++)
        *dtype = shg_promote(*dtype, call->in[i].dtype);
    bool whole = suits_integers(row, params->a) && suits_integers(row, params->b);
    if (*dtype == SHG_BOOL && !(row->kinds & SHG_ON_BOOL)) *dtype = SHG_I64;
    if (*dtype == SHG_I64 && !(row->kinds & SHG_ON_INT && whole)) *dtype = SHG_F32;
    if (shg_is_complex(*dtype) && !(row->kinds & SHG_ON_COMPLEX))
        return shg_refuse(call, "complex numbers are not supported; take shg_real() or shg_abs()");
    return true;
}

static shg_dtype result_type(shg_gives gives, shg_dtype dtype) {
    if (gives == SHG_GIVES_BOOL) return SHG_BOOL;
    if (gives == SHG_GIVES_COMPLEX) return shg_complex_dtype(dtype);
    return gives == SHG_GIVES_REAL && shg_is_complex(dtype) ? shg_real_dtype(dtype) : dtype;
}

bool shg_map_rule(shg_call *call) {
    const shg_map_op *row = (const shg_map_op *)call->op;
    const shg_map_params *params = call->attrs;
    int first = row->fn == SHG_MAP_WHERE; /* the first input that is promoted */
    shg_sharding *out = &call->out[0].sharding;
    shg_dtype dtype = SHG_F32;
    if (first && call->in[0].dtype != SHG_BOOL)
        return shg_refuse(call, "the condition must be bool, as a comparison gives");
    if (!choose_type(call, row, first, &dtype)) return false;
    shg_axes pending[SHG_MAX_INPUTS] = {0};
    for (int i = 0; i < call->input_count; i++) pending[i] = call->in[i].sharding.partial;
    if (!shg_broadcast_inputs(call, out)) return false;
    for (int i = 0; row->linear && isfinite(params->a) && i < call->input_count; i++)
        if (shg_same_shape(&call->in[i].sharding, out))
            out->partial |= pending[i] & ~shg_sharding_sharded(out);
    for (int i = 0; i < call->input_count; i++)
        if (call->in[i].dtype == SHG_BOOL) out->partial = 0;
    for (int i = 0; i < call->input_count; i++) {
        shg_spec *in = &call->in[i];
        bool stays_real = row->real_second && i == 1 && !shg_is_complex(in->dtype);
        if (i >= first) in->dtype = stays_real ? result_type(SHG_GIVES_REAL, dtype) : dtype;
        in->order = SHG_ORDER_ANY;

        in->sharding.partial = out->partial;
    }
    call->out[0].dtype = result_type(row->gives, dtype);
    call->out[0].order = SHG_ORDER_ANY;
    return true;
}

void shg_map_forward(shg_call *call) {
    for (int i = 1; i <= call->input_count; i++)
        call->blocks[i] = shg_block_broadcast(&call->blocks[i], &call->blocks[0]);
    shg_launch(call, &shg_kernel_map, call->attrs);
}

shg_tensor shg_map_with(const shg_map_op *row, const shg_tensor *inputs, double a, double b) {
    shg_map_params params = {.fn = row->fn, .a = a, .b = b};
    return shg_apply(&row->op, inputs, shg_map_arity(row->fn), SHG_ATTRS(params));
}

shg_tensor shg_scalar_like(shg_tensor x, double value) {
    const shg_value *model = shg_get(x, "scalar_like");
    if (!model) return shg_poison(x.ctx);
    shg_dtype dtype = shg_promote(model->dtype, is_whole(value) ? SHG_I64 : SHG_F32);
    return shg_constant(x.ctx, dtype, &(shg_sharding){0}, value);
}
