/* Building the index maps that the exchange follows. */
#include <stdlib.h>

#include "dist/exchange.h"

void shg_map_run(shg_world *world, shg_index_map *map, shg_run run) {
    map->dims |= 1U << run.dim;
    if (run.count <= 0) return;
    if (map->count == map->capacity) {
        int capacity = 2 * map->capacity + 8;
        shg_run *runs = shg_host_alloc(world, (size_t)capacity * sizeof *runs);
        if (!runs) return;
        if (map->runs) memcpy(runs, map->runs, (size_t)map->count * sizeof *runs);
        free(map->runs);
        map->runs = runs;
        map->capacity = capacity;
    }
    map->runs[map->count++] = run;
}

/* The longest run that starts at source index `at`, which lies outside [0, size). */
static shg_run run_beyond(int64_t at, int64_t size, shg_edge edge) {
    if (edge == SHG_EDGE_PERIODIC) {
        int64_t from = shg_floor_mod(at, size);
        return (shg_run){.count = size - from, .from = from, .step = 1};
    }
    if (edge == SHG_EDGE_REFLECT && size > 1) {
        int64_t period = 2 * (size - 1), phase = shg_floor_mod(at, period);
        if (phase < size - 1) return (shg_run){.count = size - 1 - phase, .from = phase, .step = 1};
        return (shg_run){.count = period - phase, .from = period - phase, .step = -1};
    }
    return (shg_run){.count = at < 0 ? -at : INT64_MAX, .from = at < 0 ? 0 : size - 1, .step = 0};
}

void shg_map_range(shg_world *world, shg_index_map *map, int dim, int64_t to, int64_t count,
                   int64_t from, int64_t size, shg_edge edge) {
    map->dims |= 1U << dim;
    bool has_source = edge != SHG_EDGE_CONSTANT && edge != SHG_EDGE_NONE;
    for (int64_t done = 0; size > 0 && done < count && world->status == SHG_OK;) {
        int64_t at = from + done;
        bool inside = at >= 0 && at < size;
        shg_run run = inside ? (shg_run){.count = size - at, .from = at, .step = 1}
                             : run_beyond(at, size, edge);
        run.dim = dim;
        run.to = to + done;
        run.count = shg_min_i64(run.count, count - done);
        if (inside || has_source) shg_map_run(world, map, run);
        done += run.count;
    }
}

void shg_map_free(shg_index_map *map) {
    free(map->runs);
    *map = (shg_index_map){0};
}
