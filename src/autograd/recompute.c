/* Recomputation. A loop is a row of checkpointed regions, one a step, and shg_recompute() makes a
 * loop of one step.
 *
 * When the backward pass needs a step, the loop runs forward to it from the nearest checkpoint.
 * Which states are kept as checkpoints depends on that step's digits: on the way to step 345 in
 * base 10, they are the states before steps 100, 200, 300, 310, ..., 340, 341, ..., 345. So each
 * digit costs base - 1 states of memory, and one more run of every step. */
#include <inttypes.h>
#include <stdlib.h>

#include "autograd/region.h"
#include "tensor/fingerprint.h"

enum { LARGEST_BASE = 16, MAX_DIGITS = 10, MAX_CHECKPOINTS = LARGEST_BASE * MAX_DIGITS };
#define MAX_STEPS (INT64_C(1) << 40) /* LARGEST_BASE ^ MAX_DIGITS */

/* One tensor of a checkpoint. It is off the tape, or the nodes and the loop would keep each other
 * alive. */
typedef struct {
    shg_value *value; /* null for SHG_NONE */
    bool tracked;
    int place; /* of the node that made it, in the region of the step before; or -1 */
} kept_tensor;

typedef struct {
    int64_t step; /* that this state goes into */
    kept_tensor tensors[];
} checkpoint;

typedef struct shg_loop {
    int64_t refs; /* its nodes, and whoever is running it */
    shg_stretch stretch;
    shg_loop_body body; /* if `stretch` is null */
    void *user, *user_copy;
    int evaluating, input_count, output_count;
    int64_t steps, base;
    shg_saved *inputs;
    shg_region *regions;
    const shg_region *filled; /* the one whose nodes hold what they saved, or null */
    int checkpoint_count;
    checkpoint **checkpoints; /* by rising step */
} shg_loop;

static void free_checkpoint(shg_ctx *ctx, const shg_loop *loop, checkpoint *state) {
    for (int i = 0; i < loop->input_count; i++) shg_value_unref(ctx, state->tensors[i].value);
    free(state);
}

void shg_loop_ref(shg_loop *loop) {
    loop->refs++;
}

void shg_loop_unref(shg_ctx *ctx, shg_loop *loop) {
    if (--loop->refs > 0) return;
    for (int i = 0; loop->inputs && i < loop->input_count; i++)
        shg_value_unref(ctx, loop->inputs[i].value);
    for (int i = 0; i < loop->checkpoint_count; i++)
        free_checkpoint(ctx, loop, loop->checkpoints[i]);
    for (int64_t step = 0; loop->regions && step < loop->steps; step++)
        shg_region_free(&loop->regions[step]);
    free(loop->inputs);
    free(loop->regions);
    free(loop->checkpoints);
    free(loop->user_copy);
    free(loop);
}

/* The smallest base that needs no more digits than LARGEST_BASE does. */
static int64_t base_for(int64_t steps) {
    int digits = 1;
    for (int64_t reach = LARGEST_BASE; reach < steps; reach *= LARGEST_BASE) digits++;
    for (int64_t base = 2;; base++) {
        int64_t reach = 1;
        for (int d = 0; d < digits; d++) reach *= base;
        if (reach >= steps) return base;
    }
}

/* Whether the state before `step`, which is not the first, is a checkpoint on the way to `goal`. */
static bool is_checkpoint(const shg_loop *loop, int64_t step, int64_t goal) {
    int64_t span = loop->base;
    while (step % span == 0) span *= loop->base;
    return step <= goal && step / span == goal / span;
}

