/* The one exchange: intersect what each rank has with what each rank wants.
 *
 * Resharding, slices, pads, halos and FFT transposes differ only in their index map. */
#ifndef SHG_DIST_EXCHANGE_EXCHANGE_H
#define SHG_DIST_EXCHANGE_EXCHANGE_H

#include "dist/sharding.h"

/* On axis `dim`, result[to + i] is source[from + i * step], for i below `count`. */
typedef struct {
    int64_t dim, to, count, from, step;
} shg_run;

/* Says where each element of a result comes from, axis by axis. An axis outside `dims` maps each
 * index to itself. On one inside it, runs do not overlap in `to`, and an index that none covers has
 * no source. A zeroed map is the identity. */
typedef struct {
    unsigned dims;
    int count, capacity;
    shg_run *runs;
    /* What a source index beyond the ends of each axis stands for. Runs are folded by it only when
     * the exchange is planned, since a wide pad folds into many, and may not fit in memory at all.
     */
    shg_edge edges[SHG_MAX_DIMS];
} shg_index_map;

/* Both add `dim` to the map, even for a count of 0, and fail the world if memory runs out. */
void shg_map_run(shg_world *world, shg_index_map *map, shg_run run);
/* Maps `count` results, from `to` on, to source indices from `from` on. These may lie outside the
 * source's `size`, where `edge` says what they stand for. An axis has one kind of edge. */
void shg_map_range(shg_world *world, shg_index_map *map, int dim, int64_t to, int64_t count,
                   int64_t from, int64_t size, shg_edge edge);
/* About how many runs the map has, once folded into a source of this shape. */
double shg_map_folded_count(const shg_index_map *map, const int64_t *shape);
/* Sets `folded` to those runs, all inside the source. False if memory runs out. */
bool shg_map_fold(const shg_index_map *map, const int64_t *shape, shg_index_map *folded);
void shg_map_free(shg_index_map *map);

typedef struct {
    const shg_sharding *from, *to;
    const shg_index_map *map; /* null for the identity */
    bool adjoint;             /* `from` is shaped as the map's result, and adds into its sources */
    bool keep_rest;           /* leave alone what gets nothing; for an exchange with no sums */
    double fill; /* or else set it to this, which is 0 if `to` is partial or for an adjoint */
    /* Null, or work to do while the messages travel. In an adjoint, it may write the part of `from`
     * that stays on this rank. In a copy with no sums, it may read what `to` gets from there. */
    const struct shg_overlap *overlap;
} shg_exchange;

/* The side that the map's runs read from. */
static inline const shg_sharding *shg_map_source(const shg_exchange *exchange) {
    return exchange->adjoint ? exchange->to : exchange->from;
}

/* Fills this rank's block `to` from the ranks' blocks `from`, for any placements and strides. Sums
 * are taken in the same order on every run. It communicates only if some rank needs to. */
bool shg_run_exchange(shg_world *world, const shg_exchange *exchange, const shg_block *to,
                      const shg_block *from);

#endif
