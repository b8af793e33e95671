#include "ops/fno/modes.h"

shg_spectral_params shg_spectral_params_of(const shg_dist *field, bool inverse, bool gelu) {
    shg_spectral_params params;
    memset(&params, 0, sizeof params);
    params.inverse = inverse;
    params.gelu = gelu;
    for (int d = 2; d < field->ndim && d < 2 + SHG_MAX_GRID; d++)
        params.grid[d - 2] = field->shape[d];
    return params;
}

shg_spec shg_modes_spec(shg_dtype real, const shg_dist *field, const shg_dist *modes) {
    shg_spec spec = {true, shg_complex_dtype(real), SHG_ORDER_DENSE,
                     shg_dist_whole(modes->ndim, modes->shape)};
    spec.dist.shape[0] = field->shape[0];
    spec.dist.shape[1] = field->shape[1];
    spec.dist.cuts[0] = field->cuts[0];
    return spec;
}

typedef struct {
    shg_dist result; /* for an analysis, only the numbers of modes count */
    bool inverse, gelu;
} transform;

static bool analyse_rule(shg_call *call) {
    const transform *attrs = call->attrs;
    shg_dtype real = shg_field_dtype(call);
    shg_dist field = shg_field_dist(call->world, &call->in[0].dist);
    call->in[0] = shg_field_spec(real, &field, field.shape[1]);
    call->out[0] = shg_modes_spec(real, &field, &attrs->result);
    call->out[0].dist.partial = shg_dist_sharded(&field) & ~shg_cut_axes(field.cuts[0]);
    return true;
}

static void analyse_forward(shg_call *call) {
    const transform *attrs = call->attrs;
    shg_spectral_params params =
        shg_spectral_params_of(&call->in[0].dist, attrs->inverse, attrs->gelu);
    shg_launch(call, &shg_kernel_analyse, &params);
}

static void analyse_backward(shg_back *back) {
    const transform *attrs = back->attrs;
    back->gx[0] = shg_synthesise(back->gy[0], &back->in[0].dist, attrs->inverse);
}

shg_tensor shg_analyse(shg_tensor x, const shg_dist *kept, bool inverse, bool gelu) {
    static const shg_op plain = {.name = "analyse",
                                 .rule = analyse_rule,
                                 .forward = analyse_forward,
                                 .backward = analyse_backward};
    static const shg_op activated = {
        .name = "analyse", .rule = analyse_rule, .forward = analyse_forward};
    transform attrs = {shg_dist_whole(kept->ndim, kept->shape), inverse, gelu};
    return shg_apply(gelu ? &activated : &plain, &x, 1, &attrs, sizeof attrs);
}

static bool synthesise_rule(shg_call *call) {
    const transform *attrs = call->attrs;
    shg_dtype real = shg_field_dtype(call);
    call->out[0] = shg_field_spec(real, &attrs->result, call->in[0].dist.shape[1]);
    call->in[0] = shg_modes_spec(real, &call->out[0].dist, &call->in[0].dist);
    return true;
}

static void synthesise_forward(shg_call *call) {
    const transform *attrs = call->attrs;
    shg_spectral_params params = shg_spectral_params_of(&attrs->result, attrs->inverse, false);
    const shg_block blocks[5] = {call->blocks[0], call->blocks[1]};
    shg_world_launch(call->world, &shg_kernel_block, blocks, SHG_LENGTH(blocks), &params);
}

static void synthesise_backward(shg_back *back) {
    const transform *attrs = back->attrs;
    back->gx[0] = shg_analyse(back->gy[0], &back->in[0].dist, attrs->inverse, false);
}

shg_tensor shg_synthesise(shg_tensor modes, const shg_dist *field, bool inverse) {
    static const shg_op op = {.name = "synthesise",
                              .rule = synthesise_rule,
                              .forward = synthesise_forward,
                              .backward = synthesise_backward};
    transform attrs = {*field, inverse, false};
    return shg_apply(&op, &modes, 1, &attrs, sizeof attrs);
}

/* A mix runs over a space of (rows, columns, depth, modes...), and each tensor has two of the first
 * three axes. Splitting that space settles all of their placements at once. */
enum { ROWS, COLUMNS, DEPTH };

static void join_space(shg_dist *space, const shg_dist *operand, const int *axes) {
    for (int d = 0; d < operand->ndim; d++) {
        int axis = d < 2 ? axes[d] : d + 1;
        space->shape[axis] = operand->shape[d];
        if (operand->cuts[d]) shg_dist_set_cut(space, axis, operand->cuts[d]);
    }
}

static shg_spec face_of(const shg_dist *space, const int *axes, shg_dtype dtype) {
    shg_spec spec = {.present = true, .dtype = dtype, .dist.ndim = space->ndim - 1};
    for (int d = 0; d < spec.dist.ndim; d++) {
        int axis = d < 2 ? axes[d] : d + 1;
        spec.dist.shape[d] = space->shape[axis];
        spec.dist.cuts[d] = space->cuts[axis];
    }
    return spec;
}

static bool mix_rule(shg_call *call) {
    static const int operand_axes[][2][2] = {
        [SHG_MIX_AB] = {{ROWS, DEPTH}, {DEPTH, COLUMNS}},
        [SHG_MIX_ABH] = {{ROWS, DEPTH}, {COLUMNS, DEPTH}},
        [SHG_MIX_AHB] = {{DEPTH, ROWS}, {DEPTH, COLUMNS}},
    };
    shg_mix_form form = ((const shg_mix_params *)call->attrs)->form;
    shg_dtype dtype = shg_complex_dtype(shg_field_dtype(call));
    shg_dist space = {.ndim = call->in[0].dist.ndim + 1};
    for (int i = 0; i < 2; i++) join_space(&space, &call->in[i].dist, operand_axes[form][i]);
    for (int i = 0; i < 2; i++) call->in[i] = face_of(&space, operand_axes[form][i], dtype);
    call->out[0] = face_of(&space, (const int[]){ROWS, COLUMNS}, dtype);
    call->out[0].dist.partial = shg_cut_axes(space.cuts[DEPTH]);
    call->saves =
        (call->tracked & 1 ? SHG_SAVE_INPUT(1) : 0) | (call->tracked & 2 ? SHG_SAVE_INPUT(0) : 0);
    return true;
}

static void mix_forward(shg_call *call) {
    shg_launch(call, &shg_kernel_mix, call->attrs);
}

static void mix_backward(shg_back *back) {
    shg_mix_form form = ((const shg_mix_params *)back->attrs)->form;
    shg_tensor a = back->x[0], b = back->x[1], g = shg_summed(back->gy[0]);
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
        .name = "mix_modes", .rule = mix_rule, .forward = mix_forward, .backward = mix_backward};
    shg_mix_params params = {form};
    return shg_apply(&op, (shg_tensor[]){a, b}, 2, &params, sizeof params);
}

shg_tensor shg_modes_beside(shg_tensor modes, const shg_dist *weight) {
    const shg_value *value = shg_get(modes, "mix_modes");
    if (!value) return shg_poison(modes.ctx);
    shg_dist dist = value->dist;
    dist.partial = 0;
    for (int d = 2; d < dist.ndim; d++)
        if (weight->cuts[d]) shg_dist_set_cut(&dist, d, weight->cuts[d]);
    return shg_to_dist(modes, &dist);
}