static void add_checkpoint(shg_ctx *ctx, shg_loop *loop, int64_t step, const shg_tensor *state) {
    size_t size = sizeof(checkpoint) + (size_t)loop->input_count * sizeof(kept_tensor);
    bool has_room = loop->checkpoint_count < MAX_CHECKPOINTS && !shg_failed(ctx);
    checkpoint *made = has_room ? shg_host_alloc(&ctx->world, size) : NULL;
    if (!made) return;
    made->step = step;
    for (int i = 0; i < loop->input_count && !shg_failed(ctx); i++) {
        shg_value *value = shg_peek(state[i]);
        if (!value) continue;
        const shg_node *node = shg_upstream_of(value).node;
        kept_tensor *kept = &made->tensors[i];
        *kept = (kept_tensor){shg_value_alias(ctx, value), node != NULL,
                              node && node->region ? node->place : -1};
        if (!kept->value) continue;
        kept->value->fingerprint = value->fingerprint;
        kept->value->fingerprinted = 1;
    }
    if (shg_failed(ctx))
        free_checkpoint(ctx, loop, made);
    else
        loop->checkpoints[loop->checkpoint_count++] = made;
}

static void drop_other_checkpoints(shg_ctx *ctx, shg_loop *loop, int64_t goal) {
    int kept = 0;
    for (int i = 0; i < loop->checkpoint_count; i++) {
        checkpoint *state = loop->checkpoints[i];
        if (is_checkpoint(loop, state->step, goal))
            loop->checkpoints[kept++] = state;
        else
            free_checkpoint(ctx, loop, state);
    }
    loop->checkpoint_count = kept;
}

/* Puts the tensor back on the tape. If its node has gone, it becomes a leaf, so that the same calls
 * are recorded. */
static shg_tensor restore(shg_ctx *ctx, const kept_tensor *kept, const shg_region *made_in) {
    if (!kept->value) return SHG_NONE;
    shg_value *value = shg_value_alias(ctx, kept->value);
    if (!value) return shg_poison(ctx);
    value->fingerprint = kept->value->fingerprint;
    value->fingerprinted = 1;
    shg_node *node = kept->place >= 0 ? made_in->entries[kept->place].node : NULL;
    if (node) node->origin.refs++;
    value->origin = (shg_origin *)node;
    value->requires_grad = kept->tracked && !node;
    return shg_adopt(ctx, value);
}

/* Sets `state` to the latest checkpoint, or else to the loop's inputs. Returns its step. */
static int64_t load_state(shg_ctx *ctx, const shg_loop *loop, shg_tensor *state) {
    if (loop->checkpoint_count > 0) {
        const checkpoint *latest = loop->checkpoints[loop->checkpoint_count - 1];
        for (int i = 0; i < loop->input_count; i++)
            state[i] = restore(ctx, &latest->tensors[i], &loop->regions[latest->step - 1]);
        return latest->step;
    }
    for (int i = 0; i < loop->input_count; i++) {
        const shg_saved *input = &loop->inputs[i];
        if (input->value && input->value->version != input->version)
            shg_fail(ctx, SHG_ERR_USAGE,
                     "recompute: input %d has since been overwritten; write to it after the "
                     "backward pass",
                     i + 1);
        state[i] = input->value ? shg_share(ctx, input->value) : SHG_NONE;
    }
    return 0;
}

/* The user's function gets a scope, and only new handles to its results outlive it. */
static void call_user(shg_ctx *ctx, const shg_loop *loop, int64_t step, const shg_tensor *state,
                      shg_tensor *next) {
    for (int o = 0; o < loop->output_count; o++) next[o] = SHG_NONE;
    shg_scope_begin(ctx);
    if (loop->stretch)
        loop->stretch(state, next, loop->user);
    else
        loop->body(state, next, step, loop->user);
    for (int o = 0; o < loop->output_count; o++)
        if (!shg_is_none(next[o]) && shg_check_context(ctx, "recompute", "result", next[o].ctx))
            next[o] = shg_pass_out(shg_identity(next[o]));
    shg_scope_end(ctx, SHG_NONE);
}

