/* Handles and scopes. Scoped handles form one list, in runs by scope, with the innermost last. One
 * that is passed out stays in its run until that scope ends. */
#include <stdlib.h>

#include "tensor/fingerprint.h"

enum { KEPT = 0 }; /* the depth of a handle that is in no scope, and not in the list */

/* Slot 0 is never used, so that index 0 can mean none. */
typedef struct shg_slot {
    shg_value *value;
    uint32_t generation;
    uint32_t older, newer; /* in a free slot, `newer` is the next free one */
    int depth, run;        /* of its scope, and of the scope whose run of the list it is in */
    bool used;
} slot;

static slot *slot_of(shg_tensor x) {
    if (!x.ctx || x.slot == 0 || x.slot >= x.ctx->handles.capacity) return NULL;
    slot *found = &x.ctx->handles.slots[x.slot];
    return found->value && found->generation == x.generation ? found : NULL;
}

shg_value *shg_peek(shg_tensor x) {
    slot *found = slot_of(x);
    if (!found) return NULL;
    found->used = true;
    return found->value;
}

bool shg_take_use_mark(shg_tensor x) {
    slot *found = slot_of(x);
    bool used = found && found->used;
    if (found) found->used = false;
    return used;
}

shg_tensor shg_next_handle(shg_ctx *ctx, shg_tensor after) {
    const slot *slots = ctx->handles.slots;
    for (uint32_t i = after.slot + 1; i < ctx->handles.capacity; i++)
        if (slots[i].value) return (shg_tensor){ctx, i, slots[i].generation};
    return SHG_NONE;
}

shg_value *shg_get(shg_tensor x, const char *name) {
    if (shg_failed(x.ctx)) return NULL;
    shg_value *value = shg_peek(x);
    if (!value && x.slot == 0)
        shg_fail(x.ctx, SHG_ERR_USAGE, "%s: this tensor is the result of a call that failed", name);
    else if (!value)
        shg_fail(x.ctx, SHG_ERR_USAGE,
                 "%s: stale handle: the tensor was released, or its scope or step has ended; "
                 "shg_keep() makes one last",
                 name);
    return value;
}

shg_value *shg_operand(shg_ctx *ctx, const char *name, const char *what, shg_tensor x) {
    if (shg_is_none(x))
        shg_fail(ctx, SHG_ERR_ARGUMENT, "%s: the %s is absent (SHG_NONE), but is required", name,
                 what);
    return shg_check_context(ctx, name, what, x.ctx) ? shg_get(x, name) : NULL;
}

static void enlist(shg_handles *handles, uint32_t index) {
    slot *slots = handles->slots, *own = &slots[index];
    own->depth = own->run = handles->depth;
    if (own->depth == KEPT) return;
    own->older = handles->newest;
    own->newer = 0;
    slots[own->older].newer = handles->newest = index;
}

static void delist(shg_handles *handles, uint32_t index) {
    slot *slots = handles->slots, *own = &slots[index];
    if (own->depth == KEPT) return;
    slots[own->older].newer = own->newer;
    *(own->newer ? &slots[own->newer].older : &handles->newest) = own->older;
}

static bool grow(shg_ctx *ctx) {
    shg_handles *handles = &ctx->handles;
    uint32_t old = handles->capacity, capacity = old ? 2 * old : 256;
    slot *slots = shg_host_alloc(&ctx->world, capacity * sizeof *slots);
    if (!slots) return false;
    if (old) memcpy(slots, handles->slots, old * sizeof *slots);
    handles->first_free = old ? old : 1;
    for (uint32_t i = handles->first_free; i + 1 < capacity; i++) slots[i].newer = i + 1;
    free(handles->slots);
    handles->slots = slots;
    handles->capacity = capacity;
    return true;
}

