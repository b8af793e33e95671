/* Recording, backward passes and recomputation. */
#include "support/harness.h"
#include "tensor/context.h"

static shg_tensor one_to_four(shg_ctx *ctx) {
    return tensor_of(ctx, SHG_DIMS(4), shg_split(ctx, SHG_DIMS(0)), VALUES(1, 2, 3, 4));
}

static shg_tensor parameter(shg_ctx *ctx, double value) {
    return shg_require_grad(shg_full(ctx, SHG_F64, SHG_NO_DIMS, NULL, value));
}

static void replicas_do_not_add_up(void **state) {
    shg_tensor w = parameter(*state, 1);
    shg_backward(shg_sum(shg_mul(w, one_to_four(*state))));
    assert_values(shg_grad_of(w), 10);
}

static void a_replicated_term_counts_once_and_steps_accumulate(void **state) {
    shg_ctx *ctx = *state;
    shg_tensor w = parameter(ctx, 3), x = one_to_four(ctx);
    for (int step = 1; step <= 2; step++) {
        shg_step_begin(ctx);
        shg_backward(shg_add(shg_sum(shg_mul(w, x)), shg_square(w)));
        assert_int_equal(shg_step_end(ctx), SHG_OK);
        assert_values(shg_grad_of(w), 16.0 * step);
    }
    shg_zero_grad(w);
    assert_values(shg_grad_of(w), 0);
}

static void small_gradients_share_one_reduction(void **state) {
    shg_ctx *ctx = *state;
    shg_tensor y = one_to_four(ctx), ws[10];
    for (int i = 0; i < 10; i++) y = shg_mul(y, ws[i] = parameter(ctx, i == 4 ? 2 : 1));
    shg_backward(shg_sum(y));
    assert_int_equal(shg_count(ctx, SHG_MESSAGES_SENT), shg_ranks(ctx) > 1);
    for (int i = 0; i < 10; i++) assert_values(shg_grad_of(ws[i]), i == 4 ? 10 : 20);
}

static void a_norms_gradients_join_that_reduction(void **state) {
    shg_ctx *ctx = *state;
    shg_tensor x = shg_normal(ctx, SHG_F32, SHG_DIMS(8, 3), shg_split(ctx, SHG_DIMS(0)), 1);
    for (int i = 0; i < 3; i++)
        x = shg_layer_norm(x, 1, shg_require_grad(shg_full(ctx, SHG_F32, SHG_DIMS(3), NULL, 1)),
                           shg_require_grad(shg_zeros(ctx, SHG_F32, SHG_DIMS(3), NULL)), NULL);
    shg_backward(shg_sum(shg_square(x)));
    assert_int_equal(shg_count(ctx, SHG_MESSAGES_SENT), shg_ranks(ctx) > 1);
}

static void chosen_gradients_accumulate_nothing(void **state) {
    shg_ctx *ctx = *state;
    shg_tensor w = parameter(ctx, 2), unused = parameter(ctx, 1), x = one_to_four(ctx);
    shg_tensor h = shg_mul(w, x), y = shg_square(h), grads[3];
    shg_grads(y, (shg_tensor[]){h, w, unused}, 3, grads,
              SHG_OPTS(shg_grads_opts, .cotangent = x, .keep_tape = true));
    assert_values(grads[0], 4, 16, 36, 64);
    assert_values(grads[1], 400);
    assert_values(grads[2], 0);
    assert_values(shg_grad_of(w), 0);
    assert_int_equal(shg_backward(shg_sum(y)), SHG_OK);
    shg_grad(shg_mul(w, x), x);
    assert_fails(ctx, "call shg_require_grad()");
}

static void gradients_can_be_differentiated_again_and_again(void **state) {
    shg_tensor w = parameter(*state, 2), y = shg_sum(shg_pow(shg_mul(w, one_to_four(*state)), 3));
    assert_values(y = shg_grad(y, w), 1200);
    assert_values(y = shg_grad(y, w), 1200);
    assert_values(shg_grad(y, w), 600);
}

static void detach_no_grad_and_step_ends_cut_the_tape(void **state) {
    shg_ctx *ctx = *state;
    shg_tensor w = parameter(ctx, 3);
    shg_step_begin(ctx);
    shg_tensor old = shg_keep(shg_exp(shg_log(w)));
    shg_step_end(ctx);
    shg_no_grad_begin(ctx);
    shg_tensor plain = shg_square(w);
    shg_no_grad_end(ctx);
    shg_backward(shg_mul(shg_add(shg_add(old, plain), shg_detach(w)), w));
    assert_values(shg_grad_of(w), 15);
    shg_backward(plain);
    assert_fails(ctx, "depends on nothing that requires a gradient");
}

