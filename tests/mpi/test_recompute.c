/* A recomputed region gives the plain gradient or an error, and a recomputed loop keeps few states.
 */
#include <math.h>

#include "support/harness.h"
#include "tensor/context.h"

static shg_tensor number(shg_ctx *ctx, double value) {
    return shg_full(ctx, SHG_F64, SHG_DIMS(1), NULL, value);
}

typedef enum {
    DETACH,
    ITEM,
    BATCH_NORM,
    HANDLE,
    SCALAR,
    FULL,
    HOST_ARRAY,
    EDIT,
    COPY,
    WRAPPED,
    CUSTOM_ATTRS,
    CUSTOM_GLOBAL,
    ROUTES
} route;

/* The ways in which a region can learn a factor that is not among its inputs. */
typedef struct {
    route by;
    double host;
    shg_tensor tensor, handle, wrapped;
} factor;

/* Its padding differs from call to call. */
typedef struct {
    bool by_value;
    double value;
    const double *address;
} scale_attrs;

static shg_status fill_with_factor(const shg_custom_args *args) {
    const scale_attrs *attrs = args->attrs;
    SHG_AT(double, args->out[0], 0) = attrs->by_value ? attrs->value : *attrs->address;
    return SHG_OK;
}

static shg_tensor custom_factor(shg_ctx *ctx, const factor *k) {
    static int calls;
    scale_attrs attrs;
    memset(&attrs, ++calls, sizeof attrs);
    attrs.by_value = k->by == CUSTOM_ATTRS;
    attrs.value = attrs.by_value ? k->host : 0;
    attrs.address = &k->host;
    shg_tensor one = number(ctx, 1);
    return shg_custom(&one, 1,
                      SHG_OPTS(shg_custom_op, .cpu = fill_with_factor, .attrs = &attrs,
                               .attrs_size = sizeof attrs));
}

static shg_tensor read_factor(shg_ctx *ctx, const factor *k) {
    shg_tensor made = number(ctx, 0);
    shg_block block;
    switch (k->by) {
    case DETACH: return shg_detach(k->tensor);
    case ITEM: return number(ctx, shg_item(k->tensor));
    case BATCH_NORM:
        shg_eval_begin(ctx);
        made = shg_batch_norm(shg_unsqueeze(made, 0), SHG_NONE, SHG_NONE,
                              SHG_OPTS(shg_batch_norm_opts, .running_mean = k->tensor,
                                       .running_var = number(ctx, 1), .eps = SHG_ZERO));
        shg_eval_end(ctx);
        return shg_neg(made);
    case HANDLE: return k->handle;
    case SCALAR: return shg_add_scalar(made, k->host);
    case FULL: return number(ctx, k->host);
    case HOST_ARRAY: return shg_from_global(ctx, SHG_F64, SHG_DIMS(1), NULL, &k->host);
    case EDIT:
        if (shg_edit(made, &block) == SHG_OK) *(double *)block.data = k->host;
        return made;
    case COPY: shg_copy(made, k->tensor); return made;
    case WRAPPED: return k->wrapped;
    default: return custom_factor(ctx, k);
    }
}

static void scaled_square(const shg_tensor *in, shg_tensor *out, void *k) {
    out[0] = shg_square(shg_mul(in[0], read_factor(shg_ctx_of(in[0]), k)));
}

static void a_change_by_any_route_is_an_error(void **state) {
    shg_ctx *ctx = *state;
    for (route by = 0; by < ROUTES; by++) {
        if (by >= EDIT && by != COPY && !ctx->device.backend->host_memory) continue;
        for (int changes = 0; changes < 2; changes++) {
            factor k = {by, 2, number(ctx, 2), number(ctx, 2), SHG_NONE};
            k.wrapped = shg_wrap(ctx, SHG_F64, SHG_DIMS(1), NULL, &k.host, NULL);
            shg_tensor x = shg_require_grad(number(ctx, 1)), y;
            shg_recompute(scaled_square, &x, 1, &y, 1, &k, 0);
            assert_ok(ctx);
            if (changes) {
                k.host = 10;
                k.handle = number(ctx, 10);
                shg_copy(k.tensor, k.handle);
            }
            shg_backward(y);
            if (changes)
                assert_fails(ctx, "recompute: ");
            else
                assert_values(shg_grad_of(x), 8);
        }
    }
}

