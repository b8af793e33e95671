/* Making, reading, writing and keeping tensors.
 *
 * Tensors are values: writing to one never changes another. Host arrays are row-major. */
#ifndef SHARDGRAD_TENSOR_H
#define SHARDGRAD_TENSOR_H

#include <stdio.h>

#include "shardgrad/layout.h"

SHG_BEGIN_DECLS

SHG_API shg_tensor shg_zeros(shg_ctx *ctx, shg_dtype dtype, shg_dims shape,
                             const shg_layout *layout);
SHG_API shg_tensor shg_full(shg_ctx *ctx, shg_dtype dtype, shg_dims shape, const shg_layout *layout,
                            double value);
/* A tensor with the type, shape and split of `x`, holding `value` everywhere. */
SHG_API shg_tensor shg_full_like(shg_tensor x, double value);
/* 0, 1, ..., count - 1. */
SHG_API shg_tensor shg_arange(shg_ctx *ctx, shg_dtype dtype, int64_t count,
                              const shg_layout *layout);

/* Random fills, uniform in [0, 1) or standard normal. Each value depends only on the key and its
 * global index, so every split gives the same bits. A complex value's parts are two such draws. */
SHG_API shg_tensor shg_uniform(shg_ctx *ctx, shg_dtype dtype, shg_dims shape,
                               const shg_layout *layout, uint64_t key);
SHG_API shg_tensor shg_normal(shg_ctx *ctx, shg_dtype dtype, shg_dims shape,
                              const shg_layout *layout, uint64_t key);

/* Copies this rank's part of a host array that every rank holds in full. The arrays are not
 * compared, so make sure that they are equal. */
SHG_API shg_tensor shg_from_global(shg_ctx *ctx, shg_dtype dtype, shg_dims shape,
                                   const shg_layout *layout, const void *data);
/* Copies each rank's own host block, of shape `local_shape`. The blocks' sizes set the shards' and
 * the global shape. `strides` counts elements, and is null for a dense block. */
SHG_API shg_tensor shg_from_block(shg_ctx *ctx, shg_dtype dtype, shg_dims local_shape,
                                  const shg_layout *layout, const void *data,
                                  const int64_t *strides);
/* As shg_from_block(), but uses the memory in place. It lies on the context's device, and must
 * outlive the tensor. Call shg_edit() when you rewrite it. */
SHG_API shg_tensor shg_wrap(shg_ctx *ctx, shg_dtype dtype, shg_dims local_shape,
                            const shg_layout *layout, void *data, const int64_t *strides);

/* Local. The global shape, one axis's size, and the type. A poison handle has no axes. */
SHG_API shg_dims shg_shape(shg_tensor x);
SHG_API int64_t shg_size(shg_tensor x, int dim);
SHG_API shg_dtype shg_dtype_of(shg_tensor x);
/* Local. Whether `x` is a live tensor: not absent, poison or stale. */
SHG_API bool shg_is_live(shg_tensor x);
/* Local. The context that `x` belongs to. */
SHG_API shg_ctx *shg_ctx_of(shg_tensor x);

/* Agreed. The value of a real tensor of one element, on every rank. NaN after a failure. */
SHG_API double shg_item(shg_tensor x);
/* Agreed. Gives every rank the whole tensor, in a host array of its type that holds `bytes`
 * bytes. */
SHG_API shg_status shg_to_global(shg_tensor x, void *data, size_t bytes);
/* Agreed. The reverse of shg_from_block(): copies `x` into each rank's own host block, converted
 * and redistributed to fit. The block's data, dtype, ndim, shape and strides are as that call takes
 * them, and the memory between its elements is left alone. */
SHG_API shg_status shg_to_block(shg_tensor x, const shg_layout *layout, const shg_block *block);
/* Local. Describes this rank's block, for reading until `x` is freed, or until it or a tensor made
 * from the same numbers, such as its reshape, is written. On a mesh axis where `x` is SHG_PARTIAL,
 * the block is one term of the sum. */
SHG_API shg_status shg_block_of(shg_tensor x, shg_block *block);
/* Local. As shg_detach(), but until the result is freed or written, its block keeps its address and
 * its values: a tensor that shares the memory moves to a copy when it is written. */
SHG_API shg_tensor shg_pin(shg_tensor x);
/* As shg_block_of(), for writing after this call and before the next op on `x`. `block` may be
 * null, to say only that the values change. */
SHG_API shg_status shg_edit(shg_tensor x, shg_block *block);
/* Agreed. Overwrites `to` with `from`, broadcast, cast and redistributed to fit. It is not
 * recorded. */
SHG_API shg_status shg_copy(shg_tensor to, shg_tensor from);
/* Rank 0 writes the type, shape, placement and values of `x`; long axes show their ends. */
SHG_API shg_status shg_print(shg_tensor x, FILE *stream);

/* Local. Takes `x` out of its scope, so that it lives until released. Returns `x`. */
SHG_API shg_tensor shg_keep(shg_tensor x);
/* Local. Passes `x` to the scope around its own, for a scope with several results. Returns `x`. */
SHG_API shg_tensor shg_pass_out(shg_tensor x);
/* Local. Frees the handle now. The memory stays while the tape needs it. */
SHG_API void shg_release(shg_tensor x);

SHG_END_DECLS

#endif
