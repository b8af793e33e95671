#include "ops/stencil/receptive_field.h"

shg_span shg_slide_reads(int dim, shg_span outputs, const void *slides) {
    const shg_slide *slide = (const shg_slide *)slides + dim;
    return (shg_span){outputs.first * slide->stride - slide->pad,
                      (outputs.end - 1) * slide->stride - slide->pad + slide->extent};
}

const shg_partition *shg_slide_partition(shg_world *world, const shg_partition *partition,
                                         int64_t inputs, shg_slide slide, int64_t outputs) {
    if (!partition || inputs == outputs) return partition;
    return shg_partition_following(world, partition, (slide.extent - 1) / 2 - slide.pad,
                                   slide.stride, outputs);
}

static int64_t clamp(int64_t index, int64_t size) {
    return shg_min_i64(shg_max_i64(index, 0), size);
}

shg_span shg_receptive_field(const shg_stencil *stencil, int dim, shg_span outputs, int64_t total,
                             int64_t inputs) {
    if (outputs.first == outputs.end) return (shg_span){0, 0};
    shg_span span = stencil->reads(dim, outputs, stencil->arg);
    if (stencil->edges[dim] == SHG_EDGE_CONSTANT)
        span = (shg_span){clamp(span.first, inputs), clamp(span.end, inputs)};
    /* Cells at the ends that nothing reads are taken too, so that a whole axis needs no copy. */
    if (outputs.first == 0) span.first = shg_min_i64(span.first, 0);
    if (outputs.end == total) span.end = shg_max_i64(span.end, inputs);
    return span;
}

typedef struct {
    const shg_stencil *stencil;
    const shg_sharding *source, *result;
    int dim;
} stencil_axis;

static shg_span part_reads(const stencil_axis *axis, int part) {
    int dim = axis->dim;
    shg_span outputs = {shg_sharding_offset(axis->result, dim, part),
                        shg_sharding_offset(axis->result, dim, part + 1)};
    return shg_receptive_field(axis->stencil, dim, outputs, axis->result->shape[dim],
                               axis->source->shape[dim]);
}

static int64_t part_size(int part, const void *axis) {
    shg_span span = part_reads(axis, part);
    return span.end - span.first;
}

shg_sharding shg_receptive_sharding(shg_world *world, const shg_stencil *stencil,
                                    const shg_sharding *source, const shg_sharding *result) {
    shg_sharding sharding = *source;
    for (int d = 0; d < sharding.ndim; d++) {
        if (!(stencil->dims >> d & 1)) continue;
        stencil_axis axis = {stencil, source, result, d};
        const shg_partition *partition =
            shg_partition_by(world, shg_partition_axes(result->partitions[d]), part_size, &axis);
        sharding.shape[d] = partition ? partition->offsets[partition->parts] : part_size(0, &axis);
        shg_sharding_set_partition(&sharding, d, partition);
    }
    return sharding;
}

static bool reads_own_shards(const stencil_axis *axis) {
    const shg_partition *partition = axis->source->partitions[axis->dim];
    if (shg_partition_axes(partition) != shg_partition_axes(axis->result->partitions[axis->dim]))
        return false;
    for (int part = 0; part < shg_partition_parts(partition); part++) {
        shg_span span = part_reads(axis, part);
        int64_t first = shg_sharding_offset(axis->source, axis->dim, part);
        int64_t size = shg_sharding_offset(axis->source, axis->dim, part + 1) - first;
        if (span.end - span.first != size || (size > 0 && span.first != first)) return false;
    }
    return true;
}

bool shg_reads_own_block(const shg_stencil *stencil, const shg_sharding *source,
                         const shg_sharding *result) {
    for (int d = 0; d < source->ndim; d++)
        if (stencil->dims >> d & 1 &&
            !reads_own_shards(&(stencil_axis){stencil, source, result, d}))
            return false;
    return true;
}

shg_index_map shg_receptive_map(shg_world *world, const shg_stencil *stencil,
                                const shg_sharding *source, const shg_sharding *result) {
    shg_index_map map = {0};
    for (int d = 0; d < source->ndim; d++) {
        stencil_axis axis = {stencil, source, result, d};
        if (!(stencil->dims >> d & 1) || reads_own_shards(&axis)) continue;
        int64_t to = 0;
        for (int part = 0; part < shg_partition_parts(result->partitions[d]); part++) {
            shg_span span = part_reads(&axis, part);
            shg_map_range(world, &map, d, to, span.end - span.first, span.first, source->shape[d],
                          stencil->edges[d]);
            to += span.end - span.first;
        }
    }
    return map;
}

shg_tensor shg_fetch_receptive_fields(shg_tensor x, const shg_stencil *stencil,
                                      const shg_sharding *source, const shg_sharding *result,
                                      shg_order order) {
    if (shg_failed(x.ctx)) return shg_poison(x.ctx);
    if (shg_reads_own_block(stencil, source, result)) return shg_to_sharding(x, source);
    shg_world *world = &x.ctx->world;
    shg_sharding sharding = shg_receptive_sharding(world, stencil, source, result);
    shg_index_map map = shg_receptive_map(world, stencil, source, result);
    shg_tensor fetched = shg_remap(x, &sharding, &map, 0, order);
    shg_map_free(&map);
    return fetched;
}

shg_tensor shg_fold_receptive_fields(shg_tensor y, const shg_stencil *stencil,
                                     const shg_sharding *source, const shg_sharding *result,
                                     shg_order order) {
    if (shg_failed(y.ctx)) return shg_poison(y.ctx);
    if (shg_reads_own_block(stencil, source, result)) return shg_to_sharding(y, source);
    shg_index_map map = shg_receptive_map(&y.ctx->world, stencil, source, result);
    shg_tensor folded = shg_remap_adjoint(y, source, &map, order);
    shg_map_free(&map);
    return folded;
}
