#include "ops/shape/remap.h"

#include <stdlib.h>

typedef struct {
    shg_sharding target;
    shg_order order; /* may differ between ranks */
    int32_t adjoint;
    double fill;
    unsigned dims;
    int count;
    shg_edge edges[SHG_MAX_DIMS];
    shg_run runs[];
} remapping;

static shg_index_map map_of(const remapping *r) {
    shg_index_map map = {r->dims, r->count, r->count, .runs = (shg_run *)r->runs};
    memcpy(map.edges, r->edges, sizeof map.edges);
    return map;
}

static bool remap_rule(shg_call *call) {
    const remapping *r = call->attrs;
    call->in[0].order = SHG_ORDER_ANY;
    call->out[0] = (shg_spec){true, call->in[0].dtype, r->order, r->target};
    if (r->fill != 0) call->out[0].sharding.partial = 0;
    return true;
}

static void remap_forward(shg_call *call) {
    const remapping *r = call->attrs;
    shg_index_map map = map_of(r);
    shg_exchange exchange = {&call->in[0].sharding, &call->out[0].sharding, &map, r->adjoint,
                             .fill = r->fill};
    shg_run_exchange(call->world, &exchange, &call->blocks[0], &call->blocks[1]);
}

static void remap_vjp(shg_vjp *back) {
    const remapping *r = back->attrs;
    shg_index_map map = map_of(r);
    shg_tensor g = back->gy[0];
    shg_sharding sharding = back->in[0].sharding;
    sharding.partial =
        shg_peek(g)->sharding.partial & ~(shg_sharding_sharded(&sharding) | sharding.partial);
    back->gx[0] = r->adjoint ? shg_remap(g, &sharding, &map, 0, SHG_ORDER_ANY)
                             : shg_remap_adjoint(g, &sharding, &map, SHG_ORDER_ANY);
}

#define REMAP(text)                                                                                \
    {                                                                                              \
        .name = (text), .rule = remap_rule, .forward = remap_forward, .vjp = remap_vjp,            \
        .shardings = 1, .local = {                                                                 \
            offsetof(remapping, order),                                                            \
            offsetof(remapping, adjoint)                                                           \
        }                                                                                          \
    }

static shg_tensor apply(shg_tensor x, const remapping *head, const shg_index_map *map) {
    static const shg_op ops[] = {REMAP("exchange"), REMAP("exchange adjoint")};
    size_t runs_size = map ? (size_t)map->count * sizeof(shg_run) : 0;
    remapping *r = shg_failed(x.ctx) ? NULL : shg_host_alloc(&x.ctx->world, sizeof *r + runs_size);
    if (!r) return shg_poison(x.ctx);
    *r = *head;
    r->dims = map ? map->dims : 0;
    r->count = map ? map->count : 0;
    if (map) memcpy(r->edges, map->edges, sizeof r->edges);
    if (runs_size > 0) memcpy(r->runs, map->runs, runs_size);
    shg_tensor result = shg_apply(&ops[r->adjoint], &x, 1, r, sizeof *r + runs_size);
    free(r);
    return result;
}

shg_tensor shg_remap(shg_tensor x, const shg_sharding *result, const shg_index_map *map,
                     double fill, shg_order order) {
    return apply(x, &(remapping){*result, order, .fill = fill}, map);
}

shg_tensor shg_remap_adjoint(shg_tensor y, const shg_sharding *source, const shg_index_map *map,
                             shg_order order) {
    return apply(y, &(remapping){*source, order, .adjoint = true}, map);
}

shg_tensor shg_remap_once(shg_tensor x, const shg_sharding *result, shg_index_map *map,
                          double fill) {
    shg_tensor y = shg_remap(x, result, map, fill, SHG_ORDER_ANY);
    shg_map_free(map);
    return y;
}