static void a_gradient_is_never_zero_for_want_of_a_tape(void **state) {
    shg_ctx *ctx = *state;
    shg_tensor w = parameter(ctx, 3), x = one_to_four(ctx), slope;
    shg_no_grad_begin(ctx);
    shg_tensor plain = shg_square(w);
    shg_no_grad_end(ctx);
    shg_grad(plain, w);
    assert_fails(ctx, "was made under no-grad");
    shg_grads(shg_square(w), &w, 1, &slope, NULL);
    shg_grad(slope, w);
    assert_fails(ctx, "without .record");
    shg_grad(SHG_NONE, w);
    assert_fails(ctx, "y is SHG_NONE");
    shg_tensor y = shg_mul(w, x);
    shg_grad_of(x);
    assert_fails(ctx, "call shg_require_grad()");
    shg_grad(y, shg_require_grad(x));
    assert_fails(ctx, "tape when y was made");
}

static void a_constant_gradient_has_a_zero_gradient(void **state) {
    shg_tensor w = parameter(*state, 3), y = shg_mul(w, one_to_four(*state));
    assert_values(y = shg_grad(y, w), 10);
    assert_values(y = shg_grad(y, w), 0);
    assert_values(shg_grad(y, w), 0);
    assert_values(shg_grad(shg_imag(w), w), 0);
}

static void a_long_chain_needs_no_deep_stack(void **state) {
    shg_ctx *ctx = *state;
    shg_tensor w = parameter(ctx, 0), y = shg_neg(w);
    for (int i = 1; i < 100000; i++) {
        shg_tensor next = shg_neg(y);
        shg_release(y);
        y = next;
    }
    shg_backward(y);
    shg_release(y);
    assert_values(shg_grad_of(w), 1);
}

typedef struct {
    shg_tensor w;
    int *runs;
} layer;

static void noisy_layer(const shg_tensor *in, shg_tensor *out, void *user) {
    const layer *own = user;
    shg_ctx *ctx = shg_ctx_of(in[0]);
    shg_tensor noise =
        shg_normal(ctx, SHG_F64, shg_shape(in[0]), shg_layout_of(in[0]), shg_next_key(ctx));
    shg_exp(in[0]); /* a result that nothing uses */
    shg_tensor h = shg_tanh(shg_mul(shg_sin(shg_mul(in[0], own->w)), noise));
    out[0] = shg_add(shg_roll(shg_square(h), SHG_DIMS(1), SHG_DIMS(0)), shg_grad(shg_cos(h), h));
    ++*own->runs;
}

/* Returns the loss's first and second derivatives by w, and the memory that the tape held. */
static shg_tensor run_layers(shg_ctx *ctx, int layers, bool recompute, int64_t *held, int *runs) {
    shg_tensor w = parameter(ctx, 0.7);
    shg_tensor x = shg_normal(ctx, SHG_F64, SHG_DIMS(12 * 1024), shg_split(ctx, SHG_DIMS(0)), 1);
    for (int i = 0; i < layers; i++) {
        shg_scope_begin(ctx);
        layer own = {w, runs};
        shg_tensor y;
        if (recompute)
            shg_recompute(noisy_layer, &x, 1, &y, 1, &own, sizeof own);
        else
            noisy_layer(&x, &y, &own);
        x = shg_scope_end(ctx, y);
    }
    *held = shg_count(ctx, SHG_BYTES_LIVE);
    shg_tensor slope = shg_grad(shg_sum(x), w);
    shg_backward(slope);
    return shg_stack((shg_tensor[]){slope, shg_grad_of(w)}, 2, 0);
}

/* Fusion recomputes too, and groups a sum's terms by its run, so the plain tape goes without it. */
static void recomputing_keeps_only_inputs_and_changes_nothing(void **state) {
    enum { LAYERS = 4 };
    shg_ctx *plain = *state, *thrifty = open_test_context(MPI_COMM_WORLD, NULL);
    shg_ctx *fused = open_test_context(MPI_COMM_WORLD, NULL);
    plain->fusion.min_elements = thrifty->fusion.min_elements = INT64_MAX;
    int64_t held[3], field = 12 * 1024 * 8 / shg_ranks(plain);
    int runs[3] = {0, 0, 0};
    shg_tensor want = run_layers(plain, LAYERS, false, &held[0], &runs[0]);
    assert_close(run_layers(thrifty, LAYERS, true, &held[1], &runs[1]), want, 0);
    assert_close(run_layers(fused, LAYERS, true, &held[2], &runs[2]), want, 1e-14);
    for (int i = 1; i < 3; i++) {
        assert_int_equal(runs[i], 2 * runs[0]);
        assert_in_range(held[i], (LAYERS + 1) * field, (LAYERS + 1.1) * field);
    }
    assert_true(held[0] > 4 * held[1]);
    assert_int_equal(shg_next_key(plain), shg_next_key(thrifty));
    shg_close(thrifty);
    shg_close(fused);
}

