/* Building the index maps that the exchange follows. */
#include <stdlib.h>

#include "dist/exchange/exchange.h"

static bool append(shg_index_map *map, shg_run run) {
    if (map->count == map->capacity) {
        if (map->capacity > INT32_MAX / 4) return false;
        int capacity = 2 * map->capacity + 8;
        shg_run *runs = realloc(map->runs, (size_t)capacity * sizeof *runs);
        if (!runs) return false;
        map->runs = runs;
        map->capacity = capacity;
    }
    map->runs[map->count++] = run;
    return true;
}

void shg_map_run(shg_world *world, shg_index_map *map, shg_run run) {
    map->dims |= 1U << run.dim;
    if (run.count > 0 && !append(map, run))
        shg_world_fail(world, SHG_ERR_MEMORY, "out of memory while building an index map");
}

static bool has_source(shg_edge edge) {
    return edge != SHG_EDGE_CONSTANT && edge != SHG_EDGE_NONE;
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
    int64_t first = from, end = from + count;
    if (has_source(edge) && size > 0) {
        map->edges[dim] = edge;
    } else {
        first = shg_max_i64(first, 0);
        end = shg_min_i64(end, size);
    }
    shg_map_run(world, map, (shg_run){dim, to + first - from, end - first, first, 1});
}

double shg_map_folded_count(const shg_index_map *map, const int64_t *shape) {
    double count = map->count;
    for (const shg_run *run = map->runs; run && run < map->runs + map->count; run++)
        if (has_source(map->edges[run->dim])) count += (double)run->count / (double)shape[run->dim];
    return count;
}

static bool fold_run(shg_run whole, int64_t size, shg_edge edge, shg_index_map *folded) {
    if (!has_source(edge)) return append(folded, whole);
    for (int64_t done = 0; done < whole.count;) {
        int64_t at = whole.from + done;
        shg_run run = at >= 0 && at < size ? (shg_run){.count = size - at, .from = at, .step = 1}
                                           : run_beyond(at, size, edge);
        run.dim = whole.dim;
        run.to = whole.to + done;
        run.count = shg_min_i64(run.count, whole.count - done);
        if (!append(folded, run)) return false;
        done += run.count;
    }
    return true;
}

bool shg_map_fold(const shg_index_map *map, const int64_t *shape, shg_index_map *folded) {
    *folded = (shg_index_map){.dims = map->dims};
    for (const shg_run *run = map->runs; run && run < map->runs + map->count; run++)
        if (!fold_run(*run, shape[run->dim], map->edges[run->dim], folded)) return false;
    return true;
}

void shg_map_free(shg_index_map *map) {
    free(map->runs);
    *map = (shg_index_map){0};
}
