/* What a context holds. */
#ifndef SHG_TENSOR_CONTEXT_H
#define SHG_TENSOR_CONTEXT_H

#include "dist/sharding.h"
#include "shardgrad/context.h"
#include "shardgrad/layout.h"

/* Put one in an object (a model, an optimiser, a file) to have shg_close() free it. */
typedef struct shg_owned {
    struct shg_owned *next, *previous;
    void (*destroy)(struct shg_owned *owned); /* calls shg_disown(), and never communicates */
} shg_owned;

typedef struct {
    struct shg_slot *slots;
    uint32_t capacity, first_free, newest;
    int depth; /* of the innermost scope */
} shg_handles;

/* The autograd layer's state. */
typedef struct {
    struct shg_node *first, *last; /* live nodes, oldest first */
    uint64_t recorded;             /* nodes so far */
    int no_grad;
    int evaluating; /* the depth of shg_eval_begin() */
    bool in_step;
    bool recomputing;        /* a region is running for the second time */
    const char *backward_of; /* the op whose VJP is running */
    bool destroying;         /* nodes are freed from a queue, so that long chains need no stack */
    struct shg_node *doomed;
    int step_depth, step_no_grad, step_evaluating;
    uint64_t step_start;
    struct shg_region *region; /* the checkpointed region that is running */
    uint64_t serials;          /* given out as fingerprints */
} shg_tape;

typedef struct {
    struct shg_recipe *oldest, *newest;
    int count;
} shg_recipe_list;

/* The fusion layer's state. */
typedef struct {
    int64_t min_elements; /* of an op that is worth deferring */
    bool maps_only;       /* the device fuses elementwise ops alone */
    shg_recipe_list sums, others;
    uint64_t recipes, marks; /* so far */
} shg_fusion;

struct shg_ctx {
    shg_world world;
    shg_device device;
    bool opened, device_opened, check_nan;
    bool in_replay;
    uint64_t seed, keys_drawn;
    shg_handles handles;
    shg_tape tape;
    shg_fusion fusion;
    shg_table layouts, custom_ops;
    int64_t partitions_kept; /* by the last collection */
    shg_owned *owned;
    struct shg_profile *profile;
};

/* shg_open(), with the given back end whatever the options say. */
shg_ctx *shg_open_on(MPI_Comm comm, const shg_ctx_opts *opts, const shg_backend *backend);

static inline bool shg_failed(const shg_ctx *ctx) {
    return !ctx || ctx->world.status != SHG_OK;
}

/* This rank's own status, with no agreement. */
static inline shg_status shg_status_of(const shg_ctx *ctx) {
    return ctx ? ctx->world.status : SHG_ERR_USAGE;
}

static inline shg_tensor shg_poison(shg_ctx *ctx) {
    return (shg_tensor){ctx, 0, 1};
}

/* Fails the context on this rank, and returns a poison handle. Messages read "op: cause; cure". */
SHG_PRINTF(3) shg_tensor shg_fail(shg_ctx *ctx, shg_status status, const char *format, ...);

/* Copies a user's options, which may be null or from an older release, over a whole struct. */
bool shg_read_opts(shg_ctx *ctx, const char *name, const void *given, void *opts, size_t size);
/* The value of a real option, where 0 asks for the default and SHG_ZERO for zero. */
static inline double shg_option_or(double given, double default_value) {
    return given == 0 ? default_value : given == SHG_ZERO ? 0 : given;
}

/* Fails `ctx` if `what`, such as "tensor" or "layout", has another context as its `owner`. A null
 * owner passes. Returns whether `ctx` is well. */
bool shg_check_context(shg_ctx *ctx, const char *name, const char *what, const shg_ctx *owner);
/* Turns an axis of `ndim` that may be negative into one that is not, or fails. */
bool shg_check_dim(shg_ctx *ctx, const char *name, int64_t dim, int ndim, int *result);
/* The same for a list in which none may repeat. `set` gets a bit for each, and entries beyond the
 * count are zeroed. */
bool shg_check_dims(shg_ctx *ctx, const char *name, shg_dims *dims, int ndim, unsigned *set);
/* Fails on too many axes, a negative size or a count beyond SHG_MAX_ELEMENTS. */
bool shg_check_shape(shg_ctx *ctx, const char *name, int64_t ndim, const int64_t *shape);
#define SHG_MAX_ELEMENTS (INT64_C(1) << 56)

/* What a call that makes a layout returns when it fails, since null would mean "replicate". */
const shg_layout *shg_failed_layout(void);
/* Checks the shape and applies a layout, which may be null, to it. */
bool shg_place(shg_ctx *ctx, const char *name, shg_dims shape, const shg_layout *layout,
               shg_sharding *sharding);

void shg_own(shg_ctx *ctx, shg_owned *owned);
void shg_disown(shg_ctx *ctx, shg_owned *owned);

#endif