static void run_first(shg_ctx *ctx, shg_loop *loop, int64_t step, const shg_tensor *state,
                      shg_tensor *next) {
    shg_region *region = &loop->regions[step];
    region->loop = loop;
    region->keys_drawn = ctx->keys_drawn;
    shg_region_begin(ctx, region);
    call_user(ctx, loop, step, state, next);
    ctx->tape.region = NULL;
}

static void run_again(shg_ctx *ctx, shg_loop *loop, int64_t step, const shg_tensor *state,
                      shg_tensor *next) {
    shg_region *region = &loop->regions[step];
    shg_tape *tape = &ctx->tape, outer = *tape;
    uint64_t keys_drawn = ctx->keys_drawn;
    ctx->keys_drawn = region->keys_drawn;
    shg_region_begin(ctx, region);
    tape->recomputing = true;
    tape->no_grad = 0;
    tape->evaluating = loop->evaluating;
    tape->backward_of = NULL;
    call_user(ctx, loop, step, state, next);
    shg_region_check_end(ctx, region);
    tape->region = outer.region;
    tape->recomputing = outer.recomputing;
    tape->no_grad = outer.no_grad;
    tape->evaluating = outer.evaluating;
    tape->backward_of = outer.backward_of;
    ctx->keys_drawn = keys_drawn;
}

/* A deferred result would keep its region's intermediates alive. */
static void compute_results(shg_ctx *ctx, const shg_tensor *results, int count) {
    for (int i = 0; i < count; i++)
        shg_compute_values(ctx, (shg_value *[]){shg_peek(results[i])}, 1);
}

typedef void runner(shg_ctx *ctx, shg_loop *loop, int64_t step, const shg_tensor *state,
                    shg_tensor *next);

static void run_plainly(shg_ctx *ctx, shg_loop *loop, int64_t step, const shg_tensor *state,
                        shg_tensor *next) {
    call_user(ctx, loop, step, state, next);
}

/* Runs the steps from the nearest checkpoint to `goal`, and passes its results out to `results`,
 * unless that is null. Only the nodes of `goal` keep what they saved. */
static void advance(shg_ctx *ctx, shg_loop *loop, int64_t goal, runner *run, shg_tensor *results) {
    size_t count = (size_t)loop->input_count + (size_t)loop->output_count;
    shg_tensor *state = shg_failed(ctx) ? NULL : shg_host_alloc(&ctx->world, count * sizeof *state);
    if (!state) return;
    shg_tensor *next = state + loop->input_count;
    drop_other_checkpoints(ctx, loop, goal);
    shg_scope_begin(ctx);
    for (int64_t step = load_state(ctx, loop, state); !shg_failed(ctx); step++) {
        run(ctx, loop, step, state, next);
        if (step == goal) break;
        for (int i = 0; i < loop->input_count; i++) {
            shg_release(state[i]);
            state[i] = next[i];
        }
        if (!loop->regions) continue;
        shg_region_drop_saved(ctx, &loop->regions[step]);
        compute_results(ctx, state, loop->input_count);
        if (is_checkpoint(loop, step + 1, goal)) add_checkpoint(ctx, loop, step + 1, state);
    }
    for (int o = 0; results && o < loop->output_count; o++) results[o] = shg_pass_out(next[o]);
    shg_scope_end(ctx, SHG_NONE);
    free(state);
}

void shg_region_recompute(shg_ctx *ctx, shg_region *region) {
    shg_loop *loop = region->loop;
    shg_loop_ref(loop);
    if (loop->filled) shg_region_drop_saved(ctx, loop->filled);
    loop->filled = NULL;
    advance(ctx, loop, region - loop->regions, run_again, NULL);
    loop->filled = region;
    shg_loop_unref(ctx, loop);
}