static void fickle(const shg_tensor *in, shg_tensor *out, void *user) {
    out[0] = (*(int *)user)++ ? shg_exp(in[0]) : shg_tanh(in[0]);
}

static void a_stretch_must_repeat_itself(void **state) {
    shg_tensor w = parameter(*state, 1), y;
    int runs = 0;
    shg_recompute(fickle, &w, 1, &y, 1, &runs, 0);
    shg_backward(y);
    assert_fails(*state, "different calls the second time");
}

static void masked_sine(const shg_tensor *in, shg_tensor *out, void *mask) {
    out[0] = shg_sin(shg_mul(in[0], *(const shg_tensor *)mask));
}

static void nested_pair(const shg_tensor *in, shg_tensor *out, void *mask) {
    shg_recompute(masked_sine, in, 1, out, 1, mask, 0);
    out[1] = shg_square(out[0]);
}

static void a_stretch_may_nest_but_what_it_reads_must_not_change(void **state) {
    shg_ctx *ctx = *state;
    shg_tensor w = parameter(ctx, 0), mask = shg_zeros(ctx, SHG_F64, SHG_DIMS(4), NULL), ys[2];
    shg_copy(mask, one_to_four(ctx));
    shg_recompute(nested_pair, &w, 1, ys, 2, &mask, 0);
    assert_values(shg_grad(ys[0], w), 10);
    assert_values(shg_grad(shg_grad(ys[1], w), w), 60);
    shg_recompute(nested_pair, &w, 1, ys, 2, &mask, 0);
    shg_copy(mask, shg_neg(mask));
    shg_grad(ys[0], w);
    assert_fails(ctx, "the stretch reads has since been overwritten");
}

static void a_backward_pass_may_take_a_cotangent_and_keep_its_tape(void **state) {
    shg_ctx *ctx = *state;
    shg_tensor x = tensor_of(ctx, SHG_DIMS(3), shg_split(ctx, SHG_DIMS(0)), VALUES(1, 2, 3));
    shg_tensor y = shg_square(shg_require_grad(x));
    assert_true(shg_is_leaf(x) && !shg_is_leaf(y) && shg_requires_grad(y) && !shg_has_grad(x));
    shg_backward_with(y, SHG_OPTS(shg_grads_opts, .cotangent = x, .keep_tape = true));
    shg_backward_with(y, NULL);
    assert_true(shg_has_grad(x));
    assert_values(shg_grad_of(x), 4, 12, 24);
    shg_backward_with(shg_neg(x), SHG_OPTS(shg_grads_opts, .record = true));
    assert_fails(ctx, "cannot be recorded");
    shg_freeze(y);
    assert_fails(ctx, "an op's result");
    assert_false(shg_requires_grad(shg_square(shg_freeze(x))) || shg_has_grad(x));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        MESH_TEST(replicas_do_not_add_up),
        CTX_TEST(a_replicated_term_counts_once_and_steps_accumulate),
        CTX_TEST(small_gradients_share_one_reduction),
        CTX_TEST(a_norms_gradients_join_that_reduction),
        CTX_TEST(chosen_gradients_accumulate_nothing),
        CTX_TEST(a_backward_pass_may_take_a_cotangent_and_keep_its_tape),
        CTX_TEST(gradients_can_be_differentiated_again_and_again),
        CTX_TEST(detach_no_grad_and_step_ends_cut_the_tape),
        CTX_TEST(a_gradient_is_never_zero_for_want_of_a_tape),
        CTX_TEST(a_constant_gradient_has_a_zero_gradient),
        CTX_TEST(a_long_chain_needs_no_deep_stack),
        CTX_TEST(recomputing_keeps_only_inputs_and_changes_nothing),
        CTX_TEST(a_stretch_must_repeat_itself),
        CTX_TEST(a_stretch_may_nest_but_what_it_reads_must_not_change),
    };
    return RUN_MPI_TESTS(tests);
}
