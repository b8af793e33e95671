/* The public ways to ask for gradients. */
#include "autograd/pass.h"
#include "tensor/fingerprint.h"

/* The value even if the context has failed. A rank may fail before the others, and must still make
 * the same change to the tensor as they do. */
static shg_value *lasting_value(shg_tensor x, const char *name) {
    shg_get(x, name);
    return shg_peek(x);
}

shg_tensor shg_require_grad(shg_tensor x) {
    shg_value *value = lasting_value(x, "require_grad");
    if (!value) return x;
    if (!shg_is_float(value->dtype))
        return shg_fail(x.ctx, SHG_ERR_ARGUMENT,
                        "require_grad: %s has no gradient; cast it to a floating-point type",
                        shg_dtype_name(value->dtype));
    if (shg_value_tracked(value)) return x;
    shg_compute_values(x.ctx, &value, 1); /* a leaf lasts, and is read many times */
    value->requires_grad = true;
    value->leaf_since = x.ctx->tape.recorded + 1;
    return x;
}

shg_tensor shg_freeze(shg_tensor x) {
    shg_value *value = lasting_value(x, "freeze");
    if (!value) return x;
    if (!shg_is_leaf(x))
        return shg_fail(x.ctx, SHG_ERR_USAGE,
                        "freeze: this tensor is an op's result; use shg_detach() of it");
    shg_zero_grad(x);
    value->requires_grad = false;
    return x;
}

bool shg_requires_grad(shg_tensor x) {
    const shg_value *value = shg_peek(x);
    return value && shg_value_tracked(value);
}

bool shg_is_leaf(shg_tensor x) {
    const shg_value *value = shg_peek(x);
    return value && (!value->origin || value->origin->expired);
}

bool shg_has_grad(shg_tensor x) {
    const shg_value *value = shg_peek(x);
    return value && value->grad;
}

shg_tensor shg_detach(shg_tensor x) {
    shg_value *value = shg_get(x, "detach");
    return shg_adopt(x.ctx, value ? shg_value_twin(x.ctx, value) : NULL);
}

void shg_no_grad_begin(shg_ctx *ctx) {
    if (ctx) ctx->tape.no_grad++;
}

void shg_no_grad_end(shg_ctx *ctx) {
    if (ctx && ctx->tape.no_grad > 0)
        ctx->tape.no_grad--;
    else
        shg_fail(ctx, SHG_ERR_USAGE, "no_grad_end: there is no shg_no_grad_begin() to end");
}

static shg_tensor constant_gradient(shg_ctx *ctx, const shg_value *value, double number) {
    shg_sharding sharding = value->sharding;
    sharding.partial = 0;
    return shg_constant(ctx, value->dtype, &sharding, number);
}

/* Adds what the leaf has accumulated so far to the target's gradient, and makes that dense. */
static void add_earlier_gradient(shg_ctx *ctx, shg_target *target) {
    shg_value *earlier = target->source.leaf->grad;
    shg_scope_begin(ctx);
    shg_no_grad_begin(ctx);
    shg_value *sum = shg_get(earlier ? shg_add_gradients(shg_share(ctx, earlier), target->gradient)
                                     : target->gradient,
                             "backward");
    if (sum) {
        shg_block block = shg_value_block(ctx, sum);
        shg_value *total = shg_block_has_order(&block, SHG_ORDER_DENSE)
                               ? shg_value_alias(ctx, sum)
                               : shg_value_clone(ctx, sum, SHG_ORDER_DENSE);
        shg_release(target->gradient);
        target->gradient = shg_keep(shg_adopt(ctx, shg_inherit_fingerprint(ctx, total, sum)));
    }
    shg_no_grad_end(ctx);
    shg_scope_end(ctx, SHG_NONE);
}