static void product(const shg_tensor *in, shg_tensor *out, void *global) {
    out[0] = shg_mul(in[0], *(const shg_tensor *)global);
}

static void a_global_handle_may_not_serve_two_regions_in_turn(void **state) {
    shg_ctx *ctx = *state;
    shg_tensor x = shg_require_grad(number(ctx, 1)), global = number(ctx, 2), y;
    shg_recompute(product, &x, 1, &y, 1, &global, 0);
    global = number(ctx, 3);
    shg_recompute(product, &y, 1, &y, 1, &global, 0);
    shg_backward(y);
    assert_fails(ctx, "so mul has other inputs the second time");
}

static void swaps_operands(const shg_tensor *in, shg_tensor *out, void *runs) {
    shg_tensor terms[] = {shg_sin(in[0]), shg_cos(in[0])};
    int first = (*(int *)runs)++ > 0;
    out[0] = shg_div(terms[first], terms[1 - first]);
}

static void the_same_calls_on_other_operands_are_an_error(void **state) {
    shg_tensor x = shg_require_grad(number(*state, 1)), y;
    int runs = 0;
    shg_recompute(swaps_operands, &x, 1, &y, 1, &runs, 0);
    shg_backward(y);
    assert_fails(*state, "so div has other inputs");
}

static void caches_a_table(const shg_tensor *in, shg_tensor *out, void *user) {
    shg_tensor *table = user;
    if (shg_is_live(*table) == false)
        *table = shg_keep(shg_from_global(in[0].ctx, SHG_F64, SHG_DIMS(1), NULL, &(double){3}));
    out[0] = shg_square(shg_mul(in[0], *table));
}

static void work_that_only_the_first_run_does_is_no_error(void **state) {
    shg_tensor x = shg_require_grad(number(*state, 1)), table = SHG_NONE, y;
    shg_recompute(caches_a_table, &x, 1, &y, 1, &table, 0);
    shg_backward(y);
    assert_values(shg_grad_of(x), 18);
}

typedef struct {
    shg_tensor w;
    int64_t *runs;
} model;

/* The state is a position, a velocity, nothing, and a running loss. The force is a gradient. */
static void noisy_step(const shg_tensor *state, shg_tensor *next, int64_t step, void *user) {
    const model *m = user;
    shg_ctx *ctx = shg_ctx_of(state[0]);
    shg_tensor q = step % 2 ? state[0] : shg_require_grad(shg_detach(state[0]));
    shg_tensor force = shg_grad(shg_mul(shg_cos(q), m->w), q);
    shg_tensor noise = shg_normal(ctx, SHG_F64, shg_shape(q), shg_layout_of(q), shg_next_key(ctx));
    next[1] = shg_add(shg_roll(state[1], SHG_DIMS(step), SHG_DIMS(0)), shg_mul(force, noise));
    next[0] = shg_add(state[0], shg_mul_scalar(shg_tanh(next[1]), 0.1));
    next[3] = shg_add(state[3], shg_mean(shg_square(next[0])));
    ++*m->runs;
}

/* The loss, its gradient twice over, and a second derivative. */
static shg_tensor roll_out(int64_t steps, bool recompute, shg_ctx *ctx, int64_t *runs) {
    model m = {shg_require_grad(number(ctx, 0.7)), runs};
    shg_tensor x = shg_normal(ctx, SHG_F64, SHG_DIMS(5), shg_split(ctx, SHG_DIMS(0)), 1), once;
    shg_tensor state[] = {x, shg_full_like(x, 0), SHG_NONE, shg_mul_scalar(m.w, 2)};
    for (int64_t step = 0; step < steps && !recompute; step++) {
        shg_tensor next[4] = {0};
        noisy_step(state, next, step, &m);
        memcpy(state, next, sizeof next);
    }
    if (recompute) shg_recompute_loop(noisy_step, steps, state, state, 4, &m, sizeof m);
    shg_grads(state[3], &m.w, 1, &once, SHG_OPTS(shg_grads_opts, .keep_tape = true));
    shg_tensor derivative = shg_grad(state[3], m.w);
    shg_backward(shg_square(derivative));
    return shg_cat((shg_tensor[]){state[3], once, derivative, shg_grad_of(m.w)}, 4, 0);
}

