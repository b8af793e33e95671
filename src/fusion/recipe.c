/* Making and freeing recipes, and bounding what they may pile up. */
#include "fusion/recipe.h"

#include <stdlib.h>

enum {
    SHORT_PERIOD = 512, /* a broadcast operand that repeats this soon is laid out once in a tile */
    WIDEST_VIEW = 1 << 14, /* elements of a point, in a view of a deferred value */
    MAX_ORPHANS = 4 /* the orphans that a cone may keep alive, in units of its largest value */
};

bool shg_can_wait_on(const shg_ctx *ctx, const shg_value *value, int64_t count) {
    if (!shg_is_wrapped(value->storage)) return true;
    shg_block block = shg_value_layout(ctx, value);
    return 8 * shg_block_count(&block) <= count;
}

shg_strided shg_strided_of(shg_value *value, shg_block block) {
    shg_block pair[] = {shg_dense_block(NULL, block.dtype, block.ndim, block.shape), block};
    shg_blocks_simplify(pair, 2);
    pair[1].data = NULL;
    return (shg_strided){value->storage, value->start, pair[1]};
}

static int64_t bytes_of(const shg_storage *storage) {
    return storage->deferred ? shg_recipe_of(storage)->bytes : (int64_t)storage->buffer->bytes;
}

bool shg_is_dense(const shg_strided *strided) {
    const shg_block *block = &strided->block;
    const shg_recipe *source = shg_recipe_of(strided->storage);
    return source && block->ndim == 1 && block->strides[0] == 1 &&
           block->dtype == source->op.dtype && block->shape[0] == source->op.count;
}

/* Whether index i of the outermost axis reads only the i-th of the storage's equal, short chunks,
 * so that a tile of the view needs only the same tile of its source. */
static bool is_local_view(const shg_strided *strided) {
    const shg_block *block = &strided->block;
    int64_t size = shg_dtype_size(block->dtype), last = strided->start / size;
    for (int d = 1; d < block->ndim; d++) {
        if (block->strides[d] < 0) return false;
        last += (block->shape[d] - 1) * block->strides[d];
    }
    return last < block->strides[0] && block->strides[0] <= SHORT_PERIOD &&
           shg_product(block->shape + 1, block->ndim - 1) <= WIDEST_VIEW &&
           block->shape[0] * block->strides[0] * size == bytes_of(strided->storage);
}

bool shg_streams(const shg_ctx *ctx, const shg_strided *strided) {
    return shg_is_dense(strided) || (!ctx->fusion.maps_only && is_local_view(strided));
}

static shg_recipe_list *list_for(shg_ctx *ctx, const shg_recipe *recipe) {
    return shg_fused_is_sum(recipe->op.code) ? &ctx->fusion.sums : &ctx->fusion.others;
}

static void append(shg_recipe_list *list, shg_recipe *recipe) {
    recipe->older = list->newest;
    recipe->newer = NULL;
    *(list->newest ? &list->newest->newer : &list->oldest) = recipe;
    list->newest = recipe;
    list->count++;
}

static void detach(shg_recipe_list *list, const shg_recipe *recipe) {
    *(recipe->older ? &recipe->older->newer : &list->oldest) = recipe->newer;
    *(recipe->newer ? &recipe->newer->older : &list->newest) = recipe->older;
    list->count--;
}

shg_recipe *shg_rotate_recipes(shg_recipe_list *list) {
    shg_recipe *recipe = list->oldest;
    detach(list, recipe);
    append(list, recipe);
    return recipe;
}

/* Adds the recipe to its operands' counts of readers, or takes it off them. */
static void count_as_reader(const shg_recipe *recipe, int change) {
    for (int i = 0; i < SHG_RECIPE_OPERANDS; i++) {
        shg_storage *storage = recipe->operands[i].storage;
        if (!storage) continue;
        storage->readers += change;
        if (recipe->in_backward && storage->deferred) storage->deferred->expected += change;
    }
}

static void release_operands(shg_ctx *ctx, const shg_recipe *recipe) {
    for (int i = 0; i < SHG_RECIPE_OPERANDS; i++)
        shg_storage_unref(ctx, recipe->operands[i].storage);
}

static void destroy(shg_ctx *ctx, shg_deferred *deferred) {
    shg_recipe *recipe = (shg_recipe *)deferred;
    detach(list_for(ctx, recipe), recipe);
    count_as_reader(recipe, -1);
    release_operands(ctx, recipe);
    free(recipe);
}

/* What a recipe depends on, up to the stored values and the deferred sums. */
typedef struct {
    uint64_t mark;
    int recipes;
    int64_t largest, orphans; /* bytes */
} cone;

// NOLINTNEXTLINE(misc-no-recursion): no deeper than SHG_MAX_CONE
static void measure(cone *c, const shg_recipe *recipe) {
    c->recipes++;
    c->largest = shg_max_i64(c->largest, recipe->bytes);
    for (int i = 0; i < SHG_FUSED_INPUTS; i++) {
        const shg_storage *storage = recipe->operands[i].storage;
        shg_recipe *source = shg_recipe_of(storage);
        if (source && source->mark != c->mark && !shg_fused_is_sum(source->op.code)) {
            source->mark = c->mark;
            measure(c, source);
        } else if (storage && !source) {
            c->largest = shg_max_i64(c->largest, bytes_of(storage));
            if (shg_is_orphan(storage)) c->orphans += bytes_of(storage) / storage->readers;
        }
    }
}

