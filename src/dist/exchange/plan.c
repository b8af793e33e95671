/* Plans axis by axis, so the cost grows with the number of ranks and not with its square. */
#include "dist/exchange/plan.h"

#include <stdlib.h>

typedef struct {
    int64_t begin, end;
} range;

typedef struct {
    const shg_exchange *exchange;
    const shg_mesh_view *mesh;
    shg_plan *plan;
    bool out_of_memory;
} planner;

static range part_range(const shg_sharding *sharding, int dim, int part) {
    return (range){shg_sharding_offset(sharding, dim, part),
                   shg_sharding_offset(sharding, dim, part + 1)};
}

/* The map's runs, and then the identity for an axis that it leaves alone. */
static bool next_run(const shg_exchange *exchange, int dim, int *at, shg_run *run) {
    const shg_index_map *map = exchange->map;
    if (!map || !(map->dims >> dim & 1)) {
        *run = (shg_run){dim, 0, exchange->to->shape[dim], 0, 1};
        return (*at)++ == 0 && run->count > 0;
    }
    while (*at < map->count && map->runs[*at].dim != dim) ++*at;
    if (*at == map->count) return false;
    *run = map->runs[(*at)++];
    return true;
}

/* The part of a run whose results lie in `result` and whose sources lie in `source`. */
static shg_run clip(shg_run run, range result, range source) {
    range kept = {shg_max_i64(0, result.begin - run.to),
                  shg_min_i64(run.count, result.end - run.to)};
    if (run.step == 0) {
        if (run.from < source.begin || run.from >= source.end) kept.end = 0;
    } else {
        int64_t near = run.step > 0 ? source.begin - run.from : run.from - (source.end - 1);
        int64_t far = near + source.end - source.begin;
        kept.begin = shg_max_i64(kept.begin, shg_ceil_div(near, llabs(run.step)));
        kept.end = shg_min_i64(kept.end, shg_ceil_div(far, llabs(run.step)));
    }
    if (kept.end <= kept.begin) return (shg_run){.dim = run.dim};
    return (shg_run){run.dim, run.to + kept.begin, kept.end - kept.begin,
                     run.from + kept.begin * run.step, run.step};
}

static void add_piece(planner *p, shg_piece piece) {
    shg_plan *plan = p->plan;
    if (plan->piece_count == plan->piece_capacity) {
        int capacity = 2 * plan->piece_capacity + 16;
        shg_piece *pieces = realloc(plan->pieces, (size_t)capacity * sizeof *pieces);
        p->out_of_memory |= !pieces;
        if (!pieces) return;
        plan->pieces = pieces;
        plan->piece_capacity = capacity;
    }
    plan->pieces[plan->piece_count++] = piece;
}

/* The pieces that go from one part of axis `dim` to another. */
static shg_pieces intersect(planner *p, int dim, int from_part, int to_part) {
    const shg_exchange *e = p->exchange;
    range from = part_range(e->from, dim, from_part), to = part_range(e->to, dim, to_part);
    int first = p->plan->piece_count;
    shg_run whole;
    for (int at = 0; next_run(e, dim, &at, &whole);) {
        shg_run r = e->adjoint ? clip(whole, from, to) : clip(whole, to, from);
        if (r.count == 0) continue;
        if (!e->adjoint) {
            add_piece(p, (shg_piece){r.count, r.from - from.begin, r.step, r.to - to.begin,
                                     .to_step = 1});
        } else if (r.step != 0) {
            add_piece(p, (shg_piece){r.count, r.to - from.begin, 1, r.from - to.begin,
                                     .to_step = r.step});
        } else { /* several terms for one element: a kernel takes them one at a time */
            for (int64_t i = 0; i < r.count; i++)
                add_piece(
                    p, (shg_piece){1, r.to + i - from.begin, 1, r.from - to.begin, .to_step = 1});
        }
    }
    shg_piece *pieces = p->plan->pieces;
    for (int i = first + 1; i < p->plan->piece_count; i++)
        pieces[i].packed = pieces[i - 1].packed + pieces[i - 1].count;
    return (shg_pieces){first, p->plan->piece_count - first};
}

/* Whether the shardings let `sender` send anything to `receiver`. Data crosses a mesh axis only if
 * the source is split or partial along it, and the result is not partial. Where a replicated source
 * becomes partial, the first rank keeps the values and the others get zeros. */
static bool may_feed(const shg_exchange *e, const shg_mesh_view *sender,
                     const shg_mesh_view *receiver) {
    shg_axes spread = shg_sharding_sharded(e->from) | e->from->partial;
    shg_axes open = spread & ~e->to->partial;
    for (int a = 0; a < SHG_MAX_MESH; a++)
        if (!(open >> a & 1) && sender->coords[a] != receiver->coords[a]) return false;
    return shg_mesh_is_first(receiver, e->to->partial & ~spread);
}