static void a_loop_has_the_plain_derivatives(void **state) {
    shg_ctx *plain = *state, *thrifty = open_test_context(MPI_COMM_WORLD, NULL);
    const int64_t lengths[] = {0, 1, 2, 16, 19};
    for (int i = 0; i < SHG_LENGTH(lengths); i++) {
        int64_t runs = 0;
        assert_close(roll_out(lengths[i], true, thrifty, &runs),
                     roll_out(lengths[i], false, plain, &runs), 1e-13);
    }
    assert_int_equal(shg_next_key(plain), shg_next_key(thrifty));
    shg_close(thrifty);
}

static void sine_step(const shg_tensor *state, shg_tensor *next, int64_t step, void *user) {
    (void)step;
    const model *m = user;
    next[0] = shg_add(state[0], shg_mul(shg_sin(state[0]), m->w));
    ++*m->runs;
}

static void a_thousand_steps_keep_27_states(void **state) {
    enum { STEPS = 1000, CELLS = 512, WORKING_STATES = 10 };
    shg_ctx *ctx = *state;
    int64_t runs = 0;
    model m = {shg_require_grad(number(ctx, 1e-3)), &runs};
    shg_tensor x = shg_full(ctx, SHG_F64, SHG_DIMS(CELLS), NULL, 0.5);
    shg_recompute_loop(sine_step, STEPS, &x, &x, 1, &m, sizeof m);
    shg_backward(shg_mean(x));
    assert_in_range(shg_count(ctx, SHG_BYTES_PEAK) / (CELLS * sizeof(double)), 27,
                    27 + WORKING_STATES);
    assert_in_range(runs, 2 * STEPS, 4 * STEPS);
    double u = 0.5, du = 0;
    for (int step = 0; step < STEPS; step++) {
        du += sin(u) + 1e-3 * cos(u) * du;
        u += 1e-3 * sin(u);
    }
    assert_close(shg_grad_of(m.w), number(ctx, du), 1e-12);
}

typedef struct {
    shg_tensor k[2], hidden, out;
} flow;

static shg_tensor field_of(shg_tensor spectrum) {
    return shg_irfft2(spectrum, NULL);
}

static shg_tensor advection(const flow *f, shg_tensor s) {
    shg_tensor terms[2];
    shg_scope_begin(s.ctx);
    for (int i = 0; i < 2; i++)
        terms[i] = shg_mul(field_of(shg_mul(s, f->k[i])), field_of(shg_mul(s, f->k[1 - i])));
    return shg_scope_end(s.ctx, shg_rfft2(shg_sub(terms[0], terms[1]), NULL));
}

/* Heun's step of a spectral solver, with a learned forcing of 8 hidden channels. */
static void flow_step(const shg_tensor *state, shg_tensor *next, int64_t step, void *user) {
    (void)step;
    const flow *f = user;
    const shg_conv_opts *periodic =
        SHG_OPTS(shg_conv_opts, .same = true, .edges = SHG_EDGES(SHG_EDGE_PERIODIC));
    shg_tensor s = state[0], hidden = shg_conv(field_of(s), f->hidden, SHG_NONE, periodic);
    shg_tensor forcing = shg_rfft2(shg_conv(shg_gelu(hidden), f->out, SHG_NONE, periodic), NULL);
    shg_tensor before = shg_add(advection(f, s), forcing);
    shg_tensor after = shg_add(advection(f, shg_add(s, shg_mul_scalar(before, 1e-5))), forcing);
    next[0] = shg_add(s, shg_mul_scalar(shg_add(before, after), 5e-6));
}

/* Memory is counted in tensors: kernels' scratch does not grow with the grid, and on one this small
 * it would outweigh them. */
static void counted_flow_step(const shg_tensor *state, shg_tensor *next, int64_t step, void *user) {
    flow_step(state, next, step, user);
    int64_t *most = (int64_t *)((flow *)user + 1);
    *most = shg_max_i64(*most, shg_count(state[0].ctx, SHG_BYTES_LIVE));
}

