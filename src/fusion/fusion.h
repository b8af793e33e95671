/* Fusion: an op that acts on each point alone leaves a recipe in place of its result.
 *
 * The result gets memory when something reads it. All the recipes that it depends on then run as
 * one kernel, a tile of points at a time. VJPs are written in ops, so they fuse in the
 * same way, and a saved tensor that is still a recipe is recomputed in their tiles. Every choice
 * here is local to the rank, and changes no communication. */
#ifndef SHG_FUSION_FUSION_H
#define SHG_FUSION_FUSION_H

#include "kernels/fused/kernel.h"
#include "tensor/value.h"

enum { SHG_RESIDENT_MATRIX = 1 << 18 }; /* the elements of a weight that can stay in cache */

/* The result that an op asks to have deferred. */
typedef struct {
    shg_ctx *ctx;
    const char *name; /* the op's, for the profiler */
    shg_dtype dtype;
    const shg_sharding *sharding;
} shg_result;

/* Each gives a deferred value. Null means that the op is to run as usual, unless the context has
 * failed. The inputs have been placed and cast as the op's rule asked. */
shg_value *shg_defer_map(const shg_result *result, shg_value *const *inputs,
                         const shg_map_params *params);
shg_value *shg_defer_cast(const shg_result *result, shg_value *x);
shg_value *shg_defer_copy(const shg_result *result, shg_value *x, shg_order order);
/* Sums the axes where the result, aligned with x at the last axis, has size 1 or no axis. */
shg_value *shg_defer_sum(const shg_result *result, shg_value *x, double scale);
/* SHG_FUSED_STANDARDIZE, SHG_FUSED_SOFTMAX or their gradients, along an axis that is not split. */
shg_value *shg_defer_rows(const shg_result *result, shg_fused_code code, int dim, shg_value *x,
                          shg_value *y, double eps);
/* Layer norm along such an axis, and the gradients of its input and its gain, from that of its
 * result. The gain and the bias broadcast against x, and may be null. */
shg_value *shg_defer_layer_norm(const shg_result *result, int dim, double eps, shg_value *x,
                                shg_value *gain, shg_value *bias);
shg_value *shg_defer_layer_norm_grad(const shg_result *result, int dim, double eps, shg_value *x,
                                     shg_value *gain, shg_value *g);
shg_value *shg_defer_gain_grad(const shg_result *result, int dim, double eps, shg_value *x,
                               shg_value *g);
/* A product of real tensors, as einsum's: a label from 0 to SHG_MAX_DIMS names each axis of a, b
 * and the result. An axis of size 1 counts as absent. */
typedef struct {
    int of[3][SHG_MAX_DIMS];
    bool b_is_weight; /* so the result's axes from b must lie innermost */
} shg_product_labels;
shg_value *shg_defer_product(const shg_result *result, shg_value *a, shg_value *b,
                             const shg_product_labels *labels);

/* For fields (batch, channels, grid...): the product by a weight (out, in), or by its transpose,
 * plus a bias that may be null. */
shg_value *shg_defer_channel_product(const shg_result *result, shg_value *x, shg_value *weight,
                                     bool transposed, shg_value *bias);
/* The gradients of that weight and that bias, from g, the gradient of the product. */
shg_value *shg_defer_channel_outer(const shg_result *result, shg_value *g, shg_value *x);
shg_value *shg_defer_channel_sum(const shg_result *result, shg_value *g);

/* Computes those of the values that are deferred, together where they share work. Any may be null.
 */
void shg_compute_values(shg_ctx *ctx, shg_value *const *values, int count);
/* Computes those that were deferred before `ctx->fusion.recipes` reached `number`. */
void shg_compute_older(shg_ctx *ctx, shg_value *const *values, int count, uint64_t number);
/* Computes the sums over points that are waiting to join a run, which frees their inputs. */
void shg_compute_sums(shg_ctx *ctx);
/* Computes every deferred value. */
void shg_compute_all(shg_ctx *ctx);

/* Whether an op on this many elements is worth deferring. */
static inline bool shg_worth_fusing(const shg_ctx *ctx, int64_t count) {
    return count >= ctx->fusion.min_elements;
}

#endif
