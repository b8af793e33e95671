#include "autograd/region.h"

#include <math.h>
#include <stdlib.h>

#include "tensor/fingerprint.h"

/* Two numbers that change if a kernel's results change by more than rounding. */
typedef struct shg_sketch {
    uint64_t call;
    double norm, projection; /* the second is on a fixed random vector */
} sketch;

/* An array with room for one more item, which replaces `items`; or null. */
static void *with_room(shg_ctx *ctx, void *items, int count, int *capacity, size_t size) {
    if (count < *capacity) return items;
    void *grown = shg_host_alloc(&ctx->world, (2 * (size_t)count + 8) * size);
    if (!grown) return NULL;
    if (items) memcpy(grown, items, (size_t)count * size);
    free(items);
    *capacity = 2 * count + 8;
    return grown;
}

void shg_region_trace(const shg_call *call, shg_value *const *inputs, shg_value *const *outputs) {
    shg_ctx *ctx = call->ctx;
    shg_region_entry *latest = &ctx->tape.region->latest;
    uint64_t hash = latest->call = shg_call_hash(call);
    for (int i = 0; i < call->input_count; i++)
        if (inputs[i]) hash = shg_hash_word(hash, shg_fingerprint(ctx, inputs[i]));
    latest->fingerprint = hash;
    for (int o = 0; o < call->output_count; o++)
        shg_set_fingerprint(ctx, outputs[o], shg_hash_word(hash, (uint64_t)o));
}

void shg_region_join(shg_ctx *ctx, shg_node *node) {
    shg_region *region = ctx->tape.region;
    shg_region_entry *entries = with_room(ctx, region->entries, region->entry_count,
                                          &region->entry_capacity, sizeof *entries);
    if (!entries) return;
    region->entries = entries;
    node->region = region;
    node->place = region->entry_count++;
    entries[node->place] = region->latest;
    entries[node->place].node = node;
    shg_loop_ref(region->loop);
}

void shg_region_leave(shg_ctx *ctx, shg_node *node) {
    shg_region *region = node->region;
    region->entries[node->place].node = NULL;
    node->region = NULL;
    shg_loop_unref(ctx, region->loop);
}

static void fail_as_unlike(shg_ctx *ctx, const char *where) {
    shg_fail(ctx, SHG_ERR_USAGE,
             "recompute: the stretch made different calls the second time, or gave them other "
             "arguments, first at %s; it must depend only on its inputs and on data that does not "
             "change",
             where);
}

/* A leaf that the region makes for a gradient of its own is a new value in each run. */
static void adopt_new_leaves(shg_ctx *ctx, shg_node *node, shg_value *const *inputs) {
    for (int i = 0; i < node->input_count; i++) {
        shg_value *old = node->sources[i].leaf, *leaf = shg_upstream_of(inputs[i]).leaf;
        if (!old || !leaf || leaf == old) continue;
        leaf->leaf_since = old->leaf_since;
        leaf->first_use = old->first_use;
        node->sources[i].leaf = shg_value_ref(leaf);
        shg_drop_saved(ctx, &node->saved[i]);
        shg_value_unref(ctx, old);
    }
}

shg_node *shg_region_match(const shg_call *call, shg_value *const *inputs) {
    shg_ctx *ctx = call->ctx;
    shg_region *region = ctx->tape.region;
    int place = region->entries_matched++;
    const shg_region_entry *first = place < region->entry_count ? &region->entries[place] : NULL;
    if (!first || first->call != region->latest.call)
        fail_as_unlike(ctx, call->op->name);
    else if (first->fingerprint != region->latest.fingerprint)
        shg_fail(ctx, SHG_ERR_USAGE,
                 "recompute: something that the stretch reads has since been overwritten or "
                 "replaced, so %s has other inputs the second time; change it after the backward "
                 "pass",
                 call->op->name);
    if (!first || !first->node || shg_failed(ctx)) return NULL;
    adopt_new_leaves(ctx, first->node, inputs);
    return first->node;
}

