/* Attention. Where the keys are split, their shards go round a ring: in step s, each rank borrows
 * the shard of the rank s places on, and adds its terms to the running result. Its own shard comes
 * last, and that step alone goes on the tape, with a VJP that runs the whole ring. */
#include <math.h>

#include "kernels/attention/kernel.h"
#include "ops/shape/remap.h"

static const char name[] = "attention";

enum { Q, K, V, EARLIER_OUT, EARLIER_LSE, INPUTS };
enum { OUT, LSE, OUTPUTS };

typedef struct {
    double scale;
    int64_t causal;
    int64_t rotation; /* the index that key 0 of this step has among all the keys */
} step;

static shg_attention_params params_of(const shg_call *call) {
    const step *s = call->attrs;
    const shg_block *q = &call->blocks[call->output_count + Q], *k = q + 1;
    int tokens = q->ndim - 2;
    int64_t keys = shg_max_i64(call->in[K].sharding.shape[tokens], 1);
    return (shg_attention_params){s->scale, s->causal,
                                  q->offset[tokens] - (k->offset[tokens] + s->rotation) % keys};
}

static int ring_size(const shg_sharding *keys) {
    return shg_partition_parts(keys->partitions[keys->ndim - 2]);
}

typedef struct {
    const shg_partition *partition;
    int places;
} rotated_parts;

static int64_t rotated_size(int part, const void *arg) {
    const rotated_parts *r = arg;
    const int64_t *offset = r->partition->offsets + (part + r->places) % r->partition->parts;
    return offset[1] - offset[0];
}

/* The tokens of `x`, which is placed as `home`, rolled so that each rank holds the shard of the
 * rank `places` on. With `back`, the reverse. */
static shg_tensor rotate(shg_tensor x, const shg_sharding *home, int places, bool back) {
    if (places == 0) return x;
    shg_world *world = &x.ctx->world;
    int tokens = home->ndim - 2;
    const shg_partition *partition = home->partitions[tokens];
    shg_sharding target = *home;
    int64_t count = home->shape[tokens], shift = partition->offsets[places];
    if (back) {
        const shg_value *value = shg_get(x, name);
        target.partial = value ? value->sharding.partial : 0;
    } else {
        target.partitions[tokens] = shg_partition_by(world, partition->axes, rotated_size,
                                                     &(rotated_parts){partition, places});
    }
    shg_index_map map = {0};
    shg_map_range(world, &map, tokens, 0, count, back ? -shift : shift, count, SHG_EDGE_PERIODIC);
    return shg_remap_once(x, &target, &map, 0);
}

static step step_at(step s, const shg_sharding *keys, int places) {
    s.rotation = shg_sharding_offset(keys, keys->ndim - 2, places);
    return s;
}

/* The inputs are q, k, v, out, lse and out's gradient, and the outputs are the first three's. */
static bool grad_rule(shg_call *call) {
    shg_axes split = shg_sharding_sharded(&call->in[Q].sharding);
    for (int i = 0; i < call->input_count; i++) call->in[i].order = SHG_ORDER_ANY;
    for (int i = Q; i <= V; i++) {
        call->out[i] = call->in[i];
        call->out[i].sharding.partial = split & ~shg_sharding_sharded(&call->in[i].sharding);
    }
    return true;
}

static void grad_forward(shg_call *call) {
    shg_attention_params params = params_of(call);
    shg_launch(call, &shg_kernel_attention_grad, &params);
}

static void fused_vjp(shg_vjp *back, shg_tensor g) {
    static const shg_op op = {.name = "attention_grad", .rule = grad_rule, .forward = grad_forward};
    const shg_sharding *homes[] = {NULL, &back->in[K].sharding, &back->in[V].sharding};
    for (int places = 0; places < ring_size(homes[K]); places++) {
        shg_scope_begin(back->ctx);
        shg_tensor inputs[] = {back->x[Q], back->x[K], back->x[V], back->y[OUT], back->y[LSE], g};
        for (int i = K; i <= V; i++) inputs[i] = rotate(inputs[i], homes[i], places, false);
        shg_tensor terms[V + 1];
        step s = step_at(*(const step *)back->attrs, homes[K], places);
        shg_apply_many(&op, inputs, SHG_LENGTH(inputs), terms, SHG_LENGTH(terms), SHG_ATTRS(s));
        for (int i = K; i <= V && places > 0; i++) shg_release(inputs[i]);
        for (int i = Q; i <= V; i++) {
            if (!back->needs[i]) continue;
            shg_tensor term = i == Q ? terms[i] : rotate(terms[i], homes[i], places, true);
            shg_tensor sum = places == 0 ? term : shg_add_gradients(back->gx[i], term);
            shg_release(back->gx[i]);
            back->gx[i] = shg_pass_out(sum);
            /* A deferred sum would keep every step's term. */
            shg_compute_values(back->ctx, (shg_value *[]){shg_peek(sum)}, 1);
        }
        shg_scope_end(back->ctx, SHG_NONE);
    }
}

