/* index_select and index_add, and select and select_backward: two pairs of adjoints. */
#include <inttypes.h>

#include "dist/exchange/rows.h"
#include "kernels/elementwise/kernel.h"
#include "kernels/index/kernel.h"
#include "ops/shape/remap.h"

enum { TABLE, INDEX, LIST };

typedef struct {
    shg_sharding zeros; /* index_add with no table adds into zeros placed so */
    int dim, reserved;
} index_attrs;

static const shg_op index_select_op, index_add_op;

/* Settles the index's placement, which may use no mesh axis in `taken`. */
static bool place_index(shg_call *call, shg_axes taken) {
    shg_spec *index = &call->in[INDEX];
    if (index->dtype != SHG_I64 || index->sharding.ndim != 1)
        return shg_refuse(call, "the index must be int64, with one axis");
    shg_axes axes = shg_partition_axes(index->sharding.partitions[0]);
    if (axes & taken)
        index->sharding.partitions[0] =
            shg_partition_even(call->world, axes & ~taken, index->sharding.shape[0], 1);
    index->sharding.partial = 0;
    return true;
}

static shg_axes other_axes(const shg_sharding *sharding, int dim) {
    return shg_sharding_sharded(sharding) & ~shg_partition_axes(sharding->partitions[dim]);
}

/* The list of rows that `index` takes from `table`. */
static shg_sharding list_sharding(const shg_sharding *table, int dim, const shg_sharding *index) {
    shg_sharding list = *table;
    list.shape[dim] = index->shape[0];
    list.partitions[dim] = index->partitions[0];
    return list;
}

static void check_index(shg_call *call, const shg_sharding *table) {
    const index_attrs *attrs = call->attrs;
    shg_check_index_params params = {attrs->dim, table->shape[attrs->dim]};
    shg_kernel check = shg_kernel_check_index;
    check.name = call->op->name; /* which starts the message */
    shg_world_launch(call->world, &check, &call->blocks[1 + INDEX], 1, &params);
}

static bool select_rule(shg_call *call) {
    int dim = ((const index_attrs *)call->attrs)->dim;
    shg_spec *table = &call->in[TABLE];
    if (!place_index(call, other_axes(&table->sharding, dim) | table->sharding.partial))
        return false;
    table->order = SHG_ORDER_ANY;
    call->out[0].dtype = table->dtype;
    call->out[0].sharding = list_sharding(&table->sharding, dim, &call->in[INDEX].sharding);
    return true;
}

static void select_forward(shg_call *call) {
    int dim = ((const index_attrs *)call->attrs)->dim;
    const shg_sharding *table = &call->in[TABLE].sharding;
    check_index(call, table);
    shg_pull_rows(call->world,
                  &(shg_row_lookup){.dim = dim,
                                    .partition = table->partitions[dim],
                                    .along = shg_partition_axes(table->partitions[dim]),
                                    .list = &call->blocks[0],
                                    .table = &call->blocks[1 + TABLE],
                                    .index = &call->blocks[1 + INDEX]});
}

static void select_vjp(shg_vjp *back) {
    index_attrs attrs = {back->in[TABLE].sharding, .dim = ((const index_attrs *)back->attrs)->dim};
    shg_tensor inputs[] = {SHG_NONE, back->x[INDEX], back->gy[0]};
    back->gx[TABLE] = shg_apply(&index_add_op, inputs, 3, SHG_ATTRS(attrs));
}

static bool check_source(shg_call *call, const shg_sharding *table, int dim) {
    shg_sharding wanted = list_sharding(table, dim, &call->in[INDEX].sharding);
    if (shg_same_shape(&wanted, &call->in[LIST].sharding)) return true;
    return shg_refuse(call, "the source must have shape %s, with a row for each index",
                      shg_shape_text(wanted.ndim, wanted.shape).chars);
}

/* Lets the table and the index take on splits of the source that cost them nothing. */
static void follow_source(shg_sharding *table, shg_sharding *index, const shg_sharding *list,
                          int dim) {
    if (!index->partitions[0] &&
        !(shg_partition_axes(list->partitions[dim]) & other_axes(table, dim)))
        index->partitions[0] = list->partitions[dim];
    for (int d = 0; d < table->ndim; d++)
        if (d != dim && !table->partitions[d] &&
            !(shg_partition_axes(list->partitions[d]) & shg_sharding_sharded(table)))
            table->partitions[d] = list->partitions[d];
}

