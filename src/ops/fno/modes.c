#include "ops/fno/modes.h"

shg_spectral_params shg_spectral_params_of(const shg_sharding *field, bool inverse, bool gelu) {
    shg_spectral_params params;
    memset(&params, 0, sizeof params);
    params.inverse = inverse;
    params.gelu = gelu;
    for (int d = 2; d < field->ndim && d < 2 + SHG_MAX_GRID; d++)
        params.grid[d - 2] = field->shape[d];
    return params;
}

shg_spec shg_modes_spec(shg_dtype real, const shg_sharding *field, const shg_sharding *modes) {
    shg_spec spec = {true, shg_complex_dtype(real), SHG_ORDER_DENSE,
                     shg_sharding_replicated(modes->ndim, modes->shape)};
    spec.sharding.shape[0] = field->shape[0];
    spec.sharding.shape[1] = field->shape[1];
    spec.sharding.partitions[0] = field->partitions[0];
    return spec;
}

typedef struct {
    shg_sharding result; /* for the forward transform, only the numbers of modes count */
    int32_t inverse, gelu;
} transform;

static bool dft_rule(shg_call *call) {
    const transform *attrs = call->attrs;
    shg_dtype real = shg_field_dtype(call);
    shg_sharding field = shg_field_sharding(call->world, &call->in[0].sharding);
    call->in[0] = shg_field_spec(real, &field, field.shape[1]);
    call->out[0] = shg_modes_spec(real, &field, &attrs->result);
    call->out[0].sharding.partial =
        shg_sharding_sharded(&field) & ~shg_partition_axes(field.partitions[0]);
    return true;
}

static void dft_forward(shg_call *call) {
    const transform *attrs = call->attrs;
    shg_spectral_params params =
        shg_spectral_params_of(&call->in[0].sharding, attrs->inverse, attrs->gelu);
    shg_launch(call, &shg_kernel_truncated_dft, &params);
}

static void dft_vjp(shg_vjp *back) {
    const transform *attrs = back->attrs;
    back->gx[0] = shg_inverse_truncated_dft(back->gy[0], &back->in[0].sharding, attrs->inverse);
}

shg_tensor shg_truncated_dft(shg_tensor x, const shg_sharding *kept, bool inverse, bool gelu) {
    static const shg_op plain = {.name = "truncated_dft",
                                 .rule = dft_rule,
                                 .forward = dft_forward,
                                 .vjp = dft_vjp,
                                 .shardings = 1};
    static const shg_op activated = {
        .name = "truncated_dft", .rule = dft_rule, .forward = dft_forward, .shardings = 1};
    transform attrs = {shg_sharding_replicated(kept->ndim, kept->shape), inverse, gelu};
    return shg_apply(gelu ? &activated : &plain, &x, 1, SHG_ATTRS(attrs));
}

static bool inverse_dft_rule(shg_call *call) {
    const transform *attrs = call->attrs;
    shg_dtype real = shg_field_dtype(call);
    call->out[0] = shg_field_spec(real, &attrs->result, call->in[0].sharding.shape[1]);
    call->in[0] = shg_modes_spec(real, &call->out[0].sharding, &call->in[0].sharding);
    return true;
}

static void inverse_dft_forward(shg_call *call) {
    const transform *attrs = call->attrs;
    shg_spectral_params params = shg_spectral_params_of(&attrs->result, attrs->inverse, false);
    const shg_block blocks[5] = {call->blocks[0], call->blocks[1]};
    shg_world_launch(call->world, &shg_kernel_block, blocks, SHG_LENGTH(blocks), &params);
}

static void inverse_dft_vjp(shg_vjp *back) {
    const transform *attrs = back->attrs;
    back->gx[0] = shg_truncated_dft(back->gy[0], &back->in[0].sharding, attrs->inverse, false);
}