/* It agrees first, so that the leaves change on every rank or on none. */
static void accumulate_in_leaves(shg_ctx *ctx, const shg_pass *pass) {
    shg_target *end = pass->targets + pass->target_count;
    for (shg_target *target = pass->targets; target < end; target++)
        if (!shg_is_none(target->gradient)) add_earlier_gradient(ctx, target);
    shg_note_name(&ctx->world, pass->name);
    if (!shg_agree(&ctx->world)) return;
    for (const shg_target *target = pass->targets; target < end; target++) {
        if (shg_is_none(target->gradient)) continue;
        shg_value_unref(ctx, target->source.leaf->grad);
        target->source.leaf->grad = shg_value_ref(shg_peek(target->gradient));
    }
}

static void check_tracked(shg_ctx *ctx, const char *name, const char *what, const shg_value *root) {
    if (!shg_value_tracked(root))
        shg_fail(ctx, SHG_ERR_USAGE,
                 "%s: %s depends on nothing that requires a gradient, was made under no-grad or by "
                 "shg_grads() without .record, or is from a step that has ended",
                 name, what);
}

static shg_tensor checked_cotangent(shg_ctx *ctx, const char *name, const shg_value *root,
                                    shg_tensor given) {
    if (shg_is_none(given)) return constant_gradient(ctx, root, 1);
    const shg_value *value = shg_operand(ctx, name, "cotangent", given);
    if (value && shg_same_shape(&value->sharding, &root->sharding)) return given;
    return shg_fail(ctx, SHG_ERR_ARGUMENT, "%s: the cotangent must have y's shape, %s", name,
                    shg_shape_text(root->sharding.ndim, root->sharding.shape).chars);
}

shg_status shg_backward_with(shg_tensor y, const shg_grads_opts *given) {
    shg_ctx *ctx = y.ctx;
    shg_grads_opts opts;
    shg_pass pass = {.name = "backward", .all_leaves = true};
    shg_value *root = shg_get(y, pass.name);
    if (!root || !shg_read_opts(ctx, pass.name, given, &opts, sizeof opts))
        return shg_status_of(ctx);
    if (opts.record)
        shg_fail(ctx, SHG_ERR_ARGUMENT,
                 "backward: an accumulated gradient cannot be recorded; use shg_grads()");
    check_tracked(ctx, pass.name, "the loss", root);
    if (shg_failed(ctx)) return shg_status_of(ctx);

    pass.keep_tape = opts.keep_tape;
    shg_scope_begin(ctx);
    shg_tensor cotangent = checked_cotangent(ctx, pass.name, root, opts.cotangent);
    if (!shg_failed(ctx)) shg_run_pass(ctx, &pass, root, cotangent);
    shg_scope_end(ctx, SHG_NONE);
    if (!shg_failed(ctx)) accumulate_in_leaves(ctx, &pass);
    shg_end_pass(ctx, &pass);
    return shg_status_of(ctx);
}

shg_status shg_backward(shg_tensor loss) {
    const shg_value *root = shg_get(loss, "backward");
    if (root &&
        (!shg_is_real(root->dtype) || shg_product(root->sharding.shape, root->sharding.ndim) != 1))
        shg_fail(loss.ctx, SHG_ERR_ARGUMENT,
                 "backward: the loss is %s %s; reduce it to one real number, as shg_sum() does",
                 shg_dtype_name(root->dtype), shg_sharding_text(&root->sharding).chars);
    return shg_backward_with(loss, NULL);
}

shg_tensor shg_grad_of(shg_tensor x) {
    const shg_value *value = shg_get(x, "grad_of");
    if (!value) return shg_poison(x.ctx);
    if (value->grad) return shg_adopt(x.ctx, shg_value_twin(x.ctx, value->grad));
    if (value->origin && !value->origin->expired)
        return shg_fail(x.ctx, SHG_ERR_USAGE,
                        "grad_of: an op's result accumulates no gradient; use shg_grad()");
    if (!value->leaf_since)
        return shg_fail(x.ctx, SHG_ERR_USAGE,
                        "grad_of: this tensor accumulates no gradient; call shg_require_grad() on "
                        "it before it is used");
    return constant_gradient(x.ctx, value, 0);
}

void shg_zero_grad(shg_tensor x) {
    shg_value *value = lasting_value(x, "zero_grad");
    if (!value) return;
    shg_note_name(&x.ctx->world, "zero_grad");
    shg_value_unref(x.ctx, value->grad);
    value->grad = NULL;
}

