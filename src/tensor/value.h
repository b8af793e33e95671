/* The tensors behind handles. */
#ifndef SHG_TENSOR_VALUE_H
#define SHG_TENSOR_VALUE_H

#include "shardgrad/tensor.h"
#include "tensor/context.h"

typedef struct shg_storage {
    int refs, readers;  /* the readers are the recipes among the references */
    shg_buffer *buffer; /* null for a user's memory, and while deferred */
    char *base;
    struct shg_deferred *deferred; /* what will compute its elements, or null */
    bool pinned; /* a reader holds its address, so a writer that shares it must move */
} shg_storage;

/* The start of a recipe: all that this layer knows of one. See fusion/fusion.h. */
typedef struct shg_deferred {
    int expected; /* how many are sure to read it: saved operands, and a backward pass's recipes */
    void (*compute)(shg_ctx *ctx, shg_storage *const *storages, int count);
    void (*destroy)(shg_ctx *ctx, struct shg_deferred *deferred);
} shg_deferred;

static inline bool shg_is_wrapped(const shg_storage *storage) {
    return !storage->buffer && !storage->deferred;
}

/* One reference, or null after failing the context. */
shg_storage *shg_storage_new(shg_ctx *ctx, size_t bytes);
void shg_storage_unref(shg_ctx *ctx, shg_storage *storage);
/* Gives a deferred storage the buffer that holds its elements, and frees its recipe. */
void shg_storage_fill(shg_ctx *ctx, shg_storage *storage, shg_buffer *buffer);

/* The start of a tape node: all that this layer knows of one. */
typedef struct shg_origin {
    int refs;
    bool expired; /* its step has ended, so its results are constants */
    void (*destroy)(shg_ctx *ctx, struct shg_origin *origin);
} shg_origin;

typedef struct shg_value {
    int refs;
    shg_dtype dtype;
    shg_sharding sharding;
    shg_storage *storage;
    int64_t start; /* bytes from the storage's base */
    int64_t strides[SHG_MAX_DIMS];
    bool reordered;   /* its strides come from fusion or a reshape, so users get a dense copy */
    uint64_t version; /* the number of writes */
    /* See fingerprint.h. It holds if `fingerprinted` is 1 + the version. */
    uint64_t fingerprint, fingerprinted;

    bool requires_grad;     /* a leaf */
    uint64_t leaf_since;    /* 1 + the number of nodes recorded before it became one; or 0 */
    uint64_t first_use;     /* 1 + the number of the first node that had it as a leaf; or 0 */
    struct shg_value *grad; /* a leaf's: dense, placed as the leaf is but never partial; or null */
    shg_origin *origin;     /* the node that made it, or null */
    int output;             /* which of that node's results it is */
} shg_value;

static inline bool shg_is_none(shg_tensor x) {
    return !x.ctx;
}

/* The value, or null if the context has failed or the handle is absent. A stale handle fails it. */
shg_value *shg_get(shg_tensor x, const char *name);
/* The same for a tensor that must be present, and belong to `ctx`. `what` names it in messages. */
shg_value *shg_operand(shg_ctx *ctx, const char *name, const char *what, shg_tensor x);
/* The value or null, whatever the context's state. */
shg_value *shg_peek(shg_tensor x);
/* A handle in the innermost scope. It takes over one reference; a null value gives poison. */
shg_tensor shg_adopt(shg_ctx *ctx, shg_value *value);
/* Another handle to the very same value, so that a write through either shows in both. */
shg_tensor shg_share(shg_ctx *ctx, shg_value *value);
/* Calls `visit` on the value behind each live handle. */
void shg_each_value(shg_ctx *ctx, void (*visit)(shg_ctx *ctx, shg_value *value));
/* The live handles one by one, starting from and ending with SHG_NONE. */
shg_tensor shg_next_handle(shg_ctx *ctx, shg_tensor after);
/* Whether the value has been fetched through this handle since this was last asked. */
bool shg_take_use_mark(shg_tensor x);
void shg_free_handles(shg_ctx *ctx);

/* These give one reference, or fail the context and give null. New elements are not set. */
shg_value *shg_value_new(shg_ctx *ctx, shg_dtype dtype, const shg_sharding *sharding,
                         shg_order order);
/* With the axes nested in memory as those of `model` are. */
shg_value *shg_value_new_like(shg_ctx *ctx, shg_dtype dtype, const shg_sharding *sharding,
                              const shg_block *model);
/* With the type and strides of `layout`, and no memory yet. It takes over `deferred`. */
shg_value *shg_value_defer(shg_ctx *ctx, const shg_sharding *sharding, const shg_block *layout,
                           shg_deferred *deferred);
/* Over a user's memory. */
shg_value *shg_value_wrap(shg_ctx *ctx, const shg_sharding *sharding, const shg_block *block);
/* The same elements, off the tape: shared, or copied if they lie in a user's memory. */
shg_value *shg_value_alias(shg_ctx *ctx, const shg_value *value);
shg_value *shg_value_clone(shg_ctx *ctx, const shg_value *value, shg_order order);

static inline shg_value *shg_value_ref(shg_value *value) {
    if (value) value->refs++;
    return value;
}

void shg_value_unref(shg_ctx *ctx, shg_value *value);
void shg_origin_unref(shg_ctx *ctx, shg_origin *origin);

/* This rank's block. A deferred value is computed first; if that fails, the block has no data. */
shg_block shg_value_block(shg_ctx *ctx, const shg_value *value);
/* The same without computing it. A deferred value's `data` is then good only for making views. */
shg_block shg_value_layout(const shg_ctx *ctx, const shg_value *value);

/* Says that `change` more readers are sure to come, so that a costly value is stored for them. */
static inline void shg_value_expect(const shg_value *value, int change) {
    if (value && value->storage->deferred) value->storage->deferred->expected += change;
}

/* Gives the value dense memory of its own, with the same elements. It may fail. */
bool shg_value_move_to_copy(shg_ctx *ctx, shg_value *value);
/* Call this before writing in place. Values and recipes that share the memory move to a copy, and
 * the tape will refuse to use what it saved of this one. It may allocate, and so fail. */
bool shg_value_will_change(shg_ctx *ctx, shg_value *value);

/* Whether gradients flow to it. */
static inline bool shg_value_tracked(const shg_value *value) {
    return value->requires_grad || (value->origin && !value->origin->expired);
}

/* Copies between a host block and a device block of one type and shape, with any strides. */
bool shg_upload(shg_ctx *ctx, const shg_block *device, const shg_block *host);
bool shg_download(shg_ctx *ctx, const shg_block *host, const shg_block *device);

#endif