/* Takes the loop's own references to the inputs and the user's data. */
static void hold_arguments(shg_ctx *ctx, shg_loop *loop, const shg_tensor *inputs,
                           size_t user_size) {
    loop->inputs = shg_host_alloc(&ctx->world, (size_t)loop->input_count * sizeof(shg_saved));
    for (int i = 0; loop->inputs && i < loop->input_count; i++) {
        if (shg_is_none(inputs[i])) continue;
        shg_value *value = shg_operand(ctx, "recompute", "input", inputs[i]);
        if (value) loop->inputs[i] = (shg_saved){shg_value_ref(value), value->version};
    }
    if (user_size == 0) return;
    loop->user_copy = shg_host_alloc(&ctx->world, user_size);
    if (loop->user_copy) loop->user = memcpy(loop->user_copy, loop->user, user_size);
}

/* A loop inside a region is part of that region, and under no-grad there is nothing to drop. */
static void run_loop(shg_ctx *ctx, shg_loop *loop, shg_tensor *outputs) {
    int64_t last = loop->steps - 1;
    if (ctx->tape.region || ctx->tape.no_grad) {
        advance(ctx, loop, last, run_plainly, outputs);
        return;
    }
    loop->base = base_for(loop->steps);
    loop->regions = shg_host_alloc(&ctx->world, (size_t)loop->steps * sizeof(shg_region));
    if (last > 0)
        loop->checkpoints = shg_host_alloc(&ctx->world, MAX_CHECKPOINTS * sizeof(checkpoint *));
    advance(ctx, loop, last, run_first, outputs);
    if (loop->regions) shg_region_drop_saved(ctx, &loop->regions[last]);
    if (!shg_failed(ctx)) compute_results(ctx, outputs, loop->output_count);
}

static shg_ctx *context_of(const shg_tensor *inputs, int count) {
    for (int i = 0; inputs && i < count; i++)
        if (inputs[i].ctx) return inputs[i].ctx;
    return NULL;
}

static shg_status start(shg_ctx *ctx, shg_loop wanted, const shg_tensor *inputs,
                        shg_tensor *outputs, size_t user_size) {
    if ((!wanted.stretch && !wanted.body) || !outputs || wanted.output_count < 1 ||
        (user_size > 0 && !wanted.user))
        shg_fail(ctx, SHG_ERR_ARGUMENT, "recompute: give a function, its data and its outputs");
    shg_loop *loop = shg_failed(ctx) ? NULL : shg_host_alloc(&ctx->world, sizeof *loop);
    if (loop) {
        *loop = wanted;
        loop->refs = 1;
        loop->evaluating = ctx->tape.evaluating;
        hold_arguments(ctx, loop, inputs, user_size);
        if (loop->steps > 0) run_loop(ctx, loop, outputs);
        for (int o = 0; loop->steps == 0 && o < loop->output_count; o++)
            outputs[o] = shg_is_none(inputs[o]) ? SHG_NONE : shg_identity(inputs[o]);
        shg_loop_unref(ctx, loop);
    }
    for (int o = 0; outputs && shg_failed(ctx) && o < wanted.output_count; o++)
        outputs[o] = shg_poison(ctx);
    return shg_status_of(ctx);
}

shg_status shg_recompute(shg_stretch stretch, const shg_tensor *inputs, int input_count,
                         shg_tensor *outputs, int output_count, void *user, size_t user_size) {
    shg_loop loop = {.stretch = stretch,
                     .user = user,
                     .input_count = input_count,
                     .output_count = output_count,
                     .steps = 1};
    return start(context_of(inputs, input_count), loop, inputs, outputs, user_size);
}

shg_status shg_recompute_loop(shg_loop_body body, int64_t steps, const shg_tensor *state,
                              shg_tensor *result, int count, void *user, size_t user_size) {
    shg_ctx *ctx = context_of(state, count);
    if (steps < 0 || steps > MAX_STEPS)
        shg_fail(ctx, SHG_ERR_ARGUMENT, "recompute_loop: %" PRId64 " steps; give 0 to 2^40", steps);
    shg_loop loop = {
        .body = body, .user = user, .input_count = count, .output_count = count, .steps = steps};
    return start(ctx, loop, state, result, user_size);
}
