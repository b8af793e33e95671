/* Which of a run's values to store, and which to recompute when they are wanted again.
 *
 * Costs count the time of float32 multiply-adds on data in cache. They are constants, not timings,
 * so that a program fuses in the same way, and gives the same bits, each time that it runs. */
#include <math.h>

#include "fusion/run.h"

enum {
    LOAD = 14,  /* four bytes from memory */
    STORE = 26, /* four bytes to memory */
    /* A value this wide, such as attention's scores, is worth more work to keep out of memory. */
    WIDE_POINT = 4096,
    WIDE_FACTOR = 4
};

static bool is_arithmetic(shg_map_fn fn) {
    return fn == SHG_MAP_ADD || fn == SHG_MAP_SUB || fn == SHG_MAP_NEG || fn == SHG_MAP_SCALE ||
           fn == SHG_MAP_SHIFT || fn == SHG_MAP_MUL || fn == SHG_MAP_SQUARE || fn == SHG_MAP_CONJ ||
           fn == SHG_MAP_RELU || fn == SHG_MAP_WHERE;
}

static double own_cost(const shg_recipe *recipe) {
    double words = (double)recipe->bytes / 4;
    const shg_block *weight = &recipe->operands[SHG_RECIPE_WEIGHT].block;
    switch (recipe->op.code) {
    case SHG_FUSED_MAP: return words * (is_arithmetic(recipe->op.map.fn) ? 2 : 12);
    case SHG_FUSED_CAST: return words * 2;
    case SHG_FUSED_PRODUCT: return words * (double)weight->shape[weight->ndim - 2];
    default: return words * 12;
    }
}

/* Whether the tape, or a VJP's result outside this run, is going to read it. */
static bool is_expected(const shg_recipe *recipe) {
    return recipe->deferred.expected > recipe->run_expecters;
}

static void count_readers(const shg_fused_run *run) {
    for (int r = 0; r < run->count; r++) {
        shg_recipe *recipe = run->recipes[r];
        recipe->run_readers = recipe->run_expecters = 0;
        recipe->feeds_only_maps = true;
        for (int i = 0; i < SHG_FUSED_INPUTS; i++) {
            shg_recipe *source = shg_recipe_of(recipe->operands[i].storage);
            if (!source) continue;
            source->run_readers++;
            source->run_expecters += recipe->in_backward;
            source->feeds_only_maps &= recipe->op.code == SHG_FUSED_MAP;
        }
    }
}

static int64_t bytes_loaded(const shg_strided *input) {
    int64_t bytes = shg_block_count(&input->block) * shg_dtype_size(input->block.dtype);
    return shg_min_i64(bytes, (int64_t)input->storage->buffer->bytes);
}

/* The marginal cost leaves out inputs that the backward pass will have at hand anyway. */
static void add_up_costs(shg_recipe *recipe) {
    recipe->cost = recipe->marginal_cost = own_cost(recipe);
    for (const shg_strided *in = recipe->operands; in < recipe->operands + SHG_FUSED_INPUTS; in++) {
        const shg_recipe *source = shg_recipe_of(in->storage);
        if (source) {
            double load = (double)source->bytes / 4 * LOAD;
            recipe->cost += source->stored ? load : source->cost;
            if (!is_expected(source))
                recipe->marginal_cost += source->stored ? load : source->marginal_cost;
        } else if (in->storage) {
            /* An orphan counts twice, since storing its reader would free it. */
            double load = (double)bytes_loaded(in) / 4 * LOAD * (1 + shg_is_orphan(in->storage));
            recipe->cost += load;
            recipe->marginal_cost += load;
        }
    }
}

static int64_t widest_in_memory(const shg_fused_run *run) {
    int64_t widest = 0;
    for (int r = 0; r < run->count; r++) {
        const shg_recipe *recipe = run->recipes[r];
        if (recipe->stored) widest = shg_max_i64(widest, recipe->bytes);
        for (const shg_strided *in = recipe->operands; in < recipe->operands + SHG_FUSED_INPUTS;
             in++)
            if (in->storage && in->storage->buffer) widest = shg_max_i64(widest, bytes_loaded(in));
    }
    return widest;
}

static double price_of_storing(const shg_fused_run *run, const shg_recipe *recipe) {
    bool wide = recipe->bytes / run->points >= WIDE_POINT;
    return (double)recipe->bytes / 4 * (LOAD + STORE) * (wide ? WIDE_FACTOR : 1);
}

void shg_add_up_costs(const shg_fused_run *run) {
    count_readers(run);
    for (int r = 0; r < run->count; r++) add_up_costs(run->recipes[r]);
}

bool shg_gains_by_joining(const shg_fused_run *run, int count, const shg_recipe *recipe) {
    double later = 0;
    for (int r = count; r < run->count; r++)
        for (int i = 0; i < SHG_FUSED_INPUTS; i++) {
            const shg_recipe *source = shg_recipe_of(run->recipes[r]->operands[i].storage);
            if (source && source->slot < count && !source->stored)
                later += fmin(source->cost, price_of_storing(run, source));
        }
    return later > price_of_storing(run, recipe);
}

static bool worth_storing(const shg_fused_run *run, const shg_recipe *recipe, int64_t widest) {
    double price = price_of_storing(run, recipe);
    if (is_expected(recipe))
        return (recipe->computed ? recipe->cost : recipe->marginal_cost) > price;
    /* The user's handles last until the end of their scope, and most are never read again. So store
     * one only when it comes back, or if it looks like a residual stream: narrow, and read by a
     * layer or by several ops. */
    if (run->ctx->tape.backward_of || recipe->storage->refs == recipe->run_readers) return false;
    bool branches = recipe->run_readers > 1 || !recipe->feeds_only_maps;
    return recipe->cost > price && (recipe->computed || (branches && recipe->bytes <= widest));
}

void shg_choose_stored(const shg_fused_run *run) {
    count_readers(run);
    int64_t widest = widest_in_memory(run);
    for (int r = 0; r < run->count; r++) {
        shg_recipe *recipe = run->recipes[r];
        add_up_costs(recipe);
        recipe->stored = recipe->stored || worth_storing(run, recipe, widest);
    }
}
