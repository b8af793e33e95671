/* Sets of named parameters. */
#include "nn/params.h"

#include <fnmatch.h>
#include <math.h>
#include <stdlib.h>

#include "autograd/op.h"

static size_t capacity_for(size_t bytes) {
    size_t capacity = 1;
    while (capacity < bytes) capacity *= 2;
    return capacity;
}

void *shg_grown(shg_ctx *ctx, void *array, size_t bytes, size_t more) {
    if (bytes > 0 && bytes + more <= capacity_for(bytes)) return array;
    void *larger = shg_host_alloc(&ctx->world, capacity_for(bytes + more));
    if (!larger) return NULL;
    if (bytes > 0) memcpy(larger, array, bytes);
    free(array);
    return larger;
}

typedef struct {
    shg_table_item item;
    int place;
    char text[];
} indexed_name;

/* The name's place in its list, or -1. */
static int place_of(const shg_table *index, const char *name) {
    uint64_t hash = shg_hash_bytes(0, name, strlen(name));
    for (const indexed_name *at = NULL; (at = shg_table_find(index, hash, at));)
        if (strcmp(at->text, name) == 0) return at->place;
    return -1;
}

/* A copy of the name, which the index owns; or null, having failed the context. */
static char *add_to_index(shg_ctx *ctx, shg_table *index, const char *name, int place) {
    size_t length = strlen(name);
    indexed_name *copy = shg_host_alloc(&ctx->world, sizeof *copy + length + 1);
    if (!copy) return NULL;
    copy->place = place;
    memcpy(copy->text, name, length + 1);
    if (shg_table_add(index, &copy->item, shg_hash_bytes(0, name, length))) return copy->text;
    free(copy);
    shg_fail(ctx, SHG_ERR_MEMORY, "out of memory for the name \"%s\"", name);
    return NULL;
}

static bool free_name(void *name) {
    free(name);
    return false;
}

char *shg_joined(shg_ctx *ctx, const char *first, const char *second) {
    size_t size = strlen(first) + strlen(second) + 1;
    char *text = shg_host_alloc(&ctx->world, size);
    if (text) snprintf(text, size, "%s%s", first, second);
    return text;
}

static void destroy(shg_owned *owned) {
    shg_params_free((shg_params *)owned);
}

shg_params *shg_params_new(shg_ctx *ctx) {
    shg_params *params = shg_failed(ctx) ? NULL : shg_host_alloc(&ctx->world, sizeof *params);
    if (!params) return NULL;
    *params = (shg_params){.owned.destroy = destroy, .ctx = ctx, .refs = 1};
    shg_own(ctx, &params->owned);
    return params;
}

void shg_params_unref(shg_params *params) {
    if (--params->refs == 0) free(params);
}

void shg_params_free(shg_params *params) {
    if (!params) return;
    for (int i = 0; i < params->count; i++)
        if (shg_is_live(params->entries[i].tensor)) shg_release(params->entries[i].tensor);
    for (int i = 0; i < params->note_count; i++) free(params->notes[i].text);
    shg_table_filter(&params->entry_index, free_name);
    shg_table_filter(&params->note_index, free_name);
    free(params->entries);
    free(params->notes);
    shg_disown(params->ctx, &params->owned);
    *params = (shg_params){.ctx = params->ctx, .refs = params->refs, .freed = true};
    shg_params_unref(params);
}

shg_ctx *shg_params_ctx(const shg_params *params) {
    return params ? params->ctx : NULL;
}

bool shg_params_usable(const shg_params *params, const char *op) {
    if (!params || shg_failed(params->ctx)) return false;
    if (params->freed) shg_fail(params->ctx, SHG_ERR_USAGE, "%s: its parameters were freed", op);
    return !params->freed;
}

static const shg_param_entry *find(const shg_params *params, const char *name) {
    int place = name ? place_of(&params->entry_index, name) : -1;
    return place < 0 ? NULL : &params->entries[place];
}

static bool check_name(const shg_params *params, const char *op, const char *name) {
    if (!shg_params_usable(params, op)) return false;
    if (!name || !*name)
        shg_fail(params->ctx, SHG_ERR_ARGUMENT, "%s: the name is empty", op);
    else if (strncmp(name, SHG_RESERVED, strlen(SHG_RESERVED)) == 0)
        shg_fail(params->ctx, SHG_ERR_ARGUMENT,
                 "%s: \"%s\" starts with \"" SHG_RESERVED "\", which is kept for the library", op,
                 name);
    return !shg_failed(params->ctx);
}

