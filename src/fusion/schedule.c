/* Grouping recipes into runs.
 *
 * A run starts from a value that is wanted now, and holds all that it depends on. Other wanted
 * values, and sums that are waiting, join it if they read any of the same. That is how the
 * gradients of a layer's input, weight and bias come from one pass. */
#include <stdlib.h>

#include "fusion/run.h"

/* A recipe may not join a run if that leaves fewer points than this, and so coarser tiles. */
enum { FEWEST_POINTS = 256 };

static shg_recipe *source_of(const shg_recipe *recipe, int input) {
    return shg_recipe_of(recipe->operands[input].storage);
}

/* Appends `recipe` after what it depends on. False if there is no room. */
// NOLINTNEXTLINE(misc-no-recursion): no deeper than SHG_MAX_CONE
static bool add_cone(shg_fused_run *run, shg_recipe *recipe) {
    if (recipe->mark == run->mark) return true;
    for (int i = 0; i < SHG_FUSED_INPUTS; i++)
        if (source_of(recipe, i) && !add_cone(run, source_of(recipe, i))) return false;
    if (run->count == SHG_MAX_RUN) return false;
    recipe->mark = run->mark;
    recipe->slot = run->count;
    recipe->stored = false;
    run->recipes[run->count++] = recipe;
    run->points = shg_gcd(run->points, recipe->points);
    return true;
}

/* Whether one of the run's first `count` recipes computes this operand, or reads the same storage.
 * A broadcast operand does not count, since it stays in cache anyway. */
static bool is_shared(const shg_fused_run *run, int count, const shg_strided *operand) {
    const shg_recipe *source = shg_recipe_of(operand->storage);
    if (source) return source->slot < count;
    if (!operand->storage || operand->storage->readers < 2 || operand->block.strides[0] == 0)
        return false;
    for (int r = 0; r < count; r++)
        for (int i = 0; i < SHG_FUSED_INPUTS; i++)
            if (run->recipes[r]->operands[i].storage == operand->storage) return true;
    return false;
}

static bool shares_an_input(const shg_fused_run *run, int count, const shg_recipe *recipe) {
    (void)recipe;
    for (int r = count; r < run->count; r++)
        for (int i = 0; i < SHG_FUSED_INPUTS; i++)
            if (is_shared(run, count, &run->recipes[r]->operands[i])) return true;
    return false;
}

/* Whether `recipe` should stay, now that its cone follows the run's first `count` recipes. */
typedef bool join_test(const shg_fused_run *run, int count, const shg_recipe *recipe);

static bool try_to_join(shg_fused_run *run, shg_recipe *recipe, join_test *gains) {
    if (!recipe || (recipe->mark == run->mark && recipe->stored) || recipe->awaits_sum)
        return false;
    int before = run->count;
    int64_t points = run->points;
    if (recipe->mark == run->mark ||
        (!run->ctx->fusion.maps_only && add_cone(run, recipe) &&
         run->points >= shg_min_i64(points, FEWEST_POINTS) && gains(run, before, recipe)))
        return recipe->stored = true;
    while (run->count > before) run->recipes[--run->count]->mark = 0;
    run->points = points;
    return false;
}

/* Adds gradients that the backward pass will want later and that share this run's work, such as the
 * queries' when the keys' is wanted. */
static void join_pending_gradients(shg_fused_run *run) {
    shg_add_up_costs(run);
    shg_recipe *recipe = run->ctx->fusion.others.newest;
    for (int tried = 0; recipe && tried < SHG_MAX_CONE; tried++, recipe = recipe->older) {
        bool pending =
            recipe->in_backward && recipe->deferred.expected > 0 && recipe->storage->readers == 0;
        if (pending && recipe->mark != run->mark && try_to_join(run, recipe, shg_gains_by_joining))
            shg_add_up_costs(run);
    }
}

static int by_number(const void *a, const void *b) {
    uint64_t first = (*(shg_recipe *const *)a)->number, second = (*(shg_recipe *const *)b)->number;
    return (first > second) - (first < second);
}

/* Takes the results in the order that they were asked for, each value just before its first use, so
 * that few tiles are alive at a time. */