static shg_tensor transposed(shg_tensor x) {
    return shg_transpose(x, -1, -2);
}

/* From plain ops, which can be differentiated again. */
static void recorded_vjp(shg_vjp *back, shg_tensor g) {
    const step *s = back->attrs;
    shg_tensor q = shg_mul_scalar(back->x[Q], s->scale), k = back->x[K];
    shg_tensor scores = shg_matmul(q, transposed(k));
    if (s->causal) {
        shg_tensor query = shg_unsqueeze(shg_arange(back->ctx, SHG_I64, shg_size(q, -2), NULL), 1);
        shg_tensor unseen =
            shg_greater(shg_arange(back->ctx, SHG_I64, shg_size(k, -2), NULL), query);
        scores = shg_where(unseen, shg_scalar_like(scores, -INFINITY), scores);
    }
    shg_tensor weights = shg_softmax(scores, -1);
    if (back->needs[V]) back->gx[V] = shg_matmul(transposed(weights), g);
    if (!back->needs[Q] && !back->needs[K]) return;
    shg_tensor mean = shg_sum_over(shg_mul(g, back->y[OUT]), SHG_DIMS(-1), true);
    shg_tensor dscores = shg_mul(weights, shg_sub(shg_matmul(g, transposed(back->x[V])), mean));
    if (back->needs[Q]) back->gx[Q] = shg_mul_scalar(shg_matmul(dscores, k), s->scale);
    if (back->needs[K]) back->gx[K] = shg_matmul(transposed(dscores), q);
}

static void attention_vjp(shg_vjp *back) {
    (back->recording ? recorded_vjp : fused_vjp)(back, shg_reduce_partial(back->gy[OUT]));
}

/* The inputs are already placed. */
static bool attention_rule(shg_call *call) {
    for (int i = 0; i < INPUTS; i++) call->in[i].order = SHG_ORDER_ANY;
    int last = call->in[Q].sharding.ndim - 1;
    call->out[OUT] = call->out[LSE] = call->in[Q];
    call->out[OUT].sharding.shape[last] = call->in[V].sharding.shape[last];
    call->out[LSE].sharding.shape[last] = 1;
    call->out[LSE].order = SHG_ORDER_DENSE;
    return true;
}

static void attention_forward(shg_call *call) {
    shg_attention_params params = params_of(call);
    shg_launch(call, &shg_kernel_attention, &params);
}

static shg_tensor run_ring(const shg_tensor *x, const shg_sharding *homes, step first) {
    static const shg_op op = {.name = name,
                              .rule = attention_rule,
                              .forward = attention_forward,
                              .vjp = attention_vjp,
                              .saves = SHG_SAVE_INPUT(Q) | SHG_SAVE_INPUT(K) | SHG_SAVE_INPUT(V) |
                                       SHG_SAVE_OUTPUT(OUT) | SHG_SAVE_OUTPUT(LSE),
                              .optional = 1U << EARLIER_OUT | 1U << EARLIER_LSE};
    shg_ctx *ctx = x->ctx;
    shg_tensor results[OUTPUTS] = {SHG_NONE, SHG_NONE};
    for (int places = ring_size(&homes[K]) - 1; places >= 0; places--) {
        if (places > 0) shg_no_grad_begin(ctx);
        shg_tensor inputs[] = {x[Q], x[K], x[V], results[OUT], results[LSE]};
        for (int i = K; i <= V; i++) inputs[i] = rotate(x[i], &homes[i], places, false);
        step s = step_at(first, &homes[K], places);
        shg_apply_many(&op, inputs, INPUTS, results, OUTPUTS, SHG_ATTRS(s));
        for (int i = places > 0 ? K : EARLIER_OUT; i < INPUTS; i++) shg_release(inputs[i]);
        if (places > 0) shg_no_grad_end(ctx);
    }
    return results[OUT];
}

/* Gives each input the result's leading axes and a placement. Queries and keys may be split on the
 * same mesh axes, so the keys' own split is set aside, and kept if no leading axis needs its ranks.
 * False if the leading axes do not broadcast. */