/* `known` holds, for each axis and each of the peer's parts, the pieces once they are found. */
static void add_message(planner *p, int peer, bool send, shg_pieces *known) {
    const shg_exchange *e = p->exchange;
    shg_mesh_view other = shg_mesh_seen_by(p->mesh, peer);
    const shg_mesh_view *sender = send ? p->mesh : &other, *receiver = send ? &other : p->mesh;
    if (!may_feed(e, sender, receiver)) return;
    shg_peer_message message = {.peer = peer, .send = send};
    for (int d = 0; d < e->to->ndim; d++) {
        int from = shg_partition_part(e->from->partitions[d], sender);
        int to = shg_partition_part(e->to->partitions[d], receiver);
        shg_pieces *pieces = &known[(ptrdiff_t)d * p->mesh->ranks + (send ? to : from)];
        if (pieces->count < 0) *pieces = intersect(p, d, from, to);
        if (pieces->count == 0) return;
        message.pieces[d] = *pieces;
        for (int i = 0; i < pieces->count; i++)
            message.shape[d] += p->plan->pieces[pieces->first + i].count;
    }
    p->plan->messages[p->plan->message_count++] = message;
}

static int64_t lowest_to(const shg_piece *piece) {
    return piece->to + (piece->to_step < 0 ? (piece->count - 1) * piece->to_step : 0);
}

static int by_lowest_to(const void *a, const void *b) {
    return (lowest_to(a) > lowest_to(b)) - (lowest_to(a) < lowest_to(b));
}

/* Sweeps the pieces received on one axis, for overlaps and gaps. A strided piece counts as a gap.
 */
static void survey(planner *p, int dim, const shg_pieces *received) {
    shg_plan *plan = p->plan;
    const shg_sharding *to = p->exchange->to;
    int first = plan->piece_count;
    for (int part = 0; part < p->mesh->ranks; part++)
        for (int i = 0; i < received[part].count; i++)
            add_piece(p, plan->pieces[received[part].first + i]);
    int last = plan->piece_count;
    if (last > first)
        qsort(plan->pieces + first, (size_t)(last - first), sizeof(shg_piece), by_lowest_to);

    int64_t reached = 0, filled = 0;
    for (int i = first; i < last; i++) {
        shg_piece piece = plan->pieces[i];
        int64_t begin = lowest_to(&piece),
                end = begin + (piece.count - 1) * llabs(piece.to_step) + 1;
        plan->adds |= begin < reached;
        reached = shg_max_i64(reached, end);
        if (llabs(piece.to_step) > 1) continue;
        if (begin > filled) add_piece(p, (shg_piece){.count = begin - filled, .to = filled});
        filled = shg_max_i64(filled, end);
    }
    range own = part_range(to, dim, shg_partition_part(to->partitions[dim], p->mesh));
    int64_t rest = own.end - own.begin - filled;
    if (rest > 0) add_piece(p, (shg_piece){.count = rest, .to = filled});
    plan->gaps[dim] = (shg_pieces){last, plan->piece_count - last};
}

/* Whether each run of an axis stays within its part. */
static bool stays_in_part(const shg_exchange *e, int dim) {
    const shg_sharding *result = e->adjoint ? e->from : e->to,
                       *source = e->adjoint ? e->to : e->from;
    const shg_partition *partition = result->partitions[dim];
    if (shg_partition_axes(partition) != shg_partition_axes(source->partitions[dim])) return false;
    range anywhere = {0, source->shape[dim]};
    shg_run run;
    for (int at = 0; next_run(e, dim, &at, &run);) {
        int last = shg_partition_owner(partition, run.to + run.count - 1);
        for (int part = shg_partition_owner(partition, run.to); part <= last; part++) {
            range own = part_range(result, dim, part);
            if (clip(run, own, part_range(source, dim, part)).count !=
                clip(run, own, anywhere).count)
                return false;
        }
    }
    return true;
}

static shg_axes axes_crossed(const shg_exchange *e) {
    shg_axes axes = e->from->partial;
    for (int d = 0; d < e->from->ndim; d++) {
        shg_axes own = shg_partition_axes(e->from->partitions[d]);
        if (own & ~e->to->partial && !stays_in_part(e, d)) axes |= own;
    }
    return axes & ~e->to->partial;
}

static double largest_block(const shg_sharding *sharding) {
    double count = 1;
    for (int d = 0; d < sharding->ndim; d++) {
        int64_t longest = 0;
        for (int part = 0; part < shg_partition_parts(sharding->partitions[d]); part++) {
            range own = part_range(sharding, d, part);
            longest = shg_max_i64(longest, own.end - own.begin);
        }
        count *= (double)longest;
    }
    return count;
}

