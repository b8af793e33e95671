#include "ops/stencil/taps.h"

enum { VALUES, KEYS };

typedef struct {
    shg_sharding receptive, result;
    shg_pick_params taps; /* a weighted sum has one axis */
    /* The rest may differ between ranks. */
    int64_t first[SHG_PICK_AXES]; /* the global index of the start of this rank's receptive field */
    shg_order order;              /* dense, or channels last if the input is */
    int32_t reserved;
} tap_attrs;

static bool taps_rule(shg_call *call) {
    const tap_attrs *attrs = call->attrs;
    call->in[VALUES].sharding = attrs->taps.axes->adjoint ? attrs->result : attrs->receptive;
    call->out[0].sharding = attrs->taps.axes->adjoint ? attrs->receptive : attrs->result;
    call->in[VALUES].order = call->in[KEYS].order = call->out[0].order = attrs->order;
    call->out[0].dtype = call->in[VALUES].dtype;
    return true;
}

/* Moves axis 1 to the end, which makes a channels-last block dense. */
static void rotate_channels(shg_block *block) {
    shg_block old = *block;
    for (int d = 1; d < old.ndim; d++) {
        int from = d + 1 < old.ndim ? d + 1 : 1;
        block->shape[d] = old.shape[from];
        block->strides[d] = old.strides[from];
        block->offset[d] = old.offset[from];
    }
}

static void taps_forward(shg_call *call) {
    const tap_attrs *attrs = call->attrs;
    shg_pick_params taps = attrs->taps;
    shg_block blocks[3] = {call->blocks[0], call->blocks[1 + VALUES]};
    bool picks = call->input_count > KEYS;
    if (picks) blocks[2] = call->blocks[1 + KEYS];
    bool rotated = attrs->order == SHG_ORDER_CHANNELS_LAST;
    for (int a = 0; a < taps.count; a++) {
        int dim = taps.axes[a].dim;
        blocks[taps.axes->adjoint ? 0 : 1].offset[dim] = blocks[2].offset[dim] = attrs->first[a];
        taps.axes[a].dim -= rotated;
    }
    for (int i = 0; rotated && i < SHG_LENGTH(blocks); i++) rotate_channels(&blocks[i]);
    if (picks)
        shg_world_launch(call->world, &shg_kernel_pick_tap, blocks, 3, &taps);
    else
        shg_world_launch(call->world, &shg_kernel_weigh_taps, blocks, 2, taps.axes);
}

/* The op is linear in the values, and constant in the keys. */
static void taps_vjp(shg_vjp *back) {
    tap_attrs attrs = *(const tap_attrs *)back->attrs;
    attrs.taps.axes->adjoint = !attrs.taps.axes->adjoint;
    shg_tensor inputs[] = {back->gy[0], back->x[KEYS]};
    back->gx[VALUES] = shg_apply(back->op, inputs, back->input_count, SHG_ATTRS(attrs));
}

static const shg_op weigh_op = {.name = "resample",
                                .rule = taps_rule,
                                .forward = taps_forward,
                                .vjp = taps_vjp,
                                .shardings = 2,
                                .local = SHG_LOCAL_FROM(tap_attrs, first)};
static const shg_op pick_op = {.name = "max_pool",
                               .rule = taps_rule,
                               .forward = taps_forward,
                               .vjp = taps_vjp,
                               .shardings = 2,
                               .local = SHG_LOCAL_FROM(tap_attrs, first),
                               .saves = SHG_SAVE_INPUT(KEYS)};

static shg_span taps_read(int dim, shg_span outputs, const void *arg) {
    const shg_tap_plan *plans = arg;
    const shg_taps *taps = &plans[dim - plans->taps.dim].taps;
    return (shg_span){shg_first_tap(taps, outputs.first),
                      shg_first_tap(taps, outputs.end - 1) + taps->count};
}

shg_tensor shg_apply_taps(shg_tensor x, const shg_tap_plan *plans, int count) {
    shg_ctx *ctx = x.ctx;
    const shg_value *value = shg_get(x, "resample");
    if (!value) return shg_poison(ctx);
    shg_sharding source = value->sharding;
    shg_stencil stencil = {.reads = taps_read, .arg = plans};
    tap_attrs attrs = {.taps.count = count, .result = source};
    if (plans->taps.dim > 1 && value->strides[1] == 1) attrs.order = SHG_ORDER_CHANNELS_LAST;
    for (int a = 0, dim = plans->taps.dim; a < count; a++, dim++) {
        stencil.dims |= 1U << dim;
        stencil.edges[dim] = plans[a].edge;
        attrs.taps.axes[a] = plans[a].taps;
        attrs.result.shape[dim] = plans[a].outputs;
        attrs.result.partitions[dim] = plans[a].partition;
        shg_block own = shg_sharding_block(&attrs.result, &ctx->world.mesh, value->dtype);
        shg_span outputs = {own.offset[dim], own.offset[dim] + own.shape[dim]};
        attrs.first[a] =
            shg_receptive_field(&stencil, dim, outputs, plans[a].outputs, source.shape[dim]).first;
    }
    attrs.receptive = shg_receptive_sharding(&ctx->world, &stencil, &source, &attrs.result);

    shg_scope_begin(ctx);
    shg_tensor fetched =
        shg_fetch_receptive_fields(x, &stencil, &source, &attrs.result, attrs.order);
    shg_tensor inputs[] = {fetched, fetched};
    shg_tensor y = plans->greatest ? shg_apply(&pick_op, inputs, 2, SHG_ATTRS(attrs))
                                   : shg_apply(&weigh_op, inputs, 1, SHG_ATTRS(attrs));
    return shg_scope_end(ctx, y);
}