static bool place(shg_world *world, shg_sharding *in) {
    enum { QUERIES = SHG_MAX_DIMS, FEATURES, VALUES };
    int ndim = (int)shg_max_i64(in[Q].ndim, shg_max_i64(in[K].ndim, in[V].ndim)), tokens = ndim - 2;
    const shg_sharding *tokens_split = &in[in[K].partitions[in[K].ndim - 2] ? K : V];
    const shg_partition *ring = tokens_split->partitions[tokens_split->ndim - 2];
    shg_term terms[V + 1];
    for (int i = Q; i <= V; i++) {
        terms[i] = (shg_term){&in[i], shg_aligned_labels(in[i].ndim, ndim), i == Q};
        terms[i].labels.at[in[i].ndim - 2] = i == Q ? QUERIES : SHG_NO_LABEL;
        terms[i].labels.at[in[i].ndim - 1] = i == V ? VALUES : FEATURES;
    }
    shg_space space = {.whole = 1U << FEATURES | 1U << VALUES};
    if (!shg_propagate(world, &space, terms, SHG_LENGTH(terms))) return false;

    shg_axes queries = shg_partition_axes(space.partitions[QUERIES]);
    if (shg_partition_axes(ring) & space.split & ~queries) ring = NULL;
    if (shg_partition_axes(ring) & ~queries)
        space.partitions[QUERIES] =
            shg_partition_even(world, queries | ring->axes, space.sizes[QUERIES], 1);
    for (int i = Q; i <= V; i++) {
        shg_sharding own = shg_space_result(&space, ndim, shg_aligned_labels(ndim, ndim));
        own.partial = 0;
        own.shape[tokens] = in[i].shape[in[i].ndim - 2];
        own.shape[tokens + 1] = in[i].shape[in[i].ndim - 1];
        own.partitions[tokens] = i == Q ? space.partitions[QUERIES] : ring;
        in[i] = own;
    }
    return true;
}

static bool check_inputs(shg_ctx *ctx, const shg_tensor *x, shg_sharding *in, shg_dtype *dtype) {
    static const char *const roles[] = {"query", "key", "value"};
    const char *fault = NULL;
    shg_text given = {""};
    for (int i = Q; i <= V; i++) {
        const shg_value *value = shg_operand(ctx, name, roles[i], x[i]);
        if (!value) return false;
        in[i] = value->sharding;
        *dtype = shg_promote(*dtype, value->dtype);
        if (in[i].ndim < 2 || shg_is_complex(value->dtype))
            fault = "each input must be real, and shaped (..., tokens, features)";
        shg_text_add(&given, "%s %s %s", i == Q ? "" : ",", shg_dtype_name(value->dtype),
                     shg_shape_text(in[i].ndim, in[i].shape).chars);
    }
    if (!fault && shg_size(x[Q], -1) != shg_size(x[K], -1))
        fault = "queries and keys must have as many features";
    if (!fault && shg_size(x[K], -2) != shg_size(x[V], -2))
        fault = "there must be as many values as keys";
    if (!fault && !place(&ctx->world, in)) fault = "the leading axes do not broadcast";
    if (fault) shg_fail(ctx, SHG_ERR_ARGUMENT, "%s: %s; got%s", name, fault, given.chars);
    return !shg_failed(ctx);
}

/* Moves `x` before it is broadcast, so that each number crosses once. */
static shg_tensor conform(shg_tensor x, const shg_sharding *wanted, shg_dtype dtype) {
    shg_dims shape = shg_shape(x);
    shg_sharding own = shg_sharding_replicated((int)shape.count, shape.at);
    for (int d = 0, e = wanted->ndim - own.ndim; d < own.ndim; d++, e++)
        if (own.shape[d] == wanted->shape[e]) own.partitions[d] = wanted->partitions[e];
    x = shg_to_dtype(shg_to_sharding(x, &own), dtype);
    return shg_same_shape(&own, wanted) ? x : shg_broadcast_to(x, wanted);
}

shg_tensor shg_attention(shg_tensor q, shg_tensor k, shg_tensor v, const shg_attention_opts *opts) {
    shg_ctx *ctx = q.ctx ? q.ctx : k.ctx ? k.ctx : v.ctx;
    shg_tensor x[] = {q, k, v};
    shg_sharding in[V + 1];
    shg_dtype dtype = SHG_F32;
    shg_attention_opts o;
    if (shg_failed(ctx) || !shg_read_opts(ctx, name, opts, &o, sizeof o) ||
        !check_inputs(ctx, x, in, &dtype))
        return shg_poison(ctx);
    if (!isfinite(o.scale))
        return shg_fail(ctx, SHG_ERR_ARGUMENT, "%s: .scale is %g, but must be finite", name,
                        o.scale);
    o.scale = shg_option_or(o.scale, 1 / sqrt((double)shg_max_i64(shg_size(q, -1), 1)));

    shg_scope_begin(ctx);
    for (int i = Q; i <= V; i++) x[i] = conform(x[i], &in[i], dtype);
    return shg_scope_end(ctx, run_ring(x, in, (step){o.scale, o.causal != 0, 0}));
}