static double element(const void *data, shg_dtype dtype, int64_t i) {
    if (dtype == SHG_BOOL) return ((const uint8_t *)data)[i];
    if (dtype == SHG_I64) return (double)((const int64_t *)data)[i];
    return shg_is_double(dtype) ? ((const double *)data)[i] : ((const float *)data)[i];
}

static sketch sketch_of(uint64_t call, const shg_block *block) {
    int64_t count = shg_block_count(block) * (shg_is_complex(block->dtype) ? 2 : 1);
    double squares = 0, projection = 0;
    for (int64_t i = 0; i < count; i++) {
        double x = element(block->data, block->dtype, i);
        if (!isfinite(x)) x = 1;
        squares += x * x;
        projection += x * (double)(int64_t)shg_hash_word(call, (uint64_t)i) * 0x1p-63;
    }
    return (sketch){call, sqrt(squares), projection};
}

static void keep_sketch(shg_ctx *ctx, shg_region *region, sketch made) {
    sketch *sketches = with_room(ctx, region->sketches, region->sketch_count,
                                 &region->sketch_capacity, sizeof made);
    if (!sketches) return;
    region->sketches = sketches;
    sketches[region->sketch_count++] = made;
}

/* Calls that are not recorded may come in one run only, so this looks ahead for its match. */
static bool repeats_sketch(shg_region *region, sketch made, double tolerance) {
    for (int i = region->sketches_matched; i < region->sketch_count; i++) {
        const sketch *first = &region->sketches[i];
        if (first->call != made.call) continue;
        region->sketches_matched = i + 1;
        double gap = fmax(fabs(first->norm - made.norm), fabs(first->projection - made.projection));
        return !(gap > tolerance * first->norm);
    }
    return true;
}

void shg_region_check_outputs(const shg_call *call) {
    shg_ctx *ctx = call->ctx;
    if (!ctx->tape.region || !ctx->device.backend->host_memory || shg_failed(ctx)) return;
    double tolerance = 1e-11;
    for (int i = 0; i < call->output_count + call->input_count; i++)
        if (shg_is_float(call->blocks[i].dtype) && !shg_is_double(call->blocks[i].dtype))
            tolerance = 1e-5;
    uint64_t hash = shg_call_hash(call);
    for (int o = 0; o < call->output_count; o++) {
        sketch made = sketch_of(shg_hash_word(hash, (uint64_t)o), &call->blocks[o]);
        if (!ctx->tape.recomputing)
            keep_sketch(ctx, ctx->tape.region, made);
        else if (!repeats_sketch(ctx->tape.region, made, tolerance))
            shg_fail(ctx, SHG_ERR_USAGE,
                     "recompute: %s gave another result the second time; its inputs, its .attrs "
                     "and all else that its kernel reads must not change before the backward pass",
                     call->op->name);
    }
}

/* Rounding depends on what fuses with what, and a number that a region reads back must have the
 * same bits in both runs. So nothing from outside the region joins its fused runs. */
void shg_region_begin(shg_ctx *ctx, shg_region *region) {
    shg_compute_sums(ctx);
    ctx->tape.region = region;
    region->first_recipe = ctx->fusion.recipes;
    region->entries_matched = region->sketches_matched = 0;
}

void shg_region_compute_inputs(const shg_call *call, shg_value *const *inputs) {
    shg_compute_older(call->ctx, inputs, call->input_count, call->ctx->tape.region->first_recipe);
}

void shg_region_check_end(shg_ctx *ctx, const shg_region *region) {
    if (region->entries_matched != region->entry_count) fail_as_unlike(ctx, "its end");
}

/* A saved leaf stays: the node holds it as a source anyway, so dropping it would free nothing. */
void shg_region_drop_saved(shg_ctx *ctx, const shg_region *region) {
    for (int n = 0; n < region->entry_count; n++) {
        shg_node *node = region->entries[n].node;
        for (int i = 0; node && i < node->input_count + node->output_count; i++)
            if (node->saved[i].value && !node->saved[i].value->requires_grad)
                shg_drop_saved(ctx, &node->saved[i]);
    }
}

void shg_region_free(shg_region *region) {
    free(region->entries);
    free(region->sketches);
}