/* A change of layout is regular if each rank along `axes` has something for each of the others. In
 * the smallest groups, messages do as well as a collective, and need less packing. */
static shg_pattern pattern_of(const shg_exchange *e, const shg_mesh_view *mesh, shg_axes axes) {
    enum { FEWEST_FOR_A_TREE = 3, FEWEST_FOR_ALL_TO_ALL = 5 };
    const double max_elements = 0x1p30; /* MPI counts their real parts in an int */
    shg_axes summed = axes & e->from->partial, copied = axes & ~shg_sharding_sharded(e->to);
    int members = shg_mesh_count(mesh, axes);
    if (e->map->dims || e->to->partial & ~e->from->partial || members < FEWEST_FOR_A_TREE)
        return SHG_POINT_TO_POINT;
    for (int d = 0; d < e->to->ndim; d++)
        if (axes & shg_partition_axes(e->from->partitions[d]) &
            shg_partition_axes(e->to->partitions[d]))
            return SHG_POINT_TO_POINT;
    shg_pattern pattern = SHG_ALL_TO_ALL;
    if (copied == axes && !summed) pattern = SHG_ALL_GATHER;
    if (summed == axes && !copied) pattern = SHG_REDUCE_SCATTER;
    double sent = largest_block(e->from), received = largest_block(e->to);
    if (pattern == SHG_ALL_TO_ALL) {
        if (members < FEWEST_FOR_ALL_TO_ALL) return SHG_POINT_TO_POINT;
        sent *= shg_mesh_count(mesh, copied);
        received *= shg_mesh_count(mesh, summed);
    }
    return sent < max_elements && received < max_elements ? pattern : SHG_POINT_TO_POINT;
}

/* The runs that read or write this rank's blocks. A halo's map has runs for every rank. */
static shg_index_map own_runs(const shg_exchange *e, const shg_mesh_view *mesh) {
    int count = e->map->count;
    shg_index_map own = {e->map->dims, 0, count,
                         .runs = malloc(((size_t)count + 1) * sizeof(shg_run))};
    const shg_sharding *result = e->adjoint ? e->from : e->to,
                       *source = e->adjoint ? e->to : e->from;
    for (int i = 0; own.runs && i < count; i++) {
        shg_run run = e->map->runs[i];
        int d = (int)run.dim;
        range written = part_range(result, d, shg_partition_part(result->partitions[d], mesh));
        range read = part_range(source, d, shg_partition_part(source->partitions[d], mesh));
        if (clip(run, written, (range){0, source->shape[d]}).count > 0 ||
            clip(run, (range){0, result->shape[d]}, read).count > 0)
            own.runs[own.count++] = run;
    }
    return own;
}

static shg_plan *plan_folded(const shg_exchange *exchange, const shg_mesh_view *mesh) {
    size_t ranks = (size_t)mesh->ranks, table = SHG_MAX_DIMS * ranks;
    shg_plan *plan = calloc(1, sizeof *plan);
    shg_pieces *known = calloc(2 * table, sizeof *known);
    if (plan) plan->messages = malloc(2 * ranks * sizeof *plan->messages);
    shg_index_map map = own_runs(exchange, mesh);
    shg_exchange own = *exchange;
    own.map = &map;
    planner p = {&own, mesh, plan, !plan || !plan->messages || !known || !map.runs};
    if (!p.out_of_memory) {
        for (size_t i = 0; i < 2 * table; i++) known[i].count = -1;
        plan->axes = axes_crossed(exchange);
        plan->communicates = plan->axes != 0;
        plan->pattern = pattern_of(exchange, mesh, plan->axes);
        plan->adds = (exchange->from->partial & ~exchange->to->partial) != 0;
        for (int peer = 0; peer < mesh->ranks; peer++) {
            add_message(&p, peer, false, known);
            if (peer != mesh->rank) add_message(&p, peer, true, known + table);
        }
        for (int d = 0; d < exchange->to->ndim; d++) survey(&p, d, known + (size_t)d * ranks);
    }
    free(known);
    shg_map_free(&map);
    if (!p.out_of_memory) return plan;
    shg_plan_free(plan);
    return NULL;
}

shg_plan *shg_plan_exchange(const shg_exchange *exchange, const shg_mesh_view *mesh) {
    shg_index_map map = {0};
    shg_exchange folded = *exchange;
    folded.map = &map;
    bool ready =
        !exchange->map || shg_map_fold(exchange->map, shg_map_source(exchange)->shape, &map);
    shg_plan *plan = ready ? plan_folded(&folded, mesh) : NULL;
    shg_map_free(&map);
    return plan;
}

void shg_plan_free(void *plan) {
    shg_plan *own = plan;
    if (!own) return;
    free(own->messages);
    free(own->pieces);
    free(own);
}