shg_tensor shg_inverse_truncated_dft(shg_tensor modes, const shg_sharding *field, bool inverse) {
    static const shg_op op = {.name = "inverse_truncated_dft",
                              .rule = inverse_dft_rule,
                              .forward = inverse_dft_forward,
                              .vjp = inverse_dft_vjp,
                              .shardings = 1};
    transform attrs = {*field, inverse, false};
    return shg_apply(&op, &modes, 1, SHG_ATTRS(attrs));
}

/* A mix runs over a space of (rows, columns, depth, modes...), and each tensor has two of the first
 * three axes. */
enum { ROWS, COLUMNS, DEPTH };

static shg_labels mix_labels(const int *axes) {
    shg_labels labels = {{axes[0], axes[1]}};
    for (int d = 2; d < SHG_MAX_DIMS; d++) labels.at[d] = d + 1;
    return labels;
}

static bool mix_rule(shg_call *call) {
    static const int operand_axes[][2][2] = {
        [SHG_MIX_AB] = {{ROWS, DEPTH}, {DEPTH, COLUMNS}},
        [SHG_MIX_ABH] = {{ROWS, DEPTH}, {COLUMNS, DEPTH}},
        [SHG_MIX_AHB] = {{DEPTH, ROWS}, {DEPTH, COLUMNS}},
    };
    shg_mix_form form = ((const shg_mix_params *)call->attrs)->form;
    shg_dtype dtype = shg_complex_dtype(shg_field_dtype(call));
    shg_term terms[2];
    for (int i = 0; i < 2; i++)
        terms[i] = shg_term_of(&call->in[i], mix_labels(operand_axes[form][i]));
    shg_space space = {0};
    if (!shg_propagate(call->world, &space, terms, SHG_LENGTH(terms))) return false;
    call->in[0].dtype = call->in[1].dtype = call->out[0].dtype = dtype;
    call->out[0].sharding = shg_space_result(&space, call->in[0].sharding.ndim,
                                             mix_labels((const int[]){ROWS, COLUMNS}));
    call->saves =
        (call->tracked & 1 ? SHG_SAVE_INPUT(1) : 0) | (call->tracked & 2 ? SHG_SAVE_INPUT(0) : 0);
    return true;
}

static void mix_forward(shg_call *call) {
    shg_launch(call, &shg_kernel_mix, call->attrs);
}

static void mix_vjp(shg_vjp *back) {
    shg_mix_form form = ((const shg_mix_params *)back->attrs)->form;
    shg_tensor a = back->x[0], b = back->x[1], g = shg_reduce_partial(back->gy[0]);
    if (back->needs[0])
        back->gx[0] = form == SHG_MIX_AHB
                          ? shg_mix(b, g, SHG_MIX_ABH)
                          : shg_mix(g, b, form == SHG_MIX_AB ? SHG_MIX_ABH : SHG_MIX_AB);
    if (back->needs[1])
        back->gx[1] = form == SHG_MIX_ABH
                          ? shg_mix(g, a, SHG_MIX_AHB)
                          : shg_mix(a, g, form == SHG_MIX_AB ? SHG_MIX_AHB : SHG_MIX_AB);
}

shg_tensor shg_mix(shg_tensor a, shg_tensor b, shg_mix_form form) {
    static const shg_op op = {
        .name = "mix_modes", .rule = mix_rule, .forward = mix_forward, .vjp = mix_vjp};
    shg_mix_params params = {form};
    return shg_apply(&op, (shg_tensor[]){a, b}, 2, SHG_ATTRS(params));
}

shg_tensor shg_modes_beside(shg_tensor modes, const shg_sharding *weight) {
    const shg_value *value = shg_get(modes, "mix_modes");
    if (!value) return shg_poison(modes.ctx);
    shg_sharding sharding = value->sharding;
    sharding.partial = 0;
    for (int d = 2; d < sharding.ndim; d++)
        if (weight->partitions[d]) shg_sharding_set_partition(&sharding, d, weight->partitions[d]);
    return shg_to_sharding(modes, &sharding);
}