/* Whether the tape followed `x` when `y` was made. */
static bool tracked_for(const shg_value *x, const shg_value *y) {
    if (!x->requires_grad) return shg_value_tracked(x);
    const shg_node *node = shg_value_tracked(y) && !y->requires_grad ? (shg_node *)y->origin : NULL;
    return !node || x->leaf_since <= node->number + 1;
}

static void choose_targets(shg_ctx *ctx, shg_pass *pass, const shg_value *root,
                           const shg_tensor *xs, int count) {
    pass->targets = shg_host_alloc(&ctx->world, (size_t)count * sizeof(shg_target));
    for (int i = 0; i < count && !shg_failed(ctx); i++) {
        shg_value *value = shg_check_context(ctx, pass->name, "tensor", xs[i].ctx)
                               ? shg_get(xs[i], pass->name)
                               : NULL;
        if (value && tracked_for(value, root))
            pass->targets[pass->target_count++].source = shg_upstream_of(value);
        else
            shg_fail(ctx, SHG_ERR_USAGE,
                     "%s: tensor %d was not on this context's tape when y was made; call "
                     "shg_require_grad() on it before it is used",
                     pass->name, i + 1);
    }
}

/* A recorded gradient is on the tape even if it is constant, so that its own gradient is zero. */
static shg_tensor hand_over(shg_tensor gradient, shg_tensor x, bool record) {
    shg_scope_begin(x.ctx);
    if (shg_is_none(gradient)) gradient = constant_gradient(x.ctx, shg_peek(x), 0);
    return shg_scope_end(x.ctx, record ? shg_tied(gradient, x) : shg_detach(gradient));
}

shg_status shg_grads(shg_tensor y, const shg_tensor *xs, int count, shg_tensor *grads,
                     const shg_grads_opts *given) {
    shg_ctx *ctx = y.ctx || !xs || count < 1 ? y.ctx : xs[0].ctx;
    if (shg_is_none(y)) shg_fail(ctx, SHG_ERR_ARGUMENT, "grads: y is SHG_NONE, but it is required");
    shg_grads_opts opts = {0};
    shg_pass pass = {.name = "grads"};
    shg_value *root = shg_get(y, pass.name);
    if (count < 0 || (count > 0 && (!xs || !grads))) {
        shg_fail(ctx, SHG_ERR_ARGUMENT, "grads: give arrays of %d tensors and gradients", count);
        return shg_status_of(ctx);
    }
    shg_scope_begin(ctx);
    if (root && shg_read_opts(ctx, pass.name, given, &opts, sizeof opts)) {
        pass.record = opts.record;
        pass.keep_tape = opts.record || opts.keep_tape;
        choose_targets(ctx, &pass, root, xs, count);
        check_tracked(ctx, pass.name, "y", root);
        shg_tensor cotangent = checked_cotangent(ctx, pass.name, root, opts.cotangent);
        if (!shg_failed(ctx)) shg_run_pass(ctx, &pass, root, cotangent);
    }
    shg_scope_end(ctx, SHG_NONE);
    for (int i = 0; i < pass.target_count && opts.refuse_unused; i++)
        if (shg_is_none(pass.targets[i].gradient))
            shg_fail(ctx, SHG_ERR_USAGE,
                     "grads: no gradient reaches tensor %d from y; give the tensor that y was "
                     "computed from, and not a slice or a copy made of it afterwards",
                     i + 1);
    for (int i = 0; i < count; i++)
        grads[i] = i < pass.target_count && !shg_failed(ctx)
                       ? hand_over(pass.targets[i].gradient, xs[i], pass.record)
                       : shg_poison(ctx);
    shg_end_pass(ctx, &pass);
    return shg_status_of(ctx);
}

shg_tensor shg_grad(shg_tensor y, shg_tensor x) {
    shg_tensor gradient;
    shg_grads(y, &x, 1, &gradient, SHG_OPTS(shg_grads_opts, .record = true));
    return gradient;
}
