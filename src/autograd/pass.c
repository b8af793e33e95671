/* Walks the tape from the newest node to the oldest, the same on every rank. */
#include "autograd/pass.h"

#include <stdlib.h>

#include "tensor/fingerprint.h"
#include "tensor/profile.h"

typedef struct {
    shg_node *node;
    bool needed;                         /* its VJP leads to a target */
    shg_tensor pending[SHG_MAX_OUTPUTS]; /* kept handles: the gradients that have arrived */
} visit;

typedef struct {
    shg_ctx *ctx;
    shg_pass *pass;
    visit *visits; /* by falling node number */
    int count;
} walk;

/* Nodes before this one lead to no target. */
static uint64_t oldest_of_use(const shg_pass *pass) {
    uint64_t oldest = pass->all_leaves ? 0 : UINT64_MAX;
    for (int t = 0; t < pass->target_count; t++) {
        shg_upstream source = pass->targets[t].source;
        uint64_t first_reader = source.node ? source.node->number + 1 : source.leaf->first_use - 1;
        if (first_reader < oldest) oldest = first_reader;
    }
    return oldest;
}

/* Marks the nodes from `oldest` on that `root` depends on, in a list that starts with it. Returns
 * their count. */
static int reach(shg_node *root, uint64_t oldest) {
    int count = 0;
    shg_node *last = root;
    root->reached = true;
    root->next_reached = NULL;
    for (shg_node *node = root; node; node = node->next_reached, count++)
        for (int i = 0; i < node->input_count; i++) {
            shg_node *source = node->sources[i].node;
            if (!source || source->reached || source->origin.expired || source->number < oldest)
                continue;
            source->reached = true;
            source->next_reached = NULL;
            last = last->next_reached = source;
        }
    return count;
}

static int by_falling_number(const void *a, const void *b) {
    uint64_t first = ((const visit *)a)->node->number, second = ((const visit *)b)->node->number;
    return (first < second) - (first > second);
}

static bool list_visits(walk *w, shg_node *root) {
    size_t count = (size_t)reach(root, oldest_of_use(w->pass));
    w->visits = shg_host_alloc(&w->ctx->world, count * sizeof(visit));
    for (shg_node *node = root; node; node = node->next_reached) {
        node->reached = false;
        if (!w->visits) continue;
        w->visits[w->count++].node = node;
        node->origin.refs++;
    }
    if (w->visits) qsort(w->visits, count, sizeof(visit), by_falling_number);
    return w->visits != NULL;
}

static visit *visit_of(const walk *w, const shg_node *node) {
    for (int low = 0, high = w->count; node && low < high;) {
        int middle = (low + high) / 2;
        if (w->visits[middle].node == node) return &w->visits[middle];
        if (w->visits[middle].node->number > node->number)
            low = middle + 1;
        else
            high = middle;
    }
    return NULL;
}

static uint64_t hash_of(shg_upstream source) {
    uintptr_t address = source.leaf ? (uintptr_t)source.leaf : (uintptr_t)source.node;
    return shg_hash_word(shg_hash_word(0, address), (uint64_t)source.output);
}

/* The next target with this source, since a tensor may be asked for twice. */
static shg_target *next_target(const shg_pass *pass, shg_upstream source, shg_target *after) {
    while ((after = shg_table_find(&pass->by_source, hash_of(source), after)))
        if (after->source.leaf == source.leaf && after->source.node == source.node &&
            after->source.output == source.output)
            break;
    return after;
}

static bool index_target(const walk *w, shg_target *target) {
    return shg_world_index(&w->ctx->world, &w->pass->by_source, &target->item,
                           hash_of(target->source));
}

static bool is_needed(const walk *w, shg_upstream source) {
    const visit *v = visit_of(w, source.node);
    return (v && v->needed) || next_target(w->pass, source, NULL);
}

static void add_leaf_target(const walk *w, shg_upstream source) {
    shg_pass *pass = w->pass;
    if (!source.leaf || next_target(pass, source, NULL) || shg_failed(w->ctx)) return;
    shg_target *target = &pass->targets[pass->target_count++];
    target->source = source;
    shg_value_ref(source.leaf);
    index_target(w, target);
}