static bool add_rule(shg_call *call) {
    const index_attrs *attrs = call->attrs;
    shg_spec *base = &call->in[TABLE], *list = &call->in[LIST], *out = &call->out[0];
    shg_sharding table = base->present ? base->sharding : attrs->zeros,
                 *index = &call->in[INDEX].sharding;
    int dim = attrs->dim;
    table.partial = 0;
    if (!place_index(call, other_axes(&table, dim)) || !check_source(call, &table, dim))
        return false;
    follow_source(&table, index, &list->sharding, dim);
    place_index(call, other_axes(&table, dim));

    shg_axes sharded = shg_sharding_sharded(&table),
             split = shg_partition_axes(index->partitions[0]);
    shg_axes pending = list->sharding.partial & ~sharded & ~split;
    out->dtype = base->present ? shg_promote(base->dtype, list->dtype) : list->dtype;
    if (out->dtype == SHG_BOOL) out->dtype = SHG_I64;
    *list = (shg_spec){true, out->dtype, SHG_ORDER_ANY, list_sharding(&table, dim, index)};
    list->sharding.partial = pending;
    if (base->present) *base = (shg_spec){true, out->dtype, SHG_ORDER_ANY, table};
    out->sharding = table;
    out->sharding.partial = pending | (split & ~sharded);
    return true;
}

static void add_forward(shg_call *call) {
    int dim = ((const index_attrs *)call->attrs)->dim;
    const shg_sharding *table = &call->out[0].sharding;
    /* With no table, this is the backward pass of an index_select that has checked the index. */
    if (call->in[TABLE].present) check_index(call, table);
    if (call->in[TABLE].present && shg_mesh_is_first(&call->world->mesh, table->partial))
        shg_world_launch(call->world, &shg_kernel_copy, call->blocks, 2, NULL);
    else
        shg_world_launch(call->world, &shg_kernel_fill, call->blocks, 1, &(shg_fill_params){0, 0});
    shg_axes split = shg_partition_axes(call->in[INDEX].sharding.partitions[0]);
    shg_push_rows(call->world,
                  &(shg_row_lookup){.dim = dim,
                                    .partition = table->partitions[dim],
                                    .along = shg_partition_axes(table->partitions[dim]) & split,
                                    .table = &call->blocks[0],
                                    .list = &call->blocks[1 + LIST],
                                    .index = &call->blocks[1 + INDEX]});
}

static void add_vjp(shg_vjp *back) {
    int dim = ((const index_attrs *)back->attrs)->dim;
    if (back->needs[TABLE]) back->gx[TABLE] = back->gy[0];
    if (back->needs[LIST]) back->gx[LIST] = shg_index_select(back->gy[0], dim, back->x[INDEX]);
}

static const shg_op index_select_op = {.name = "index_select",
                                       .rule = select_rule,
                                       .forward = select_forward,
                                       .vjp = select_vjp,
                                       .saves = SHG_SAVE_INPUT(INDEX),
                                       .shardings = 1};
static const shg_op index_add_op = {.name = "index_add",
                                    .rule = add_rule,
                                    .forward = add_forward,
                                    .vjp = add_vjp,
                                    .saves = SHG_SAVE_INPUT(INDEX),
                                    .optional = 1U << TABLE,
                                    .shardings = 1};

/* The value of `x`, with `dim` made one of its axes; or null, with the context failed. */
static const shg_value *get_with_dim(shg_tensor x, const char *name, int *dim) {
    const shg_value *value = shg_get(x, name);
    return value && shg_check_dim(x.ctx, name, *dim, value->sharding.ndim, dim) ? value : NULL;
}

static shg_tensor refuse_absent(shg_ctx *ctx, const char *name) {
    return ctx ? shg_fail(ctx, SHG_ERR_ARGUMENT, "%s: a tensor is SHG_NONE", name)
               : shg_poison(ctx);
}

