/* The public ways to ask for gradients. */
#include "autograd/pass.h"

shg_tensor shg_require_grad(shg_tensor x) {
    shg_value *value = shg_get(x, "require_grad");
    if (!value) return x;
    if (!shg_is_float(value->dtype))
        return shg_fail(x.ctx, SHG_ERR_ARGUMENT,
                        "require_grad: %s has no gradient; cast it to a floating-point type",
                        shg_dtype_name(value->dtype));
    if (!shg_value_tracked(value)) value->requires_grad = true;
    return x;
}

shg_tensor shg_detach(shg_tensor x) {
    const shg_value *value = shg_get(x, "detach");
    return shg_adopt(x.ctx, value ? shg_value_alias(x.ctx, value) : NULL);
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
    shg_dist dist = value->dist;
    dist.partial = 0;
    return shg_constant(ctx, value->dtype, &dist, number);
}

static void add_to_leaf(shg_ctx *ctx, shg_value *leaf, shg_tensor gradient) {
    shg_scope_begin(ctx);
    shg_no_grad_begin(ctx);
    if (leaf->grad) gradient = shg_add(shg_share(ctx, leaf->grad), gradient);
    const shg_value *sum = shg_get(gradient, "backward");
    if (sum) {
        shg_block block = shg_value_block(ctx, sum);
        shg_value_unref(ctx, leaf->grad);
        leaf->grad = shg_block_has_order(&block, SHG_ORDER_DENSE)
                         ? shg_value_alias(ctx, sum)
                         : shg_value_clone(ctx, sum, SHG_ORDER_DENSE);
    }
    shg_no_grad_end(ctx);
    shg_scope_end(ctx, SHG_NONE);
}

shg_status shg_backward(shg_tensor loss) {
    shg_ctx *ctx = loss.ctx;
    shg_value *root = shg_get(loss, "backward");
    if (!root) return shg_status_of(ctx);
    if (!shg_is_real(root->dtype) || shg_product(root->dist.shape, root->dist.ndim) != 1)
        shg_fail(ctx, SHG_ERR_ARGUMENT,
                 "backward: the loss is %s %s; reduce it to one real number, as shg_sum() does",
                 shg_dtype_name(root->dtype), shg_dist_text(&root->dist).chars);
    else if (!shg_value_tracked(root))
        shg_fail(ctx, SHG_ERR_USAGE,
                 "backward: the loss depends on nothing that requires a gradient, was made under "
                 "no-grad, or is from a step that has ended");
    if (shg_failed(ctx)) return shg_status_of(ctx);

    shg_pass pass = {.name = "backward", .all_leaves = true};
    shg_tensor one = constant_gradient(ctx, root, 1);
    shg_run_pass(ctx, &pass, root, one);
    shg_release(one);
    for (int t = 0; t < pass.target_count; t++) {
        shg_target *target = &pass.targets[t];
        if (!shg_is_none(target->gradient)) add_to_leaf(ctx, target->source.leaf, target->gradient);
        shg_release(target->gradient);
    }
    shg_end_pass(ctx, &pass);
    return shg_status_of(ctx);
}

shg_tensor shg_grad_of(shg_tensor x) {
    const shg_value *value = shg_get(x, "grad_of");
    if (!value) return shg_poison(x.ctx);
    if (value->grad) return shg_adopt(x.ctx, shg_value_alias(x.ctx, value->grad));
    if (value->origin && !value->origin->expired)
        return shg_fail(x.ctx, SHG_ERR_USAGE,
                        "grad_of: an op's result accumulates no gradient; use shg_grad()");
    return constant_gradient(x.ctx, value, 0);
}

void shg_zero_grad(shg_tensor x) {
    shg_value *value = shg_get(x, "zero_grad");
    if (!value) return;
    shg_value_unref(x.ctx, value->grad);
    value->grad = NULL;
}

static void choose_targets(shg_ctx *ctx, shg_pass *pass, const shg_tensor *xs, int count) {
    pass->targets = shg_host_alloc(&ctx->world, (size_t)count * sizeof(shg_target));
    for (int i = 0; i < count && !shg_failed(ctx); i++) {
        shg_value *value = xs[i].ctx == ctx ? shg_get(xs[i], pass->name) : NULL;
        if (value && shg_value_tracked(value))
            pass->targets[pass->target_count++].source = shg_upstream_of(value);
        else
            shg_fail(ctx, SHG_ERR_USAGE,
                     "%s: tensor %d is not on this context's tape; call shg_require_grad() on it "
                     "before it is used",
                     pass->name, i + 1);
    }
}

static shg_tensor checked_cotangent(shg_ctx *ctx, const shg_value *root, shg_tensor given) {
    if (shg_is_none(given)) return constant_gradient(ctx, root, 1);
    const shg_value *value = given.ctx == ctx ? shg_get(given, "grads") : NULL;
    if (value && shg_same_shape(&value->dist, &root->dist)) return given;
    return shg_fail(ctx, SHG_ERR_ARGUMENT,
                    "grads: the cotangent must be a tensor of this context with y's shape, %s",
                    shg_shape_text(root->dist.ndim, root->dist.shape).chars);
}

shg_status shg_grads(shg_tensor y, const shg_tensor *xs, int count, shg_tensor *grads,
                     const shg_grads_opts *given) {
    shg_ctx *ctx = y.ctx;
    shg_grads_opts opts;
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
        choose_targets(ctx, &pass, xs, count);
        shg_tensor cotangent = checked_cotangent(ctx, root, opts.cotangent);
        if (!shg_failed(ctx)) shg_run_pass(ctx, &pass, root, cotangent);
    }
    shg_scope_end(ctx, SHG_NONE);
    for (int i = 0; i < count; i++) {
        if (i >= pass.target_count || shg_failed(ctx)) {
            grads[i] = shg_poison(ctx);
            continue;
        }
        shg_tensor found = pass.targets[i].gradient;
        grads[i] = shg_is_none(found) ? constant_gradient(ctx, shg_peek(xs[i]), 0)
                   : pass.record      ? shg_identity(found)
                                      : shg_detach(found);
    }
    shg_end_pass(ctx, &pass);
    return shg_status_of(ctx);
}

shg_tensor shg_grad(shg_tensor y, shg_tensor x) {
    shg_tensor gradient;
    shg_grads(y, &x, 1, &gradient, SHG_OPTS(shg_grads_opts, .record = true));
    return gradient;
}