static bool is_overgrown(shg_ctx *ctx, const shg_recipe *recipe) {
    cone c = {.mark = ++ctx->fusion.marks};
    measure(&c, recipe);
    return c.recipes > (ctx->fusion.maps_only ? SHG_FUSED_DEVICE_MAPS : SHG_MAX_CONE) ||
           c.orphans > MAX_ORPHANS * c.largest;
}

static bool needs_earlier_run(const shg_recipe *source) {
    return source->awaits_sum || shg_fused_is_sum(source->op.code);
}

/* Only maps may wait for a sum, as when the terms of a shared weight's gradient are added. So no
 * sum ever waits for another. */
static bool can_wait_for(const shg_ctx *ctx, const shg_recipe *recipe, int operand) {
    const shg_strided *strided = &recipe->operands[operand];
    const shg_recipe *source = shg_recipe_of(strided->storage);
    if (operand >= SHG_FUSED_INPUTS) return false;
    if (!needs_earlier_run(source)) return shg_streams(ctx, strided);
    bool maps = recipe->op.code == SHG_FUSED_MAP || recipe->op.code == SHG_FUSED_CAST;
    return maps && recipe->in_backward && recipe->op.count <= source->op.count &&
           (shg_streams(ctx, strided) || !source->awaits_sum);
}

/* Computes the operands that the recipe cannot wait for. The rest limit how finely it is tiled. */
static void prepare_operands(shg_ctx *ctx, shg_recipe *recipe) {
    shg_storage *due[SHG_RECIPE_OPERANDS] = {0};
    for (int i = 0; i < SHG_RECIPE_OPERANDS; i++)
        if (shg_recipe_of(recipe->operands[i].storage) && !can_wait_for(ctx, recipe, i))
            due[i] = recipe->operands[i].storage;
    shg_compute_storages(ctx, due, SHG_RECIPE_OPERANDS);
    if (is_overgrown(ctx, recipe)) {
        for (int i = 0; i < SHG_FUSED_INPUTS; i++) due[i] = recipe->operands[i].storage;
        shg_compute_storages(ctx, due, SHG_FUSED_INPUTS);
    }
    recipe->points = recipe->op.rows;
    for (int i = 0; i < SHG_FUSED_INPUTS; i++) {
        const shg_block *block = &recipe->operands[i].block;
        const shg_recipe *source = shg_recipe_of(recipe->operands[i].storage);
        int last = block->ndim - 1;
        if (last > 0 && block->strides[last - 1] == 0 && block->shape[last] <= SHORT_PERIOD)
            recipe->points = shg_gcd(recipe->points, shg_product(block->shape, last));
        if (source && !shg_fused_is_sum(source->op.code))
            recipe->points = shg_gcd(recipe->points, block->shape[0]);
        recipe->awaits_sum |= source && needs_earlier_run(source);
    }
}

/* Takes a reference to each operand, or to a copy of it if it lies in the user's memory. */
static void take_operands(shg_ctx *ctx, shg_recipe *recipe) {
    for (shg_strided *s = recipe->operands; s < recipe->operands + SHG_RECIPE_OPERANDS; s++) {
        if (!s->storage) continue;
        if (!shg_is_wrapped(s->storage)) {
            s->storage->refs++;
            continue;
        }
        shg_block from = s->block;
        from.data = s->storage->base + s->start;
        for (int d = 0; d < from.ndim; d++)
            if (from.strides[d] == 0) from.shape[d] = 1;
        shg_block to = from;
        int64_t count = shg_block_set_order(&to, SHG_ORDER_DENSE);
        s->storage = shg_storage_new(ctx, (size_t)(count * shg_dtype_size(to.dtype)));
        if (!s->storage) continue;
        to.data = s->storage->base;
        shg_world_launch(&ctx->world, &shg_kernel_copy, (shg_block[]){to, from}, 2, NULL);
        s->start = 0;
        for (int d = 0; d < from.ndim; d++)
            if (from.strides[d] != 0) s->block.strides[d] = to.strides[d];
    }
}

shg_value *shg_recipe_new(const shg_result *result, const shg_block *layout,
                          const shg_recipe *draft) {
    shg_ctx *ctx = result->ctx;
    if (ctx->fusion.sums.count >= SHG_MAX_PENDING_SUMS) shg_compute_sums(ctx);
    shg_recipe *recipe = shg_host_alloc(&ctx->world, sizeof *recipe);
    if (!recipe) return NULL;
    *recipe = *draft;
    recipe->deferred = (shg_deferred){.compute = shg_compute_storages, .destroy = destroy};
    recipe->name = result->name;
    recipe->op.dtype = result->dtype;
    recipe->op.count = shg_block_count(layout);
    recipe->bytes = recipe->op.count * shg_dtype_size(result->dtype);
    recipe->in_backward = ctx->tape.backward_of != NULL;
    take_operands(ctx, recipe);
    if (!shg_failed(ctx)) prepare_operands(ctx, recipe);

    recipe->number = ctx->fusion.recipes++;
    append(list_for(ctx, recipe), recipe);
    count_as_reader(recipe, 1);
    shg_value *value = shg_value_defer(ctx, result->sharding, layout, &recipe->deferred);
    if (value) recipe->storage = value->storage;
    return value;
}