static bool set_up(walk *w, shg_upstream root) {
    shg_world *world = &w->ctx->world;
    shg_pass *pass = w->pass;
    if (root.node && !list_visits(w, root.node)) return false;
    for (int t = 0; t < pass->target_count; t++)
        if (!index_target(w, &pass->targets[t])) return false;
    if (pass->all_leaves) {
        size_t most = 1;
        for (int n = 0; n < w->count; n++) most += (size_t)w->visits[n].node->input_count;
        pass->targets = shg_host_alloc(world, most * sizeof(shg_target));
        if (!pass->targets) return false;
        add_leaf_target(w, root);
    }
    for (int n = w->count - 1; n >= 0; n--) {
        visit *v = &w->visits[n];
        for (int i = 0; i < v->node->input_count; i++) {
            if (pass->all_leaves) add_leaf_target(w, v->node->sources[i]);
            v->needed |= is_needed(w, v->node->sources[i]);
        }
    }
    return !shg_failed(w->ctx);
}

/* Gives a gradient its tensor's shape, type and split. It may stay partial where the tensor is
 * replicated. */
static shg_tensor conform(shg_tensor gradient, shg_dtype dtype, const shg_sharding *sharding) {
    gradient = shg_cast_gradient(shg_sum_to(gradient, sharding), dtype);
    const shg_value *value = shg_get(gradient, "backward");
    if (!value) return gradient;
    shg_sharding wanted = *sharding;
    wanted.partial =
        value->sharding.partial & ~(shg_sharding_sharded(sharding) | sharding->partial);
    return shg_to_sharding(gradient, &wanted);
}

static void accumulate(shg_tensor *total, shg_tensor term) {
    shg_value *value = shg_get(term, "backward");
    if (!value) return;
    shg_tensor sum =
        shg_is_none(*total) ? shg_share(term.ctx, value) : shg_add_gradients(*total, term);
    shg_value_expect(shg_peek(*total), -1);
    shg_value_expect(shg_peek(sum), 1);
    shg_release(*total);
    *total = shg_keep(sum);
}

static void deliver(walk *w, shg_upstream source, shg_tensor gradient) {
    visit *v = visit_of(w, source.node);
    if (v && v->needed) accumulate(&v->pending[source.output], gradient);
    for (shg_target *t = NULL; (t = next_target(w->pass, source, t));)
        accumulate(&t->gradient, gradient);
}

static shg_tensor unpack(const walk *w, shg_node *node, int operand) {
    shg_ctx *ctx = w->ctx;
    if (!shg_node_saves(node, operand)) return SHG_NONE;
    const shg_saved *saved = &node->saved[operand];
    if (!saved->value && node->region) shg_region_recompute(ctx, node->region);
    if (shg_failed(ctx) || !saved->value) return shg_poison(ctx);
    if (saved->value->version != saved->version)
        return shg_fail(ctx, SHG_ERR_USAGE,
                        "%s: a tensor that %s saved, %s, has since been overwritten; write to it "
                        "after the backward pass",
                        w->pass->name, node->op->name,
                        shg_sharding_text(&saved->value->sharding).chars);
    if (operand < node->input_count || !w->pass->record || !shg_is_float(saved->value->dtype))
        return shg_share(ctx, saved->value);
    shg_value *output = shg_value_twin(ctx, saved->value);
    if (output) {
        output->origin = &node->origin;
        output->output = operand - node->input_count;
        node->origin.refs++;
    }
    return shg_adopt(ctx, output);
}

