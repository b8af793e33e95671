/* For ops whose outputs each read a range of the input: convolution, pooling, interpolation.
 *
 * Outputs are assigned to ranks first. Each rank then fetches its receptive field, the inputs that
 * its outputs read, from whoever owns them, and the op runs locally on the receptive fields. */
#ifndef SHG_OPS_STENCIL_RECEPTIVE_FIELD_H
#define SHG_OPS_STENCIL_RECEPTIVE_FIELD_H

#include "ops/shape/remap.h"

/* The indices from `first` to just before `end`. */
typedef struct {
    int64_t first, end;
} shg_span;

/* A sliding window: output o reads `extent` cells, from o * stride - pad on. */
typedef struct {
    int64_t extent, stride, pad;
} shg_slide;

/* The inputs that some outputs, at least one, read on axis `dim`. They may pass the axis's ends. */
typedef shg_span shg_reads_fn(int dim, shg_span outputs, const void *arg);
/* The one for sliding windows. `slides` is an array of shg_slide, indexed by tensor axis. */
shg_span shg_slide_reads(int dim, shg_span outputs, const void *slides);

/* How outputs read inputs. It holds global facts only. */
typedef struct {
    unsigned dims; /* a bit for each axis that the stencil spans; the others map one to one */
    shg_reads_fn *reads;
    const void *arg;
    /* Beyond a constant edge nothing is fetched: the receptive field stops, and the kernel supplies
     * the padding. So a whole axis with constant edges costs no copy. */
    shg_edge edges[SHG_MAX_DIMS];
} shg_stencil;

/* The partition of `outputs` cells, each with the middle of what it reads among `inputs` cells
 * split by `partition`. Equal sizes keep the partition. */
const shg_partition *shg_slide_partition(shg_world *world, const shg_partition *partition,
                                         int64_t inputs, shg_slide slide, int64_t outputs);

/* The receptive field for `outputs` on axis `dim`, where the input has `inputs` cells and the
 * result has `total`. A forward rule finds the index of its receptive field's first cell with this.
 */
shg_span shg_receptive_field(const shg_stencil *stencil, int dim, shg_span outputs, int64_t total,
                             int64_t inputs);

/* The ranks' receptive fields laid end to end, for a result placed as `result`. `source` has the
 * input's shape, and the placement wanted on the axes that the stencil does not span. */
shg_sharding shg_receptive_sharding(shg_world *world, const shg_stencil *stencil,
                                    const shg_sharding *source, const shg_sharding *result);
/* Whether every rank's receptive field is just its block of a tensor placed as `source`. */
bool shg_reads_own_block(const shg_stencil *stencil, const shg_sharding *source,
                         const shg_sharding *result);

/* Where each cell of those receptive fields comes from. The caller frees it. */
shg_index_map shg_receptive_map(shg_world *world, const shg_stencil *stencil,
                                const shg_sharding *source, const shg_sharding *result);

/* The receptive fields of `x`, placed as shg_receptive_sharding() says. Differentiable. If they are
 * the blocks of `source`, this is shg_to_sharding(), which may give `x` itself and ignores `order`.
 */
shg_tensor shg_fetch_receptive_fields(shg_tensor x, const shg_stencil *stencil,
                                      const shg_sharding *source, const shg_sharding *result,
                                      shg_order order);
/* Its adjoint: adds each cell of the receptive fields `y` into the input that it stands for. */
shg_tensor shg_fold_receptive_fields(shg_tensor y, const shg_stencil *stencil,
                                     const shg_sharding *source, const shg_sharding *result,
                                     shg_order order);

#endif
