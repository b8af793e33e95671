#include "dist/exchange/ghosted.h"

#include <stdlib.h>

enum { REACHES = SHG_CIC_REACH + 1 };

typedef struct {
    const shg_partition *partition;
    int64_t growth;
} grown;

static int64_t grown_size(int part, const void *arg) {
    const grown *by = arg;
    return by->partition->offsets[part + 1] - by->partition->offsets[part] + by->growth;
}

/* `sharding` with `growth` more cells in each part of each split axis. */
static shg_sharding grow(shg_world *world, const shg_sharding *sharding, int64_t growth) {
    shg_sharding result = *sharding;
    for (int d = 0; d < sharding->ndim; d++) {
        const shg_partition *partition = sharding->partitions[d];
        if (!partition) continue;
        result.shape[d] += partition->parts * growth;
        result.partitions[d] =
            shg_partition_by(world, partition->axes, grown_size, &(grown){partition, growth});
    }
    return result;
}

shg_sharding shg_ghosted_sharding(shg_world *world, const shg_sharding *grid, int64_t reach) {
    return grow(world, grid, 2 * reach + 1);
}

/* Describes this rank's ghosted block. Each part of `sharding` holds `ghosts` ghosts already. */
static shg_cic_params params_of(const shg_world *world, const shg_sharding *sharding,
                                int64_t ghosts, int64_t reach) {
    shg_block block = shg_sharding_block(sharding, &world->mesh, SHG_F32);
    shg_cic_params params = {0};
    for (int d = 0; d < sharding->ndim - 1; d++) {
        const shg_partition *partition = sharding->partitions[d];
        shg_cic_axis *axis = &params.axes[d];
        *axis = (shg_cic_axis){
            .period = sharding->shape[d], .cells = sharding->shape[d], .whole = !partition};
        if (!partition) continue;
        int64_t start =
            block.offset[d] - shg_partition_part(partition, &world->mesh) * ghosts - reach;
        axis->period -= partition->parts * ghosts;
        axis->start = shg_floor_mod(start, axis->period);
        axis->cells = block.shape[d] - ghosts + 2 * reach;
    }
    return params;
}

shg_cic_params shg_ghosted_params(const shg_world *world, const shg_sharding *ghosted,
                                  int64_t reach) {
    return params_of(world, ghosted, 2 * reach + 1, reach);
}

/* Runs a job whose result is `count` integers, and brings them to the host. */
static bool fetch(shg_world *world, const shg_cic_params *params, const shg_block *positions,
                  void *result, int64_t count) {
    size_t bytes = (size_t)count * sizeof(int64_t);
    shg_buffer *buffer = shg_world_allocate(world, bytes);
    if (!buffer) return false;
    const shg_block blocks[] = {shg_dense_block(buffer->data, SHG_I64, 1, &count), *positions};
    bool done = shg_world_launch(world, &shg_kernel_cic, blocks, 2, params);
    if (done && count > 0)
        world->device->backend->download(world->device, result, buffer->data, bytes);
    shg_device_free(world->device, buffer);
    return done;
}

/* The numbers that this rank exchanges: its ghosts, and its far particles with their values. */
static int64_t cost_of(const shg_cic_params *block, const shg_sharding *grid, int64_t reach,
                       int64_t far) {
    int axes = grid->ndim - 1;
    int64_t cells = 1, with_ghosts = 1, channels = grid->shape[axes];
    for (int d = 0; d < axes; d++) {
        cells *= block->axes[d].cells;
        with_ghosts *= block->axes[d].cells + (block->axes[d].whole ? 0 : 2 * reach + 1);
    }
    return (with_ghosts - cells) * channels + far * (axes + channels);
}

shg_survey shg_survey_particles(shg_world *world, const shg_sharding *grid,
                                const shg_block *positions) {
    shg_survey survey = {.first_bad = -1};
    shg_cic_params params = params_of(world, grid, 0, 0);
    params.job = SHG_CIC_SURVEY;
    shg_cic_survey counts = {0};
    if (!fetch(world, &params, positions, &counts, sizeof counts / sizeof(int64_t))) return survey;
    if (counts.first_bad < shg_block_count(positions)) survey.first_bad = counts.first_bad;
    if (survey.first_bad >= 0 || !shg_sharding_sharded(grid)) return survey;
    int64_t worst[2][REACHES], *costs = worst[0], *far = worst[1];
    for (int w = 0; w < REACHES; w++) {
        far[w] = counts.beyond[w];
        costs[w] = cost_of(&params, grid, w, far[w]);
    }
    if (!shg_host_max(world, (int64_t *)worst, 2 * REACHES)) return survey;
    for (int w = 1; w < REACHES; w++)
        if (costs[w] < costs[survey.reach]) survey.reach = w;
    survey.travel = far[survey.reach] > 0;
    return survey;
}

/* The rank that owns a cell, among those that share this one's place on the other mesh axes. */
static int owner_of(const shg_mesh_view *mesh, const shg_sharding *grid, int64_t cell) {
    int coords[SHG_MAX_MESH], rank = 0;
    memcpy(coords, mesh->coords, sizeof coords);
    for (int d = grid->ndim - 2; d >= 0; cell /= grid->shape[d--]) {
        const shg_partition *partition = grid->partitions[d];
        int part = partition ? shg_partition_owner(partition, cell % grid->shape[d]) : 0;
        for (int m = SHG_MAX_MESH - 1; m >= 0; m--) {
            if (!(shg_partition_axes(partition) >> m & 1)) continue;
            coords[m] = part % mesh->shape[m];
            part /= mesh->shape[m];
        }
    }
    for (int m = 0; m < SHG_MAX_MESH; m++) rank = rank * mesh->shape[m] + coords[m];
    return rank;
}

bool shg_route_far_particles(shg_world *world, shg_route *route, const shg_sharding *ghosted,
                             int64_t reach, const shg_block *positions) {
    shg_sharding grid = grow(world, ghosted, -(2 * reach + 1));
    shg_cic_params params = shg_ghosted_params(world, ghosted, reach);
    params.job = SHG_CIC_CELLS;
    int64_t particles = positions->shape[0], far = 0;
    int64_t *rows = shg_host_alloc(world, (size_t)(particles + 1) * sizeof *rows);
    int *ranks = shg_host_alloc(world, (size_t)(particles + 1) * sizeof *ranks);
    if (rows && ranks && fetch(world, &params, positions, rows, particles)) {
        for (int64_t p = 0; p < particles; p++) {
            if (rows[p] < 0) continue;
            ranks[far] = owner_of(&world->mesh, &grid, rows[p]);
            rows[far++] = p;
        }
    }
    bool opened = shg_route_open(world, route, rows, ranks, far);
    free(rows);
    free(ranks);
    return opened;
}