static bool check_new_entry(const shg_params *params, const char *op, const char *name,
                            shg_dtype dtype, bool buffer) {
    if (!check_name(params, op, name)) return false;
    shg_note_name(&params->ctx->world, op);
    shg_note_text(&params->ctx->world, name);
    if (find(params, name))
        shg_fail(params->ctx, SHG_ERR_ARGUMENT, "%s: the set already has \"%s\"; use another name",
                 op, name);
    else if (!buffer && !shg_is_float(dtype))
        shg_fail(params->ctx, SHG_ERR_ARGUMENT,
                 "%s: \"%s\" is %s, which has no gradient; make it real, complex or a buffer", op,
                 name, shg_dtype_name(dtype));
    return !shg_failed(params->ctx);
}

/* Gives the set the handle `own`, which stays in its scope after a failure. */
static shg_tensor add_entry(shg_params *params, const char *name, shg_tensor own, bool buffer) {
    shg_ctx *ctx = params->ctx;
    size_t size = sizeof *params->entries;
    shg_param_entry *entries = shg_grown(ctx, params->entries, (size_t)params->count * size, size);
    if (entries) params->entries = entries;
    char *own_name = entries && !shg_failed(ctx)
                         ? add_to_index(ctx, &params->entry_index, name, params->count)
                         : NULL;
    if (own_name) entries[params->count++] = (shg_param_entry){own_name, shg_keep(own), buffer};
    return own_name ? own : shg_poison(ctx);
}

static shg_tensor append(shg_params *params, const char *op, const char *name, shg_tensor value,
                         bool buffer) {
    shg_ctx *ctx = params->ctx;
    shg_scope_begin(ctx);
    const shg_value *summed = shg_get(shg_reduce_partial(value), op);
    shg_tensor copy = shg_adopt(ctx, summed ? shg_value_clone(ctx, summed, SHG_ORDER_DENSE) : NULL);
    if (!buffer) shg_require_grad(copy);
    return shg_scope_end(ctx, add_entry(params, name, copy, buffer));
}

static shg_tensor add_copy(shg_params *params, const char *op, const char *name, shg_tensor value,
                           bool buffer) {
    shg_ctx *ctx = params ? params->ctx : value.ctx;
    if (!shg_params_usable(params, op)) return shg_poison(ctx);
    if (!shg_operand(ctx, op, "value", value) ||
        !check_new_entry(params, op, name, shg_dtype_of(value), buffer))
        return shg_poison(ctx);
    return append(params, op, name, value, buffer);
}

shg_tensor shg_param_from(shg_params *params, const char *name, shg_tensor value) {
    return add_copy(params, "param_from", name, value, false);
}

shg_tensor shg_buffer_from(shg_params *params, const char *name, shg_tensor value) {
    return add_copy(params, "buffer_from", name, value, true);
}

shg_tensor shg_param_share(shg_params *params, const char *name, shg_tensor leaf) {
    const char *op = "param_share";
    shg_ctx *ctx = params ? params->ctx : leaf.ctx;
    shg_value *value = shg_params_usable(params, op) ? shg_operand(ctx, op, "leaf", leaf) : NULL;
    if (!value || !check_new_entry(params, op, name, value->dtype, true)) return shg_poison(ctx);
    if (!shg_is_leaf(leaf) || value->sharding.partial)
        return shg_fail(ctx, SHG_ERR_ARGUMENT, "%s: \"%s\" is %s", op, name,
                        value->sharding.partial
                            ? "a partial sum; redistribute it first"
                            : "an op's result, and not a leaf; detach it first");
    shg_block block = shg_value_block(ctx, value);
    if (!shg_block_has_order(&block, SHG_ORDER_DENSE)) shg_value_move_to_copy(ctx, value);
    shg_scope_begin(ctx);
    bool buffer = !shg_is_float(value->dtype);
    return shg_scope_end(ctx, add_entry(params, name, shg_share(ctx, value), buffer));
}

static shg_tensor initial_value(shg_ctx *ctx, shg_dims shape, const shg_param_opts *opts) {
    if (opts->init == SHG_INIT_ZEROS || opts->init == SHG_INIT_ONES)
        return shg_full(ctx, opts->dtype, shape, opts->layout, opts->init == SHG_INIT_ONES);
    int64_t fan_in = opts->fan_in ? opts->fan_in : shg_product(shape.at + 1, (int)shape.count - 1);
    double scale = shg_option_or(opts->scale, 1 / sqrt((double)shg_max_i64(fan_in, 1)));
    uint64_t key = shg_next_key(ctx);
    if (opts->init == SHG_INIT_NORMAL)
        return shg_mul_scalar(shg_normal(ctx, opts->dtype, shape, opts->layout, key), scale);
    shg_tensor unit = shg_uniform(ctx, opts->dtype, shape, opts->layout, key);
    shg_tensor middle = shg_full(ctx, shg_real_dtype(opts->dtype), SHG_NO_DIMS, NULL, 0.5);
    if (shg_is_complex(opts->dtype)) middle = shg_complex(middle, middle);
    return shg_mul_scalar(shg_sub(unit, middle), 2 * scale);
}

