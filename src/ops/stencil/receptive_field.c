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

shg_span shg_window_of(const shg_windows *windows, int dim, shg_span outputs, int64_t total,
                       int64_t inputs) {
    if (outputs.first == outputs.end) return (shg_span){0, 0};
    shg_span span = windows->reads(dim, outputs, windows->arg);
    if (windows->edges[dim] == SHG_EDGE_CONSTANT)
        span = (shg_span){clamp(span.first, inputs), clamp(span.end, inputs)};
    /* Cells at the ends that nothing reads are taken too, so that a whole axis needs no copy. */
    if (outputs.first == 0) span.first = shg_min_i64(span.first, 0);
    if (outputs.end == total) span.end = shg_max_i64(span.end, inputs);
    return span;
}

typedef struct {
    const shg_windows *windows;
    const shg_sharding *source, *result;
    int dim;
} window_axis;

static shg_span part_window(const window_axis *axis, int part) {
    int dim = axis->dim;
    shg_span outputs = {shg_sharding_offset(axis->result, dim, part),
                        shg_sharding_offset(axis->result, dim, part + 1)};
    return shg_window_of(axis->windows, dim, outputs, axis->result->shape[dim],
                         axis->source->shape[dim]);
}

static int64_t part_size(int part, const void *axis) {
    shg_span span = part_window(axis, part);
    return span.end - span.first;
}

shg_sharding shg_windows_sharding(shg_world *world, const shg_windows *windows,
                                  const shg_sharding *source, const shg_sharding *result) {
    shg_sharding sharding = *source;
    for (int d = 0; d < sharding.ndim; d++) {
        if (!(windows->dims >> d & 1)) continue;
        window_axis axis = {windows, source, result, d};
        const shg_partition *partition =
            shg_partition_by(world, shg_partition_axes(result->partitions[d]), part_size, &axis);
        sharding.shape[d] = partition ? partition->offsets[partition->parts] : part_size(0, &axis);
        shg_sharding_set_partition(&sharding, d, partition);
    }
    return sharding;
}

static bool windows_are_shards(const window_axis *axis) {
    const shg_partition *partition = axis->source->partitions[axis->dim];
    if (shg_partition_axes(partition) != shg_partition_axes(axis->result->partitions[axis->dim]))
        return false;
    for (int part = 0; part < shg_partition_parts(partition); part++) {
        shg_span span = part_window(axis, part);
        int64_t first = shg_sharding_offset(axis->source, axis->dim, part);
        int64_t size = shg_sharding_offset(axis->source, axis->dim, part + 1) - first;
        if (span.end - span.first != size || (size > 0 && span.first != first)) return false;
    }
    return true;
}

bool shg_windows_are_blocks(const shg_windows *windows, const shg_sharding *source,
                            const shg_sharding *result) {
    for (int d = 0; d < source->ndim; d++)
        if (windows->dims >> d & 1 &&
            !windows_are_shards(&(window_axis){windows, source, result, d}))
            return false;
    return true;
}

shg_index_map shg_windows_map(shg_world *world, const shg_windows *windows,
                              const shg_sharding *source, const shg_sharding *result) {
    shg_index_map map = {0};
    for (int d = 0; d < source->ndim; d++) {
        window_axis axis = {windows, source, result, d};
        if (!(windows->dims >> d & 1) || windows_are_shards(&axis)) continue;
        int64_t to = 0;
        for (int part = 0; part < shg_partition_parts(result->partitions[d]); part++) {
            shg_span span = part_window(&axis, part);
            shg_map_range(world, &map, d, to, span.end - span.first, span.first, source->shape[d],
                          windows->edges[d]);
            to += span.end - span.first;
        }
    }
    return map;
}

shg_tensor shg_fetch_windows(shg_tensor x, const shg_windows *windows, const shg_sharding *source,
                             const shg_sharding *result, shg_order order) {
    if (shg_failed(x.ctx)) return shg_poison(x.ctx);
    if (shg_windows_are_blocks(windows, source, result)) return shg_to_sharding(x, source);
    shg_world *world = &x.ctx->world;
    shg_sharding sharding = shg_windows_sharding(world, windows, source, result);
    shg_index_map map = shg_windows_map(world, windows, source, result);
    shg_tensor fetched = shg_remap(x, &sharding, &map, 0, order);
    shg_map_free(&map);
    return fetched;
}

shg_tensor shg_fold_windows(shg_tensor y, const shg_windows *windows, const shg_sharding *source,
                            const shg_sharding *result, shg_order order) {
    if (shg_failed(y.ctx)) return shg_poison(y.ctx);
    if (shg_windows_are_blocks(windows, source, result)) return shg_to_sharding(y, source);
    shg_index_map map = shg_windows_map(&y.ctx->world, windows, source, result);
    shg_tensor folded = shg_remap_adjoint(y, source, &map, order);
    shg_map_free(&map);
    return folded;
}
