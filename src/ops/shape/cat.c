/* Joining tensors. Each goes straight from its own placement to its place in the result. */
#include <stdlib.h>

#include "autograd/op.h"
#include "ops/shape/remap.h"

/* The inputs themselves stay as they are, so the propagation works on copies. */
static shg_sharding joined_sharding(shg_call *call, int dim, int64_t total) {
    shg_spec inputs[SHG_MAX_INPUTS];
    shg_term terms[SHG_MAX_INPUTS];
    int ndim = call->in[0].sharding.ndim;
    shg_labels labels = shg_aligned_labels(ndim, ndim);
    for (int i = 0; i < call->input_count; i++) {
        inputs[i] = call->in[i];
        terms[i] = shg_term_of(&inputs[i], labels);
        if (inputs[i].sharding.shape[dim] != total) terms[i].labels.at[dim] = SHG_NO_LABEL;
    }
    shg_space space = {0};
    shg_propagate(call->world, &space, terms, call->input_count);
    space.sizes[dim] = total;
    return shg_space_result(&space, ndim, labels);
}

static bool cat_rule(shg_call *call) {
    int *dim = call->attrs;
    shg_spec *out = &call->out[0];
    const shg_sharding *first = &call->in[0].sharding;
    if (!shg_check_dim(call->ctx, call->op->name, *dim, first->ndim, dim)) return false;
    *out = (shg_spec){true, call->in[0].dtype, SHG_ORDER_ANY,
                      shg_sharding_replicated(first->ndim, first->shape)};
    int64_t total = 0;
    shg_axes along = 0;
    for (const shg_spec *in = call->in; in < call->in + call->input_count; in++) {
        out->sharding.shape[*dim] = in->sharding.shape[*dim];
        if (!shg_same_shape(&in->sharding, &out->sharding))
            return shg_refuse(call, "the shapes may differ only on axis %d", *dim);
        out->dtype = shg_promote(out->dtype, in->dtype);
        total += in->sharding.shape[*dim];
        along |= shg_partition_axes(in->sharding.partitions[*dim]);
    }
    out->sharding = joined_sharding(call, *dim, total);
    along &= ~shg_sharding_sharded(&out->sharding);
    if (!out->sharding.partitions[*dim])
        out->sharding.partitions[*dim] = shg_partition_even(call->world, along, total, 1);
    for (shg_spec *in = call->in; in < call->in + call->input_count; in++) {
        in->dtype = out->dtype;
        in->order = SHG_ORDER_ANY;
        in->sharding.partial = 0;
    }
    return true;
}

static void cat_forward(shg_call *call) {
    int dim = *(const int *)call->attrs;
    shg_run run = {.dim = dim, .step = 1};
    for (int i = 0; i < call->input_count; i++, run.to += run.count) {
        run.count = call->in[i].sharding.shape[dim];
        shg_index_map map = {1U << dim, run.count > 0, 1, .runs = &run};
        shg_exchange exchange = {&call->in[i].sharding, &call->out[0].sharding, &map,
                                 .keep_rest = true};
        shg_run_exchange(call->world, &exchange, &call->blocks[0], &call->blocks[1 + i]);
    }
}

static void cat_vjp(shg_vjp *back) {
    int dim = *(const int *)back->attrs;
    shg_axes pending = shg_peek(back->gy[0])->sharding.partial;
    shg_run run = {.dim = dim, .step = 1};
    for (int i = 0; i < back->input_count; i++, run.from += run.count) {
        shg_sharding sharding = back->in[i].sharding;
        sharding.partial = pending & ~shg_sharding_sharded(&sharding);
        run.count = sharding.shape[dim];
        shg_index_map map = {1U << dim, run.count > 0, 1, .runs = &run};
        if (back->needs[i]) back->gx[i] = shg_remap(back->gy[0], &sharding, &map, 0, SHG_ORDER_ANY);
    }
}

static const shg_op cat_op = {"cat", cat_rule, cat_forward, .vjp = cat_vjp};

/* More tensors than an op takes are joined in rounds. */
static shg_tensor join(const char *name, const shg_tensor *xs, int count, int dim, bool new_axis) {
    shg_ctx *ctx = NULL;
    for (int i = 0; xs && i < count && !ctx; i++) ctx = xs[i].ctx;
    shg_tensor *parts =
        shg_failed(ctx) ? NULL : shg_host_alloc(&ctx->world, (size_t)count * sizeof *parts);
    if (!parts) return shg_poison(ctx);
    shg_scope_begin(ctx);
    for (int i = 0; i < count; i++) {
        const shg_value *own = shg_get(xs[i], name), *first = shg_peek(xs[0]);
        if (new_axis && own && first && !shg_same_shape(&own->sharding, &first->sharding))
            shg_fail(ctx, SHG_ERR_ARGUMENT, "stack: the shapes must be equal; got %s and %s",
                     shg_sharding_text(&first->sharding).chars,
                     shg_sharding_text(&own->sharding).chars);
        parts[i] = new_axis ? shg_unsqueeze(xs[i], dim) : xs[i];
    }
    do {
        int joined = 0;
        for (int at = 0; at < count; at += SHG_MAX_INPUTS)
            parts[joined++] = shg_apply(
                &cat_op, parts + at, (int)shg_min_i64(SHG_MAX_INPUTS, count - at), SHG_ATTRS(dim));
        count = joined;
    } while (count > 1);
    shg_tensor result = parts[0];
    free(parts);
    return shg_scope_end(ctx, result);
}

shg_tensor shg_cat(const shg_tensor *xs, int count, int dim) {
    return join("cat", xs, count, dim, false);
}

shg_tensor shg_stack(const shg_tensor *xs, int count, int dim) {
    return join("stack", xs, count, dim, true);
}