shg_tensor shg_param(shg_params *params, const char *name, shg_dims shape,
                     const shg_param_opts *given) {
    shg_ctx *ctx = shg_params_ctx(params);
    shg_param_opts opts;
    if (!shg_params_usable(params, "param") ||
        !shg_read_opts(ctx, "param", given, &opts, sizeof opts) ||
        !check_new_entry(params, "param", name, opts.dtype, false) ||
        !shg_check_shape(ctx, "param", shape.count, shape.at))
        return shg_poison(ctx);
    if ((unsigned)opts.init > SHG_INIT_ONES || opts.fan_in < 0 || !isfinite(opts.scale))
        return shg_fail(
            ctx, SHG_ERR_ARGUMENT,
            "param: \"%s\" needs a known init, a finite scale and a fan_in of 0 or more", name);
    shg_scope_begin(ctx);
    shg_tensor param = append(params, "param", name, initial_value(ctx, shape, &opts), false);
    shg_scope_end(ctx, SHG_NONE);
    return param;
}

int shg_params_count(const shg_params *params) {
    return params ? params->count : 0;
}

const char *shg_params_name(const shg_params *params, int index) {
    return index >= 0 && index < shg_params_count(params) ? params->entries[index].name : NULL;
}

static shg_text names_text(const shg_params *params) {
    enum { SHOWN = 8 };
    shg_text text = {""};
    for (int i = 0; i < params->count && i < SHOWN; i++)
        shg_text_add(&text, "%s%s", i ? ", " : "", params->entries[i].name);
    if (params->count > SHOWN) shg_text_add(&text, " and %d more", params->count - SHOWN);
    if (params->count == 0) shg_text_add(&text, "nothing");
    return text;
}

shg_tensor shg_params_get(const shg_params *params, const char *name) {
    if (!shg_params_usable(params, "params_get")) return shg_poison(shg_params_ctx(params));
    const shg_param_entry *entry = find(params, name);
    if (entry) return entry->tensor;
    return shg_fail(params->ctx, SHG_ERR_ARGUMENT, "params_get: there is no \"%s\"; the set has %s",
                    name ? name : "", names_text(params).chars);
}

shg_status shg_params_freeze(shg_params *params, const char *pattern, bool frozen) {
    if (!shg_params_usable(params, "params_freeze")) return shg_status_of(shg_params_ctx(params));
    bool matched = false;
    for (int i = 0; pattern && i < params->count; i++) {
        const shg_param_entry *entry = &params->entries[i];
        if (entry->buffer || fnmatch(pattern, entry->name, 0) != 0) continue;
        shg_value *value = shg_get(entry->tensor, "params_freeze");
        if (!value) break;
        if (frozen) shg_zero_grad(entry->tensor);
        value->requires_grad = !frozen;
        matched = true;
    }
    if (!matched)
        shg_fail(params->ctx, SHG_ERR_ARGUMENT,
                 "params_freeze: no parameter matches \"%s\"; the set has %s",
                 pattern ? pattern : "", names_text(params).chars);
    return shg_status_of(params->ctx);
}

static shg_note *find_note(const shg_params *params, const char *key) {
    int place = place_of(&params->note_index, key);
    return place < 0 ? NULL : &params->notes[place];
}

static shg_note *new_note(shg_params *params, const char *key) {
    size_t size = sizeof *params->notes;
    shg_note *notes =
        shg_grown(params->ctx, params->notes, (size_t)params->note_count * size, size);
    if (!notes) return NULL;
    params->notes = notes;
    notes[params->note_count].key =
        add_to_index(params->ctx, &params->note_index, key, params->note_count);
    return notes[params->note_count].key ? &notes[params->note_count++] : NULL;
}

shg_status shg_params_set_note(shg_params *params, const char *key, const char *text) {
    if (!check_name(params, "params_set_note", key)) return shg_status_of(shg_params_ctx(params));
    char *copy = shg_joined(params->ctx, text ? text : "", "");
    shg_note *note = find_note(params, key);
    if (copy && !note) note = new_note(params, key);
    if (copy && note) {
        free(note->text);
        note->text = copy;
    } else {
        free(copy);
    }
    return shg_status_of(params->ctx);
}