shg_tensor shg_adopt(shg_ctx *ctx, shg_value *value) {
    if (!value) return shg_poison(ctx);
    shg_handles *handles = &ctx->handles;
    if (!handles->first_free && !grow(ctx)) {
        shg_value_unref(ctx, value);
        return shg_poison(ctx);
    }
    uint32_t index = handles->first_free;
    slot *own = &handles->slots[index];
    handles->first_free = own->newer;
    own->value = value;
    enlist(handles, index);
    if (value->refs == 1 && !value->fingerprinted) shg_set_fingerprint(ctx, value, SHG_BY_CHECKSUM);
    return (shg_tensor){ctx, index, own->generation};
}

shg_tensor shg_share(shg_ctx *ctx, shg_value *value) {
    return shg_adopt(ctx, shg_value_ref(value));
}

static void free_slot(shg_ctx *ctx, uint32_t index) {
    shg_handles *handles = &ctx->handles;
    slot *own = &handles->slots[index];
    shg_value *value = own->value;
    delist(handles, index);
    *own = (slot){.generation = own->generation + 1, .newer = handles->first_free};
    handles->first_free = index;
    shg_value_unref(ctx, value);
}

void shg_release(shg_tensor x) {
    if (slot_of(x)) free_slot(x.ctx, x.slot);
}

static shg_tensor move_to(shg_tensor x, int depth) {
    if (depth == KEPT) delist(&x.ctx->handles, x.slot);
    x.ctx->handles.slots[x.slot].depth = depth;
    return x;
}

shg_tensor shg_keep(shg_tensor x) {
    if (slot_of(x)) return move_to(x, KEPT);
    shg_get(x, "keep");
    return x;
}

shg_tensor shg_pass_out(shg_tensor x) {
    const slot *own = slot_of(x);
    return own && own->depth != KEPT ? move_to(x, own->depth - 1) : x;
}

void shg_scope_begin(shg_ctx *ctx) {
    if (ctx) ctx->handles.depth++;
}

shg_tensor shg_scope_end(shg_ctx *ctx, shg_tensor result) {
    if (!ctx) return result;
    shg_handles *handles = &ctx->handles;
    if (handles->depth <= (ctx->tape.in_step ? ctx->tape.step_depth + 1 : 0))
        return shg_fail(ctx, SHG_ERR_USAGE, "scope_end: no scope is open; call shg_scope_begin()");
    const slot *own = result.ctx == ctx ? slot_of(result) : NULL;
    if (own && own->depth == handles->depth) shg_pass_out(result);
    for (uint32_t at = handles->newest; at && handles->slots[at].run == handles->depth;) {
        slot *next = &handles->slots[at];
        uint32_t older = next->older;
        if (next->depth == handles->depth)
            free_slot(ctx, at);
        else
            next->run--;
        at = older;
    }
    handles->depth--;
    return result;
}

void shg_each_value(shg_ctx *ctx, void (*visit)(shg_ctx *ctx, shg_value *value)) {
    for (uint32_t i = 1; i < ctx->handles.capacity; i++)
        if (ctx->handles.slots[i].value) visit(ctx, ctx->handles.slots[i].value);
}

void shg_free_handles(shg_ctx *ctx) {
    for (uint32_t i = 1; i < ctx->handles.capacity; i++)
        if (ctx->handles.slots[i].value) free_slot(ctx, i);
    free(ctx->handles.slots);
    ctx->handles = (shg_handles){0};
}

bool shg_is_live(shg_tensor x) {
    return slot_of(x) != NULL;
}

shg_ctx *shg_ctx_of(shg_tensor x) {
    return x.ctx;
}

shg_dims shg_shape(shg_tensor x) {
    shg_get(x, "shape");
    const shg_value *value = shg_peek(x);
    return value ? shg_sharding_shape(&value->sharding) : SHG_NO_DIMS;
}

int64_t shg_size(shg_tensor x, int dim) {
    shg_dims shape = shg_shape(x);
    if (dim >= -shape.count && dim < shape.count)
        return shape.at[dim < 0 ? dim + shape.count : dim];
    shg_check_dim(x.ctx, "size", dim, (int)shape.count, &dim);
    return 0;
}

shg_dtype shg_dtype_of(shg_tensor x) {
    shg_get(x, "dtype_of");
    const shg_value *value = shg_peek(x);
    return value ? value->dtype : SHG_F32;
}