static void reorder(shg_fused_run *run) {
    shg_recipe *results[SHG_MAX_RUN];
    int count = 0;
    for (int r = 0; r < run->count; r++)
        if (run->recipes[r]->stored) results[count++] = run->recipes[r];
    if (count == 1) return;
    qsort(results, (size_t)count, sizeof(shg_recipe *), by_number);
    run->mark = ++run->ctx->fusion.marks;
    run->count = 0;
    for (int r = 0; r < count; r++) add_cone(run, results[r]);
    for (int r = 0; r < count; r++) results[r]->stored = true;
}

static void run_for(shg_ctx *ctx, shg_recipe *first, shg_storage *const *wanted, int count) {
    shg_fused_run run;
    run.ctx = ctx;
    run.mark = ++ctx->fusion.marks;
    run.points = first->points;
    run.count = 0;
    add_cone(&run, first);
    first->stored = true;
    for (bool grew = true; grew;) {
        grew = false;
        for (int i = 0; i < count; i++)
            grew |= try_to_join(&run, shg_recipe_of(wanted[i]), shares_an_input);
        for (shg_recipe *sum = ctx->fusion.sums.newest; sum; sum = sum->older)
            grew |= try_to_join(&run, sum, shares_an_input);
    }
    if (ctx->tape.backward_of) join_pending_gradients(&run);
    reorder(&run);
    shg_choose_stored(&run);
    shg_launch_run(&run);
}

/* A deferred sum that `recipe` depends on, or null. */
// NOLINTNEXTLINE(misc-no-recursion): no deeper than SHG_MAX_CONE
static shg_recipe *awaited_sum(shg_recipe *recipe) {
    for (int i = 0; recipe->awaits_sum && i < SHG_FUSED_INPUTS; i++) {
        shg_recipe *source = source_of(recipe, i);
        if (source && !shg_fused_is_sum(source->op.code)) source = awaited_sum(source);
        if (source) return source;
    }
    recipe->awaits_sum = false;
    return NULL;
}

void shg_compute_storages(shg_ctx *ctx, shg_storage *const *storages, int count) {
    for (int i = 0; i < count; i++)
        while (shg_recipe_of(storages[i]) && !shg_failed(ctx)) {
            shg_recipe *recipe = shg_recipe_of(storages[i]), *sum = awaited_sum(recipe);
            int others = (int)shg_min_i64(count - i - 1, SHG_MAX_PENDING_SUMS);
            run_for(ctx, sum ? sum : recipe, storages + i + 1, others);
        }
}

void shg_compute_values(shg_ctx *ctx, shg_value *const *values, int count) {
    shg_storage *storages[SHG_MAX_PENDING_SUMS];
    for (int i = 0, used = 0; i < count; i++) {
        if (values[i] && values[i]->storage->deferred) storages[used++] = values[i]->storage;
        if (used < SHG_LENGTH(storages) && i + 1 < count) continue;
        shg_compute_storages(ctx, storages, used);
        used = 0;
    }
}

void shg_compute_older(shg_ctx *ctx, shg_value *const *values, int count, uint64_t number) {
    for (int i = 0; i < count; i++) {
        const shg_recipe *recipe = values[i] ? shg_recipe_of(values[i]->storage) : NULL;
        if (recipe && recipe->number < number) shg_compute_values(ctx, &values[i], 1);
    }
}

void shg_compute_sums(shg_ctx *ctx) {
    while (ctx->fusion.sums.newest && !shg_failed(ctx))
        run_for(ctx, ctx->fusion.sums.newest, NULL, 0);
}

/* The oldest first, so that none is computed twice. One that only recipes read needs no memory.
 * A run may free any recipe, so the walk keeps its place by rotating the list. */
void shg_compute_all(shg_ctx *ctx) {
    shg_recipe_list *list = &ctx->fusion.others;
    for (int left = list->count; left > 0 && list->count > 0 && !shg_failed(ctx); left--) {
        shg_recipe *recipe = shg_rotate_recipes(list);
        shg_storage *storage = recipe->storage;
        if (storage->refs == storage->readers || recipe->failed) continue;
        shg_compute_storages(ctx, &storage, 1);
        if (storage->deferred) recipe->failed = true;
    }
    shg_compute_sums(ctx);
}