static void run_vjp(walk *w, visit *v) {
    shg_ctx *ctx = w->ctx;
    shg_node *node = v->node;
    shg_vjp back = {.ctx = ctx,
                    .op = node->op,
                    .attrs = node->attrs,
                    .input_count = node->input_count,
                    .output_count = node->output_count,
                    .recording = w->pass->record,
                    .in = node->specs,
                    .out = node->specs + node->input_count};
    for (int i = 0; i < node->input_count; i++) {
        back.needs[i] = is_needed(w, node->sources[i]);
        back.x[i] = unpack(w, node, i);
    }
    for (int o = 0; o < node->output_count; o++) {
        back.y[o] = unpack(w, node, node->input_count + o);
        if (shg_is_live(v->pending[o])) back.gy[o] = shg_share(ctx, shg_peek(v->pending[o]));
        shg_value_expect(shg_peek(v->pending[o]), -1);
        shg_release(v->pending[o]);
    }
    if (shg_failed(ctx)) return;
    if (!w->pass->keep_tape) shg_node_spend(ctx, node);
    node->op->vjp(&back);
    for (int i = 0; i < node->input_count; i++)
        if (back.needs[i] && !shg_is_none(back.gx[i]))
            deliver(w, node->sources[i],
                    conform(back.gx[i], back.in[i].dtype, &back.in[i].sharding));
}

static void visit_node(walk *w, visit *v) {
    shg_ctx *ctx = w->ctx;
    const shg_op *op = v->node->op;
    bool arrived = false;
    for (int o = 0; o < v->node->output_count; o++) arrived |= !shg_is_none(v->pending[o]);
    if (!arrived || shg_failed(ctx)) return;
    if (v->node->spent) {
        shg_fail(ctx, SHG_ERR_USAGE,
                 "%s: a second backward pass through %s, whose tape the first one freed; compute "
                 "it again, add the losses first, or use shg_grads() with .keep_tape",
                 w->pass->name, op->name);
    } else if (!op->vjp) {
        shg_fail(ctx, SHG_ERR_USAGE, "%s: %s cannot be differentiated", w->pass->name, op->name);
    } else {
        const char *outer = ctx->tape.backward_of;
        ctx->tape.backward_of = op->name;
        shg_span_begin(ctx, op->name, true);
        shg_scope_begin(ctx);
        run_vjp(w, v);
        shg_scope_end(ctx, SHG_NONE);
        shg_span_end(ctx);
        ctx->tape.backward_of = outer;
    }
}

/* All at once, since gradients that are still deferred share much of their work. */
static void compute_gradients(shg_ctx *ctx, const shg_pass *pass) {
    shg_value **values =
        shg_host_alloc(&ctx->world, (size_t)pass->target_count * sizeof(shg_value *));
    if (!values) return;
    for (int t = 0; t < pass->target_count; t++) values[t] = shg_peek(pass->targets[t].gradient);
    const char *outer = ctx->tape.backward_of;
    ctx->tape.backward_of = pass->name;
    shg_compute_values(ctx, values, pass->target_count);
    ctx->tape.backward_of = outer;
    free(values);
}

void shg_run_pass(shg_ctx *ctx, shg_pass *pass, shg_value *root, shg_tensor cotangent) {
    walk w = {ctx, pass, NULL, 0};
    int no_grad = ctx->tape.no_grad;
    ctx->tape.no_grad = !pass->record;
    shg_scope_begin(ctx);
    shg_upstream start = shg_upstream_of(root);
    if (set_up(&w, start)) deliver(&w, start, conform(cotangent, root->dtype, &root->sharding));
    for (int n = 0; n < w.count; n++) visit_node(&w, &w.visits[n]);
    for (int n = 0; n < w.count; n++) {
        for (int o = 0; o < w.visits[n].node->output_count; o++)
            shg_release(w.visits[n].pending[o]);
        shg_origin_unref(ctx, &w.visits[n].node->origin);
    }
    free(w.visits);
    if (!pass->record) compute_gradients(ctx, pass);
    shg_span_begin(ctx, "sum gradients", true);
    shg_reduce_gradients(ctx, pass);
    shg_span_end(ctx);
    shg_scope_end(ctx, SHG_NONE);
    ctx->tape.no_grad = no_grad;
}

void shg_end_pass(shg_ctx *ctx, shg_pass *pass) {
    shg_table_clear(&pass->by_source);
    for (int t = 0; t < pass->target_count; t++) {
        shg_release(pass->targets[t].gradient);
        if (pass->all_leaves) shg_value_unref(ctx, pass->targets[t].source.leaf);
    }
    free(pass->targets);
}
