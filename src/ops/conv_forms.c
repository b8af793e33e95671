/* The convolution's three forms, as one op that needs no communication. The gradient of any form
 * by an operand is that operand's own form, so derivatives of every order follow. */
#include "ops/activation.h"
#include "ops/conv.h"

enum { BIAS = 2, BEFORE_GELU = 1 };

typedef struct {
    shg_conv_plan plan;
    shg_conv_form form;
    bool gelu;
} conv_attrs;

/* Which of x, y and w the form's input `i` is. */
static shg_conv_form operand(shg_conv_form form, int i) {
    return (shg_conv_form)(i < (int)form ? i : i + 1);
}

static bool conv_rule(shg_call *call) {
    const conv_attrs *attrs = call->attrs;
    const shg_conv_plan *plan = &attrs->plan;
    shg_spec result = {true, plan->dtype,
                       attrs->form == SHG_CONV_W ? SHG_ORDER_DENSE : SHG_ORDER_CHANNELS_LAST,
                       plan->dists[attrs->form]};
    result.dist.partial = shg_conv_partial(plan, attrs->form);
    call->out[0] = call->out[BEFORE_GELU] = result;
    call->out[BEFORE_GELU].present = attrs->gelu && call->tracked;
    for (int i = 0; i < BIAS; i++) {
        call->in[i] =
            (shg_spec){true, plan->dtype, SHG_ORDER_ANY, plan->dists[operand(attrs->form, i)]};
        if (call->tracked >> i & 1) call->saves |= SHG_SAVE_INPUT(1 - i);
    }
    if (call->in[BIAS].present) {
        shg_dist channels = shg_dist_whole(1, &result.dist.shape[1]);
        channels.cuts[0] = result.dist.cuts[1];
        call->in[BIAS] = (shg_spec){true, plan->dtype, SHG_ORDER_ANY, channels};
    }
    if (call->out[BEFORE_GELU].present) call->saves |= SHG_SAVE_OUTPUT(BEFORE_GELU);
    return true;
}

/* This rank's padding is what its first output reads before its window starts. */
static shg_conv_params local_params(const conv_attrs *attrs, const shg_mesh_view *mesh) {
    const shg_conv_plan *plan = &attrs->plan;
    const shg_dist *y = &plan->dists[SHG_CONV_Y];
    shg_block block = shg_dist_block(y, mesh, plan->dtype);
    shg_windows windows = shg_conv_windows(plan);
    shg_conv_params params = {.form = attrs->form, .gelu = attrs->gelu};
    for (int d = 2; d < y->ndim; d++) {
        shg_span outputs = {block.offset[d], block.offset[d] + block.shape[d]};
        shg_span window = shg_window_of(&windows, d, outputs, y->shape[d], plan->source.shape[d]);
        params.stride[d - 2] = plan->slides[d].stride;
        params.dilation[d - 2] = plan->dilation[d - 2];
        params.pad[d - 2] = window.first - shg_slide_reads(d, outputs, plan->slides).first;
    }
    return params;
}

static void conv_forward(shg_call *call) {
    if (!shg_mesh_is_first(&call->world->mesh, call->out[0].dist.partial))
        call->blocks[call->output_count + BIAS] = (shg_block){0};
    shg_conv_params params = local_params(call->attrs, &call->world->mesh);
    shg_launch(call, &shg_kernel_conv, &params);
}

/* The gradient of the sum, before any GELU. A recorded pass gives that output one of its own. */
static shg_tensor gradient_of_sum(const shg_back *back) {
    if (!back->out[BEFORE_GELU].present) return shg_summed(back->gy[0]);
    shg_tensor direct = back->gy[BEFORE_GELU];
    if (shg_is_none(back->gy[0])) return shg_summed(direct);
    shg_tensor through = shg_gelu_backward(shg_summed(back->gy[0]), back->y[BEFORE_GELU]);
    return shg_is_none(direct) ? through : shg_add(through, shg_summed(direct));
}

static void conv_backward(shg_back *back) {
    const conv_attrs *attrs = back->attrs;
    shg_tensor tensors[3];
    tensors[attrs->form] = gradient_of_sum(back);
    for (int i = 0; i < BIAS; i++) tensors[operand(attrs->form, i)] = back->x[i];
    if (back->needs[BIAS]) {
        shg_dims others = {back->out[0].dist.ndim - 1, {0, 2, 3, 4}};
        back->gx[BIAS] = shg_sum_over(tensors[attrs->form], others, false);
    }
    for (int i = BIAS - 1; i >= 0; i--)
        if (back->needs[i])
            back->gx[i] =
                shg_conv_apply(&attrs->plan, operand(attrs->form, i), tensors, SHG_NONE, false);
}

#define FORM(text)                                                                                 \
    {                                                                                              \
        .name = (text), .rule = conv_rule, .forward = conv_forward, .backward = conv_backward,     \
        .optional = 1U << BIAS                                                                     \
    }
static const shg_op forms[] = {FORM("conv_transpose"), FORM("conv"), FORM("conv_weight")};

shg_tensor shg_conv_apply(const shg_conv_plan *plan, shg_conv_form form, const shg_tensor *tensors,
                          shg_tensor bias, bool gelu) {
    shg_tensor inputs[] = {tensors[operand(form, 0)], tensors[operand(form, 1)], bias}, outputs[2];
    conv_attrs attrs = {*plan, form, gelu};
    shg_apply_many(&forms[form], inputs, SHG_LENGTH(inputs), outputs, SHG_LENGTH(outputs), &attrs,
                   sizeof attrs);
    return outputs[0];
}