shg_tensor shg_index_select(shg_tensor x, int dim, shg_tensor index) {
    shg_ctx *ctx = x.ctx ? x.ctx : index.ctx;
    if (!get_with_dim(x, "index_select", &dim)) return refuse_absent(ctx, "index_select");
    index_attrs attrs = {.dim = dim};
    shg_scope_begin(ctx);
    shg_tensor y = shg_apply(&index_select_op, (shg_tensor[]){x, index}, 2, SHG_ATTRS(attrs));
    const shg_value *chosen = shg_get(y, "index_select"), *asked = shg_get(index, "index_select");
    if (chosen && asked && asked->sharding.partitions[0]) {
        /* Where the index shares a mesh axis with another axis of x, the chosen rows move now. */
        shg_sharding sharding = chosen->sharding;
        shg_sharding_set_partition(&sharding, dim, asked->sharding.partitions[0]);
        y = shg_to_sharding(y, &sharding);
    }
    return shg_scope_end(ctx, y);
}

shg_tensor shg_index_add(shg_tensor x, int dim, shg_tensor index, shg_tensor source) {
    shg_ctx *ctx = x.ctx ? x.ctx : source.ctx;
    if (!get_with_dim(x, "index_add", &dim)) return refuse_absent(ctx, "index_add");
    index_attrs attrs = {.dim = dim};
    return shg_apply(&index_add_op, (shg_tensor[]){x, index, source}, 3, SHG_ATTRS(attrs));
}

/* Maps the one row of a result to row `index` of `table`. */
static bool map_row(shg_ctx *ctx, const char *name, const shg_sharding *table, int dim,
                    int64_t index, shg_index_map *map) {
    int64_t size = table->shape[dim];
    if (index < -size || index >= size) {
        shg_fail(ctx, SHG_ERR_ARGUMENT,
                 "%s: index %" PRId64 " is out of range for axis %d, of size %" PRId64, name, index,
                 dim, size);
        return false;
    }
    shg_map_run(&ctx->world, map, (shg_run){dim, 0, 1, index < 0 ? index + size : index, 1});
    return true;
}

shg_tensor shg_select(shg_tensor x, int dim, int64_t index) {
    const shg_value *table = get_with_dim(x, "select", &dim);
    shg_index_map map = {0};
    if (!table || !map_row(x.ctx, "select", &table->sharding, dim, index, &map))
        return shg_poison(x.ctx);
    shg_sharding row = table->sharding;
    row.shape[dim] = 1;
    row.partitions[dim] = NULL;
    shg_scope_begin(x.ctx);
    shg_tensor y = shg_squeeze(shg_remap(x, &row, &map, 0, SHG_ORDER_DENSE), dim);
    shg_map_free(&map);
    return shg_scope_end(x.ctx, y);
}

shg_tensor shg_select_backward(shg_tensor row, shg_tensor like, int dim, int64_t index) {
    static const char name[] = "select_backward";
    shg_ctx *ctx = row.ctx ? row.ctx : like.ctx;
    const shg_value *model = get_with_dim(like, name, &dim), *given = shg_get(row, name);
    if (!model || !given) return refuse_absent(ctx, name);
    if (!shg_check_context(ctx, name, "tensor `like`", like.ctx)) return shg_poison(ctx);
    shg_sharding table = model->sharding, wanted = table;
    table.partial = 0;
    shg_sharding_remove_dim(&wanted, dim);
    if (!shg_same_shape(&wanted, &given->sharding))
        return shg_fail(ctx, SHG_ERR_ARGUMENT, "%s: the row has shape %s, but must have %s", name,
                        shg_shape_text(given->sharding.ndim, given->sharding.shape).chars,
                        shg_shape_text(wanted.ndim, wanted.shape).chars);
    shg_index_map map = {0};
    if (!map_row(ctx, name, &table, dim, index, &map)) return shg_poison(ctx);
    shg_scope_begin(ctx);
    shg_tensor y = shg_remap_adjoint(shg_unsqueeze(row, dim), &table, &map, SHG_ORDER_DENSE);
    shg_map_free(&map);
    return shg_scope_end(ctx, y);
}
