/* Running sums. Along a split axis, each rank starts from the total of the shards before its own,
 * so only totals cross ranks. */
#include "kernels/scan/kernel.h"
#include "ops/shape/remap.h"

enum { X, CARRY };

/* Sums are kept in the widest type of their kind, with one for each shard of the axis. */
static shg_spec shard_sums(shg_call *call) {
    int dim = ((const shg_scan_params *)call->attrs)->dim;
    shg_spec *x = &call->in[X];
    x->dtype = shg_promote(x->dtype, SHG_I64);
    x->order = SHG_ORDER_ANY;
    shg_spec sums = *x;
    if (shg_is_float(x->dtype)) sums.dtype = shg_promote(x->dtype, SHG_F64);
    const shg_partition *partition = x->sharding.partitions[dim];
    sums.sharding.shape[dim] = shg_partition_parts(partition);
    sums.sharding.partitions[dim] =
        shg_partition_even(call->world, shg_partition_axes(partition), sums.sharding.shape[dim], 1);
    return sums;
}

static bool totals_rule(shg_call *call) {
    call->out[0] = shard_sums(call);
    return true;
}

static void totals_forward(shg_call *call) {
    shg_block blocks[SHG_SCAN_BLOCKS] = {
        [SHG_SCAN_TOTALS] = call->blocks[0], [SHG_SCAN_IN] = call->blocks[1 + X]};
    shg_world_launch(call->world, &shg_kernel_scan, blocks, SHG_SCAN_BLOCKS, call->attrs);
}

/* The op is linear, so a pending sum stays pending. */
static bool cumsum_rule(shg_call *call) {
    shg_spec sums = shard_sums(call);
    if (call->in[CARRY].present) call->in[CARRY] = sums;
    call->out[0] = call->in[X];
    return true;
}

static void cumsum_forward(shg_call *call) {
    shg_block blocks[SHG_SCAN_BLOCKS] = {[SHG_SCAN_OUT] = call->blocks[0],
                                         [SHG_SCAN_IN] = call->blocks[1 + X],
                                         [SHG_SCAN_CARRY] = call->blocks[1 + CARRY]};
    shg_world_launch(call->world, &shg_kernel_scan, blocks, SHG_SCAN_BLOCKS, call->attrs);
}

static shg_tensor scan(shg_tensor x, shg_scan_params params);

/* The carry is only a means, and is not on the tape: this is the whole op's VJP. */
static void cumsum_vjp(shg_vjp *back) {
    shg_scan_params params = *(const shg_scan_params *)back->attrs;
    params.reverse = !params.reverse;
    back->gx[X] = scan(back->gy[0], params);
}

/* Gives each shard the sums of the one that is `distance` before it in the scan, or zeros. */
static shg_tensor shifted(shg_tensor sums, shg_scan_params params, int64_t distance) {
    const shg_value *value = shg_get(sums, "cumsum");
    if (!value) return shg_poison(sums.ctx);
    shg_sharding sharding = value->sharding;
    shg_index_map map = {0};
    int64_t parts = sharding.shape[params.dim];
    shg_map_range(&sums.ctx->world, &map, params.dim, 0, parts,
                  params.reverse ? distance : -distance, parts, SHG_EDGE_CONSTANT);
    return shg_remap_once(sums, &sharding, &map, 0);
}

/* The sum of the totals before each shard. Each round doubles the number of shards that it covers.
 */
static shg_tensor carry(shg_tensor x, shg_scan_params params, int parts) {
    static const shg_op totals = {"cumsum totals", totals_rule, totals_forward, .constant = true};
    shg_tensor sums = shifted(shg_apply(&totals, &x, 1, SHG_ATTRS(params)), params, 1);
    for (int distance = 1; distance < parts - 1; distance *= 2)
        sums = shg_add(sums, shifted(sums, params, distance));
    return sums;
}

static shg_tensor scan(shg_tensor x, shg_scan_params params) {
    static const shg_op op = {"cumsum", cumsum_rule, cumsum_forward, cumsum_vjp,
                              .optional = 1U << CARRY};
    const shg_value *value = shg_get(x, op.name);
    if (!value) return shg_poison(x.ctx);
    int parts = shg_partition_parts(value->sharding.partitions[params.dim]);
    shg_scope_begin(x.ctx);
    shg_tensor inputs[] = {[X] = x, [CARRY] = parts > 1 ? carry(x, params, parts) : SHG_NONE};
    return shg_scope_end(x.ctx, shg_apply(&op, inputs, 2, SHG_ATTRS(params)));
}

shg_tensor shg_cumsum(shg_tensor x, int dim) {
    const shg_value *value = shg_get(x, "cumsum");
    if (!value || !shg_check_dim(x.ctx, "cumsum", dim, value->sharding.ndim, &dim))
        return shg_poison(x.ctx);
    return scan(x, (shg_scan_params){.dim = dim});
}