static void a_long_flow_fits_in_100_states(void **state) {
    enum { STEPS = 1000, SIDE = 16 };
    shg_ctx *ctx = *state;
    if (shg_ranks(ctx) > 1) return;
    struct {
        flow f;
        int64_t most;
    } counted = {0};
    flow *f = &counted.f;
    shg_tensor s = shg_rfft2(shg_normal(ctx, SHG_F32, SHG_DIMS(2, 1, SIDE, SIDE), NULL, 1), NULL);
    f->k[0] = shg_wavenumbers(s, 2);
    f->k[1] = shg_half_wavenumbers(s, 3, SIDE);
    f->hidden = shg_require_grad(shg_normal(ctx, SHG_F32, SHG_DIMS(8, 1, 3, 3), NULL, 2));
    f->out = shg_require_grad(shg_normal(ctx, SHG_F32, SHG_DIMS(1, 8, 3, 3), NULL, 3));
    shg_recompute_loop(counted_flow_step, STEPS, &s, &s, 1, &counted, 0);
    shg_backward(shg_mean(shg_square(field_of(s))));
    double size = shg_item(shg_sum(shg_abs(shg_grad_of(f->hidden))));
    assert_true(size > 0 && isfinite(size));
    assert_in_range(counted.most / (INT64_C(2) * SIDE * (SIDE / 2 + 1) * 8), 27, 99);
}

static void a_loop_refuses_what_changes_and_frees_what_it_kept(void **state) {
    shg_ctx *ctx = *state;
    int64_t runs = 0;
    shg_scope_begin(ctx);
    model m = {number(ctx, 0.1), &runs};
    shg_tensor x = shg_require_grad(number(ctx, 1)), y;
    shg_recompute_loop(sine_step, -1, &x, &y, 1, &m, sizeof m);
    assert_fails(ctx, "recompute_loop: -1 steps");
    shg_recompute_loop(sine_step, 40, &x, &y, 1, &m, sizeof m);
    shg_copy(m.w, x);
    shg_backward(y);
    assert_fails(ctx, "has since been overwritten");
    shg_scope_end(ctx, SHG_NONE);
    assert_int_equal(shg_count(ctx, SHG_BYTES_LIVE), 0);
}

static void scaled_by_means(const shg_tensor *in, shg_tensor *out, void *outside) {
    shg_tensor square = shg_mul_scalar(shg_square(in[0]), shg_item(shg_mean(in[0])));
    out[0] = shg_mul_scalar(square, shg_item(shg_mean(*(const shg_tensor *)outside)));
}

/* A sum is rounded differently if it fuses with the op before it. */
static void a_region_may_read_numbers_from_what_was_deferred(void **state) {
    shg_ctx *ctx = *state;
    for (uint64_t key = 0; key < 8; key += 2) {
        shg_tensor x = shg_require_grad(shg_normal(ctx, SHG_F64, SHG_DIMS(9001), NULL, key));
        shg_tensor outside = shg_sin(shg_normal(ctx, SHG_F64, SHG_DIMS(9001), NULL, key + 1));
        shg_tensor input = shg_sin(x), y, plain;
        shg_recompute(scaled_by_means, &input, 1, &y, 1, &outside, sizeof outside);
        computed(key % 4 ? input : outside);
        shg_tensor gradient = shg_grad(shg_sum(y), x);
        scaled_by_means(&input, &plain, &outside);
        assert_close(gradient, shg_grad(shg_sum(plain), x), 1e-12);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CTX_TEST(a_change_by_any_route_is_an_error),
        CTX_TEST(a_global_handle_may_not_serve_two_regions_in_turn),
        CTX_TEST(the_same_calls_on_other_operands_are_an_error),
        CTX_TEST(work_that_only_the_first_run_does_is_no_error),
        CTX_TEST(a_region_may_read_numbers_from_what_was_deferred),
        CTX_TEST(a_loop_has_the_plain_derivatives),
        CTX_TEST(a_thousand_steps_keep_27_states),
        CTX_TEST(a_long_flow_fits_in_100_states),
        CTX_TEST(a_loop_refuses_what_changes_and_frees_what_it_kept)};
    return RUN_MPI_TESTS(tests);
}
